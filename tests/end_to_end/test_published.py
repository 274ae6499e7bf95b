"""Published results on public data, each reached through a config."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from running import run

UNPENALIZED = {"model": {"penalty": "none"}, "cv": {"folds": 0}}


@pytest.fixture
def prostate(tmp_path, real_data):
    """As in The Elements of Statistical Learning, Table 3.3: standardized on all 97 rows."""
    table = pd.read_csv(real_data / "prostate.data", sep="\t", index_col=0)
    trains, inputs = table.pop("train") == "T", table.columns.drop("lpsa")
    table[inputs] = (table[inputs] - table[inputs].mean()) / table[inputs].std()
    table[trains].to_csv(tmp_path / "train.csv", index=False)
    table[~trains].to_csv(tmp_path / "test.csv", index=False)
    return {"path": "train.csv", "test": "test.csv", "target": "lpsa"}


def terms(result):
    return {"intercept": result.summary["intercept"]} | result.coefficients


def test_prostate_least_squares(tmp_path, prostate):
    result = run(tmp_path, {"data": prostate} | UNPENALIZED)
    published = {
        "intercept": 2.465, "lcavol": 0.680, "lweight": 0.263, "age": -0.141, "lbph": 0.210,
        "svi": 0.305, "lcp": -0.288, "gleason": -0.021, "pgg45": 0.267,
    }  # fmt: skip
    assert terms(result) == pytest.approx(published, abs=5e-4)
    assert result.summary["test"]["mse"] == pytest.approx(0.521, abs=5e-4)


def test_prostate_lasso(tmp_path, prostate):
    settings = {"features": {"scaling": "standard"}, "model": {"lambdas": 0.2092}}
    result = run(tmp_path, {"data": prostate, "cv": {"folds": 0}} | settings)
    published = {"intercept": 2.468, "lcavol": 0.533, "lweight": 0.169, "lbph": 0.002, "svi": 0.094}
    assert terms(result) == pytest.approx(published, abs=1e-3)
    assert result.summary["test"]["mse"] == pytest.approx(0.479, abs=1e-3)


def test_prostate_best_subset_of_two(tmp_path, prostate):
    model = {"max_features": 2, "relax": True}
    result = run(tmp_path, {"data": prostate, "model": model})
    published = {"intercept": 2.477, "lcavol": 0.740, "lweight": 0.316}
    assert terms(result) == pytest.approx(published, abs=5e-4)


def test_diabetes_columns_enter_in_the_order_of_efron_et_al(tmp_path, real_data):
    data = {"path": real_data / "diabetes.csv", "target": "y"}
    result = run(tmp_path, {"data": data, "model": {"lambdas": {"count": 200}}})
    path = sorted(result.table("path.csv"), key=lambda row: -float(row["lambda"]))
    columns = list(pd.read_csv(data["path"], nrows=0))
    order = [columns.index(name) + 1 for name in dict.fromkeys(row["feature"] for row in path)]
    assert order == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1]


@pytest.mark.parametrize("scaling", ["auto", "none"])
def test_longley_has_eight_of_nists_digits(tmp_path, real_data, scaling):
    data = {"path": real_data / "longley.csv", "target": "TOTEMP", "ignore": "Obs"}
    result = run(tmp_path, {"data": data, "features": {"scaling": scaling}} | UNPENALIZED)
    certified = {
        "intercept": -3482258.63459582,
        "GNPDEFL": 15.0618722713733,
        "GNP": -0.0358191792925910,
        "UNEMP": -2.02022980381683,
        "ARMED": -1.03322686717359,
        "POP": -0.0511041056535807,
        "YEAR": 1829.15146461355,
    }
    assert terms(result) == pytest.approx(certified, rel=1e-8)


def test_salaries_match_lm(tmp_path, real_data):
    table = pd.read_csv(real_data / "Salaries.csv")
    # The first level in sorted order is the base, and R's is AsstProf.
    table.replace("AsstProf", "Assistant").to_csv(tmp_path / "salaries.csv", index=False)
    data = {"path": "salaries.csv", "test": "salaries.csv", "target": "salary"}
    result = run(tmp_path, {"data": data} | UNPENALIZED)
    published = {
        "intercept": 65955.2, "rank=AssocProf": 12907.6, "rank=Prof": 45066.0,
        "discipline=B": 14417.6, "yrs.since.phd": 535.1, "yrs.service": -489.5, "sex=Male": 4783.5,
    }  # fmt: skip
    assert terms(result) == pytest.approx(published, abs=0.05)
    assert result.summary["test"]["r2"] == pytest.approx(0.4547, abs=5e-5)


def test_spambase_makes_117_errors(tmp_path, real_data):
    table = pd.read_csv(real_data / "spambase.data", header=None).add_prefix("x")
    tests = np.loadtxt(real_data / "esl_spam.traintest") == 1
    table[~tests].to_csv(tmp_path / "train.csv", index=False)
    table[tests].to_csv(tmp_path / "test.csv", index=False)
    data = {"path": "train.csv", "test": "test.csv", "target": "x57"}
    summary = run(tmp_path, {"data": data} | UNPENALIZED).summary
    assert (1 - summary["test"]["accuracy"]) * 1536 == pytest.approx(117)


@pytest.mark.slow
def test_imdb_with_default_settings(tmp_path, real_data):
    with (
        gzip.open(real_data / "imdb.jsonl.gz") as reviews,
        (tmp_path / "train.jsonl").open("wb") as train,
        (tmp_path / "test.jsonl").open("wb") as test,
    ):
        for line in reviews:
            (train if json.loads(line)["split"] == "train" else test).write(line)
    data = {"path": "train.jsonl", "test": "test.jsonl", "target": "label"}
    summary = run(tmp_path, {"data": data | {"ignore": ["id", "rating", "split"]}}).summary
    assert summary["converged"]
    assert summary["test"]["accuracy"] >= 0.875


@pytest.mark.slow
def test_adult_with_default_settings(tmp_path, real_data):
    header = ", ".join([*(f"x{number}" for number in range(14)), "income"]) + "\n"
    (tmp_path / "train.csv").write_text(header + (real_data / "adult.data").read_text())
    _title, test = (real_data / "adult.test").read_text().split("\n", 1)
    (tmp_path / "test.csv").write_text(header + test.replace("K.", "K"))
    data = {"path": "train.csv", "test": "test.csv", "target": "income"}
    summary = run(tmp_path, {"data": data}).summary
    assert summary["converged"]
    assert summary["test"]["auc"] >= 0.903


@pytest.mark.slow
def test_a9a_with_default_settings(tmp_path, real_data):
    summary = run(
        tmp_path, {"data": {"path": real_data / "a9a", "test": real_data / "a9a.t"}}
    ).summary
    assert summary["converged"]
    assert summary["test"]["accuracy"] >= 0.845


@pytest.mark.slow
def test_flights_with_default_settings(tmp_path, real_data):
    data = {"path": real_data / "flights.csv.gz", "target": "arr_delay"}
    summary = run(tmp_path, {"data": data}).summary
    assert (summary["rows"], summary["rows_dropped"]) == (327_346, 9_430)
    assert summary["converged"]
    assert summary["cv"]["r2"] >= 0.85

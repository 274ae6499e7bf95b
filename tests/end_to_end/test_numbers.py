"""Inputs on which tools of this kind go wrong, small enough to work out by hand."""

import math

import numpy as np
import pytest
from running import proxflow, run, write_table

from proxflow.errors import ProxflowError
from proxflow.model import load

UNSCALED = {"scaling": "none"}


def fit(folder, columns, data=None, features=None, folds=0, solver=None, name="case", **model):
    write_table(folder / f"{name}.csv", columns)
    settings = {
        "data": {"path": f"{name}.csv", "target": "y"} | (data or {}),
        "features": features or {},
        "model": model,
        "cv": {"folds": folds},
        "solver": solver or {},
    }
    return run(folder, settings, name)


def predictions(result):
    table = result.folder.parents[1] / f"{result.folder.name}.csv"
    return load(result.folder).predict(table)


def regression(rows=60):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    return {"a": a, "b": b, "y": 3 + 2 * a - b + noise}


def assert_flagged(result, words):
    assert result.summary["converged"] is False
    assert "false" in {row["converged"].lower() for row in result.table("cv.csv")}
    assert words in " ".join(result.summary["warnings"])


def test_the_intercept_is_not_penalized(tmp_path):
    result = fit(tmp_path, {"x": range(10), "y": [1] * 9 + [0]}, loss="logistic", lambdas=100)
    assert result.coefficients == {}
    assert result.summary["intercept"] == pytest.approx(math.log(9), rel=1e-8)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ({"path": "rows.csv", "target": "y"}, "y,1\n1,0\n1,0\n1,0\n5,4\n"),
        ({"path": "rows.svm", "format": "libsvm"}, "1\n1\n1\n5 1:4\n"),
    ],
    ids=["dense", "sparse"],
)
def test_sparse_columns_are_standardized_like_dense_ones(tmp_path, data, text):
    (tmp_path / data["path"]).write_text(text)
    model = {"loss": "squared", "lambdas": 0.5}
    settings = {"features": {"scaling": "standard"}, "model": model, "cv": {"folds": 0}}
    result = run(tmp_path, {"data": data} | settings)
    assert result.coefficients == pytest.approx({"1": 0.711325}, abs=1e-6)
    assert result.summary["intercept"] == pytest.approx(1.288675, abs=1e-6)


@pytest.mark.parametrize("copies", [1, 2])
def test_lambda_weighs_against_the_mean_loss(tmp_path, copies):
    columns = {"a": [0, 1, 2, 3], "b": [5, 7, 11, 13], "y": [17, 19, 23, 29]}
    columns = {name: values * copies for name, values in columns.items()}
    result = fit(tmp_path, columns, features=UNSCALED, loss="squared", penalty="ridge", lambdas=0.1)
    assert result.coefficients == pytest.approx({"a": 1.083032, "b": 1.010830}, abs=1e-6)
    assert result.summary["intercept"] == pytest.approx(11.277978, abs=1e-6)


def test_lambda_max_uses_row_weights(tmp_path):
    columns = {"x": [0, 1, 2], "y": [0, 1, 4], "w": [1, 1, 2]}
    result = fit(tmp_path, columns, {"weight": "w"}, UNSCALED, loss="squared", lambdas=1)
    assert result.summary["lambda_max"] == pytest.approx(1.4375, rel=1e-10)


def test_balanced_classes_use_row_weights(tmp_path):
    columns = {"x": [0, 1, 2], "y": [0, 0, 1], "w": [1, 1, 4]}
    model = {"loss": "logistic", "lambdas": 100, "class_weight": "balanced"}
    result = fit(tmp_path, columns, {"weight": "w"}, **model)
    assert result.summary["intercept"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
def test_a_huge_mean_costs_no_digits(tmp_path, scaling):
    columns = {"x": 1e9 + np.arange(4), "y": range(4)}
    result = fit(tmp_path, columns, features={"scaling": scaling}, loss="squared", penalty="none")
    assert result.coefficients == pytest.approx({"x": 1}, rel=1e-10)
    assert predictions(result) == pytest.approx([0, 1, 2, 3], abs=1e-5)


@pytest.mark.parametrize("model", [{"penalty": "none"}, {"penalty": "ridge", "lambdas": 0.1}])
def test_a_constant_column_gets_exactly_zero(tmp_path, model):
    result = fit(tmp_path, regression() | {"same": [0.1] * 60}, **model)
    assert set(result.coefficients) == {"a", "b"}
    assert result.summary["converged"]


@pytest.mark.parametrize("model", [{"penalty": "none"}, {"penalty": "ridge", "lambdas": 0.1}])
def test_a_column_constant_in_one_training_fold_gets_zero_there(tmp_path, model):
    fold = np.arange(60) % 3
    columns = regression() | {"fold": fold, "rare": np.where(fold == 0, np.arange(60), 0.1)}
    rows = fit(tmp_path, columns, {"fold": "fold"}, folds=3, **model).table("cv.csv")
    assert [int(row["nonzeros"]) for row in rows] == [2, 3, 3, 3]
    assert np.isfinite([float(row["test_loss"]) for row in rows[:3]]).all()


@pytest.mark.parametrize(
    ("column", "penalty"), [("a", "lasso"), ("a", "none"), ("y", "elastic_net"), ("y", "ridge")]
)
def test_tiny_units_give_the_same_predictions(tmp_path, column, penalty):
    columns = regression()
    grid = {} if penalty == "none" else {"lambdas": {"count": 4}}
    plain = fit(tmp_path, columns, folds=3, penalty=penalty, **grid)
    columns[column] = columns[column] * 1e-12
    tiny = fit(tmp_path, columns, folds=3, penalty=penalty, name="tiny", **grid)
    unit = 1e-12 if column == "y" else 1
    assert predictions(tiny) / unit == pytest.approx(predictions(plain), abs=1e-6)


def test_elastic_net_copes_with_a_target_in_large_units(tmp_path, real_data):
    data = {"path": real_data / "Salaries.csv", "target": "salary"}
    result = run(tmp_path, {"data": data, "model": {"penalty": "elastic_net"}})
    assert result.summary["cv"]["r2"] > 0.38


def test_the_order_of_labels_in_the_file_does_not_matter(tmp_path):
    y = np.repeat([10, 50, 20], 15)
    x = y / 10 + np.random.default_rng(0).normal(size=45)
    model = {"loss": "multinomial", "penalty": "ridge", "lambdas": 0.01}
    forward = load(fit(tmp_path, {"x": x, "y": y}, **model).folder)
    backward = load(fit(tmp_path, {"x": x[::-1], "y": y[::-1]}, name="reversed", **model).folder)
    probe = write_table(tmp_path / "probe.csv", {"x": [-2, 2.5, 8]})
    assert backward.predict_proba(probe) == pytest.approx(forward.predict_proba(probe), abs=1e-4)
    assert forward.predict(probe).tolist() == backward.predict(probe).tolist() == [10, 20, 50]


def test_logistic_on_three_classes_names_them(tmp_path):
    with pytest.raises(ProxflowError, match="'ant', 'bee', 'cat'"):
        fit(tmp_path, {"x": range(6), "y": ["ant", "bee", "cat"] * 2}, loss="logistic", lambdas=1)


def test_a_fit_that_stops_short_says_so(tmp_path):
    columns = regression()
    columns["y"] = (columns["y"] > 3).astype(int)
    result = fit(tmp_path, columns, solver={"max_passes": 1}, loss="logistic", lambdas=0.001)
    assert_flagged(result, "max_passes")


@pytest.mark.parametrize("model", [{"penalty": "none"}, {"lambdas": 0.1, "relax": True}])
def test_separable_classes_without_a_penalty_say_so(tmp_path, model):
    result = fit(tmp_path, {"x": range(10), "y": [0] * 5 + [1] * 5}, loss="logistic", **model)
    assert_flagged(result, "no optimum")


def test_the_command_says_aloud_that_there_is_no_optimum(tmp_path):
    fit(tmp_path, {"x": range(10), "y": [0] * 5 + [1] * 5}, loss="logistic", penalty="none")
    assert "no optimum" in proxflow(tmp_path, "run", "case.yaml").stderr


def test_a_class_of_one_row_is_refused_by_name(tmp_path):
    columns = {"x": range(10), "y": ["ant"] * 5 + ["bee"] * 4 + ["cat"]}
    with pytest.raises(ProxflowError, match="cat"):
        fit(tmp_path, columns, folds=5, loss="multinomial")


def test_an_unseen_level_contributes_nothing(tmp_path):
    columns = {"kind": ["a", "a", "b", "b", "b"], "y": [1, 2, 5, 6, 7]}
    result = fit(tmp_path, columns, loss="squared", penalty="ridge", lambdas=0.1)
    probe = write_table(tmp_path / "probe.csv", {"kind": ["c", "a", "c"]})
    intercept = result.summary["intercept"]
    expected = [intercept, intercept + result.coefficients["kind=a"], intercept]
    assert load(result.folder).predict(probe) == pytest.approx(expected)

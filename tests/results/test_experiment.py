import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from made_results import MULTICLASS, made_experiment

from proxflow.errors import ProxflowError
from proxflow.results import write_experiment
from proxflow.results.documents import Details, Summary


def rows(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_summary_is_strict_json(tmp_path):
    write_experiment(tmp_path, made_experiment(cv={"loss": 0.5, "auc": np.nan}, lambda_max=np.inf))
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    expected = {"rows": 120, "rows_dropped": 7, "features": 3, "nonzeros": 2, "passes": 42}
    expected |= {
        "lambda": 0.1,
        "lambda_max": None,
        "intercept": 0.75,
        "gap": 1e-9,
        "converged": True,
    }
    expected |= {"classes": ["ham", "spam"], "cv": {"loss": 0.5, "auc": None}}
    assert {key: summary[key] for key in expected} == expected


def test_coefficients_are_non_zero_strongest_first_and_per_unit_of_tf_idf(tmp_path):
    experiment = made_experiment(names=["=cmd()", "idle", "body:word"])
    scaling = replace(experiment.scaling, idf=np.array([1.0, 1.0, 8.0]))
    write_experiment(tmp_path, replace(experiment, scaling=scaling))
    assert rows(tmp_path / "coefficients.csv") == [
        ["feature", "coefficient"],
        ["body:word", "-0.25"],
        ["'=cmd()", "0.5"],
    ]
    assert rows(tmp_path / "path.csv") == [
        ["lambda", "feature", "coefficient"],
        ["0.1", "'=cmd()", "0.5"],
        ["0.1", "body:word", "-0.25"],
        ["0.01", "'=cmd()", "1"],
        ["0.01", "body:word", "-0.5"],
    ]


def test_several_classes_add_a_column(tmp_path):
    write_experiment(tmp_path, made_experiment(MULTICLASS, np.array([[0, 1.0, 0], [0, 0, -3.0]])))
    expected = [["feature", "coefficient", "class"], ["x1", "-3", "c"], ["x0", "1", "b"]]
    assert rows(tmp_path / "coefficients.csv") == expected


@pytest.mark.parametrize("folds", [0, 3])
def test_cv_has_a_row_for_each_lambda_and_fit(tmp_path, folds):
    experiment = made_experiment(folds=folds)
    write_experiment(tmp_path, experiment)
    header, *fits = rows(tmp_path / "cv.csv")
    assert ",".join(header).startswith(
        "lambda,fold,objective,nonzeros,converged,optimality,train_loss,test_loss,accuracy,"
    )
    assert [fit[1] for fit in fits] == [*map(str, range(folds)), "all"] * 3
    assert [int(fit[2]) for fit in fits] == list(range(len(fits)))
    assert all(not any(fit[7:-1]) for fit in fits if fit[1] == "all")
    assert (header[-1], {float(fit[-1]) for fit in fits}) == ("gap", {1e-6})
    losses = np.ravel(experiment.outcome.scores.metrics.get("loss", [])).tolist()
    assert [float(fit[7]) for fit in fits if fit[1] != "all"] == losses


def test_one_fold_that_stops_short_marks_the_summary(tmp_path):
    experiment = made_experiment()
    experiment.outcome.scores.converged[2, 0] = False
    write_experiment(tmp_path, experiment)
    assert not Summary.read(tmp_path).converged
    assert Details.read(tmp_path).converged == [True, True, False]


@pytest.mark.parametrize(
    ("text", "problem"), [('{"format_version": 9}', "version 9"), ("{", "damaged")]
)
def test_an_unreadable_file_is_named(tmp_path, text, problem):
    (tmp_path / "details.json").write_text(text)
    with pytest.raises(ProxflowError, match=rf"details\.json .*{problem}"):
        Details.read(tmp_path)

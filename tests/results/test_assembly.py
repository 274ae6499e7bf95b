import csv
from dataclasses import replace

import numpy as np
import pytest
from made_results import BINARY, made_entry, made_experiment, published
from running import run
from toy_data import toy_settings, write_toy

from proxflow.errors import ProxflowError
from proxflow.results import closing_summary
from proxflow.results.documents import Summary

HINGE = replace(BINARY, loss="hinge")


def leaderboard(folder):
    return list(csv.DictReader((folder / "leaderboard.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("task", "settings", "named", "metric", "winner"),
    [
        (BINARY, {"model.penalty": "ridge"}, None, "loss", "low"),
        (BINARY, {"model.penalty": "ridge"}, "auc", "auc", "high"),
        (BINARY, {"model.class_weight": "balanced"}, None, "auc", "high"),
        (BINARY, {"model.class_weight": "balanced"}, "loss", "loss", "low"),
        (HINGE, {"model.loss": "hinge"}, None, "auc", "high"),
        (HINGE, {"model.loss": "hinge"}, "loss", "auc", "high"),
    ],
)
def test_one_validation_metric_ranks_the_grid(tmp_path, task, settings, named, metric, winner):
    high = replace(made_experiment(cv={"loss": 0.6, "auc": 0.9}), test={"loss": 0.1, "auc": 0.1})
    low = replace(made_experiment(task, cv={"loss": 0.4, "auc": 0.8}), test={"loss": 1, "auc": 1})
    entries = [made_entry(tmp_path, "high", high), made_entry(tmp_path, "low", low, settings)]
    folder = published(tmp_path, entries, metric=named)
    best = leaderboard(folder)[0]
    assert (best["experiment"], best["metric"]) == (winner, metric)
    assert (Summary.read(folder).experiment, Summary.read(folder).fits_computed) == (winner, 24)
    assert Summary.read(folder / "experiments" / "low").fits_computed == 12


def test_undefined_scores_and_then_failures_come_last_and_are_said_aloud(tmp_path):
    entries = [
        made_entry(tmp_path, "broken", "It ran out of \x1b[31mmemory."),
        made_entry(tmp_path, "undefined", made_experiment(cv={"loss": np.nan})),
        made_entry(tmp_path, "fine", made_experiment(cv={"loss": 9.0}, warnings=("Too few.",))),
    ]
    folder = published(tmp_path, entries)
    assert [(row["rank"], row["experiment"], row["error"][:6]) for row in leaderboard(folder)] == [
        ("1", "fine", ""),
        ("2", "undefined", ""),
        ("", "broken", "It ran"),
    ]
    text = closing_summary(folder)
    for part in ("lambda 0.100", "9.000", "Warning: Too few.", "broken: It ran", "report.html"):
        assert part in text
    assert "\x1b" not in text


def test_a_run_in_which_everything_failed_gives_the_reason(tmp_path):
    with pytest.raises(ProxflowError, match="No rows"):
        published(tmp_path, [made_entry(tmp_path, "main", "No rows.")])


def test_provenance_is_recorded_without_credentials(tmp_path):
    urls = ["s3://key:hush/hush@bucket/a.csv", "https://example.org/b.csv?token=hush"]
    settings = {"data.path": urls, "cluster.options": {"connect": {"password": "hush"}}}
    entry = replace(made_entry(tmp_path, "main", made_experiment(), settings), settings={})
    failed = made_entry(tmp_path, "other", f"Cannot read {urls[0]}")
    folder = published(tmp_path, [entry, failed], inputs=dict.fromkeys(urls, "0123"))
    summary = Summary.read(folder)
    assert list(summary.inputs) == summary.config["data"]["path"]
    assert summary.inputs["s3://***@bucket/a.csv"] == "0123"
    assert summary.versions["numpy"] == np.__version__
    assert not [path for path in folder.rglob("*.*") if "hush" in path.read_text()]


def test_a_score_is_called_tuned_only_where_its_folds_chose_something(tmp_path):
    def closing(name, lambdas, experiments):
        settings = toy_settings(model={"lambdas": lambdas}, grid={"model.penalty": experiments})
        return closing_summary(run(tmp_path, settings, name).folder)

    write_toy(tmp_path / "toy.csv")
    assert "tuned" not in closing("fixed", 0.1, ["lasso"]).replace(str(tmp_path), "").lower()
    assert "  tuned validation" in closing("path", [0.1, 0.01], ["lasso"])
    assert "  tuned validation" in closing("grid", 0.1, ["lasso", "ridge"])

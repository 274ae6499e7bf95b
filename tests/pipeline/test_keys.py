"""A cache key covers all that can change its result, so a used cache answers as a new one would."""

import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from running import run, write_config
from toy_data import toy_settings, write_toy

from proxflow.config.effects import with_settings
from proxflow.config.study import load_study
from proxflow.config.validation import KEYS
from proxflow.pipeline.inputs import survey
from proxflow.pipeline.plan import fits_entry, plan_jobs

ONE_FIT = {
    "model.penalty": "ridge",
    "model.l1_ratio": 0.9,
    "model.groups": {"both": ("a", "b")},
    "model.penalty_factors": {"a": 2.0},
    "model.bounds": {"a": (0.0, 1.0)},
    "model.intercept": False,
    "model.class_weight": "balanced",
    "model.power": 1.2,
    "model.dispersion": 0.5,
    "model.delta": 2.0,
    "model.quantile": 0.9,
    "solver.method": "ista",
    "solver.step": "fixed",
    "solver.tolerance": 1e-3,
    "solver.max_passes": 7,
}
WHOLE_PATH = {
    "model.lambdas",
    "model.max_features",
    "model.relax",
    "model.threshold",
    "model.errors",
}


def planned(folder, settings):
    """The jobs of the one experiment, by stage."""
    study = load_study([write_config(folder, settings)])
    train, test = (survey(paths, folder) for paths in ((str(write_toy(folder / "toy.csv")),), ()))
    (last,) = plan_jobs(study, train, test).outcomes.values()
    return last.lineage


def test_every_setting_of_a_single_fit_names_its_entry(tmp_path):
    keys = {key for key in KEYS if key.startswith(("model.", "solver."))}
    assert keys == {"model.loss", *ONE_FIT, *WHOLE_PATH}
    jobs = planned(tmp_path, toy_settings())
    scale, config = jobs["scale"], jobs["fit"].config
    configs = [config, *(with_settings(config, {key: value}) for key, value in ONE_FIT.items())]
    entry = partial(fits_entry, scale, idle=set())
    entries = [entry(each, "logistic", 1) for each in configs]
    entries += [entry(config, "hinge", 1), entry(config, "logistic", 0)]
    assert len(set(entries)) == len(entries)


def test_an_automatic_path_depends_on_the_threshold_of_its_metric(tmp_path):
    def fit_key(metric, threshold):
        model = {"lambdas": "auto", "threshold": threshold}
        return planned(tmp_path, toy_settings(model=model, cv={"metric": metric}))["fit"].key

    assert fit_key("f1", 0.3) != fit_key("f1", 0.7)
    assert fit_key("loss", 0.3) == fit_key("loss", 0.7)


def test_a_close_lambda_is_not_taken_for_a_cached_one(tmp_path):
    write_toy(tmp_path / "toy.csv")
    first, second = (
        run(tmp_path, toy_settings(model={"lambdas": [value]})).summary["fits_computed"]
        for value in (0.03, 0.03 * (1 + 1e-8))
    )
    assert first == second > 0


def test_a_changed_test_file_is_scored_again(tmp_path):
    write_toy(tmp_path / "toy.csv")
    scores = []
    for seed in (1, 2):
        write_toy(tmp_path / "test.csv", seed)
        scores.append(run(tmp_path, toy_settings(data={"test": "test.csv"})).summary["test"])
    assert scores[0]["loss"] != scores[1]["loss"]


def test_a_renamed_partition_folder_is_new_data(tmp_path):
    x = np.random.default_rng(0).normal(size=60)
    for site, shift in (("north", 0), ("south", 3)):
        (folder := tmp_path / "rows" / f"site={site}").mkdir(parents=True)
        pq.write_table(pa.table({"x": x, "y": x + shift}), folder / "part.parquet")
    settings = toy_settings(data={"path": "rows"}, features={"drop_first": False})
    before = run(tmp_path, settings).coefficients
    shutil.move(tmp_path / "rows" / "site=north", tmp_path / "rows" / "site=east")
    shutil.move(tmp_path / "rows" / "site=south", tmp_path / "rows" / "site=west")
    after = run(tmp_path, settings).coefficients
    assert after["x"] == pytest.approx(before["x"])
    assert set(after) & {"site=east", "site=west"}

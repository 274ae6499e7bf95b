import hashlib
import os
import shutil
from unittest.mock import Mock

import pytest
from running import run, write_config, write_table
from toy_data import FITS_PER_LAMBDA, LAMBDAS, toy_settings, write_toy

from proxflow.cli import main
from proxflow.errors import ProxflowError
from proxflow.pipeline import inputs, names, plan, stages

ALL_STAGES = ("ingest", "split", "featurize", "scale", "fit", "aggregate")
ALL_FITS = len(LAMBDAS) * FITS_PER_LAMBDA


@pytest.fixture
def first(tmp_path):
    write_toy(tmp_path / "toy.csv")
    result = run(tmp_path, toy_settings())
    assert work_of(result) == (ALL_STAGES, ALL_FITS)
    return result.summary, result.coefficients


def work_of(result):
    return result.computed, result.summary["fits_computed"]


def test_the_same_config_computes_nothing(tmp_path, first):
    again = run(tmp_path, toy_settings())
    assert work_of(again) == ((), 0)
    assert again.coefficients == first[1]
    assert first[0]["seconds"]["fit"] > 0 == again.summary["seconds"]["fit"]


def test_another_config_in_the_folder_shares_the_cache(tmp_path, first):
    assert work_of(run(tmp_path, toy_settings(), name="other")) == ((), 0)


def test_one_more_lambda_fits_only_that_one(tmp_path, first):
    wider = run(tmp_path, toy_settings(model={"lambdas": [*LAMBDAS, 0.02]}))
    assert work_of(wider) == (("fit", "aggregate"), FITS_PER_LAMBDA)


def test_one_more_penalty_reads_and_featurizes_nothing(tmp_path, first):
    result = run(tmp_path, toy_settings(grid={"model.penalty": ["lasso", "ridge"]}))
    assert work_of(result) == (("fit", "aggregate"), ALL_FITS)
    fits = {name: each.summary["fits_computed"] for name, each in result.experiments.items()}
    assert fits == {"penalty=lasso": 0, "penalty=ridge": ALL_FITS}


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ({"cv": {"metric": "auc"}}, ("aggregate",)),
        ({"cv": {"rule": "1se"}}, ("aggregate",)),
        ({"model": {"threshold": 0.8}}, ("aggregate",)),
        ({"model": {"max_features": 3}}, ("fit", "aggregate")),
        ({"model": {"loss": "logistic"}}, ("fit", "aggregate")),
        ({"model": {"lambdas": LAMBDAS[1:]}}, ("fit", "aggregate")),
        ({"data": {"positive": "yes"}}, ("fit", "aggregate")),
        ({"data": {"test": "toy.csv"}}, ("ingest_test", "aggregate")),
    ],
)
def test_changes_that_repeat_no_fit(tmp_path, first, change, stages):
    assert work_of(run(tmp_path, toy_settings(**change))) == (stages, 0)


@pytest.mark.parametrize(
    ("key", "values", "paths"),
    [("hash_bits", [4, 8], 1), ("ngrams", [1, 2], 1), ("max_levels", [2, 3, 4], 2)],
)
def test_a_key_that_finds_no_column_repeats_no_fit(tmp_path, key, values, paths):
    write_toy(tmp_path / "toy.csv")
    result = run(tmp_path, toy_settings(grid={f"features.{key}": values}))
    assert result.summary["fits_computed"] == paths * ALL_FITS


@pytest.mark.parametrize(
    ("role", "key", "values"),
    [
        ("text", "hash_bits", [4, 8]),
        ("text", "ngrams", [1, 2]),
        ("text", "idf", ["smooth", "plain"]),
        ("text", "text_weighting", ["tfidf", "count"]),
        ("categorical", "hash_bits", [4, 8]),
        ("categorical", "bins", [2, 3]),
    ],
)
def test_a_key_that_finds_a_column_is_fitted_for_each_value(tmp_path, role, key, values):
    write_toy(tmp_path / "toy.csv")
    changes = {"data": {role: "city"}, "features": {"max_levels": 2}}
    result = run(tmp_path, toy_settings(**changes, grid={f"features.{key}": values}))
    assert result.summary["fits_computed"] == 2 * ALL_FITS


def test_a_new_threshold_changes_the_cached_scores(tmp_path, first):
    strict = run(tmp_path, toy_settings(model={"threshold": 0.8}))
    assert strict.summary["cv"]["recall"] < first[0]["cv"]["recall"]


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        ({"data": {"ignore": ["b"]}}, "ingest"),
        ({"data": {"fraction": 0.5}}, "split"),
        ({"cv": {"seed": 1}}, "split"),
        ({"features": {"degree": 2}}, "featurize"),
        ({"features": {"scaling": "minmax"}}, "scale"),
        ({"data": {"positive": "no"}}, "fit"),
        ({"model": {"class_weight": "balanced"}}, "fit"),
        ({"model": {"penalty_factors": {"a": 0}}}, "fit"),
        ({"model": {"bounds": {"a": [0, 0.5]}}}, "fit"),
        ({"model": {"intercept": False}}, "fit"),
        ({"solver": {"tolerance": 1e-7}}, "fit"),
    ],
)
def test_a_setting_reruns_its_stage_and_all_later_ones(tmp_path, first, change, stage):
    later = ALL_STAGES[ALL_STAGES.index(stage) :]
    assert work_of(run(tmp_path, toy_settings(**change))) == (later, ALL_FITS)


def test_a_new_stage_version_does_the_same(tmp_path, first, monkeypatch):
    monkeypatch.setitem(plan.VERSIONS, "featurize", 0)
    assert work_of(run(tmp_path, toy_settings())) == (ALL_STAGES[2:], ALL_FITS)


def test_the_key_is_not_too_wide(tmp_path, first):
    os.utime(tmp_path / "toy.csv")
    assert work_of(run(tmp_path, toy_settings())) == ((), 0)
    (tmp_path / "elsewhere").mkdir()
    shutil.move(tmp_path / "toy.csv", tmp_path / "elsewhere" / "moved.v2.csv")
    (tmp_path / "config.yaml").write_text(
        "cv: {folds: 3}  # a comment\n"
        "cluster: {workers: 1, memory: 1GB}\n"
        "model: {lambdas: [1e-2, 1e-1, 3e-2], penalty: lasso}\n"
        "data: {target: y, path: elsewhere/moved.v2.csv}\n"
    )
    assert work_of(run(tmp_path, tmp_path / "config.yaml")) == ((), 0)


def test_the_key_is_not_too_narrow(tmp_path, first):
    file = tmp_path / "toy.csv"
    before = file.stat()
    with file.open("r+b") as stream:
        stream.write(b"b,a")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns - 10**12))
    assert (file.stat().st_size, file.stat().st_ino) == (before.st_size, before.st_ino)
    swapped = run(tmp_path, toy_settings())
    assert work_of(swapped) == (ALL_STAGES, ALL_FITS)
    assert swapped.coefficients["b"] == pytest.approx(first[1]["a"], rel=1e-4)


def test_a_moved_results_folder_still_serves(tmp_path, first):
    (tmp_path / "new").mkdir()
    for name in ("toy.csv", "results"):
        shutil.move(tmp_path / name, tmp_path / "new")
    result = run(tmp_path / "new", toy_settings(cv={"metric": "auc"}))
    assert work_of(result) == (("aggregate",), 0)


def test_a_result_records_what_it_was_made_from(tmp_path, first):
    summary, file = first[0], tmp_path / "toy.csv"
    assert summary["inputs"] == {str(file): hashlib.sha256(file.read_bytes()).hexdigest()}
    assert summary["config"]["model"]["lambdas"] == LAMBDAS
    assert {"proxflow", "numpy", "dask"} <= set(summary["versions"])


def test_data_that_changes_while_it_is_read_is_not_cached(tmp_path, monkeypatch):
    def survey_then_change(paths, memory):
        found = inputs.survey(paths, memory)
        write_toy(tmp_path / "toy.csv", seed=1)
        return found

    write_toy(tmp_path / "toy.csv")
    monkeypatch.setattr("running.survey", survey_then_change)
    with pytest.raises(ProxflowError, match="changed during the run"):
        run(tmp_path, toy_settings())
    assert not list(tmp_path.glob("results/.cache/*/*/done.json"))


def test_pruning_keeps_exactly_what_current_results_use(tmp_path, first, capsys):
    run(tmp_path, toy_settings(features={"degree": 2}), name="other")
    run(tmp_path, toy_settings(model={"penalty": "ridge"}))
    results = ["--results", str(tmp_path / "results")]
    assert main(["cache", *results]) == 0
    assert "proxflow cache prune" in capsys.readouterr().out
    assert main(["cache", "prune", *results]) == 0
    assert "Deleted 3 unused entries" in capsys.readouterr().out

    kept = toy_settings(model={"penalty": "ridge"}, cv={"rule": "1se"})
    assert work_of(run(tmp_path, kept)) == (("aggregate",), 0)
    assert work_of(run(tmp_path, tmp_path / "other.yaml")) == ((), 0)
    pruned = write_config(tmp_path, toy_settings())
    assert work_of(run(tmp_path, pruned)) == (("fit", "aggregate"), ALL_FITS)


def test_pruning_keeps_the_work_of_an_interrupted_run(tmp_path, monkeypatch, capsys):
    def interrupted_after_the_fits():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(stages, "Effort", Mock(side_effect=KeyboardInterrupt))
            run(tmp_path, toy_settings())

    write_toy(tmp_path / "toy.csv")
    prune = ["cache", "prune", "--results", str(tmp_path / "results")]
    interrupted_after_the_fits()
    assert main([*prune, "--unfinished"]) == 0
    assert not list(tmp_path.glob("results/.cache/*/*/"))

    interrupted_after_the_fits()
    assert main(prune) == 0
    assert "unfinished runs (config)" in capsys.readouterr().out
    assert work_of(run(tmp_path, toy_settings())) == (("fit", "aggregate"), 0)
    assert main(prune) == 0
    assert "unfinished" not in capsys.readouterr().out


def test_pruning_leaves_another_programs_cache_alone(tmp_path):
    theirs = tmp_path / ".cache" / "pip" / ("0" * 20)
    theirs.mkdir(parents=True)
    assert main(["cache", "prune", "--results", str(tmp_path)]) == 0
    assert theirs.exists()


def test_aggregate_takes_over_the_problem_of_its_fit(tmp_path, monkeypatch):
    write_toy(tmp_path / "toy.csv")
    monkeypatch.setattr(stages, "pose", built := Mock(wraps=stages.pose))
    handed = run(tmp_path, toy_settings())
    assert built.call_count == 1
    next(tmp_path.glob("results/.cache/aggregate/*/done.json")).unlink()
    rebuilt = run(tmp_path, toy_settings(), name="other")
    assert built.call_count == 2
    assert rebuilt.coefficients == pytest.approx(handed.coefficients, rel=1e-6)
    assert rebuilt.summary["cv"] == pytest.approx(handed.summary["cv"])


def test_a_grid_finds_the_words_behind_its_features_once(tmp_path, monkeypatch):
    words = ["good fine film", "bad dull film", "good plot", "bad plot twist"] * 10
    write_table(tmp_path / "toy.csv", {"body": words, "y": ["yes", "no"] * 20})
    settings = toy_settings(data={"text": "body"})
    alone = run(tmp_path, settings, name="alone").coefficients
    next(tmp_path.glob("results/.cache/aggregate/*/done.json")).unlink()
    monkeypatch.setattr(names, "feature_names", search := Mock(wraps=names.feature_names))
    grid = run(tmp_path, settings | {"grid": {"model.penalty": ["ridge", "lasso"]}})
    assert search.call_count == 1
    assert grid.experiments["penalty=lasso"].coefficients == pytest.approx(alone)
    assert alone["body:good"] > 0

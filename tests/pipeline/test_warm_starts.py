"""A run that starts from an earlier path gives a cold run's answer, in fewer passes."""

import shutil

import numpy as np
import pytest
from running import run, write_table

ROWS = 2500


def write_day(folder, day):
    rng, population = np.random.default_rng(day), np.random.default_rng(99)
    effects, odds = population.normal(size=400), 1 / np.arange(1, 401)
    words = rng.choice(400, (ROWS, 25), p=odds / odds.sum())
    x, shop = rng.normal(size=(3, ROWS)), rng.integers(0, 30, ROWS)
    margin = x[0] - x[1] / 2 + effects[shop] + effects[words].sum(axis=1) / 3
    columns = {f"x{j}": (column + 50).round(4) for j, column in enumerate(x)}
    columns["shop"] = [f"s{each}" for each in shop]
    columns["body"] = [" ".join(f"w{word}" for word in row) for row in words]
    columns["y"] = np.where(margin - margin.mean() > rng.logistic(size=ROWS), "yes", "no")
    write_table(folder / f"{day}.csv", columns)


def settings(folder, /, days=range(4), **sections):
    data = {"path": [str(folder / f"{day}.csv") for day in days], "target": "y", "text": "body"}
    model = {"penalty": "elastic_net", "lambdas": {"count": 24, "min_ratio": 1e-3}}
    cv = {"folds": 3} | sections.get("cv", {})
    return sections | {"data": data, "model": model | sections.get("model", {}), "cv": cv}


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """A folder with five files, and the results of a run on the first four."""
    folder = tmp_path_factory.mktemp("days")
    for day in range(5):
        write_day(folder, day)
    run(folder, settings(folder))
    return folder


@pytest.fixture
def warm_folder(days, tmp_path):
    shutil.copytree(days / "results", tmp_path / "warm/results")
    return tmp_path / "warm"


def compare(warm_folder, config):
    """The passes of a warm and a cold run, which must agree."""
    cold_folder = warm_folder.with_name("cold")
    cold_folder.mkdir()
    warm, cold = run(warm_folder, config), run(cold_folder, config)
    ours, theirs = ([float(row["objective"]) for row in r.table("cv.csv")] for r in (warm, cold))
    assert ours == pytest.approx(theirs, rel=2e-5)
    assert warm.summary["lambda"] == pytest.approx(cold.summary["lambda"])
    assert warm.summary["cv"]["loss"] == pytest.approx(cold.summary["cv"]["loss"], rel=5e-4)
    assert warm.summary["warnings"] == cold.summary["warnings"]
    return warm.summary["passes"], cold.summary["passes"]


@pytest.mark.parametrize(
    ("change", "ceiling"),
    [
        ({"model": {"l1_ratio": 0.6}}, 27),
        ({"features": {"hash_bits": 12}}, 26),
        ({"model": {"bounds": {"x0": [0, 0.5]}}}, 27),
    ],
    ids=["l1_ratio", "hash_bits", "bounds"],
)
def test_a_small_change_saves_passes(days, warm_folder, change, ceiling):
    warm, cold = compare(warm_folder, settings(days, **change))
    assert warm <= ceiling
    assert warm < cold


@pytest.mark.parametrize("change", [{"days": range(5)}, {"cv": {"seed": 1}}], ids=["file", "seed"])
def test_no_fold_starts_from_a_fit_that_saw_its_validation_rows(days, warm_folder, change):
    warm, cold = compare(warm_folder, settings(days, **change))
    assert warm == cold


@pytest.mark.parametrize("lost", ["lambdas/*/origin.*", "lambdas/*/lambda-*"])
def test_a_damaged_path_is_ignored(days, warm_folder, lost):
    for file in warm_folder.glob(f"results/.cache/{lost}/**/zarr.json"):
        file.write_text("{")
    warm, cold = compare(warm_folder, settings(days, model={"l1_ratio": 0.6}))
    assert warm == cold

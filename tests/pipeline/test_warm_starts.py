"""A run that starts from an earlier path gives a cold run's answer, in fewer passes."""

import shutil

import numpy as np
import pytest
from running import run, write_table

from proxflow.selection import earlier

ROWS = 2500


def write_day(folder, day, unit=1.0):
    rng, population = np.random.default_rng(day), np.random.default_rng(99)
    effects, odds = population.normal(size=400), 1 / np.arange(1, 401)
    words = rng.choice(400, (ROWS, 25), p=odds / odds.sum())
    x, shop = rng.normal(size=(3, ROWS)), rng.integers(0, 30, ROWS)
    margin = x[0] - x[1] / 2 + effects[shop] + effects[words].sum(axis=1) / 3
    columns = {f"x{j}": (unit * column + 50).round(4) for j, column in enumerate(x)}
    columns["shop"] = [f"s{each}" for each in shop]
    columns["body"] = [" ".join(f"w{word}" for word in row) for row in words]
    columns["y"] = np.where(margin - margin.mean() > rng.logistic(size=ROWS), "yes", "no")
    write_table(folder / f"{day}.csv", columns)


def settings(folder, /, days=range(4), **sections):
    data = {"path": [str(folder / f"{day}.csv") for day in days], "target": "y", "text": "body"}
    model = {"penalty": "elastic_net", "lambdas": {"count": 24, "min_ratio": 1e-3}}
    return sections | {"data": data, "model": model | sections.get("model", {}), "cv": {"folds": 3}}


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """A folder with six files, and the results of a run on the first four."""
    folder = tmp_path_factory.mktemp("days")
    for day in range(6):
        write_day(folder, day, unit=1e4 if day == 5 else 1.0)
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
        ({"days": range(5)}, 27),
        ({"model": {"l1_ratio": 0.6}}, 27),
        ({"features": {"hash_bits": 12}}, 26),
        ({"model": {"bounds": {"x0": [0, 0.5]}}}, 27),
    ],
    ids=["file", "l1_ratio", "hash_bits", "bounds"],
)
def test_a_small_change_saves_passes(days, warm_folder, change, ceiling):
    warm, cold = compare(warm_folder, settings(days, **change))
    assert warm <= ceiling
    assert warm < cold


def test_a_useless_path_costs_one_pass(days, warm_folder):
    warm, cold = compare(warm_folder, settings(days, days=[1, 2, 3, 5]))
    assert warm <= cold + 1


@pytest.mark.parametrize("lost", ["featurize/*", "scale/*/scaling.*", "lambdas/*/lambda-*"])
def test_a_damaged_path_is_ignored(days, warm_folder, lost):
    for file in warm_folder.glob(f"results/.cache/{lost}/**/zarr.json"):
        file.write_text("{")
    warm, cold = compare(warm_folder, settings(days, days=range(1, 5)))
    assert warm == cold


@pytest.mark.parametrize(("seed", "same"), [(0, True), (1, False)])
def test_folds_start_from_their_own_fits_if_they_kept_their_rows(
    days, warm_folder, monkeypatch, seed, same
):
    seen, improve = set(), earlier.EarlierStarts.improve

    def watched(self, posed):
        seen.add(self._has_same_folds)
        return improve(self, posed)

    monkeypatch.setattr(earlier.EarlierStarts, "improve", watched)
    config = settings(days, model={"lambdas": [0.01], "l1_ratio": 0.6})
    run(warm_folder, config | {"cv": {"folds": 3, "seed": seed}})
    assert seen == {same}

"""A path that is resumed, widened or repaired equals one fitted in a single go."""

import shutil

import pytest
from paths import fit, gaussians, numeric

from proxflow.selection import FitCache

FITS = 4
GRID = {"count": 12, "min_ratio": 0.01}


class KilledError(Exception):
    pass


class DyingCache(FitCache):
    def __init__(self, folder, writes):
        super().__init__(folder)
        self.writes = writes

    def put(self, name, record):
        if not self.writes:
            raise KilledError
        self.writes -= 1
        return super().put(name, record)


def path(cache=None, **model):
    y, x = gaussians("logistic")
    return fit(y, numeric(x), cache=cache, loss="logistic", **model)


def assert_same(one, other):
    assert one.scores.lambdas == pytest.approx(other.scores.lambdas, rel=1e-11)
    assert one.scores.objective == pytest.approx(other.scores.objective, rel=1e-7)
    assert one.outcome.chosen == other.outcome.chosen
    assert one.coefficients == pytest.approx(other.coefficients, abs=1e-6)


@pytest.mark.parametrize(
    "model", [{"lambdas": GRID}, {}, {"lambdas": GRID, "relax": True}], ids=str
)
def test_a_resumed_path_equals_an_uninterrupted_one(tmp_path, model):
    with pytest.raises(KilledError):
        path(DyingCache(tmp_path, writes=11), **model)
    resumed, whole = path(FitCache(tmp_path), **model), path(**model)
    assert resumed.path.fits_computed == whole.path.fits_computed - 10 * FITS
    assert_same(resumed, whole)
    again = path(FitCache(tmp_path), **model)
    assert again.path.fits_computed == 0
    assert_same(again, whole)


def test_a_widened_path_fits_only_its_new_lambdas(tmp_path):
    path(FitCache(tmp_path), lambdas=[0.1, 0.01])
    wider = [0.5, 0.1, 0.03, 0.01, 0.001, 0]
    widened = path(FitCache(tmp_path), lambdas=wider)
    assert widened.path.fits_computed == 4 * FITS
    assert_same(widened, path(lambdas=wider))


def test_relaxing_reuses_the_penalized_fits(tmp_path):
    model = {"lambdas": [0.1, 0.01]}
    path(FitCache(tmp_path), **model)
    relaxed = path(FitCache(tmp_path), relax=True, **model)
    assert relaxed.path.fits_computed == 2 * FITS
    assert_same(relaxed, path(relax=True, **model))
    assert_same(path(FitCache(tmp_path), **model), path(**model))


def files_in(entry):
    return [file for file in entry.rglob("*") if file.is_file()]


def truncate(entry):
    largest = max(files_in(entry), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-9])


def garble(entry):
    for file in files_in(entry):
        file.write_bytes(b"\xff" * file.stat().st_size)


def lose_arrays(entry):
    for file in files_in(entry):
        if file.suffix != ".json":
            file.unlink()


@pytest.mark.parametrize("damage", [truncate, garble, lose_arrays, shutil.rmtree])
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    model = {"lambdas": [0.1, 0.03, 0.01]}
    path(FitCache(tmp_path), **model)
    damage(min(tmp_path.glob("lambda-*")))
    repaired = path(FitCache(tmp_path), **model)
    assert repaired.path.fits_computed == FITS
    assert_same(repaired, path(**model))
    assert path(FitCache(tmp_path), **model).path.fits_computed == 0

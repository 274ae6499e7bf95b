"""Fits with no optimum are flagged, and fits that have one are not."""

import numpy as np
import pytest
from paths import fit, gaussians, numeric

SIZES = [200, 30_000]


def assert_no_optimum(found):
    assert not found.outcome.final.converged
    assert not found.scores.converged[found.outcome.chosen].any()
    assert np.isfinite(found.outcome.final.weights).all()
    assert ["no optimum" in warning for warning in found.outcome.warnings] == [True]


def assert_sound(found):
    assert found.outcome.warnings == ()
    assert found.outcome.final.converged
    assert found.scores.converged.all()


def with_a_level_of_zeros(loss, rows):
    y, x = gaussians(loss, rows)
    level = np.where(
        np.arange(rows) < 12, "rare", np.random.default_rng(1).choice(["a", "b"], rows)
    )
    return np.where(level == "rare", 0, y), numeric(x) | {"categorical": {"level": level}}


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize(("loss", "edges"), [("logistic", [0]), ("multinomial", [-1, 1])])
def test_complete_separation(loss, edges, rows):
    _, x = gaussians(loss, rows)
    assert_no_optimum(fit(np.digitize(x[0] - x[1], edges), numeric(x), loss=loss, penalty="none"))


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
def test_a_level_with_only_zeros(loss, rows):
    y, columns = with_a_level_of_zeros(loss, rows)
    assert_no_optimum(fit(y, columns, {"drop_first": True}, loss=loss, penalty="none"))


def test_classes_that_meet_only_on_the_boundary():
    x = np.tile([-2.0, -1, 0, 0, 1, 2], 20)
    assert_no_optimum(fit(np.tile([0, 0, 0, 1, 1, 1], 20), numeric([x]), penalty="none"))


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_separating_column_that_is_left_unpenalized(loss):
    y, columns = with_a_level_of_zeros(loss, 200)
    model = {"loss": loss, "lambdas": [0.1, 0.01]}
    assert_no_optimum(fit(y, columns, penalty_factors={"level": 0}, **model))
    assert_sound(fit(y, columns, **model))


def test_only_the_fold_without_the_one_overlapping_row_is_flagged():
    x, y = np.linspace(-1, 1, 60), np.repeat([0, 1], 30)
    y[3] = 1
    found = fit(y, numeric([x]) | {"fold": np.arange(60) % 3}, penalty="none")
    assert found.scores.converged[0].tolist() == [False, True, True, True]
    assert found.outcome.final.converged


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "squared_hinge", "poisson"])
def test_ordinary_fits_are_not_flagged(loss, rows):
    y, x = gaussians(loss, rows)
    assert_sound(fit(y, numeric(x), loss=loss, penalty="none"))


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_repeated_column_is_not_flagged(loss):
    y, x = gaussians(loss)
    assert_sound(fit(y, numeric([*x, x[0]]), loss=loss, penalty="none"))


def test_an_outlier_on_the_right_side_is_not_flagged():
    y, x = gaussians("logistic")
    y[0], x[0, 0] = 1, 1e5
    assert_sound(fit(y, numeric(x), penalty="none"))


@pytest.mark.parametrize(
    "model",
    [
        {"penalty": "ridge", "lambdas": [1e-6]},
        {"penalty": "none", "loss": "squared_hinge"},
        {"penalty": "none", "bounds": {"x0": (-30, 30)}},
    ],
    ids=["penalty", "squared_hinge", "bounds"],
)
def test_separable_classes_that_have_an_optimum_are_not_flagged(model):
    x = np.r_[np.linspace(-2, -1, 30), np.linspace(1, 2, 30)]
    assert_sound(fit((x > 0).astype(int), numeric([x]), **model))


def test_extreme_class_weights_are_not_flagged():
    y, x = gaussians("logistic")
    assert_sound(fit(y, numeric(x), class_weight={"0": 1000, "1": 1e-4}))

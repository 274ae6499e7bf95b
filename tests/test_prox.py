import pickle
from dataclasses import FrozenInstanceError, fields

import cvxpy as cp
import numpy as np
import pytest
from operators import FEATURES, TWINS, solve_twin

from proxflow import ProxflowError, prox

each_operator = pytest.mark.parametrize("name", TWINS)


def test_every_public_operator_has_a_twin():
    covered = {type(operator).__name__ for operator, _ in TWINS.values()}
    assert covered == set(prox.__all__) - {"Operator", "SmoothOperator"}


@each_operator
@pytest.mark.parametrize("shape", [(FEATURES,), (FEATURES, 3), (FEATURES, FEATURES)])
@pytest.mark.parametrize(("size", "step"), [(2.0, 0.7), (0.1, 3.0)])
def test_prox_and_value_agree_with_a_numerical_solver(name, shape, size, step):
    operator, twin = TWINS[name]
    x = size * np.random.default_rng(0).normal(size=shape)
    x.flags.writeable = False
    matrix = x.reshape(FEATURES, -1)
    expected, least = solve_twin(
        lambda u: cp.sum_squares(u - matrix) / 2 / step, twin, matrix.shape
    )
    found = operator.prox(x, step)
    assert found.shape == shape
    assert found == pytest.approx(expected.reshape(shape), abs=2e-4)
    assert ((found - x) ** 2).sum() / 2 / step + operator.value(found) == pytest.approx(
        least, abs=1e-6
    )


@each_operator
def test_operators_are_frozen_values(name):
    operator, x = TWINS[name][0], np.linspace(-1, 2, FEATURES)
    assert (pickle.loads(pickle.dumps(operator)).prox(x) == operator.prox(x, 1.0)).all()
    for field in fields(operator):
        with pytest.raises(FrozenInstanceError):
            setattr(operator, field.name, 0)


@pytest.mark.parametrize("name", ["zero", "linear", "quadratic", "shrinkage", "uneven shrinkage"])
def test_gradient_and_lipschitz_constant_match_differences(name):
    operator, x, steps = TWINS[name][0], np.linspace(-1, 2, FEATURES), 1e-3 * np.eye(FEATURES)
    slopes = [(operator.value(x + h) - operator.value(x - h)) / 2e-3 for h in steps]
    hessian = [(operator.gradient(x + h) - operator.gradient(x)) / 1e-3 for h in steps]
    assert operator.gradient(x) == pytest.approx(slopes)
    assert operator.lipschitz == pytest.approx(np.linalg.norm(hessian, 2))


@pytest.mark.parametrize(
    "operator", [prox.Box(-1, 1), prox.NonNegative(), prox.Ball(2), prox.LogBarrier()]
)
def test_value_is_infinite_outside_the_domain(operator):
    assert operator.value(np.array([0.5, -2.0])) == np.inf


def test_thresholds_give_exact_zeros():
    x = np.array([0.3, -0.4, 3.0, 4.0])
    assert prox.SoftThreshold().prox(x).tolist() == [0, 0, 2, 3]
    assert prox.ElasticNet(gamma=1).prox(x).tolist() == [0, 0, 1, 1.5]
    assert prox.Group(list("aabb"), 2.5).prox(x).tolist() == [0, 0, 1.5, 2]
    assert not prox.BlockSoftThreshold(6).prox(x).any()
    assert not prox.Group(list("aabb")).prox(0 * x).any()


def test_log_barrier_stays_inside_far_from_it():
    assert prox.LogBarrier().prox(np.array([-1e12]), 1.0) * 1e12 == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: prox.Box(1, 0), "low <= high"),
        (lambda: prox.Ball(-1), "radius"),
        (lambda: prox.SoftThreshold([1, np.nan]), "strength"),
        (lambda: prox.ElasticNet(gamma=-1), "gamma"),
        (lambda: prox.LogBarrier(0), "above 0"),
        (lambda: prox.Quadratic([[1, 1], [0, 1]]), "symmetric"),
        (lambda: prox.Quadratic([[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: prox.Group([0, 0, 1], weights=[1, 1, 1]), "each of its 2 groups"),
        (lambda: prox.Group([0, 1]).prox(np.ones(3)), "made for 2 features"),
        (lambda: prox.Box([0, 0]).prox(np.ones((3, 2))), "made for 2 features"),
    ],
)
def test_bad_parameters_are_refused(make, message):
    with pytest.raises(ProxflowError, match=message):
        make()

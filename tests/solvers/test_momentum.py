"""The mix of past steps, on quadratics whose least is known."""

import numpy as np
import pytest

from proxflow.solvers.momentum import Move, Trail

MODELS = 5
NEVER, SMOOTH = np.zeros(MODELS, bool), np.zeros(2, bool)


def trail_through(points, hessian, least, lipschitz=(4.0, 9.0, 6.0)):
    trail = Trail.at_rest(points[0], MODELS)
    for theta, estimate in zip(points, lipschitz, strict=True):
        gradient = hessian @ (theta - least)
        move = Move(theta, theta - gradient / estimate, np.full(MODELS, estimate))
        trail = trail.after(move, gradient)
    return trail


@pytest.fixture
def bowl():
    """Three points in a plane, at which the secants are far from parallel."""
    least = np.random.default_rng(0).normal(size=(2, MODELS))
    corners = np.array([[3.0, 1], [1, 1], [1, 2]])[:, :, None]
    return corners + np.zeros_like(least), np.array([[2.0, 0.5], [0.5, 1]]), least


def test_three_points_of_a_plane_lead_to_its_least(bowl):
    assert trail_through(*bowl).ahead(NEVER, SMOOTH) == pytest.approx(bowl[2], abs=0.02)


def test_a_restart_takes_the_plain_step(bowl):
    trail, restart = trail_through(*bowl), np.arange(MODELS) == 1
    same = trail.ahead(restart, SMOOTH) == trail.moves[0].stepped
    assert same.all(axis=0).tolist() == restart.tolist()


def test_momentum_stops_at_a_corner(bowl):
    points, hessian, least = bowl
    trail = trail_through(points, hessian, np.full_like(least, -0.5))
    assert (trail.moves[0].stepped > 0).all()
    ahead = trail.ahead(NEVER, np.array([True, False]))
    assert (ahead[0] == 0).all()
    assert (ahead[1] < 0).all()

"""One pass over stored rows against the same sums on a plain matrix."""

import numpy as np
import pytest
from fitting import draw_target, make_problem
from made_tables import make_table, mixed_columns, prepare
from paths import losses

from proxflow.design.objective import RowObjective

ROWS, STEP = 120, 1e-5
FITS = np.array([2, 0, 3, 3, 1])


def on_rows(problem, view, fits):
    return RowObjective(problem.training, view, fits, np.ones(len(fits)))


class Posed:
    """Numbers, dummies and two text columns, with weights and offsets, in several chunks."""

    def __init__(self, loss, intercept=True, **features):
        rng = np.random.default_rng(0)
        self.loss, self.intercept = loss, intercept
        self.y, self.weight = draw_target(rng, loss, np.zeros(ROWS)), rng.uniform(0.2, 3, ROWS)
        self.offset = np.linspace(0, 1, ROWS)
        columns = mixed_columns(ROWS) | {"y": self.y, "weight": self.weight, "offset": self.offset}
        self.prepared = prepare(make_table(**columns, chunk=50), **features)
        self.problem = make_problem(self.prepared, loss=loss, intercept=intercept)

    def assert_matches(self, objective, rows, dtype):
        rng, outputs = np.random.default_rng(1), self.problem.outputs
        theta = (0.1 * rng.normal(size=(len(rows), len(FITS) * outputs))).astype(dtype)
        point, rounding = objective.evaluate(theta), 1e-5 if dtype == np.float32 else 1e-8
        for model, fit in enumerate(FITS):
            own = np.s_[:, model * outputs : (model + 1) * outputs]
            loss, gradient = self.plainly(theta[own], rows, fit)
            assert point.loss[model] == pytest.approx(loss, rel=rounding)
            assert point.gradient[own] == pytest.approx(gradient, abs=rounding)

    def plainly(self, theta, rows, fit):
        share = self.weight * self.prepared.trains(fit)
        share /= share.sum()
        x = self.prepared.scaled(fit)
        x = np.column_stack([np.full(ROWS, self.intercept), x - self.intercept * share @ x])[
            :, rows
        ]
        margins = x @ theta + self.offset[:, None] + self.problem.training.response.centre
        slopes = [
            losses(self.loss, self.y, margins + step) - losses(self.loss, self.y, margins - step)
            for step in STEP * np.eye(theta.shape[1])
        ]
        gradient = x.T * share @ np.transpose(slopes) / (2 * STEP)
        return share @ losses(self.loss, self.y, margins), gradient


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("stride", "intercept"), [(1, True), (3, True), (1, False)])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "squared_hinge", "poisson"])
def test_a_pass_gives_each_folds_loss_and_gradient(loss, stride, intercept, dtype):
    posed = Posed(loss, intercept)
    problem, rows = posed.problem, posed.problem.coordinates[::stride]
    posed.assert_matches(on_rows(problem, problem.view(rows), FITS), rows, dtype)


@pytest.mark.parametrize("intercept", [True, False])
def test_gram_matrices_give_the_same_with_no_further_pass(intercept):
    posed = Posed("squared", intercept, text_weighting="count")
    gram, passes = posed.problem.gram(False), posed.problem.sweep.passes
    posed.assert_matches(gram.take(FITS), posed.problem.coordinates, np.float64)
    assert posed.problem.sweep.passes == passes


@pytest.mark.parametrize("room", [0, 3000, 10**8])
def test_cached_rows_give_the_same_in_every_pass(room):
    posed = Posed("logistic")
    rows = posed.problem.coordinates[::2]
    objective = on_rows(posed.problem, posed.problem.view(rows).cached(room), FITS)
    for dtype in (np.float32, np.float32, np.float64):
        posed.assert_matches(objective, rows, dtype)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_the_gradient_outside_a_working_set(loss):
    problem = Posed(loss).problem
    everything, inside, outside = problem.coordinates, problem.coordinates[::2], np.r_[0, 1:30:2]
    theta = np.zeros((len(everything), len(FITS) * problem.outputs))
    theta[inside] = 0.1 * np.random.default_rng(1).normal(size=theta[inside].shape)
    expected = on_rows(problem, problem.view(everything), FITS).evaluate(theta).gradient
    few = on_rows(problem, problem.view(inside), FITS)
    assert few.gradient_on(problem.view(outside), theta[inside]) == pytest.approx(expected[outside])


@pytest.mark.parametrize(
    ("twin_noise", "noise", "passes"), [(1, 1, 1), (1e-5, 1, 2), (1, 1e-5, 2)], ids=str
)
def test_gram_matrices_are_single_only_where_that_is_accurate(
    twin_noise, noise, passes, monkeypatch
):
    monkeypatch.setattr("proxflow.design.gram._WORTH_SINGLE", 0)
    x = np.random.default_rng(0).normal(size=(4, 3000))
    y = x[0] + x[1] + noise * x[3]
    columns = {"a": x[0], "b": x[1], "twin": x[0] + twin_noise * x[2]}
    problem = make_problem(
        prepare(make_table(y, numeric=columns, offset=np.zeros(3000))), penalty="none"
    )
    _ = problem.training.target, problem.training.aliased
    before, gram = problem.sweep.passes, problem.gram(True)
    assert problem.sweep.passes - before == passes
    least = (
        gram.constant[-1] - gram.linear[-1] @ np.linalg.solve(gram.hessian[-1], gram.linear[-1]) / 2
    )
    squares = np.linalg.lstsq(np.column_stack([np.ones(3000), *columns.values()]), y)[1]
    assert least == pytest.approx(squares[0] / 6000, rel=1e-4 if passes == 2 else 1e-6)

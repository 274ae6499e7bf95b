"""One pass over stored rows against the same sums on a plain matrix."""

import numpy as np
import pytest
from fitting import draw_target, make_problem
from made_tables import make_table, mixed_columns, prepare
from paths import losses

ROWS, STEP = 120, 1e-5
FITS = np.array([2, 0, 3, 3, 1])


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
    problem, rows = posed.problem, posed.problem.all_rows[::stride]
    posed.assert_matches(problem.data_loss(problem.frame(rows), FITS), rows, dtype)


@pytest.mark.parametrize("intercept", [True, False])
def test_gram_matrices_give_the_same_with_no_further_pass(intercept):
    posed = Posed("squared", intercept, text_weighting="count")
    gram, passes = posed.problem.gram, posed.problem.sweep.passes
    posed.assert_matches(gram.take(FITS), posed.problem.all_rows, np.float64)
    assert posed.problem.sweep.passes == passes

"""A duality gap for an operator whose conjugate is not known.

A convex penalty lies above any of its tangent planes. With one in its place the problem has no
penalty but a linear term, and the Newton correction of `newton.proof` bounds its least.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxflow.arrays import Ints
from proxflow.batch import inner
from proxflow.design.point import Point
from proxflow.estimators.adapters import ColumnObjective, OperatorPenalty
from proxflow.penalties import ElasticNet
from proxflow.solvers.certificate import Certificate, Certifier
from proxflow.solvers.memory import LARGEST_HESSIAN
from proxflow.solvers.newton.proof import NOISE, DualPoint, dual_point, prove
from proxflow.solvers.newton.steps import DenseStepper

_REFINEMENTS = 4


@dataclass
class TangentProver:
    objective: ColumnObjective
    penalty: OperatorPenalty
    is_possible: bool = True
    """False once X has shown itself too wide for the correction, or short of full rank. Gaps are
    then given as 0, which leaves the stopping to the estimate."""

    def take(self, models: Ints) -> Self:
        return self

    def __call__(self, point: Point) -> Certificate:
        self.is_possible &= self.objective.size * self.objective.outputs <= LARGEST_HESSIAN
        gap = self._gap(point) if self.is_possible else np.inf
        zero = np.zeros(1)
        return Certificate(zero + gap if self.is_possible else zero, zero, zero, is_proof=False)

    def _gap(self, point: Point) -> float:
        centred, places, outputs = self.objective.rows, self.objective.places, point.outputs
        touching, slope = self.penalty.tangent(point.theta, point.gradient)
        above = self.penalty.value(point.theta) - self.penalty.value(touching)
        above -= inner(slope, point.theta - touching, outputs)

        rows, theta = replace(centred, view=centred.view.uncentred()), point.theta[places]
        theta[0] -= centred.view.mean_margins(theta, rows.fit_of_column)
        nothing = ElasticNet(np.zeros(len(places)), np.zeros(outputs), np.zeros(outputs), outputs)
        certifier = Certifier.of(rows.training, rows.fits, nothing, rows.view.deviation)
        certifier = replace(certifier, floor=np.full(1, -np.inf))
        stepper, change = (
            DenseStepper.measure(rows, theta, np.arange(len(places)), False),
            0 * theta,
        )

        def tilted() -> DualPoint:
            dual = dual_point(rows, theta, change, rows.view)
            with_slope = replace(dual.point, gradient=dual.point.gradient + slope[places])
            return replace(dual, point=with_slope, magnitude=dual.magnitude + np.abs(slope[places]))

        dual = tilted()
        for _ in range(_REFINEMENTS):
            gradient, noise = dual.point.gradient, NOISE * dual.magnitude
            change = change + stepper.steps(nothing, theta + change, gradient, noise).change
            dual = tilted()
            proof = prove(certifier, dual, theta, theta + change, change)
            if proof.balanced.all() and not np.delete(slope, places, axis=0).any():
                return float(proof.gap[0] + max(above[0], 0))
        # Without a tangent to balance, only the lack of an optimum can make the correction fail.
        self.is_possible = not slope.any() or self._has_full_rank(stepper)
        return np.inf

    def _has_full_rank(self, stepper: DenseStepper) -> bool:
        first = int(not self.objective.rows.training.intercept)
        matrix = stepper.hessians[0].matrix[first:, first:]
        needed = self.objective.size * self.objective.outputs - first
        return bool(np.linalg.matrix_rank(matrix, hermitian=True) == needed)

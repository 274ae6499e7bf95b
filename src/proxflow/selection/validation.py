"""Score each fold's model on the rows that it did not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.engine.blocks import Span
from proxflow.engine.passes import Models
from proxflow.metrics import Scored, ScoreSource, bytes_per_model, measure
from proxflow.selection.fits import Step, coefficients, support
from proxflow.selection.problem import Problem

_SCORING_ARRAYS = 3


@dataclass(frozen=True)
class _Scorer:
    folds: tuple[Models, ...]
    fold_of_part: Ints
    """-1 for a part that validates nothing."""
    models: int

    def __call__(self, span: Span) -> Iterator[Scored]:
        for part, stretch in span.by_part():
            if (fold := int(self.fold_of_part[part])) >= 0:
                yield from self._score(fold, stretch)

    def _score(self, fold: int, stretch: Span) -> Iterator[Scored]:
        models = self.folds[fold]
        response, outputs = models.response, models.lanes.outputs
        for block, padded in models.margins([stretch]):
            stored, run = block.stored, block.run
            margins = padded[:, : self.models * outputs].astype(np.float64)
            if response.coding == "residual":
                margins += response.centre + (
                    0 if stored.offset is None else stored.offset[run, None]
                )
            weight = None if stored.weight is None else stored.weight[run]
            y = response.observed(stored)[run]
            yield Scored(fold, margins.reshape(len(y), self.models, outputs), y, weight)


def score_source(problem: Problem, steps: Sequence[Step]) -> ScoreSource:
    validates, centre = problem.design.folds.validates, problem.training.response.centre
    folds = []
    for fold in range(validates.shape[1] - 1):
        fits = [step.fits[fold] for step in steps]
        frame = problem.frame(support(fits, problem.design.features))
        theta = coefficients(
            fits, frame.rows, centre, np.result_type(*(fit.theta for fit in fits)).type
        )
        folds.append(problem.data_loss(frame, np.full(len(fits), fold)).models(theta))
    fold_of_part = np.where(validates.any(axis=1), validates.argmax(axis=1), -1)
    return ScoreSource(problem.sweep.spans, _Scorer(tuple(folds), fold_of_part, len(steps)))


def validate(
    problem: Problem, steps: Sequence[Step], names: Sequence[str] | None = None
) -> dict[str, Floats]:
    """Each metric, (steps, folds)."""
    task, budget, folds = problem.task, problem.executor.budget, problem.design.folds.fits - 1
    rows = max(len(fit.rows) for step in steps for fit in step.fits) + 1
    each = bytes_per_model(task, folds, names) * (1 + budget.slots)
    each += 8 * _SCORING_ARRAYS * rows * folds * problem.outputs
    count = max(int(0.5 * min(budget.driver_bytes, budget.task_bytes * budget.slots) // each), 1)
    groups = [steps[first : first + count] for first in range(0, len(steps), count)]
    problem.sweep.passes += len(groups)
    found = [
        measure(task, score_source(problem, group), problem.executor, folds, len(group), names)
        for group in groups
    ]
    return {name: np.vstack([some[name] for some in found]) for name in found[0]}

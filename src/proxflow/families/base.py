"""What the rest of proxflow may ask of a loss.

A family of one output states `terms`, and overrides the traits that it can improve on. That one
formula serves gradients, Hessians, metrics and proofs, compiled on SIMD vectors or run by NumPy.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from proxflow.arrays import Floats, Ints
from proxflow.families.links import IDENTITY, Link

NO_SMOOTHING = 1e-30


@dataclass(frozen=True)
class Targets:
    """The rows of one block. Two classes are y = +-1, and more are their index."""

    y: Floats
    weight: Floats
    stratum: Ints


@dataclass(frozen=True)
class Columns:
    """What differs between the columns of a matrix of margins."""

    table: Floats
    """(strata, columns) what a row's weight is multiplied by."""
    parameters: Floats
    """(2, columns) the `shape` and `smoothing` that `terms` takes."""
    outputs: int

    def no_sums(self) -> Floats:
        """Zeros for the sums that `kernels.pointwise` describes."""
        return np.zeros((3 + max(self.outputs, 2), self.table.shape[1]))


@dataclass(frozen=True)
class Rows:
    """A block as NumPy's side of a family sees it. All broadcast to (rows, models, outputs)."""

    y: Floats
    z: Floats
    shape: Floats
    smoothing: Floats


@dataclass(frozen=True)
class TargetMoments:
    """Weighted means over each fit's training rows: (fits,)."""

    mean: Floats
    square: Floats
    absolute: Floats
    exposure: Floats
    """Of exp(offset)."""
    least: float
    """The smallest target of all."""
    shares: Floats
    """(fits, classes). With one output the positive class is last; regression has none."""

    def lack_of(self, values: str, one: str) -> str | None:
        """The objection of a log link that allows zeros."""
        if self.least < 0:
            return f"needs {values}, but the target holds {self.least:g}."
        if not self.mean.all():
            return f"needs {one} above 0 among each fold's training rows."
        return None


@dataclass(frozen=True)
class Family:
    """A convex loss of the target y and the margin z."""

    title: ClassVar[str] = "A linear model"
    kind: ClassVar[Literal["regression", "binary", "multiclass"]] = "regression"
    link: ClassVar[Link] = IDENTITY
    gives_probabilities: ClassVar[bool] = False
    has_deviance: ClassVar[bool] = False
    """Whether to report twice the loss above `saturated`."""
    likelihood: ClassVar[Literal["exact", "with dispersion"] | None] = None
    """Whether the loss is minus a log-likelihood, perhaps up to a factor to be estimated."""
    of_residual: ClassVar[bool] = False
    """Whether the loss depends on z - y alone, so that y may be centred."""
    is_quadratic: ClassVar[bool] = False
    """Whether it is (z - y)^2 / 2, whose Hessian never changes."""
    is_smooth: ClassVar[bool] = True
    """If not, `terms` gives the Moreau envelope of width `smoothing`."""
    can_diverge: ClassVar[bool] = False
    """Whether the loss can keep falling as a margin grows without end."""
    derivative_bound: ClassVar[float] = np.inf
    curvature_bound: ClassVar[float] = np.inf
    parameter: ClassVar[str | None] = None
    """The key of `model` that gives `shape`."""
    loss_metric: ClassVar[str | None] = None
    """The field's own name for its mean loss, if that is a metric of its own."""

    shape: float = 0.0
    """The family's own parameter, which `terms` receives."""

    @staticmethod
    def terms(y: Any, z: Any, shape: Any, smoothing: Any) -> tuple[Any, Any, Any]:
        """The value, its derivative u in z, and its Hessian weight h.

        Where the second derivative drops to zero, let h fade instead, so that a step foresees
        the curvature that it is about to reach.
        """
        raise NotImplementedError

    @property
    def pearson_bound(self) -> float:
        """A number k for which h stays above h (1 - t) / k while u shrinks to u (1 - t).

        The Fenchel-Young gap at u (1 - t) is then at most k t^2 (1 + t) u^2 / 2h. It is 1 where h
        is a concave function of u. Without it a proof still holds, but needs more steps.
        """
        return np.inf

    def coded(self, observed: Floats | Ints, positive: int) -> Floats:
        """The y of `terms`, from values or from the indices of classes."""
        if self.kind == "binary":
            return np.multiply(2 * observed - 1, 2 * positive - 1, dtype=np.float64)
        return np.array(observed, np.float64)

    def saturated(self, y: Floats) -> Floats:
        """The least loss that any margin can give each row, which is -loss*(0)."""
        return np.zeros_like(y)

    def domain(self, rows: Rows) -> tuple[Floats | float, Floats | float]:
        """The least and greatest derivative that each row can have: the conjugate's domain."""
        return -np.inf, np.inf

    def objection(self, target: TargetMoments) -> str | None:
        """What the loss needs and the target lacks, to follow the loss's name in a message."""
        return None

    def null_margins(self, target: TargetMoments) -> Floats:
        """(fits, outputs) near the intercept of a model without features."""
        mean = target.mean / target.exposure if self.link.multiplies else target.mean
        return self.link.margin(mean)[:, None]

    def null_curvature(self, target: TargetMoments) -> Floats:
        """(fits,) the order of that model's Hessian weights."""
        bound = self.curvature_bound
        return np.full(len(target.mean), bound if np.isfinite(bound) else 1.0)

    def null_excess(self, target: TargetMoments) -> Floats:
        """(fits,) the order of that model's loss above `saturated`."""
        return np.ones(len(target.mean))

    def first_shape(self, target: TargetMoments) -> Floats:
        """(fits,) for the pilot fit from which a shape of `auto` is estimated."""
        raise NotImplementedError

    def residual_sums(self, y: Floats, z: Floats, weight: Floats) -> Floats:
        """Of a pilot fit over some rows. Those of all its rows add up to what `estimate` takes."""
        raise NotImplementedError

    def estimate(self, sums: Floats) -> float:
        raise NotImplementedError

    def derive(
        self,
        margins: Floats,
        rows: Targets,
        columns: Columns,
        second: bool,
        sums: Floats,
    ) -> None:
        """Apply the loss to a block, as `kernels.pointwise` describes."""
        from proxflow.kernels.pointwise import compile_terms  # Predicting needs no compiler.

        by_row = rows.y, rows.weight, rows.stratum
        compile_terms(self.terms)(margins, *by_row, columns.table, columns.parameters, second, sums)

    def total_loss(self, y: Floats, margins: Floats, weight: Floats) -> Floats:
        """(models,) the weighted sum of the exact loss, from (rows, models, outputs) margins."""
        from proxflow.kernels.lanes import padded

        rows, models, outputs = margins.shape
        block = np.zeros((rows, padded(models * outputs)))
        block[:, : models * outputs] = margins.reshape(rows, -1)
        parameters = np.array([[self.shape], [NO_SMOOTHING]]).repeat(block.shape[1], axis=1)
        columns = Columns(np.ones((1, block.shape[1])), parameters, outputs)
        targets = Targets(y, weight.copy(), np.zeros(rows, np.int64))
        self.derive(block, targets, columns, False, sums := columns.no_sums())
        return sums[0, : models * outputs : outputs]

    def hessian(self, rows: Rows) -> Floats:
        """(rows, models, outputs, outputs) for Newton's method and its proof."""
        weight = self.terms(rows.y, rows.z, rows.shape, rows.smoothing)[2]
        return np.broadcast_to(weight, rows.z.shape)[..., None]

    def hessian_root(self, rows: Rows) -> Floats:
        """Matrices A, with A'A = `hessian`."""
        return np.sqrt(self.hessian(rows))

    def dual_step(self, rows: Rows, move: Floats) -> tuple[Floats, Floats]:
        """A dual point v near u + h move, inside the conjugate's domain, and (rows, models) a
        bound on its Fenchel-Young gap loss(z) + loss*(v) - v z.

        The derivative at z + move serves any convex loss. A v that is linear in the move is
        better, since it is exact at once, and even for a move too small to change z.
        """
        before, after = (
            self.terms(rows.y, z, rows.shape, rows.smoothing)[1] for z in (rows.z, rows.z + move)
        )
        return after, np.abs((after - before) * move)[..., 0]

    def rise(self, rows: Rows, move: Floats) -> Floats:
        """The size of each move that would in the end raise its row's loss, and else 0."""
        low, high = self.domain(rows)
        return np.abs(move) * np.where(move > 0, np.greater(high, 0), np.less(low, 0))


def side_of(y: Floats, reach: float) -> tuple[Floats, Floats]:
    """The domain of a two-class loss: the derivative is against y, and at most `reach` in size."""
    return np.where(y > 0, -reach, 0.0), np.where(y > 0, 0.0, reach)

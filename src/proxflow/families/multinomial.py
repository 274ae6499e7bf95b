"""Softmax cross-entropy: log(sum_k exp(z_k)) - z_y, with one output for each class."""

import numpy as np

from proxflow.arrays import Floats, Mask
from proxflow.families.base import Columns, Family, Rows, TargetMoments, Targets


class Multinomial(Family):
    title = "Multinomial regression"
    likelihood = "exact"
    kind = "multiclass"
    gives_probabilities = can_diverge = True
    derivative_bound = 1.0
    curvature_bound = 0.5
    pearson_bound = 1.0

    def null_margins(self, target: TargetMoments) -> Floats:
        logs = np.log(target.shares)
        return np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def null_curvature(self, target: TargetMoments) -> Floats:
        return np.linalg.eigvalsh(_covariance(target.shares))[:, -1]

    def derive(
        self,
        margins: Floats,
        rows: Targets,
        columns: Columns,
        second: bool,
        sums: Floats,
    ) -> None:
        from proxflow.kernels.pointwise import derive_softmax  # Predicting needs no compiler.

        by_row = rows.y, rows.weight, rows.stratum
        derive_softmax(margins, *by_row, columns.table, columns.outputs, second, sums)

    def hessian(self, rows: Rows) -> Floats:
        return _covariance(_softmax(rows.z))

    def hessian_root(self, rows: Rows) -> Floats:
        p = _softmax(rows.z)
        same = np.eye(p.shape[-1], dtype=np.bool_)
        deviations = np.where(same, _complement(p)[..., None], -p[..., None, :])
        return np.asarray(np.sqrt(p)[..., None] * deviations)

    def dual_step(self, rows: Rows, move: Floats) -> tuple[Floats, Floats]:
        """The chances become p (1 + move - mean move). Their KL divergence from p is the gap."""
        p, true = _softmax(rows.z), _is_true(rows)
        # Measured from the likeliest class, the mean keeps its digits where that chance is near 1.
        move = np.clip(move - np.take_along_axis(move, p.argmax(-1)[..., None], -1), -0.5, 0.5)
        move -= (p * move).sum(axis=-1, keepdims=True)
        others = np.where(true, 0, p * (1 + move))
        dual = np.where(true, -others.sum(axis=-1, keepdims=True), others)
        return dual, (p * move**2).sum(axis=-1)

    def rise(self, rows: Rows, move: Floats) -> Floats:
        own: Floats = (move * _is_true(rows)).sum(axis=-1, keepdims=True)
        return np.maximum(move - own, 0)


def _is_true(rows: Rows) -> Mask:
    return np.asarray(rows.y == np.arange(rows.z.shape[-1]))


def _softmax(z: Floats) -> Floats:
    odds = np.exp(np.maximum(z - z.max(axis=-1, keepdims=True), -300))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _complement(p: Floats) -> Floats:
    """1 - p as the sum of the other chances, which loses no digits near p = 1."""
    return p @ (1 - np.eye(p.shape[-1]))


def _covariance(p: Floats) -> Floats:
    """diag(p) - p p'"""
    covariance = -p[..., :, None] * p[..., None, :]
    np.einsum("...kk->...k", covariance)[...] = p * _complement(p)
    return covariance


FAMILY = Multinomial()

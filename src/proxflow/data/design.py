"""What the solver reads: rows divided into parts, their features, and each fit's scaling."""

from dataclasses import dataclass, field

import numpy as np

from proxflow.arrays import Array, Floats, Ints, Mask
from proxflow.data.chunks import Chunk
from proxflow.data.table import Csr, Labels


@dataclass(frozen=True)
class Resampling:
    """Each row lies in one part, and a fit is a choice of parts: never a copy of rows.

    The fits are, in order: the folds of every repeat, and the fit on the full data; for each outer
    fold, as many inner folds, and the fit on all its training rows; and the half-samples.
    """

    trains: Mask
    """(parts, fits)"""
    validates: Mask
    """(parts, fits); a part may validate several fits."""
    outer: int = 0
    half_samples: int = 0

    @property
    def fits(self) -> int:
        return int(self.trains.shape[1])

    @property
    def on_path(self) -> int:
        """So many fits are made at every lambda. Half-samples are made at the chosen one only."""
        return self.fits - self.half_samples

    @property
    def full(self) -> int:
        """The fit on the full data, which gives the final model."""
        return self.on_path // (1 + self.outer) - 1

    @property
    def validated(self) -> Ints:
        """The folds whose scores choose lambda."""
        return np.arange(self.full)

    @property
    def searches(self) -> list[tuple[Ints, int]]:
        """The folds that choose a lambda, and the fit that they choose it for: first on the full
        data, and then within each outer fold."""
        firsts = range(0, self.on_path, self.full + 1)
        return [(first + self.validated, first + self.full) for first in firsts]

    def name_of(self, fit: int) -> str:
        if fit <= self.full:
            return "the full data" if fit == self.full else f"fold {fit}"
        return "a fold of cv.outer" if fit < self.on_path else "a half-sample of cv.stability"


@dataclass(frozen=True)
class FeatureRows:
    """One chunk of a design, sorted by part. Holdout rows and rows of weight 0 are not in it."""

    part_starts: Ints
    """(parts + 1,)"""
    dense: Floats
    """(dense features but variants, rows), floats or bytes in the input's units, with no NaN."""
    sparse: tuple[Csr, ...]
    """Blocks whose `columns` are addresses in one shared space; no address is in two blocks."""
    y: Floats | None
    """float64, where the target is numeric."""
    label: Ints | None
    """int32 index into the design's `labels`, where it has them."""
    weight: Floats | None
    offset: Floats | None
    calls: Array | None = None
    """The words of the table chunk that these rows come from. They are not stored again."""
    people: Ints | None = None
    """uint32: where each row is in `calls`."""


@dataclass(frozen=True)
class Design:
    """Features j < `dense` are the rows of the dense block and then the variants. The others are
    `addresses[j - dense]`."""

    chunks: tuple[Chunk, ...]
    folds: Resampling
    labels: Labels | None
    dense: int
    address_space: int
    addresses: Ints
    """The sparse columns that occur at all, most frequent first."""
    counts: Ints
    """Rows in which each of `addresses` occurs."""
    inputs: tuple[str, ...]
    """Input columns, by name. A variant is one, and so is a gene or LIBSVM feature that occurs."""
    source: Ints
    """(features,) index into `inputs`; -1 for a product of different columns."""
    group: Ints
    """(features,) the default groups, from 0: one for a column's dummies, bins, splines or
    powers, one for an interaction, and one apiece for words, LIBSVM features and products."""
    is_missing_flag: Mask
    """(features,) indicators of a missing number, to which the column's bounds do not apply."""
    chain: Ints
    """(features,) the same number >= 0 for the bins of one column, else -1."""
    position: Ints
    """(features,) a bin's rank in its column, else -1. A bin that is left out or has no rows is
    no feature, and its rank is skipped."""
    fill: Floats = field(default_factory=lambda: np.empty(0))
    """(variants,) the value of a missing call."""

    @property
    def first_variant(self) -> int:
        return self.dense - len(self.fill)

    @property
    def features(self) -> int:
        return self.dense + len(self.addresses)


@dataclass(frozen=True)
class PartTotals:
    """Sums over the rows of each part, by row weight."""

    rows: Ints
    """(parts,) unweighted"""
    weight: Floats
    """(parts,)"""
    class_weight: Floats | None
    """(parts, labels)"""

    def training_rows(self, folds: Resampling) -> Ints:
        """(fits,)"""
        return np.asarray(self.rows @ folds.trains)


@dataclass(frozen=True)
class Scaling:
    """What each fit learns from its own training rows. It acts on coefficients, not on data.

    With x the stored value times its block's row factor, a fit's scaled feature is
    `multiplier * x`, up to a shift that the intercept absorbs. Matrices are (features, fits).
    """

    multiplier: Floats
    """IDF, over the standard deviation or range where the column is scaled. Always finite."""
    mean: Floats
    """Of x, by row weight."""
    variance: Floats
    """Of x, by row weight; exactly 0 where x is constant on the fit's training rows."""
    idf: Floats | None
    """(features,) of the full-data fit, 1 outside text; the saved model needs it."""
    row_factors: tuple[Chunk, ...] | None
    """Beside each design chunk: array `str(b)`, float64 (rows, fits), for each sparse block b
    whose rows are scaled to unit length."""
    totals: PartTotals

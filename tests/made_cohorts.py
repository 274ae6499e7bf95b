"""Invented genotypes, written as PLINK's files."""

from dataclasses import dataclass, replace

import numpy as np
from pgenlib import PgenWriter

_BED_CODES = np.array([3, 2, 0, 1], np.uint8)
"""Of 0, 1 and 2 copies of the first allele, and of a missing call."""


@dataclass(frozen=True)
class Cohort:
    counts: np.ndarray
    """(variants, people) copies of `counted`; -1 is a missing call."""
    people: np.ndarray
    names: np.ndarray
    counted: np.ndarray
    other: np.ndarray

    @classmethod
    def draw(cls, variants, people, seed=0):
        rng = np.random.default_rng(seed)
        counts = rng.binomial(2, rng.uniform(0.1, 0.5, (variants, 1)), (variants, people))
        counts[rng.random(counts.shape) < 0.03] = -1
        return cls(
            counts,
            np.array([f"{i:04}" for i in range(people)]),
            np.array([f"rs{j}" for j in range(variants)], object),
            rng.choice(["A", "C"], variants),
            rng.choice(["G", "T"], variants),
        )

    def variants(self, some):
        kept = {key: getattr(self, key)[some] for key in ("counts", "names", "counted", "other")}
        return replace(self, **kept)

    def swapped(self, which):
        """The same genotypes, by the other allele of these variants."""
        return replace(
            self,
            counts=np.where(which[:, None] & (self.counts >= 0), 2 - self.counts, self.counts),
            counted=np.where(which, self.other, self.counted),
            other=np.where(which, self.counted, self.other),
        )

    def filled(self, means=None):
        """(people, variants), with `means` or else its own for missing calls."""
        values = np.where(self.counts < 0, np.nan, self.counts).T
        return np.where(np.isnan(values), np.nanmean(values, 0) if means is None else means, values)

    def write(self, path, phenotypes=None):
        """A .bed or .pgen file, and its two companions."""
        phenotypes = [-9] * len(self.people) if phenotypes is None else phenotypes
        people = list(zip(self.people, phenotypes, strict=True))
        variants = list(enumerate(zip(self.names, self.counted, self.other, strict=True), 1))
        if path.suffix == ".bed":
            codes = np.pad(_BED_CODES[self.counts], ((0, 0), (0, -len(people) % 4)))
            packed = sum(codes[:, k::4] << 2 * k for k in range(4))
            path.write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
            _lines(path, ".fam", (f"F{i} {i} 0 0 1 {y}" for i, y in people))
            _lines(path, ".bim", (f"1\t{name}\t0\t{at}\t{a}\t{b}" for at, (name, a, b) in variants))
            return path
        with PgenWriter(bytes(path), len(people), len(variants), False) as writer:
            writer.append_biallelic_batch(np.where(self.counts < 0, -9, self.counts).astype("i1"))
        _lines(path, ".psam", ["#IID\tPHENO1", *(f"{i}\t{y}" for i, y in people)])
        lines = (f"1\t{at}\t{name}\t{b}\t{a}" for at, (name, a, b) in variants)
        _lines(path, ".pvar", ["##source=test", "#CHROM\tPOS\tID\tREF\tALT", *lines])
        return path


def _lines(path, suffix, lines):
    path.with_suffix(suffix).write_text("".join(f"{line}\n" for line in lines))

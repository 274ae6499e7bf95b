"""One file of genotypes. pgenlib reads both kinds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from proxflow.arrays import Array, Ints, Mask
from proxflow.errors import ProxflowError
from proxflow.ingest.plink.files import MAGIC
from proxflow.ingest.sources import Source, needing
from proxflow.kernels.calls import pack_calls

_BED_HEADER = MAGIC + b"\x01"
_SLAB_CELLS = 1 << 21
_VARIANTS_CHECKED = 1000
_ENOUGH_TO_TELL = 50


@dataclass(frozen=True)
class Selection:
    """Some of a file's variants."""

    indices: Ints
    """In the file."""
    places: Ints
    """In the panel."""
    flipped: Mask


@dataclass(frozen=True)
class Fileset:
    genotypes: Source
    variant_list: Source
    people_list: Source
    variants: int
    people: int

    def check(self) -> None:
        """That the three files belong together, and that the genotypes are whole."""
        if self.genotypes.suffix == ".bed":
            self._check_bed()
        with self._open() as reader:
            if (people := reader.get_raw_sample_ct()) != self.people:
                raise self._other_people(f"{people:,}")
            if (variants := reader.get_variant_ct()) != self.variants:
                raise ProxflowError(
                    f"{self.variant_list.name} lists {self.variants:,} variants, and "
                    f"{self.genotypes.name} holds {variants:,}.\nUse the files that PLINK wrote "
                    "together."
                )
            reader.read(variants - 1, np.empty(people, np.int8))

    def read(self, selection: Selection, people: Ints, words: Array) -> None:
        """The calls of these rising `people`, into the selection's places of `words`."""
        step = max(_SLAB_CELLS // len(people), 1)
        slab = np.empty((step, len(people)), np.int8)
        with self._open(people) as reader:
            for first in range(0, len(selection.indices), step):
                some = slice(first, first + step)
                indices = selection.indices[some].astype(np.uint32)
                reader.read_list(indices, counts := slab[: len(indices)])
                pack_calls(counts, selection.flipped[some], selection.places[some], words)

    @contextmanager
    def _open(self, people: Ints | None = None) -> Iterator[Any]:
        with needing("plink", self.genotypes):
            from pgenlib import PgenReader
        count = self.people if self.genotypes.suffix == ".bed" else None
        subset = None if people is None else people.astype(np.uint32)
        try:
            with PgenReader(self.genotypes.url.encode(), count, sample_subset=subset) as reader:
                yield reader
        except RuntimeError as error:
            raise ProxflowError(
                f"{self.genotypes.name} is truncated or damaged: {error}\nCopy it again."
            ) from None

    def _check_bed(self) -> None:
        """A .bed file does not state its shape. Each variant takes a whole number of bytes."""
        name, width = self.genotypes.name, -(-self.people // 4)
        body = self.genotypes.size - len(_BED_HEADER)
        with self.genotypes.open() as stream:
            if stream.read(len(_BED_HEADER)) != _BED_HEADER:
                raise ProxflowError(
                    f"{name} does not start as a PLINK .bed file does, or is in the order of "
                    "PLINK 0.99.\nWrite it again with plink --make-bed."
                )
            if body == width * self.variants:
                seams = bytearray()
                for variant in range(1, self.variants, self.variants // _VARIANTS_CHECKED + 1):
                    stream.seek(len(_BED_HEADER) + variant * width - 1)
                    seams += stream.read(2)
                return self._check_padding(*np.frombuffer(seams, np.uint8).reshape(-1, 2).T)
        if body and not body % self.variants and body % width:
            most = 4 * body // self.variants
            raise self._other_people(f"{most - 3:,} to {most:,}")
        state = "is truncated" if body < width * self.variants else "is too long"
        raise ProxflowError(
            f"{name} {state}: it has {self.genotypes.size:,} bytes, and the {self.people:,} people "
            f"of {self.people_list.name} at the {self.variants:,} variants of "
            f"{self.variant_list.name} take {len(_BED_HEADER) + width * self.variants:,}.\n"
            "Copy it again, and check that the three files belong together."
        )

    def _check_padding(self, ends: Array, starts: Array) -> None:
        """From the last and first bytes of some variants.

        Up to three people too few or too many leave the size as it is. But padding is always 0,
        and a person's calls are not, unless the first person's mostly are too.
        """
        last = ends >> 2 * ((self.people - 1) % 4)
        if np.count_nonzero(starts & 3) >= _ENOUGH_TO_TELL and not last.any():
            raise self._other_people("fewer")
        if len(np.unique(last >> 2)) > 1:
            raise self._other_people("more")

    def _other_people(self, held: str) -> ProxflowError:
        return ProxflowError(
            f"{self.people_list.name} lists {self.people:,} people, and {self.genotypes.name} "
            f"holds {held}.\nUse the files that PLINK wrote together. To leave people out, take "
            "them out of data.samples."
        )

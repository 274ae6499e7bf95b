"""A cohort as rows: each person's cells from the table of samples, and their calls."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from proxflow.arrays import Ints
from proxflow.data.table import Calls, Panel
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, Wanted, listed
from proxflow.ingest.panels import refuse_repeats, refuse_strangers, report_lacking
from proxflow.ingest.plink.fileset import Fileset, Selection
from proxflow.ingest.plink.listings import UNKNOWN, Variant, read_people, read_variants
from proxflow.ingest.plink.samples import IID, Samples, join_samples
from proxflow.ingest.sources import Source
from proxflow.kernels.calls import no_calls

_BYTES_PER_BLOCK_BYTE = 5
"""Calls do not grow as text does when it is typed, and each block reads through every file."""
_MOST_PEOPLE = 1 << 16
_SAMPLE_ROWS = 10_000
_RENAME = "Give each variant its own ID, as plink2 --set-all-var-ids or --rm-dup does."

log = logging.getLogger("proxflow")


class PlinkReader:
    def __init__(self, source: Source, expected: Expected) -> None:
        if source.folder_format != "plink":
            raise ProxflowError(
                f"{source.name} is not a local .bed or .pgen file.\n"
                "Copy the fileset to a disk that the workers see, and name that file."
            )
        schema, files = expected.schema, source.members
        if schema and not (schema.panel and schema.panel.kind == "variant"):
            raise ProxflowError(f"{source.name} holds genotypes, but the training data did not.")
        self.source, self.table_source = source, files[-1] if len(files) % 3 else None
        people = _people(files[2::3])
        variants = [read_variants(file) for file in files[1::3]]
        self.filesets = [
            Fileset(files[at], files[at + 1], files[at + 2], len(own), len(people))
            for at, own in zip(range(0, len(files), 3), variants, strict=False)
        ]
        for fileset in self.filesets:
            fileset.check()
        self.panel = (schema and schema.panel) or _panel(variants, files[1].name, source.name)
        self.selections = _select(self.panel, variants, source.name)
        found = np.concatenate([selection.places for selection in self.selections])
        self.lacking = np.delete(np.array(self.panel.names, object), found).tolist()
        refuse_strangers(self.panel, self.lacking, source.name)

        self.samples = Samples(people)
        if self.table_source:
            self.samples = join_samples(people, files[2], self.table_source, expected)
        self.where = (self.table_source or files[2]).name
        self.names = expected.rename(self.samples.table.column_names, self.where)
        self.table = self.samples.table.rename_columns(self.names)
        absent = [name for name in expected.required if name not in self.names]
        if absent and not self.table_source:
            raise ProxflowError(
                f"{self.where} has no column {listed(absent)}.\n"
                "Give a table that has, in data.samples or --samples."
            )
        expected.check(self.names, self.where)

    def sample(self) -> Cells:
        """What PLINK wrote beside the genotypes is no feature unless the config names it."""
        aside = frozenset(("FID", IID) if self.table_source else self.names)
        table = self.table
        if self.samples.without_row:
            own = [table[name].is_valid().to_numpy() for name in self.names if name not in aside]
            table = table.filter(np.any([np.zeros(len(table), np.bool_), *own], axis=0))
        cells = _cells(table.slice(0, _SAMPLE_ROWS), self.where, self.samples.decimal)
        return replace(cells, panel=self.panel, aside=aside)

    def blocks(self, size: int) -> Iterator["PlinkBlock"]:
        self._report()
        count, variants = len(self.table), len(self.panel.names)
        most = min(max(4 * _BYTES_PER_BLOCK_BYTE * size // max(variants, 1), 16), _MOST_PEOPLE)
        edges = np.linspace(0, count, -(-count // most) + 1).astype(int).tolist()
        parts = tuple(zip(self.filesets, self.selections, strict=True))
        numbers = None if self.panel.numbers is None else self.panel.column_numbers
        for first, last in pairwise(edges):
            # A slice would take the whole table along to a worker.
            table = self.table.take(people := np.arange(first, last))
            yield PlinkBlock(
                parts, variants, numbers, people, table, self.where, self.samples.decimal
            )

    def _report(self) -> None:
        samples = self.samples
        if samples.without_row or samples.without_genotypes:
            log.warning(
                "%s of the %s people with genotypes have no row in %s, and %s of its rows have no "
                "genotypes.",
                f"{samples.without_row:,}",
                f"{len(self.table):,}",
                self.where,
                f"{samples.without_genotypes:,}",
            )
        if flipped := sum(int(selection.flipped.sum()) for selection in self.selections):
            log.info("%s swaps the alleles of %s variant(s).", self.source.name, f"{flipped:,}")
        report_lacking(self.panel, self.lacking, self.source.name)


@dataclass(frozen=True)
class PlinkBlock:
    parts: tuple[tuple[Fileset, Selection], ...]
    variants: int
    numbers: Ints | None
    people: Ints
    table: pa.Table
    where: str
    decimal: str | None

    def cells(self, wanted: Wanted) -> Cells:
        words = no_calls(self.variants, len(self.people))
        for fileset, selection in self.parts:
            fileset.read(selection, self.people, words)
        cells = _cells(self.table, self.where, self.decimal)
        return replace(cells, calls=Calls(words, self.numbers))


def _cells(table: pa.Table, where: str, decimal: str | None) -> Cells:
    return Cells(len(table), table, lambda row: f"{where}, IID {table[IID][row].as_py()}", decimal)


def _people(listings: Sequence[Source]) -> pa.Table:
    people = read_people(listings[0])
    remedy = "Give each person their own, as plink2 --update-ids does."
    refuse_repeats(people[IID].to_pylist(), IID, listings[0].name, remedy)
    for other in listings[1:]:
        if not read_people(other)[IID].equals(people[IID]):
            raise ProxflowError(
                f"{other.name} does not list the people of {listings[0].name} in their order.\n"
                "Files of one cohort may differ only in their variants. plink2 --keep with "
                "--indiv-sort makes them agree."
            )
    return people


def _panel(by_file: Sequence[Sequence[Variant]], listing: str, cohort: str) -> Panel:
    variants = [variant for own in by_file for variant in own]
    names = tuple(variant.name for variant in variants)
    refuse_repeats(names, "variant ID", listing if len(by_file) == 1 else cohort, _RENAME)
    counted, other = tuple(v.counted for v in variants), tuple(v.other for v in variants)
    return Panel("variant", names, counted, other)


def _select(panel: Panel, by_file: Sequence[Sequence[Variant]], where: str) -> list[Selection]:
    """Where the panel's variants are, by ID and alleles."""
    place_of, selections = {name: place for place, name in enumerate(panel.names)}, []
    for variants in by_file:
        found = []
        for index, variant in enumerate(variants):
            if (place := place_of.get(variant.name)) is not None:
                flipped = _is_flipped(variant, panel.counted[place], panel.other[place])
                found += [] if flipped is None else [(index, place, flipped)]
        indices, places, flips = np.array(found, np.int64).reshape(-1, 3).T.copy()
        selections.append(Selection(indices, places, flips.astype(np.bool_)))
    names = [panel.names[place] for each in selections for place in each.places.tolist()]
    refuse_repeats(names, "variant ID", where, _RENAME)
    return selections


def _is_flipped(variant: Variant, counted: str, other: str) -> bool | None:
    """None if it has other alleles."""
    if (variant.counted, variant.other) == (counted, other):
        return False
    for flipped, pair in ((False, (counted, other)), (True, (other, counted))):
        known = [
            own == wanted
            for own, wanted in zip((variant.counted, variant.other), pair, strict=True)
            if own not in UNKNOWN and wanted not in UNKNOWN
        ]
        if known and all(known):
            return flipped
    return None

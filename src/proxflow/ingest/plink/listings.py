"""The text files that list a fileset's variants (.bim, .pvar) and people (.fam, .psam)."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from proxflow.errors import ProxflowError
from proxflow.ingest.sources import Source

_BIM = ("CHROM", "ID", "CM", "POS", "ALT", "REF")
_FAM = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO1")
UNKNOWN = (".", "0")
"""In place of an allele that nobody in the file has."""
NO_PHENOTYPE = ("-9", "-9.0")


@dataclass(frozen=True)
class Variant:
    name: str
    counted: str
    """A1 of a .bim file, and ALT of a .pvar file."""
    other: str


def read_variants(source: Source) -> list[Variant]:
    """One with no ID is named `chromosome:position:REF:ALT`."""
    variants, lines = [], _lines(source, _BIM, ("CHROM", "POS", "ID", "REF", "ALT"))
    for line in lines:
        name, counted, other = line["ID"], line["ALT"].upper(), line["REF"].upper()
        if name == ".":
            name = f"{line['CHROM']}:{line['POS']}:{other}:{counted}"
        if "," in counted:
            raise ProxflowError(
                f"{source.name}: {name} has more than two alleles.\n"
                "Leave such variants out with plink2 --max-alleles 2, or split them."
            )
        variants.append(Variant(name, counted, other))
    return variants


def read_people(source: Source) -> pa.Table:
    """Columns of text, with null for PLINK's codes of a missing sex or phenotype."""
    lines, columns = list(_lines(source, _FAM, ("IID",))), {}
    for name in lines[0]:
        cells: list[str] = [line[name] for line in lines]
        gaps: tuple[str, ...] = () if name in _FAM[:4] else NO_PHENOTYPE
        is_case_control = gaps and set(cells) <= {"0", "1", "2", "NA", *gaps} and "2" in cells
        if name == "SEX" or is_case_control:
            gaps = (*gaps, "0")
        columns[name] = pa.array([None if cell in gaps else cell for cell in cells], pa.string())
    return pa.table(columns)


def _lines(
    source: Source, header: Sequence[str], needed: Sequence[str]
) -> Iterator[dict[str, str]]:
    """`header` holds for a file that has none."""
    is_empty = True
    with pa.input_stream(source.url) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        for number, line in enumerate(text, 1):
            if not line.strip() or line.startswith("##"):
                continue
            if line.startswith("#"):
                header = line[1:].split()
                if absent := [name for name in needed if name not in header]:
                    raise ProxflowError(f"{source.name}: its header has no column {absent[0]}.")
                continue
            if len(cells := line.split()) < len(header):
                raise ProxflowError(
                    f"{source.name}, line {number}: there are {len(cells)} fields, and "
                    f"{len(header)} are needed. The file is cut short or damaged."
                )
            is_empty = False
            yield dict(zip(header, cells, strict=False))
    if is_empty:
        raise ProxflowError(f"{source.name} lists nothing. Write the fileset again.")

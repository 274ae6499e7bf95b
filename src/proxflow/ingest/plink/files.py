"""Which files make up a cohort. It is one source, since each file holds a part of every row."""

from collections.abc import Callable, Sequence
from pathlib import Path

from proxflow.errors import ProxflowError
from proxflow.ingest.sources import Source

_COMPANIONS = {".bed": ((".bim",), (".fam",)), ".pgen": ((".pvar", ".pvar.zst"), (".psam",))}
_BY_PRODUCTS = (".bim", ".fam", ".pvar", ".pvar.zst", ".psam", ".log", ".nosex")
MAGIC = b"\x6c\x1b"


def as_cohort(sources: Sequence[Source], source_at: Callable[[str], Source]) -> Source | None:
    """None if there are no genotypes among `sources`.

    Its members are each genotype file with its two companions, and then any table of samples.
    """
    genotypes = [source for source in sources if _holds_genotypes(source)]
    if not genotypes:
        return None
    members = []
    for source in genotypes:
        beside = (_companion(Path(source.url), each) for each in _COMPANIONS[source.suffix])
        members += [source, *map(source_at, beside)]
    tables = [s for s in sources if s.suffix not in (*_BY_PRODUCTS, *_COMPANIONS)]
    if len(tables) > 1:
        raise ProxflowError(
            f"Genotypes go with one table of samples, and both {tables[0].name} and "
            f"{tables[1].name} were given.\nName the .bed or .pgen files, and the table in "
            "data.samples or --samples."
        )
    first, others = genotypes[0], len(genotypes) - 1
    name = first.name + (f" (with {others} more)" if others else "")
    size = sum(source.size for source in genotypes)
    return Source(first.url, name, size, None, (), "plink", (*members, *tables))


def _holds_genotypes(source: Source) -> bool:
    """Genome browsers have a text format that is also called .bed."""
    if source.suffix not in _COMPANIONS or source.local is None or source.members:
        return False
    with source.open() as stream:
        is_binary = stream.read(len(MAGIC)) == MAGIC
    return is_binary or source.suffix == ".pgen" or source.local.with_suffix(".fam").exists()


def _companion(genotypes: Path, suffixes: tuple[str, ...]) -> str:
    paths = [genotypes.with_suffix(suffix) for suffix in suffixes]
    if found := [path for path in paths if path.is_file()]:
        return str(found[0])
    raise ProxflowError(f"{genotypes} cannot be read without {paths[0].name}. Put that beside it.")

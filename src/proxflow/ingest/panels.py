"""What the readers of variants and of genes share."""

import logging
from collections import Counter
from collections.abc import Sequence

from proxflow.data.table import Panel
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import listed


def refuse_repeats(names: Sequence[str], what: str, where: str, remedy: str) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ProxflowError(f"{where} repeats the {what} {listed(repeated, 5)}.\n{remedy}")


def refuse_strangers(panel: Panel, lacking: Sequence[str], where: str) -> None:
    """With none of the columns, every prediction would be made of stand-ins."""
    if panel.names and len(lacking) == len(panel.names):
        by = "ID and alleles" if panel.kind == "variant" else "name"
        raise ProxflowError(
            f"{where} has none of the {len(lacking):,} {panel.kind}s that are needed, such as "
            f"{listed(lacking[:3])}.\nThey are matched by {by}: name them as in training."
        )


def report_lacking(panel: Panel, lacking: Sequence[str], where: str) -> None:
    if lacking:
        logging.getLogger("proxflow").warning(
            "%s lacks %s of the %s %ss, which %s: %s.",
            where,
            f"{len(lacking):,}",
            f"{len(panel.names):,}",
            panel.kind,
            "take their training means" if panel.kind == "variant" else "count as 0",
            listed(lacking, 5),
        )

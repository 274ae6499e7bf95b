"""Reading: files and in-memory data become a `Table` of typed chunks.

Names load on first use, so that planning a run, which only lists files, does not import Arrow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proxflow.ingest.listing import list_sources
from proxflow.ingest.sources import Source

if TYPE_CHECKING:
    from proxflow.ingest.frames import Partition, frame_rows, ingest_frame, ingest_partitions
    from proxflow.ingest.notes import config_text, format_notes
    from proxflow.ingest.tables import Block, Parsed, describe, ingest, ingest_like, read_blocks

__all__ = [
    "Block",
    "Parsed",
    "Partition",
    "Source",
    "config_text",
    "describe",
    "format_notes",
    "frame_rows",
    "ingest",
    "ingest_frame",
    "ingest_like",
    "ingest_partitions",
    "list_sources",
    "read_blocks",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in ("notes", "tables", "frames"):
            if found := vars(import_module(f"{__name__}.{module}")).get(name):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

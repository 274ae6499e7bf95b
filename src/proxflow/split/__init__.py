"""Which rows are held out, and which fold each of the others belongs to."""

from proxflow.split.assign import Split, SplitChunk, in_part_order, split
from proxflow.split.rule import HOLDOUT

__all__ = ["HOLDOUT", "Split", "SplitChunk", "in_part_order", "split"]

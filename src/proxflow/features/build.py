"""The design: the terms are learned, and then a sweep encodes and stores the rows."""

from dataclasses import dataclass

import numpy as np

from proxflow.arrays import Ints
from proxflow.config.settings import FeatureConfig
from proxflow.data.chunks import BorrowingChunk, Chunk, Sink
from proxflow.data.compact import compacted
from proxflow.data.design import Design, FeatureRows
from proxflow.data.executor import Budget, Executor
from proxflow.data.records import pack
from proxflow.data.table import Coded, Labels, Rows, Table, label_indices
from proxflow.errors import ProxflowError
from proxflow.features.batch import Batch
from proxflow.features.featurizer import MAX_ADDRESSES, Encoded, Featurizer
from proxflow.features.learn import learn
from proxflow.features.origins import trace
from proxflow.features.room import require_room
from proxflow.features.sorting import occurrences, sort_with_order
from proxflow.progress import progress
from proxflow.split import Split, SplitChunk, in_part_order

_BYTES_PER_ADDRESS = 8 + 4 + 1
"""A count, a flag, and the slot that later stages look it up by."""


def featurize(
    table: Table, split: Split, features: FeatureConfig, sink: Sink, executor: Executor
) -> tuple[Featurizer, Design]:
    """Of `text_weighting`, only `binary` changes the result; `scaling` and `idf` never do."""
    featurizer = learn(table, split, features, executor)
    space = featurizer.address_space
    _check_space(space, executor.budget)

    parts, budget = len(split.folds.trains), executor.budget.task_bytes
    encoder = _Encoder(featurizer.without_genotypes(), table.labels, parts, budget, sink)
    chunks: list[Chunk] = []
    counts = np.zeros(space, np.int64)
    with progress("featurize", total=int(split.chunk_rows.sum()), unit="rows") as advance:
        for result in executor.map("featurize", split.cross_validated(table), encoder):
            for stored in result:
                chunks.append(stored.chunk)
                counts[stored.addresses] += stored.counts
                advance(stored.chunk.rows)

    addresses = np.flatnonzero(counts != 0)
    counts = counts[addresses]
    _, by_count = sort_with_order(np.maximum(2**32 - 1 - counts, 0))
    addresses, counts = addresses[by_count].astype(np.int32), counts[by_count]
    _check_width(featurizer.dense + len(addresses))
    traced = trace(featurizer, table.schema, addresses)
    return featurizer, Design(
        chunks=tuple(chunks),
        folds=split.folds,
        labels=table.labels,
        dense=featurizer.dense,
        address_space=space,
        addresses=addresses,
        counts=counts,
        inputs=traced.inputs,
        source=traced.source,
        group=traced.group,
        is_missing_flag=traced.is_missing_flag,
        chain=traced.chain,
        position=traced.position,
        fill=featurizer.genotypes.fill if featurizer.genotypes else np.empty(0),
    )


@dataclass(frozen=True)
class _Stored:
    chunk: Chunk
    addresses: Ints
    counts: Ints


@dataclass(frozen=True)
class _Encoder:
    featurizer: Featurizer
    labels: Labels | None
    parts: int
    budget: int
    sink: Sink

    def __call__(self, piece: SplitChunk) -> list[_Stored]:
        rows, part = piece.load()
        order = in_part_order(part)
        return [
            self._store(piece, k, self._with_targets(encoded, rows, part))
            for k, encoded in enumerate(self.featurizer.encode(Batch(rows, order), self.budget))
        ]

    def _with_targets(self, encoded: Encoded, rows: Rows, part: Ints) -> FeatureRows:
        order, target = encoded.order, rows.target
        assert target is not None
        return FeatureRows(
            part_starts=np.searchsorted(part[order], np.arange(self.parts + 1)),
            dense=np.ascontiguousarray(compacted(encoded.dense)),
            sparse=encoded.sparse,
            y=None if isinstance(target, Coded) else target[order],
            label=label_indices(target, self.labels)[order] if self.labels else None,
            weight=None if rows.weight is None else rows.weight[order],
            offset=None if rows.offset is None else rows.offset[order],
            people=None if rows.calls is None else order.astype(np.uint32),
        )

    def _store(self, piece: SplitChunk, number: int, rows: FeatureRows) -> _Stored:
        columns = np.concatenate([np.empty(0, np.int32), *(b.columns for b in rows.sparse)])
        name = f"rows-{piece.index:06}-{number}"
        chunk = self.sink.write(name, int(rows.part_starts[-1]), pack(rows))
        if rows.people is not None:
            chunk = BorrowingChunk(chunk, piece.chunk, theirs="calls.words", name="calls")
        return _Stored(chunk, *occurrences(columns))


def _check_space(size: int, budget: Budget) -> None:
    if size > MAX_ADDRESSES:
        raise ProxflowError(
            f"features.hash_bits: the sparse features need {size:,} columns, and the limit is "
            f"{MAX_ADDRESSES:,}.\nLower it, or use fewer text columns or interactions."
        )
    require_room(budget, _BYTES_PER_ADDRESS * size, f"counting {size:,} sparse columns")


def _check_width(features: int) -> None:
    if not features:
        raise ProxflowError(
            "The training rows have no features: no number, no level beyond a dropped first one, "
            "and no word of two or more letters.\nCheck the column roles under `data`."
        )

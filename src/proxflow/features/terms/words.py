"""A text column as hashed counts of its tokens. A place is a token's key."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyarrow as pa

from proxflow.arrays import Floats, Ints
from proxflow.data.spans import gather
from proxflow.data.table import Csr, Rows, Schema
from proxflow.features.batch import Batch
from proxflow.features.formula import Addend, InexpressibleError
from proxflow.features.keys import KeySet
from proxflow.features.term import Origins, SparseTerm
from proxflow.features.tokenizer import Tokenizer, Tokens
from proxflow.features.unhash import Mentions, Naming
from proxflow.ingest.levels import from_strings


@dataclass(frozen=True)
class Words(SparseTerm):
    column: int
    tokenizer: Tokenizer
    bits: int
    binary: bool
    kind: Literal["words"] = "words"

    @property
    def size(self) -> int:
        return 1 << self.bits

    @property
    def is_hashed(self) -> bool:
        return True

    @property
    def is_binary(self) -> bool:
        return self.binary

    def working_bytes(self, rows: Rows) -> int:
        tokenizer = self.tokenizer
        return 8 * (tokenizer.ngrams + 3 * tokenizer.run_lengths) * len(rows.text[self.column].data)

    def entries(self, batch: Batch) -> Csr:
        counts = self.tokenizer.count(batch.rows.text[self.column], batch.order, self.bits)
        return Csr(counts.starts, counts.columns, None) if self.binary else counts

    def names(self, places: Ints, naming: Naming) -> list[str]:
        (tokens,) = naming.most_frequent(KeySet(self.bits, places), self._mentions)
        column = naming.schema.text[self.column]
        return [f"{column}:{token}" for token in tokens]

    def origins(self, places: Ints, schema: Schema) -> Origins:
        return Origins(len(schema.numeric) + len(schema.categorical) + self.column, "feature")

    def formula(self, places: Ints, weights: Floats, schema: Schema) -> list[Addend]:
        remedy = "List it in data.ignore, or in data.categorical if it has few values"
        raise InexpressibleError(schema.text[self.column], "is text, with hashed words", remedy)

    def pruned(self, places: Ints) -> tuple["Words", Ints]:
        return self, places

    def is_sound(self, schema: Schema) -> bool:
        in_range = 0 <= self.column < len(schema.text) and 1 <= self.bits <= 26
        return in_range and self.tokenizer.is_sound()

    def _mentions(self, batch: Batch) -> Iterator[Mentions]:
        for tokens in self.tokenizer.tokens(batch.rows.text[self.column], batch.order):
            yield Mentions(tokens.hashes, partial(_spell, tokens))


def _spell(tokens: Tokens, chosen: Ints) -> dict[str, pa.Array]:
    return {"token": from_strings(gather(tokens.text, tokens.starts[chosen], tokens.stops[chosen]))}

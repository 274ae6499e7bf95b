"""Time the tokenizer in several scripts, and crosses beside plain categories, on one core.

    python benchmarks/features.py

All data is invented and in memory. A figure is the least CPU time of a few repeats.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa

from proxflow.config.settings import CvConfig, DataConfig, FeatureConfig
from proxflow.data.chunks import MemorySink
from proxflow.data.spans import join_bytes
from proxflow.data.threads import ThreadExecutor
from proxflow.features import featurize
from proxflow.features.tokenizer import Tokenizer
from proxflow.ingest import ingest_frame
from proxflow.split import split

REPEATS = 3
DOCUMENTS = 4000
ROWS = 300_000
RNG = np.random.default_rng(0)


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def corpus(syllables: list[str], longest: int, space: str) -> list[str]:
    """Of 150 words each, drawn by Zipf's law."""
    lengths = RNG.integers(1, longest + 1, 20_000)
    words = np.array(["".join(RNG.choice(syllables, length)) for length in lengths])
    return [space.join(words[RNG.zipf(1.2, 150) % len(words)]) for _ in range(DOCUMENTS)]


def letters(first: int, last: int, marks: str = "") -> list[str]:
    return [chr(point) + mark for point in range(first, last + 1) for mark in ("", *marks)]


def texts() -> Iterator[tuple[str, Tokenizer, list[str]]]:
    latin = corpus(letters(0x61, 0x7A, "aeiou"), 4, " ")
    yield "Latin words", Tokenizer(), latin
    yield "Hindi words", Tokenizer(), corpus(letters(0x915, 0x938, "\u093e\u0940\u0947"), 3, " ")
    yield "Chinese", Tokenizer(), corpus(letters(0x4E00, 0x4FFF), 2, "")
    yield "Thai", Tokenizer(), corpus(letters(0xE01, 0xE2D, "\u0e34\u0e48"), 3, "")
    yield "char_ngrams: [2, 4]", Tokenizer(1, 2, 4), [text[:100] for text in latin]


def featurize_seconds(columns: dict[str, np.ndarray], **features: object) -> float:
    executor, data = ThreadExecutor(1), DataConfig(categorical=tuple(columns))
    table = ingest_frame(pa.table(columns), RNG.random(ROWS), data, MemorySink(), executor)
    parts, settings = (
        split(table, data, CvConfig(), MemorySink(), executor),
        FeatureConfig(**features),
    )
    return seconds(partial(featurize, table, parts, settings, MemorySink(), executor))


def main() -> None:
    print("| Text | ns a token |\n|---|---|")
    for name, tokenizer, documents in texts():
        strings = join_bytes(map(str.encode, documents))
        count = partial(tokenizer.count, strings, np.arange(DOCUMENTS), 20)
        tokens = count().values.sum(dtype=np.float64)
        print(f"| {name} | {1e9 * seconds(count) / tokens:.0f} |")

    print("\n| Levels a column | As crosses, ns a non-zero | As columns |\n|---|---|---|")
    for levels in (30, 20_000):
        columns = {name: RNG.integers(0, levels, ROWS) for name in "abcde"}
        pairs = list(combinations(columns, 2))
        joined = {a + b: columns[a] * levels + columns[b] for a, b in pairs}
        base = featurize_seconds(columns)
        both = featurize_seconds(columns, interactions=pairs), featurize_seconds(columns | joined)
        crosses, plain = (1e9 * (total - base) / (len(pairs) * ROWS) for total in both)
        print(f"| {levels:,} | {crosses:.0f} | {plain:.0f} |")


if __name__ == "__main__":
    main()

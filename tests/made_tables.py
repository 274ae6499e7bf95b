"""Tables built straight from Python values, and their designs read back as plain matrices."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from proxflow.config.settings import CvConfig, DataConfig, FeatureConfig
from proxflow.data.chunks import MemoryChunk, MemorySink
from proxflow.data.design import FeatureRows
from proxflow.data.records import pack, unpack
from proxflow.data.spans import join_bytes
from proxflow.data.table import Calls, Coded, Csr, Labels, Panel, Rows, Schema, Table
from proxflow.data.threads import ThreadExecutor
from proxflow.features import feature_names, featurize, scale
from proxflow.kernels.calls import no_calls, pack_calls
from proxflow.split import split


class PicklingExecutor(ThreadExecutor):
    """Work and results go through pickle, as they do between machines."""

    def map(self, name, items, work):
        work = pickle.loads(pickle.dumps(work))
        return (pickle.loads(pickle.dumps(result)) for result in super().map(name, items, work))


EXECUTOR = ThreadExecutor(2)


def strings(texts):
    return join_bytes(text.encode() for text in texts)


def coded(values, as_lists=False):
    if as_lists:
        lists = [[None] if cell is None else cell for cell in values]
        starts = np.cumsum([0, *map(len, lists)])
        return replace(coded([v for cell in lists for v in cell]), starts=starts)
    levels = list(dict.fromkeys(str(v) for v in values if v is not None))
    index = {level: i for i, level in enumerate(levels)}
    codes = [-1 if v is None else index[str(v)] for v in values]
    return Coded(np.array(codes, np.int32), strings(levels))


def make_table(y, numeric=None, categorical=None, text=None, sparse=None, chunk=10**9, **roles):
    """`roles` are weight, offset, group, time and fold. The default offset numbers the rows."""
    numeric, categorical, text = numeric or {}, categorical or {}, text or {}
    y = np.asarray(y)
    is_text = y.dtype.kind == "U"
    distinct = np.unique(y)
    labels = Labels(tuple(map(str, distinct)), None if is_text else tuple(map(float, distinct)))
    roles = {"offset": np.arange(len(y))} | {k: v for k, v in roles.items() if v is not None}
    matrix = np.array(list(numeric.values()), np.float64).reshape(len(numeric), len(y))
    lists = tuple(name for name, c in categorical.items() if any(isinstance(v, list) for v in c))

    def rows(part):
        block = None if sparse is None else csr_array(sparse[part])
        return Rows(
            count=len(y[part]),
            numeric=np.ascontiguousarray(matrix[:, part]),
            categorical=tuple(coded(c[part], name in lists) for name, c in categorical.items()),
            text=tuple(strings(column[part]) for column in text.values()),
            sparse=None
            if block is None
            else Csr(block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data),
            target=coded(y[part]) if is_text else y[part].astype(np.float64),
            **{
                role: coded(v[part]) if role in ("group", "fold") else np.array(v[part], np.float64)
                for role, v in roles.items()
            },
        )

    pieces = [rows(slice(start, start + chunk)) for start in range(0, len(y), chunk)]
    schema = Schema(
        numeric=tuple(numeric),
        categorical=tuple(categorical),
        text=tuple(text),
        sparse=sparse is not None,
        lists=lists,
        target="y",
        **{role: role for role in roles},
    )
    chunks = tuple(MemoryChunk(piece.count, pack(piece)) for piece in pieces)
    return Table(schema, chunks, labels if len(distinct) <= 100 else None, 0, ())


def with_calls(table, counts):
    """A table of one chunk, with (variants, rows) counts that are negative where missing."""
    (chunk,), numbers = table.chunks, np.arange(len(counts))
    pack_calls(counts.astype(np.int8), numbers < 0, numbers, words := no_calls(*counts.shape))
    rows = replace(unpack(Rows, chunk.load()), calls=Calls(words))
    names = tuple(f"rs{number}" for number in numbers)
    schema = replace(
        table.schema, panel=Panel("variant", names, ("A",) * len(names), ("G",) * len(names))
    )
    return replace(table, schema=schema, chunks=(MemoryChunk(rows.count, pack(rows)),))


def split_table(table, folds=5, seed=0, executor=EXECUTOR, **data):
    cv = CvConfig(folds=folds, seed=seed)
    return split(table, DataConfig(**data), cv, MemorySink(), executor)


def parts_of(divided):
    return np.concatenate([chunk.load()["part"] for chunk in divided.parts])


@dataclass
class Prepared:
    """A table taken through all three stages. Matrices have their rows in the table's order."""

    table: Table
    folds: int = 3
    holdout: float | None = None
    fraction: float = 1.0
    executor: ThreadExecutor = EXECUTOR
    features: FeatureConfig = FeatureConfig()  # noqa: RUF009

    def __post_init__(self):
        self.split = split_table(
            self.table, self.folds, 0, self.executor, holdout=self.holdout, fraction=self.fraction
        )
        stage = self.features, MemorySink(), self.executor
        self.featurizer, self.design = featurize(self.table, self.split, *stage)
        self.scaling = scale(self.featurizer, self.design, *stage)
        self.chunks = [unpack(FeatureRows, chunk.load()) for chunk in self.design.chunks]
        self.order = np.argsort(np.concatenate([rows.offset for rows in self.chunks]))

    @cached_property
    def names(self):
        everything = np.arange(self.design.features)
        return feature_names(self.featurizer, self.design, self.table, everything, self.executor)

    def trains(self, fit):
        """Which of the design's rows a fit trains on."""
        part = parts_of(self.split)
        return self.design.folds.trains[part[part >= 0], fit]

    def matrix(self, fit=None):
        """(rows, features) as stored, or times one fit's row factors."""
        factors = self.scaling.row_factors if fit is not None else None
        pieces = []
        for i, rows in enumerate(self.chunks):
            count = rows.dense.shape[1]
            total = csr_array((count, self.design.address_space))
            for b, block in enumerate(rows.sparse):
                values = np.ones(len(block.columns)) if block.values is None else block.values
                if factors and str(b) in factors[i].load():
                    values = values * factors[i].load()[str(b)][:, fit].repeat(
                        np.diff(block.starts)
                    )
                piece = csr_array((values, block.columns, block.starts), total.shape, copy=True)
                piece.sum_duplicates()
                assert piece.nnz == len(block.columns), "a row lists an address twice"
                total = total + piece
            pieces.append(
                np.hstack([self._dense(rows).T, total[:, self.design.addresses].toarray()])
            )
        return np.vstack(pieces)[self.order]

    def _dense(self, rows):
        if rows.calls is None:
            return rows.dense
        codes = rows.calls[:, rows.people // 16] >> 2 * (rows.people % 16) & 3
        return np.vstack([rows.dense, np.where(codes == 3, self.design.fill[:, None], codes)])

    def scaled(self, fit):
        return self.matrix(fit) * self.scaling.multiplier[:, fit]

    def columns(self, names):
        return self.matrix()[:, [self.names.index(name) for name in names]]


def prepare(table, folds=3, holdout=None, fraction=1.0, executor=EXECUTOR, **features):
    return Prepared(table, folds, holdout, fraction, executor, FeatureConfig(**features))


def documents(rng, count, words=60):
    vocabulary = np.array([f"w{i}" for i in range(words)])
    odds = 1 / np.arange(1, words + 1)
    lengths = rng.integers(0, 12, count)
    return [" ".join(rng.choice(vocabulary, n, p=odds / odds.sum())) for n in lengths]


def mixed_columns(count=120, seed=0):
    """Arguments for `make_table` with every kind of column, and gaps."""
    rng = np.random.default_rng(seed)
    return {
        "y": rng.choice(["ham", "spam"], count),
        "numeric": {
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.normal(40, 9, count)),
            "size": rng.exponential(3, count),
        },
        "categorical": {
            "city": list(rng.choice(["Paris", "Oslo", "Lima", None], count)),
            "user": [f"u{i}" for i in rng.integers(0, 40, count)],
        },
        "text": {"body": documents(rng, count), "title": documents(rng, count, 9)},
    }


def every_term(chunk=10**9):
    """A table, and settings that give it every kind of term but LIBSVM's."""
    rng, columns = np.random.default_rng(1), mixed_columns()
    columns["numeric"] |= {"price": rng.lognormal(size=120), "height": rng.normal(170, 9, 120)}
    columns["categorical"] |= {
        "shop": list(rng.choice(["north", "south"], 120)),
        "tags": [list(rng.choice(list("abcd"), n)) if n < 4 else None for n in rng.poisson(2, 120)],
        "labels": [list(rng.choice(list("xyz"), n)) for n in rng.integers(0, 3, 120)],
    }
    crossed = "city shop, user age, size price, height shop, size user, tags age, tags user"
    return make_table(**columns, chunk=chunk), {
        "max_levels": 10,
        "degree": 2,
        "bins": {"age": 4},
        "log": ["price"],
        "splines": {"height": 4},
        "reference": {"city": "Oslo"},
        "char_ngrams": 3,
        "interactions": [names.split() for names in crossed.split(",")],
    }

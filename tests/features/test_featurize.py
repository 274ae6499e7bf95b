from collections import Counter

import mmh3
import numpy as np
import pytest
from made_tables import (
    EXECUTOR,
    PicklingExecutor,
    documents,
    every_term,
    make_table,
    mixed_columns,
    parts_of,
    prepare,
)
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, PolynomialFeatures

from proxflow.data.executor import Budget
from proxflow.data.records import unpack
from proxflow.data.store import ZarrSink, load_record, save_record
from proxflow.data.table import Rows
from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError
from proxflow.features import Featurizer, distribution, feature_names, featurize, unhash
from proxflow.features.batch import Batch


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def keys_of(done):
    """Of each feature, where all are hashed levels."""
    (term,) = done.featurizer.terms
    return term.keys.keys[done.design.addresses - len(term.columns)]


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_equal_scikit_learns(rng, drop_first):
    city = [*rng.choice(["Paris", "Oslo", "Århus", "NA"], 49), "Aachen"]
    code = list(rng.choice(["007", "7", "x"], 50))
    table = make_table(range(50), categorical={"city": city, "code": code}, chunk=7)
    done = prepare(table, drop_first=drop_first)
    oracle = OneHotEncoder(drop="first" if drop_first else None, sparse_output=False)
    expected = oracle.fit_transform(np.array([city, code]).T)
    names = [name.replace("_", "=") for name in oracle.get_feature_names_out(["city", "code"])]
    assert sorted(done.names) == sorted(names)
    np.testing.assert_array_equal(done.columns(names), expected)


def test_levels_that_are_numbers_sort_by_value():
    done = prepare(make_table(range(3), categorical={"hour": [10, 9, 11]}), drop_first=True)
    assert sorted(done.names) == ["hour=10", "hour=11"]


def test_a_missing_level_is_not_the_dropped_one():
    done = prepare(make_table(range(3), categorical={"c": ["a", None, "b"]}), drop_first=True)
    assert done.columns(["c=b", "c (missing)"]).tolist() == [[0, 0], [0, 1], [1, 0]]


def test_a_missing_number_gets_the_weighted_mean_and_a_flag():
    numeric = {"x": [1, np.nan, 4], "full": [1, 2, 3], "empty": [np.nan] * 3}
    done = prepare(make_table(range(3), numeric, weight=[2, 1, 1], chunk=1))
    assert done.columns(["x", "x (missing)", "empty"]).tolist() == [[1, 0, 0], [2, 1, 0], [4, 0, 0]]
    flags = [
        name for name, flag in zip(done.names, done.design.is_missing_flag, strict=True) if flag
    ]
    assert sorted(flags) == ["empty (missing)", "x (missing)"]


def test_many_levels_are_hashed_with_the_columns_name(rng):
    columns = {name: [f"v{i}" for i in rng.integers(0, 30, 80)] for name in ("a", "b")}
    table = make_table(range(80), categorical=columns, chunk=5)
    done = prepare(table, max_levels=10, hash_bits=4)
    expected, first = np.zeros((80, 16)), {}
    for j, (name, levels) in enumerate(columns.items()):
        for row, level in enumerate(levels):
            column = abs(mmh3.hash(level, mmh3.hash(name, signed=False))) % 16
            expected[row, column] = 1
            first.setdefault(column, j)
    assert (expected.sum(1) == 1).any()
    used = keys_of(done)
    np.testing.assert_array_equal(done.matrix(), expected[:, used])
    assert list(done.design.source) == [first[column] for column in used]


@pytest.mark.parametrize(("max_levels", "hashed"), [(4, False), (3, True)])
def test_the_limit_on_levels_is_inclusive(max_levels, hashed):
    table = make_table(range(4), categorical={"c": list("abcd")}, chunk=2)
    done = prepare(table, max_levels=max_levels)
    assert done.featurizer.terms[0].is_hashed == hashed
    assert sorted(done.names) == ["c=a", "c=b", "c=c", "c=d"]


def test_polynomial_terms_equal_scikit_learns(rng):
    x = rng.normal(5, 2, (30, 3))
    done = prepare(make_table(range(30), dict(zip("abc", x.T, strict=True)), chunk=8), degree=4)
    oracle = PolynomialFeatures(4, include_bias=False).fit(x)
    np.testing.assert_allclose(done.matrix(), oracle.transform(x))
    assert done.names == [n.replace(" ", "*") for n in oracle.get_feature_names_out(list("abc"))]


def test_the_default_space_gives_many_levels_a_feature_each_and_new_ones_none():
    levels = [f"user{i}" for i in range(200_000)]
    done = prepare(make_table(np.arange(200_000) % 2, categorical={"u": levels}, chunk=30_000))
    assert done.design.address_space <= done.design.features + 1 > 199_950
    new = make_table(np.zeros(50_000), categorical={"u": [f"new{i}" for i in range(50_000)]})
    (encoded,) = done.featurizer.encode(Batch(unpack(Rows, new.chunks[0].load())), 2**30)
    assert len(encoded.sparse[0].columns) < 25  # In 2^20 columns, 8,700 would collide.


def test_hashed_levels_beyond_the_budget_are_refused():
    tight = ThreadExecutor(1)
    tight.budget = Budget(slots=1, task_bytes=10**6, driver_bytes=10**4)
    table = make_table(range(500), categorical={"u": range(500)})
    with pytest.raises(ProxflowError, match=r"listing 500 hashed levels(.|\n)*features\.hash_bits"):
        prepare(table, executor=tight, max_levels=10)


def test_too_wide_a_polynomial_is_refused(rng):
    numeric = {f"x{j}": rng.random(4) for j in range(100)}
    with pytest.raises(ProxflowError, match=r"features\.degree.*176,850 terms"):
        prepare(make_table(range(4), numeric), degree=3)


@pytest.mark.parametrize("rows", [100, 103])
def test_bins_equal_scikit_learns(rng, rows):
    x, weight = rng.lognormal(size=rows), rng.integers(1, 4, rows)
    done = prepare(make_table(range(rows), {"x": x}, weight=weight, chunk=9), bins=5)
    oracle = KBinsDiscretizer(5, encode="onehot-dense", quantile_method="averaged_inverted_cdf")
    expected = oracle.fit(x.repeat(weight)[:, None]).transform(x[:, None])
    np.testing.assert_array_equal(done.matrix(), expected[:, done.design.addresses])


def test_bins_keep_a_column_of_mostly_zeros():
    numeric = {"x": [0] * 18 + [3, np.nan], "same": [1] * 20}
    done = prepare(make_table(range(20), numeric), bins=4)
    assert dict(zip(done.names, done.design.counts, strict=True)) == {
        "same=[-inf, inf)": 20, "x=[-inf, 3)": 18, "x=[3, inf)": 1, "x (missing)": 1,
    }  # fmt: skip
    dropped = prepare(make_table(range(20), numeric), bins=4, drop_first=True, degree=2)
    assert dropped.names == ["x^2", "x*same", "same^2", "x (missing)", "x=[3, inf)"]


def test_sampled_edges_are_near_and_the_same_for_any_chunks(monkeypatch):
    monkeypatch.setattr(distribution, "_MAX_SAMPLE_ROWS", 2000)
    x = np.linspace(0, 1, 20_000)
    a, b = (prepare(make_table(x, {"x": x}, chunk=n), bins=4).featurizer for n in (900, 7000))
    np.testing.assert_array_equal(a.terms[0].edges, b.terms[0].edges)
    assert 1e-4 < np.abs(a.terms[0].edges - [0.25, 0.5, 0.75]).max() < 0.03


def test_a_libsvm_feature_in_every_row_becomes_dense(rng):
    x = rng.normal(size=(40, 9)) * (rng.random((40, 9)) < 0.4)
    x[:, 0], x[:, 5], x[:, 7] = 0, 1e9 + np.arange(40), 0
    done = prepare(make_table(range(40), sparse=csr_array(x), chunk=11))
    assert (done.design.dense, done.names[0]) == (1, "5")
    assert done.design.inputs == ("1", "2", "3", "4", "5", "6", "8")
    assert [done.design.inputs[s] for s in done.design.source] == done.names
    np.testing.assert_array_equal(done.matrix(), x[:, list(map(int, done.names))])
    assert (done.scaling.multiplier == 1).all()
    assert done.scaling.variance[0, -1] == pytest.approx(np.arange(40).var())


def test_the_design_describes_its_features():
    done = prepare(make_table(**mixed_columns(), chunk=50), degree=2, max_levels=10)
    design = done.design
    np.testing.assert_array_equal(design.counts, (done.matrix()[:, design.dense :] != 0).sum(0))
    assert (np.diff(design.counts) <= 0).all()
    for name, source, group in zip(done.names, design.source, design.group, strict=True):
        assert name == "age*size" if source < 0 else name.startswith(design.inputs[source])
        together = design.source == source if 0 <= source < 4 else np.array(done.names) == name
        np.testing.assert_array_equal(design.group == group, together)
    assert set(design.group) == set(range(design.group.max() + 1))


def test_rows_keep_their_targets_and_are_sorted_by_part(rng):
    y, weight = rng.choice([10, 50, 20], 60), rng.integers(0, 3, 60)
    done = prepare(make_table(y, {"x": y}, weight=weight, chunk=25), holdout=0.2)
    part = parts_of(done.split)
    for rows in done.chunks:
        number = rows.offset.astype(int)
        np.testing.assert_array_equal(part[number], np.arange(3).repeat(np.diff(rows.part_starts)))
        np.testing.assert_array_equal(rows.y, y[number])
        np.testing.assert_array_equal(np.array([10, 20, 50])[rows.label], y[number])
        np.testing.assert_array_equal(rows.weight, weight[number])
    assert len(done.order) == np.sum(part >= 0)


@pytest.mark.parametrize("features", [{}, {"bins": 4, "scaling": "standard"}])
def test_nothing_is_learned_from_holdout_rows(features):
    columns = mixed_columns()
    before = prepare(make_table(**columns), holdout=0.3, **features)
    for row in np.flatnonzero(parts_of(before.split) < 0):
        columns["numeric"]["age"][row], columns["numeric"]["size"][row] = 1e6, np.nan
        columns["categorical"]["city"][row], columns["text"]["body"][row] = "Atlantis", "w1 leak"
    after = prepare(make_table(**columns), holdout=0.3, **features)
    assert after.design.address_space == before.design.address_space
    np.testing.assert_array_equal(after.scaled(-1), before.scaled(-1))


def test_chunks_and_budget_do_not_matter():
    tight = PicklingExecutor(2)
    tight.budget = Budget(slots=2, task_bytes=4000, driver_bytes=10**6)
    options = {"degree": 2, "max_levels": 10, "hash_bits": 10, "scaling": "minmax"}
    whole = prepare(make_table(**mixed_columns()), **options)
    cut = prepare(make_table(**mixed_columns(), chunk=31), executor=tight, **options)
    assert len(cut.design.chunks) > 4
    assert cut.names == whole.names
    np.testing.assert_allclose(cut.scaled(1), whole.scaled(1))
    np.testing.assert_allclose(cut.scaling.variance, whole.scaling.variance)


@pytest.mark.parametrize(("spare", "exact"), [(2**18, 32), (0, 20)], ids=["whole", "pruned"])
def test_the_most_frequent_term_names_a_shared_column(rng, spare, exact, monkeypatch):
    monkeypatch.setattr(unhash, "_SPARE_STRINGS", spare)
    corpus = [*documents(rng, 200), "Été ÉTÉ " * 300]
    done = prepare(make_table(range(201), text={"t": corpus}, chunk=70), hash_bits=5, ngrams=2)
    analyze = CountVectorizer(ngram_range=(1, 2)).build_analyzer()
    counts = Counter(term for document in corpus for term in analyze(document))
    most = Counter()
    for term, count in counts.items():
        most |= Counter({abs(mmh3.hash(term)) % 32: count})
    for name, address in zip(done.names[:exact], done.design.addresses, strict=False):
        assert abs(mmh3.hash(name.removeprefix("t:"))) % 32 == address
        assert counts[name.removeprefix("t:")] == most[address]


def test_the_most_frequent_level_names_a_shared_column():
    columns = {"a": list("pqrsst"), "b": list("xxxxyz")}
    done = prepare(make_table(range(6), categorical=columns, chunk=2), max_levels=0, hash_bits=1)
    shared = abs(mmh3.hash("x", mmh3.hash("b", signed=False))) % 2
    used = list(keys_of(done))
    assert done.names[used.index(shared)] == "b=x"


def test_names_come_in_the_order_asked():
    done = prepare(make_table(**mixed_columns(), chunk=50), max_levels=10)
    for wanted in ([40, 0, 7, 40, 1], [0], []):
        names = feature_names(done.featurizer, done.design, done.table, np.array(wanted), EXECUTOR)
        assert names == [done.names[j] for j in wanted]


def test_a_stored_featurizer_and_design_come_back(tmp_path):
    table, features = every_term(chunk=50)
    done = prepare(table, **features)
    stored = featurize(done.table, done.split, done.features, ZarrSink(tmp_path / "rows"), EXECUTOR)
    save_record(tmp_path, "featurizer", stored[0])
    featurizer = load_record(tmp_path, "featurizer", Featurizer)
    everything = np.arange(done.design.features)
    assert feature_names(featurizer, stored[1], done.table, everything, EXECUTOR) == done.names


def test_an_address_space_beyond_the_budget_is_refused():
    table = make_table(range(3), text={"t": ["some words"] * 3})
    with pytest.raises(ProxflowError, match=r"cluster\.memory.*needs 872 MB"):
        prepare(table, executor=ThreadExecutor(1, 10**9), hash_bits=26)


def test_rows_without_features_are_refused():
    with pytest.raises(ProxflowError, match="no features"):
        prepare(make_table(range(3), text={"t": ["a", "", "?"]}))

"""Bins by column, splines, logarithms, reference levels, interactions and lists."""

from itertools import product

import numpy as np
import pytest
from made_tables import PicklingExecutor, every_term, make_table, prepare
from sklearn.preprocessing import MultiLabelBinarizer, SplineTransformer

from proxflow.data.executor import Budget
from proxflow.data.records import unpack
from proxflow.data.table import Rows
from proxflow.errors import ProxflowError
from proxflow.features.batch import Batch
from proxflow.features.terms import cells


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def by_name(done):
    assert len(set(done.names)) == len(done.names)
    return dict(zip(done.names, done.matrix().T, strict=True))


def test_each_column_has_its_own_bins_and_the_others_stay_numbers():
    age, size = [18, 21, 25, 26, np.nan, 90], [1, 2, 3, 4, 5, 6]
    table = make_table(range(6), {"age": age, "plain": size, "size": size}, chunk=4)
    done = prepare(table, bins={"size": 2, "age": [21, 26, 31]})
    assert {name: column.tolist() for name, column in by_name(done).items()} == {
        "plain": size,
        "age=[-inf, 21)": [1, 0, 0, 0, 0, 0],
        "age=[21, 26)": [0, 1, 1, 0, 0, 0],
        "age=[26, 31)": [0, 0, 0, 1, 0, 0],
        "age=[31, inf)": [0, 0, 0, 0, 0, 1],
        "age (missing)": [0, 0, 0, 0, 1, 0],
        "size=[-inf, 3.5)": [1, 1, 1, 0, 0, 0],
        "size=[3.5, inf)": [0, 0, 0, 1, 1, 1],
    }


def test_the_design_chains_the_bins_of_a_column_in_order():
    numeric = {"a": [1, 2, 3, 3, 3, np.nan], "b": [0, 0, 0, 1, 1, 1]}
    table = make_table(range(6), numeric, {"c": list("xyxyxy")})
    bins = {"a": [1.5, 2.2, 2.5], "b": 2}
    done = prepare(table, bins=bins, interactions=[["a", "c"]], reference={"b": 7})
    chain, position = done.design.chain, done.design.position
    chains = [
        {done.names[j]: position[j] for j in np.flatnonzero(chain == number)}
        for number in np.unique(chain[chain >= 0])
    ]
    expected = {"a=[-inf, 1.5)": 0, "a=[1.5, 2.2)": 1, "a=[2.5, inf)": 3}, {"b=[-inf, 0.5)": 0}
    assert tuple(chains) == expected
    assert (position[chain < 0] == -1).all()


@pytest.mark.parametrize("coefficients", [3, 6])
def test_splines_equal_scikit_learns_inside_the_range_and_beyond(rng, coefficients):
    x, new = rng.lognormal(size=101), np.linspace(-5, 30, 50)
    done = prepare(make_table(range(101), {"x": x}, chunk=20), splines={"x": coefficients})
    knots = np.quantile(x, np.linspace(0, 1, coefficients - 1), method="averaged_inverted_cdf")
    oracle = SplineTransformer(knots=knots[:, None], extrapolation="linear").fit(x[:, None])
    assert done.names == [f"x:spline{k + 1}" for k in range(coefficients)]
    (rows,) = (unpack(Rows, chunk.load()) for chunk in make_table(new, {"x": new}).chunks)
    (encoded,) = done.featurizer.encode(Batch(rows), 2**20)

    # Its outer knots differ, so the two bases are linear combinations of each other.
    theirs = oracle.transform(np.append(x, new)[:, None])
    ours = np.c_[np.ones(151), np.vstack([done.matrix(), encoded.dense.T])]
    mixture = np.linalg.lstsq(ours[:101], theirs[:101])[0]
    np.testing.assert_allclose(ours @ mixture, theirs, atol=1e-8)
    assert (done.scaling.multiplier == 1).all()


@pytest.mark.parametrize(
    ("x", "coefficients"),
    [([50] * 80 + list(range(51, 71)), 6), ([1, 2, 3, 4, 5] * 20, 4), ([7] * 100, 0)],
    ids=["mostly one value", "few values", "constant"],
)
def test_a_spline_of_tied_values_has_the_coefficients_that_they_determine(x, coefficients):
    done = prepare(make_table(range(100), {"x": x, "other": range(100)}), splines={"x": 6})
    basis = done.matrix()[:, 1:]
    assert basis.shape[1] == coefficients
    assert np.linalg.matrix_rank(np.c_[np.ones(100), basis]) == coefficients + 1


def test_a_logarithm_takes_the_place_of_its_column():
    done = prepare(make_table(range(3), {"x": [1, np.nan, 100], "z": [1, 2, 3]}), log="x", bins=2)
    features = by_name(done)
    assert sorted(features) == ["log(x)", "x (missing)", "z=[-inf, 2)", "z=[2, inf)"]
    np.testing.assert_allclose(features["log(x)"], np.log([1, 10, 100]))
    assert done.scaled(-1)[:, 0].std() == pytest.approx(1)


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_reference_is_left_out_in_place_of_the_first_level(drop_first):
    table = make_table(range(3), {"x": [1, 2, 3]}, {"c": list("abc"), "d": list("ppq")})
    reference = {"c": "b", "x": 2.5}
    done = prepare(table, bins={"x": [2, 3]}, reference=reference, drop_first=drop_first)
    expected = {"c=a", "c=c", "x=[-inf, 2)", "x=[3, inf)", "d=q"}
    assert set(done.names) == expected | (set() if drop_first else {"d=p"})


def test_a_list_has_the_indicators_of_scikit_learns_binarizer(rng):
    tags = [list(rng.choice(list("abcdefg"), rng.integers(0, 5))) for _ in range(60)]
    oracle = MultiLabelBinarizer().fit(tags)
    table = make_table(range(61), categorical={"tags": [*tags, None]}, chunk=9)
    for max_levels in (3, 100):
        done = prepare(table, max_levels=max_levels, drop_first=True)
        names = [*(f"tags={tag}" for tag in oracle.classes_), "tags (missing)"]
        assert sorted(done.names) == sorted(names)
        np.testing.assert_array_equal(done.columns(names)[:60, :-1], oracle.transform(tags))
        assert done.columns(names)[60].tolist() == [0] * 7 + [1]
        assert set(done.design.group) == set(done.design.source) == {0}


@pytest.mark.parametrize(
    "columns",
    [
        "city shop", "user city", "age city", "city size", "size price", "price height",
        "height city", "city height user", "age user size", "age size", "shop size city price",
        "tags city", "user tags labels", "size tags",
    ],
)  # fmt: skip
@pytest.mark.parametrize("drop_first", [False, True])
def test_an_interaction_is_every_product_of_its_columns_features(columns, drop_first):
    names, (table, features) = columns.split(), every_term()
    features |= {"interactions": [names], "degree": 1, "reference": {}}
    done = prepare(table, **features, drop_first=drop_first)
    is_hashed = "user" in names  # Then no level is left out, and a missing number is a level.
    alone = prepare(
        table, **features | {"interactions": []}, drop_first=drop_first and not is_hashed
    )

    def features_of(column):
        own = np.array(alone.design.inputs)[alone.design.source] == column
        if not (is_hashed and column in features["bins"]):
            own &= ~alone.design.is_missing_flag
        return [item for item, wanted in zip(by_name(alone).items(), own, strict=True) if wanted]

    expected = {
        "*".join(name for name, _ in parts): values
        for parts in product(*map(features_of, names))
        if (values := np.prod([values for _, values in parts], axis=0)).any()
    }
    crossed = {name: values for name, values in by_name(done).items() if "*" in name}
    assert crossed.keys() == expected.keys()
    np.testing.assert_allclose([crossed[name] for name in expected], list(expected.values()))

    own = np.isin(done.names, list(expected))
    assert set(done.design.source[own]) == {-1}
    np.testing.assert_array_equal(done.design.group == done.design.group[own][0], own)
    if {"size", "price"} & set(names):
        np.testing.assert_allclose(done.scaled(-1)[:, own].std(axis=0), 1)
    else:
        assert (done.scaling.multiplier[own] == 1).all()


def test_a_cross_too_large_to_number_is_hashed_and_keeps_its_names(rng):
    columns = {name: rng.integers(0, 5000, 3000) for name in ("geo", "ad")}
    done = prepare(
        make_table(range(3000), categorical=columns, chunk=700), interactions=[["geo", "ad"]]
    )
    assert done.design.address_space < 10_000
    expected = {f"geo={geo}*ad={ad}" for geo, ad in zip(*columns.values(), strict=True)}
    assert {name for name in done.names if "*" in name} == expected


def test_no_product_is_made_twice():
    table = make_table(range(3), {"a": [1, 2, 3], "b": [4, 5, 7]})
    assert prepare(table, interactions=[["b", "a"], ["a", "b"]]).names == ["a", "b", "b*a"]
    assert prepare(table, interactions=[["b", "a"]], degree=2).names[2:] == ["a^2", "a*b", "b^2"]


def test_no_term_depends_on_chunks_or_budget(monkeypatch):
    table, features = every_term()
    whole = prepare(table, **features)
    tight = PicklingExecutor(2)
    tight.budget = Budget(slots=2, task_bytes=40_000, driver_bytes=10**8)
    monkeypatch.setattr(cells, "_ENTRIES_AT_ONCE", 20)
    cut = prepare(every_term(chunk=31)[0], executor=tight, **features)
    assert len(cut.design.chunks) > 4
    assert cut.names == whole.names
    np.testing.assert_allclose(cut.scaled(1), whole.scaled(1), atol=1e-12)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"log": "zero"}, "features.log: column 'zero' has the value 0"),
        ({"splines": {"zeor": 4}}, "features.splines: .* no column 'zeor'. Did you mean 'zero'"),
        ({"bins": {"c": 4}}, "features.bins: column 'c' is categorical"),
        ({"interactions": [["c", "t"]]}, "'t' is not a numeric or categorical feature"),
        ({"reference": {"c": "bb"}}, "no training row has the level 'bb'.*\n.*'b'"),
        ({"reference": {"c": "b"}, "max_levels": 1}, "is hashed.*\nRaise features.max_levels"),
        ({"reference": {"zero": 1}}, "'zero' is a number, which has no levels"),
        ({"reference": {"zero": "low"}, "bins": 2}, "give a number in the bin"),
    ],
)
def test_a_term_that_cannot_be_made_says_why(features, message):
    table = make_table(range(3), {"zero": [0, 1, 2]}, {"c": list("abc")}, {"t": ["hi"] * 3})
    with pytest.raises(ProxflowError, match=message):
        prepare(table, **features)

import gzip
import json
import os
import re
import sys
from itertools import islice
from pathlib import Path

import mmh3
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_tables import documents, make_table, prepare, strings
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from proxflow.data.spans import murmur
from proxflow.features import text

SEEDED = settings(max_examples=60, deadline=None, derandomize=True, database=None)
AWKWARD = [
    "",
    "a",
    "I don't KNOW_it, x y 42!",
    "ΟΔΥΣΣΕΥΣ ΣΑΣ Σ İstanbul STRAßE ǅungla",
    "é è éa e\u0301te\u0301 ½½ ²³ \u212a\u212a",
    "日本語 日 😀😀 \U0001d400\U0001d401\x00nul\u00a0bsp",
    "",
    "echo " * 700 + "x" * 5000,
]


def hashing_vectorizer(bits=20, ngrams=1, **options):
    return HashingVectorizer(
        n_features=2**bits, ngram_range=(1, ngrams), alternate_sign=False, norm=None, **options
    )


def assert_counts_match(texts, ngrams, bits):
    order = np.arange(len(texts))[::-1]
    block = text.count_terms(strings(texts), order, ngrams, bits)
    expected = hashing_vectorizer(bits, ngrams).transform(texts[::-1])
    assert len(block.columns) == expected.nnz
    assert (
        csr_array((block.values, block.columns, block.starts), expected.shape) != expected
    ).nnz == 0


@SEEDED
@given(st.lists(st.text()), st.integers(0, 2**32 - 1))
def test_the_hash_is_murmur3(texts, seed):
    assert list(murmur(strings(texts), seed)) == [mmh3.hash(t, seed) for t in texts]


@pytest.mark.parametrize("ngrams", [1, 2, 5])
@pytest.mark.parametrize("bits", [3, 20])
def test_counts_equal_scikit_learns(ngrams, bits, monkeypatch):
    monkeypatch.setattr(text, "_BATCH_BYTES", 64)
    assert_counts_match(AWKWARD + documents(np.random.default_rng(0), 50), ngrams, bits)


@SEEDED
@given(st.lists(st.text() | st.text("aB_ .éΣ"), min_size=1), st.integers(1, 3))
def test_counts_equal_scikit_learns_on_any_text(texts, ngrams):
    assert_counts_match(texts, ngrams, 12)


@pytest.mark.skipif("PROXFLOW_DATA" not in os.environ, reason="PROXFLOW_DATA is unset")
@pytest.mark.parametrize("name", ["imdb", "20news"])
def test_counts_equal_scikit_learns_on_real_text(name):
    with gzip.open(Path(os.environ["PROXFLOW_DATA"], f"{name}.jsonl.gz")) as lines:
        assert_counts_match([json.loads(line)["text"] for line in islice(lines, 1500)], 2, 20)


def test_word_characters_are_pythons():
    everything = "".join(map(chr, range(128, sys.maxunicode + 1)))
    expected = [ord(c) for c in re.findall(r"\w", everything)]
    assert list(np.flatnonzero(text._word_characters()[128:]) + 128) == expected


def test_a_worked_tfidf_table():
    corpus = [
        "I like machine learning",
        "I like machine learning a lot",
        "I hate machine learning",
        "I don't understand machine learning",
        "I am an expert of machine learning",
        "My cousin is an expert of machine learning",
    ]
    expected = [
        {"learning": 0.43, "like": 0.79, "machine": 0.43},
        {"learning": 0.31, "like": 0.57, "lot": 0.7, "machine": 0.31},
        {"hate": 0.85, "learning": 0.38, "machine": 0.38},
        {"don": 0.65, "learning": 0.29, "machine": 0.29, "understand": 0.65},
        {"am": 0.54, "an": 0.44, "expert": 0.44, "learning": 0.24, "machine": 0.24, "of": 0.44},
        {"an": 0.35, "cousin": 0.43, "expert": 0.35, "is": 0.43, "learning": 0.19, "machine": 0.19,
         "my": 0.43, "of": 0.35},
    ]  # fmt: skip
    done = prepare(make_table(range(6), text={"t": corpus}), folds=0)
    for row, words in zip(done.scaled(0), expected, strict=True):
        assert {done.names[j][2:]: round(row[j], 2) for j in np.flatnonzero(row)} == words


def test_idf_does_not_see_the_held_out_document():
    corpus = ["rare word", "other word", "third word", "rare thing"]
    done = prepare(make_table([0, 1, 0, 1], text={"t": corpus}, fold=[1, 1, 1, 0]))
    assert done.scaling.multiplier[done.names.index("t:rare"), 0] == pytest.approx(1.6931, abs=1e-4)


@pytest.mark.parametrize("fraction", [1.0, 0.5])
def test_each_fit_has_scikit_learns_tfidf_for_each_column(fraction):
    rng = np.random.default_rng(1)
    columns = {"a": documents(rng, 60, 200), "b": documents(rng, 60)}
    table = make_table(rng.integers(0, 2, 60), text=columns, chunk=17)
    done = prepare(table, fraction=fraction, hash_bits=8, ngrams=2)
    counts = [hashing_vectorizer(8, 2).transform(column) for column in columns.values()]
    for fit in range(4):
        blocks = [
            TfidfTransformer().fit(c[done.trains(fit)]).transform(c).toarray() for c in counts
        ]
        np.testing.assert_allclose(done.scaled(fit), np.hstack(blocks)[:, done.design.addresses])


@pytest.mark.parametrize("idf", ["smooth", "plain"])
def test_the_idf_counts_row_weights_but_not_their_unit(idf):
    rng = np.random.default_rng(3)
    corpus, weight, fold = np.array(documents(rng, 40)), rng.integers(1, 4, 40), np.arange(40) % 2

    def by_word(rows, weight):
        table = make_table(rows, text={"t": list(corpus[rows])}, fold=fold[rows], weight=weight)
        done = prepare(table, idf=idf)
        order = np.argsort(done.design.addresses)
        return np.hstack([done.scaling.multiplier[order], done.scaling.mean[order]])

    once = np.arange(40)
    for unit in (1e-3, 1e6):
        np.testing.assert_allclose(by_word(once, unit * weight), by_word(once, weight))
    if idf == "plain":
        np.testing.assert_allclose(by_word(once, weight), by_word(once.repeat(weight), None))


def test_plain_idf_is_the_textbook_formula():
    corpus = ["aa aa bb", "aa cc", "aa cc cc", "dd aa"]
    done = prepare(make_table([0, 1, 0, 1], text={"t": corpus}, fold=[1, 1, 1, 0]), idf="plain")
    assert done.scaling.row_factors is None
    idf = dict(zip(done.names, done.scaling.multiplier[:, 0], strict=True))
    assert idf == pytest.approx({"t:aa": 0, "t:bb": np.log(3), "t:cc": np.log(1.5), "t:dd": 0})


@pytest.mark.parametrize("weighting", ["count", "binary"])
def test_counts_and_presence_are_left_alone(weighting):
    corpus = documents(np.random.default_rng(2), 30)
    done = prepare(make_table(range(30), text={"t": corpus}), text_weighting=weighting)
    expected = hashing_vectorizer(binary=weighting == "binary").transform(corpus)
    np.testing.assert_array_equal(done.scaled(0), expected[:, done.design.addresses].toarray())
    assert done.scaling.idf is None

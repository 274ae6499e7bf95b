import gzip
import json
import os
import re
import sys
import unicodedata
from collections import Counter
from itertools import islice, pairwise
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
from proxflow.features import characters, tokenizer
from proxflow.features.tokenizer import Tokenizer
from proxflow.kernels.tokens import BLANK, LETTER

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


def assert_counts_equal(tokenizer, texts, bits, expected):
    block = tokenizer.count(strings(texts[::-1]), np.arange(len(texts))[::-1], bits)
    assert len(block.columns) == expected.nnz
    counts = csr_array((block.values, block.columns, block.starts), expected.shape)
    assert (counts != expected).nnz == 0


def assert_counts_match(texts, ngrams, bits, any_script=False):
    """The tokenizer of format 1 is scikit-learn's on any text."""
    expected = hashing_vectorizer(bits, ngrams).transform(texts)
    assert_counts_equal(Tokenizer(ngrams, any_script=any_script), texts, bits, expected)


def tokens_of(text, **options):
    (found,) = Tokenizer(**options).tokens(strings([text]), np.arange(1))
    spans = zip(found.starts, found.stops, strict=True)
    return [found.text[start:stop].tobytes().decode() for start, stop in spans]


def plain_tokens(text, ngrams):
    """The documented rule, slowly, with scripts told by the names of their characters."""
    scripts = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")

    def kind(c):
        if unicodedata.category(c) in ("Mn", "Mc") or c in "\u200c\u200d":
            return " " if c == "\ufe0f" else "m"
        if c.isalpha() and unicodedata.name(c).startswith(scripts):
            return "u"
        return "w" if c.isalnum() or c == "_" else " "

    text = text.lower()
    words = list(re.finditer("um*|w[wm]+", "".join(map(kind, text))))
    found = []
    for length in range(1, max(ngrams, 2) + 1):
        for run in (words[k : k + length] for k in range(len(words) - length + 1)):
            gaps = [a.end() < b.start() for a, b in pairwise(run)]
            if length <= ngrams or (gaps == [False] and run[0][0][0] == run[1][0][0] == "u"):
                parts = zip([False, *gaps], run, strict=True)
                found.append("".join(" " * gap + text[slice(*w.span())] for gap, w in parts))
    return found


@SEEDED
@given(st.lists(st.text()), st.integers(0, 2**32 - 1))
def test_the_hash_is_murmur3(texts, seed):
    assert list(murmur(strings(texts), seed)) == [mmh3.hash(t, seed) for t in texts]


@pytest.mark.parametrize("ngrams", [1, 2, 5])
@pytest.mark.parametrize("bits", [3, 20])
def test_counts_equal_scikit_learns(ngrams, bits, monkeypatch):
    monkeypatch.setattr(tokenizer, "_BATCH_BYTES", 64)
    assert_counts_match(AWKWARD + documents(np.random.default_rng(0), 50), ngrams, bits)


@SEEDED
@given(st.lists(st.text() | st.text("aB_ .éΣ"), min_size=1), st.integers(1, 3))
def test_counts_equal_scikit_learns_on_any_text(texts, ngrams):
    assert_counts_match(texts, ngrams, 12)


@pytest.mark.skipif("PROXFLOW_DATA" not in os.environ, reason="PROXFLOW_DATA is unset")
@pytest.mark.parametrize("name", ["imdb", "20news"])
def test_counts_equal_scikit_learns_on_real_text(name):
    with gzip.open(Path(os.environ["PROXFLOW_DATA"], f"{name}.jsonl.gz")) as lines:
        texts = [json.loads(line)["text"] for line in islice(lines, 1500)]
    assert_counts_match(texts, 2, 20, any_script=True)


@SEEDED
@given(st.lists(st.text(st.characters(max_codepoint=0x24F, exclude_characters="İ")), min_size=1))
def test_latin_text_has_scikit_learns_counts(texts):
    assert_counts_match(texts, 2, 12, any_script=True)


def test_the_kinds_of_characters_are_pythons():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    kinds = characters.character_kinds(any_script=False)
    for kind, pattern in ((LETTER, r"\w"), (BLANK, r"\s")):
        assert list(np.flatnonzero(kinds & kind)) == list(map(ord, re.findall(pattern, everything)))


def test_every_capital_is_lowered():
    capitals = [c for c in map(chr, range(sys.maxunicode + 1)) if c.lower() != c]
    assert_counts_match([f"a{c}b" for c in capitals], 1, 20)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("很好吃。贵", "很 好 吃 贵 很好 好吃"),
        ("新iPhone15の色", "新 iphone15 の 色 の色"),
        ("ラーメン", "ラ ー メ ン ラー ーメ メン"),
        ("ดีมาก ๒๕", "ดี ม า ก ๒๕ ดีม มา าก"),
        ("चाय ताज़ी थी।", "चाय ताज़ी थी"),
        ("தமிழ் বাংলা", "தமிழ் বাংলা"),
        ("مُحَمَّد می\u200cروم", "مُحَمَّد می\u200cروم"),
        ("아주 맛있다", "아주 맛있다"),
        ("Cafe\u0301 İzmir", "cafe\u0301 i\u0307zmir"),
        ("❤\ufe0flove \u0301ab 1\ufe0f\u20e3", "love ab"),
    ],
)  # fmt: skip
def test_words_in_many_scripts(text, expected):
    assert tokens_of(text) == expected.split()


@settings(SEEDED, max_examples=300)
@given(st.text("aB_ 。éΣ好吃のกี๒चाज़\u0301\u200d\ufe0f😀\U00020000"), st.integers(1, 3))
def test_mixed_scripts_follow_the_rule(text, ngrams):
    assert Counter(tokens_of(text, ngrams=ngrams)) == Counter(plain_tokens(text, ngrams))


@SEEDED
@given(
    st.lists(st.text() | st.text("aB-. \n\u3000éΣ好"), min_size=1),
    st.sampled_from([(1, 1), (2, 4), (1, 8)]),
)
def test_character_runs_are_scikit_learns_beside_the_words(texts, span):
    texts = texts + AWKWARD
    runs = HashingVectorizer(
        analyzer="char", ngram_range=span, n_features=2**12, alternate_sign=False, norm=None
    ).transform(re.sub(r"\s+", " ", text) for text in texts)
    expected = runs + hashing_vectorizer(12, 2).transform(texts)
    assert_counts_equal(Tokenizer(2, *span, any_script=False), texts, 12, expected)


def test_characters_and_their_runs_get_their_names_back():
    done = prepare(make_table(range(3), text={"t": ["好吃", "A-1", ""]}), char_ngrams=3)
    assert sorted(done.names) == ["t:a-1", "t:吃", "t:好", "t:好吃"]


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

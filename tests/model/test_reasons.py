"""Reasons, against contributions that are worked out from the features by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_models import Made, people, saved
from made_tables import EXECUTOR, PicklingExecutor, every_term, make_table, prepare
from scipy.sparse import csr_array

import proxflow
from proxflow.config.settings import DataConfig
from proxflow.data.records import unpack
from proxflow.data.table import Rows
from proxflow.errors import ProxflowError
from proxflow.metrics import Task
from proxflow.model import annotated, build_model, linear
from proxflow.scoring import predict_file

TRAIN = people(80, seed=0)
NEW = people(40, seed=1, cities=("Oslo", "Paris", "Rome"), words=300)


def by_hand(made, train, weights):
    """For each new row and its (features,) weights, the contribution of each reason."""
    x = made.features_of(train, NEW)
    terms = (x - made.features_of(train, train).mean()) * weights
    for row, own in enumerate(weights):
        reasons = {}
        for name, weight in zip(made.names, own, strict=True):
            column = name[:4].strip()
            present = [n for n in made.used if n.startswith(column) and n != "age" and x[n][row]]
            if column == "body":
                reason = name if name in present else "body (absent)"
            else:
                reason = present[0] if present else column
            if weight:
                reasons[reason] = reasons.get(reason, 0) + terms[name][row]
        yield sorted(reasons.items(), key=lambda item: -abs(item[1]))


@pytest.mark.parametrize(
    ("loss", "labels"), [("logistic", "ab"), ("multinomial", "ab"), ("multinomial", "abc")]
)
def test_numbers_levels_and_words_by_name(loss, labels, tmp_path):
    train = people(80, seed=0, labels=list(labels))
    made = Made(saved(train, tmp_path / "train.csv"), loss, task={"positive": 0}, skip=4)
    made.model.save(tmp_path / "model")
    if len(labels) == 3:
        weights = made.weights.T[made.expected(train, NEW).argmax(axis=1)]
    else:
        weights = np.tile(made.weights @ [1, -1][: made.weights.shape[1]], (len(NEW), 1))
    found = proxflow.load(tmp_path / "model").explain(NEW, 4)
    for row, expected in zip(found, by_hand(made, train, weights), strict=True):
        names, values = zip(*[*expected, *[(None, np.nan)] * 4][:4], strict=True)
        assert tuple(row["reason"]) == names
        np.testing.assert_allclose(row["contribution"], values)
    assert {"age", "age (missing)", "city=Oslo"} <= set(found["reason"].ravel())


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_all_the_reasons_of_any_terms_add_up_to_the_margin(share, monkeypatch):
    monkeypatch.setattr(linear, "_SLICE_BYTES", 100_000)
    rng, (table, features) = np.random.default_rng(0), every_term()
    matrix = csr_array(rng.poisson(0.5, (30, 8)) + np.eye(8)[2])
    for done in (prepare(table, **features), prepare(make_table(range(30), sparse=matrix))):
        weights = rng.normal(size=(done.design.features, 1))
        weights *= rng.random(weights.shape) < share
        fitted = done.table.schema, DataConfig(), Task("squared"), weights, np.ones(1)
        model = build_model(done.featurizer, done.design, done.scaling, *fitted)
        names = np.array(done.names, object).take
        model = annotated(model, weights, done.scaling.mean[:, -1], names, None, EXECUTOR)
        rows = unpack(Rows, done.table.chunks[0].load())
        margins = (done.matrix(-1) @ weights)[:, 0]
        np.testing.assert_allclose(
            np.nansum(model.explainer.reasons(rows, 1000).contributions, axis=1),
            margins - np.average(margins, weights=rows.weight),
            atol=1e-8,
        )


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_file_gets_the_same_reasons_and_blanks_where_they_run_out(name, tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.ingest.tables.block_bytes", lambda *_: 1500)
    model = Made(saved(TRAIN, tmp_path / "train.csv")).model
    new, out = saved(NEW, tmp_path / "new.csv"), tmp_path / name
    predict_file(model, [new], out, ["id"], PicklingExecutor(2), explain=30)
    table = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(out)
    assert list(table)[3:7] == ["p_spam", "reason_1", "contribution_1", "reason_2"]
    assert table.reason_30.isna().any()
    reasons = table.filter(like="reason").astype(object).fillna("").to_numpy()
    for expected in (model.explain(NEW, 30), model.explain(new, 30)):
        assert reasons.tolist() == [[name or "" for name in row] for row in expected["reason"]]
        np.testing.assert_allclose(table.filter(like="contribution"), expected["contribution"])


def test_what_cannot_be_explained_says_why(tmp_path):
    with pytest.raises(ProxflowError, match=r"trained by proxflow 0\.1\.0"):
        proxflow.load(Path(__file__).parent / "format_1").explain(NEW)
    model = Made(saved(TRAIN, tmp_path / "train.csv")).model
    for count in (0, 1001, 2.5):
        with pytest.raises(ProxflowError, match="from 1 to 1,000"):
            model.explain(NEW, count)

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from made_models import ROLES, Made, people, saved
from made_tables import make_table, mixed_columns, prepare
from scipy.sparse import csr_array
from scipy.special import expit, softmax

import proxflow
from proxflow.config.settings import DataConfig
from proxflow.data.records import unpack
from proxflow.data.table import Rows
from proxflow.errors import ProxflowError
from proxflow.metrics import Task
from proxflow.model import build_model, linear

TRAIN = people(80, seed=0)
NEW = people(40, seed=1, cities=("Oslo", "Paris", "Rome"), words=300)
FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    return saved(TRAIN, tmp_path_factory.mktemp("train") / "train.csv")


@pytest.fixture(scope="module")
def made(train):
    return Made(train)


def test_new_rows_with_new_words_and_levels_match_scikit_learn(made, caplog):
    np.testing.assert_allclose(made.model.decision_function(NEW), made.expected(TRAIN, NEW)[:, 0])
    assert f"{(NEW.city == 'Rome').sum()} in 'city'" in caplog.text


@pytest.mark.parametrize(
    "features",
    [
        {"ngrams": 2, "hash_bits": 6, "max_levels": 10, "degree": 3},
        {"idf": "plain", "bins": 4, "drop_first": True},
        {"text_weighting": "binary"},
    ],
)
def test_a_saved_model_gives_training_rows_the_designs_margins(features, tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "_SLICE_BYTES", 5000)
    table = make_table(**mixed_columns())
    done = prepare(table, **features)
    weights = np.random.default_rng(0).normal(size=(done.design.features, 1))
    fitted = table.schema, DataConfig(), Task("logistic", ("ham", "spam")), weights, np.ones(1)
    build_model(done.featurizer, done.design, done.scaling, *fitted).save(tmp_path)
    rows = unpack(Rows, table.chunks[0].load())
    expected = done.matrix(-1) @ weights + 1 + rows.offset[:, None]
    np.testing.assert_allclose(proxflow.load(tmp_path).margins(rows), expected)


def test_frames_and_files_agree_in_any_column_order(made, tmp_path):
    expected = made.model.predict_proba(NEW)
    shuffled = NEW[["body", "city", "age"]]
    files = [saved(shuffled, tmp_path / name) for name in ("new.csv", "new.parquet")]
    for data in (shuffled, pa.Table.from_pandas(shuffled), files[0], str(files[1])):
        np.testing.assert_allclose(made.model.predict_proba(data), expected)


def test_a_missing_column_is_named(made):
    with pytest.raises(ProxflowError, match="city"):
        made.model.predict(NEW.drop(columns="city"))


@pytest.mark.parametrize("positive", [0, 1])
def test_probabilities_and_the_threshold_follow_the_positive_class(train, positive):
    made = Made(train, task={"positive": positive, "threshold": 0.45})
    p = expit(made.expected(TRAIN, NEW)[:, 0])
    np.testing.assert_allclose(made.model.predict_proba(NEW)[:, positive], p)
    np.testing.assert_allclose(made.model.predict_proba(NEW)[:, 1 - positive], 1 - p)
    assert ((p > 0.5) != (p > 0.45)).any()
    assert list(made.model.predict(NEW) == ["ham", "spam"][positive]) == list(p > 0.45)


def test_several_classes_come_back_as_given(tmp_path):
    train = people(80, seed=0, labels=(10, 50, 20))
    made = Made(saved(train, tmp_path / "train.csv"), "multinomial")
    margins = made.expected(train, NEW)
    np.testing.assert_allclose(made.model.predict_proba(NEW), softmax(margins, axis=1))
    predicted = made.model.predict(NEW)
    np.testing.assert_array_equal(predicted, np.array([10, 20, 50])[margins.argmax(1)], strict=True)


def test_poisson_predicts_the_mean_with_its_exposure(tmp_path):
    train = people(80, seed=0, labels=(0, 1, 2)).assign(years=2.0)
    data = {"target": "y", "exposure": "years", **ROLES}
    made = Made(saved(train, tmp_path / "train.csv"), "poisson", data)
    expected = 3 * np.exp(made.expected(train, NEW)[:, 0])
    np.testing.assert_allclose(made.model.predict(NEW.assign(years=3)), expected)


def test_hinge_has_no_probabilities(train):
    with pytest.raises(ProxflowError, match="hinge loss gives no probabilities"):
        Made(train, "hinge").model.predict_proba(NEW)


def test_libsvm_files_may_be_wider_or_narrower(tmp_path):
    (tmp_path / "a.svm").write_text(
        "+1 1:1000000001 3:2\n-1 1:1000000002\n+1 1:7 4:1\n-1 1:3 3:1\n"
    )
    (tmp_path / "b.svm").write_text("+1 2:5 3:4 900:1\n-1 1:2\n-1\n")
    made = Made(tmp_path / "a.svm", data={})
    w = dict(zip(made.names, made.weights[:, 0], strict=True))
    expected = made.intercept + np.array([4 * w["3"], 2 * w["1"], 0])
    np.testing.assert_allclose(made.model.decision_function(tmp_path / "b.svm"), expected)
    matrix = csr_array([[0, 0, 5, 4, 0], [0, 2, 0, 0, 0], [0, 0, 0, 0, 0]], dtype=float)
    np.testing.assert_allclose(made.model.decision_function(matrix), expected)


def test_the_folder_is_small_and_holds_no_path(made, train, tmp_path):
    made.model.save(tmp_path / "model")
    files = sorted((tmp_path / "model").iterdir())
    assert [file.name for file in files] == ["arrays.npz", "model.json"]
    assert sum(file.stat().st_size for file in files) < 20_000
    assert train.name not in files[1].read_text()
    assert proxflow.load(tmp_path).description == made.model.description


def test_a_model_saved_in_format_1_still_predicts():
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    model = proxflow.load(FORMAT_1)
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(expected["rows"])), expected["p"])


def test_predicting_needs_no_dask_zarr_or_snakemake(made, train, tmp_path):
    made.model.save(tmp_path)
    script = (
        "import sys, proxflow; print(len(proxflow.load(sys.argv[1]).predict(sys.argv[2])));"
        "print({'dask', 'distributed', 'zarr', 'snakemake', 'sklearn'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path, train], text=True)
    assert output.split() == ["80", "set()"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda b: b.replace(b'version": 2', b'version": 99'), "format version 99"),
        ("model.json", lambda b: b[:100], "model.json is damaged"),
        ("model.json", lambda b: b.replace(b'"task"', b'"tusk"'), "model.json is damaged"),
        ("model.json", None, "not a saved model"),
        ("arrays.npz", lambda b: b[:-1], "arrays.npz is damaged"),
        ("arrays.npz", None, "Cannot read .*arrays.npz"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(made, tmp_path, file, change, message):
    made.model.save(tmp_path)
    path = tmp_path / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(ProxflowError, match=message):
        proxflow.load(tmp_path)

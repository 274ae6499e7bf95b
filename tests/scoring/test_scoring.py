import numpy as np
import pandas as pd
import pytest
from made_models import ROLES, Made, people, saved
from made_tables import EXECUTOR, PicklingExecutor, parts_of
from scipy.special import expit
from sklearn import metrics

from proxflow.data.store import ZarrSink
from proxflow.errors import ProxflowError
from proxflow.scoring import evaluate_file, predict_file, score_table
from proxflow.split import HOLDOUT

TRAIN = people(80, seed=0)
NEW = people(300, seed=1, cities=("Oslo", "Paris", "Rome"), words=300)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("proxflow.ingest.tables.block_bytes", lambda *_: 1500)


@pytest.fixture
def made(tmp_path):
    return Made(saved(TRAIN, tmp_path / "train.csv"))


def read(path):
    return (
        pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, dtype={"id": str})
    )


@pytest.mark.parametrize("name", ["out.csv", "deep/out.csv.gz", "out.parquet"])
def test_every_row_is_predicted_in_order(made, tmp_path, name):
    unlabelled = NEW.assign(y=NEW.y.where(NEW.index % 7 > 0))
    paths = [saved(unlabelled[:200], tmp_path / "a.csv"), saved(NEW[200:], tmp_path / "b.parquet")]
    done = predict_file(made.model, paths, tmp_path / name, ["id"], PicklingExecutor(2))
    assert (done.rows, done.unseen) == (300, {"city": (NEW.city == "Rome").sum()})
    out, p = read(tmp_path / name), expit(made.expected(TRAIN, NEW)[:, 0])
    assert list(out) == ["id", "prediction", "p_ham", "p_spam"]
    assert list(out.id) == list(NEW.id)
    np.testing.assert_allclose(out.p_spam, p)
    assert list(out.prediction) == list(np.where(p > 0.5, "spam", "ham"))


@pytest.mark.parametrize("loss", ["hinge", "squared", "poisson"])
def test_losses_without_probabilities_give_a_score(tmp_path, loss):
    train = people(80, seed=0, labels=(0, 3))
    made = Made(saved(train, tmp_path / "train.csv"), loss)
    predict_file(
        made.model, [saved(NEW, tmp_path / "new.csv")], tmp_path / "o.parquet", [], EXECUTOR
    )
    out, z = read(tmp_path / "o.parquet"), made.expected(train, NEW)[:, 0]
    assert list(out) == ["prediction", "score"]
    np.testing.assert_allclose(out.score, z)
    expected = {"hinge": 3 * (z > 0), "squared": z, "poisson": np.exp(z)}[loss]
    np.testing.assert_allclose(out.prediction, expected)


def test_labels_keep_their_spelling_and_text_stays_text(tmp_path):
    train = people(80, seed=0, labels=("-1", "+1")).assign(id="=cmd()")
    made = Made(saved(train, tmp_path / "train.csv"))
    predict_file(made.model, [tmp_path / "train.csv"], tmp_path / "out.csv", ["id"], EXECUTOR)
    out = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert list(out) == ["id", "prediction", "p_-1", "p_+1"]
    assert (set(out.prediction), set(out.id)) == ({"-1", "+1"}, {"'=cmd()"})


def test_a_kept_column_gives_way_to_the_outputs_own(made, tmp_path):
    path = saved(NEW.assign(prediction="old"), tmp_path / "new.csv")
    predict_file(made.model, [path], tmp_path / "out.csv", ["prediction"], EXECUTOR)
    out = read(tmp_path / "out.csv")
    assert (set(out.input_prediction), "old" in set(out.prediction)) == ({"old"}, False)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_no_rows_give_just_the_columns(made, tmp_path, name):
    empty = saved(NEW[:0], tmp_path / "empty.csv")
    assert predict_file(made.model, [empty], tmp_path / name, ["id"], EXECUTOR).rows == 0
    assert read(tmp_path / name).shape == (0, 4)


def test_a_late_error_leaves_the_earlier_output(made, tmp_path):
    dirty = NEW.assign(age=[*NEW.age[:-1], "approx 12"])
    path, out = saved(dirty, tmp_path / "new.csv"), tmp_path / "out.csv"
    predict_file(made.model, [saved(NEW, tmp_path / "clean.csv")], out, [], EXECUTOR)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(ProxflowError, match="approx 12"):
        predict_file(made.model, [path], out, [], EXECUTOR)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("out", "keep", "message"),
    [
        ("train.csv", [], "is also an input"),
        ("out.xlsx", [], "must end in"),
        ("train.csv/out.csv", [], "Cannot write"),
        ("out.csv", ["nowhere"], "nowhere"),
    ],
)
def test_refusals(made, tmp_path, out, keep, message):
    with pytest.raises(ProxflowError, match=message):
        predict_file(made.model, [tmp_path / "train.csv"], tmp_path / out, keep, EXECUTOR)


def test_kept_columns_that_do_not_fit_the_output(made, tmp_path):
    nested = saved(NEW.assign(id=[[1]] * 300), tmp_path / "nested.parquet")
    with pytest.raises(ProxflowError, match="cannot be written as CSV"):
        predict_file(made.model, [nested], tmp_path / "out.csv", ["id"], EXECUTOR)
    paths = [nested, tmp_path / "train.csv"]
    with pytest.raises(ProxflowError, match="different types"):
        predict_file(made.model, paths, tmp_path / "out.parquet", ["id"], EXECUTOR)


def test_evaluation_matches_scikit_learn_with_weights(tmp_path):
    data = {"target": "y", "weight": "w", **ROLES}
    made = Made(saved(TRAIN.assign(w=1), tmp_path / "train.csv"), data=data)
    new = NEW.assign(w=NEW.index % 4, y=NEW.y.where(NEW.index >= 5))
    found = evaluate_file(made.model, [saved(new, tmp_path / "new.csv")], EXECUTOR)
    y, p, w = new.y[5:] == "spam", expit(made.expected(TRAIN, NEW)[5:, 0]), new.w[5:]
    assert (found["rows"], found["rows_dropped"]) == (295, 5)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=1e-4)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p, sample_weight=w))
    assert found["f1"] == pytest.approx(metrics.f1_score(y, p > 0.5, sample_weight=w))


def test_evaluation_of_a_regression(tmp_path):
    train, new = (people(80, seed, labels=np.arange(9) / 2) for seed in (0, 1))
    made = Made(saved(train, tmp_path / "train.csv"), "squared")
    found = evaluate_file(made.model, [saved(new, tmp_path / "new.parquet")], EXECUTOR)
    assert found["r2"] == pytest.approx(metrics.r2_score(new.y, made.expected(train, new)))


def test_an_undefined_metric_is_none(made, tmp_path):
    found = evaluate_file(made.model, [saved(NEW.assign(y="ham"), tmp_path / "new.csv")], EXECUTOR)
    assert found["auc"] is None


def test_labels_spelled_otherwise_are_an_error_naming_both(made, tmp_path):
    path = saved(NEW.assign(y=NEW.y + "."), tmp_path / "new.csv")
    with pytest.raises(ProxflowError, match=r"'(spam|ham)\.'.*'ham', 'spam'"):
        evaluate_file(made.model, [path], EXECUTOR)


def test_a_holdout_is_scored_like_a_new_file(tmp_path):
    made = Made(saved(NEW, tmp_path / "all.csv"), holdout=0.25)
    held = parts_of(made.split) == HOLDOUT
    source = score_table(
        made.model, made.table, PicklingExecutor(2), made.split, ZarrSink(tmp_path)
    )
    blocks = [block for piece in source.pieces for block in source.read(piece)]
    assert len(blocks) > 3
    margins = np.concatenate([block.margins[:, 0] for block in blocks])
    np.testing.assert_allclose(margins, made.expected(NEW[~held], NEW[held]))
    assert list(np.concatenate([block.y for block in blocks])) == list(NEW.y[held] == "spam")
    assert sum(piece.rows for piece in score_table(made.model, made.table, EXECUTOR).pieces) == 300

"""Exports are run by DuckDB, SQLite and onnxruntime, and compared with `predict`."""

import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from made_models import Made, saved
from made_tables import EXECUTOR

from proxflow.cli import main
from proxflow.config.effects import LOSSES
from proxflow.errors import ProxflowError
from proxflow.export import to_onnx, to_sql
from proxflow.families import family_named
from proxflow.scoring import predict_file

CITY, PRICE = 'it\'s "city"', "price; --"
CITIES = ["Lima", "O'Fallon", 'say "hi"', "a\\b", "'); DROP TABLE data; --", "Zürich", "two\nlines"]
LABELS = {"regression": [1, 2, 5], "binary": ["it's", 'a "b"'], "multiclass": [10, 20, 35]}
EVERY_TERM = {
    "degree": 2,
    "bins": {"age": 5},
    "log": [PRICE],
    "splines": {"height": 5},
    "reference": {CITY: "Lima"},
    "interactions": [
        [CITY, "zone"],
        ["age", CITY, "zone"],
        ["size", PRICE],
        ["height", "zone"],
        ["size", "height", "age"],
    ],
}


def policies(count, seed, labels=(1, 2, 5), cities=CITIES, spread=1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(-6, 6, count) / 4,
            "size": rng.normal(0, spread, count),
            "score": rng.normal(0, 1, count),
            PRICE: rng.lognormal(0, 1, count),
            "height": rng.normal(0, spread, count),
            "member": rng.integers(0, 2, count).astype(float),
            CITY: rng.choice(cities, count),
            "zone": rng.integers(1, 4 + spread, count).astype(float),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    beside = {"shift": rng.normal(0, 0.1, count), "years": rng.uniform(0.1, 1, count)}
    return frame.assign(**beside, id=np.arange(count), y=rng.choice(labels, count))


NEW = policies(200, 1, cities=[*CITIES, "Rome", " Lima ", " O'Fallon", "NA", ""], spread=2)


def model_of(folder, frame, loss="squared", features=None, task=None, skip=3, **roles):
    data = {"target": "y", "ignore": ("id",) * ("id" in frame), **roles}
    return Made(saved(frame, folder / "train.parquet"), loss, data, features, task, skip=skip).model


def in_duckdb(model, frame, dialect="duckdb", **options):
    with duckdb.connect() as database:
        database.register("data", pa.Table.from_pandas(frame))
        return database.sql(to_sql(model, dialect=dialect, **options)).df()


def in_sqlite(model, frame, dialect="sqlite", **options):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        return pd.read_sql(to_sql(model, dialect=dialect, **options), database)


def in_onnxruntime(model, frame):
    onnx.checker.check_model(graph := to_onnx(model), full_check=True)
    session = onnxruntime.InferenceSession(graph)
    feed = {
        each.name: frame[each.name].to_numpy(float, na_value=np.nan)
        if each.type == "tensor(double)"
        else np.array(["" if pd.isna(cell) else str(cell) for cell in frame[each.name]], object)
        for each in session.get_inputs()
    }
    names = [each.name.removeprefix("output_") for each in session.get_outputs()]
    return pd.DataFrame(dict(zip(names, session.run(None, feed), strict=True)))


DATABASES = [in_duckdb, in_sqlite]
RUNNERS = [*DATABASES, in_onnxruntime]


def predicted(model, frame, folder, keep=()):
    out = folder / "out.parquet"
    predict_file(model, [saved(frame, folder / "new.parquet")], out, keep, EXECUTOR)
    return pd.read_parquet(out)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "auto"])
def test_every_family_with_every_term_matches_predict(loss, tmp_path):
    family = family_named(loss)
    roles = {"exposure": "years"} if family.link.multiplies else {}
    train = policies(150, 0, LABELS[family.kind])
    task = {"positive": 0, "threshold": 0.4}
    model = model_of(
        tmp_path, train, loss, EVERY_TERM, task, 17, categorical=("zone",), offset="shift", **roles
    )
    assert {term.kind for term in model.linear.featurizer.terms} == {
        *("numbers", "polynomial", "log", "spline", "product", "missing_flags", "bins"),
        *("category", "cross", "sparse_interaction"),
    }
    expected = predicted(model, NEW, tmp_path)
    assert expected.prediction.nunique() > 1
    for run in RUNNERS:
        assert_same(run(model, NEW), expected)
    for run in DATABASES:
        assert_same(run(model, NEW, dialect=None), expected)


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("labels", [("a", "b"), (-1.5, 0.25, 3)])
def test_huge_margins_give_probabilities(run, labels, tmp_path):
    train = policies(60, 0, labels)[["size", "score", "y"]]
    model = model_of(tmp_path, train, "multinomial")
    new = NEW[["size", "score"]] * np.logspace(0, 6, len(NEW))[:, None]
    assert_same(run(model, new), predicted(model, new, tmp_path))


@pytest.mark.parametrize("run", RUNNERS)
def test_cells_are_read_as_predict_reads_them(run, tmp_path):
    def table(count, gaps):
        rng = np.random.default_rng(count)
        columns = {
            "amount": [1.5, 3.0, -200.0, np.nan],
            "zip": ["007", "012", "345"] if count < 100 else [7, 12, 345, -200, 9],
            "flag": [True, False],
            "stated": [True, False],
            "kind": ["a", "b", "c", *gaps],
            "y": [1, 2, 5],
        }
        return pd.DataFrame({name: rng.choice(cells, count) for name, cells in columns.items()})

    stated = {"categorical": ("zip", "stated"), "missing": ("-200", "unknown")}
    model = model_of(tmp_path, table(99, ["NA", "None"]), **stated)
    new = table(200, ["NA", "None", "", "null", "unknown", "?", "d"])
    assert_same(run(model, new), predicted(model, new, tmp_path))
    blank = new.assign(kind="")
    assert_same(run(model, blank), predicted(model, blank, tmp_path))


@pytest.mark.parametrize("run", DATABASES)
def test_numbers_that_were_loaded_as_text(run, tmp_path):
    train = pd.DataFrame({"x": [1.5, None, 4, 2], "ok": ["yes", "no", None, "no"], "y": range(4)})
    model = model_of(tmp_path, train, numeric=("x", "ok"))
    new = pd.DataFrame({"x": ["2.5", "NA", "", " 3 ", "NaN"], "ok": ["Yes", "F", "1", "?", None]})
    assert_same(run(model, new), predicted(model, new, tmp_path))


def test_dates_need_a_dialect(tmp_path):
    hours = np.random.default_rng(0).integers(-700_000, 1_200_000, 900)
    when = pd.Series(pd.to_datetime(hours, unit="h")).mask(hours % 10 == 0)
    frame = pd.DataFrame({"when": when, "y": hours % 7})
    model = model_of(tmp_path, frame)
    assert model.description.schema.dates[0].parts == ("month", "weekday", "hour")
    for run in DATABASES:
        assert_same(run(model, frame), predicted(model, frame, tmp_path))
    with pytest.raises(pd.errors.DatabaseError, match="no date in when: 31/01/2020"):
        in_sqlite(model, frame.assign(when="31/01/2020"))
    for export in (to_sql, to_onnx):
        with pytest.raises(ProxflowError, match="'when' holds dates"):
            export(model)


def test_more_columns_than_an_expression_may_be_deep(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 1010))).add_prefix("g")
    model = model_of(tmp_path, frame.assign(y=range(5)), skip=2000)
    np.testing.assert_allclose(in_sqlite(model, frame).prediction, model.predict(frame))


@pytest.mark.parametrize("run", RUNNERS)
def test_a_model_of_no_features(run, tmp_path):
    model = model_of(tmp_path, policies(60, 0), skip=1)
    assert_same(run(model, NEW), predicted(model, NEW, tmp_path))


@pytest.mark.parametrize("run", DATABASES)
@pytest.mark.parametrize("loss", ["squared", "multinomial"])
def test_kept_columns_come_first(run, loss, tmp_path):
    model, keep = model_of(tmp_path, policies(60, 0), loss), ["id", "score"]
    assert_same(run(model, NEW, keep=keep), predicted(model, NEW, tmp_path, keep))


def test_sqlite_guesses_no_column_number_or_logarithm(tmp_path):
    model = model_of(tmp_path, policies(60, 0)[[PRICE, CITY, "y"]], features={"log": [PRICE]})
    assert in_sqlite(model, NEW.assign(**{PRICE: -1.0})).prediction.isna().all()
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(model, NEW.drop(columns=CITY))
    with pytest.raises(pd.errors.DatabaseError, match=r"no number in price; --: \$1,200"):
        in_sqlite(model, NEW.assign(**{PRICE: "$1,200"}))


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "bigquery", "snowflake", "spark", "tsql"])
def test_other_dialects_keep_text_as_text(dialect, tmp_path):
    model = model_of(tmp_path, policies(60, 0)[[PRICE, CITY, "y"]])
    (query,) = sqlglot.parse(to_sql(model, dialect=dialect), dialect)
    used = set(model.linear.featurizer.categories[0].levels.to_list())
    assert len(used) > 3
    assert used <= {literal.this for literal in query.find_all(sqlglot.exp.Literal)}
    assert {CITY, PRICE} <= {column.name for column in query.find_all(sqlglot.exp.Column)}


@pytest.mark.parametrize("export", [to_sql, to_onnx])
def test_every_term_that_cannot_be_written_is_named(export, tmp_path):
    frame = policies(60, 0)[[CITY, "size", "y"]].assign(
        user=[f"u{i % 30}" for i in range(60)],
        body=["good film", "bad film", "so so"] * 20,
        tags=[["a", "b"], ["c"]] * 30,
    )
    features = {"max_levels": 10, "interactions": [["user", "size"], ["tags", CITY]]}
    model = model_of(tmp_path, frame, features=features, text=("body",), categorical=("user",))
    with pytest.raises(ProxflowError, match="cannot be written as") as refusal:
        export(model)
    for line in (
        "'user' has so many levels that they are hashed",
        "'user*size' has so many levels",
        "'body' is text",
        "'tags' has several levels",
        f"{'tags*' + CITY!r} has several levels",
    ):
        assert line in str(refusal.value)

    (tmp_path / "a.svm").write_text("+1 1:1 3:2\n-1 1:2\n+1 1:7 4:1\n-1 1:3 3:1\n")
    with pytest.raises(ProxflowError, match="'sparse features' have no columns"):
        export(Made(tmp_path / "a.svm", data={}).model)


def test_the_command_writes_files_and_replaces_only_its_own(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (model := model_of(tmp_path, policies(60, 0))).save("model")
    sql = ["export", "model", "--format", "sql", "-o", "m.sql"]
    assert main(sql) == main([*sql, "--table", 'main.my "rows"', "--keep", "id"]) == 0
    with duckdb.connect() as database:
        database.from_df(NEW).query("new", 'CREATE TABLE "my ""rows""" AS FROM new')
        found = database.sql((tmp_path / "m.sql").read_text()).df()
    assert_same(found, predicted(model, NEW, tmp_path, ["id"]))
    assert main(["export", "model", "--format", "onnx", "-o", "m.onnx"]) == 0
    assert (tmp_path / "m.onnx").read_bytes() == to_onnx(model)

    (tmp_path / "m.sql").write_text("mine")
    for arguments, message in [
        (sql, "would be replaced"),
        ([*sql, "--dialect", "excel"], "no SQL dialect 'excel'"),
        ([*sql, "--table", "a..b"], "is not a table"),
        (["export", "model", "--format", "onnx", "-o", "x", "--keep", "id"], "only for"),
    ]:
        assert main(arguments) == 1
        assert message in capsys.readouterr().err
    assert (tmp_path / "m.sql").read_text() == "mine"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "proxflow.export.sql", raising=False)
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ProxflowError, match=r"proxflow\[sql\]"):
        to_sql(model_of(tmp_path, policies(60, 0)))

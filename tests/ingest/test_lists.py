"""Columns of lists, and categories that declare their order, from each source that has them."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from read_tables import read, stored
from running import run

from proxflow import ProxflowError, ProxRegressor, load
from proxflow.config import DataConfig
from proxflow.ingest import read_blocks

RNG = np.random.default_rng(0)
EFFECTS = {"new": 1.0, "sale": -2.0, "2020-01-01": 0.5}
TAGS = [*([str(t) for t in RNG.choice(list(EFFECTS), n)] for n in RNG.integers(0, 4, 79)), None]
CODES = [RNG.integers(1, 4, n).tolist() for n in RNG.integers(0, 3, 80)]
Y = [
    sum(map(EFFECTS.get, set(t or ()))) + 3.25 * (2 in c) for t, c in zip(TAGS, CODES, strict=True)
]
FRAME = pd.DataFrame({"tags": TAGS, "codes": CODES, "vector": [[0.5, 1.0]] * 80, "y": Y})
EXPECTED = {**{f"tags={tag}": effect for tag, effect in EFFECTS.items()}, "codes=2": 3.25}


def save(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True)
    return path


def large(coefficients):
    return {name: value for name, value in coefficients if abs(value) > 1e-3}


@pytest.mark.parametrize("name", ["data.parquet", "data.jsonl"])
def test_lists_in_a_file_are_learned_and_predicted(tmp_path, name):
    data = {"path": (path := save(FRAME, tmp_path / name)), "target": "y"}
    result = run(tmp_path, {"data": data, "model": {"penalty": "none"}, "cv": {"folds": 0}})
    assert large(result.coefficients.items()) == pytest.approx(EXPECTED, abs=1e-3)
    model = load(result.folder)
    assert model.description.schema.inputs == ("tags", "codes")
    for rows in (path, FRAME, FRAME.to_dict("records"), FRAME.to_dict("list")):
        np.testing.assert_allclose(model.predict(rows), Y, atol=1e-3)
    for record, expected in (
        ({"tags": ["sale", "unheard of", "sale"], "codes": [2.0]}, 1.25),
        ({"tags": "new", "codes": []}, 1),
    ):
        assert model.predict(record) == pytest.approx([expected], abs=1e-3)
    with pytest.raises(
        ProxflowError, match=r"row 1, column 'tags': this is a list written as text"
    ):
        model.predict({"tags": "['new']", "codes": [1]})


def test_a_list_from_json_can_be_kept_beside_the_predictions(tmp_path):
    schema = read(path := save(FRAME, tmp_path / "data.jsonl")).schema
    (block,) = read_blocks(schema, [path], DataConfig(), keep=["tags"])
    assert [cell and json.loads(cell) for cell in block.parse().kept["tags"].to_pylist()] == TAGS


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.assign(tags=[t and set(t) for t in TAGS], codes=[[*c, "1"] for c in CODES]),
        pa.Table.from_pandas(FRAME),
        pl.from_pandas(FRAME),
    ],
    ids=["pandas", "sets and mixed types", "arrow", "polars"],
)
def test_lists_in_a_frame_are_learned(frame):
    x = frame.select([0, 1]) if isinstance(frame, pa.Table) else frame[["tags", "codes"]]
    fitted = ProxRegressor(penalty="ridge", alpha=1e-7).fit(x, Y)
    found = large(zip(fitted.feature_names_, fitted.coef_, strict=True))
    assert found == pytest.approx(EXPECTED, abs=1e-3)
    np.testing.assert_allclose(fitted.predict(x), Y, atol=1e-3)


@pytest.mark.parametrize("first", [{"tags": []}, {"tags": None}, {}], ids=str)
def test_lists_that_begin_far_into_a_json_file_are_found(tmp_path, first):
    rows = [first | {"pad": "x" * 600_000, "y": 0}] * 2
    rows += [{"tags": tags, "pad": "", "y": 1} for tags in (["a", 7], "b", [])]
    (path := tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = read(path, ignore=["pad"])
    assert stored(table)["tags"][2:] == [["a", "7"], ["b"], []]


def test_vectors_and_records_are_left_out_unless_they_are_codes(tmp_path):
    columns = {
        "pixels": pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)),
        "amounts": [[1.0], [2.5]],
        "deep": [[["a"]], []],
        "x": [0.5, 1.5],
        "y": [0, 1],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "data.parquet")
    assert read(path).schema.inputs == ("x",)
    assert stored(read(path, categorical=["amounts"]))["amounts"] == [["1"], ["2.5"]]
    with pytest.raises(ProxflowError, match="'deep': it holds lists or records"):
        read(path, categorical=["deep"])


@pytest.mark.parametrize("ordered", [False, True])
def test_the_first_level_of_a_pandas_category_is_the_reference(tmp_path, ordered):
    dose = pd.Categorical(["high", "low", "zero"] * 9, ["unused", "zero", "low", "high"], ordered)
    frame = pd.DataFrame({"dose": dose, "y": [7.5, 3.5, 1.5] * 9})
    fitted = ProxRegressor(penalty="none").fit(frame[["dose"]], frame.y)
    assert list(fitted.feature_names_) == ["dose=low", "dose=high"]
    assert fitted.coef_ == pytest.approx([2, 6])

    data = {"path": save(frame, tmp_path / "data.parquet"), "target": "y"}
    result = run(tmp_path, {"data": data, "model": {"penalty": "none"}})
    assert result.coefficients == pytest.approx({"dose=low": 2, "dose=high": 6})


def test_a_category_of_numbers_keeps_its_order_in_a_frame():
    frame = pd.DataFrame({"grade": pd.Categorical([1.0, 2.0, 3.0] * 9, [3.0, 1.0, 2.0])})
    fitted = ProxRegressor(penalty="none").fit(frame, [7.5, 3.5, 1.5] * 9)
    assert list(fitted.feature_names_) == ["grade=1", "grade=2"]

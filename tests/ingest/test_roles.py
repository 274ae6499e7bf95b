import math

import numpy as np
import pytest
import yaml
from read_tables import Inline, read, stored, to_predict, write

from proxflow.config import DataConfig
from proxflow.data.chunks import MemorySink
from proxflow.data.records import unpack
from proxflow.data.table import Rows, label_indices
from proxflow.errors import ProxflowError
from proxflow.ingest import config_text, describe, ingest_like


def column_file(folder, cells, name="x"):
    return write(folder, f"{name},k,y\n" + "".join(f"{c},1,{i % 2}\n" for i, c in enumerate(cells)))


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", range(0, 300, 10), "numeric"),
        ("user_id", range(30), "ignore"),
        ("x", [f"k{i}" for i in range(30)], "ignore"),
        ("x", [""] * 30, "ignore"),
        ("x", ["Yes", "no", "TRUE"], "boolean"),
        ("x", ["F"] * 3, "categorical"),
        ("x", [f"we saw {i} birds" for i in range(30)], "text"),
        ("x", ["New York", "San Luis Obispo"] * 9, "categorical"),
        ("x", ["01/02/2024", "03/04/2024"], "ignore"),
    ],
)
def test_roles(tmp_path, name, cells, role):
    assert read(column_file(tmp_path, cells, name)).notes[0].role == role


@pytest.mark.parametrize(
    ("first", "later", "role"),
    [
        (["1"], ["1.5"], "numeric"),
        ([""], ["2.5"], "numeric"),
        (["1"], ["a", "b"], "categorical"),
        (["yes", "no"], ["maybe"], "categorical"),
        ([f"k{i}" for i in range(300)], [f"k{i}" for i in range(300)], "categorical"),
        (["01/02/2024"], ["13/02/2024"], "date"),
    ],
)
def test_rows_past_the_sample_settle_the_role(tmp_path, monkeypatch, first, later, role):
    monkeypatch.setattr("proxflow.ingest.delimited.SAMPLE_BYTES", 1000)
    path = column_file(tmp_path, (first * 300)[:300] + (later * 300)[:300])
    small, large = read(path, 700), read(path)
    assert small.notes[0].role == role
    assert stored(small) == stored(large)
    assert stored(small)["x"][-1] is not None


def test_a_fraction_after_many_integers(tmp_path):
    assert stored(read(column_file(tmp_path, [*range(100_000), 1.5])))["x"][-2:] == [99_999, 1.5]


@pytest.mark.parametrize("codes", [["007", "7"], ["NA", "FR"], ["1" * 20, "1" * 19 + "2"]])
def test_codes_stay_distinct(tmp_path, codes):
    assert stored(read(column_file(tmp_path, codes * 2)))["x"] == codes * 2


@pytest.mark.parametrize(
    "cell", ["2024-02-29 18:00", "29/02/2024 18:00", "2/29/24 6:00 PM", "29 Feb 2024 19:00+01:00"]
)
def test_dates_become_the_same_features_again_at_prediction(tmp_path, cell):
    table = read(column_file(tmp_path, [cell, ""]))
    expected = {"x": [19782.75, None], "x.month": ["Feb", None], "x.weekday": ["Thu", None]}
    assert expected.items() <= stored(table).items()
    new = write(tmp_path, "k,x\n1,2024-02-29T18:00:00Z\n1,\n", "new.csv")
    assert expected.items() <= to_predict(table.schema, new).items()


def test_files_of_a_glob_are_matched_by_name(tmp_path):
    write(tmp_path, "x,c,y\n1,a,0\n2,a,\n", "1.csv")
    write(tmp_path, "y;C;x\n1;late;3\n", "2.csv")
    table = read(tmp_path / "*.csv")
    assert stored(table) == {"x": [1, 3], "c": ["a", "late"], "target": [0, 1]}
    assert table.rows_dropped == 1
    write(tmp_path, "y,x\n1,3\n", "3.csv")
    with pytest.raises(ProxflowError, match=r"3.csv has no column 'c'"):
        read(tmp_path)


def test_labels(tmp_path):
    table = read(write(tmp_path, "x,y\n1,10\n2,+9\n3,10.0\n"))
    assert table.labels.names == ("+9", "10")
    assert label_indices(np.array([10.0, 9.0]), table.labels).tolist() == [1, 0]
    table = read(write(tmp_path, "x,y\n1,>50K\n2,<=50K\n3,?\n"))
    test = write(tmp_path, "x,y\n1,>50K.\n", "test.csv")
    [chunk] = ingest_like(table.schema, [test], DataConfig(), MemorySink(), Inline()).chunks
    with pytest.raises(ProxflowError, match=r"'>50K\.' is not.*'>50K'"):
        label_indices(unpack(Rows, chunk.load()).target, table.labels)
    with pytest.raises(ProxflowError, match="limit on classes"):
        read(write(tmp_path, "x,y\n" + "".join(f"1,c{i}\n" for i in range(1001))))


def test_special_columns(tmp_path):
    roles = {"weight": "w", "offset": "o", "exposure": "e", "group": "g", "time": "t"}
    text = "x,y,w,o,e,g,t\n1,0,2,1,2,a,1970-01-03\n"
    found = stored(read(write(tmp_path, text), **roles))
    assert (found["weight"], found["group"], found["time"]) == ([2], ["a"], [2])
    assert found["offset"] == pytest.approx([1 + math.log(2)])
    for row, column in (("-1,0,1", "w"), ("1,,1", "o"), ("1,0,0", "e")):
        with pytest.raises(ProxflowError, match=f"line 3, column '{column}'"):
            read(write(tmp_path, f"{text}1,0,{row},a,1970-01-03\n"), **roles)


def test_the_written_config_keeps_odd_names_as_text(tmp_path):
    path = write(tmp_path, 'no,"a: #b\nc",=cmd(),y\n1,2,a,0\n')
    notes = describe(DataConfig(path=(str(path),), target="Y"))
    data = yaml.safe_load(config_text("n", "data.csv", notes, {"delimiter": ","}))["data"]
    assert data["numeric"] == ["no", "a: #b\nc"]
    assert (data["categorical"], data["target"], data["delimiter"]) == (["=cmd()"], "y", ",")


def test_blocks_of_words_outweigh_a_block_of_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.ingest.delimited.SAMPLE_BYTES", 64)
    words, numbers = "red,0\nblue,1\n" * 20, "1,0\n2,1\n" * 100
    assert read(write(tmp_path, "x,y\n" + words + numbers), 64).schema.categorical == ("x",)
    gaps = "NA,0\n" * 200
    with pytest.raises(ProxflowError, match="'red' is not a number"):
        read(write(tmp_path, "x,y\n" + "red,0\n" + gaps + numbers), 64)

"""Columns that look like one thing and mean another, and honest ones that look the same."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from read_tables import read, stored, to_predict, write
from running import write_table

from proxflow.errors import ProxflowError
from proxflow.ingest import format_notes
from proxflow.ingest.identifiers import pattern_of

RNG = np.random.default_rng(0)


def table_with(folder, cells, name="x", **settings):
    cells = list(cells)
    noise = np.random.default_rng(1).normal(size=len(cells))
    columns = {name: cells, "k": noise, "y": np.arange(len(cells)) % 2}
    return read(write_table(folder / "data.csv", columns), **settings)


def note_on(folder, cells, name="x", **settings):
    return table_with(folder, cells, name, **settings).notes[0]


def sentences(template, between=""):
    choices = [part.split("|") for part in template.split()]
    return [between.join(RNG.choice(words) for words in choices) for _ in range(40)]


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (sentences("这家|那份|他家 饺子|面条|炒饭 很|非常|还算 好吃|难吃"), "text"),
        (sentences("この|あの|その 映画は|本は|店は とても|少し|全く 良い|悪い"), "text"),
        (sentences("อาหาร|กาแฟ|ร้าน นี้|นั้น|โน้น อร่อย|แพง|ดี มาก|จริง"), "text"),
        (sentences("चाय|खाना|सेवा ताज़ी|फीकी|बुरी थी|है|लगी आज|कल", " "), "text"),
        (["北京市", "上海市", "内蒙古自治区", "新疆维吾尔自治区"] * 10, "categorical"),
        (["กรุงเทพมหานคร", "เชียงใหม่"] * 20, "categorical"),
    ],
)
def test_text_is_found_in_any_script(tmp_path, cells, role):
    assert note_on(tmp_path, cells).role == role


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("No", range(1, 61)),
        ("编号", range(1001, 1031)),
        ("x", range(60, 0, -1)),
        ("x", [float(row) for row in range(40)]),
        ("x", sorted([*range(60), 3, 17, 17, 40, 41, 58])),
        ("x", np.cumsum(RNG.integers(1, 5, 200))),
        ("x", RNG.permutation(20)),
        ("x", RNG.permutation([*range(60), *range(8)])),
        ("x", RNG.permutation(15_000)),
        ("customer_id", [*RNG.integers(10**6, 10**7, 55), *[1234567] * 5]),
        ("x", [f"T-{row % 57}" for row in range(60)]),
    ],
)
def test_counters_and_ids_are_left_out_and_that_is_said(tmp_path, name, cells):
    note = note_on(tmp_path, cells, name)
    assert note.role == "ignore"
    assert "row id" in note.doubt
    key = "categorical" if "data.categorical" in note.doubt else "numeric"
    assert note_on(tmp_path, cells, name, **{key: [name]}).role == key
    assert note_on(tmp_path, cells, name, features=[name, "k"]).role != "ignore"


@pytest.mark.parametrize(
    ("name", "cells", "key"),
    [
        ("income", RNG.integers(10_000, 200_000, 200), None),
        ("x", np.sort(RNG.integers(18, 80, 200)), None),
        ("x", RNG.integers(18, 80, 30), None),
        ("x", RNG.integers(1990, 2020, 200), None),
        ("x", RNG.choice([1000, 1500, 2000, 2500], 200), None),
        ("x", [*range(1, 31)] * 4, None),
        ("lines_of_code", RNG.integers(0, 50, 200), None),
        ("has_id", RNG.integers(0, 2, 200), None),
        ("x", range(1960, 2020), "data.ignore"),
        ("x", 1_600_000_000 + np.cumsum(RNG.integers(1, 3, 200)), "data.ignore"),
        ("day", range(1, 366), "data.ignore"),
        ("area", np.sort(RNG.integers(500, 50_000, 200)), "data.ignore"),
        ("district", RNG.choice([41011, 41012, 52307, 60614], 60), "data.categorical"),
    ],
)
def test_honest_whole_numbers_stay_numbers(tmp_path, name, cells, key):
    note = note_on(tmp_path, cells, name)
    assert note.role == "numeric"
    assert key in note.doubt if key else not note.doubt


@pytest.mark.parametrize("rows", [20, 30, 60, 200, 1000])
def test_random_amounts_are_hardly_ever_taken_for_counters(rows):
    rng = np.random.default_rng(rows)
    columns = [rng.integers(0, rows * spread, rows) for spread in (1, 2, 4, 10, 100) * 100]
    assert not [values for values in columns if pattern_of("x", values * 1.0) == "counter"]
    assert sum(pattern_of("x", np.sort(values) * 1.0) == "counter" for values in columns) <= 2


def test_a_counter_that_starts_again_past_the_sample_is_no_id(tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.ingest.delimited.SAMPLE_BYTES", 1000)
    assert note_on(tmp_path, [*range(300)] * 3).role == "numeric"


def test_a_counter_is_kept_if_there_is_nothing_else(tmp_path):
    path = write_table(tmp_path / "data.csv", {"x": range(30), "y": range(30)})
    assert read(path).schema.numeric == ("x",)


@pytest.mark.parametrize("name", ["zipcode", "ZIP", "PostalCode", "store_id", "region code"])
def test_whole_numbers_under_the_name_of_a_code_are_categories(tmp_path, name):
    table = table_with(tmp_path, [41011, 41012, 7] * 10, name)
    assert stored(table)[name][:3] == ["41011", "41012", "7"]
    [line] = (line for line in format_notes(table.notes).splitlines() if "codes" in line)
    assert name in line
    assert "data.numeric" in line


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        *((cell, 1) for cell in ("Oct-2015", "October 2015", "Oct-15", "oct2015", "2015-Oct")),
        *((cell, 1) for cell in ("2015-10", "2015/10", "10/2015", "2015m10", "2015年10月")),
        *((cell, 1) for cell in ("2015Q4", "Q4 2015")),
        *((cell, 15) for cell in ("15oct2015", "15OCT15", "15OCT2015:00:00:00", "15/Oct/2015")),
        *((cell, 15) for cell in ("20151015T000000", "20151015", "2015年10月15日")),
    ],
)
def test_dates_in_short_forms(tmp_path, cell, day):
    found = stored(table_with(tmp_path, [cell] * 3))
    assert found["x"][0] == (date(2015, 10, day) - date(1970, 1, 1)).days
    assert found["x.month"][0] == "Oct"
    assert ("x.weekday" in found) == (day > 1)


@pytest.mark.parametrize("cell", ["Marketing 2016", "Junior-15", "2015-13", "1234-05", "MAR1"])
def test_what_only_resembles_a_date(tmp_path, cell):
    assert note_on(tmp_path, [cell] * 3).role == "categorical"


def test_dates_stored_as_whole_numbers(tmp_path):
    columns = {"x": [19700102, 19700131, 19700201], "y": [0, 1, 0]}
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    assert stored(read(tmp_path / "data.parquet"))["x"] == [1, 30, 31]
    assert stored(read(tmp_path / "data.parquet", numeric=["x"]))["x"] == columns["x"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["87.5 kW", "-3kW", "null kW", "", "0"], [87.5, -3, None, None, 0]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["1,200 sq ft", "950 sq ft"], [1200, 950]),
        (["USD 12.50", "USD 3"], [12.5, 3]),
        (["21°C", "-4.5 °C"], [21, -4.5]),
        (["5.5 l/100km", "7 l/100km"], [5.5, 7]),
        (["45 m2", "120 m2", "missing"], [45, 120, None]),
        (["100元", "25元"], [100, 25]),
    ],
)
def test_numbers_that_share_a_unit(tmp_path, cells, values):
    table = table_with(tmp_path, cells)
    assert stored(table)["x"] == values
    assert "data.categorical" in table.notes[0].doubt
    new = write_table(tmp_path / "new.csv", {"x": [cells[1], 8], "k": [0.5, 0.5]})
    assert to_predict(table.schema, new)["x"] == [values[1], 8]


def test_units_with_a_decimal_comma(tmp_path):
    assert stored(read(write(tmp_path, "x;y\n87,5 kW;0\n1.200,25 kW;1\n")))["x"] == [87.5, 1200.25]


@pytest.mark.parametrize("cells", [["3G", "4G", "5G"], ["4th", "5th"], ["Zone 1", "Zone 2"]])
def test_names_with_digits_have_no_unit(tmp_path, cells):
    note = note_on(tmp_path, cells * 10)
    assert (note.role, note.doubt) == ("categorical", "")


def test_a_second_unit_is_never_taken_for_the_first(tmp_path):
    watts = [f"{power} kW" for power in range(40, 70)]
    with pytest.raises(ProxflowError, match=r"line 32.*'90 PS' is not a number in kW"):
        table_with(tmp_path, [*watts, "90 PS"])
    assert "'kW', 'PS'" in note_on(tmp_path, watts + [f"{p} PS" for p in range(20)]).doubt
    views = note_on(tmp_path, [f"{count}k" for count in range(1, 30)] + ["500", "730"])
    assert views.role != "numeric"
    assert "'k'" in views.doubt


def test_a_target_with_a_unit(tmp_path):
    prices = {"x": RNG.normal(size=30), "y": [f"{price} EUR" for price in range(30)]}
    assert stored(read(write_table(tmp_path / "a.csv", prices)))["target"] == list(range(30))
    terms = prices | {"y": ["36 months", "60 months"] * 15}
    assert read(write_table(tmp_path / "b.csv", terms)).labels.names == ("36 months", "60 months")


@pytest.mark.parametrize("sample", [300, 2**20])
def test_mostly_numbers_are_never_quietly_categories(tmp_path, monkeypatch, sample):
    monkeypatch.setattr("proxflow.ingest.delimited.SAMPLE_BYTES", sample)
    note = note_on(tmp_path, [*RNG.normal(size=80), *["n.d.", "<0.1"] * 10])
    assert note.role == "categorical"
    assert "'n.d.', '<0.1'" in note.doubt


@pytest.mark.parametrize(
    ("training", "new", "levels"),
    [
        (["1", "2", "30"], ["1.0", "2.00", "30.0", "4.0"], ["1", "2", "30", "4"]),
        (["1.0", "2.50", "1"], ["1", "2.5"], ["1", "2.5"]),
        (["1", "2", "3+"], ["1.0", "3+"], ["1", "3+"]),
        (["02134", "60614"], ["2134", "2134.0"], ["02134", "02134"]),
        (["2134", "60614"], ["02134"], ["2134"]),
        (["True", "False"], ["TRUE", "false"], ["true", "false"]),
        (["1.1", "1.10"], ["1.10", "1.1"], ["1.10", "1.1"]),
        (["007", "7"], ["007", "7"], ["007", "7"]),
        (["a", ""], ["NA", "None", "", "b"], [None, None, None, "b"]),
        (["a", "NA"], ["NA", "null", ""], ["NA", "NA", "NA"]),
        (["a", "None", ""], ["None", "NA"], ["None", None]),
        (["FR", "NA"], ["NA", ""], ["NA", None]),
    ],
)
def test_a_level_is_known_again_in_another_spelling(tmp_path, training, new, levels):
    table = table_with(tmp_path, training, categorical=["x"])
    path = write_table(tmp_path / "new.csv", {"x": new, "k": [0.5] * len(new)})
    assert to_predict(table.schema, path)["x"] == levels
    assert to_predict(table.schema, tmp_path / "data.csv")["x"] == stored(table)["x"]


def test_only_the_named_features_are_used(tmp_path):
    frame = pd.DataFrame({"a": [1, 2], "b": ["u", "v"], "c": [3, 4], "w": [1, 2], "y": [0, 1]})
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    table = read(path, features=["B", "a"], numeric=["a", "c"], weight="w")
    assert (table.schema.inputs, table.schema.weight) == (("a", "b"), "w")
    assert table.notes[2].reason == "not in data.features"
    for settings, message in (
        ({"features": ["aa"]}, "data.features: .* no column 'aa'. Did you mean 'a'"),
        ({"features": ["a", "y"]}, "both data.target and data.features"),
        ({"features": ["a"], "ignore": ["a"]}, "both data.features and data.ignore"),
    ):
        with pytest.raises(ProxflowError, match=message):
            read(path, **settings)


def test_a_key_that_appears_late_is_no_named_feature(tmp_path):
    lines = '{"a": 1.5, "y": 0}\n' * 60_000 + '{"a": 2, "late": 3, "y": 1}\n'
    assert read(write(tmp_path, lines, "data.jsonl"), features=["a"]).schema.inputs == ("a",)

"""Delta tables, workbooks and ARFF, and the corners of Parquet and Zarr."""

import datetime
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import zarr
from deltalake import DeltaTable, write_deltalake
from read_tables import read, stored, to_predict, write

from proxflow.errors import ProxflowError
from proxflow.pipeline.inputs import survey

ARFF = """% Plots
@RELATION plots
@attribute 'plot width'\tREAL
@attribute\tcount integer % of trees
@attribute soil {1, 2, 'fine sand'}
@attribute sown date "yyyy-MM-dd"
@attribute y {ok,bad}
@DATA
0.5, 1.5, 2, 1970-01-02, ok
% moved
?,2,'fine sand',1970-01-03,bad
{0 2.5, 3 1970-01-04}
"""


def save_delta(folder, **options):
    x = np.random.default_rng(0).permutation(900) / 2
    rows = pa.table({"x": x, "site": ["a b", "c", "d"] * 300, "y": np.zeros(900)})
    write_deltalake(folder, rows, partition_by=["site"], **options)
    return rows.to_pandas()


def save_book(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


@pytest.mark.parametrize("block", [2000, 2**20])
def test_a_delta_table_has_its_latest_rows(tmp_path, block):
    rows = save_delta(folder := tmp_path / "table")
    before = survey((str(folder),), tmp_path).identity
    DeltaTable(folder).update({"y": "1.0"}, predicate="site = 'c'")
    DeltaTable(folder).delete("x < 112.5")
    write_deltalake(
        folder,
        pa.table({"x": [-1.0], "site": ["e"], "y": [0.0], "z": [7.5]}),
        mode="append",
        schema_mode="merge",
    )
    rows = rows[rows.x >= 112.5]
    expected = {(x, site, site == "c", None) for x, site in zip(rows.x, rows.site, strict=True)}
    table = read(folder, block)
    found = stored(table)
    assert len(found["x"]) == 675 + 1
    columns = (found[name] for name in ("x", "site", "target", "z"))
    assert set(zip(*columns, strict=True)) == expected | {(-1, "e", 0, 7.5)}
    assert to_predict(table.schema, folder)["x"] == found["x"]
    assert survey((str(folder),), tmp_path).identity != before


@pytest.mark.parametrize("part", ["**/*.parquet", "*", "site=c"])
def test_files_within_a_delta_table_are_refused(tmp_path, part):
    save_delta(tmp_path)
    with pytest.raises(ProxflowError, match=r"is a Delta table.*Give its folder"):
        read(tmp_path / part)


def test_a_delta_table_whose_files_name_their_columns_otherwise(tmp_path):
    rows = save_delta(tmp_path, configuration={"delta.columnMapping.mode": "name"})
    assert "x" not in pq.read_schema(next(tmp_path.rglob("*.parquet"))).names
    assert sorted(stored(read(tmp_path))["x"]) == sorted(rows.x)


def test_a_damaged_delta_table_says_so(tmp_path):
    save_delta(tmp_path)
    next(tmp_path.glob("site=c/*.parquet")).unlink()
    with pytest.raises(ProxflowError, match="cannot be read as a Delta table"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["book.xlsx", "download"])
def test_a_workbook_is_read_like_its_csv(tmp_path, name):
    day = datetime.date(1970, 3, 2)
    rows = [
        [1 / 3, "007", True, day, 'a, "b"', 1],
        [None, 12, False, day, "c", 2.5],
        [2, 7, True, None, "c", 3],
    ]
    sheets = {
        "About": [["column", "meaning"], ["y", "the yield"]],
        "Data": [
            ["Harvest"],
            [],
            ["x", "code", "b", "day", "c", "y"],
            *rows,
            ["Total", *[None] * 4, 6.5],
        ],
    }
    table = read(book := save_book(tmp_path / name, sheets))
    text = f'x,code,b,day,c,y\n{1 / 3},007,true,{day},"a, ""b""",1\n'
    text += f",12,false,{day},c,2.5\n2,7,true,,c,3\n"
    assert stored(table) == stored(read(write(tmp_path, text)))
    assert to_predict(table.schema, book)["code"] == ["007", "12", "7"]


def test_sheets_that_could_each_be_the_data_need_a_choice(tmp_path):
    sheets = {
        "2023": [["x", "y"], [1.5, 0]],
        "2024": [[], ["x", "y"], [2.5, 1], ["=1/0", 0], ["many", 0]],
    }
    book = save_book(tmp_path / "book.xlsx", sheets)
    with pytest.raises(ProxflowError, match=r"'2023', '2024'.*data\.sheet"):
        read(book)
    assert stored(read(book, sheet=2023))["x"] == [1.5]
    with pytest.raises(ProxflowError, match="sheet '2024', line 5, column 'x': 'many'"):
        read(book, sheet=2024, numeric="x")
    with pytest.raises(ProxflowError, match="cannot be read as a workbook"):
        read(write(tmp_path, book.read_bytes()[:999], "cut.xlsx"))


@pytest.mark.parametrize("block", [20, 2**20])
@pytest.mark.parametrize(("name", "end"), [("a.arff", "\n"), ("a.txt", "\r\n")])
def test_arff(tmp_path, name, end, block):
    table = read(path := write(tmp_path, ARFF.replace("\n", end), name), block)
    features = {
        "plot width": [0.5, None, 2.5],
        "count": [1.5, 2, 0],
        "soil": ["2", "fine sand", "1"],
        "sown": [1, 2, 3],
    }
    assert (features | {"target": ["ok", "bad", "ok"]}).items() <= stored(table).items()
    assert features.items() <= to_predict(table.schema, path).items()


def test_a_nominal_attribute_of_digits_is_categorical(tmp_path):
    text = "@relation r\n@attribute c {1,2}\n@attribute y real\n@data\n1,0.5\n2,1\n"
    assert read(write(tmp_path, text, "a.arff")).schema.categorical == ("c",)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("1,1,2", "not valid ARFF"), ("1,1,clay,?,ok", "clay"), ("inf,1,2,?,ok", "infinite")],
)
def test_a_bad_arff_line_is_named(tmp_path, line, cause):
    with pytest.raises(ProxflowError, match=f"a.arff, line 13.*{cause}"):
        read(write(tmp_path, ARFF + line, "a.arff"))


@pytest.mark.parametrize(
    ("module", "extra", "name"),
    [
        ("arff", "arff", "a.arff"),
        ("python_calamine", "excel", "a.xlsx"),
        ("deltalake", "delta", ""),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, extra, name):
    (tmp_path / "_delta_log").mkdir()
    write(tmp_path, "text", name or "_delta_log/0.json")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ProxflowError, match=rf"pip install 'proxflow\[{extra}\]'"):
        read(tmp_path / name)


def test_sparks_dates_beyond_the_range_of_nanoseconds(tmp_path):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 1, 1)]
    rows, path = pa.table({"t": days, "y": [0, 1]}), tmp_path / "a.parquet"
    pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert stored(read(path))["t"] == [(day - datetime.datetime(1970, 1, 1)).days for day in days]


def test_a_pandas_category_of_numbers_stays_one(tmp_path):
    frame = pd.DataFrame({"c": pd.Categorical([30, 10, 30]), "x": [30, 10, 30], "y": [0, 1, 0]})
    frame.to_parquet(tmp_path / "a.parquet")
    found = stored(read(tmp_path / "a.parquet"))
    assert (found["c"], found["x"]) == (["30", "10", "30"], [30, 10, 30])


@pytest.mark.parametrize("version", [2, 3])
def test_big_endian_zarr(tmp_path, version):
    x, y = np.array([[1.5, 2], [3, 4]], ">f4"), np.array([0, 1], ">i4")
    zarr.save_group(str(tmp_path / "a.zarr"), X=x, y=y, zarr_format=version)
    assert stored(read(tmp_path / "a.zarr")) == {"x0": [1.5, 3], "x1": [2, 4], "target": [0, 1]}

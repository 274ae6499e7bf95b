import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from proxflow.spreadsheet import csv_bytes, write_csv


def cells(table, **options):
    text = csv_bytes(table, **options).to_pybytes().decode()
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("text", ["=cmd()", "+A1", "-1+A1", "@SUM(A1)", "\t=1", "\r=1", " =1", "-"])
def test_formulas_become_text_in_cells_and_names(text):
    assert cells(pa.table({text: [text, "plain"]})) == [[f"'{text}"], [f"'{text}"], ["plain"]]


@pytest.mark.parametrize(
    "text", ["-1", "+1", "-0.5", "-1e-3", "-1,5", "city=Paris", "<script>", 'a,"b"\nc', "é", "007"]
)
def test_numbers_and_other_text_are_unchanged(text):
    assert cells(pa.table({text: [text, "=x"]})) == [[text], [text], ["'=x"]]


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int32(), pa.utf8())]
)
def test_every_kind_of_text_column_is_covered(kind):
    table = pa.table({"text": pa.array(["=1", None], kind), "number": [-1, 2]})
    assert cells(table, header=False) == [["'=1", "-1"], ["", "2"]]


def test_files_have_a_plain_header_every_digit_and_empty_cells_for_nan(tmp_path):
    write_csv(tmp_path / "out.csv", {"a": np.array([0.1 + 0.2, np.nan]), "b": [True, None]})
    assert (tmp_path / "out.csv").read_text() == "a,b\n0.30000000000000004,true\n,\n"

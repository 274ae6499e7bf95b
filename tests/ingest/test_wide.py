"""A wide table takes its own route, which must give what the ordinary one does."""

import csv

import numpy as np
import pandas as pd
import pytest
from read_tables import read, stored, to_predict, write

from proxflow.data.store import load_record, save_record
from proxflow.data.table import Table
from proxflow.errors import ProxflowError
from proxflow.ingest.limits import WIDE

ROWS = 24


def frame(columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(-20, 20, (ROWS, columns)) / 4).add_prefix("g")
    table.iloc[3, 5] = np.nan
    others = {
        "sample": [f"S{i}" for i in range(ROWS)],
        "site": ["north", 'the "old", south', None] * 8,
        "code": ["007", "012"] * 12,
        "treated": [True, False] * 12,
        "seen": ["2024-01-02", "2024-03-04"] * 12,
        "batch": [2**60 + 1, 2**60 + 3] * 12,
        "y": rng.normal(size=ROWS),
    }
    for name, values in others.items():
        table.insert(columns // 2, name, values)
    return table


SAVE = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "b.csv": lambda table, path: table.drop(columns="site").to_csv(
        path, sep=";", decimal=",", na_rep="NA"
    ),
    "c.tsv": lambda table, path: table.to_csv(
        path, sep="\t", quoting=csv.QUOTE_ALL, lineterminator="\r\n"
    ),
    "quoted.csv": lambda table, path: table.drop(columns="site").to_csv(
        path, quoting=csv.QUOTE_NONNUMERIC
    ),
    "d.parquet": lambda table, path: table.to_parquet(path, row_group_size=20),
}


@pytest.mark.parametrize("name", SAVE)
def test_both_routes_agree(tmp_path, monkeypatch, name):
    SAVE[name](frame(1100), path := tmp_path / name)
    settings = {"ignore": "g7", "categorical": ("g8", "batch"), "missing": "-5"}
    narrow = read(path, **settings)
    expected, predicted = stored(narrow), to_predict(narrow.schema, path)
    for module in ("wide", "delimited", "parquet", "header"):
        monkeypatch.setattr(f"proxflow.ingest.{module}.WIDE", 1000)
    wide = read(path, 30_000, **settings)
    assert (wide.schema, list(wide.notes)) == (narrow.schema, list(narrow.notes))
    assert stored(wide) == expected
    assert to_predict(wide.schema, path) == predicted


def text_of(cells):
    names = ["y", *(f"g{j}" for j in range(1, cells.shape[1]))]
    return "".join(",".join(row) + "\n" for row in [names, *cells.tolist()])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("high", ", column 'g1000': 'high' is not a number"),
        ("1,2", ": expected 2000 cells"),
        ('"1', ": a quote"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, cell, message):
    cells = np.full((ROWS, WIDE), "1.5", object)
    cells[20, 1000] = cell
    with pytest.raises(ProxflowError, match=f"line 22{message}"):
        read(write(tmp_path, text_of(cells)))


def test_plain_columns_have_a_note_without_storing_one(tmp_path):
    table = read(write(tmp_path, text_of(np.full((ROWS, WIDE), "1.5"))))
    save_record(tmp_path, "table", table)
    loaded = load_record(tmp_path, "table", Table)
    assert (loaded.schema, loaded.notes) == (table.schema, table.notes)
    assert [note.role for note in loaded.notes] == ["target"] + ["numeric"] * (WIDE - 1)
    assert len(loaded.notes.particular) < WIDE / 2 + 1

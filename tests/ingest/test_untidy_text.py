"""Delimited files with padding, escapes, comments, footers and totals."""

import csv
import io
import random

import numpy as np
import pytest
from read_tables import read, stored, to_predict, write

from proxflow.errors import ProxflowError

RNG = np.random.default_rng(0)
BRANCH = RNG.choice(["east", "north", "south"], 60).tolist()
STAFF, SALES = RNG.uniform(1, 9, 60).round(1).tolist(), RNG.uniform(30, 60, 60).round(1).tolist()
ROWS = list(zip(BRANCH, STAFF, SALES, strict=True))
CLEAN = {"branch": BRANCH, "staff": STAFF, "target": SALES}
HEADER = "branch,staff,y\n"
LINES = [f"{branch},{staff},{sales}\n" for branch, staff, sales in ROWS]
BODY = "".join(LINES)
SUMS = f"{sum(STAFF):.1f},{sum(SALES):.1f}"
blocks = pytest.mark.parametrize("block", [200, 2**20])


@pytest.fixture(autouse=True)
def short_tail(monkeypatch):
    """So that these small files have a middle."""
    monkeypatch.setattr("proxflow.ingest.footers._TAIL_BYTES", 300)


@blocks
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("  branch   staff       y\n", "{:>8}{:8}{:8}\n"),
        ("branch  staff   y       \r\n", "{:8}{:<8}{:<8}\r\n"),
        ("branch  staff  y\n", "{}  {}  {}\n"),
        ('"branch"   "staff"\t"y"\n', '"{}" {:6}\t{}\n'),
        ("Sales of the year\n\nbranch  staff  y\n------  -----  ----\n", "{:6}{:6}{:6}\n"),
        ("# by branch\n# branch staff y\n", "{} {:6} {}\n"),
    ],
)
def test_columns_aligned_with_spaces(tmp_path, block, header, row):
    text = header + "".join(row.format(*cells) for cells in ROWS) + "\n(60 rows affected)\n"
    assert stored(read(write(tmp_path, text, "data.txt"), block)) == CLEAN


@pytest.mark.parametrize("settings", [{"columns": ("y", "x", "car")}, {"target": "column_1"}])
def test_spaces_and_tabs_with_quoted_names_and_no_header(tmp_path, settings):
    text = '18.0   8\t"ford  torino, gt"\n 9.5  12\t"vw rabbit"\n' * 3
    found = stored(read(write(tmp_path, text, "cars.data"), **settings))
    assert sorted(found.values(), key=str) == [
        ["ford  torino, gt", "vw rabbit"] * 3,
        [18, 9.5] * 3,
        [8, 12] * 3,
    ]


@pytest.mark.parametrize(("quote", "settings"), [("", {}), ("'", {"quote": "'"})])
def test_aligned_names_with_a_space_in_them(tmp_path, quote, settings):
    text = (
        "city        'unit price'  y\n" + "'New York'        1.5  0\nOslo             12.5  1\n" * 3
    )
    found = stored(read(write(tmp_path, text.replace("'", quote)), **settings))
    assert (found["city"], found["unit price"]) == (["New York", "Oslo"] * 3, [1.5, 12.5] * 3)


@pytest.mark.parametrize("delimiter", " \t")
def test_two_delimiters_are_an_empty_cell_unless_they_are_padding(tmp_path, delimiter):
    gap = "a b y\n1 2 0\n3  1\n5 6 0\n".replace(" ", delimiter)
    assert stored(read(write(tmp_path, gap)))["b"] == [2, None, 6]
    padded = "a b y\n1 2 0\n3  4 1\n5 6 0\n".replace(" ", delimiter)
    assert stored(read(write(tmp_path, padded)))["b"] == [2, 4, 6]


def as_spark_writes(cell, delimiter):
    if not set(cell) & {'"', "\n", delimiter}:
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'


@pytest.mark.parametrize("seed", range(12))
def test_backslashes_before_quotes(tmp_path, seed):
    rng = random.Random(seed)
    delimiter = rng.choice(",;\t")
    pieces = ["a", "é", '"', '""', "\n", ",", "\\d", '\\"', " b"]
    body = ["w" + "".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(40)]
    lines = (f"{as_spark_writes(b, delimiter)}{delimiter}{i % 2}\n" for i, b in enumerate(body))
    spark = write(tmp_path, f"t{delimiter}y\n" + "".join(lines))
    standard = io.StringIO()
    csv.writer(standard, delimiter=delimiter).writerows([("t", "y"), *((b, 1) for b in body)])
    for block in (rng.randrange(1, 99), 2**20):
        assert stored(read(spark, block, text="t"))["t"] == body
        assert stored(read(spark, block, text="t", escape="\\"))["t"] == body
        assert (
            stored(read(write(tmp_path, standard.getvalue(), "b.csv"), block, text="t"))["t"]
            == body
        )


def test_an_escape_that_first_occurs_below_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.ingest.streams.SAMPLE_BYTES", 50)
    text = "t,y\n" + "plain words,0\n" * 40 + '"so \\"quiet\\", they say",1\n'
    assert stored(read(write(tmp_path, text), text="t"))["t"][-1] == 'so "quiet", they say'
    with pytest.raises(ProxflowError, match=r"line 42.*data\.escape"):
        read(write(tmp_path, text), text="t", escape="none")


def test_backslashes_before_delimiters(tmp_path):
    hive = write(tmp_path, "t,x,y\nred\\, ripe,\\N,0\nplain,2,1\nC:\\dir,3,1\n")
    found = stored(read(hive, text="t"))
    assert (found["t"], found["x"]) == (["red, ripe", "plain", "C:\\dir"], [None, 2, 3])
    folders = write(tmp_path, 't,y\n"C:\\a\\",0\nD:\\,1\n')
    assert stored(read(folders, text="t"))["t"] == ["C:\\a\\", "D:\\"]


@blocks
@pytest.mark.parametrize(
    "text",
    [
        "# export\n# columns: branch, staff, y\n" + HEADER + BODY,
        "#columns:,staff,y\n" + "# a, note\n" * 80 + HEADER + BODY,
        "# " + HEADER + BODY,
        "% export\n"
        + HEADER
        + "".join(LINES[:30])
        + "% moved, twice, today\n"
        + "".join(LINES[30:]),
        HEADER + "".join(LINES[:30]) + "# sensor swapped\n" + "".join(LINES[30:]) + "# end",
        HEADER + BODY + "\n(60 rows exported)\n",
        HEADER + BODY + "60 rows selected.",
        HEADER + BODY + ",,\nSource: the sales office,,\nFigures are provisional,,\n",
        HEADER
        + BODY
        + '\n"Made by the office, in May"\nAll rights reserved, and more, and more, too\n',
        HEADER + BODY + f"Total,{SUMS}\n",
        HEADER + BODY + f"\nYhteensä,{SUMS}\n\nSource: us\n",
        HEADER + BODY + f",{SUMS}",
        HEADER + BODY + f'Grand Total,,"{sum(SALES):,.0f}"\nAverage,{np.mean(STAFF):.2f},45\n',
        HEADER + f"All branches,{SUMS}\n" + BODY,
        (HEADER + BODY + f"Summe,{SUMS}\n").replace(",", ";").replace(".", ",").replace("\n", "\r"),
        "Report\n# columns: branch, staff, y\n" + HEADER + "# name, people, euros\n" + BODY,
        "```csv\n" + HEADER + BODY + "```\n",
        HEADER + BODY + "\nRecords,60\n* estimated\n",
        HEADER + BODY + "Figures from the sales office,,\n",
        HEADER + BODY + f"---,---,---\nAll,{np.mean(STAFF):.1f},{sum(SALES):.1f}\n",
        HEADER + BODY + f"Mean,{np.mean(STAFF):.1f},{np.mean(SALES):.1f}\n",
    ],
    ids=range(21),
)
def test_comments_footers_and_totals_are_no_rows(tmp_path, block, text):
    table = read(path := write(tmp_path, text), block)
    assert (stored(table), table.rows_dropped) == (CLEAN, 0)
    assert to_predict(table.schema, path) == {"branch": BRANCH, "staff": STAFF}


def test_a_skipped_line_is_named(tmp_path, caplog):
    read(write(tmp_path, HEADER + BODY + f"Total,{SUMS}\n\n(60 rows)\n"))
    assert "line 62: skipped a summary" in caplog.text
    assert "line 64: skipped a footer" in caplog.text


def test_a_total_of_more_rows_than_the_sample_has(tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.ingest.delimited.SAMPLE_BYTES", 200)
    text = HEADER + BODY * 9 + f"Total,{9 * sum(STAFF):.1f},{9 * sum(SALES):.1f}\n"
    assert stored(read(write(tmp_path, text), 500))["target"] == SALES * 9


@pytest.mark.parametrize(
    "last", ["Total,4.5,41.5", "Average,1.5,31.5", "#1,4.5,41.5", "west,90,900"]
)
def test_a_row_that_only_resembles_one_of_those_is_kept(tmp_path, last):
    found = stored(read(write(tmp_path, HEADER + BODY + last)))
    assert found["branch"] == [*BRANCH, last.split(",")[0]]


def test_rows_and_cells_may_start_with_a_comment_mark(tmp_path):
    text = '#tag,t,y\n#fun,"a\n# b",0\n#sad,c,1\n'
    expected = {"#tag": ["#fun", "#sad"], "t": ["a\n# b", "c"], "target": [0, 1]}
    assert stored(read(write(tmp_path, text), text="t")) == expected
    headerless = write(tmp_path, "#fun,0\n#sad,1\nplain,1\n")
    assert stored(read(headerless, columns=("c", "y")))["c"] == ["#fun", "#sad", "plain"]


@pytest.mark.parametrize("last", ["east,4.5", "east", "eas", "\neast,4.5\n"])
def test_a_last_row_that_was_cut_short_is_no_footer(tmp_path, last):
    with pytest.raises(ProxflowError, match=r"line 6[23]: expected 3 cells"):
        read(write(tmp_path, HEADER + BODY + last))


@pytest.mark.parametrize("label", ["Subtotal", "{} Total"])
def test_subtotals_are_refused_by_line(tmp_path, label):
    text = HEADER
    for branch in ("east", "north", "south"):
        rows = [row for row in ROWS if row[0] == branch]
        staff, sales = np.sum([row[1:] for row in rows], axis=0).round(1)
        text += "".join(
            f"{b},{n},{s}\n" for b, n, s in [*rows, (label.format(branch), staff, sales)]
        )
    with pytest.raises(ProxflowError, match=r"line 64: .* looks like a total"):
        read(write(tmp_path, text))


def test_a_row_that_was_commented_out_is_told_from_a_missing_value(tmp_path):
    found = stored(read(write(tmp_path, "x,y\n1.5,0\n#2.5,1\n#N/A,1\n3.5,0\n4.5,1\n")))
    assert found["x"] == [1.5, None, 3.5, 4.5]


@pytest.mark.parametrize("delimiter", [",", "   "])
def test_a_last_row_of_missing_values_is_no_footer(tmp_path, delimiter):
    text = "a,b,y\n" + "1.5,2,0\n" * 5 + "\nNA,NA,1\n"
    assert stored(read(write(tmp_path, text.replace(",", delimiter))))["a"] == [1.5] * 5 + [None]

import bz2
import csv
import gzip
import io
import lzma
import random

import pytest
from read_tables import read, stored, to_predict, write

from proxflow.errors import ProxflowError
from proxflow.ingest.quotes import Quoting

CLEAN = {"x": [1.5, 1200.0, None], "c": ["a", "b", "a"], "target": [0.0, 1.0, 0.0]}


@pytest.mark.parametrize(
    "text",
    [
        "x,c,y\n1.5,a,0\n1200,b,1\n,a,0",
        "\ufeffsep=;\r\nx;c;y\r\n1,5;a;0\r\n1.200,0;b;1\r\nNA;a;0\r\n",
        "Sales, by month\n\nx|c|Y\r\n1.5|a|0\n\n1200|b|1\n?|a|0\n",
        'Report,,\n,,\nx,c,y\n1.5,a,0\n,,\n"$1,200.00",b,1\nnull,a,0\n,,\n',
        " x \t c \t y \r 1.5 \t a \t 0\r1 200\tb\t1\r n/a \ta\t0\r",
        "x,c,y\n1.5,a,0,\n1200,b,1,\n,a,0,\n",
        "x,c,y,\n1.5,a,0\n1200,b,1\n,a,0\n",
        "x c y\nr1 1.5 a 0\nr2 1200 b 1\nr3 NA a 0\n",
        ",x,c,y\n0,1.5,a,0\n1,1200,b,1\n2,,a,0\n",
    ],
)
def test_an_ordinary_file_equals_its_clean_twin(tmp_path, text):
    assert stored(read(write(tmp_path, text))) == CLEAN


@pytest.mark.parametrize("seed", range(40))
def test_dialect_and_block_size_change_nothing(tmp_path, seed):
    rng = random.Random(seed)
    delimiter, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    mark = "." if delimiter == "," else rng.choice(".,")
    pieces = ["a", "é", '"', '""', "\n", "\r\n", ",", ";", "\t", "|", " "]
    x = [rng.randrange(-9999, 9999) / 4 for _ in range(60)]
    body = ["".join(rng.choices(pieces, k=rng.randrange(9))) for _ in x]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]) if end == "\r\n" else csv.QUOTE_ALL
    rows = [
        (str(v).replace(".", mark), b, i % 2) for i, (v, b) in enumerate(zip(x, body, strict=True))
    ]
    csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows(
        [("x", "body", "y"), *rows]
    )
    suffix, pack = rng.choice(
        [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
    )
    encoding = rng.choice(["utf-8", "latin-1", "utf-16"])
    path = write(tmp_path, pack(text.getvalue().encode(encoding)), f"data.csv{suffix}")
    for block in (rng.randrange(1, 200), 2**20):
        found = stored(read(path, block, text=("body",), encoding=encoding))
        assert found == {"x": x, "body": body, "target": [0, 1] * 30}


def test_blocks_end_where_the_standard_parser_ends_a_record(monkeypatch):
    monkeypatch.setattr("proxflow.ingest.quotes._FIRST_WINDOW", 3)
    rng, quoting = random.Random(0), Quoting(",", '"', b"\n")
    for _ in range(1500):
        text = "".join(rng.choices('a"",\n', k=rng.randrange(60)))
        stream = io.StringIO(text + "end", newline="")
        ends = [stream.tell() for _ in csv.reader(stream)]
        assert quoting.after_last_record(text.encode()) == max([0, *ends[:-1]]), text


@pytest.mark.parametrize("block", [8, 2**20])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("approx 12,1,a\n", "line 33, column 'x': 'approx 12' is not a number"),
        ("inf,1,a\n", "line 33, column 'x'.*infinite"),
        ("1,1\n", "line 33: expected 3 cells and found 2"),
        ('1,1,"a\n2,0,b\n', "line 33: a quote"),
        ('1,1,"a\n2,0,"b"\n3,1,c\n', "line 33: a quote"),
        ('1,1,"a', "line 33: a quote"),
        ("1,1,\xe9\n", "line 33.*data.encoding"),
    ],
)
def test_a_bad_row_is_named(tmp_path, block, rows, message):
    text = 'x,y,c\n1,0,"a\nb"\n' + "2,1,a\n" * 29 + rows
    with pytest.raises(ProxflowError, match=f"data.csv, {message}"):
        read(write(tmp_path, text.encode("latin-1")), block)


def test_a_truncated_gzip_is_refused(tmp_path):
    packed = gzip.compress(("x,y\n" + "".join(f"{i},1\n" for i in range(9000))).encode())
    with pytest.raises(ProxflowError, match=r"data.csv.gz is truncated"):
        read(write(tmp_path, packed[:-2000], "data.csv.gz"))


def test_stray_quotes_in_a_tsv_lose_no_row(tmp_path):
    lines = ['"so he said', 'and "more" too', 'then 5" more']
    path = write(tmp_path, "".join(f"ham\t{line}\n" for line in lines), "messages")
    assert stored(read(path, columns=("y", "m"), text=("m",)))["m"] == lines


def test_an_ambiguous_mark_needs_the_key(tmp_path):
    path = write(tmp_path, "x;y\n1,234;0\n12;1\n")
    with pytest.raises(ProxflowError, match=r"line 2, column 'x'.*data.decimal"):
        read(path)
    assert stored(read(path, decimal="."))["x"] == [1234, 12]


def test_a_very_long_cell_is_read_and_one_past_the_limit_is_refused(tmp_path, monkeypatch):
    body = "word " * 600_000
    path = write(tmp_path, f"y,body\n0,{body}\n1,short one\n")
    assert stored(read(path))["body"] == [body, "short one"]
    monkeypatch.setattr("proxflow.ingest.streams.MAX_ROW_BYTES", 2**20)
    with pytest.raises(ProxflowError, match="line 2: the row is longer than the limit"):
        read(path)


@pytest.mark.parametrize("text", ["C;X\na;1,5\n;\n", "1.5,a\n,\n", "y\tc\tx\n\ta\t1.5\n1\t\t\n"])
def test_prediction_reads_any_layout_and_keeps_every_row(tmp_path, text):
    schema = read(write(tmp_path, "x,c,y\n1,a,0\n2,b,1\n")).schema
    found = to_predict(schema, write(tmp_path, text, "new.csv"))
    assert found == {"x": [1.5, None], "c": ["a", None]}
    with pytest.raises(ProxflowError, match=r"new.csv has no column 'x'"):
        to_predict(schema, write(tmp_path, "z,c\n1,a\n", "new.csv"))


@pytest.mark.parametrize("rows", ["ham,1.5\nham,2\n", "ham,see you at the station\nham,ok\n"])
def test_a_first_row_of_data_is_not_taken_for_the_header(tmp_path, rows):
    with pytest.raises(ProxflowError, match=r"line 1.*\n.*data\.columns"):
        read(write(tmp_path, rows), target="ham")
    assert len(stored(read(write(tmp_path, "ham,c\nham,a\nspam,b\n"), target="ham"))["c"]) == 2


@pytest.mark.parametrize("block", [9, 2**20])
def test_files_that_were_joined_lose_their_later_headers(tmp_path, block):
    joined = '\ufeff"c","y"\na,no\n' + '\ufeff"c","y"\nc,yes\n'
    assert stored(read(write(tmp_path, joined), block)) == {
        "c": ["a", "c"],
        "target": ["no", "yes"],
    }
    with pytest.raises(ProxflowError, match="line 4, column 'x'"):
        read(write(tmp_path, "x,y\n1,0\nx,y\nbad,1\n"), block, numeric=("x",))
    unnamed = write(tmp_path, "0,1\n0,1\n1,0\n,\n")
    assert stored(read(unnamed, block, target="1"))["0"] == [0, 1]


def test_lines_of_a_lone_column_may_hold_delimiters(tmp_path):
    schema = read(write(tmp_path, "y,body\n0,a b\n1,c d\n"), text=("body",)).schema
    lines = ["call me", "yes, at noon", "win a prize today"]
    settings = {"columns": ("y", "body")}
    assert to_predict(schema, write(tmp_path, "\n".join(lines)), **settings) == {"body": lines}


def test_a_model_of_a_headerless_file_reads_a_header_that_names_its_columns(tmp_path):
    settings = {"columns": ("y", "c")}
    table = read(write(tmp_path, "0,a\n1,b\n0,a\n"), **settings)
    new = tmp_path / "new.csv"
    new.write_text("c,id\nb,17\na,18\n")
    assert to_predict(table.schema, str(new), **settings) == {"c": ["b", "a"]}

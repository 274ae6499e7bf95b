import datetime
import decimal
import functools
import http.server
import random
import threading
from contextlib import suppress

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import zarr
from read_tables import Inline, read, stored, to_predict, values, write
from sklearn.datasets import dump_svmlight_file

from proxflow.config import DataConfig
from proxflow.data.chunks import MemorySink
from proxflow.data.table import Schema
from proxflow.errors import ProxflowError
from proxflow.ingest import Partition, frame_rows, ingest_frame, ingest_partitions, list_sources
from proxflow.ingest.streams import text_blocks

X, Y = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50.0) % 2
MATRIX = {**{f"x{j}": X[:, j].tolist() for j in range(3)}, "target": Y.tolist()}


def in_memory(x, y, block=2**20, **arrays):
    return ingest_frame(x, y, DataConfig(), MemorySink(), Inline(block), **arrays)


@pytest.mark.parametrize("late", ['"2024-01-02"', "123456789012345678901", "1.5", "true"])
def test_json_values_past_the_sample_stay_as_written(tmp_path, monkeypatch, late):
    monkeypatch.setattr("proxflow.ingest.streams.SAMPLE_BYTES", 50)
    text = '{"c":null,"y":0}\n' * 20 + f'{{"c":{late},"y":1}}\n'
    table = read(write(tmp_path, text, "data.jsonl"), categorical="c")
    assert stored(table)["c"][-1] == late.strip('"')


@pytest.mark.parametrize("block", [20, 2**20])
def test_json_with_absent_late_and_mixed_keys(tmp_path, monkeypatch, block):
    monkeypatch.setattr("proxflow.ingest.streams.SAMPLE_BYTES", 50)
    text = '{"x":1,"y":0,"l":[[1]]}\n{"y":1}\n\n' * 4 + '{"x":"2.5","y":1,"c":"late"}\n'
    table = read(write(tmp_path, text, "data.jsonl"), block)
    assert stored(table) == {
        "x": [1, None] * 4 + [2.5],
        "c": [None] * 8 + ["late"],
        "target": [0, 1] * 4 + [1],
    }
    assert to_predict(table.schema, write(tmp_path, "{}\n", "new.jsonl")) == {
        "x": [None],
        "c": [None],
    }
    with pytest.raises(ProxflowError, match="line 14: this is not valid JSON"):
        read(write(tmp_path, text + '{"x":', "data.jsonl"), block)


@pytest.mark.parametrize("block", [8, 2**20])
def test_partitioned_parquet(tmp_path, block):
    columns = {
        "d": [decimal.Decimal("0.10"), None] * 4,
        "b": [True, None] * 4,
        "c": pa.array(["7", "8"] * 4).dictionary_encode(),
        "t": [datetime.datetime(1970, 1, 2), None] * 4,
        "y": [0, 1] * 4,
        "city": ["a b"] * 6 + ["c"] * 2,
    }
    pq.write_to_dataset(pa.table(columns), tmp_path, ["city"])
    (tmp_path / "_SUCCESS").touch()
    expected = {"d": [0.1, None] * 4, "b": [1, None] * 4, "c": ["7", "8"] * 4, "t": [1, None] * 4}
    assert (expected | {"city": columns["city"]}).items() <= stored(read(tmp_path, block)).items()


@pytest.mark.parametrize("name", ["part.csv", "part.jsonl", "part.parquet", "bare.csv"])
def test_folders_become_columns_in_every_table_format(tmp_path, name):
    save = {
        "part.csv": lambda frame, path: frame.to_csv(path, index=False),
        "part.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
        "part.parquet": pd.DataFrame.to_parquet,
        "bare.csv": lambda frame, path: frame.to_csv(path, index=False, header=False),
    }[name]
    for site, year in (("north", 2023), ("south", 2024)):
        (folder := tmp_path / f"site={site}" / f"year={year}").mkdir(parents=True)
        save(pd.DataFrame({"x": [1.5, 2], "y": [0, 1]}), folder / name)
    settings = {"columns": ("x", "y")} if name == "bare.csv" else {}
    table = read(tmp_path, **settings)
    features = {
        "x": [1.5, 2] * 2,
        "year": [2023, 2023, 2024, 2024],
        "site": ["north", "north", "south", "south"],
    }
    assert stored(table) == features | {"target": [0, 1] * 2}
    assert to_predict(table.schema, tmp_path, **settings) == features
    by_site = read(tmp_path, ignore=("x", "year"), **settings).schema
    assert to_predict(by_site, tmp_path, **settings) == {"site": features["site"]}


def test_a_huge_row_group_is_cut_to_the_budget(tmp_path):
    pq.write_table(pa.table(MATRIX), tmp_path / "data.parquet")
    table = read(tmp_path / "data.parquet", 100, target="target")
    assert max(chunk.rows for chunk in table.chunks) < 10
    assert stored(table) == MATRIX


def test_saved_and_in_memory_arrays_agree(tmp_path):
    np.savez(tmp_path / "rows.npz", X=X, y=Y)
    np.savez_compressed(tmp_path / "columns.npz", X=np.asfortranarray(X), y=Y)
    zarr.save_group(str(tmp_path / "data.zarr"), X=X, y=Y)
    for name in ("rows.npz", "columns.npz", "data.zarr"):
        table = read(tmp_path / name, 100, target=None)
        assert stored(table) == MATRIX
        assert to_predict(table.schema, tmp_path / name)["x2"] == MATRIX["x2"]
    for x in (X, X.tolist(), pd.DataFrame(X), X.astype(object)):
        assert stored(in_memory(x, Y, 100)) == MATRIX
    loaders = [functools.partial(Partition, X[rows], Y[rows]) for rows in (slice(9), slice(9, 50))]
    assert stored(ingest_partitions(loaders, DataConfig(), MemorySink(), Inline())) == MATRIX


def test_a_frame_is_typed_like_its_file(tmp_path):
    frame = pd.DataFrame({"x": [1.5, None, 3], "c": ["a", None, "b"], "b": [True, False, True]})
    frame.assign(y=["p", "q", "p"]).to_csv(tmp_path / "data.csv", index=False)
    expected = stored(read(tmp_path / "data.csv"))
    table = in_memory(frame, ["p", "q", "p"], sample_weight=[1, 2, 3])
    assert stored(table) == expected | {"weight": [1, 2, 3]}
    del expected["target"]
    for new in (frame[["b", "c", "x"]], pa.table(frame), frame.to_numpy()):
        assert values(table.schema, [frame_rows(table.schema, new)]) == expected


def test_gaps_and_odd_types_in_memory():
    def typed(X, **roles):
        return stored(ingest_frame(X, [0, 1, 0], DataConfig(**roles), MemorySink(), Inline()))

    frame = pd.DataFrame({"a": ["u", 7.0, np.nan], "b": ["u", 7, pd.NA]})
    found = typed(frame.assign(c=pd.cut([1, 9, 0], [0, 5, 9])), categorical="c")
    assert found["a"] == found["b"] == ["u", "7", None]
    assert found["c"] == ["(0, 5]", "(5, 9]", None]
    assert typed(np.ma.masked_equal([[1], [-9], [2]], -9))["x0"] == [1, None, 2]
    raw = pa.array([b"\xff"] * 3)
    blobs = {"a": raw.dictionary_encode(), "b": raw.cast(pa.binary_view()), "x": [1, 2, 3]}
    assert set(typed(pa.table(blobs))) == {"x", "target"}


def test_offsets_that_training_was_given_are_needed_again():
    X, offset = np.eye(2), [0.5, 1]
    table = in_memory(X, [0, 1], offset=offset)
    assert frame_rows(table.schema, X, offset=offset).offset.tolist() == offset
    with pytest.raises(ProxflowError, match="Pass `offset`"):
        frame_rows(table.schema, X)


def test_sparse_rows_from_scikit_learn_and_from_memory(tmp_path):
    x = scipy.sparse.csr_matrix(np.round(X, 2) * (X > 0))
    expected = [{j: v for j, v in enumerate(row) if v} for row in x.toarray()]
    dump_svmlight_file(x, Y, str(tmp_path / "data"), comment="a:b", query_id=np.arange(50) // 25)
    found = stored(read(tmp_path / "data", 64, target=None, group="qid"))
    assert found["sparse"] == [pytest.approx(row, rel=1e-15) for row in expected]
    assert found["group"] == ["0"] * 25 + ["1"] * 25
    assert stored(in_memory(x, Y, 100))["sparse"] == expected


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("2:1 1:1 2:3", "twice"),
        ("1:x", "finite"),
        ("1:", "finite"),
        ("-1:2", "index:value"),
        ("9" * 30 + ":1", "limit"),
    ],
)
def test_a_bad_libsvm_line_is_named(tmp_path, entries, message):
    with pytest.raises(ProxflowError, match=f"line 3.*{message}"):
        read(write(tmp_path, f"# note\n1 1:1\r\n0 {entries}\n", "data.svm"))


@pytest.mark.parametrize("rounds", [80, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "valid"),
    [
        ("data.csv", b'x,c,t,y\n1.5,"a\nb",2024-01-02,0\n"1,200.5",b,3 Jan 2024,1\n,c,,1\n'),
        ("data.svm", b"+1 qid:3 1:0.5 7:1 # note\n-1 2:1e3\n0\n"),
        ("data.jsonl", b'{"x":1.5,"c":"a","y":0}\n{"x":2,"l":[1],"y":1}\n{"c":"b","y":1}\n'),
    ],
    ids=["csv", "libsvm", "jsonl"],
)
def test_damaged_files_are_read_alike_or_refused(tmp_path, name, valid, rounds):
    rng = random.Random(0)
    for _ in range(rounds):
        data = bytearray(valid)
        for _ in range(rng.randrange(1, 5)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.randrange(4)] = rng.choices(
                valid + b"\r\t;\0\xff", k=rng.randrange(3)
            )
        path, results = write(tmp_path, bytes(data), name), []
        for block in (9, 2**20):
            results.append(None)
            with suppress(ProxflowError):
                results[-1] = stored(read(path, block))
        assert results[0] == results[1], data


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("a.csv", "x,y\n", "no rows"), ("a.jsonl", "", "is empty"), ("a.json", "[\n{}]", "array")],
)
def test_a_file_with_no_rows_to_read_says_why(tmp_path, name, text, cause):
    with pytest.raises(ProxflowError, match=cause):
        read(write(tmp_path, text, name))


def test_a_glob_in_an_object_store(tmp_path):
    for number in (1, 2):
        with fsspec.open(
            f"memory://{tmp_path.name}/{number}.csv.gz", "wt", compression="gzip"
        ) as file:
            file.write(f"x,y\n{number},0\n")
    assert stored(read(f"memory://{tmp_path.name}/*.gz"))["x"] == [1, 2]


def test_a_url_is_sent_as_written_and_its_secrets_are_not_shown(tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    write(tmp_path, "x,y\n1,0\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    asked = []
    monkeypatch.setattr(handler.func, "log_request", lambda self, *_: asked.append(self.path))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:hush1@127.0.0.1:{server.server_port}/data.csv?token=hush2%2F%7E"
        try:
            assert stored(read(url))["x"] == [1]
            assert set(asked) == {"/data.csv?token=hush2%2F%7E"}
            assert "hush" not in repr(list_sources([url]))
            with pytest.raises(ProxflowError, match=r"absent\.csv") as error:
                read(url.replace("data.csv", "absent.csv"))
            assert "hush" not in str(error.value)
        finally:
            server.shutdown()


@pytest.mark.parametrize("secret", ["hush2", "hush2/with+slash"])
def test_keys_in_an_s3_url_are_refused_before_any_request(monkeypatch, secret):
    monkeypatch.setattr("fsspec.core.url_to_fs", lambda url: pytest.fail("a client was made"))
    with pytest.raises(ProxflowError, match=r"bucket/data\.csv.*AWS_ACCESS_KEY_ID") as error:
        read(f"s3://hush1:{secret}@bucket/data.csv")
    assert "hush" not in str(error.value)


def test_cells_that_lie_past_two_gibibytes():
    """The zeros before them are never touched, so they take no memory."""
    start, cells = 2**31 - 4, ["red fox", "old hen", "red fox"]
    data = np.zeros(start + 21, np.uint8)
    data[start:] = list("".join(cells).encode())
    offsets = pa.py_buffer(start + 7 * np.arange(4))
    column = pa.LargeStringArray.from_buffers(3, offsets, pa.py_buffer(data))
    schema = Schema(categorical=("c",), text=("t",), columns=("c", "t"))
    rows = frame_rows(schema, pa.table({"c": column, "t": column}))
    assert values(schema, [rows]) == {"c": cells, "t": cells}
    assert rows.text[0].offsets.dtype == rows.categorical[0].levels.offsets.dtype == np.int64


def test_lines_are_counted_past_two_billion(tmp_path):
    (source,) = list_sources([write(tmp_path, "1\n2\n3\n4\n")])
    *_, last = text_blocks(source, "utf-8", 2, first_line=2**31 - 2)
    assert last.data == b"4\n"
    assert f"line {2**31 + 1}:" in str(last.error(0, "a fault"))


def test_json_with_carriage_returns_and_unbreakable_spaces(tmp_path):
    path = write(tmp_path, '{"t":"a\xa0b\xa0c","y":0}\r{"t":"d\xa0e\xa0f","y":1}\r', "data.jsonl")
    table = read(path, 8)
    assert (table.schema.text, stored(table)["target"]) == (("t",), [0, 1])

"""Which files a path stands for, and reading them over the web."""

import gzip
import http.server
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import boto3
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from moto.server import ThreadedMotoServer
from read_tables import read, stored, to_predict
from s3fs import S3FileSystem

from proxflow.errors import ProxflowError
from proxflow.ingest import list_sources

SPARK = {
    "_SUCCESS": b'{"committer": "magic"}',
    "_temporary/0/task/part-9.csv": b"x,y\n9,0\n",
    ".part-1.csv.crc": b"crc",
    "part-0.csv": b"",
    "part-1.csv": b"x,y\n",
    "part-2.csv": b"x,y\n1.5,0\n",
    "part-3.csv": b"\n",
    "part-4.csv": b"x,y\n2.5,1\n",
    "sub_$folder$": b"",
}


@pytest.fixture(params=["local", "memory"])
def put(request, tmp_path):
    """Writes files below a folder, on disk or in an object store, and gives its address."""
    root = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"

    def put(files):
        for name, content in files.items():
            with fsspec.open(f"{root}/out/{name}", "wb", auto_mkdir=True) as file:
                file.write(content)
        return f"{root}/out"

    return put


@pytest.mark.parametrize("pattern", ["", "/", "/*", "/**", "/**/*.csv"])
def test_bookkeeping_and_empty_parts_are_skipped(put, pattern):
    table = read(path := put(SPARK) + pattern)
    assert stored(table) == {"x": [1.5, 2.5], "target": [0, 1]}
    assert to_predict(table.schema, path) == {"x": [1.5, 2.5]}


def test_a_glob_that_the_shell_expanded(put):
    out = put(SPARK)
    paths = [f"{out}/{name}" for name in ("_SUCCESS", "_temporary", "part-0.csv", "part-2.csv")]
    assert [source.name.rpartition("/")[2] for source in list_sources(paths)] == ["part-2.csv"]


@pytest.mark.parametrize("pattern", ["/_raw/_a.csv", "/_raw/*.csv", "/_r*/_*"])
def test_a_hidden_name_is_read_when_asked_for(put, pattern):
    assert stored(read(put({"_raw/_a.csv": b"x,y\n1.5,0\n"}) + pattern))["x"] == [1.5]


def test_a_partition_key_is_unescaped_like_its_value(put):
    out = put({"k%20y=a%2Fb/0.csv": b"x,y\n1.5,0\n", "k%20y=c/0.csv": b"x,y\n2.5,1\n"})
    assert stored(read(out))["k y"] == ["a/b", "c"]


@pytest.mark.parametrize("pattern", ["", "/..", "/data", "/**/*.csv", "/data/k=a"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [("metadata/00001-ab-cd.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_tables_with_a_history_are_refused_by_name(put, pattern, marker, name):
    out = put({marker: b"{}", "data/k=a/0.csv": b"x,y\n1,0\n"})
    with pytest.raises(ProxflowError, match=f"out is an Apache {name} table"):
        read((out + pattern).removesuffix("/out/.."))


@pytest.fixture
def bucket(monkeypatch):
    """A client of an S3 server on loopback, which the environment points to."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "testing",
        "SECRET_ACCESS_KEY": "testing",
        "REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "ALLOW_HTTP": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    S3FileSystem.clear_instance_cache()
    client = boto3.client("s3", "us-east-1", endpoint_url=endpoint)
    client.create_bucket(Bucket="lake")
    yield client
    S3FileSystem.clear_instance_cache()
    server.stop()


def test_folder_markers_and_delta_tables_in_s3(bucket, tmp_path):
    for name, content in {"": b"", "sub/": b"", "k=a/": b"", **SPARK}.items():
        bucket.put_object(Bucket="lake", Key=f"out/{name}", Body=content)
    for pattern in ("", "/", "/*", "/**"):
        assert stored(read(f"s3://lake/out{pattern}"))["x"] == [1.5, 2.5]
    for x in (1.5, 2.5):
        write_deltalake(tmp_path, pa.table({"x": [x], "y": [0]}), mode="overwrite")
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        bucket.upload_file(str(file), "lake", f"table/{file.relative_to(tmp_path)}")
    assert stored(read("s3://lake/table"))["x"] == [2.5]


@contextmanager
def serving(content, headers=(), drip=None):
    """A server without ranges, which gives `content` for any path. It lists the paths asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(200)
            for name, value in (("Content-Length", len(content)), *headers):
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            for start in range(0, len(content), drip or len(content)):
                self.wfile.write(content[start : start + (drip or len(content))])
                time.sleep(0.002)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # The client hangs up once it has its sample.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


TEXT, EXPECTED = b"\xef\xbb\xbflength,y\n1.5,0\n2.5,1\n", {"length": [1.5, 2.5], "target": [0, 1]}


def test_a_link_that_delivers_a_few_bytes_at_a_time():
    with serving(TEXT, drip=2) as (url, _):
        assert stored(read(f"{url}/data")) == EXPECTED


@pytest.mark.parametrize(("name", "layers"), [("a.csv.gz", 1), ("a.csv.gz", 2), ("a.csv", 1)])
def test_content_encoding(name, layers):
    content = gzip.compress(gzip.compress(TEXT) if layers == 2 else TEXT)
    with serving(content, [("Content-Encoding", "gzip")]) as (url, _):
        assert stored(read(f"{url}/{name}")) == EXPECTED


def test_the_proxy_of_the_environment_is_used(monkeypatch):
    with serving(b"refused") as (origin, direct), serving(TEXT) as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert stored(read(f"{origin}/a.csv")) == EXPECTED
    assert (set(asked), direct) == ({f"{origin}/a.csv"}, [])


def test_parquet_from_a_server_without_ranges():
    values, file = [i / 7 for i in range(20_000)], pa.BufferOutputStream()
    pq.write_table(pa.table({"x": values, "y": values}), file)
    with serving(file.getvalue().to_pybytes()) as (url, _):
        assert stored(read(f"{url}/a.parquet"))["x"] == values

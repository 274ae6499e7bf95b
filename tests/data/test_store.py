import json
import math
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import dask.array
import numpy as np
import psutil
import pytest
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from proxflow.arrays import Array
from proxflow.config.settings import LambdaGrid, ModelConfig
from proxflow.data.chunks import Chunk, MemorySink
from proxflow.data.foreign import open_arrays
from proxflow.data.mapped import Maps
from proxflow.data.records import pack, unpack
from proxflow.data.store import ZarrSink, load_record, save_record
from proxflow.data.table import Coded, Labels, Rows, Strings
from proxflow.errors import DamagedStoreError, ProxflowError

ARRAYS = {
    "matrix": np.asfortranarray(np.arange(12.0).reshape(3, 4)),
    "strided": np.arange(10.0)[::3],
    "zeros": np.zeros(5, np.int32),
    "empty": np.zeros((0, 7), np.uint8),
    "scalar": np.asarray(3),
    "flags": np.array([True, False]),
}


def test_the_users_zarr_settings_do_not_change_the_store(tmp_path):
    with zarr.config.set({"default_zarr_format": 2}):
        stored = ZarrSink(tmp_path).write("part", 4, ARRAYS)
    np.testing.assert_array_equal(stored.load()["matrix"], ARRAYS["matrix"])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_users_group_has_the_rows_appended_after_consolidating(tmp_path):
    y = zarr.create_group(tmp_path).create_array("y", shape=(3,), dtype=float)
    zarr.consolidate_metadata(tmp_path)
    y.append(np.ones(2))
    assert open_arrays(str(tmp_path))["y"].shape == (5,)


@pytest.fixture
def chunk(tmp_path):
    return ZarrSink(tmp_path).write("part", 4, ARRAYS)


@pytest.mark.parametrize("stored", [True, False])
def test_arrays_come_back_contiguous_and_read_only(tmp_path, stored):
    loaded = (ZarrSink(tmp_path) if stored else MemorySink()).write("part", 4, ARRAYS).load()
    assert list(loaded) == list(ARRAYS)
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.c_contiguous
        assert not array.flags.writeable


def test_zarr_and_dask_read_each_array_by_its_name_and_type(chunk):
    group = zarr.open_group(chunk.path, mode="r", use_consolidated=False)
    assert set(group) == set(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(group[name][...], array, strict=True)
    matrix = dask.array.from_zarr(chunk.path, component="matrix")
    assert matrix.sum().compute(scheduler="synchronous") == 66


def test_xarray_opens_a_chunk_with_its_rows_as_a_dimension(tmp_path):
    def coded(codes, letters):
        offsets = np.arange(len(letters) + 1)
        return Coded(np.array(codes, np.int32), Strings(np.frombuffer(letters, np.uint8), offsets))

    columns = (coded([0, 1, 0, 1], b"ab"), coded([2, 1, 0, -1], b"xyz"))
    rows = Rows(4, ARRAYS["matrix"], categorical=columns, target=np.arange(4.0))
    stored = ZarrSink(tmp_path).write("part", 4, pack(rows))
    dataset = xarray.open_zarr(stored.path, chunks=None)
    assert dataset["numeric"].dims == ("numeric_0", "row")
    last = dataset.isel(row=3)
    assert (last["target"], last["categorical.codes"].values.tolist()) == (3, [1, -1])
    assert dataset["categorical.levels.data"].values.tobytes() == b"abxyz"
    assert dataset["categorical.levels.data"].attrs["offsets"] == [0, 2, 5]
    assert unpack(Rows, stored.load()).categorical[1].levels.to_list() == ["x", "y", "z"]


@given(
    st.dictionaries(
        st.from_regex(r"[ab](\.[0-2])?(\.c)?|[01]", fullmatch=True),
        hnp.arrays(
            st.sampled_from(["?", "u1", "i4", "f4", ">f8"]),
            hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2),
        ),
    )
)
@settings(max_examples=40)
def test_any_arrays_come_back_and_zarr_finds_all_their_values(tmp_path_factory, arrays):
    stored = ZarrSink(tmp_path_factory.mktemp("store")).write("part", 2, arrays)
    np.testing.assert_equal(dict(stored.load()), arrays)
    found = [array[...] for _, array in zarr.open_group(stored.path, mode="r").arrays()]

    def values(arrays):
        return np.sort(np.concatenate([[], *(np.ravel(array) for array in arrays)]))

    np.testing.assert_array_equal(values(found), values(arrays.values()))


def test_the_files_do_not_grow_with_the_columns(tmp_path):
    arrays = {f"categorical.{column}.codes": np.arange(4) for column in range(1000)}
    ZarrSink(tmp_path).write("part", 4, arrays)
    assert len(list(tmp_path.rglob("*"))) == 5


def test_a_handle_pickles_without_its_arrays(tmp_path):
    chunk = ZarrSink(tmp_path).write("part", 1, {"x": np.ones(10_000)})
    assert chunk.load() is chunk.load()
    assert len(pickle.dumps(chunk)) < len(chunk.path) + 100


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[9] ^= 1
    before = file.stat()
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns - 1))


@pytest.mark.parametrize("seen_before", [False, True])
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (flip_a_bit, "checksum"),
        (lambda file: file.unlink(), "missing"),
        (lambda file: os.truncate(file, 16), "16 bytes"),
        (lambda file: os.truncate(file, 0), "0 bytes"),
        (lambda file: shutil.rmtree(file.parents[1]), "missing"),
    ],
)
def test_damage_is_never_read_as_data(tmp_path, chunk, damage, reason, seen_before):
    if seen_before:
        chunk.load()
    damage(tmp_path / "part.zarr" / "matrix" / "c.0.0")
    chunk.prefetch()
    with pytest.raises(DamagedStoreError, match=reason) as raised:
        chunk.load()
    assert raised.value.path.is_relative_to(chunk.path)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[3, 4]", "[4, 3]", "checksum"),
        ('"format": 2', '"format": 1', "format 1"),
        ("{", "", "corrupt"),
    ],
)
def test_the_layout_is_checked_too(tmp_path, chunk, old, new, reason):
    file = tmp_path / "part.zarr" / "zarr.json"
    file.write_text(json.dumps(json.loads(file.read_text())).replace(old, new))
    with pytest.raises(DamagedStoreError, match=reason):
        chunk.load()


def test_a_task_that_runs_twice_never_disturbs_a_reader(tmp_path, chunk):
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(ZarrSink(tmp_path).write, "part", 4, ARRAYS) for _ in range(6)]
        while not all(write.done() for write in writes):
            assert chunk.load()["matrix"].sum() == 66
    assert [write.result() for write in writes] == [chunk] * 6
    assert [entry.name for entry in tmp_path.iterdir()] == ["part.zarr"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_maps_hold_no_descriptors_and_stay_within_their_limit(tmp_path):
    sink, maps, process = ZarrSink(tmp_path), Maps(), psutil.Process()
    chunks = [sink.write(str(n), 1, {"x": np.full(1000, n, np.int64)}) for n in range(8)]
    maps.limit(3 * 8000)
    for _ in range(2):
        assert [maps.load(chunk.path)["x"][0] for chunk in chunks] == list(range(8))
    assert sum(str(tmp_path) in region.path for region in process.memory_maps()) == 3
    assert not any(str(tmp_path) in file.path for file in process.open_files())


def test_a_full_disk_is_reported_and_leaves_nothing(tmp_path):
    in_own_mounts = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*in_own_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    write = (
        "import os, numpy; from proxflow.data.store import ZarrSink\n"
        "try: ZarrSink('.').write('part', 1, {'x': numpy.ones(10**6)})\n"
        "except ValueError as error: print(type(error).__name__, error, os.listdir())"
    )
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && cd "$0" && exec "$1" -c "$2"'
    command = [*in_own_mounts, "sh", "-c", script, tmp_path, sys.executable, write]
    said = subprocess.check_output(command, text=True, timeout=60)
    assert said.startswith(f"ProxflowError Cannot write in {tmp_path}")
    assert said.endswith("Free some space and run again. []\n")


def test_an_unwritable_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ProxflowError, match="Cannot write in"):
        ZarrSink(tmp_path / "file").write("part", 4, ARRAYS)


@dataclass(frozen=True)
class Record:
    chunks: tuple[Chunk, ...]
    labels: Labels | None
    model: ModelConfig
    values: Array
    count: int


def test_a_record_moves_with_its_folder(tmp_path):
    draft, final = tmp_path / "draft", tmp_path / "final"
    chunks = (ZarrSink(draft).write("a", 4, ARRAYS), MemorySink().write("b", 4, ARRAYS))
    labels = Labels(("é", "array"), (-math.inf, 0.1))
    model = ModelConfig(lambdas=LambdaGrid(count=3), bounds={"float": (None, 1.0)})
    save_record(draft, "record", Record(chunks, labels, model, np.eye(2), np.int64(7)))
    draft.rename(final)
    again = load_record(final, "record", Record)
    assert (again.labels, again.model, again.count) == (labels, model, 7)
    np.testing.assert_array_equal(again.values, np.eye(2))
    assert [chunk.load()["matrix"].sum() for chunk in again.chunks] == [66, 66]


def test_only_the_class_asked_for_is_built(tmp_path):
    save_record(tmp_path, "record", LambdaGrid())
    with pytest.raises(DamagedStoreError, match="does not hold a Labels"):
        load_record(tmp_path, "record", Labels)

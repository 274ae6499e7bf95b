"""Each file is parsed once however the set of files changes, and small files are merged."""

from dataclasses import replace

import numpy as np
import pytest
from running import proxflow, run, write_table
from toy_data import toy_settings, write_toy

from proxflow.cli import main
from proxflow.data.store import load_record
from proxflow.data.table import Coded, Csr, Rows, Strings
from proxflow.errors import ProxflowError
from proxflow.ingest import parsing, passes
from proxflow.ingest.merging import merge_rows
from proxflow.pipeline.cache import Cache, files_in
from proxflow.pipeline.neighbours import Origin, nearest_path

DAYS = toy_settings(data={"path": "days/*.csv"})


@pytest.fixture(params=["small", "large"])
def parsed(request, tmp_path, monkeypatch):
    """Gives the rows of each block that was parsed since the last call. Day d has 100 + d."""
    if request.param == "large":
        monkeypatch.setattr(parsing, "SMALL_FILE_BYTES", 100)
    counts, build = [], passes.build_rows

    def counting(cells, plan):
        counts.append(cells.count)
        return build(cells, plan)

    def since_last():
        seen = sorted(counts)
        counts.clear()
        return seen

    monkeypatch.setattr(passes, "build_rows", counting)
    (tmp_path / "days").mkdir()
    for day in range(3):
        write_day(tmp_path, day)
    return since_last


def write_day(folder, day):
    return write_toy(folder / "days" / f"{day}.csv", seed=day, rows=100 + day)


def cold(tmp_path):
    (tmp_path / "cold").mkdir()
    return run(tmp_path / "cold", tmp_path / "config.yaml")


def test_only_new_content_is_parsed(tmp_path, parsed):
    run(tmp_path, DAYS)
    assert parsed() == [100, 101, 102]
    write_day(tmp_path, 3)
    assert (run(tmp_path, DAYS).summary["rows"], parsed()) == (406, [103])
    (tmp_path / "days/0.csv").unlink()
    (tmp_path / "days/2.csv").rename(tmp_path / "days/9.csv")
    assert (run(tmp_path, DAYS).summary["rows"], parsed()) == (306, [])
    write_toy(tmp_path / "days/3.csv", rows=50)
    assert main(["cache", "prune", "--results", str(tmp_path / "results")]) == 0
    result = run(tmp_path, DAYS)
    assert parsed() == [50]
    assert result.coefficients == pytest.approx(cold(tmp_path).coefficients, rel=1e-4)


def test_other_settings_or_roles_read_the_files_again(tmp_path, parsed):
    run(tmp_path, DAYS)
    parsed()
    run(tmp_path, toy_settings(data={"path": "days/*.csv", "missing": ["Oslo"]}))
    assert parsed() == [100, 101, 102]
    words = {"a": [0.5] * 400, "b": ["up", "down"] * 200, "city": ["Oslo"] * 400}
    write_table(tmp_path / "days/3.csv", words | {"y": ["yes", "no"] * 200})
    result = run(tmp_path, DAYS)
    assert any(name.startswith("b=") for name in result.coefficients)
    assert result.coefficients == pytest.approx(cold(tmp_path).coefficients, rel=1e-4)


def test_a_refused_file_costs_only_itself_and_is_named_as_it_is_now(tmp_path, parsed):
    bad = write_day(tmp_path, 3)
    bad.write_text(bad.read_text() + "oops,1,Oslo,yes\n")
    for name in ("4.csv", "5.csv"):
        bad = bad.rename(bad.with_name(name))
        with pytest.raises(ProxflowError, match=name):
            run(tmp_path, DAYS)
    parsed()
    bad.unlink()
    assert (run(tmp_path, DAYS).summary["rows"], parsed()) == (303, [])


def test_a_damaged_file_in_the_cache_is_parsed_again(tmp_path, parsed):
    run(tmp_path, DAYS)
    for file in tmp_path.glob("results/.cache/ingest/*/*.zarr/**/c.0*"):
        file.write_bytes(b"")
    write_day(tmp_path, 3)
    assert run(tmp_path, DAYS).summary["rows"] == 406


def test_the_cache_follows_the_bytes_and_not_the_files(tmp_path):
    header, *lines = write_toy(tmp_path / "toy.csv").read_text().splitlines(keepends=True)
    whole = run(tmp_path, toy_settings())
    folder = tmp_path / "cut"
    (folder / "days").mkdir(parents=True)
    for part in range(0, 200, 4):
        (folder / f"days/{part:03}.csv").write_text("".join([header, *lines[part : part + 4]]))
    (folder / "days/100-empty.csv").write_text(header)
    assert run(folder, DAYS).coefficients == pytest.approx(whole.coefficients, rel=1e-4)
    cached = [len(files_in(place / "results/.cache")) for place in (folder, tmp_path)]
    assert cached[0] < 1.1 * cached[1]


def test_forcing_ingest_parses_again(tmp_path):
    write_toy(tmp_path / "toy.csv")
    run(tmp_path, toy_settings())
    (before,) = tmp_path.glob("results/.cache/ingest/*/rows-*")
    proxflow(tmp_path, "run", "config.yaml", "--forcerun", "ingest")
    (after,) = tmp_path.glob("results/.cache/ingest/*/rows-*")
    assert after != before


def test_the_nearest_path_has_the_same_task_and_rows(tmp_path):
    cache = Cache(tmp_path / "results")

    def path_of(days, **changes):
        before = set(cache.entries())
        files = [str(write_toy(tmp_path / f"{day}.csv", seed=day)) for day in days]
        data = {"path": files} | changes.pop("data", {})
        run(tmp_path, toy_settings(data=data, **changes))
        (entry,) = (e for e in set(cache.entries()) - before if e.startswith("lambdas/"))
        return entry

    def nearest(entry):
        found = nearest_path(cache, load_record(cache.folder(entry), "origin", Origin), entry)
        return found and found.entry

    today = path_of([0, 1, 2])
    path_of([0, 1, 2], data={"positive": "no"})
    path_of([0, 1, 2], model={"penalty": "ridge"})
    assert nearest(today) is None
    mixed = path_of([0, 1, 2], model={"penalty": "elastic_net"})
    assert nearest(today) == mixed
    path_of([0, 1])
    assert nearest(today) == mixed


def test_merged_rows_keep_every_value():
    def strings(*texts):
        offsets = np.cumsum([0, *map(len, texts)])
        return Strings(np.frombuffer("".join(texts).encode(), np.uint8), offsets)

    def rows(number, codes, levels, values):
        sparse = Csr(np.array([0, 0, 1]), np.array([7], np.int32), values)
        coded = Coded(np.array(codes, np.int32), strings(*levels))
        return Rows(2, np.full((1, 2), number), (coded,), (strings("", "ab"),), sparse)

    parts = [
        rows(np.float32(1), [1, -1], "xy", None),
        rows(0.1, [-1, -1], "", np.array([0.1])),
        rows(2.0, [0, 1], "yz", None),
    ]
    merged = merge_rows(parts)
    (coded,), (text,) = merged.categorical, merged.text
    assert (merged.count, merged.numeric.tolist()) == (6, [[1, 1, 0.1, 0.1, 2, 2]])
    assert (coded.levels.to_list(), coded.codes.tolist()) == (list("xyz"), [1, -1, -1, -1, 1, 2])
    assert text.to_list() == ["", "ab"] * 3
    assert merged.sparse.starts.tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert merged.sparse.values.tolist() == [1, 0.1, 1]

    lists = replace(parts[0].categorical[0], starts=np.array([0, 0, 2]))
    with_lists = merge_rows([replace(parts[0], categorical=(lists,)), parts[2]])
    assert with_lists.categorical[0].starts.tolist() == [0, 0, 2, 3, 4]

import errno
import fcntl
import logging
import subprocess
import sys

import pytest
from running import run, write_table
from toy_data import toy_settings, write_toy

from proxflow.errors import ProxflowError
from proxflow.pipeline import console, lock
from proxflow.pipeline.cache import Cache, files_in
from proxflow.pipeline.publication import STAMP, Publication
from proxflow.report import write_report


@pytest.fixture(autouse=True)
def toy(tmp_path):
    write_toy(tmp_path / "toy.csv")


def contents(folder):
    return {path: path.read_bytes() for path in files_in(folder)}


def test_one_failed_experiment_does_not_discard_the_others(tmp_path):
    settings = toy_settings(grid={"data.ignore": [["absent"], ["b"]]})
    result = run(tmp_path, settings)
    good, bad = result.table("leaderboard.csv")
    assert (good["rank"], good["error"]) == ("1", "")
    assert "absent" in bad["error"]
    assert list(result.experiments) == [good["experiment"]]
    assert "ingest" in run(tmp_path, settings).computed


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"target": "absent"}},
        {"data": {"test": "absent.csv"}},
        {"model": {"loss": "squared"}},
        {"model": {"penalty_factors": {"absent": 0}}},
        {"grid": {"data.ignore": [["absent"], ["gone"]]}},
    ],
)
def test_bad_input_leaves_earlier_results_intact(tmp_path, change):
    folder = run(tmp_path, toy_settings()).folder
    before = contents(folder)
    with pytest.raises(ProxflowError):
        run(tmp_path, toy_settings(**change))
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": {"target": "city"}, "model": {"loss": "logistic"}}, "Lima"),
        ({"cv": {"metric": "rmse"}}, "rmse does not apply"),
    ],
)
def test_a_wrong_loss_or_metric_is_refused_before_any_features_are_made(tmp_path, change, words):
    with pytest.raises(ProxflowError, match=words):
        run(tmp_path, toy_settings(**change))
    receipts = tmp_path.glob("results/.cache/*/*/done.json")
    assert [path.parts[-3] for path in receipts] == ["ingest"]


def test_stale_experiments_go_and_the_users_files_stay(tmp_path):
    folder = run(
        tmp_path, toy_settings(grid={"model.penalty": ["lasso", "ridge"]}), draw=write_report
    ).folder
    mine = [folder / place / "notes.txt" for place in ("", "model", "experiments/penalty=ridge")]
    for file in mine:
        file.write_text("written")
    experiments = run(tmp_path, toy_settings()).experiments
    assert [file.read_text() for file in mine] == 3 * ["written"]
    assert list(experiments) == ["main", "penalty=ridge"]
    assert list(experiments["penalty=ridge"].folder.iterdir()) == mine[-1:]
    assert not (folder / "report.html").exists()


def test_a_run_that_dies_while_it_publishes_leaves_nothing_stale(tmp_path, monkeypatch):
    run(tmp_path, toy_settings(grid={"model.penalty": ["lasso", "ridge"]}))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Publication, "_delete", lambda *_: sys.exit())
        run(tmp_path, toy_settings())
    Publication(tmp_path / "results" / "config").withdraw_if_incomplete()
    assert not list(tmp_path.glob(f"results/config/{STAMP}*"))
    assert list(run(tmp_path, toy_settings(grid={"cv.rule": "1se"})).experiments) == ["rule=1se"]


def test_a_grid_that_mixes_classes_with_numbers_is_not_ranked(tmp_path):
    write_table(tmp_path / "toy.csv", {"a": range(30), "y": [10, 20, 50] * 10})
    with pytest.raises(ProxflowError, match=r"grid\.model\.loss.*multinomial.*squared"):
        run(tmp_path, toy_settings(grid={"model.loss": ["auto", "multinomial"]}))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [flip_a_bit, lambda path: path.unlink()], ids=["flip", "delete"])
@pytest.mark.parametrize("stage", ["ingest", "featurize", "scale", "aggregate"])
def test_a_damaged_entry_is_reported_and_then_rebuilt(tmp_path, stage, harm):
    settings = toy_settings(data={"holdout": 0.2})
    expected = run(tmp_path, settings).coefficients
    cache = tmp_path / "results" / ".cache"
    stored = [path for path in files_in(cache / stage) if path.suffix != ".json"]
    harm(max(stored, key=lambda path: path.stat().st_size))
    if stage != "aggregate":
        next(cache.glob("aggregate/*/done.json")).unlink()
    with pytest.raises(ProxflowError, match=f"(?s)damaged.*{stage}.*again"):
        run(tmp_path, settings)
    rebuilt = run(tmp_path, settings)
    assert rebuilt.computed[0] == stage
    assert rebuilt.coefficients == pytest.approx(expected, rel=1e-5)


HOLD_THE_LOCK = """
import pathlib, sys
from proxflow.pipeline import cache, lock
held = lock.acquire(cache.Cache(pathlib.Path(sys.argv[1])))
print("held", flush=True)
sys.stdin.read()
"""


def test_the_lock_times_out_and_dies_with_its_holder(tmp_path, monkeypatch):
    monkeypatch.setenv(lock.TIMEOUT_VARIABLE, "0.1")
    command = [sys.executable, "-c", HOLD_THE_LOCK, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        theirs = lock.current_run(Cache(tmp_path))
        with pytest.raises(ProxflowError, match="Another run"):
            lock.acquire(Cache(tmp_path))
        holder.kill()
    lock.acquire(Cache(tmp_path)).release()
    assert lock.current_run(Cache(tmp_path)) != theirs


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_without_flock_a_lock_from_another_node_is_named(tmp_path, monkeypatch, caplog):
    def no_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setenv(lock.TIMEOUT_VARIABLE, "0.1")
    monkeypatch.setattr(fcntl, "flock", no_flock)
    cache = Cache(tmp_path)
    cache.create()
    left = cache.root / "lock"
    left.write_text("4242\nanother-node\n")
    with pytest.raises(ProxflowError, match=f"delete {left}"):
        lock.acquire(cache)
    assert f"delete {left}" in caplog.text
    left.unlink()
    lock.acquire(cache).release()


def test_a_full_disk_is_the_users_to_put_right():
    with pytest.raises(OSError) as raised, open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        full.write(b"x")
    assert "Free some space" in console.explanation(raised.value)
    assert console.explanation(KeyError("ours")) is None


def test_no_credential_reaches_the_terminal(capsys):
    console.speak()
    logging.getLogger("proxflow").info("Reading %s", "s3://key:se/cret@bucket/a.csv?token=hush")
    assert capsys.readouterr().err == "Reading s3://***@bucket/a.csv?***\n"

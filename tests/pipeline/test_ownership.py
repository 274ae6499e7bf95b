"""No command replaces or deletes a file that proxflow did not write."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from running import proxflow, run, snakemake, write_config
from toy_data import toy_settings, write_toy

from proxflow import ProxRegressor, load
from proxflow.cli import main
from proxflow.config.study import load_study
from proxflow.errors import ProxflowError
from proxflow.ownership import replacing
from proxflow.pipeline.cache import files_in
from proxflow.pipeline.publication import result_names

RESULTS = Path("results/config")
GRID = {"model.penalty": ["lasso", "ridge"]}


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy(tmp_path / "toy.csv")


def mine(path):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    return path


def contents(folder):
    return {path: path.read_bytes() for path in files_in(Path(folder))}


def jobs_done():
    return list(Path("results").glob(".cache/*/*/done.json"))


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "summary.json",
        "model",
        "model/arrays.npz",
        "experiments",
        "experiments/main/cv.csv",
        "experiments/main/report.html",
        ".manifest.json",
        "progress.jsonl",
    ],
)
def test_a_file_in_the_way_of_a_result_stops_the_run_before_any_work(tmp_path, name):
    file = mine(RESULTS / name)
    with pytest.raises(ProxflowError, match=f"{file} would be replaced"):
        run(tmp_path, toy_settings())
    assert contents(RESULTS) == {file: b"mine"}
    assert not jobs_done()


def test_the_names_checked_beforehand_are_all_written(tmp_path):
    run(tmp_path, toy_settings(grid=GRID))
    names = result_names(load_study([tmp_path / "config.yaml"]))
    assert {Path(name).name for name in names if not (RESULTS / name).exists()} == {"report.html"}


def test_the_training_file_is_not_replaced_by_a_result(tmp_path):
    RESULTS.mkdir(parents=True)
    data = write_toy(RESULTS / "cv.csv").read_bytes()
    with pytest.raises(ProxflowError, match=r"cv\.csv is an input"):
        run(tmp_path, toy_settings(data={"path": RESULTS / "cv.csv"}))
    assert (RESULTS / "cv.csv").read_bytes() == data
    assert not jobs_done()


def test_an_earlier_result_is_kept_while_it_is_the_data(tmp_path):
    run(tmp_path, toy_settings(grid=GRID))
    reading = {"target": "objective", "numeric": ["lambda"], "ignore": ["fold"]}
    with pytest.raises(ProxflowError, match=r"cv\.csv is an input"):
        run(tmp_path, toy_settings(data={"path": RESULTS / "cv.csv", **reading}))
    stale = RESULTS / "experiments/penalty=ridge/cv.csv"
    run(tmp_path, toy_settings(data={"path": stale, **reading}))
    assert list(stale.parent.iterdir()) == [stale]


def test_a_result_that_was_edited_is_the_users(tmp_path):
    run(tmp_path, toy_settings())
    edited = mine(RESULTS / "coefficients.csv")
    before = contents(RESULTS)
    with pytest.raises(ProxflowError, match=r"coefficients\.csv would be replaced"):
        run(tmp_path, toy_settings(model={"penalty": "ridge"}))
    assert contents(RESULTS) == before
    edited.unlink()
    assert run(tmp_path, toy_settings(model={"penalty": "ridge"})).summary["penalty"] == "ridge"


@pytest.mark.parametrize("target", ["toy.csv", "nowhere.csv"])
def test_a_link_is_the_users(tmp_path, target):
    RESULTS.mkdir(parents=True)
    (RESULTS / "cv.csv").symlink_to(tmp_path / target)
    with pytest.raises(ProxflowError, match=r"cv\.csv"):
        run(tmp_path, toy_settings())
    assert (RESULTS / "cv.csv").is_symlink()


def test_a_stale_experiment_keeps_what_the_user_put_or_changed_in_it(tmp_path):
    run(tmp_path, toy_settings(grid=GRID))
    stale = RESULTS / "experiments/penalty=ridge"
    kept = [mine(stale / "cv.csv"), mine(stale / "report.html"), mine(RESULTS / ".shows-notes")]
    for _ in range(2):
        run(tmp_path, toy_settings())
        assert contents(stale) | {kept[2]: kept[2].read_bytes()} == dict.fromkeys(kept, b"mine")


@pytest.fixture
def released_results(tmp_path):
    """Written by proxflow 0.1.0, with the pages cut short and one receipt of the cache."""
    with tarfile.open(Path(__file__).with_name("results_1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")


@pytest.mark.usefixtures("released_results")
@pytest.mark.parametrize("cached", [True, False])
def test_results_of_the_first_release_are_ours(tmp_path, cached):
    if not cached:
        shutil.rmtree("results/.cache")
    result = run(tmp_path, toy_settings(grid=GRID))
    assert result.summary["rows"] == 200
    assert list(result.experiments) == ["penalty=lasso", "penalty=ridge"]


@pytest.mark.usefixtures("released_results")
def test_an_edited_result_of_the_first_release_is_the_users(tmp_path):
    mine(RESULTS / "cv.csv")
    with pytest.raises(ProxflowError, match=r"cv\.csv would be replaced"):
        run(tmp_path, toy_settings())


MODULE = """
import proxflow
module train:
    snakefile: proxflow.snakefile()
    config: {settings}
use rule * from train as train_*
"""


@pytest.mark.parametrize("how", ["run", "snakemake", "delete", "module"])
def test_snakemake_never_gets_to_delete_the_users_page(tmp_path, how):
    config, page = write_config(tmp_path, toy_settings()), mine(RESULTS / "report.html")
    if how == "run":
        failed = proxflow(tmp_path, "run", config, "--forceall", status=1)
    elif how == "module":
        outer = tmp_path / "Snakefile"
        outer.write_text(MODULE.format(settings=toy_settings() | {"name": "config"}))
        flags = ("-c1", "--delete-all-output", "train_all")
        failed = snakemake(tmp_path, *flags, snakefile=outer, status=1)
    else:
        flags = ["--delete-all-output"] if how == "delete" else []
        failed = snakemake(tmp_path, *flags, "--configfile", config, status=1)
    assert "report.html would be replaced" in failed.stderr
    assert page.read_text() == "mine"
    assert not jobs_done()


@pytest.mark.parametrize("name", ["run", "lock", ".gitignore", f"fit/{20 * 'a'}/done.json"])
def test_another_programs_cache_is_left_alone(tmp_path, name):
    file = mine(Path("results/.cache") / name)
    with pytest.raises(ProxflowError, match="proxflow did not write"):
        run(tmp_path, toy_settings())
    assert main(["cache", "prune", "--unfinished"]) == 0
    assert contents("results") == {file: b"mine"}


def test_pruning_leaves_the_users_files_in_the_cache(tmp_path):
    run(tmp_path, toy_settings())
    cache = Path("results/.cache")
    (entry,) = cache.glob("aggregate/*")
    kept = [mine(entry / "a.txt"), mine(entry / "files/a.txt"), mine(cache / f"a/{20 * 'a'}/a.txt")]
    shutil.rmtree(RESULTS)
    assert main(["cache", "prune"]) == 0
    assert [file for file in files_in(cache) if file.parent != cache] == sorted(kept)


@pytest.mark.parametrize("out", ["scores.csv", "scores.csv.gz", "new/scores.parquet"])
def test_predict_replaces_only_its_own_output(tmp_path, capsys, out):
    run(tmp_path, toy_settings())
    command = ["predict", str(RESULTS / "model"), "toy.csv", "-o", out]
    assert main(command) == 0
    first = Path(out).read_bytes()
    assert main([*command, "--keep", "city"]) == 0
    assert Path(out).read_bytes() != first
    mine(out)
    assert main(command) == 1
    assert f"{out} would be replaced" in capsys.readouterr().err
    assert Path(out).read_text() == "mine"
    Path(out).unlink()
    assert main(command) == 0


@pytest.mark.parametrize("out", ["notes.csv", "link.csv", "results/config/cv.csv"])
def test_predict_refuses_any_other_file(tmp_path, out):
    run(tmp_path, toy_settings())
    Path("link.csv").symlink_to(mine("notes.csv"))
    before = contents(tmp_path)
    assert main(["predict", str(RESULTS / "model"), "toy.csv", "-o", out]) == 1
    assert contents(tmp_path) == before


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(ProxflowError, match=r"out\.csv"), replacing(Path("out.csv"), "") as draft:
        draft.write_text("ours")
        mine("out.csv")
    assert sorted(map(str, Path().iterdir())) == ["out.csv", "toy.csv"]
    assert Path("out.csv").read_text() == "mine"


def test_evaluate_writes_nothing(tmp_path):
    run(tmp_path, toy_settings())
    before = contents(tmp_path)
    assert main(["evaluate", str(RESULTS / "model"), "toy.csv"]) == 0
    assert contents(tmp_path) == before


def test_init_writes_through_no_link():
    Path("config.yaml").symlink_to("nowhere.yaml")
    assert main(["init", "toy.csv", "--target", "y"]) == 1
    assert not Path("nowhere.yaml").exists()


def fitted(slope):
    x = np.arange(20.0)[:, None]
    return ProxRegressor(alpha=1e-3).fit(x, slope * x[:, 0])


@pytest.mark.parametrize("name", ["model.json", "arrays.npz"])
def test_save_replaces_only_a_model(name):
    fitted(1).save("saved")
    fitted(2).save("saved")
    assert load("saved").predict(np.array([[10.0]])) == pytest.approx(20, rel=1e-2)
    mine(Path("saved") / name)
    before = contents("saved")
    with pytest.raises(ProxflowError, match=f"{name} would be replaced"):
        fitted(3).save("saved")
    assert contents("saved") == before

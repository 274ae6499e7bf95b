import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from running import Result, finish, run, start, write_config
from toy_data import toy_settings, write_toy

import proxflow
from proxflow.cli import main
from proxflow.config.study import load_study


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy(tmp_path / "toy.csv")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "proxflow", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "proxflow.cli" in loaded
    assert not loaded & {"dask", "numba", "snakemake", "numpy", "pydantic"}
    assert all(name in done.stdout for name in ("init", "run", "predict", "evaluate", "cache"))


def test_every_public_name_loads():
    assert [getattr(proxflow, name).__name__ for name in proxflow.__all__] == proxflow.__all__
    assert not hasattr(proxflow, "absent")


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"proxflow {version('proxflow')}\n"


def test_init_writes_a_config_that_trains(tmp_path):
    assert main(["init", "toy.csv", "--target", "y"]) == 0
    data = load_study([Path("config.yaml")]).config.data
    assert (data.numeric, data.categorical) == (("a", "b"), ("city",))
    assert run(tmp_path, tmp_path / "config.yaml").folder.name == "toy"


def test_init_never_overwrites(capsys):
    Path("config.yaml").write_text("mine")
    assert main(["init", "toy.csv", "--target", "y"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert Path("config.yaml").read_text() == "mine"


def test_init_keeps_its_flags_and_finds_the_data_from_another_folder(tmp_path):
    Path("sub").mkdir()
    Path("my data.txt").write_text("1|né\n2|sí\n3|né\n", encoding="latin-1")
    flags = ["--columns", "x,y", "--encoding", "latin-1", "--delimiter", "|", "-o", "sub/c.yaml"]
    assert main(["init", "my data.txt", "--target", "y", *flags]) == 0
    config = load_study([Path("sub/c.yaml")]).config
    assert (config.name, config.data.columns) == ("my-data", ("x", "y"))
    assert (config.data.encoding, config.data.delimiter) == ("latin-1", "|")
    assert Path(config.data.path[0]).resolve() == tmp_path / "my data.txt"


def test_predict_evaluate_and_load_agree_with_the_workflow(tmp_path, capsys):
    write_toy(tmp_path / "new.csv", seed=1)
    result = run(tmp_path, toy_settings(data={"test": "new.csv"}))
    model = str(result.folder / "model")

    assert main(["predict", model, "new.csv", "-o", "out.csv", "--keep", "y"]) == 0
    rows = Result(tmp_path).table("out.csv")
    assert list(rows[0]) == ["y", "prediction", "p_no", "p_yes"]
    accuracy = sum(row["y"] == row["prediction"] for row in rows) / len(rows)
    assert accuracy == pytest.approx(result.summary["test"]["accuracy"])
    assert list(proxflow.load(model).predict("new.csv")) == [row["prediction"] for row in rows]

    assert main(["evaluate", model, "new.csv", "--workers", "1", "--memory", "1GB"]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert metrics == pytest.approx(metrics | result.summary["test"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent.yaml"], "absent.yaml"),
        (["init", "toy.csv", "--target", "cty"], "city"),
        (["init", "toy.csv"], "--target"),
        (["init", "toy.csv", "--target", "y", "--columns", "x,y"], "--columns names 2"),
        (["predict", ".", "toy.csv", "-o", "out.csv", "--memory", "1MB"], "Raise --memory"),
        (["init", "toy.csv", "--target", "y", "-o", "absent/c.yaml"], "absent/c.yaml"),
        (["predict", "absent", "toy.csv", "-o", "out.csv"], "absent"),
        (["evaluate", ".", "toy.csv", "--memory", "lots"], "--memory"),
    ],
)
def test_a_mistake_gets_a_few_lines(capsys, arguments, words):
    assert main(arguments) == 1
    message = capsys.readouterr().err
    assert words in message
    assert len(message.splitlines()) <= 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["config.yaml", "--bogus"], "--bogus"), (["-n", "config.yaml"], "go after CONFIG")],
)
def test_a_wrong_flag_gets_two_lines(tmp_path, arguments, words):
    write_config(tmp_path, toy_settings())
    usage, message = finish(start(tmp_path, "run", *arguments), status=2).stderr.splitlines()
    assert usage.startswith("usage: proxflow")
    assert words in message


def test_no_cores_are_refused(tmp_path):
    config = write_config(tmp_path, toy_settings())
    assert "at least 1" in finish(start(tmp_path, "run", config, "--cores=0"), status=1).stderr


def test_a_run_needs_no_writable_home(tmp_path):
    (home := tmp_path / "home").touch()  # A file in a folder's place stops even root.
    config, env = write_config(tmp_path, toy_settings()), {"HOME": str(home), "XDG_CACHE_HOME": ""}
    assert (
        "rule ingest" in finish(start(tmp_path, "run", config, "-n", "--verbose", env=env)).stdout
    )


def test_flags_reach_snakemake_and_replace_single_keys(tmp_path):
    run(tmp_path, toy_settings(cv={"seed": 1}), name="trial")
    config = write_config(tmp_path, toy_settings())
    flags = ["-n", "--verbose", "--config", "name=trial", "cv={seed: 1}"]
    plan = finish(start(tmp_path, "run", config, *flags)).stdout
    assert re.findall(r"rule (\w+):", plan) == ["report", "all"]
    assert "results/trial/report.html" in plan

import json

import pytest
from running import run
from toy_data import toy_settings, write_toy


def lines_of(result):
    text = (result.folder / "progress.jsonl").read_text()
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def test_a_run_writes_each_stage_and_the_curve_as_it_grows(tmp_path):
    write_toy(tmp_path / "toy.csv")
    result = run(tmp_path, toy_settings(model={"lambdas": "auto"}))
    lines = lines_of(result)
    stages = [line["stage"] for line in lines if line["event"] == "stage"]
    assert stages == [*result.computed, "leaderboard", "report"]
    batches = [line for line in lines if line["event"] == "batch"]
    done = [batch["lambdas_done"] for batch in batches]
    assert len(done) > 1
    assert done == sorted(set(done))
    curve = json.loads((result.folder / "details.json").read_text())
    assert batches[-1]["lambdas"] == pytest.approx(curve["lambdas"])
    losses = curve["validation"]["loss"]["mean"]
    assert batches[-1]["validation_loss"] == pytest.approx(losses, rel=1e-2)


def test_the_next_run_starts_the_file_anew(tmp_path):
    write_toy(tmp_path / "toy.csv")
    first = lines_of(run(tmp_path, toy_settings()))
    second = lines_of(run(tmp_path, toy_settings(model={"penalty": "ridge"})))
    assert second[0]["stage"] == "fit"
    assert len({line["run"] for line in first + second}) == 2

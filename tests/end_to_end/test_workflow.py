"""The real commands. Each costs seconds, so each test follows a user through several steps."""

import json
import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from running import Result, proxflow, run, snakemake, write_config
from toy_data import FITS_PER_LAMBDA, LAMBDAS, toy_settings, write_toy

from proxflow.pipeline.cache import files_in
from proxflow.report import write_report

RULES = {"ingest", "split", "featurize", "scale", "fit", "aggregate", "leaderboard", "report"}
IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}
HEAVY = {"dask", "distributed", "numba", "pyarrow", "zarr"}


def imported(stderr):
    return set(re.findall(r"^import time:.*\| +(\w+)", stderr, re.M))


def jobs_run(stderr):
    return re.findall(r"^(\w+) +[\d.]+ s  ", stderr, re.M)


def jobs_planned(stdout):
    return dict(re.findall(r"^(\w+) +(\d+)$", stdout, re.M))


def contents(folder):
    return {path: path.read_bytes() for path in files_in(folder)}


def test_plain_snakemake_runs_the_example(tmp_path):
    dry = snakemake(tmp_path, "--dry-run")
    assert set(jobs_planned(dry.stdout)) == RULES | {"all", "total"}
    assert len(dry.stdout.splitlines()) < 20
    assert not (tmp_path / "results").exists()

    done = snakemake(tmp_path)
    assert done.stdout == ""
    assert len(re.findall(r"dashboard: http://127\.0\.0\.1:\d+", done.stderr)) == 1
    assert "the loss is logistic" in done.stderr
    assert "results/example/report.html" in done.stderr
    result = Result(tmp_path / "results" / "example")
    assert result.summary["test"]["auc"] > 0.97
    assert len(result.table("leaderboard.csv")) == 2
    assert set(result.summary["seconds"]) == RULES

    (fit_log, _) = (tmp_path / ".snakemake/proxflow/logs/example").glob("fit-*.log")
    assert "new fits" in fit_log.read_text()

    before = contents(result.folder)
    again = snakemake(tmp_path, env=IMPORTS)
    assert "Nothing to be done" in again.stderr
    assert "snakemake" in imported(again.stderr)
    assert not imported(again.stderr) & HEAVY
    assert contents(result.folder) == before

    assert set(re.findall(r'label = "(\w+)', snakemake(tmp_path, "--dag").stdout)) >= RULES
    snakemake(tmp_path, "--report", "all.html")
    assert "validation curves behind the choice" in (tmp_path / "all.html").read_text()


def test_results_follow_the_config_back_and_forth(tmp_path):
    folder = tmp_path / "a {b} [c]"
    folder.mkdir()
    write_toy(folder / "toy.csv")
    result = Result(tmp_path / "results" / "config")

    def run_with(**changes):
        config = write_config(folder, toy_settings(**changes))
        return jobs_run(proxflow(tmp_path, "run", config).stderr), result.summary["fits_computed"]

    all_fits = len(LAMBDAS) * FITS_PER_LAMBDA
    assert run_with() == (["ingest", "split", "featurize", "scale", "fit", "aggregate"], all_fits)
    lasso = result.coefficients
    assert run_with(model={"penalty": "ridge"}) == (["fit", "aggregate"], all_fits)
    assert result.summary["penalty"] == "ridge"
    (experiment,) = (result.folder / "experiments").iterdir()
    assert {"report.html", "leaderboard.csv"} < {file.name for file in experiment.iterdir()}
    assert run_with() == ([], 0)
    assert result.coefficients == lasso
    assert "ridge" not in re.sub(r"(?s)<script.*?</script>", "", page(result))

    (result.folder / "coefficients.csv").unlink()
    assert run_with() == ([], 0)
    assert result.coefficients == lasso


def test_forceall_fits_again_from_nothing(tmp_path):
    write_toy(tmp_path / "toy.csv")
    result = run(tmp_path, toy_settings())
    proxflow(tmp_path, "run", "config.yaml", "--forceall", "-n")
    assert list(tmp_path.glob("results/.cache/lambdas/*"))
    proxflow(tmp_path, "run", "config.yaml", "--forceall")
    assert result.summary["fits_computed"] == len(LAMBDAS) * FITS_PER_LAMBDA


def page(result):
    return (result.folder / "report.html").read_text()


def test_a_configfile_takes_nothing_from_the_example(tmp_path):
    write_toy(tmp_path / "toy.csv")
    config = write_config(tmp_path, toy_settings())
    snakemake(tmp_path, "--configfile", config, "--config", "name=other", "--cores", "1")
    summary = Result(tmp_path / "results" / "other").summary
    assert (summary["rows"], summary["test"]) == (200, {})
    assert summary["objective"] == pytest.approx(run(tmp_path, config).summary["objective"])


@pytest.mark.parametrize(
    ("command", "change", "words"),
    [
        ("snakemake", {"model": {"penalti": "ridge"}}, "Did you mean model.penalty?"),
        ("proxflow", {"data": {"path": "absent.csv"}}, "absent.csv"),
        ("snakemake", {"data": {"target": "absent"}}, "absent"),
    ],
)
def test_a_mistake_gets_a_few_lines_and_keeps_the_results(tmp_path, command, change, words):
    write_toy(tmp_path / "toy.csv")
    folder = run(tmp_path, toy_settings(), draw=write_report).folder
    before = contents(folder)
    config = write_config(tmp_path, toy_settings(**change))
    if command == "snakemake":
        failed = snakemake(tmp_path, "--configfile", config, status=1)
    else:
        failed = proxflow(tmp_path, "run", config, status=1)
    assert words in failed.stderr
    assert len(failed.stderr.splitlines()) <= 5
    assert not re.search("Traceback|Exception|Error in rule", failed.stderr)
    assert contents(folder) == before


def test_a_grid_with_a_failure_publishes_the_rest_and_tries_again(tmp_path):
    write_toy(tmp_path / "toy.csv")
    config = write_config(tmp_path, toy_settings(grid={"model.loss": ["auto", "poisson"]}))
    failed = proxflow(tmp_path, "run", config, status=1)
    assert "1 of 2 experiments failed" in failed.stderr
    assert "Traceback" not in failed.stderr
    result = Result(tmp_path / "results" / "config")
    assert result.summary["loss"] == "logistic"
    assert "poisson" in page(result)
    assert jobs_planned(proxflow(tmp_path, "run", config, "-n").stdout)["fit"] == "1"


@pytest.mark.slow
def test_a_lost_store_is_reported_and_rebuilt(tmp_path):
    write_toy(tmp_path / "toy.csv")
    run(tmp_path, toy_settings())
    for chunk in tmp_path.glob("results/.cache/featurize/*/*.zarr"):
        if not chunk.name.endswith(".record.zarr"):
            shutil.rmtree(chunk)
    config = write_config(tmp_path, toy_settings(model={"penalty": "ridge"}))
    assert "cache is damaged" in proxflow(tmp_path, "run", config, status=1).stderr
    rebuilt = jobs_run(proxflow(tmp_path, "run", config).stderr)
    assert rebuilt == ["featurize", "scale", "fit", "aggregate"]


OUTER_WORKFLOW = """
import shutil
import proxflow

module train:
    snakefile: proxflow.snakefile()
    config: {settings}

use rule * from train as train_*

rule prepare:
    input: "raw.csv"
    output: "toy.csv"
    run: shutil.copy(input[0], output[0])

rule use_model:
    default_target: True
    input: rules.train_report.output.summary
    output: "copy.json"
    run: shutil.copy(input[0], output[0])
"""


def test_a_module_trains_on_data_that_another_rule_makes(tmp_path):
    outer = tmp_path / "Snakefile"
    outer.write_text(OUTER_WORKFLOW.format(settings=toy_settings()))
    for rows in (200, 150):
        write_toy(tmp_path / "raw.csv", rows=rows)
        snakemake(tmp_path, "--cores", "2", "--force-use-threads", snakefile=outer)
        assert json.loads((tmp_path / "copy.json").read_text())["rows"] == rows


TWO_MODULES = """
import shutil
import proxflow

module lasso:
    snakefile: proxflow.snakefile()
    config: {lasso}

module ridge:
    snakefile: proxflow.snakefile()
    prefix: "elsewhere"
    config: {ridge}

use rule * from lasso as lasso_*
use rule * from ridge as ridge_*

rule refit:
    default_target: True
    input: "results/lasso/summary.json", "results/ridge/model"
    output: "model.json"
    run: shutil.copy(input[1] + "/model.json", output[0])
"""


def test_two_modules_share_the_cache_and_later_rules_name_their_files(tmp_path):
    write_toy(tmp_path / "toy.csv")
    names = ("lasso", "ridge")
    settings = {name: toy_settings(model={"penalty": name}) | {"name": name} for name in names}
    outer = tmp_path / "Snakefile"
    outer.write_text(TWO_MODULES.format(**settings))
    flags = ("--cores", "2", "--force-use-threads")
    done = snakemake(tmp_path, *flags, snakefile=outer)
    assert [jobs_run(done.stderr).count(stage) for stage in ("ingest", "fit")] == [1, 2]
    results = [Result(tmp_path / "results" / name) for name in names]
    assert [result.summary["penalty"] for result in results] == list(names)
    assert (tmp_path / "model.json").exists()

    notes = results[1].folder / "model" / "notes.txt"
    notes.write_text("mine")
    fits = contents(tmp_path / "results/.cache/lambdas")
    assert not jobs_run(snakemake(tmp_path, *flags, "-R", "refit", snakefile=outer).stderr)
    assert contents(tmp_path / "results/.cache/lambdas") == fits
    again = snakemake(tmp_path, *flags, "-R", "ridge_fit", snakefile=outer)
    assert jobs_run(again.stderr) == ["fit", "aggregate"]
    assert results[1].summary["fits_computed"] == len(LAMBDAS) * FITS_PER_LAMBDA
    refused = snakemake(tmp_path, *flags, "--delete-all-output", snakefile=outer, status=1)
    assert "notes.txt" in refused.stderr
    assert notes.read_text() == "mine"


def test_a_sites_profile_sets_the_cores_and_jobs_request_their_memory(tmp_path):
    write_toy(tmp_path / "toy.csv")
    config = write_config(tmp_path, toy_settings(cluster={"memory": "1500MB"}))
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "config.yaml").write_text("cores: 7")
    planned = proxflow(tmp_path, "run", config, "--profile", "site", "-n", "--verbose").stdout
    fit = planned[planned.index("rule fit:") :].partition("\n\n")[0]
    assert "threads: 7" in fit
    assert "mem_mb=1500" in fit
    assert "log: .snakemake/proxflow/logs/config/fit-" in fit


@pytest.mark.slow
def test_jobs_in_separate_processes_give_the_same_result(tmp_path):
    folder = tmp_path / "with space"
    folder.mkdir()
    write_toy(folder / "toy.csv")
    config = write_config(folder, toy_settings())
    done = snakemake(folder, "--configfile", config, "--workflow-profile", "none", "--cores", "2")
    assert done.stderr.count("dashboard") == 6
    apart = Result(folder / "results" / "config")
    assert apart.summary["fits_computed"] == len(LAMBDAS) * FITS_PER_LAMBDA
    assert apart.coefficients == pytest.approx(run(tmp_path, config).coefficients, rel=1e-5)


@pytest.fixture
def served_toy(tmp_path):
    """The host and port of a loopback server that holds toy.csv."""
    write_toy(tmp_path / "toy.csv")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_no_credential_reaches_results_or_logs(tmp_path, served_toy):
    url = f"http://reader:hush1@{served_toy}/toy.csv?token=hush2"
    settings = toy_settings(data={"path": url}, cluster={"options": {"name": "hush3"}})
    config, work = write_config(tmp_path, settings), tmp_path / "work"
    work.mkdir()
    done = proxflow(work, "run", config, "--verbose", "--report=all.html", "--report-after-run")
    assert Result(work / "results" / "config").summary["rows"] == 200
    write_config(tmp_path, toy_settings(data={"path": url.replace("toy", "absent")}))
    failed = proxflow(work, "run", config, status=1)
    assert "absent.csv" in failed.stderr
    assert not re.search(r"hush\d", done.stderr + failed.stderr)
    assert [path for path, data in contents(work).items() if re.search(rb"hush\d", data)] == []

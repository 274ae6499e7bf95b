"""Ways for a test to run the workflow.

`run` goes through the same plan, cache and stages as the Snakefile, on plain threads in this
process, and takes a fraction of a second. `proxflow` and `snakemake` start the real commands.
"""

import csv
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from proxflow.config.study import load_study
from proxflow.data.threads import ThreadExecutor
from proxflow.pipeline import lock
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.inputs import survey
from proxflow.pipeline.journal import JOURNAL, Journal
from proxflow.pipeline.plan import plan_jobs
from proxflow.pipeline.publication import Publication, result_names
from proxflow.pipeline.publishing import assemble, publish
from proxflow.pipeline.runner import Runner

CHECKOUT = Path(__file__).resolve().parents[1]
COMMAND_SECONDS = 600


@dataclass(frozen=True)
class Result:
    """A folder of result files."""

    folder: Path
    computed: tuple[str, ...] = ()
    """The stage of each job that this run did not find in the cache."""

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def coefficients(self):
        """By feature, or by (feature, class) where there are several classes."""
        return {
            (row["feature"], row["class"]) if "class" in row else row["feature"]: float(
                row["coefficient"]
            )
            for row in self.table("coefficients.csv")
        }

    @property
    def experiments(self):
        return {path.name: Result(path) for path in sorted(self.folder.glob("experiments/*"))}

    def table(self, name):
        """The rows of a CSV file, as dicts of text."""
        with (self.folder / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


def write_config(folder, settings, name="config"):
    path = Path(folder) / f"{name}.yaml"
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(json.loads(json.dumps(settings, default=str)), path)
    return path


def write_table(path, columns):
    """A CSV file from {name: values}. Floats keep all their digits, and None is an empty cell."""
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return Path(path)


def run(folder, settings, name="config", draw=lambda folder: None):
    """Run nested settings, or a config file, with `folder` as the working folder.

    Relative data paths start at `folder`. A mistake raises ProxflowError. There is no
    report.html unless `draw` is `proxflow.report.write_report`.
    """
    folder = Path(folder)
    file = settings if isinstance(settings, Path) else write_config(folder, settings, name)
    study = load_study([file])
    cache, data, cluster = Cache(folder / "results"), study.config.data, study.config.cluster
    publication = Publication(cache.results / study.config.name)
    limits = [
        None if value == "auto" else int(value) for value in (cluster.workers, cluster.memory)
    ]
    held = lock.acquire(cache)
    try:
        notes = folder / ".snakemake" / "proxflow"
        plan = plan_jobs(study, survey(data.training_files, notes), survey(data.test_files, notes))
        publication.check_replaceable(result_names(study), plan.local_files)
        journal = Journal(publication.folder / JOURNAL, lock.current_run(cache))
        executor = nullcontext(ThreadExecutor(*limits))
        runner = Runner(plan, cache, journal, cluster, lambda config: executor)
        computed = []
        for job in plan.jobs.values():
            if cache.receipt(job.entry) is None:
                runner.run(job)
                computed.append(job.stage)
        assemble(plan, cache, publication, journal)
        publish(plan, cache, publication, journal, draw)
    finally:
        cache.forget_failures()
        held.release()
    return Result(publication.folder, tuple(computed))


def start(folder, *arguments, module="proxflow", env=None):
    """A command in a process group of its own, with both outputs piped."""
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, status=0):
    """Wait for a started command, and check its exit status."""
    with process:
        try:
            stdout, stderr = process.communicate(timeout=COMMAND_SECONDS)
        finally:
            process.kill()
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def proxflow(folder, *arguments, status=0, env=None):
    return finish(start(folder, *arguments, env=env), status)


def snakemake(folder, *arguments, snakefile=CHECKOUT / "Snakefile", status=0, env=None):
    process = start(folder, f"--snakefile={snakefile}", *arguments, module="snakemake", env=env)
    return finish(process, status)

"""The share of `fit` plus `aggregate` in which no worker has a task."""

import argparse
import json
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from harness import require, workload

from proxflow.cluster import open_executor
from proxflow.config.study import load_study
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.inputs import survey
from proxflow.pipeline.journal import Journal
from proxflow.pipeline.plan import plan_jobs
from proxflow.pipeline.runner import Runner


class Timed:
    """An executor on local threads that notes when each task runs."""

    def __init__(self, executor) -> None:
        self.executor, self.budget = executor, executor.budget
        self.tasks: list[tuple[float, float]] = []
        self.passes = self.pieces = 0

    def reduce(self, name, pieces, work, merge):
        self.passes, self.pieces = self.passes + 1, max(self.pieces, len(pieces))
        return self.executor.reduce(name, pieces, self.timed(work), merge)

    def map(self, name, items, work):
        return self.executor.map(name, items, self.timed(work))

    def timed(self, work):
        def task(argument):
            started = time.perf_counter()
            result = work(argument)
            self.tasks.append((started, time.perf_counter()))
            return result

        return task

    def busy(self) -> float:
        """The length of the union of the tasks' times."""
        total, reached = 0.0, 0.0
        for start, end in sorted(self.tasks):
            total, reached = total + max(end - max(start, reached), 0), max(reached, end)
        return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=4, help="of clicks")
    parser.add_argument("--config", type=Path, help="in place of clicks, such as IMDB's")
    parser.add_argument("--share", type=float, default=0.05, help="the most that passes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, config = Path(scratch), arguments.config
        if config is None:
            config = folder / "config.yaml"
            config.write_text(json.dumps(workload("clicks", arguments.scale, folder / "data")))
        study, cache = load_study([config]), Cache(folder / "results")
        data, cluster = study.config.data, study.config.cluster
        plan = plan_jobs(study, survey(data.path, folder), survey(data.test, folder))
        cache.create()
        with open_executor(cluster, cache.root) as executor:
            timed, seconds = Timed(executor), 0.0
            journal = Journal(folder / "progress.jsonl", "serial")
            runner = Runner(plan, cache, journal, cluster, lambda _: nullcontext(timed))
            for job in plan.jobs.values():
                if job.stage == "fit" and not seconds:
                    timed.tasks, timed.passes = [], 0
                started = time.perf_counter()
                runner.run(job)
                if job.stage in ("fit", "aggregate"):
                    seconds += time.perf_counter() - started
    share, core = 1 - timed.busy() / seconds, sum(end - start for start, end in timed.tasks)
    print(f"{share:.1%} of {seconds:.1f} s is serial.")
    print(
        f"{timed.passes} passes over up to {timed.pieces} pieces, "
        f"each {core / timed.passes * 1e3:.0f} ms of one core."
    )
    require(share <= arguments.share, f"The serial share is above {arguments.share:.0%}.")


if __name__ == "__main__":
    main()

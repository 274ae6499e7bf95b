"""The jobs that turn a plan's cache entries into results/<name>/, by way of a draft."""

import time
from collections.abc import Callable
from pathlib import Path

from proxflow import results
from proxflow.config.grid import Experiment
from proxflow.errors import DamagedStoreError
from proxflow.ownership import checksum
from proxflow.pipeline.cache import FILES, Cache, Receipt, key_of
from proxflow.pipeline.journal import Journal
from proxflow.pipeline.plan import Plan
from proxflow.pipeline.publication import Publication


def assemble(plan: Plan, cache: Cache, publication: Publication, journal: Journal) -> None:
    started = time.perf_counter()
    _draft(plan, cache, journal.run)
    _record("leaderboard", started, plan, cache, journal)
    publication.announce(plan.key)


def publish(
    plan: Plan,
    cache: Cache,
    publication: Publication,
    journal: Journal,
    draw: Callable[[Path], None],
) -> None:
    """`draw` adds the pages to the draft, so that all files appear together."""
    started, entry = time.perf_counter(), _draft_entry(plan)
    if not (cache.folder(entry) / FILES).exists():  # Only this job was asked for.
        _draft(plan, cache, journal.run)
    draw(cache.folder(entry) / FILES)
    _record("report", started, plan, cache, journal)
    receipts = filter(None, map(cache.receipt, plan.jobs))
    used = {*plan.jobs, *(used for receipt in receipts for used in receipt.uses)}
    failed = [name for name, last in plan.outcomes.items() if cache.failure(last.entries)]
    publication.replace(cache.folder(entry) / FILES, plan.key, used, failed, plan.local_files)
    cache.remove([entry])
    cache.release(plan.study.config.name)


def _draft_entry(plan: Plan) -> str:
    return f"drafts/{key_of(plan.study.config.name, plan.key)}"


def _record(stage: str, started: float, plan: Plan, cache: Cache, journal: Journal) -> None:
    seconds = time.perf_counter() - started
    results.record_seconds(cache.folder(_draft_entry(plan)) / FILES, {stage: seconds})
    journal.write("stage", stage=stage, experiment="", seconds=round(seconds, 3), summary="")


def _draft(plan: Plan, cache: Cache, run: str) -> None:
    with cache.dropping_damaged():
        receipts = {entry: receipt for entry in plan.jobs if (receipt := cache.receipt(entry))}
        fresh = {entry: receipt for entry, receipt in receipts.items() if receipt.run == run}
        entries = [_entry(experiment, plan, cache, fresh) for experiment in plan.study.experiments]
    seconds = dict.fromkeys((job.stage for job in plan.jobs.values()), 0.0)
    for entry, receipt in fresh.items():
        seconds[plan.jobs[entry].stage] += receipt.seconds
    facts = results.Run(
        name=plan.study.config.name,
        inputs=plan.digests,
        seconds=seconds,
        fits_computed=sum(receipt.fits_computed for receipt in fresh.values()),
        metric=plan.study.named_metric,
    )
    results.assemble(cache.begin(_draft_entry(plan)) / FILES, entries, facts)


def _entry(
    experiment: Experiment, plan: Plan, cache: Cache, fresh: dict[str, Receipt]
) -> results.Entry:
    known = (experiment.id, experiment.config, experiment.choices)
    if experiment.refusal:
        return results.Entry(*known, source=None, error=experiment.refusal)
    last = plan.outcomes[experiment.id]
    if error := cache.failure(last.entries):
        return results.Entry(*known, source=None, error=error)
    _verify(cache, last.entry)
    fits = sum(fresh[entry].fits_computed for entry in last.entries if entry in fresh)
    seconds = {
        stage: fresh[job.entry].seconds if job.entry in fresh else 0.0
        for stage, job in last.lineage.items()
    }
    source = cache.folder(last.entry) / FILES
    return results.Entry(*known, source=source, fits_computed=fits, seconds=seconds)


def _verify(cache: Cache, entry: str) -> None:
    receipt = cache.receipt(entry)
    if receipt is None:
        raise DamagedStoreError(cache.receipt_path(entry), "is missing")
    for name, expected in receipt.checksums.items():
        file = cache.folder(entry) / FILES / name
        if not file.is_file() or checksum(file) != expected:
            raise DamagedStoreError(file, "is missing or has changed")

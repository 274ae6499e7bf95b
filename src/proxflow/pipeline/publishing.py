"""The job that turns a plan's cache entries into results/<name>/."""

import time

from proxflow import results
from proxflow.config.grid import Experiment
from proxflow.errors import DamagedStoreError
from proxflow.ownership import checksum
from proxflow.pipeline import lock
from proxflow.pipeline.cache import FILES, Cache, Receipt, key_of
from proxflow.pipeline.plan import Plan
from proxflow.pipeline.publication import Publication


def publish(plan: Plan, cache: Cache, publication: Publication) -> None:
    started, run = time.perf_counter(), lock.current_run(cache)
    with cache.dropping_damaged():
        receipts = {entry: receipt for entry in plan.jobs if (receipt := cache.receipt(entry))}
        fresh = {entry: receipt for entry, receipt in receipts.items() if receipt.run == run}
        entries = [_entry(experiment, plan, cache, fresh) for experiment in plan.study.experiments]
    seconds = dict.fromkeys((job.stage for job in plan.jobs.values()), 0.0)
    for entry, receipt in fresh.items():
        seconds[plan.jobs[entry].stage] += receipt.seconds
    name = plan.study.config.name
    facts = results.Run(
        name=name,
        inputs=plan.digests,
        seconds=seconds,
        fits_computed=sum(receipt.fits_computed for receipt in fresh.values()),
        metric=plan.study.named_metric,
    )
    draft = cache.begin(f"drafts/{key_of(name)}") / FILES
    results.assemble(draft, entries, facts)
    results.record_seconds(draft, {"leaderboard": time.perf_counter() - started})
    used = {*plan.jobs, *(entry for receipt in receipts.values() for entry in receipt.uses)}
    failed = [entry.id for entry in entries if entry.error and entry.id in plan.outcomes]
    publication.replace(draft, plan.key, used, failed, plan.local_files)
    cache.remove([f"drafts/{key_of(name)}"])
    cache.release(name)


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
    return results.Entry(*known, source=cache.folder(last.entry) / FILES, fits_computed=fits)


def _verify(cache: Cache, entry: str) -> None:
    receipt = cache.receipt(entry)
    if receipt is None:
        raise DamagedStoreError(cache.receipt_path(entry), "is missing")
    for name, expected in receipt.checksums.items():
        file = cache.folder(entry) / FILES / name
        if not file.is_file() or checksum(file) != expected:
            raise DamagedStoreError(file, "is missing or has changed")

"""`proxflow cache`."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from pydantic import ByteSize

from proxflow.pipeline import lock
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.publication import entries_in_use


def cache(action: str, results: Path) -> None:
    store = Cache(results)
    if not store.root.is_dir():
        print(f"There is no cache in {results}/.")
    elif action == "prune":
        _prune(store)
    else:
        _show(store)


def _show(store: Cache) -> None:
    sizes = {entry: store.size(entry) for entry in store.entries()}
    used = entries_in_use(store)

    def row(name: str, entries: list[str]) -> None:
        total = _readable(sizes[entry] for entry in entries)
        unused = _readable(sizes[entry] for entry in entries if entry not in used)
        print(f"{name:<12}{len(entries):>8}{total:>11}{unused:>11}")

    print(f"{'stage':<12}{'entries':>8}{'size':>11}{'unused':>11}")
    for stage, entries in groupby(sizes, key=lambda entry: entry.partition("/")[0]):
        row(stage, list(entries))
    row("total", list(sizes))
    if not used.issuperset(sizes):
        print("\n`proxflow cache prune` deletes what is unused.")


def _prune(store: Cache) -> None:
    held = lock.acquire(store)
    try:
        unused = sorted(set(store.entries()) - entries_in_use(store))
        freed = _readable(map(store.size, unused))
        store.remove(unused)
    finally:
        held.release()
    print(f"Deleted {len(unused)} unused entries, {freed}.")


def _readable(sizes: Iterable[int]) -> str:
    return ByteSize(sum(sizes)).human_readable(decimal=True, separator=" ")

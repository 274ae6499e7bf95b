"""`proxflow cache`."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from pydantic import ByteSize

from proxflow.pipeline import lock
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.publication import entries_in_use


def cache(action: str, results: Path, unfinished: bool) -> None:
    store = Cache(results)
    if not store.exists():
        print(f"There is no cache in {results}/.")
    elif action == "prune":
        held = lock.acquire(store)
        try:
            _prune(store, unfinished)
        finally:
            held.release()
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


def _prune(store: Cache, unfinished: bool) -> None:
    if unfinished:
        for name in store.held():
            store.release(name)
    unused = set(store.entries()) - entries_in_use(store)
    freed = _readable(map(store.size, unused))
    store.remove(unused)
    print(f"Deleted {len(unused)} unused entries, {freed}.")
    if names := ", ".join(store.held()):
        print(f"Kept the work of unfinished runs ({names}). --unfinished deletes that too.")


def _readable(sizes: Iterable[int]) -> str:
    return ByteSize(sum(sizes)).human_readable(decimal=True, separator=" ")

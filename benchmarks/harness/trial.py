"""One row of the benchmark at one scale, and what all kinds of row have in common."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from harness.datasets import UnavailableError, prepare
from harness.ledger import Ledger, Result
from harness.processes import CommandError

log = logging.getLogger("benchmark")


@dataclass(frozen=True)
class Options:
    work: Path
    tolerances: Path
    tools: list[str] | None
    timeout: float
    search: bool
    untimed: bool
    finish: bool
    quick: bool

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.work / "results.jsonl")

    def wants(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


class Row(Protocol):
    name: str
    dataset: str
    scale: float
    target: float

    def run(self, trial: "Trial") -> None: ...


@dataclass(frozen=True)
class Trial:
    row: Row
    scale: float
    options: Options

    @cached_property
    def folder(self) -> Path:
        return prepare(self.row.dataset, self.scale, self.options.work)

    def results(self, row: Row) -> list[Result]:
        return list(self.options.ledger.latest().get((row.name, self.scale), {}).values())

    def record(self, tool: str, **figures: Any) -> None:
        if self.options.untimed:
            return
        result = Result(self.row.name, self.scale, tool, target=self.row.target, **figures)
        self.options.ledger.add(result)
        (self.options.work / "results.md").write_text(self.options.ledger.table())
        self.say(
            f"{tool} {result.status}" + (f", {result.seconds:.2f} s" if result.seconds else "")
        )

    def attempt(self, tool: str, measure: Callable[[], None]) -> None:
        """One tool's trouble is recorded, and costs the others nothing."""
        try:
            measure()
        except UnavailableError as reason:
            self.record(tool, status="skipped", notes=str(reason))
        except CommandError as error:
            self.say(f"{tool}: {error}")
            self.record(tool, status="failed", notes=str(error).splitlines()[0])

    def say(self, message: str) -> None:
        log.info("%s@%g: %s", self.row.name, self.scale, message)

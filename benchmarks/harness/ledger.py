"""Results, appended to a file as they come, and the table that shows the latest of them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

OURS = "proxflow"
_HEADINGS = (
    "Row", "Scale", "Tool", "Seconds", "Ratio", "Target", "Passes", "Peak MB", "Excess", "Notes",
)  # fmt: skip


@dataclass(frozen=True)
class Result:
    row: str
    scale: float
    tool: str
    status: Literal["finished", "stopped", "failed", "skipped"] = "finished"
    seconds: float | None = None
    """A lower bound if it was stopped."""
    peak_bytes: int | None = None
    passes: int | None = None
    excess: float | None = None
    """The worst relative excess of an objective over the best known."""
    competes: bool = True
    """False for a peer that did only part of the work."""
    target: float | None = None
    notes: str = ""


@dataclass(frozen=True)
class Ledger:
    file: Path

    def add(self, result: Result) -> None:
        with self.file.open("a") as lines:
            print(json.dumps(asdict(result)), file=lines)

    def latest(self) -> dict[tuple[str, float], dict[str, Result]]:
        """By row and scale, then by tool. A skip does not displace a measurement."""
        found: dict[tuple[str, float], dict[str, Result]] = {}
        for line in self.file.read_text().splitlines() if self.file.exists() else ():
            result = Result(**json.loads(line))
            tools = found.setdefault((result.row, result.scale), {})
            if result.status != "skipped" or result.tool not in tools:
                tools[result.tool] = result
        return found

    def table(self) -> str:
        lines = [_HEADINGS, ("---",) * len(_HEADINGS)]
        for tools in self.latest().values():
            lines += [_cells(result, tools) for result in tools.values()]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def fastest_peer(results: Iterable[Result]) -> Result | None:
    rivals = [one for one in results if one.tool != OURS and one.competes and one.seconds]
    return min(rivals, key=lambda one: (one.seconds, one.status == "stopped"), default=None)


def _cells(result: Result, tools: dict[str, Result]) -> tuple[str, ...]:
    """A peer's ratio is its time over ours. Ours is that of the fastest peer."""
    ours = tools.get(OURS)
    peer = fastest_peer(tools.values()) if result is ours else result
    ratio = target = ""
    if ours and ours.seconds and peer and peer.seconds:
        times = peer.seconds / ours.seconds
        ratio = f"{_bound(peer)}{times:.2f}x"
        if result is ours:
            ratio, target = f"**{ratio}**", f"{ours.target:g}x: {_verdict(times, ours, peer)}"
    return (
        result.row,
        f"{result.scale:g}",
        result.tool,
        f"{_bound(result)}{result.seconds:.2f}" if result.seconds else result.status,
        ratio,
        target,
        "" if result.passes is None else f"{result.passes:,}",
        "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f}",
        "" if result.excess is None else f"{result.excess:.1e}",
        result.notes,
    )


def _bound(result: Result) -> str:
    return "> " if result.status == "stopped" else ""


def _verdict(times: float, ours: Result, peer: Result) -> str:
    if times >= ours.target:
        return "met"
    if peer.status == "stopped":
        return "undecided"
    return "**missed**" if times >= 1 else "**lost**"

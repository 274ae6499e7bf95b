"""Rows that time the `fit` rule against other solvers, on the same matrix, folds and lambdas."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness import ours
from harness.datasets import Settings, settings_of
from harness.ledger import OURS, fastest_peer
from harness.objective import Models, Problem, worst_excess
from harness.peers import CORES, Peer, export, loosest_tolerance
from harness.trial import Trial

_PAST_TARGET = 1.25


@dataclass(frozen=True)
class FitRow:
    name: str
    dataset: str
    scale: float
    target: float
    peers: tuple[Peer, ...]
    """The likely winner first, since the others are stopped once they have lost to it."""
    changes: Settings = field(default_factory=dict)
    accuracy: float = 1e-5
    reference_tolerance: float = 1e-7
    """`solver.tolerance` of the untimed run that gives every fit a best known objective."""

    def run(self, trial: Trial) -> None:
        trial.attempt(OURS, lambda: _Contest(self, trial).hold())


class _Contest:
    def __init__(self, row: FitRow, trial: Trial) -> None:
        self.row, self.trial, self.options = row, trial, trial.options
        self.settings = settings_of(trial.folder, row.changes)
        self.run = ours.run(trial.folder, self.settings, keep=ours.STORES)
        self.problem: Problem = self.run.problem()
        self.objectives = self._objectives(self.run)
        self.misreport = float(np.abs(self.run.reported_objectives / self.objectives - 1).max())
        self.best_file = trial.folder / f"best-{row.name}.npz"
        self.best = self._best_known()
        self._improve(self.objectives)

    def hold(self) -> None:
        self._record_ours()
        before = self.best
        with TemporaryDirectory(dir=self.trial.folder) as folder:
            self._scratch = Path(folder)
            for peer in self.row.peers:
                if self.options.wants(peer.name):
                    self.trial.attempt(peer.name, partial(self._measure, peer))
        if (self.best < before).any():
            self._record_ours()

    def _record_ours(self) -> None:
        if not self.options.wants(OURS):
            return
        summary, excess = self.run.summary, worst_excess(self.objectives, self.best)
        notes = [f"{self.objectives.size} models"]
        notes += [f"validation and polish take {summary['seconds']['aggregate']:.1f} s more"]
        if self.options.quick:
            notes += ["no tighter reference"]
        if "accuracy" in summary["test"]:
            notes += [f"test accuracy {summary['test']['accuracy']:.4f}"]
        if self.misreport > self.row.accuracy:
            notes += [f"**reports objectives that are {self.misreport:.0e} off**"]
        self.trial.record(
            OURS,
            seconds=summary["seconds"]["fit"],
            peak_bytes=self.run.usage.peak_bytes,
            passes=summary["passes"],
            excess=excess,
            notes="; ".join(notes + self._shortfall(excess)),
        )

    def _measure(self, peer: Peer) -> None:
        peer.program()
        tolerance, setting = self._tolerance(peer)
        if self.options.untimed:
            return
        timeout, why = self._patience(peer)
        answer = peer.solve(self._exported, tolerance, peer.cross_validates, timeout)
        excess = self._excess(answer.models) if answer.models else None
        self.trial.record(
            peer.name,
            status="finished" if answer.models else "stopped",
            seconds=answer.seconds,
            peak_bytes=answer.peak_bytes,
            excess=excess,
            competes=peer.cross_validates,
            notes="; ".join([setting, *([why] if excess is None else self._shortfall(excess))]),
        )

    def _patience(self, peer: Peer) -> tuple[float, str]:
        others = (one for one in self.trial.results(self.row) if one.tool != peer.name)
        leader = fastest_peer(one for one in others if one.status == "finished")
        racing = peer.cross_validates and not self.options.finish
        if racing and leader and leader.seconds < self.options.timeout:
            return leader.seconds, f"stopped once slower than {leader.tool}"
        if self.options.quick and peer.cross_validates:
            enough = _PAST_TARGET * self.row.target * self.run.summary["seconds"]["fit"]
            return min(enough, self.options.timeout), "stopped past the target"
        return self.options.timeout, "timed out"

    def _tolerance(self, peer: Peer) -> tuple[float, str]:
        """With the words for it. A search is remembered, and starts from what was found before."""
        if not peer.cross_validates:
            return 0, f"**one** of the {self.objectives.size} models, at default settings"
        file, key = self.options.tolerances, f"{self.row.name} {peer.name}"
        known = json.loads(file.read_text()) if file.exists() else {}
        if self.options.quick and key not in known:
            return peer.first_tolerance, f"tolerance {peer.first_tolerance:.0e}, not searched"
        if self.options.search or key not in known:
            start = known[key]["tolerance"] if key in known else peer.first_tolerance
            found = loosest_tolerance(start, partial(self._suffices, peer))
            known[key] = {"tolerance": found, "scale": self.trial.scale}
            file.write_text(json.dumps(known, indent=2, sort_keys=True) + "\n")
        tolerance, scale = known[key]["tolerance"], known[key]["scale"]
        where = "" if scale == self.trial.scale else f", found at scale {scale:g}"
        return tolerance, f"tolerance {tolerance:.0e}{where}"

    def _suffices(self, peer: Peer, tolerance: float) -> bool | None:
        """On the full data's path, which is a third of the time that all six take on two cores."""
        answer = peer.solve(self._exported, tolerance, False, self.options.timeout / 2)
        if answer.models is None:
            self.trial.say(f"{peer.name} at {tolerance:.0e} timed out")
            return None
        excess = self._excess(answer.models)
        outcome = f"takes {answer.seconds:.1f} s and is {excess:.1e} above the best"
        self.trial.say(f"{peer.name} at {tolerance:.0e} {outcome}")
        return excess <= self.row.accuracy

    def _shortfall(self, excess: float) -> list[str]:
        return [f"**misses {self.row.accuracy:.0e}**"] if excess > self.row.accuracy else []

    def _excess(self, models: Models) -> float:
        objectives = np.full_like(self.best, np.nan)
        objectives[-1] = self.problem.objectives(self.problem.fits - 1, models)
        self._improve(objectives)
        return worst_excess(objectives, self.best)

    def _objectives(self, run: ours.Run) -> np.ndarray:
        """(fits, lambdas)"""

        def of_fit(fit: int) -> np.ndarray:
            return self.problem.objectives(fit, run.models(fit))

        with ThreadPoolExecutor(min(CORES, self.problem.fits)) as pool:
            return np.array(list(pool.map(of_fit, range(self.problem.fits))))

    def _best_known(self) -> np.ndarray:
        if self.best_file.exists():
            with np.load(self.best_file) as stored:
                if np.array_equal(stored["problem"], self._fingerprint):
                    return stored["best"]
        if self.options.quick:
            return self.objectives
        self.trial.say("fitting a tighter reference")
        tighter = {
            "model": self.settings["model"] | {"lambdas": self.problem.lambdas.tolist()},
            "solver": {"tolerance": self.row.reference_tolerance},
        }
        return self._objectives(ours.run(self.trial.folder, self.settings | tighter, ours.STORES))

    def _improve(self, objectives: np.ndarray) -> None:
        self.best = np.fmin(self.best, objectives)
        np.savez(self.best_file, best=self.best, problem=self._fingerprint)

    @cached_property
    def _fingerprint(self) -> np.ndarray:
        """Changes with the lambdas and with the folds."""
        by_fold = np.bincount(self.problem.fold, self.problem.x.sum(axis=1))
        return np.concatenate([self.problem.lambdas, by_fold]).astype(np.float32)

    @cached_property
    def _exported(self) -> Path:
        export(self.problem, self._scratch)
        return self._scratch

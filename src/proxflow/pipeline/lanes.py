"""Where a job computes. A small experiment is mostly Python, so each needs a process of its own."""

import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO, Any, Protocol

from proxflow import progress
from proxflow.data.executor import Budget, Executor
from proxflow.data.machine import release_memory
from proxflow.data.threads import ThreadExecutor, serial_blas
from proxflow.errors import ProxflowError
from proxflow.pipeline import console
from proxflow.pipeline.cache import Cache
from proxflow.pipeline.plan import Job, Plan
from proxflow.pipeline.startup import loading
from proxflow.pipeline.work import Made, Work

log = logging.getLogger("proxflow")

Say = Callable[[str], None]


class Lane(Protocol):
    """Runs one job at a time."""

    def run(self, job: Job, say: Say) -> Made: ...


@dataclass
class Here:
    plan: Plan
    cache: Cache
    executor: Executor
    _handover: dict[str, object] = field(default_factory=dict)
    """By the entry of the last job."""

    def run(self, job: Job, say: Say) -> Made:
        from proxflow.pipeline.stages import STAGES

        handed = next((left for by, left in self._handover.items() if by in job.entries), None)
        self._handover.clear()
        work = Work(job, self.plan, self.cache, self.executor, say, handed)
        made = STAGES[job.stage](work)
        self._handover[job.entry] = made.handover
        release_memory()
        return replace(made, handover=None, uses=work.uses)


@dataclass
class _Account:
    """All that a job in another process has to tell."""

    made: Made | None = None
    error: Exception | None = None
    said: list[str] = field(default_factory=list)
    paths: list[progress.PathState] = field(default_factory=list)

    @classmethod
    def of(cls, lane: Here, entry: str) -> "_Account":
        account = cls()
        try:
            with progress.listening(account.paths.append):
                account.made = lane.run(lane.plan.jobs[entry], account.said.append)
        except Exception as error:
            error.add_note(traceback.format_exc())  # Pickling drops the traceback.
            account.error = error
        return account

    def replay(self, say: Say) -> Made:
        for message in self.said:
            say(message)
        for state in self.paths:
            progress.announce(state)
        if self.error is not None:
            raise self.error
        return self.made  # type: ignore[return-value]


@dataclass(frozen=True)
class OnWorker:
    """A whole job as one task of the cluster, with that task's memory."""

    plan: Plan
    cache: Cache
    executor: Executor

    def run(self, job: Job, say: Say) -> Made:
        half = self.executor.budget.task_bytes // 2
        whole = (self.plan, Cache(self.cache.results.absolute()), Budget(1, half, half), job.entry)
        (account,) = self.executor.map(job.stage, [whole], _as_task)
        return account.replay(say)


def _as_task(whole: tuple[Plan, Cache, Budget, str]) -> _Account:
    plan, cache, budget, entry = whole
    return _Account.of(Here(plan, cache, ThreadExecutor.within(budget)), entry)


class Helper:
    """A process of this machine. It ends with its standard input, and so with the run."""

    def __init__(self, plan: Plan, cache: Cache, budget: Budget) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the run to handle.
        )
        self._setup = (plan, cache, budget, log.level)

    def start(self) -> None:
        """Returns once it has loaded the libraries."""
        self._ask(self._setup)

    def run(self, job: Job, say: Say) -> Made:
        account: _Account = self._ask(job.entry)
        return account.replay(say)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # Closes the pipes, and waits.
            pass

    def _ask(self, request: object) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        try:
            _send(request, requests)
            return pickle.load(answers)
        except (OSError, EOFError, ValueError):
            self.close()
            raise ProxflowError(
                "The process that ran this experiment died, most likely for lack of memory. "
                "Set cluster.memory to what this machine can spare, and run again."
            ) from None


class Lanes:
    """Hands each job to a free lane, and if it can to the one that ran the job before it."""

    def __init__(self, ready: Sequence[Lane]) -> None:
        self._free: list[tuple[Lane, str | None]] = [(lane, None) for lane in ready]
        self._changed = threading.Condition()

    def add_when_started(self, helper: Helper) -> None:
        """No job waits for it. One that fails to start is never used."""

        def start() -> None:
            with suppress(ProxflowError):
                helper.start()
                self._release(helper, None)

        threading.Thread(target=start, name="proxflow-lane", daemon=True).start()

    def run(self, job: Job, say: Say) -> Made:
        with self._taken(job) as lane:
            return lane.run(job, say)

    @contextmanager
    def _taken(self, job: Job) -> Iterator[Lane]:
        with self._changed:
            self._changed.wait_for(lambda: self._free)
            follows = [last in job.entries for _, last in self._free]
            lane, _ = self._free.pop(follows.index(True) if any(follows) else 0)
        try:
            yield lane
        finally:
            if not (isinstance(lane, Helper) and lane.has_ended):
                self._release(lane, job.entry)

    def _release(self, lane: Lane, last: str | None) -> None:
        with self._changed:
            self._free.append((lane, last))
            self._changed.notify()


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """The helper's side."""
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    with loading():
        import scipy.linalg  # noqa: F401  Its BLAS can be limited only once it is loaded.

        import proxflow.pipeline.stages  # noqa: F401
    threading.Thread(target=listen, daemon=True).start()
    plan, cache, budget, level = requests.get()
    console.speak(max(level, logging.WARNING))
    lane = Here(plan, cache, ThreadExecutor.within(budget))
    with serial_blas(), suppress(BrokenPipeError):
        _send(None, answers)
        while True:
            _send(_Account.of(lane, requests.get()), answers)

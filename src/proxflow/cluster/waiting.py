"""Waits that end: on a timeout, when the run is closed, or on Ctrl-C."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from proxflow.errors import ProxflowError

T = TypeVar("T")

POLL_SECONDS = 0.1
CHECK_SECONDS = 1.0


class Deadline:
    """Polled at least each second. A longer gap is a suspension, which does not count."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._polled = time.monotonic()

    def passed(self) -> bool:
        before, self._polled = self._polled, time.monotonic()
        self._left -= min(self._polled - before, 2 * CHECK_SECONDS)
        return self._left < 0


class Watch:
    """Every wait of one run goes through its watch."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def check_open(self) -> None:
        if self._closed.is_set():
            raise ProxflowError("The run was stopped.")

    def pause(self) -> None:
        self._closed.wait(POLL_SECONDS)
        self.check_open()

    def ask(self, who: str, request: Callable[[], T]) -> T:
        """The answer to a blocking request, which must come within the timeout."""
        deadline = Deadline(self.timeout)

        def check() -> None:
            if deadline.passed():
                raise ProxflowError(
                    f"{who} gave no answer in {self.timeout:g} s. "
                    "Check that it can be reached, or raise cluster.timeout."
                )

        return self.result(in_background(request), check)

    def result(self, future: Future[T], check: Callable[[], object]) -> T:
        """Computing may take any time, as long as `check`, called each second, does not raise."""
        checked = time.monotonic()
        while not wait([future], POLL_SECONDS).done:
            self.check_open()
            if time.monotonic() - checked > CHECK_SECONDS:
                check()
                checked = time.monotonic()
        if future.exception() is not None:
            self.check_open()  # Closing breaks connections, which is no news.
        return future.result()


def in_background(call: Callable[[], T]) -> Future[T]:
    """On a daemon thread: a pool's thread, stuck in a call, would keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="proxflow-wait", daemon=True).start()
    return future

"""What a pass costs beyond its arithmetic: each block waits for a set time, without the GIL."""

import argparse
import operator
import statistics
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from proxflow.cluster import open_executor
from proxflow.config.settings import ClusterConfig


@dataclass(frozen=True)
class Piece:
    rows: int = 100_000

    def prefetch(self) -> None:
        pass


@dataclass(frozen=True)
class Gradient:
    """Carries coefficients there, and as many numbers back."""

    coefficients: np.ndarray
    seconds: float

    def __call__(self, pieces: Iterable[Piece]) -> np.ndarray:
        time.sleep(self.seconds * len(list(pieces)))
        return self.coefficients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", action="store_true")
    parser.add_argument("--kilobytes", type=int, default=1000, help="of coefficients")
    arguments = parser.parse_args()
    options = {"processes": arguments.processes}
    config = ClusterConfig(workers=2, options=options)
    pieces, coefficients = [Piece(), Piece()], np.ones(arguments.kilobytes * 125)
    with tempfile.TemporaryDirectory() as folder, open_executor(config, Path(folder)) as executor:
        for seconds, passes in ((0.03, 30), (0.25, 12)):
            costs, cpu = [], time.process_time()
            for _ in range(passes):
                started = time.perf_counter()
                executor.reduce("gradient", pieces, Gradient(coefficients, seconds), operator.add)
                costs.append(time.perf_counter() - started - seconds)
                time.sleep(0.002)  # The solver's step.
            cpu = (time.process_time() - cpu) / passes
            print(
                f"Blocks of {seconds * 1e3:.0f} ms: {statistics.median(costs) * 1e3:.1f} ms more "
                f"for a pass (median), and {cpu * 1e3:.1f} ms of this process's CPU"
            )


if __name__ == "__main__":
    main()

"""Time proxflow beside its peers, check every objective, and print a Markdown table.

    python benchmarks/run.py                      every row, at its usual scale
    python benchmarks/run.py clicks@1 'ridge-*'   some rows; @ gives one a scale of its own

Results are kept in the work folder as they come, and the table shows the latest of each.
"""

import argparse
import logging
import signal
import sys
from fnmatch import filter as matching
from pathlib import Path

from harness.datasets import usable_scale
from harness.ledger import OURS
from harness.peers import ADELIE, DASK_ML, GLMNET, SKLEARN, SPARK
from harness.rows import ROWS
from harness.trial import Options, Trial

HERE = Path(__file__).resolve().parent


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {row.name}@{row.scale:g}" for row in ROWS.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    tools = [OURS, *(peer.name for peer in (GLMNET, ADELIE, SKLEARN, DASK_ML, SPARK))]
    add = main.add_argument
    add("rows", nargs="*", default=["*"], metavar="ROW[@SCALE]", help="names or patterns")
    add("--scale", type=float, help="for every row that has no @")
    add("--tools", nargs="+", choices=tools, help="time only these; earlier results stand")
    add("--timeout", type=float, default=600, help="seconds for a peer (default: %(default)s)")
    add("--finish", action="store_true", help="let a peer go on when it has lost to another")
    add("--search", action="store_true", help="find the peers' tolerances again, at this scale")
    add("--untimed", action="store_true", help="only prepare data, references and tolerances")
    add("--quick", action="store_true", help="no reference or search; stop peers at the target")
    add("--work", type=Path, default=HERE / "work", help="for data and results")
    add("--tolerances", type=Path, default=HERE / "tolerances.json", help="the searches' findings")
    return main


def trials(requests: list[str], scale: float | None, options: Options) -> list[Trial]:
    found = []
    for request in requests:
        pattern, _, own_scale = request.partition("@")
        if not (names := matching(ROWS, pattern)):
            raise ValueError(f"no row is called {pattern}; --help lists them")
        for row in (ROWS[name] for name in names):
            size = float(own_scale or scale or row.scale)
            found.append(Trial(row, usable_scale(row.dataset, size), options))
    return found


def main() -> None:
    given = parser().parse_args()
    work = given.work.resolve()
    options = Options(
        work,
        given.tolerances,
        given.tools,
        given.timeout,
        given.search,
        given.untimed,
        given.finish,
        given.quick,
    )
    try:
        chosen = trials(given.rows, given.scale, options)
    except ValueError as mistake:
        parser().error(str(mistake))
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("benchmark").setLevel(logging.INFO)
    # Unwind, so that the command being timed ends with this one.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    work.mkdir(parents=True, exist_ok=True)
    for trial in chosen:
        trial.row.run(trial)
    print(options.ledger.table(), end="")


if __name__ == "__main__":
    main()

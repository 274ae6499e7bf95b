"""Time `fit` plus `aggregate` on each fitting row, back to back with an earlier release.

git worktree add ../released COMMIT
python benchmarks/release.py ../released            every row, at its usual scale
python benchmarks/release.py ../released imdb wide  some rows
"""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path

from harness.datasets import UnavailableError, prepare, settings_of
from harness.fits import FitRow
from harness.ours import command
from harness.rows import ROWS

HERE = Path(__file__).resolve().parent


def timed(checkout: Path, folder: Path, row: FitRow) -> tuple[float, int]:
    """Seconds and passes of a run with nothing cached."""
    (folder / "run.yaml").write_text(json.dumps(settings_of(folder, row.changes) | {"name": "run"}))
    reset = partial(shutil.rmtree, folder / "results", ignore_errors=True)
    command(folder, "run", "run.yaml", reset=reset, PYTHONPATH=str(checkout.resolve() / "src"))
    summary = json.loads((folder / "results" / "run" / "summary.json").read_text())
    reset()
    if not summary["converged"]:
        raise RuntimeError(f"{row.name} did not converge under {checkout}.")
    return summary["seconds"]["fit"] + summary["seconds"]["aggregate"], summary["passes"]


def main() -> None:
    fitting = {name: row for name, row in ROWS.items() if isinstance(row, FitRow)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("released", type=Path, help="a checkout of the earlier release")
    parser.add_argument("rows", nargs="*", default=list(fitting))
    parser.add_argument("--work", type=Path, default=HERE / "work", help="for the data")
    given = parser.parse_args()
    print("| Row | Then | Passes | Now | Passes | Now over then |\n|---|---|---|---|---|---|")
    for row in (fitting[name] for name in given.rows):
        try:
            folder = prepare(row.dataset, row.scale, given.work.resolve())
        except UnavailableError as reason:
            print(f"| `{row.name}` | Skipped: {reason} | | | | |")
            continue
        then, now = (timed(checkout, folder, row) for checkout in (given.released, HERE.parent))
        cells = f"{then[0]:.1f} s", then[1], f"{now[0]:.1f} s", now[1], f"{now[0] / then[0]:.2f}"
        print(f"| `{row.name}` | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()

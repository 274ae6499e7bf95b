"""The commands, their options and their help."""

from argparse import REMAINDER, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from proxflow import __version__

Command = Callable[[str, str, str], ArgumentParser]

RUN_USAGE = "proxflow run CONFIG [Snakemake flags]"

_FIRST_STEPS = """\
first steps:
  proxflow init reviews.csv --target label
  proxflow run config.yaml
  proxflow predict results/reviews/model new.csv -o scored.csv"""

_RUN_FLAGS = """\
Results go to results/<name>/ under the working folder. Whatever an earlier run has
computed is reused, and an interrupted run resumes.

useful Snakemake flags:
  -n             say what would be computed, and compute nothing
  --cores N      use N cores rather than all
  --dag          print the jobs as a Graphviz graph
  --quiet        print only warnings and errors
  --verbose      print Snakemake's own messages too"""


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """`handler` names the function, as module:name, that takes the other arguments."""
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        hint = ". Snakemake's flags go after CONFIG." if "flags" in arguments else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return vars(arguments)


def _parser() -> ArgumentParser:
    main = ArgumentParser(
        prog="proxflow",
        description="Cross-validated penalized linear models on data larger than memory.",
        epilog=_FIRST_STEPS,
        formatter_class=RawDescriptionHelpFormatter,
    )
    main.add_argument("--version", action="version", version=f"proxflow {__version__}")
    commands = main.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, purpose: str) -> ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        added = commands.add_parser(
            name, help=purpose, description=description, formatter_class=RawDescriptionHelpFormatter
        )
        added.set_defaults(handler=handler)
        return added

    for add in (_init, _run, _predict, _evaluate, _export, _cache):
        add(command)
    return main


def _init(command: Command) -> None:
    init = command("init", "init:init", "write a config, with the role of each column")
    init.add_argument("data", metavar="DATA", help="file, glob, folder or URL")
    init.add_argument("--target", metavar="COLUMN", help="what to predict (not for LIBSVM files)")
    init.add_argument(
        "-o",
        "--out",
        type=Path,
        default=Path("config.yaml"),
        help="never overwritten (default: %(default)s)",
    )
    init.add_argument(
        "--columns",
        metavar="A,B,...",
        type=lambda names: names.split(","),
        help="names for a file with no header",
    )
    _add_samples(init)
    init.add_argument("--encoding", help="such as latin-1 (default: utf-8)")
    init.add_argument("--delimiter", help="where it cannot be told from the file")


def _run(command: Command) -> None:
    run = command("run", "run:run", "fit, validate and report what a config asks for")
    run.usage = RUN_USAGE
    run.epilog = _RUN_FLAGS
    run.add_argument("config", metavar="CONFIG", type=Path, help="a YAML file")
    flags = run.add_argument("flags", metavar="...", nargs=REMAINDER, help="handed to Snakemake")
    flags.required = False


def _predict(command: Command) -> None:
    predict = command("predict", "score:predict", "write one prediction for each row, in order")
    _add_scoring_arguments(predict)
    predict.add_argument(
        "-o", "--out", type=Path, required=True, help="CSV or Parquet, by its suffix"
    )
    _add_keep(predict)
    predict.add_argument(
        "--explain", metavar="K", type=int, help="add each row's K largest reasons, by name"
    )
    predict.add_argument(
        "--interval",
        metavar="LEVEL",
        type=float,
        help="regression: add low and high, which hold this share of targets, such as 0.9",
    )
    predict.add_argument(
        "--threshold", metavar="P", type=float, help="two classes: in place of the model's own"
    )


def _export(command: Command) -> None:
    export = command("export", "export:export", "write a model for a system without Python")
    _add_model(export)
    export.add_argument("--format", choices=("sql", "onnx", "plink"), required=True)
    export.add_argument("-o", "--out", type=Path, required=True, help="the file to write")
    sql = export.add_argument_group("SQL")
    sql.add_argument("--table", metavar="NAME", help="the table to score (default: data)")
    sql.add_argument(
        "--dialect", help="such as duckdb, sqlite, postgres or spark (default: generic SQL)"
    )
    _add_keep(sql)


def _add_samples(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--samples", metavar="TABLE", help="with PLINK files: the people's columns, joined on IID"
    )


def _add_keep(options: Any) -> None:
    options.add_argument(
        "--keep",
        metavar="COLUMN",
        action="append",
        default=[],
        help="copy this column to the output; may be repeated",
    )


def _evaluate(command: Command) -> None:
    purpose = "print a model's metrics on labelled data, as JSON"
    _add_scoring_arguments(command("evaluate", "score:evaluate", purpose))


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="such as results/NAME/model")


def _add_scoring_arguments(scoring: ArgumentParser) -> None:
    _add_model(scoring)
    scoring.add_argument("data", metavar="DATA", nargs="+", help="file, glob, folder or URL")
    _add_samples(scoring)
    scoring.add_argument("--workers", metavar="N", help="cores to use (default: all)")
    scoring.add_argument("--memory", metavar="SIZE", help="the memory budget, such as 2GB")


def _cache(command: Command) -> None:
    cache = command("cache", "cache:cache", "show the size of the cache, or prune it")
    cache.add_argument(
        "action", nargs="?", choices=("size", "prune"), default="size", help="default: size"
    )
    cache.add_argument(
        "--results", metavar="FOLDER", type=Path, default=Path("results"), help="default: results"
    )
    cache.add_argument(
        "--unfinished", action="store_true", help="also prune the work of runs that did not end"
    )
    cache.epilog = "`prune` deletes every entry that no result in the folder was made from."

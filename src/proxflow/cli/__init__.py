"""The `proxflow` command. Each subcommand loads what it needs only once it is chosen."""

import signal
from collections.abc import Sequence
from importlib import import_module

from proxflow.cli.arguments import parse
from proxflow.pipeline import console


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    module, function = arguments.pop("handler").split(":")
    console.speak()
    try:
        getattr(import_module(f"proxflow.cli.{module}"), function)(**arguments)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        console.report(error)
        return 1
    return 0

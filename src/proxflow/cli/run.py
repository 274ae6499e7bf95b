"""`proxflow run`: the bundled workflow, in this process."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from ruamel.yaml import YAML

from proxflow.bundle import snakefile
from proxflow.cli.arguments import RUN_USAGE
from proxflow.config.study import load_study
from proxflow.config.yaml_file import read_file
from proxflow.data.machine import this_machine
from proxflow.pipeline.startup import loading

_DEFAULT_RATE = (100, 1)
"""Snakemake's limit on the jobs that start, and its span in seconds."""


def run(config: Path, flags: list[str]) -> None:
    if flags:
        read_file(config)  # Snakemake would report a syntax error without its line.
    else:
        load_study([config])  # No flag can mend the config, so a mistake need not wait.
    with loading():
        from snakemake.cli import args_to_api, get_argument_parser, parse_args
        from snakemake.exceptions import print_exception

    if flags:  # Snakemake would put a hundred lines of usage before a mistake.
        checker = get_argument_parser()
        checker.usage = RUN_USAGE
        checker.parse_args(flags)
    own = [f"--configfile={config.absolute()}", *_profile_flags(), f"--snakefile={snakefile()}"]
    try:
        parser, arguments = parse_args([*own, *flags])
        if arguments.executor in (None, "local", "dryrun", "touch"):
            _suit_local_jobs(arguments)
        with _writable_cache():
            succeeded = args_to_api(arguments, parser)
    except Exception as error:
        print_exception(error)
        succeeded = False
    sys.exit(0 if succeeded else 1)


def _suit_local_jobs(arguments: Namespace) -> None:
    """Only where neither a flag nor the site's profile has spoken."""
    if arguments.cores is None and arguments.jobs is None:
        arguments.cores = this_machine().cores
    # The default rate spares a batch system, and costs local jobs up to a second at the end.
    rate = arguments.max_jobs_per_timespan
    if (rate.max_jobs, rate.timespan) == _DEFAULT_RATE:
        arguments.max_jobs_per_timespan = None


@contextmanager
def _writable_cache() -> Iterator[None]:
    """Snakemake stops if it cannot make a folder in the user's cache, as under `docker --user`."""
    from snakemake.common import get_appdirs

    with ExitStack() as stack:
        try:
            (folder := Path(get_appdirs().user_cache_dir)).mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
        except OSError:
            os.environ["XDG_CACHE_HOME"] = stack.enter_context(TemporaryDirectory())
        yield


def _profile_flags() -> list[str]:
    """As flags, because Snakemake would prefer any profile that lies in the working folder."""
    profile = Path(snakefile()).parent / "profiles" / "default" / "config.yaml"
    settings = YAML(typ="safe", pure=True).load(profile)
    del settings["cores"]  # A flag would override the site's profile.
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in settings.items()]
    return [*flags, "--workflow-profile=none"]

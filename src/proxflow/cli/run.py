"""`proxflow run`: the bundled workflow, in this process."""

from pathlib import Path

from ruamel.yaml import YAML

from proxflow.bundle import snakefile
from proxflow.cli.arguments import RUN_USAGE
from proxflow.config.study import load_study
from proxflow.config.yaml_file import read_file
from proxflow.pipeline.startup import loading


def run(config: Path, flags: list[str]) -> None:
    if flags:
        read_file(config)  # Snakemake would report a syntax error without its line.
    else:
        load_study([config])  # No flag can mend the config, so a mistake need not wait.
    with loading():
        from snakemake.cli import get_argument_parser, main

    if flags:  # Snakemake would put a hundred lines of usage before a mistake.
        checker = get_argument_parser()
        checker.usage = RUN_USAGE
        checker.parse_args(flags)
    own = [f"--configfile={config.absolute()}", *_profile_flags(), f"--snakefile={snakefile()}"]
    main([*own, *flags])


def _profile_flags() -> list[str]:
    """As flags, because Snakemake would prefer any profile that lies in the working folder."""
    profile = Path(snakefile()).parent / "profiles" / "default" / "config.yaml"
    settings = YAML(typ="safe", pure=True).load(profile)
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in settings.items()]
    return [*flags, "--workflow-profile=none"]

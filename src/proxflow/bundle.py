"""Where the workflow's files are: inside the installed package, or at the top of a checkout."""

from pathlib import Path


def snakefile() -> str:
    """The path to give a Snakemake `module`."""
    package = Path(__file__).resolve().parent
    installed = package / "bundled" / "Snakefile"
    return str(installed if installed.exists() else package.parents[1] / "Snakefile")

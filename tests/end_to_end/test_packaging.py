"""The package as a stranger installs it. These tests download its dependencies."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from running import CHECKOUT, Result
from toy_data import write_toy

pytestmark = pytest.mark.slow

UV = [sys.executable, "-m", "uv"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def interpreter(version):
    from_pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    return (from_pyenv or [shutil.which(f"python{version}")])[-1] or pytest.skip(version)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that both are tested."""
    folder = tmp_path_factory.mktemp("dist")
    call(*UV, "build", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_workflow_once(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    rules = sorted(path.relative_to(CHECKOUT) for path in CHECKOUT.glob("workflow/rules/*.smk"))
    assert sorted(n for n in names if n.endswith(".smk")) == [
        f"proxflow/bundled/{r}" for r in rules
    ]
    assert {"proxflow/bundled/Snakefile", "proxflow/py.typed"} <= set(names)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_a_read_only_install_works_from_a_folder_with_a_space(tmp_path, wheel, version, source):
    install, home, work = tmp_path / "the env", tmp_path / "home", tmp_path / "my work"
    package = wheel if source == "wheel" else f"proxflow @ git+{CHECKOUT.as_uri()}"
    call(*UV, "venv", "--python", interpreter(version), install)
    python = install / "bin" / "python"
    call(*UV, "pip", "install", "--link-mode=copy", "-p", python, package)
    home.mkdir()
    work.mkdir()
    write_toy(work / "toy.csv")
    # Root ignores permissions for as long as it holds its capabilities.
    mortal = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPYCACHEPREFIX": str(home)}

    def proxflow(*arguments):
        call(*mortal, install / "bin" / "proxflow", *arguments, cwd=work, env=environment)

    def kernels():
        return {path: path.stat().st_mtime_ns for path in home.rglob("*.nb[ci]")}

    call("chmod", "-R", "a-w", install)
    try:
        proxflow("init", "toy.csv", "--target", "y")
        proxflow("run", "config.yaml")
        compiled = kernels()
        shutil.rmtree(work / "results")
        proxflow("run", "config.yaml")
        assert kernels() == compiled != {}
        proxflow("predict", "results/toy/model", "toy.csv", "-o", "scored.csv")
    finally:
        call("chmod", "-R", "u+w", install)
        shutil.rmtree(install)
    assert Result(work / "results" / "toy").summary["cv"]["auc"] > 0.75
    assert len(Result(work).table("scored.csv")) == 200

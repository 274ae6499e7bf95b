"""Run config/slurm.yaml on a real one-node Slurm, against a local run, and stop one with Ctrl-C.

Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
"""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml
from harness import ROOT, Run, isolate, require, started, wait_until

CONFIG = """\
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=batch Nodes=localhost Default=YES State=UP
"""


def ask(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


def jobs() -> list[str]:
    return ask("squeue", "--noheader", "--format=%T").split()


@contextmanager
def slurm(folder: Path) -> Iterator[None]:
    folder.mkdir()
    folder.parent.chmod(0o755)  # munge insists that anyone can reach its socket.
    # Slurm cannot resolve even 127.0.0.1 on a machine that has no other address.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "--foreground", *(f"--{k}={folder}/munge.{v}" for k, v in files.items())]
    log = folder / "log.txt"
    with ExitStack() as stack:
        stack.enter_context(started(munged, log))
        try:
            wait_until((folder / "munge.socket").exists, "munge", 20)
            stack.enter_context(started(["slurmctld", "-D"], log))
            stack.enter_context(started(["slurmd", "-D"], log))
            wait_until(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle\n", "Slurm", 30)
        except SystemExit:
            print(log.read_text())
            raise
        yield


def main() -> None:
    isolate()
    settings = yaml.safe_load((ROOT / "config" / "slurm.yaml").read_text())
    with tempfile.TemporaryDirectory() as scratch, slurm(Path(scratch, "slurm")):
        folder = Path(scratch)
        local = Run(folder / "local", {"data": settings["data"]}).complete()
        run = Run(folder / "with a space", settings, timeout=120).complete()
        wait_until(lambda: not jobs(), "the jobs to end", 30)
        print(f"Slurm: objectives within {run.gap_to(local):.0e}, no job left", flush=True)

        stopped = Run(folder / "stopped", settings, workers=3)
        with stopped.start() as process:
            wait_until(lambda: sorted(jobs()) == ["PENDING", "RUNNING", "RUNNING"], "three jobs")
            process.send_signal(signal.SIGINT)
            require(process.wait(15) != 0, "Ctrl-C went unnoticed.")
            wait_until(lambda: not jobs(), "the jobs to be cancelled", 20)
        print("Ctrl-C with two jobs running and one queued: no job left")


if __name__ == "__main__":
    main()

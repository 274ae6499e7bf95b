"""Run the example through `kind: ssh` on a real sshd, then kill a run and look for leftovers.

Needs root and Debian's openssh-server.
"""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from harness import Run, accepts, isolate, require, started, wait_until

PORT = 2222
SETTINGS = {"data": {"path": "sklearn://breast_cancer", "target": "target"}}


def sshd_command(folder: Path) -> list[str]:
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{PORT} {(folder / 'host.pub').read_text()}")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    Path("/run/sshd").mkdir(0o755)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{PORT}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\n"
        f'SetEnv "PYTHONPATH={os.environ.get("PYTHONPATH", "")}"\n'
    )
    return ["/usr/sbin/sshd", "-De", "-f", str(folder / "sshd_config")]


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    isolate()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        connect = {
            "port": PORT,
            "client_keys": [str(folder / "user")],
            "known_hosts": str(folder / "known"),
            "config": None,
            "agent_path": None,
        }
        options = {"hosts": ["127.0.0.1"] * 3, "connect_options": connect}
        cluster = {"kind": "ssh", "memory": "2GB", "timeout": 120, "options": options}
        with started(sshd_command(folder), folder / "sshd.txt") as sshd:
            wait_until(lambda: accepts(PORT), "sshd", 20)
            local = Run(folder / "local", SETTINGS).complete()
            run = Run(folder / "ssh", SETTINGS, **cluster).complete()
            print(f"SSH: objectives within {run.gap_to(local):.0e}", flush=True)
            require("tls://" in run.log.read_text(), "The scheduler does not use TLS.")

            killed = Run(folder / "killed", SETTINGS, **cluster)
            with killed.start():
                wait_until(lambda: "dashboard" in killed.log.read_text(), "the cluster")
                remote = psutil.Process(sshd.pid).children(recursive=True)
            wait_until(lambda: not any(map(alive, remote)), "the remote processes to end", 90)
            print(f"SIGKILL: none of {len(remote)} remote processes left")


if __name__ == "__main__":
    main()

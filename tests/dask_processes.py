"""A real Dask scheduler and workers, as processes on loopback."""

import os
import socket
import subprocess
import sys
import time

PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class DaskProcesses:
    def __init__(self):
        self.processes = []
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port))

    def add_worker(self, *, prefix=(), **environment):
        options = [self.address, "--nthreads", "1", "--no-nanny", "--memory-limit", "2GB"]
        return self._start("worker", *options, prefix=prefix, **environment)

    def _start(self, role, *options, prefix=(), **environment):
        command = [
            *prefix,
            sys.executable,
            "-m",
            f"distributed.cli.dask_{role}",
            *options,
            *PRIVATE,
        ]
        process = subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
        self.processes.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            process.wait()

"""Read a workload from an S3 server on loopback (moto), against a run on the same files."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import s3fs
from harness import Run, accepts, require, started, wait_until, workload

SECRET = "not-a-real-secret"


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    moto = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryDirectory() as scratch, started(moto, Path(scratch, "moto.txt")):
        folder = Path(scratch)
        settings = workload("clicks", 0.02, folder / "data")
        local = Run(folder / "local", settings).complete()
        wait_until(lambda: accepts(port), "moto")
        store = s3fs.S3FileSystem(endpoint_url=os.environ["AWS_ENDPOINT_URL"])
        store.mkdir("bucket")
        store.put(str(folder / "data"), "bucket/data", recursive=True)
        settings["data"]["path"] = settings["data"]["path"].replace(scratch, "s3://bucket")
        run = Run(folder / "s3", settings).complete()
        written = [file for file in run.folder.rglob("*") if file.is_file()]
        leaks = [file for file in written if SECRET.encode() in file.read_bytes()]
        require(not leaks, f"The secret key is in {leaks}.")
        print(f"S3: objectives within {run.gap_to(local):.0e}, no key in {len(written)} files")


if __name__ == "__main__":
    main()

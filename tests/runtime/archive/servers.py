"""Servers on loopback: EarthScope's dataselect, moto's S3, a Cloud Storage emulator and Dask.

Run as a module, this only installs them.
"""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from deploy.local.broker import CACHE, free_port

PINS = Path(__file__).with_name("servers.txt")


def programs():
    """Return the folder of the servers' programs, which are installed on first use."""
    folder = CACHE / f"servers-{sha256(PINS.read_bytes()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "servers.lock"):
        if not (folder / "installed").exists():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
            install = ["pip", "install", "--compile-bytecode", "--python", folder, "--requirement", PINS]
            subprocess.run([*uv, *install], check=True)
            (folder / "installed").touch()
    return folder / "bin"


@contextmanager
def running(command, folder, port=None):
    """Run a program until the block ends. With a ``port``, wait until it listens there."""
    with (folder / "servers.log").open("ab") as log:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
    try:
        while port and not _listens(port):
            assert process.poll() is None, (folder / "servers.log").read_text()
            time.sleep(0.1)
        yield process
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def dataselect(files, folder):
    index, port = folder / "index.sqlite", free_port()
    subprocess.run([programs() / "mseedindex", "-sqlite", index, *files], check=True, capture_output=True)
    (folder / "server.ini").write_text(
        f"[index_db]\npath = {index}\n[server]\ninterface = 127.0.0.1\nport = {port}\n"
        f"[logging]\npath = {folder / 'dataselect.log'}\n"
    )
    with running([programs() / "portable-fdsnws-dataselect", "server.ini"], folder, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def s3(folder):
    port = free_port()
    with running([programs() / "moto_server", "--host", "127.0.0.1", "--port", port], folder, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def cloud_storage(folder, bucket):
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--in-memory", "--default-bucket", bucket]
    with running([programs() / "gcp-storage-emulator", "start", *options], folder, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def dask(folder, count=2):
    """Yield a scheduler's address and its workers, which nothing restarts."""
    port, program = free_port(), [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    worker = [*program, "worker", address, *local, "--nthreads", 1, "--no-nanny", "--local-directory", folder]
    with running([*program, "scheduler", *local, "--port", port], folder, port), ExitStack() as stack:
        yield address, [stack.enter_context(running(worker, folder)) for _ in range(count)]


if __name__ == "__main__":
    print(programs())

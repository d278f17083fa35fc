"""A local trial without Docker: a Kafka broker on loopback, and every service as a process of its own."""

import argparse
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from deploy.local.broker import Broker, missing_programs
from hydrowatch.core import config
from hydrowatch.core.errors import HydrowatchError
from hydrowatch.runtime.kafka.serve import INGEST, NAMES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.local", description=__doc__)
    parser.add_argument("--inventory", action="append", metavar="FILE", help="StationXML. Repeatable.")
    parser.add_argument("--seedlink", action="append", metavar="HOST:PORT", help="Repeatable.")
    parser.add_argument("--watch", action="append", metavar="DIR", help="Repeatable.")
    parser.add_argument("--config", metavar="FILE")
    parser.add_argument("--db", help="Default: hydrowatch.db in the trial's folder.")
    parser.add_argument("--folder", type=Path, default=Path("trial"), help="For its data. Default: trial.")
    parser.add_argument("--port", type=int, default=9092, help="The broker's. Default: 9092.")
    given = parser.parse_args()
    if absent := missing_programs():
        sys.exit(f"error: the broker needs Java 17 and Maven, and {' and '.join(absent)} cannot be found")
    settings = config.load(given.config, ingest_seedlink=given.seedlink, ingest_watch=given.watch)
    names = [name for name in NAMES if name != INGEST or settings.ingest.seedlink or settings.ingest.watch]
    names += ["notifier"] if settings.notify.wanted else []

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    print("Starting Kafka. The first time, Maven fetches it.", flush=True)
    with Broker(given.folder / "kafka", given.port) as broker, ExitStack() as stack:
        options = ["--kafka", broker.address, "--db", given.db or str(given.folder / "hydrowatch.db")]
        options += ["--config", given.config] if given.config else []
        options += [f"--{o}={v}" for o in ("inventory", "seedlink", "watch") for v in getattr(given, o) or []]
        services = {}
        stack.callback(_stop, services)
        for name in names:
            command = [sys.executable, "-m", "hydrowatch", "serve", name, *options]
            services[name] = subprocess.Popen(command, start_new_session=True)
        print(f"Feed it with: hydrowatch replay FILES --kafka {broker.address}. Ctrl-C stops it.", flush=True)
        while not (ended := [name for name, process in services.items() if process.poll() is not None]):
            time.sleep(0.5)
        sys.exit(f"error: {' and '.join(ended)} ended, so the trial stops")


def _stop(services: dict[str, subprocess.Popen[bytes]]) -> None:
    for process in services.values():
        process.terminate()
    for process in services.values():
        process.wait()


try:
    main()
except (HydrowatchError, RuntimeError, subprocess.CalledProcessError) as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    print("The trial has stopped. Starting it again carries on.")

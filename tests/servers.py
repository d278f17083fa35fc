"""Real servers on loopback, as fixtures: Apache Kafka from its Maven jars, and PostgreSQL."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from deploy.local.broker import Broker, free_port, missing_programs
from tests.support import missing


class Postgres:
    """A cluster of its own. PostgreSQL refuses to run as root, so root runs it as ``postgres``."""

    def __init__(self):
        on_path = shutil.which("initdb")
        found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not found:
            missing("PostgreSQL is not installed")
        self._programs, self.port = found[-1].parent, free_port()
        self._user = "postgres" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="hydrowatch-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", "--options", options)

    def stop(self):
        """As a crash would: no checkpoint, and no word to its clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid4().hex[:8]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *args):
        command = [self._programs / program, "--pgdata=data", *args]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


def new_broker(folder, **options):
    if absent := missing_programs():
        missing(f"a Kafka broker needs {' and '.join(absent)}")
    return Broker(folder, **options)


# Cached, so that all the test modules that import a fixture share one server.
@cache
def _shared_broker():
    folder = Path(tempfile.mkdtemp(prefix="hydrowatch-kafka-"))
    atexit.register(shutil.rmtree, folder)
    server = new_broker(folder)
    server.start()
    atexit.register(server.kill)
    return server


@cache
def _shared_postgres():
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server


@pytest.fixture(scope="session")
def broker():
    return _shared_broker()


@pytest.fixture(scope="session")
def postgres():
    return _shared_postgres()


@pytest.fixture
def prefix():
    """A topic prefix that no other test uses."""
    return f"test-{uuid4().hex[:8]}."


@pytest.fixture
def db_url(postgres):
    """An empty PostgreSQL database."""
    return postgres.new_database()

"""Waits on the database: for a frozen server, behind PgBouncer, and for another process's migration."""

import os
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest
import sqlalchemy as sql

from deploy.local.broker import free_port
from hydrowatch.core.errors import StoreError
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.results.store import postgres as connections
from hydrowatch.results.store.database import Database, WriterBusyError
from tests.support import missing


@contextmanager
def frozen(*pids):
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "_CHECK_AFTER_S", 0.3)
    monkeypatch.setattr(connections, "CONNECT_S", 2)


@pytest.mark.parametrize("step", ["statement", "commit", "next transaction"])
def test_every_wait_on_a_frozen_server_ends(step, postgres, db_url, impatient):
    postmaster = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])

    def work(database):
        with ExitStack() as thaw:
            with database.transaction() as connection:
                freeze = frozen(postmaster, connection.scalar(sql.func.pg_backend_pid()))
                if step != "next transaction":
                    thaw.enter_context(freeze)
                if step == "statement":
                    connection.execute(sql.select(1))
            thaw.enter_context(freeze)
            database.read(Alert)

    with Database(db_url, create=True) as database:
        with pytest.raises(StoreError, match=r"no answer|timeout expired"):
            work(database)
        assert database.read(Alert) == []


def test_a_slow_query_of_a_server_that_answers_is_awaited(db_url, impatient):
    with Database(db_url, create=True) as database:
        assert database.rows(sql.text("SELECT 7 FROM pg_sleep(1)")) == [(7,)]


def test_one_frozen_session_is_given_up_at_the_limit(db_url, monkeypatch):
    monkeypatch.setattr(connections.LimitedConnection, "limit_s", 2)
    with (
        Database(db_url, create=True) as database,
        pytest.raises(StoreError, match="no answer for"),
        database.transaction() as connection,
        frozen(connection.scalar(sql.func.pg_backend_pid())),
    ):
        connection.execute(sql.select(1))


@pytest.fixture
def pooled(postgres, db_url):
    """The address of an empty database behind PgBouncer in transaction mode."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        missing("PgBouncer is not installed")
    port, config = free_port(), postgres.folder / "pgbouncer.ini"
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\n"
    )
    user = "postgres" if os.geteuid() == 0 else None
    with subprocess.Popen([program, config], user=user, stderr=subprocess.PIPE, text=True) as pooler:
        assert any("process up" in line for line in pooler.stderr)
        yield db_url.replace(str(postgres.port), str(port), 1)
        pooler.kill()


def test_behind_a_pooler_repeated_queries_work_and_a_second_writer_is_kept_out(pooled, db_url):
    with Database(pooled, create=True) as first, Database(pooled) as second, Database(db_url) as direct:
        for _ in range(10):  # psycopg prepares a statement that it has run five times.
            for database in (first, second):
                with database.transaction() as connection:
                    assert connection.scalar(sql.select(sql.literal(7))) == 7
        with first.sole_writer():
            for other in (second, direct):
                with pytest.raises(WriterBusyError), other.sole_writer():
                    pass
            holding_up_vacuum = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                AND state = 'idle in transaction' AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)"""
            assert direct.rows(sql.text(holding_up_vacuum)) == [(0,)]
        with second.sole_writer(), second.writing():
            pass


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_command_that_meets_a_migration_says_so_and_goes_on_after_it(kind, request, tmp_path, caplog):
    if kind == "sqlite":
        other = sqlite3.connect(location := tmp_path / "results.db")
        other.execute("BEGIN IMMEDIATE")
    else:
        other = psycopg.connect(location := request.getfixturevalue("db_url"))
        other.execute("SELECT pg_advisory_xact_lock(%s)", [0x68770001])
    with ThreadPoolExecutor() as pool, closing(other):
        opening = pool.submit(Database, location, create=True)
        while "which is migrating" not in caplog.text:
            assert not opening.done()
            time.sleep(0.1)
    with opening.result() as database:
        assert database.read(Alert) == []

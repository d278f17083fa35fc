"""Database addresses as people type them, and the lock that keeps a second writer out of PostgreSQL."""

import time
from contextlib import suppress

import psycopg
import pytest

from hydrowatch.core.config import load
from hydrowatch.core.errors import HydrowatchError, StoreError
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from tests.runtime.harness import until
from tests.support import hydrowatch

LOCKS = """FROM pg_locks JOIN pg_database ON oid = database
    WHERE locktype = 'advisory' AND datname = current_database()"""


def ask(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://u:S3CRET@{server}/d",
        "postgresql://u@{server}/d?password=S3CRET",
        "postgresql://u:my@S3CRET@{server}/d?hostaddr=127.0.0.1",
        "postgresql://u:a/S3CRET#?@{server}/d?hostaddr=127.0.0.1",
        "postgresql:/u:S3CRET@{server}/d",
        "postgresql//u:S3CRET@{server}/d",
        "postgress://u:S3CRET@{server}/d",
        "jdbc:postgresql://{server}/d?user=u&password=S3CRET",
        "u:S3CRET@{server}/d",
        "host=127.0.0.1 port={port} user=u password=S3CRET",
        "host=127.0.0.1 port={port} user=u password=my S3CRET",
        "Host=127.0.0.1;Port={port};Username=u;Password=S3CRET",
    ],
)
def test_a_wrong_address_shows_no_password_and_makes_no_file(address, postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HydrowatchError) as refusal:
        Database(address.format(server=f"127.0.0.1:{postgres.port}", port=postgres.port), create=True)
    assert "S3CRET" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_an_address_without_its_quotes_shows_no_password():
    said = hydrowatch("status", "--db", "host=127.0.0.1", "password=S3CRET", ok=False).stderr
    assert "password=***" in said
    assert "S3CRET" not in said


def test_postgresql_keywords_name_the_same_database_as_the_url(postgres, db_url):
    keywords = f"host=127.0.0.1 port={postgres.port} user=postgres dbname={db_url.rpartition('/')[2]}"
    with Database(f"{keywords} password=S3CRET", create=True) as database:
        assert "S3CRET" not in database.name
    assert ask(db_url, "SELECT count(*) FROM minutes") == [(0,)]


def test_the_writer_lock_outlasts_an_idle_timeout_and_a_broken_connection(db_url):
    ask(db_url, f"ALTER DATABASE {db_url.rpartition('/')[2]} SET idle_session_timeout = '2s'")
    with open_pipeline(Context(load(db=db_url))) as first:
        time.sleep(2.5)
        with pytest.raises(WriterBusyError), open_pipeline(Context(load(db=db_url))):
            pass
        assert ask(db_url, f"SELECT pg_terminate_backend(pid, 5000) {LOCKS}") == [(True,)]
        until(lambda: ask(db_url, f"SELECT pid {LOCKS}"))
        first.commit()


def test_a_writer_that_was_replaced_while_its_lock_was_lost_stores_nothing(db_url):
    with open_pipeline(Context(load(db=db_url))) as first, Database(db_url) as second:

        def take_over():
            ask(db_url, f"SELECT pg_terminate_backend(pid, 5000) {LOCKS}")
            with suppress(WriterBusyError), second.sole_writer():
                return True

        until(take_over)
        with pytest.raises(WriterBusyError, match="has taken over"):
            first.commit({"source": b"1"})
        assert first.positions() == {}


def test_a_limited_query_fails_rather_than_waiting_behind_a_lock(db_url):
    with Database(db_url, create=True) as database, psycopg.connect(db_url) as other:
        database.limit_queries(1)
        other.execute("LOCK TABLE alerts")
        with pytest.raises(StoreError, match="statement timeout"):
            database.read(Alert)

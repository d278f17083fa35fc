"""The connection to a database, which is migrated to the current layout when it is opened."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

import msgspec
import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from hydrowatch.core.errors import InputError, StoreError
from hydrowatch.core.messages import Message
from hydrowatch.results.store.address import database_url
from hydrowatch.results.store.advisory_lock import AdvisoryLock
from hydrowatch.results.store.schema import TABLES, metadata, state

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

MIGRATIONS = Path(__file__).with_name("migrations")
HEAD = "0009"
"""The newest migration. Knowing it spares a new or current database the import of Alembic."""

_MIGRATION_LOCK, _WRITER_LOCK, _REPLAY_LOCK = 0x68770001, 0x68770002, 0x68770003
_WRITER = {"service": "writer", "key": "", "name": "token"}
_BUSY_TIMEOUT_S, _LONGEST_MIGRATION_S = 10, 3600


@lru_cache(maxsize=10_000)
def _warn_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)


class WriterBusyError(StoreError):
    """Another process runs its services on this database."""


class Database:
    """A SQLite file or a PostgreSQL database. Every failure surfaces as a ``StoreError``."""

    def __init__(self, location: str | Path, *, create: bool = False) -> None:
        url = database_url(str(location))
        self.path = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.path or url.set(query={}).render_as_string(hide_password=True))
        if self.path and create:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        elif self.path and not self.path.exists():
            raise InputError(f"{self.name}: no such database (name one with --db)")
        self.engine = sql.create_engine(
            url,
            pool_pre_ping=not self.path,
            hide_parameters=True,
            connect_args={"timeout": _BUSY_TIMEOUT_S} if self.path else {},
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
        if not self.path:
            from hydrowatch.results.store.postgres import LimitedConnection

            sql.event.listen(self.engine, "do_connect", lambda *given: LimitedConnection.open(**given[-1]))
        self._token: bytes | None = None
        self._migrate(create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    def limit_queries(self, seconds: int) -> None:
        """Have a query fail that PostgreSQL holds up for longer, as behind a lock. SQLite's always do."""

        def limit(connection: sql.Connection) -> None:
            _limit_waits(connection, seconds + _BUSY_TIMEOUT_S)
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{seconds}s'")

        if not self.path:
            sql.event.listen(self.engine, "begin", limit)

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        with self._store_errors(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """Open a transaction for the sole writer. It fails if another process has been the writer since."""
        with self.transaction() as connection:
            if self._token:
                query = sql.select(state.c.value).filter_by(**_WRITER).with_for_update(read=True)
                if connection.scalar(query) != self._token:
                    raise WriterBusyError(f"another hydrowatch process has taken over {self.name}")
            yield connection

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise StoreError(f"{self.name}: {' '.join(str(error.orig).split())}") from error
        except PoolTimeoutError as error:
            raise StoreError(f"{self.name}: earlier queries still occupy every connection") from error

    def rows(self, query: sql.Executable) -> list[sql.Row[Any]]:
        with self.transaction() as connection:
            return list(connection.execute(query))

    def read(self, kind: type[M], *conditions: sql.ColumnElement[bool], **equal: object) -> list[M]:
        """Return stored messages by identity, withdrawn ones too. To show results, use a ``Reader``.

        A row with an impossible value is left out, with a warning, so that it hides none of the others.
        """
        table = TABLES[kind]
        query = sql.select(table).where(*conditions).filter_by(**equal).order_by(*table.primary_key)
        names = [str(column.name) for column in table.columns]
        messages = []
        for row in self.rows(query):
            try:
                messages.append(msgspec.convert(dict(zip(names, row, strict=True)), kind))
            except msgspec.ValidationError as error:
                identity = ", ".join(f"{name} {row._mapping[name]}" for name in kind.identity)
                _warn_once(f"{self.name}: the row of {table.name} with {identity} is left out: {error}")
        return messages

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """Hold the right to run services on this database.

        A lock on PostgreSQL can be lost with its connection. So the writer also leaves a token there, which
        ``writing`` checks.
        """
        with self._lock(".lock", _WRITER_LOCK, "another hydrowatch process that writes to it"):
            if not self.path:
                self._token = uuid4().bytes
                with self.transaction() as connection:
                    connection.execute(sql.delete(state).filter_by(**_WRITER))
                    connection.execute(sql.insert(state), _WRITER | {"value": self._token})
            yield

    def sole_replay(self) -> AbstractContextManager[None]:
        """Hold the right to replay an archive into this database, or to prune it."""
        return self._lock("-replay.lock", _REPLAY_LOCK, "another replay or prune")

    def sole_notifier(self, digest: str) -> AbstractContextManager[None]:
        """Hold the right to notify the address that has this hexadecimal digest."""
        return self._lock(f"-{digest}.lock", int(digest[:15], 16), "another notifier of the same address")

    @contextmanager
    def _lock(self, suffix: str, number: int, holder: str) -> Iterator[None]:
        """Hold a lock that dies with its process."""
        busy = WriterBusyError(f"{self.name} is in use by {holder}")
        if self.path:
            import filelock

            try:
                held = filelock.FileLock(f"{self.path.resolve()}{suffix}").acquire(blocking=False)
            except filelock.Timeout:
                raise busy from None
            with held:
                yield
        else:
            with self._store_errors():
                if not (lock := AdvisoryLock(self.engine, number)).acquire():
                    raise busy
            with lock:
                yield

    def _migrate(self, create: bool) -> None:
        with self.transaction() as connection:
            if sql.inspect(connection).has_table("alembic_version"):
                if connection.scalar(sql.text("SELECT version_num FROM alembic_version")) == HEAD:
                    return
            elif not create:
                raise InputError(f"{self.name} holds no hydrowatch tables yet")

        from hydrowatch.results.store import views

        with self.transaction() as connection:
            self._wait_for_other_migration(connection)
            if not self.path:  # Rewriting a large table takes as long as it takes.
                _limit_waits(connection, math.inf)
            with nullcontext() if self.path else views.made_anew(connection):
                if sql.inspect(connection).has_table("alembic_version"):
                    self._upgrade(connection)
                else:
                    metadata.create_all(connection)
                    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT PRIMARY KEY)")
                    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{HEAD}')")
        self.engine.dispose()  # The migration's connection had other limits.

    def _upgrade(self, connection: sql.Connection) -> None:
        from alembic import command, config, util

        alembic = config.Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(alembic, "head")
        except util.CommandError as error:
            raise StoreError(f"{self.name} was written by a newer hydrowatch: {error}") from None

    def _wait_for_other_migration(self, connection: sql.Connection) -> None:
        for seconds in range(_LONGEST_MIGRATION_S):
            if self._take_migration_lock(connection):
                return
            if seconds == 2:
                log.warning("waiting for another process, which is migrating %s to a new layout", self.name)
            time.sleep(1)
        raise StoreError(f"another process is still migrating {self.name}: try again when it has finished")

    def _take_migration_lock(self, connection: sql.Connection) -> bool:
        if not self.path:
            return bool(connection.scalar(sql.select(sql.func.pg_try_advisory_xact_lock(_MIGRATION_LOCK))))
        try:
            for statement in ("PRAGMA busy_timeout=0", "PRAGMA journal_mode=WAL", "BEGIN IMMEDIATE"):
                connection.exec_driver_sql(statement)
        except OperationalError as error:
            if "locked" in str(error.orig):
                return False
            raise
        return True


def _limit_waits(connection: sql.Connection, seconds: float) -> None:
    """Set how long a PostgreSQL connection waits for a server that is alive."""
    driver: Any = connection.connection.dbapi_connection
    driver.limit_s = seconds

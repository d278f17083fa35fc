"""The database as the page and the metrics open it."""

import threading

import sqlalchemy as sql

from hydrowatch.results.store.database import Database


class Reader:
    """Opens the database on first use, so that a process can answer its probes before it exists."""

    def __init__(self, location: str) -> None:
        self._location, self._lock = location, threading.Lock()
        self._database: Database | None = None

    def __call__(self) -> Database:
        with self._lock:
            if self._database is None:
                self._database = Database(self._location)
                if not self._database.path:
                    sql.event.listen(self._database.engine, "begin", _tune)
            return self._database

    def close(self) -> None:
        if self._database:
            self._database.engine.dispose()


def _tune(connection: sql.Connection) -> None:
    """PostgreSQL overrates index walks, and would spend longer compiling them than running them."""
    connection.exec_driver_sql("SET LOCAL jit = off")

"""A lock on a PostgreSQL database, which one process at a time can hold."""

import logging
from contextlib import suppress
from threading import Event, Thread
from typing import Self

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)

_CHECK_S = 0.5


class AdvisoryLock:
    """The lock belongs to a transaction that stays open, as a pooler shares a session between transactions.

    That transaction writes nothing and keeps no snapshot, so it does not hold up vacuuming. Servers, poolers
    and firewalls close idle connections, so a thread keeps it busy, and takes the lock again if it was lost.
    """

    def __init__(self, engine: sql.Engine, number: int) -> None:
        self._engine, self._number, self._stop = engine, number, Event()
        self._connection: sql.Connection | None = None
        self._thread = Thread(target=self._keep, name="writer lock", daemon=True)

    def acquire(self) -> bool:
        self._close()
        self._connection = self._engine.connect().execution_options(isolation_level="READ COMMITTED")
        self._connection.detach()
        held = bool(self._connection.scalar(sql.text(f"SELECT pg_try_advisory_xact_lock({self._number})")))
        if not held:
            self._close()
        return held

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(2)

    def _keep(self) -> None:
        while not self._stop.wait(_CHECK_S):
            if self._connection:
                try:
                    self._connection.scalar(sql.text("SELECT 1"))
                    continue
                except SQLAlchemyError:
                    log.warning("the connection that held the database's lock was lost")
            try:
                self.acquire()
            except SQLAlchemyError:
                self._close()
        self._close()

    def _close(self) -> None:
        if connection := self._connection:
            self._connection = None
            with suppress(SQLAlchemyError):  # Closing alone frees the lock a moment too late for a successor.
                connection.rollback()
            connection.close()

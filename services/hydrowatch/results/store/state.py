"""Services' saved state in a database table."""

import sqlalchemy as sql

from hydrowatch.core.errors import InputError
from hydrowatch.core.state import Changes
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import state

RECORDER = "recorder"
STALLED = ("services", "stalled")
"""The recorder's key and name for the services that have stalled, each with the time since when."""
_SLOT = [state.c[name] == sql.bindparam(name) for name in ("service", "key", "name")]
_READ = sql.select(state.c.value).where(*_SLOT)


class StoredState:
    def __init__(self, database: Database, service: str) -> None:
        self._database, self._service = database, service

    def keys(self) -> list[str]:
        query = sql.select(state.c.key).distinct().where(state.c.service == self._service)
        return [row.key for row in self._database.rows(query)]

    def names(self, key: str) -> list[str]:
        query = sql.select(state.c.name).filter_by(service=self._service, key=key)
        return [row.name for row in self._database.rows(query)]

    def read(self, key: str, name: str) -> bytes | None:
        with self._database.transaction() as connection:
            return connection.scalar(_READ, {"service": self._service, "key": key, "name": name})


def bus_prefix(database: Database) -> str | None:
    """Return the prefix of the Kafka topics whose recorder fills this database, if any does."""
    prefix = StoredState(database, RECORDER).read("bus", "prefix")
    return None if prefix is None else prefix.decode()


def refuse_if_on_bus(database: Database) -> None:
    """Keep other services from a database that Kafka fills, as they would outrank those on the bus."""
    if bus_prefix(database) is not None:
        raise InputError(f"{database.name} is filled from Kafka, where the services are: add --kafka")


def write(connection: sql.Connection, service: str, changes: Changes) -> None:
    rows = [{"service": service, "key": key, "name": name, "value": v} for (key, name), v in changes.items()]
    if rows:
        connection.execute(sql.delete(state).where(*_SLOT), rows)
    if kept := [row for row in rows if row["value"] is not None]:
        connection.execute(sql.insert(state), kept)

"""Input that waits in the database for a service: from another process, or another thread of ``run``."""

import time
from collections.abc import Iterable, Sequence
from uuid import uuid4

import msgspec
import sqlalchemy as sql

from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.results.store import state
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import state as table
from hydrowatch.runtime.registry import SERVICES

Slot = tuple[str, str]
"""An inbox entry is known by its service and its name. Names sort by time."""

_INBOX = "inbox"


def post(connection: sql.Connection, services: Iterable[str], messages: Sequence[Message]) -> list[Slot]:
    """Give each of the services one inbox entry with the messages that it reads."""
    name = f"{time.time_ns():020d}-{uuid4().hex[:8]}"
    entries: dict[Slot, bytes | None] = {
        (service, name): msgspec.msgpack.encode(batch)
        for service in services
        if (batch := [(m.topic, m) for m in messages if m.topic in SERVICES[service].topics])
    }
    state.write(connection, _INBOX, entries)
    return list(entries)


def waiting(database: Database) -> list[Slot]:
    query = sql.select(table.c.key, table.c.name).where(table.c.service == _INBOX).order_by(table.c.name)
    return [(row.key, row.name) for row in database.rows(query)]


def read(database: Database, slot: Slot) -> list[Message]:
    entry = state.StoredState(database, _INBOX).read(*slot)
    items = msgspec.msgpack.decode(entry, type=list[tuple[str, msgspec.Raw]]) if entry else []
    return [msgspec.msgpack.decode(body, type=TOPICS[topic]) for topic, body in items]


def remove(connection: sql.Connection, slots: Iterable[Slot]) -> None:
    state.write(connection, _INBOX, dict.fromkeys(slots))

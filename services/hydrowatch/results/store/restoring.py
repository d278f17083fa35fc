"""Reads the stored rows from which a service's state is rebuilt."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import msgspec
import sqlalchemy as sql

from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.results.newest import each_value
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES

log = logging.getLogger(__name__)

_BATCH_ROWS = 2000


def keys(database: Database, stored: Stored) -> list[str]:
    """Return the service's keys that have rows."""
    if stored.only:
        return [stored.only[0]]
    kind = TOPICS[stored.topic]
    if not stored.key and kind.identity[0] == kind.key_field:
        query = sql.select(each_value(TABLES[kind], kind.key_field))
    else:
        query = sql.select(*TABLES[kind].c[stored.key or (kind.key_field,)]).distinct()
    return ["/".join(row) for row in database.rows(query) if row[0] is not None]


def rows(database: Database, stored: Stored, key: str) -> Iterator[dict[str, object]]:
    """Yield one key's rows in the order of their identity, withdrawn ones included."""
    kind = TOPICS[stored.topic]
    table, key_names = TABLES[kind], stored.key or (kind.key_field,)
    of_key = dict(zip(key_names, key.split("/", len(key_names) - 1), strict=False))
    columns = [column for column in table.columns if column.name not in stored.without]
    query = sql.select(*columns).filter_by(**of_key).order_by(*table.primary_key)
    names = [str(column.name) for column in columns]
    if stored.only and kind.time_field:
        query = query.where(table.c[kind.time_field].between(stored.only[1], stored.only[2] - 1))
    with database.transaction() as connection:
        if stored.latest_ns:
            past = table.c.time_ns <= time.time_ns()
            newest_ns = connection.scalar(
                sql.select(sql.func.max(table.c.time_ns)).filter_by(**of_key).where(past)
            )
            query = query.where(past, table.c.time_ns > (newest_ns or 0) - stored.latest_ns)
        for row in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)):
            yield dict(zip(names, row, strict=True))


def messages(topic: str, found: Iterable[Mapping[str, object]]) -> list[Message]:
    """Turn rows into messages. One that breaks its schema is left out, so that it stops no rebuild."""
    valid = []
    for row in found:
        try:
            valid.append(msgspec.convert(row, TOPICS[topic]))
        except msgspec.ValidationError as error:
            log.warning("a stored %s row is left out: %s", topic, error)
    return valid


def read(database: Database, stored: Stored) -> list[Message]:
    """This is ``Context.stored`` for a runner that has the database."""
    assert stored.only
    return messages(stored.topic, rows(database, stored, stored.only[0]))


class DatabaseInput:
    """The rows that one service is rebuilt from. With a ``sole_key``, all rows belong to that key."""

    def __init__(self, database: Database, wanted: Sequence[Stored], sole_key: str | None) -> None:
        self._database, self._wanted, self._sole_key = database, wanted, sole_key

    def keys(self) -> set[str]:
        return {self._sole_key or key for stored in self._wanted for key in keys(self._database, stored)}

    def rows(self, key: str) -> Iterator[list[Message]]:
        for stored in self._wanted:
            for each in keys(self._database, stored) if self._sole_key else [key]:
                found = rows(self._database, stored, each)
                while batch := list(islice(found, _BATCH_ROWS)):
                    yield messages(stored.topic, batch)

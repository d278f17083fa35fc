"""Reads the stored rows from which a service's lost state is restored."""

import time
from collections.abc import Iterator, Mapping

import msgspec
import sqlalchemy as sql

from hydrowatch.core.messages import TOPICS
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES


def keys(database: Database, stored: Stored) -> dict[str, dict[str, str]]:
    """Return the service's keys that have rows, each with the values of the columns that form it."""
    kind = TOPICS[stored.topic]
    if stored.only:
        return {stored.only[0]: {kind.key_field: stored.only[0]}}
    names = stored.key or [kind.key_field]
    query = sql.select(*(TABLES[kind].c[name] for name in names)).distinct()
    return {"/".join(row): dict(zip(names, row, strict=True)) for row in database.rows(query)}


def rows(database: Database, stored: Stored, key: Mapping[str, str]) -> Iterator[dict[str, object]]:
    """Yield one key's rows in the order of their identity, withdrawn ones included."""
    table = TABLES[TOPICS[stored.topic]]
    columns = [column for column in table.columns if column.name not in stored.without]
    query = sql.select(*columns).filter_by(**key).order_by(*table.primary_key)
    names = [str(column.name) for column in columns]
    if stored.only:
        query = query.where(table.c.time_ns >= stored.only[1], table.c.time_ns < stored.only[2])
    with database.transaction() as connection:
        if stored.latest_ns:
            past = table.c.time_ns <= time.time_ns()
            newest_ns = connection.scalar(
                sql.select(sql.func.max(table.c.time_ns)).filter_by(**key).where(past)
            )
            query = query.where(past, table.c.time_ns > (newest_ns or 0) - stored.latest_ns)
        for row in connection.execute(query.execution_options(yield_per=2000)):
            yield dict(zip(names, row, strict=True))


def minutes(database: Database, channel: str, start_ns: int, end_ns: int) -> list[MinuteLevels]:
    """This is ``Context.stored_minutes`` for a runner that has the database."""
    found = rows(database, Stored.minutes(channel, start_ns, end_ns), {"channel": channel})
    return msgspec.convert(list(found), list[MinuteLevels])

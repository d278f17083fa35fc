"""The recorder stores results. A repeat changes nothing, and a lower revision never replaces a higher."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import JSON, Connection, delete, select

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.base import Deletable
from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.results.store.schema import TABLES
from hydrowatch.results.store.summaries import forget, newest_minutes, summarize, within


def record(connection: Connection, messages: Iterable[Message]) -> None:
    """Store the messages that have a table, and the summaries that their minutes change."""
    by_kind: dict[type[Message], list[Message]] = defaultdict(list)
    touched: dict[str, list[int]] = defaultdict(list)
    for message in messages:
        by_kind[type(message)].append(message)
    removals: list[Any] = by_kind.pop(RemovedMinutes, [])
    _write(connection, RemovedMinutes, removals)
    for removal in removals:
        touched[removal.channel] += _remove_minutes(connection, removal)
    minutes: list[Any] = by_kind.get(MinuteLevels, [])
    by_kind[MinuteLevels] = minutes = _not_void(connection, minutes) if minutes else []
    for minute in minutes:
        touched[minute.channel].append(minute.time_ns)
    # The periods of what was the newest minute may close now.
    for channel, time_ns in newest_minutes(connection, touched).items() if touched else ():
        touched[channel].append(time_ns)
    for kind in TABLES:
        _write(connection, kind, by_kind.get(kind, []))
    for channel, times_ns in touched.items():
        summarize(connection, channel, times_ns)


def _write(connection: Connection, kind: type[Message], batch: list[Message]) -> None:
    table, mark = TABLES[kind], "?" if connection.dialect.name == "sqlite" else "%s"
    for deleted, run in groupby(batch, lambda message: isinstance(message, Deletable) and message.deleted):
        if deleted:
            same = "".join(f'"{name}" = {mark} AND ' for name in kind.identity)
            statement = f"DELETE FROM {table.name} WHERE {same}revision <= {mark}"
            connection.exec_driver_sql(statement, [(*row.identifier, row.revision) for row in run])
        else:
            rows = list(run)
            columns = [_values(rows, column.name, isinstance(column.type, JSON)) for column in table.columns]
            connection.exec_driver_sql(_upsert(kind, mark), list(zip(*columns, strict=True)))


def _remove_minutes(connection: Connection, removal: RemovedMinutes) -> list[int]:
    """Delete the void minutes and their summaries. Return the times that must be summarized again."""
    minutes = TABLES[MinuteLevels]
    span = within(minutes, removal.channel, removal.start_ns, removal.end_ns)
    connection.execute(delete(minutes).where(*span, minutes.c.revision < removal.revision))
    return forget(connection, removal.channel, removal.start_ns, removal.end_ns)


def _not_void(connection: Connection, minutes: list[MinuteLevels]) -> list[Any]:
    """On Kafka a minute can reach the recorder after the removal that takes it back."""
    table = TABLES[RemovedMinutes]
    query = select(table).where(
        table.c.revision > min(minute.revision for minute in minutes),
        table.c.end_ns > min(minute.time_ns for minute in minutes),
        table.c.start_ns <= max(minute.time_ns for minute in minutes),
    )
    for removal in (RemovedMinutes(**row._asdict()) for row in connection.execute(query)):
        minutes = [m for m in minutes if m.channel != removal.channel or not removal.voids(m)]
    return minutes


def _values(batch: list[Message], field: str, as_json: bool) -> Iterable[object]:
    values = map(attrgetter(field), batch)
    return (None if v is None else msgspec.json.encode(v).decode() for v in values) if as_json else values


@cache
def _upsert(kind: type[Message], mark: str) -> str:
    """Build plain SQL, because SQLAlchemy's handling of each row would double the cost of storing it."""
    table = TABLES[kind]
    names = [f'"{column.name}"' for column in table.columns]
    identity = [f'"{name}"' for name in kind.identity]
    updates = [f"{name} = excluded.{name}" for name in names if name not in identity]
    return (
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({', '.join([mark] * len(names))}) "
        f"ON CONFLICT ({', '.join(identity)}) DO UPDATE SET {', '.join(updates)} "
        f"WHERE excluded.revision >= {table.name}.revision"
    )

"""The recorder stores results. A repeat changes nothing, and a lower revision never replaces a higher."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import attrgetter

import msgspec
from sqlalchemy import JSON, Connection

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.results.store.schema import TABLES
from hydrowatch.results.store.summaries import newest_minutes, summarize


def record(connection: Connection, messages: Iterable[Message]) -> None:
    """Store the messages that have a table, and the summaries that their minutes change."""
    by_kind: dict[type[Message], list[Message]] = defaultdict(list)
    touched: dict[str, list[int]] = defaultdict(list)
    for message in messages:
        by_kind[type(message)].append(message)
        if isinstance(message, MinuteLevels):
            touched[message.channel].append(message.time_ns)
    # The periods of what was the newest minute may close now.
    for channel, time_ns in newest_minutes(connection, touched).items() if touched else ():
        touched[channel].append(time_ns)
    for kind, table in TABLES.items():
        if batch := by_kind.get(kind):
            columns = [_values(batch, column.name, isinstance(column.type, JSON)) for column in table.columns]
            statement = _upsert(kind, "?" if connection.dialect.name == "sqlite" else "%s")
            connection.exec_driver_sql(statement, list(zip(*columns, strict=True)))
    for channel, times_ns in touched.items():
        summarize(connection, channel, times_ns)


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

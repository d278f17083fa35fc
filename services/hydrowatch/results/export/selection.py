"""Which stored rows an export takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import sqlalchemy as sql

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.names import channel_name
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES

M = TypeVar("M", bound=Message)

_PAGE_ROWS = 50_000


@dataclass(frozen=True)
class Selection:
    database: Database
    patterns: Sequence[str] = ()
    """Channels or sites, with ``*`` and ``?``. Empty for all."""
    bands: Sequence[str] = ()
    start_ns: int = 0
    end_ns: int = times.LATEST

    def keys(self, kind: type[Message]) -> list[str]:
        """The matching channels or sites, found by one index look-up each."""
        column, stored = TABLES[kind].c[kind.key_field], [""]
        while (
            key := self.database.rows(sql.select(sql.func.min(column)).where(column > stored[-1]))[0][0]
        ) is not None:
            stored.append(key)
        chosen = set(stored[1:]) if not self.patterns else set()
        for pattern in self.patterns:
            matches = [key for key in stored[1:] if fnmatchcase(key.upper(), channel_name(pattern).upper())]
            if not matches and kind.table != "alerts":
                raise InputError(f"{self.database.name} has no {kind.table} of {pattern}")
            chosen.update(matches)
        return sorted(chosen)

    def conditions(self, kind: type[Message], time_field: str) -> list[sql.ColumnElement[bool]]:
        columns, conditions = TABLES[kind].c, []
        if (self.start_ns, self.end_ns) != (0, times.LATEST):
            conditions += [columns[time_field] >= self.start_ns, columns[time_field] < self.end_ns]
        if self.patterns:
            conditions.append(columns[kind.key_field].in_(self.keys(kind)))
        if self.bands and "band" in columns:
            conditions.append(columns.band.in_(self.bands))
        return conditions

    def messages(self, kind: type[M], time_field: str) -> list[M]:
        return self.database.read(kind, *self.conditions(kind, time_field))

    def minutes(
        self, channel: str, fields: Sequence[str], qualities: Sequence[str] = ()
    ) -> Iterator[list[sql.Row[Any]]]:
        """One channel's minutes in time order, a page at a time. ``fields`` must include ``time_ns``."""
        columns = TABLES[MinuteLevels].c
        query = sql.select(*(columns[field] for field in fields)).order_by(columns.time_ns).limit(_PAGE_ROWS)
        query = query.where(columns.channel == channel, columns.time_ns < self.end_ns)
        query = query.where(columns.quality.in_(qualities)) if qualities else query
        start_ns = self.start_ns
        while page := self.database.rows(query.where(columns.time_ns >= start_ns)):
            yield page
            start_ns = page[-1].time_ns + 1

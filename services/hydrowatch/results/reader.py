"""The read layer. Exports, commands, the page, metrics and ``hydrowatch.open`` get stored results here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sql

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.names import band_edges, band_name, matches
from hydrowatch.core.spans import Span
from hydrowatch.core.times import DAY, LATEST, MINUTE, parse
from hydrowatch.results.newest import each_value, newest_identities
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES, not_withdrawn

M = TypeVar("M", bound=Message)
Row = sql.Row[Any]

EXCLUDED = "excluded"
"""The quality of a level whose time the operator's log leaves out. It is never stored, so that removing
the event brings the level back."""
_PART_NS = 60 * DAY


@dataclass(frozen=True)
class Reader:
    """Reads a selection of the stored results, without the rows that were withdrawn.

    Methods take further filters as keywords: ``read(Alert, channel="IM.H11N1..EDH", cleared_ns=None)``.
    A list or tuple stands for any of its values.
    """

    database: Database
    patterns: Sequence[str] = ()
    """Channels or sites, with ``*`` and ``?``. Without a pattern, all are read."""
    bands: Sequence[str] = ()
    start_ns: int = 0
    end_ns: int = LATEST
    with_withdrawn: bool = False

    @classmethod
    def open(cls, location: str | Path, *, create: bool = False) -> Self:
        database = Database(location, create=create)
        if not database.path:
            # PostgreSQL overrates index walks, and would spend longer compiling them than running them.
            sql.event.listen(database.engine, "begin", lambda c: c.exec_driver_sql("SET LOCAL jit = off"))
        return cls(database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.engine.dispose()

    def select(
        self, patterns: Sequence[str], bands: Sequence[str], start: str | None, end: str | None
    ) -> Self:
        """Narrow the selection by names and times as a user types them."""
        names = [band_name(*band_edges(band)) for band in bands]
        span = parse(start) if start else 0, parse(end) if end else LATEST
        if start and end and span[1] < span[0]:
            raise InputError(f"the end, {end}, is before the start, {start}")
        return replace(self, patterns=patterns, bands=names).between(*span)

    @property
    def span_hz(self) -> tuple[float, float]:
        """From the lowest edge of the selected bands to the highest."""
        edges = [edge for name in self.bands for edge in band_edges(name)]
        return min(edges, default=0), max(edges, default=inf)

    def between(self, start_ns: int = 0, end_ns: int = LATEST) -> Self:
        return replace(self, start_ns=start_ns, end_ns=end_ns)

    def parts(self, span: Span | None) -> Iterator[Self]:
        """Cut what the period shares with a span at midnights, into parts that fit in memory."""
        first_ns, last_ns = span or (0, 0)
        start_ns, end_ns = max(self.start_ns, first_ns), min(self.end_ns, last_ns)
        for at_ns in range(start_ns // DAY * DAY, end_ns, _PART_NS):
            yield self.between(max(at_ns, start_ns), min(at_ns + _PART_NS, end_ns))

    def including_withdrawn(self) -> Self:
        return replace(self, with_withdrawn=True)

    def read(self, kind: type[M], /, **equal: object) -> list[M]:
        """Return the messages in the order of their identity."""
        return self.database.read(kind, *self._conditions(kind, equal))

    def last(self, kind: type[M], count: int, **equal: object) -> list[M]:
        """Return the latest ``count`` messages, oldest first."""
        time = _time_column(kind)
        latest = self.query(kind, kind.identity, **equal).order_by(time.desc()).limit(count)
        found = self.database.read(kind, sql.tuple_(*TABLES[kind].primary_key).in_(latest))
        return sorted(found, key=lambda message: getattr(message, time.name))

    def newest(self, kind: type[M], unless: Sequence[str] = (), **equal: str) -> list[M]:
        """Return the last message of each series, passing over those whose status is in ``unless``."""
        table = TABLES[kind]
        wanted = self._conditions(kind, {}) + [table.c.status != status for status in unless]
        identities = newest_identities(table, wanted, equal)
        return self.database.read(kind, sql.tuple_(*table.primary_key).in_(identities))

    def count(self, kind: type[Message], **equal: object) -> int:
        query = sql.select(sql.func.count()).select_from(TABLES[kind]).where(*self._conditions(kind, equal))
        return int(self.database.rows(query)[0][0])

    def span(self, kind: type[Message], **equal: object) -> tuple[int, int] | None:
        """Return the times of the first and the last selected message, or None if there is none."""
        time = _time_column(kind)
        # Asked for apart, each end is one step in the index.
        ends = [
            sql.select(f(time)).where(*self._conditions(kind, equal)) for f in (sql.func.min, sql.func.max)
        ]
        first_ns, last_ns = tuple(self.database.rows(sql.select(*(end.scalar_subquery() for end in ends)))[0])
        return None if first_ns is None else (first_ns, last_ns)

    def keys(self, *kinds: type[Message]) -> list[str]:
        """Return the selected channels or sites that have rows of any of these kinds.

        A pattern that matches none is taken for a mistake.
        """
        stored, indexed = set[str](), all(kind.key_field in kind.identity for kind in kinds)
        for kind in kinds:
            table, name = TABLES[kind], kind.key_field
            query = sql.select(each_value(table, name)) if indexed else sql.select(table.c[name]).distinct()
            stored.update(key for (key,) in self.database.rows(query) if key is not None)
        for pattern in self.patterns if indexed else ():  # a channel may well have no alert
            if not any(matches(key, [pattern]) for key in stored):
                others = "".join(f", and no {kind.table}".replace("_", " ") for kind in kinds[1:])
                raise InputError(f"{self.database.name} has no {kinds[0].table} of {pattern}{others}")
        return sorted(key for key in stored if not self.patterns or matches(key, self.patterns))

    def pages(
        self, kind: type[Message], fields: Sequence[str], size: int = 50_000, **equal: object
    ) -> Iterator[Sequence[Row]]:
        """Yield some fields of the messages in the order of their identity, ``size`` rows at a time."""
        query = self.query(kind, fields, **equal).order_by(*TABLES[kind].primary_key)
        with self.database.transaction() as connection:
            yield from connection.execute(query.execution_options(yield_per=size)).partitions()

    def rows(self, kind: type[Message], fields: Sequence[str], **equal: object) -> list[Row]:
        return self.database.rows(self.query(kind, fields, **equal).order_by(*TABLES[kind].primary_key))

    def query(self, kind: type[Message], fields: Sequence[str], **equal: object) -> sql.Select[Any]:
        """Start a query that other modules of ``results`` can build on."""
        columns = [self._column(kind, name, equal) for name in fields]
        return sql.select(*columns).where(*self._conditions(kind, equal))

    def left_out(self, channel: str) -> list[Span]:
        """Return the start and end of each span that the operator's log leaves out of a channel, ever."""
        return [span for event in self.between().read(Event, channel=channel) if (span := event.left_out)]

    def _column(self, kind: type[Message], name: str, equal: dict[str, object]) -> sql.ColumnElement[Any]:
        """A minute's ``quality`` reads, and is filtered, as ``EXCLUDED`` if a span left out touches it."""
        columns = TABLES[kind].c
        if kind is not MinuteLevels or name != "quality":
            return columns[name]
        only = {"channel": equal["channel"]} if "channel" in equal else {}
        touched = [
            (
                columns.time_ns.between(span[0] - MINUTE + 1, span[1] - 1) & (columns.channel == e.channel),
                EXCLUDED,
            )
            for e in Reader(self.database).read(Event, **only)
            if (span := e.left_out) and span[0] - MINUTE < self.end_ns and span[1] > self.start_ns
        ]
        return sql.case(*touched, else_=columns.quality).label(name) if touched else columns.quality

    def _conditions(self, kind: type[Message], equal: dict[str, object]) -> list[sql.ColumnElement[bool]]:
        columns = TABLES[kind].c
        filters = [(self._column(kind, name, equal), value) for name, value in equal.items()]
        conditions = [
            column.in_(value) if isinstance(value, list | tuple) else column == value
            for column, value in filters
        ]
        if (self.start_ns, self.end_ns) != (0, LATEST):
            conditions += [_time_column(kind) >= self.start_ns, _time_column(kind) < self.end_ns]
        if self.patterns and kind.key_field not in equal:
            conditions.append(columns[kind.key_field].in_(self.keys(kind)))
        if self.bands and "band" in columns:
            conditions.append(columns.band.in_(self.bands))
        return conditions if self.with_withdrawn else conditions + not_withdrawn(TABLES[kind])


def _time_column(kind: type[Message]) -> sql.Column[Any]:
    """A result is dated by the time in its identity, or else by the first of these times that it has."""
    columns = TABLES[kind].c
    names = (*kind.identity, "raised_ns", "time_ns", "data_end_ns", "start_ns")
    return next(columns[name] for name in names if name.endswith("_ns") and name in columns)

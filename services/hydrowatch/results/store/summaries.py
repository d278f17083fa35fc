"""Keeps the table of summaries in step with the minutes, in the transaction that stores those.

A period is stored once its channel has a minute in a later one, and again whenever one of its minutes
changes. The open period is summarized by whoever reads it, so a live minute costs almost nothing here.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import DAY, HOUR, LATEST
from hydrowatch.results.level_counts import LevelCounts
from hydrowatch.results.store.schema import TABLES, summaries
from hydrowatch.results.summary import BLOCK, MINUTE_FIELDS, MinuteArrays, Summary

_minutes = TABLES[MinuteLevels]


def newest_minutes(connection: sql.Connection, channels: Collection[str]) -> dict[str, int]:
    """Return the time of the last stored minute, for each of these channels that has one."""
    row = "(?)" if connection.dialect.name == "sqlite" else "(%s)"
    found = connection.exec_driver_sql(
        f"WITH asked(name) AS (VALUES {', '.join([row] * len(channels))}) "
        "SELECT name, (SELECT max(time_ns) FROM minutes WHERE channel = name) FROM asked",
        tuple(channels),
    )
    return {channel: time_ns for channel, time_ns in found if time_ns is not None}


def summarize(connection: sql.Connection, channel: str, times_ns: Iterable[int]) -> None:
    """Store the closed periods that hold any of these times, which must include the newest minute's."""
    if not (hours := sorted({time_ns - time_ns % HOUR for time_ns in times_ns})):
        return
    open_hour = hours.pop()
    for day, touched in groupby(hours, lambda hour: hour - hour % DAY):
        its_hours, closed = list(touched), day + DAY <= open_hour
        start_ns, end_ns = (day, day + DAY) if closed else (its_hours[0], its_hours[-1] + HOUR)
        query = sql.select(*_minutes.c[MINUTE_FIELDS]).where(*within(_minutes, channel, start_ns, end_ns))
        minutes = MinuteArrays(connection.execute(query.order_by("time_ns")).all())
        _store(connection, channel, list(minutes.summaries(HOUR)))
        # A day whose hours count more minutes than are stored was pruned, and stays as it is.
        if closed and len(minutes.times_ns) >= sum(h.minutes for h in _parts(connection, channel, day, DAY)):
            _replace(connection, channel, DAY, day, list(minutes.summaries(DAY)))
    for block in sorted({hour - hour % BLOCK for hour in hours if hour // BLOCK < open_hour // BLOCK}):
        days = _parts(connection, channel, block, BLOCK)
        counts = LevelCounts.total([LevelCounts.unpack(day.level_counts) for day in days]).pack()
        total = Summary(BLOCK, block, sum(day.minutes for day in days), {}, {}, b"", b"", counts)
        _replace(connection, channel, BLOCK, block, [total] if days else [])


def forget(connection: sql.Connection, channel: str, start_ns: int, end_ns: int) -> list[int]:
    """Delete the summaries of a span whose minutes were removed. Return the times to summarize again."""
    starts, ends = summaries.c.time_ns, summaries.c.time_ns + summaries.c.span_ns
    gone = ((starts >= start_ns) & (ends <= end_ns)) | (
        (summaries.c.span_ns == HOUR) & (starts < end_ns) & (ends > start_ns)
    )
    newest_ns = newest_minutes(connection, [channel]).get(channel)
    if newest_ns is not None:  # Its periods may be open again.
        gone |= ends > newest_ns
    connection.execute(sql.delete(summaries).where(summaries.c.channel == channel, gone))
    if newest_ns is None:  # No period is open, and those around the span may hold pruned time.
        closed_ns = LATEST - BLOCK
        summarize(connection, channel, [start_ns, min(end_ns - 1, closed_ns), closed_ns])
    left = connection.scalars(
        sql.select(_minutes.c.time_ns).where(*within(_minutes, channel, start_ns, end_ns))
    )
    return [*left, *(edge_ns for edge_ns in (start_ns, end_ns - 1) if edge_ns < (newest_ns or 0))]


def within(table: sql.Table, channel: str, start_ns: int, end_ns: int) -> list[sql.ColumnElement[bool]]:
    return [table.c.channel == channel, table.c.time_ns >= start_ns, table.c.time_ns < end_ns]


def _parts(connection: sql.Connection, channel: str, time_ns: int, span_ns: int) -> Sequence[sql.Row[Any]]:
    """Read the hours of a day, or the days of a block."""
    query = sql.select(*summaries.c["minutes", "level_counts"]).filter_by(
        span_ns=HOUR if span_ns == DAY else DAY
    )
    return connection.execute(query.where(*within(summaries, channel, time_ns, time_ns + span_ns))).all()


def _replace(
    connection: sql.Connection, channel: str, span_ns: int, time_ns: int, new: list[Summary]
) -> None:
    connection.execute(sql.delete(summaries).filter_by(channel=channel, span_ns=span_ns, time_ns=time_ns))
    _store(connection, channel, new)


def _store(connection: sql.Connection, channel: str, found: list[Summary]) -> None:
    """An hour's summary outlives its minutes: after those are pruned, a few late ones must not replace it."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(summaries)
    upsert = insert.on_conflict_do_update(
        index_elements=list(summaries.primary_key),
        set_={name: insert.excluded[name] for name in Summary._fields[2:]},
        where=insert.excluded.minutes >= summaries.c.minutes,
    )
    if found:
        connection.execute(upsert, [{"channel": channel, **summary._asdict()} for summary in found])

"""Keeps the table of summaries in step with the minutes, in the transaction that stores those.

A period is stored once its channel has a minute in a later one, and again whenever one of its minutes
changes. The open period is summarized by whoever reads it, so a live minute costs almost nothing here.
"""

from collections.abc import Collection, Iterable
from itertools import groupby

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import DAY, HOUR
from hydrowatch.results.level_counts import LevelCounts
from hydrowatch.results.store.schema import TABLES, summaries
from hydrowatch.results.summary import BLOCK, MINUTE_FIELDS, Minutes, Summary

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
    hours = sorted({time_ns - time_ns % HOUR for time_ns in times_ns})
    open_hour = hours.pop()
    for day, touched in groupby(hours, lambda hour: hour - hour % DAY):
        its_hours, closed = list(touched), day + DAY <= open_hour
        start_ns, end_ns = (day, day + DAY) if closed else (its_hours[0], its_hours[-1] + HOUR)
        query = sql.select(*_minutes.c[MINUTE_FIELDS]).where(*_within(_minutes, channel, start_ns, end_ns))
        minutes = Minutes(connection.execute(query.order_by("time_ns")).all())
        _store(connection, channel, [*minutes.summaries(HOUR), *(minutes.summaries(DAY) if closed else ())])
    for block in sorted({hour - hour % BLOCK for hour in hours if hour // BLOCK < open_hour // BLOCK}):
        query = sql.select(*summaries.c["minutes", "level_counts"]).filter_by(span_ns=DAY)
        days = connection.execute(query.where(*_within(summaries, channel, block, block + BLOCK))).all()
        counts = LevelCounts.total([LevelCounts.unpack(day.level_counts) for day in days]).pack()
        _store(
            connection,
            channel,
            [Summary(BLOCK, block, sum(d.minutes for d in days), {}, {}, b"", b"", counts)],
        )


def _within(table: sql.Table, channel: str, start_ns: int, end_ns: int) -> list[sql.ColumnElement[bool]]:
    return [table.c.channel == channel, table.c.time_ns >= start_ns, table.c.time_ns < end_ns]


def _store(connection: sql.Connection, channel: str, found: list[Summary]) -> None:
    """A summary outlives its minutes: after those are pruned, a few late ones must not replace it."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(summaries)
    upsert = insert.on_conflict_do_update(
        index_elements=list(summaries.primary_key),
        set_={name: insert.excluded[name] for name in Summary._fields[2:]},
        where=insert.excluded.minutes >= summaries.c.minutes,
    )
    connection.execute(upsert, [{"channel": channel, **summary._asdict()} for summary in found])

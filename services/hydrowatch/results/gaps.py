"""The gaps in live feeds that nothing has filled yet."""

from typing import Any, NamedTuple

import sqlalchemy as sql

from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import FeedGap
from hydrowatch.core.times import DAY, MINUTE, SECOND, duration, iso
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import TABLES

_SHOWN_NS = 30 * DAY


class Unfilled(NamedTuple):
    """One channel's unfilled gaps: the minutes that they span, and how much of that has no data."""

    channel: str
    start_ns: int
    end_ns: int
    missing_ns: int

    @property
    def advice(self) -> str:
        start, end = iso(self.start_ns), iso(self.end_ns)
        return (
            f"{self.channel} has an unfilled gap: its SeedLink server has not sent "
            f"{duration(self.missing_ns)} of the data from {start} to {end}. A data centre may have it: run "
            f"`hydrowatch replay --fdsn URL --channel {self.channel} --from {start} --to {end}`, "
            "with your --db, or with --kafka and --backfill."
        )


def read_unfilled(reader: Reader, now_ns: int, **only: Any) -> dict[str, Unfilled]:
    """Read, by channel, the gaps of the last 30 days whose minutes still lack data.

    The stored minutes decide, so a gap goes away however it was filled.
    """
    gaps, minutes = TABLES[FeedGap].c, TABLES[MinuteLevels].c
    touched = (minutes.time_ns > gaps.start_ns - MINUTE) & (minutes.time_ns < gaps.end_ns)
    own = minutes.channel == gaps.channel
    covered = sql.select(sql.func.sum(minutes.coverage)).where(own, touched).scalar_subquery()
    newest = sql.select(sql.func.max(minutes.time_ns)).where(own).scalar_subquery()
    query = sql.select(gaps.channel, gaps.start_ns, gaps.end_ns, covered, newest).filter_by(**only)
    found: dict[str, Unfilled] = {}
    for row in reader.database.rows(query.where(gaps.found_ns > now_ns - _SHOWN_NS).order_by(gaps.start_ns)):
        channel, start_ns, end_ns, covered_minutes, newest_ns = list(row)
        first_ns, last_ns = start_ns // MINUTE * MINUTE, (end_ns - 1) // MINUTE * MINUTE
        # The minute in which the gap ends may still be waiting for its remaining records.
        due_ns = last_ns + MINUTE * (last_ns <= (newest_ns or 0)) - first_ns
        missing_ns = min(due_ns - round((covered_minutes or 0) * MINUTE), end_ns - start_ns)
        if missing_ns >= min(30 * SECOND, (end_ns - start_ns) // 2):
            before = found.get(channel, Unfilled(channel, first_ns, 0, 0))
            found[channel] = before._replace(
                end_ns=max(before.end_ns, last_ns + MINUTE), missing_ns=before.missing_ns + missing_ns
            )
    return found

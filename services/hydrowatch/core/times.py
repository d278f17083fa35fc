"""Event time: integer nanoseconds since 1970, UTC. Weeks start on Monday at 00:00."""

import re
from datetime import UTC, datetime, timedelta

from hydrowatch.core.errors import InputError

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
CLOCK_SLACK = 2 * MINUTE
"""Data that is dated further ahead of the true time comes from a wrong clock."""
FIRST_MONDAY = 4 * DAY
LATEST = 2**63 - 1
WEEKS_PER_YEAR = 365.25 / 7

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONE_DIGIT = re.compile(r"(?<![\d.,])(?<!W\d\d-)(?=\d(?!\d))")
"""Matches before a number of one digit, other than a fraction of a second or the day in ``2020-W02-1``."""


def week_start(time_ns: int) -> int:
    return time_ns - (time_ns - FIRST_MONDAY) % WEEK


def week_number(time_ns: int) -> int:
    """Count the weeks from the first Monday of 1970 to the week that holds this time."""
    return (time_ns - FIRST_MONDAY) // WEEK


def week_ns(number: int) -> int:
    return FIRST_MONDAY + number * WEEK


def to_datetime(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time_ns) // 1000)


def from_datetime(moment: datetime) -> int:
    """A moment without a time zone is taken as UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def iso(time_ns: int) -> str:
    return to_datetime(time_ns).strftime("%Y-%m-%dT%H:%M:%SZ")


def iso_date(time_ns: int) -> str:
    return to_datetime(time_ns).date().isoformat()


def duration(span_ns: float) -> str:
    """Write a length of time in the largest unit of which it has two."""
    for unit_ns, name in ((365 * DAY, "years"), (DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if span_ns >= 2 * unit_ns:
            return f"{span_ns / unit_ns:.0f} {name}"
    return f"{max(span_ns, 0) // SECOND:.0f} s"


def parse(text: str) -> int:
    """Read an ISO 8601 date or time as people type it, so leading zeros may be left out."""
    try:
        time_ns = from_datetime(datetime.fromisoformat(_LONE_DIGIT.sub("0", text.strip())))
    except ValueError:
        raise InputError(f"{text!r} is not a time: write 2020-01-06 or 2020-01-06T12:00:00Z") from None
    return max(-LATEST, min(time_ns, LATEST))

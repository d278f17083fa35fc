"""Dates and times as people write them. A time without a zone is UTC.

Arrow reads ISO 8601, and dateutil reads all other spellings. This module adds what neither does: it
settles the order of day and month for a whole file, and refuses to guess it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from hydrowatch.core import times
from hydrowatch.tables.columns import CellError, Column

_UTC = pa.timestamp("ns", "UTC")
_PARTS = (
    r"^(?P<date>[^:]{8,40}?)(?:(?:t|_|,? +)(?P<clock>\d\d?:\d\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"(?P<half> ?[ap]m)?)? ?(?P<utc>z|utc|gmt)?(?:\|(?P<offset>[+-][\d:]+))?$"
)
_OFFSET = r"(?i)(:[\d.,]+(?: ?[ap]m)? ?)(?:utc|gmt)?([+-](?:0?\d|1[0-4])(?::?[0-5]\d)?)$"
_HINT = "write it as 2020-01-06 or 2020-01-06T12:00:00Z"


def parse_times(cells: dict[Column, pa.Array]) -> dict[Column, pd.Series]:
    """UTC times, with NaT for null cells. Whether 01/02/2024 has its day first is settled for the file."""
    readings = {column: _readings(column, text) for column, text in cells.items()}
    orders = {next(iter(found)) for found in readings.values() if len(found) == 1} - {"year"}
    settled = {}
    for column, found in readings.items():
        if len(found) == 1:
            (settled[column],) = found.values()
        elif len(orders) == 1:
            settled[column] = found[next(iter(orders))]
        elif len(differ := np.flatnonzero(found["day"].notna() & (found["day"] != found["month"]))):
            raise CellError(column, differ[0], f"could have its day or its month first: {_HINT}")
        else:
            settled[column] = found["day"]
    return settled


def parse_weeks(column: Column, text: pa.Array) -> pd.Series:
    """The start of each week that a Monday names, in UTC or on the writer's clock, or a range from it."""
    first, last = (pc.replace_substring_regex(text, r"^([\d-]{10})/([\d-]{10})$", n) for n in (r"\1", r"\2"))
    local = pc.replace_substring_regex(first, _OFFSET, r"\1")
    day, local_day, last_day = (parse_times({column: t})[column].dt.floor("D") for t in (first, local, last))
    monday = day.where(day.dt.day_of_week == 0, local_day)
    for row in np.flatnonzero(monday.dt.day_of_week > 0)[:1]:
        cause = f"is a {monday[row].day_name()}, not a Monday: name each week by its Monday"
        raise CellError(column, row, cause)
    for row in np.flatnonzero(~(last_day - day).dt.days.fillna(0).isin([0, 6, 7]))[:1]:
        raise CellError(column, row, "is not a week")
    return monday


def _readings(column: Column, text: pa.Array) -> dict[str, pd.Series]:
    """The column's times under each order of day and month that makes sense of all of its cells."""
    if pa.types.is_timestamp(text.type):
        return {"year": text.cast(_UTC).to_pandas()}
    for kind in (_UTC, pa.timestamp("ns")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # a cast that fails is slow to do so
            return {"year": text.cast(kind).cast(_UTC).to_pandas()}

    parts = _parts(text)
    given = np.asarray(text.is_valid())
    offset = _each_once(parts["offset"], lambda zone: -_since_1970(f"1970-01-01 00:00{zone}"))
    zoneless = given & (parts["offset"] + parts["utc"] == "") & (parts["clock"] != "")
    if (offset != pd.Timedelta(0)).any() and zoneless.any():
        raise CellError(column, np.argmax(zoneless), "has no time zone, though others in its column have one")
    clock = _each_once(parts["clock"] + parts["half"], lambda clock: _since_1970(f"1970-01-01 {clock}"))
    seconds = parts["second"].str.replace(",", ".").replace("", "0").astype(float).where(lambda s: s < 61)
    start = pd.Timestamp(0, tz=UTC) + clock - offset + pd.to_timedelta((seconds * 1e9).round(), unit="ns")
    dates = parts["date"].where(given)
    readings = {order: start + _each_once(dates, partial(_date, order)) for order in ("day", "month")}
    faults = {order: np.flatnonzero(given & found.isna()) for order, found in readings.items()}
    if sound := {order: readings[order] for order in readings if not len(faults[order])}:
        return sound
    row = max(rows[0] for rows in faults.values())
    cause = (
        "is not a date or time with a four-digit year, or has day and month in another order than other rows"
    )
    raise CellError(column, row, f"{cause}: {_HINT}")


def _parts(text: pa.Array) -> pd.DataFrame:
    """Cuts each cell into pieces that repeat from row to row, as dateutil is too slow for every cell."""
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    text = pc.replace_substring_regex(text, r"^(\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)", r"\1t\2:\3:\4")
    text = pc.replace_substring_regex(text, _OFFSET, r"\1|\2")
    return pa.Table.from_struct_array(pc.extract_regex(text, _PARTS)).to_pandas().fillna("")


def _each_once(pieces: pd.Series, read: Callable[[str], int]) -> pd.Series:
    """Reads each distinct piece as nanoseconds. The first that fails is NaT, like all that follow it."""
    codes, distinct = pd.factorize(pieces)
    found = np.full(len(distinct) + 1, "NaT", "m8[ns]")
    with suppress(ValueError, OverflowError):
        for code, piece in enumerate(distinct):
            found[code] = read(piece)
    return pd.Series(found[codes])


def _since_1970(text: str) -> int:
    return times.from_datetime(parser.parse(text))


def _date(order: str, text: str) -> int:
    """``order`` only decides dates such as 01/02/2024. With dots the day always comes first."""
    if re.fullmatch(r"\d{4}-?w\d\d(-?\d)?", text):
        return times.from_datetime(datetime.fromisoformat(text.upper()))
    open_order = re.search(r"(?<!\d)(\d\d?)\W+\d\d?\W+\d{4}", text)
    day_first = bool(open_order) and (order == "day" or "." in text)
    # What dateutil does not find it takes from the default, so two defaults show a missing part.
    date, again = (
        parser.parse(
            text, default=datetime(2000 + 4 * n, n, n, tzinfo=UTC), dayfirst=day_first, ignoretz=True
        )
        for n in (1, 3)
    )
    swapped = open_order and int(open_order[1]) != (date.day if day_first else date.month)
    if date != again or date.hour or swapped or str(date.year) not in text or not 1700 <= date.year <= 2260:
        raise ValueError(text)
    return times.from_datetime(date)

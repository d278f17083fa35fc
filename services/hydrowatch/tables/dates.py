"""Dates and times as people write them. A time without a zone is UTC."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hydrowatch.tables.columns import CellError, Column

_UTC = pa.timestamp("ns", "UTC")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:n]: str(i + 1) for i, name in enumerate(_MONTHS) for n in range(3, len(name) + 1)}
_FORM = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ]) ?(?P<b>\d{1,2}|[a-z]{3,9})[-/., ] ?(?P<c>\d{1,4})"
    r"(?:(?:t|_|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)?)? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?$"
)
_HINT = "write it as 2020-01-06 or 2020-01-06T12:00:00Z"


def parse_times(cells: dict[Column, pa.Array]) -> dict[Column, pd.Series]:
    """UTC times, with NaT for null cells. Whether 01/02/2024 has its day first is settled for the file."""
    readings = {column: _readings(column, text) for column, text in cells.items()}
    orders = {next(iter(found)) for found in readings.values() if len(found) == 1} - {"year"}
    times = {}
    for column, found in readings.items():
        if len(found) == 1:
            (times[column],) = found.values()
        elif len(orders) == 1:
            times[column] = found[next(iter(orders))]
        elif len(differ := np.flatnonzero(found["day"].notna() & (found["day"] != found["month"]))):
            raise CellError(column, differ[0], f"could have its day or its month first: {_HINT}")
        else:
            times[column] = found["day"]
    return times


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
    offset_s = np.where(parts["sign"] == "-", -60, 60) * (_number(parts["zh"]) * 60 + _number(parts["zm"]))
    zoneless = given & (parts["sign"] == "") & (parts["utc"] == "") & (parts["hour"] != "")
    if offset_s.any() and zoneless.any():
        raise CellError(column, np.argmax(zoneless), "has no time zone, though others in its column have one")
    clock = _clock(parts) - pd.to_timedelta(np.where(abs(offset_s) <= 14 * 3600, offset_s, np.nan), unit="s")
    readings = {order: _dates(parts, order) + clock for order in ("day", "month")}
    faults = {order: np.flatnonzero(given & times.isna()) for order, times in readings.items()}
    if sound := {order: readings[order] for order in readings if not len(faults[order])}:
        return sound
    row = min(faults.values(), key=len)[0]
    if all(row in rows for rows in faults.values()):
        raise CellError(column, row, f"is not a date or time with a four-digit year: {_HINT}")
    raise CellError(column, row, f"has its day and month in another order than other rows: {_HINT}")


def _parts(text: pa.Array) -> pd.DataFrame:
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    text = pc.replace_substring_regex(
        text, r"^(\d{4})(\d\d)(\d\d)[t_ ]?(\d\d)(\d\d)(\d\d)", r"\1-\2-\3t\4:\5:\6"
    )
    text = pc.replace_substring_regex(text, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    return pa.Table.from_struct_array(pc.extract_regex(text, _FORM)).to_pandas().fillna("")


def _number(digits: pd.Series) -> np.ndarray:
    """Zero where there are none."""
    return np.array(pc.utf8_lpad(pa.array(digits), 1, "0").cast(pa.int64()))


def _dates(parts: pd.DataFrame, order: str) -> pd.Series:
    """``order`` only decides dates such as 01/02/2024. With dots the day always comes first."""
    first, second, third = parts["a"], parts["b"], parts["c"]
    named = first.str.isalpha()
    year_first = ~named & (first.str.len() == 4)
    open_order = ~year_first & second.str.isdigit() & (parts["mark"] != ".")
    month_first = named | (open_order & (order == "month"))
    year = first.where(year_first, third)
    month = first.where(month_first, second)
    day = third.where(year_first, second.where(month_first, first))
    if (spelt := month.str.isalpha()).any():
        month = month.mask(spelt, month[spelt].map(_MONTH_NUMBERS))
    dates = pd.to_datetime(year + "-" + month + "-" + day, format="%Y-%m-%d", errors="coerce", utc=True)
    return dates.where(dates.dt.year.between(1700, 2260)).dt.as_unit("ns")


def _clock(parts: pd.DataFrame) -> pd.TimedeltaIndex:
    hour, minute, second = (_number(parts[name]) for name in ("hour", "minute", "second"))
    twelve = (parts["half"] != "").to_numpy()
    sound = (hour <= np.where(twelve, 12, 23)) & (minute < 60) & (second <= 60)
    hour = np.where(twelve, hour % 12 + 12 * (parts["half"] == "pm"), hour)
    part_ns = _number(parts["part"].str.slice(0, 9).str.pad(9, "right", "0"))
    return pd.to_timedelta(((hour * 60 + minute) * 60 + second) * 10**9 + part_ns, unit="ns").where(sound)

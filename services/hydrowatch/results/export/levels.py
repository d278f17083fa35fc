"""Minute levels, and their percentiles by day, week or month."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages.levels import PERCENTILES, USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.noise.percentiles.sketch import Sketch, summarize, to_steps
from hydrowatch.results.reader import Reader
from hydrowatch.tables.levels import FIELDS, levels_frame

_LEVELS = ["p10", *(f"p{p}" for p in PERCENTILES if p != 10)]
_SUMMARY = dict.fromkeys(_LEVELS, "float64") | {"minutes": "Int64", "coverage": "float64"}


def minute_frames(reader: Reader, unusable: bool = False) -> Iterator[pd.DataFrame]:
    """Yield the levels table in parts. The first is empty, so that a table without rows has a header."""
    channels, wanted = reader.keys(MinuteLevels), dict[str, Any]() if unusable else {"quality": USABLE}
    yield levels_frame([])
    for channel in channels:
        for page in reader.pages(MinuteLevels, FIELDS, channel=channel, **wanted):
            frame = levels_frame(page)
            yield frame[frame["band"].isin([*reader.bands, ""])] if reader.bands else frame


def percentiles_frame(
    reader: Reader, period: Literal["day", "week", "month"], min_coverage: float
) -> pd.DataFrame:
    """Weeks are stored. Days and months come whole from the stored minutes, through the weeks' sketch."""
    if period == "week":
        weeks = [structs.asdict(week) | {"week": week.week_ns} for week in reader.read(WeeklyLevels)]
        return _frame(weeks, "week", _SUMMARY | {"status": "str", "provisional_p10": "float64"})
    unit = {"day": "datetime64[D]", "month": "datetime64[M]"}[period]
    sketches: dict[tuple[str, str, int], Sketch] = defaultdict(Sketch)
    start_ns, end_ns = (_next_start(time_ns, unit) for time_ns in (reader.start_ns, reader.end_ns))
    for frame in minute_frames(reader.between(start_ns, end_ns)):
        starts_ns = (
            frame["time"].to_numpy("datetime64[ns]").astype(unit).astype("datetime64[ns]").astype("int64")
        )
        for slot, levels_db in frame["spsdl_db"].groupby([frame["channel"], frame["band"], starts_ns]):
            sketches[slot].add(to_steps(levels_db.to_numpy()))
    rows = []
    for (channel, band, start_ns), sketch in sorted(sketches.items()):
        days = 1 if period == "day" else pd.Timestamp(start_ns).days_in_month
        rows.append(
            {"channel": channel, "band": band, period: start_ns}
            | summarize(sketch, days * times.DAY, min_coverage)
        )
    return _frame(rows, period, _SUMMARY)


def _next_start(time_ns: int, unit: str) -> int:
    following = np.datetime64(time_ns - 1, "ns").astype(unit) + 1
    return min(int(following.astype("datetime64[s]").astype("int64")) * times.SECOND, times.LATEST)


def _frame(rows: list[dict[str, Any]], period: str, types: dict[str, str]) -> pd.DataFrame:
    types = {"channel": "str", "band": "str", period: "int64"} | types
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    return frame.assign(**{period: pd.to_datetime(frame[period], unit="ns").dt.date})

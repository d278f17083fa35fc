"""Minute levels, and their percentiles by day, week or month."""

import glob
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import PERCENTILES, USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.sketch import Sketch, to_steps
from hydrowatch.results.reader import Reader
from hydrowatch.tables.levels import FIELDS, levels_frame

_LEVELS = ["p10", *(f"p{p}" for p in PERCENTILES if p != 10)]
_SUMMARY = dict.fromkeys(_LEVELS, "float64") | {"minutes": "Int64", "coverage": "float64"}
_UNUSABLE = "unusable"
_OF_WEEKS = {
    "status": "str",
    "provisional_p10": "float64",
    "spread": "float64",
    "reason": "str",
    "site": "str",
}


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
        return _frame(weeks, "week", _SUMMARY | _OF_WEEKS)
    unit = {"day": "datetime64[D]", "month": "datetime64[M]"}[period]
    span = reader.between(*(_next_start(time_ns, unit) for time_ns in (reader.start_ns, reader.end_ns)))
    rows = [
        row
        for channel in span.keys(MinuteLevels)
        for row in _summaries(
            replace(span, patterns=[glob.escape(channel)]), channel, period, unit, min_coverage
        )
    ]
    return _frame(rows, period, _SUMMARY)


def _summaries(
    reader: Reader, channel: str, period: str, unit: str, min_coverage: float
) -> Iterator[dict[str, Any]]:
    """Yield one channel's percentiles by band and period, under the rules that weeks follow."""
    spans = coverage.left_out(reader.between().read(Event, channel=channel))
    sketches: dict[tuple[str, int], Sketch] = defaultdict(Sketch)
    minutes_ns: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
    for frame in minute_frames(reader, unusable=True):
        moments = frame["time"].to_numpy("datetime64[ns]")
        frame = frame.assign(
            at=moments.astype("int64"),
            start=moments.astype(unit).astype("datetime64[ns]").astype("int64"),
            band=frame["band"].where(frame["quality"].isin(USABLE), _UNUSABLE),
        )
        for start_ns, end_ns in spans:
            frame = frame[(frame["at"] + times.MINUTE <= start_ns) | (frame["at"] >= end_ns)]
        for slot, part in frame[frame["band"] != ""].groupby(["band", "start"]):
            minutes_ns[slot].append(part["at"].unique())
            if slot[0] != _UNUSABLE:
                sketches[slot].add(to_steps(part["spsdl_db"].to_numpy()))
    for (band, start_ns), sketch in sorted(sketches.items()):
        period_ns = times.DAY * (1 if period == "day" else pd.Timestamp(start_ns).days_in_month)
        usable, unusable = (np.concatenate(minutes_ns[name, start_ns] or [[]]) for name in (band, _UNUSABLE))
        spread = coverage.spread(usable, times.MINUTE, period_ns, unusable)
        summary = coverage.summarize(sketch, spread, period_ns, min_coverage)
        yield {"channel": channel, "band": band, period: start_ns} | summary


def _next_start(time_ns: int, unit: str) -> int:
    following = np.datetime64(time_ns - 1, "ns").astype(unit) + 1
    return min(int(following.astype("datetime64[s]").astype("int64")) * times.SECOND, times.LATEST)


def _frame(rows: list[dict[str, Any]], period: str, types: dict[str, str]) -> pd.DataFrame:
    types = {"channel": "str", "band": "str", period: "int64"} | types
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    return frame.assign(**{period: pd.to_datetime(frame[period], unit="ns").dt.date})

"""Minute levels, and their percentiles by day, week or month."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages.levels import PERCENTILES, USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.noise.percentiles.sketch import Sketch, summarize, to_steps
from hydrowatch.results.export.selection import Selection
from hydrowatch.tables.levels import FIELDS, levels_frame

_LEVELS = ["p10", *(f"p{p}" for p in PERCENTILES if p != 10)]
_SUMMARY = dict.fromkeys(_LEVELS, "float64") | {"minutes": "Int64", "coverage": "float64"}


def minute_frames(selection: Selection, unusable: bool = False) -> Iterator[pd.DataFrame]:
    channels = selection.keys(MinuteLevels)
    yield levels_frame([])
    for channel in channels:
        for page in selection.minutes(channel, FIELDS, () if unusable else USABLE):
            frame = levels_frame(page)
            yield frame[frame["band"].isin([*selection.bands, ""])] if selection.bands else frame


def weekly_frame(selection: Selection) -> pd.DataFrame:
    weeks = [
        structs.asdict(week) | {"week": week.week_ns} for week in selection.messages(WeeklyLevels, "week_ns")
    ]
    return _frame(weeks, "week", _SUMMARY | {"status": "str", "provisional_p10": "float64"})


def period_frame(selection: Selection, period: Literal["day", "month"], min_coverage: float) -> pd.DataFrame:
    """From the stored minutes, through the same sketch as the weeks. Periods are taken whole."""
    unit = {"day": "datetime64[D]", "month": "datetime64[M]"}[period]
    sketches: dict[tuple[str, str, int], Sketch] = defaultdict(Sketch)
    start_ns, end_ns = (_next_start(time_ns, unit) for time_ns in (selection.start_ns, selection.end_ns))
    for frame in minute_frames(replace(selection, start_ns=start_ns, end_ns=end_ns)):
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

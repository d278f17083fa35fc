"""A week's percentiles from its measured minutes."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np

from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.spans import Span
from hydrowatch.core.times import DAY, MINUTE, WEEK
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.day import Day
from hydrowatch.noise.percentiles.sketch import Sketch

_STRAY_MINUTES = 60


def measured_weeks(
    channel: str,
    week_ns: int,
    days: list[Day],
    spans: Sequence[Span],
    known_bands: set[str],
    is_open: bool,
    min_coverage: float,
) -> list[WeeklyLevels]:
    """Return a row for each band, without the time of ``spans``.

    A week in which no minute counts gets empty rows: for the bands of the minutes that are left out or, if
    none of those was usable either, for the ``known_bands``.
    """
    whole, days = (
        days,
        [
            day.without([(start - day_ns, end - day_ns) for start, end in spans])
            for day, day_ns in zip(days, range(week_ns, week_ns + WEEK, DAY), strict=True)
        ],
    )
    unusable_ns = _times([day.unusable() for day in days])
    unusable, touched = len(unusable_ns), coverage.touched(week_ns, spans)
    by_day = [day.sketches() for day in days]
    bands = set().union(*by_day)
    if not bands and (unusable >= _STRAY_MINUTES or touched):  # More than a stray record came.
        bands = set().union(*(day.sketches() for day in whole)) or known_bands
    ends = [i * DAY + until * MINUTE for i, day in enumerate(days) if (until := day.usable_until())]
    calibrations = list(dict.fromkeys(epoch for day in days for epoch in day.calibrations()))

    weeks = []
    for band in bands:
        daily = [sketches.get(band, Sketch()) for sketches in by_day]
        sketch = reduce(Sketch.merge, daily, Sketch())
        spread = coverage.spread(_times([day.usable(band) for day in days]), MINUTE, WEEK, unusable_ns)
        summary = coverage.summarize(sketch, spread, WEEK, min_coverage)
        if "reason" in summary:
            by_log = touched and spread + touched / WEEK >= min_coverage
            summary["reason"] = "" if is_open else coverage.LEFT_OUT if by_log else summary["reason"]
        status: Literal["provisional", "final", "thin"]
        status = "provisional" if is_open else "final" if "p10" in summary else "thin"
        weeks.append(
            WeeklyLevels(
                channel=channel,
                band=band,
                week_ns=week_ns,
                status=status,
                provisional_p10=_p10(sketch) if is_open else None,
                daily_p10=[_p10(part) for part in daily],
                daily_minutes=[len(part) for part in daily],
                unusable_minutes=unusable,
                calibrations=calibrations,
                until_ns=week_ns + ends[-1] if ends else None,
                **summary,
            )
        )
    return weeks


def _p10(sketch: Sketch) -> float | None:
    return sketch.percentiles([10])[0] if len(sketch) else None


def _times(days: list[np.ndarray]) -> np.ndarray:
    """Return the times since the start of the week of the minutes that are flagged in its days."""
    return np.flatnonzero(np.concatenate(days)) * MINUTE

"""Charts of weekly levels and their baseline. A week's dot stands on its Monday."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, WEEK
from hydrowatch.figures.chart import (
    BLUE,
    GREEN,
    INK,
    LEVEL_UNIT,
    ORANGE,
    PALETTE,
    PURPLE,
    RED,
    Chart,
    axis,
    steps,
    time_axis,
)

Values = NDArray[Any]


def weekly_chart(weeks_ns: ArrayLike, title: str, height: int = 300) -> Chart:
    """Return empty axes that span these weeks."""
    return Chart(
        time_axis(np.min(weeks_ns) - WEEK, np.max(weeks_ns) + 2 * WEEK, days=True), axis(title), height
    )


def forecast_chart(
    forecasts: Sequence[Forecast], alerts: Iterable[Alert] = (), *, errors: bool = False
) -> Chart:
    """Draw one series' P10 in the ±2u band of its forecasts, with its alerts shaded.

    With ``errors``, the expected level is taken off, so that the band lies around zero.
    """
    weeks, observed, expected, u, flagged = on_grid(forecasts)
    origin = expected if errors else 0
    chart = weekly_chart(
        weeks, "Observed − expected, dB" if errors else f"P10, {LEVEL_UNIT}", 250 if errors else 320
    )
    add_band(chart, weeks, expected - origin, u)
    size = 7 if len(weeks) < 60 else 5 if len(weeks) < 200 else 3.5
    chart.dots(weeks, np.where(flagged, np.nan, observed - origin), "observed", INK, size)
    chart.dots(weeks, np.where(flagged, observed - origin, np.nan), "alert open", RED, size)
    for alert in alerts:
        start_ns, end_ns = (
            max(alert.onset_ns, weeks[0]),
            min(alert.cleared_ns or weeks[-1] + WEEK, weeks[-1] + WEEK),
        )
        if start_ns < end_ns:
            color = PURPLE if alert.kind == "instrument" else ORANGE
            chart.shade(start_ns - WEEK // 2, end_ns - WEEK // 2, color, f"{alert.kind} alert")
    return chart


def add_band(chart: Chart, weeks_ns: ArrayLike, expected: Values, u: Values) -> None:
    chart.band(weeks_ns, expected - 2 * u, expected + 2 * u, "±2u", BLUE, 0.18)
    chart.line(weeks_ns, expected, "expected", BLUE)


def add_open_days(chart: Chart, week: WeeklyLevels) -> None:
    """Mark the P10 of the open week's days that have a quarter of its fullest day, as early warnings need."""
    least = max(100, max(week.daily_minutes, default=0) / 4)
    known = [day for day, minutes in enumerate(week.daily_minutes) if minutes >= least]
    levels = np.array(week.daily_p10, float)[known]
    days_ns = [week.week_ns + day * DAY for day in known]
    chart.dots(days_ns, levels, "days of this week", GREEN, 7, marker={"symbol": "cross-thin-open"})


def percentile_chart(weeks: Sequence[WeeklyLevels]) -> Chart:
    """Each week is a step, and a missing week a gap."""
    starts = np.array([week.week_ns for week in weeks])
    table = np.array([(week.p1, week.p10, week.p50, week.p90, week.p99) for week in weeks], float)
    at, p1, p10, _, p90, p99 = steps(starts, starts + WEEK, *table.T)
    chart = weekly_chart(starts, LEVEL_UNIT, 270)
    chart.band(at, p1, p99, "P1–P99", BLUE, 0.12)
    chart.band(at, p10, p90, "P10–P90", BLUE, 0.25)
    chart.steps(starts, starts + WEEK, table[:, 2], "median", BLUE)
    chart.steps(starts, starts + WEEK, table[:, 1], "P10", INK)
    label = "P1 {:.2f}, P10 {:.2f}\nmedian {:.2f}\nP90 {:.2f}, P99 {:.2f}"
    chart.describe(starts, starts + WEEK, [label.format(*row) for row in table])
    return chart


def site_chart(levels: pd.DataFrame, title: str) -> Chart:
    """Draw a column for each hydrophone. The index holds the weeks, as nanoseconds."""
    levels = levels.reindex(range(levels.index[0], levels.index[-1] + WEEK, WEEK))
    chart = weekly_chart(levels.index, title, 270)
    for channel, color in zip(levels, cycle(PALETTE)):
        look = {"mode": "lines+markers", "line": {"color": color, "width": 1.2}, "marker": {"size": 4}}
        chart.add("scatter", levels.index, levels[channel], channel, **look)
    return chart


def mark_events(chart: Chart, events: Sequence[Event]) -> None:
    """Mark the entries of the operator's log under a chart of time. Hovering shows their text."""
    last_ns = chart.x["range"][1] * 10**6
    ends = [event.end_ns or (last_ns if event.left_out else event.start_ns) for event in events]
    labels = [
        f"{event.channel}, {event.kind}: {shorten(event.text, 80)}".removesuffix(": ") for event in events
    ]
    chart.strip([event.start_ns for event in events], ends, labels, "operator's log", GREEN)


def on_grid(forecasts: Sequence[Forecast]) -> tuple[Values, Values, Values, Values, Values]:
    """Return the weeks, and their observed and expected levels, u and whether an alert was open.

    Every week from the first to the last has a place, so that no line is drawn across a gap.
    """
    times = np.array([row.week_ns for row in forecasts], np.int64)
    grid = times.min() + WEEK * np.arange(np.ptp(times) // WEEK + 1)
    table = np.full((len(grid), 4), np.nan)
    values = [(row.observed_db, row.expected_db, row.u_db, bool(row.alert)) for row in forecasts]
    table[np.searchsorted(grid, times)] = np.array(values, float)
    return grid, table[:, 0], table[:, 1], table[:, 2], table[:, 3] == 1

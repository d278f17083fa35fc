"""Figures of minutes, weeks and call windows. Each function draws on the axes that it is given."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, MINUTE, WEEK
from hydrowatch.figures.density import draw_density
from hydrowatch.figures.figure import BLUE, GREEN, INK, LEVEL_UNIT, RED, days, legend, time_axis
from hydrowatch.results.minutes import Minutes
from hydrowatch.whales.density.table import density_table


def weekly_percentiles(axes: Axes, weeks: Sequence[WeeklyLevels]) -> None:
    """Each week is a step, and a missing week a gap."""
    first, last = weeks[0].week_ns, weeks[-1].week_ns
    edges = days(np.arange(first, last + 2 * WEEK, WEEK))

    def level(percentile: int) -> NDArray[np.float64]:
        values = np.full(len(edges), np.nan)
        places = [(week.week_ns - first) // WEEK for week in weeks]
        values[places] = np.array([getattr(week, f"p{percentile}") for week in weeks], float)
        return np.repeat(values[:-1], 2)

    steps = np.repeat(edges, 2)[1:-1]
    for low, high, alpha in ((1, 99, 0.12), (10, 90, 0.25)):
        axes.fill_between(
            steps, level(low), level(high), color=BLUE, alpha=alpha, lw=0, label=f"P{low}–P{high}"
        )
    axes.plot(steps, level(50), color=BLUE, label="median")
    axes.plot(steps, level(10), color=INK, label="P10")
    axes.set_ylabel(LEVEL_UNIT)


def open_days(axes: Axes, week: WeeklyLevels) -> None:
    """Mark the P10 of the open week's days that have six hours. Early warnings rest on these."""
    known = [day for day, minutes in enumerate(week.daily_minutes) if minutes >= 360]
    if known:
        at = days([week.week_ns + day * DAY for day in known])
        levels = np.array(week.daily_p10, float)[known]
        axes.plot(at, levels, "+", color=GREEN, label="days of this week")


def call_density(axes: Axes, windows: Sequence[CallDensity], area_km2: int) -> None:
    """The axis counts calls per ``area_km2``, as densities per single km² are mostly zeros."""
    draw_density(axes, density_table(windows))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value * area_km2:g}")
    axes.set_ylabel(f"calls per {area_km2:,} km² and minute")
    time_axis(axes, windows[0].window_start_ns, windows[-1].window_end_ns)
    legend(axes)


def airgun_exposure(axes: Axes, series: Sequence[AirgunExposure]) -> None:
    at = days(np.array([exposure.time_ns for exposure in series]))
    axes.plot(at, np.array([exposure.csel_db for exposure in series], float), "o", ms=3, mew=0, color=RED)
    axes.margins(y=0.1)
    axes.set_ylabel("dB re 1 µPa²s")
    time_axis(axes, series[0].time_ns - 5 * MINUTE, series[-1].time_ns + 5 * MINUTE)


def minute_levels(axes: Axes, minutes: Minutes, band: str) -> None:
    """Minutes are drawn as dots, because a line would bridge gaps."""
    at, levels = days(minutes.times_ns + MINUTE // 2), minutes.levels(band)
    size = 2.2 if len(at) > 200 else 4
    axes.plot(at, levels, "o", ms=size, mew=0, color=BLUE, label="minute")
    if len(bad := at[~minutes.usable]):
        strip = axes.get_xaxis_transform()
        axes.plot(bad, np.full(len(bad), 0.02), "|", ms=7, color=RED, transform=strip, label="unusable")
    axes.margins(y=0.1)
    axes.set_ylabel(LEVEL_UNIT)
    time_axis(axes, minutes.start_ns, minutes.end_ns)
    legend(axes)

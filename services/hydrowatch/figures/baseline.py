"""Plots of weekly levels against their baseline. Each draws on the axes that it is given."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.times import WEEK
from hydrowatch.figures.figure import BLUE, GREY, INK, LEVEL_UNIT, ORANGE, PURPLE, RED

Values = NDArray[Any]


def draw_forecasts(axes: Axes, forecasts: Sequence[Forecast], alerts: Iterable[Alert] = ()) -> None:
    """Draw one series' P10 in the ±2u band of its forecasts, with its episodes shaded."""
    weeks, observed, expected, u, flagged = _on_grid(forecasts)
    draw_band(axes, weeks, expected, u)
    _draw_weeks(axes, weeks, observed, flagged, alerts)
    axes.set_ylabel(f"P10, {LEVEL_UNIT}")


def draw_forecast_errors(axes: Axes, forecasts: Sequence[Forecast], alerts: Iterable[Alert] = ()) -> None:
    """Draw one series' deviations from its forecasts, with its episodes shaded."""
    weeks, observed, expected, u, flagged = _on_grid(forecasts)
    draw_band(axes, weeks, 0 * expected, u)
    _draw_weeks(axes, weeks, observed - expected, flagged, alerts)
    axes.set_ylabel("Observed − expected, dB")


def draw_band(axes: Axes, times: Values, expected: Values, u: Values) -> None:
    axes.fill_between(
        times, expected - 2 * u, expected + 2 * u, color=BLUE, alpha=0.18, linewidth=0, label="±2u"
    )
    axes.plot(times, expected, color=BLUE, label="expected")


def draw_points(axes: Axes, times: Values, values: Values, color: str = INK, label: str = "observed") -> None:
    if np.isfinite(values).any():
        axes.plot(times, values, ".", color=color, markersize=3.5, markeredgewidth=0.5, label=label)


def draw_limits(axes: Axes, limit: float) -> None:
    for side in (-limit, limit):
        axes.axhline(side, color=GREY, linestyle="--", linewidth=1)


def _draw_weeks(axes: Axes, weeks: Values, values: Values, flagged: Values, alerts: Iterable[Alert]) -> None:
    draw_points(axes, weeks, np.where(flagged, np.nan, values))
    draw_points(axes, weeks, np.where(flagged, values, np.nan), RED, "alert open")
    if not len(weeks):
        return
    first_ns, last_ns = weeks[[0, -1]].astype(np.int64).tolist()
    for alert in alerts:
        # A week's dot stands on its Monday, so the shade starts half a week before.
        span = np.array(
            [max(alert.onset_ns, first_ns), min(alert.cleared_ns or last_ns + WEEK, last_ns + WEEK)]
        )
        if span[0] < span[1]:
            color = PURPLE if alert.kind == "instrument" else ORANGE
            axes.axvspan(*(span - WEEK // 2).astype("datetime64[ns]"), color=color, alpha=0.15, linewidth=0)


def _on_grid(forecasts: Sequence[Forecast]) -> tuple[Values, Values, Values, Values, Values]:
    """Give a place to every week from the first to the last, so that no line is drawn across a gap."""
    times = np.array([row.week_ns for row in forecasts], np.int64)
    grid = times.min() + WEEK * np.arange(np.ptp(times) // WEEK + 1) if forecasts else times
    table = np.full((len(grid), 4), np.nan)
    values = [(row.observed_db, row.expected_db, row.u_db, bool(row.alert)) for row in forecasts]
    table[np.searchsorted(grid, times)] = np.array(values, float).reshape(-1, 4)
    return grid.astype("datetime64[ns]"), table[:, 0], table[:, 1], table[:, 2], table[:, 3] == 1

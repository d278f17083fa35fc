"""The chart of one site's call density, window by window."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hydrowatch.figures.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    Chart,
    axis,
    steps,
    time_axis,
)
from hydrowatch.figures.report import number

_UNCORRECTED = "near-range"
_COLORS = {"masked": RED, "silent": INK, "poor-fit": ORANGE, "unreviewed": GREY, _UNCORRECTED: GREEN}


def density_chart(table: pd.DataFrame, start_ns: int, end_ns: int, area_km2: int = 1) -> Chart:
    """Draw rows of the public density table, as calls per ``area_km2``. Missing effort is a marked gap."""
    unit = "calls/km²/min" if area_km2 == 1 else f"calls per {area_km2:,} km² and minute"
    chart = Chart(time_axis(start_ns, end_ns), axis(unit, rangemode="tozero", hoverformat=".3~g"), 340)
    table = table[table["status"] != "no-effort"]
    starts, ends = (table[name].astype("int64").to_numpy() for name in ("window_start", "window_end"))
    corrected = table["density"].where(table["status"] != _UNCORRECTED)
    at, lower, upper = steps(starts, ends, area_km2 * table["lower"], area_km2 * table["upper"])
    chart.band(at, lower, upper, "95% interval", BLUE, 0.2)
    chart.steps(starts, ends, area_km2 * table["measured_density"], "measured", GREY)
    chart.steps(starts, ends, area_km2 * corrected, "corrected", BLUE)
    uncorrected = area_km2 * table["density"].where(corrected.isna())
    chart.steps(starts, ends, uncorrected, "near range, not corrected", GREEN)
    values = area_km2 * table[["density", "lower", "upper", "measured_density"]].to_numpy(float)
    label = "{} (95% interval {} to {})\nmeasured {}\nstatus: {}"
    rows = zip(values, table["status"], strict=True)
    chart.describe(starts, ends, [label.format(*(number(v, ".3g") for v in row), s) for row, s in rows])
    chart.mark_no_effort(starts, ends, start_ns, end_ns)
    partial = is_partial(table)
    chart.mark_windows(starts[partial], ends[partial], "partial window", PURPLE)
    for status in sorted(set(table["status"]) - {"ok"}):
        own = (table["status"] == status).to_numpy()
        chart.mark_windows(starts[own], ends[own], status, _COLORS.get(status, RED))
    return chart


def readable_area_km2(table: pd.DataFrame) -> int:
    """Return an area for which the table's densities have few leading zeros."""
    top = table["density"].max()
    return 1 if top >= 0.1 else 1_000_000 if 0 < top < 1e-4 else 1000


def is_partial(table: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell which windows have effort, but lack it for over a hundredth of their length."""
    share = table["effort_minutes"] / (
        (table["window_end"] - table["window_start"]) / pd.Timedelta(minutes=1)
    )
    partial: NDArray[np.bool_] = ((share > 0) & (share < 0.99)).to_numpy()
    return partial

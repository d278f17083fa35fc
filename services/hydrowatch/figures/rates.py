"""Charts of one sensor's rows of the table of rates: over time, and by hour of day against date."""

from itertools import cycle

import numpy as np
import pandas as pd

from hydrowatch.core.times import DAY, HOUR
from hydrowatch.figures.chart import GREY, ORANGE, PALETTE, PURPLE, RED, Chart, axis, steps, time_axis
from hydrowatch.figures.report import number

_DOUBTS = {"unreviewed": GREY, "masked": ORANGE, "few-calls": PURPLE}


def rate_chart(rates: pd.DataFrame, start_ns: int, end_ns: int) -> Chart:
    """Draw each call type's rate in its interval. Time without effort is a marked gap, and never a zero."""
    chart = Chart(time_axis(start_ns, end_ns), axis("Calls per hour of effort", rangemode="tozero"), 320)
    for (name, rows), color in zip(rates.groupby("call_type"), cycle(PALETTE)):
        starts, ends = _windows(rows)
        at, lower, upper = steps(starts, ends, rows["lower"], rows["upper"])
        chart.band(at, lower, upper, "", color, 0.15)
        chart.steps(starts, ends, rows["rate_per_hour"], str(name) or "calls", color)
        corrected = f"{name} at {rows['reference_noise_db'].max():.0f} dB of noise"
        chart.steps(starts, ends, rows["corrected_per_hour"], corrected, color, "dot")
    labels: dict[pd.Timestamp, str] = {}
    for row in rates.to_dict("records"):
        labels[row["window_start"]] = labels.get(
            row["window_start"], f"{row['effort_hours']:.2f} h searched"
        ) + _label(row)
    windows = rates.drop_duplicates("window_start").sort_values("window_start")
    chart.describe(*_windows(windows), [labels[start] for start in windows["window_start"]])
    chart.mark_no_effort(*_windows(windows), start_ns, end_ns)
    for status, rows in rates[rates["status"] != "ok"].groupby("status"):
        chart.mark_windows(*_windows(rows), str(status), _DOUBTS.get(str(status), RED))
    return chart


def hours_chart(hourly: pd.DataFrame, start_ns: int, end_ns: int) -> Chart:
    """Draw the hourly rates, summed over their call types, with a column for each day."""
    sums = hourly.groupby("window_start")["rate_per_hour"].sum(min_count=1)
    days, hours = np.divmod(sums.index.astype("int64").to_numpy() // HOUR, 24)
    cells = np.full((24, np.ptp(days) + 1), np.nan)
    cells[hours, days - days[0]] = sums
    up = axis("Hour of day, UTC", range=[-0.5, 23.5], dtick=6, hoverformat="02d", showgrid=False)
    chart = Chart(time_axis(start_ns, end_ns, days=True), up)
    hover = "%{x}, from %{y}:00 UTC<br><b>%{z:.1f} an hour</b><extra></extra>"
    edges_ns, edges_h = np.arange(days[0], days[-1] + 2) * DAY, np.arange(25) - 0.5
    chart.image(
        edges_ns, edges_h, cells, "calls per hour", zmin=0, zmax=max(sums.max(), 1), hovertemplate=hover
    )
    return chart


def _windows(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["window_start"].astype("int64").to_numpy(), rows["window_end"].astype("int64").to_numpy()


def _label(row: dict) -> str:
    rate, lower, upper, corrected = (
        number(row[name], ".1f") for name in ("rate_per_hour", "lower", "upper", "corrected_per_hour")
    )
    return (
        f"\n{row['call_type']}: {rate} an hour ({lower} to {upper}), corrected {corrected}, {row['status']}"
    )

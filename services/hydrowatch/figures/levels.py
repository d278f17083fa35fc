"""The chart of a band's minute levels, and the marks for time that has none."""

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.figures.chart import BLUE, GREY, LEVEL_UNIT, ORANGE, RED, Chart, axis, faint, steps, time_axis
from hydrowatch.results.minutes import WITH_LEVEL, Steps

LISTEN = "<br>Click to listen."


def levels_chart(levels: Steps) -> Chart:
    """Draw minutes as dots, since a line would bridge gaps, and hours or days as their range of levels."""
    chart = Chart(time_axis(levels.start_ns, levels.end_ns), axis(LEVEL_UNIT), 360)
    *statistics, loudest_ns = levels.values.T
    hover = "%{x} UTC<br><b>%{y:.2f} dB</b>"
    if levels.step_ns == MINUTE:
        size = 3 if levels.end_ns - levels.start_ns > 4 * HOUR else 6
        click = {"meta": {"listen_ms": [0, 60_000]}, "hovertemplate": f"{hover}{LISTEN}<extra></extra>"}
        chart.dots(loudest_ns, statistics[-1], "minute", BLUE, size, **click)
    else:
        starts, ends = levels.times_ns, levels.times_ns + levels.step_ns
        at, least, p10, _, p90, most = steps(starts, ends, *statistics)
        chart.band(at, least, most, "range", BLUE, 0.13)
        chart.band(at, p10, p90, "P10–P90", BLUE, 0.3)
        chart.steps(starts, ends, statistics[2], "median", BLUE)
        known = np.isfinite(statistics[2])
        labels = ["median {2:.2f} dB\nP10 {1:.2f}, P90 {3:.2f}".format(*row) for row in levels.values[known]]
        chart.describe(starts[known].clip(levels.start_ns), ends[known].clip(max=levels.end_ns), labels)
        zoom = {"meta": {"around_ms": 30 * 60_000}, "hovertemplate": f"{hover}<br>Click to zoom in."}
        chart.dots(loudest_ns, statistics[-1], "loudest minute", ORANGE, 4, **zoom)
    mark_coverage(chart, levels)
    return chart


def mark_coverage(chart: Chart, found: Steps) -> None:
    """Mark under the plot where minutes are missing or unusable, up to both ends of the period."""
    starts = np.arange(found.start_ns // found.step_ns * found.step_ns, found.end_ns, found.step_ns)
    places = starts.searchsorted(found.times_ns)
    starts, ends = starts.clip(found.start_ns), (starts + found.step_ns).clip(max=found.end_ns)
    counts = {name: np.zeros(len(starts), int) for name in sorted(set().union(*found.qualities))}
    for place, qualities in zip(places, found.qualities, strict=True):
        for name, count in qualities.items():
            counts[name][place] = count
    present = sum(counts.values(), np.zeros(len(starts), int))
    missing = ((ends - starts) // MINUTE - present).clip(0)

    def mark(name: str, color: str, kinds: dict[str, NDArray[np.int_]]) -> None:
        edges = np.diff(np.r_[False, sum(kinds.values(), 0 * present) > 0, False])
        first, stop = np.flatnonzero(edges).reshape(-1, 2).T
        totals = {kind: np.add.reduceat(minutes, first) for kind, minutes in kinds.items()}
        labels = [
            ", ".join(f"{n[run]:,} min {kind}" for kind, n in totals.items() if n[run])
            for run in range(len(first))
        ]
        chart.strip(starts[first], ends[stop - 1], labels, name, color)

    mark("no data", GREY, {"missing": missing * (present == 0)})
    mark("some missing", faint(GREY, 0.4), {"missing": missing * (present > 0)})
    mark("unusable", RED, {name: minutes for name, minutes in counts.items() if name not in WITH_LEVEL})

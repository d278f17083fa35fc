"""Figures of a site's calls: their density, rates and bearings, and the airguns among them."""

from functools import partial

import numpy as np
import pandas as pd

from hydrowatch.core.messages.calls import CallBearing, CallDensity, DensityMap
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.times import DAY, iso_date
from hydrowatch.figures.chart import BLUE, RED, Chart, axis, time_axis
from hydrowatch.figures.density_map import map_chart, mean_map
from hydrowatch.figures.density_series import density_chart, readable_area_km2
from hydrowatch.figures.rates import hours_chart, rate_chart
from hydrowatch.results.export.rates import rates as read_rates
from hydrowatch.results.reader import Reader
from hydrowatch.web.data.figure import Asked, Figure, utc
from hydrowatch.whales.density.table import density_table

_MOST_BEARINGS = 20_000


def read_windows(reader: Reader, site: str, **only: str) -> tuple[pd.DataFrame, int]:
    """Return the windows that touch the period, and an area in km² at which their densities read well."""
    before = reader.between(0, reader.start_ns).newest(CallDensity, site=site, **only)
    windows = [w for w in before if w.window_end_ns > reader.start_ns]
    windows += reader.read(CallDensity, site=site, **only)
    table = density_table(windows)
    return table, readable_area_km2(table)


def density(asked: Asked) -> Figure:
    table, area_km2 = read_windows(asked.reader, asked.site, call_type=asked.show)
    if table.empty:
        return Figure()
    caption = "Noise hides calls, so the measured density falls when it is loud. "
    corrected = (table["density"].notna() & (table["status"] != "near-range")).sum()
    caption += f"{corrected:,} of {len(table):,} windows are" if corrected else "No window here is"
    chart = density_chart(table, asked.reader.start_ns, asked.reader.end_ns, area_km2)
    return Figure(chart, f"{caption} corrected for that.", table.copy)


def density_map(asked: Asked) -> Figure:
    reader, only = asked.reader, {"site": asked.site, "call_type": asked.show}
    before = reader.between(0, reader.start_ns).last(DensityMap, 1, **only)
    maps = [period for period in before if period.end_ns > reader.start_ns] + reader.read(DensityMap, **only)
    if not maps:
        return Figure()
    days = f"{iso_date(maps[0].start_ns)} to {iso_date(maps[-1].end_ns - 1)}"
    caption = f"From {days}, corrected for how well each place is heard. Triangles are sensors."
    x, y = np.meshgrid(maps[0].x_m, maps[0].y_m)
    table = pd.DataFrame({"x_m": x.ravel(), "y_m": y.ravel(), "relative_density": mean_map(maps).ravel()})
    return Figure(map_chart(maps), caption, table.dropna)


def rates(asked: Asked) -> Figure:
    start_ns, end_ns = asked.reader.start_ns, asked.reader.end_ns
    table = _rates(asked, "1h" if end_ns - start_ns <= 31 * DAY else "1d")
    if table.empty:
        return Figure(caption="This sensor was not searched for calls in this period.")
    caption = (
        "Calls per hour in which this sensor was searched, less the share that a review found to be false. "
        "The shading is the 95% interval. This is a call rate, not a density."
    )
    return Figure(rate_chart(table, start_ns, end_ns), caption, table.copy)


def hours(asked: Asked) -> Figure:
    if asked.reader.end_ns - asked.reader.start_ns <= DAY or (table := _rates(asked, "1h")).empty:
        return Figure()
    caption = "Each cell is an hour's call rate, and a blank one was not searched. Hours are in UTC."
    return Figure(hours_chart(table, asked.reader.start_ns, asked.reader.end_ns), caption, table.copy)


def _rates(asked: Asked, window: str) -> pd.DataFrame:
    return read_rates(
        asked.reader, window, site=asked.site, sensor=asked.sensor, call_type=asked.call_type or None
    )


def bearings(asked: Asked) -> Figure:
    calls = asked.reader.last(CallBearing, _MOST_BEARINGS, site=asked.site)
    if not calls:
        return Figure()
    times_ns, degrees = [call.time_ns for call in calls], [call.bearing_deg for call in calls]
    chart = _over_period(asked, "Degrees from true north", range=[0, 360], dtick=90)
    chart.dots(times_ns, degrees, "", BLUE, 3)
    which = f"the period's last {len(calls):,} calls" if len(calls) == _MOST_BEARINGS else "each call"
    table = partial(pd.DataFrame, {"time": utc(times_ns), "bearing_deg": degrees})
    return Figure(chart, f"The direction from the triplet to {which}, clockwise.", table)


def airguns(asked: Asked) -> Figure:
    rows = [
        row
        for row in asked.reader.rows(AirgunExposure, ["time_ns", "csel_db"], site=asked.site)
        if row.csel_db
    ]
    if not rows:
        return Figure()
    times_ns, levels_db = (np.array(column) for column in zip(*rows, strict=True))
    chart = _over_period(asked, "dB re 1 µPa²s")
    chart.dots(times_ns, levels_db, "", RED, 4)
    caption = "Cumulative over 10 minutes, at the most exposed sensor. Without a dot, no pulse was heard."
    return Figure(chart, caption, partial(pd.DataFrame, {"time": utc(times_ns), "csel_db": levels_db}))


def _over_period(asked: Asked, title: str, **options: object) -> Chart:
    return Chart(time_axis(asked.reader.start_ns, asked.reader.end_ns), axis(title, **options), 250)

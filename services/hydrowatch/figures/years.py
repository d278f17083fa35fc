"""Charts of many years: the trend, and each year laid over the others."""

from calendar import month_abbr

import numpy as np
import pandas as pd

from hydrowatch.figures.chart import BLUE, GREY, INK, LEVEL_UNIT, RED, Chart, axis, faint
from hydrowatch.figures.weekly import weekly_chart
from hydrowatch.results.trend import Trend


def trend_chart(trend: Trend) -> Chart:
    """Draw the weeks that count, and the fitted line at the level of each sensor."""
    chart = weekly_chart(trend.weeks["week_ns"], f"P10, {LEVEL_UNIT}", 260)
    chart.dots(trend.weeks["week_ns"], trend.weeks["p10"], "week", GREY, 4)
    if trend.status != "too-short":
        for number, (_, own) in enumerate(trend.weeks.groupby("sensor")):
            chart.line(own["week_ns"], own["line_db"], "" if number else "trend", INK)
    return chart


def years_chart(levels: pd.Series, title: str, days: int) -> Chart:
    """Draw a line for each year, with the latest in red. The index starts periods of about ``days``."""
    months = {
        "tickvals": np.arange(12) + 0.5,
        "ticktext": month_abbr[1:],
        "range": [0, 12],
        "showgrid": False,
    }
    chart, starts = Chart(months, axis(title), 280), pd.DatetimeIndex(levels.index)
    years = sorted(set(starts.year))
    for year in years:
        at, own = starts[starts.year == year], levels.to_numpy()[starts.year == year]
        gaps = np.flatnonzero(np.diff(at.day_of_year) > 1.5 * days) + 1
        x, y = (np.insert(v, gaps, np.nan) for v in (np.array(at.day_of_year + days / 2 - 1) / 365 * 12, own))
        color = RED if year == years[-1] else faint(BLUE, round(0.2 + 0.8 * 0.7 ** (years[-1] - year - 1), 2))
        look = {"line": {"color": color, "width": 2.5 if color == RED else 1.3}, "marker": {"size": 4}}
        chart.add("scatter", x, y, str(year), mode="lines+markers", hoverinfo="name+y", **look)
    return chart


def weeks_by_year(weeks: pd.DataFrame) -> Chart:
    return years_chart(
        weeks["p10"].set_axis(pd.to_datetime(weeks["week_ns"], unit="ns")), f"P10, {LEVEL_UNIT}", 7
    )

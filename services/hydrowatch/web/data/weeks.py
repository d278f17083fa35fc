"""Figures of weeks: a series against its baseline, and against the other hydrophones of its site."""

from functools import partial

import pandas as pd

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import SiteMember
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import WEEK, week_start
from hydrowatch.figures import weekly, years
from hydrowatch.figures.chart import LEVEL_UNIT, Chart, time_axis
from hydrowatch.results.export.messages import forecast_frame
from hydrowatch.results.incidents import read_events
from hydrowatch.results.reader import Reader
from hydrowatch.results.trend import by_sensor, fit_trend, read_p10
from hydrowatch.web.data.figure import Asked, Figure, utc

_PERCENTILES = ("p1", "p10", "p50", "p90", "p99")


def p10(asked: Asked) -> Figure:
    caption = (
        "P10 is the level that a tenth of a week's minutes stay below. Each week is set against the forecast "
        "made before it. u is that forecast's uncertainty: 19 normal weeks in 20 should lie within ±2u."
    )
    figure = _forecasts(asked, caption, errors=False)
    if not figure.chart:
        return Figure(caption="No week of this period has closed with enough usable minutes in this band.")
    for week in _weeks(asked).read(WeeklyLevels, status="provisional", **_series(asked))[-1:]:
        weekly.add_open_days(figure.chart, week)
    return figure


def deviations(asked: Asked) -> Figure:
    return _forecasts(asked, "The same weeks, less what was expected.", errors=True)


def percentiles(asked: Asked) -> Figure:
    weeks = [week for week in _weeks(asked).read(WeeklyLevels, **_series(asked)) if week.p50 is not None]
    if not weeks:
        return Figure()
    columns = {name: [getattr(week, name) for week in weeks] for name in (*_PERCENTILES, "status")}
    return Figure(
        _dated(weekly.percentile_chart(weeks), asked, asked.channel),
        "From every usable minute or imported row. Those of a week that is not over are provisional.",
        partial(pd.DataFrame, {"week": utc([week.week_ns for week in weeks]).date, **columns}),
    )


def trend(asked: Asked) -> Figure:
    found = fit_trend(by_sensor(read_p10(_weeks(asked), **_series(asked)), asked.reader, **_series(asked)))
    caption = f"In the period that is shown, the weekly P10 {found.finding}."
    if found.status == "too-short":
        return Figure(caption=caption)
    chart = _dated(years.trend_chart(found), asked, asked.channel)
    return Figure(chart, caption, partial(_by_date, found.weeks.drop(columns="sensor")))


def year_on_year(asked: Asked) -> Figure:
    weeks = read_p10(_weeks(asked), asked.channel, asked.band)[["week_ns", "p10"]]
    if utc(weeks["week_ns"]).dt.year.nunique() < 2:
        return Figure()
    caption = "Each year's weekly P10, with the latest in red."
    return Figure(years.weeks_by_year(weeks), caption, partial(_by_date, weeks))


def site(asked: Asked) -> Figure:
    caption = "A change of the ocean reaches all hydrophones of a site."
    return _of_site(asked, _site_levels(asked), f"P10, {LEVEL_UNIT}", caption)


def differences(asked: Asked) -> Figure:
    levels = _site_levels(asked).dropna(thresh=2)
    caption = "Seasons and weather cancel out here. A hydrophone that leaves the others is suspect."
    return _of_site(asked, levels.sub(levels.median(axis=1), axis=0), "P10 − the site's median, dB", caption)


def _forecasts(asked: Asked, caption: str, errors: bool) -> Figure:
    forecasts = _weeks(asked).read(Forecast, **_series(asked))
    if not any(row.observed_db is not None and (row.expected_db or not errors) for row in forecasts):
        return Figure()
    chart = weekly.forecast_chart(
        forecasts, asked.reader.between().read(Alert, **_series(asked)), errors=errors
    )
    return Figure(_dated(chart, asked, asked.channel), caption, partial(forecast_frame, forecasts))


def _site_levels(asked: Asked) -> pd.DataFrame:
    """Return the weekly P10, with a column for each hydrophone at the channel's site."""
    everything = asked.reader.between()
    sites = [member.site for member in everything.read(SiteMember, channel=asked.channel)]
    channels = [member.channel for member in everything.read(SiteMember, site=sites)]
    fields = ["channel", "week_ns", "p10"]
    rows = _weeks(asked).rows(WeeklyLevels, fields, channel=channels, band=asked.band)
    levels = pd.DataFrame(map(tuple, rows), columns=fields).dropna()
    return levels.pivot(index="week_ns", columns="channel", values="p10")


def _of_site(asked: Asked, levels: pd.DataFrame, title: str, caption: str) -> Figure:
    if levels.shape[1] < 2 or levels.empty:
        return Figure()
    table = levels.round(3).rename(columns={"week": "channel week"}).reset_index(drop=True)
    table.insert(0, "week", utc(levels.index).date)
    return Figure(_dated(weekly.site_chart(levels, title), asked, list(levels)), caption, table.copy)


def _dated(chart: Chart, asked: Asked, channels: str | list[str]) -> Chart:
    """Give the chart the period that was asked for, and the log's entries in it."""
    chart.x = time_axis(week_start(asked.reader.start_ns) - WEEK // 2, asked.reader.end_ns, days=True)
    weekly.mark_events(chart, read_events(asked.reader, channel=channels))
    return chart


def _by_date(weeks: pd.DataFrame) -> pd.DataFrame:
    return weeks.assign(week_ns=utc(weeks["week_ns"]).dt.date).rename(columns={"week_ns": "week"})


def _weeks(asked: Asked) -> Reader:
    return asked.reader.between(week_start(asked.reader.start_ns), asked.reader.end_ns)


def _series(asked: Asked) -> dict[str, str]:
    return {"channel": asked.channel, "band": asked.band}

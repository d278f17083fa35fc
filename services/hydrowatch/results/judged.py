"""Why a series is not being judged. ``replay``, ``status`` and the page all say it in these words."""

from typing import Any

import sqlalchemy as sql

from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import WEEK, iso_date
from hydrowatch.results.incidents import read_events
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import TABLES

Series = tuple[str, str]


def why_not_judged(reader: Reader, channel: str | None = None) -> dict[Series, str]:
    """Give a reason for each channel and band whose latest closed week was not compared with a baseline."""
    reader, only = Reader(reader.database), dict[str, Any]({"channel": channel} if channel else {})
    closed = {(w.channel, w.band): w for w in reader.newest(WeeklyLevels, unless=["provisional"], **only)}
    forecasts = {(row.channel, row.band): row for row in reader.newest(Forecast, unless=["pending"], **only)}
    ongoing = {e.channel: e for e in read_events(reader, **only) if e.left_out and e.end_ns is None}
    reasons, learned = {}, None
    for latest in reader.newest(WeeklyLevels, **only):
        series = latest.channel, latest.band
        week, forecast = closed.get(series), forecasts.get(series)
        if (event := ongoing.get(latest.channel)) and event.start_ns < latest.week_ns + WEEK:
            since = f"since {iso_date(event.start_ns)} ({event.kind} {event.id}, which has no end)"
            reasons[series] = f"the operator's log leaves out all time {since}"
        elif week is None:
            reasons[series] = "its first week has not closed yet"
        elif week.p10 is None:
            cause = week.reason or "it has too few usable minutes"
            reasons[series] = f"the week of {iso_date(week.week_ns)} has no P10, because {cause}"
        elif forecast is None or forecast.week_ns < week.week_ns:
            reasons[series] = f"the forecaster has not yet reached the week of {iso_date(week.week_ns)}"
        elif forecast.status == "excluded":
            reasons[series] = f"the week of {iso_date(week.week_ns)} spans two sensors or deployments"
        elif forecast.status == "learning":
            learned = learned or _weeks_with_p10(reader, only)
            reasons[series] = f"it is still learning, with {learned[series]} of the weeks that it needs"
    return reasons


def _weeks_with_p10(reader: Reader, only: dict[str, Any]) -> dict[Series, int]:
    query = reader.query(WeeklyLevels, ["channel", "band"], **only).group_by("channel", "band")
    rows = reader.database.rows(query.add_columns(sql.func.count(TABLES[WeeklyLevels].c.p10).label("weeks")))
    return {(row.channel, row.band): row.weeks for row in rows}

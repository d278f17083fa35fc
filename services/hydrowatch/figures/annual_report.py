"""The annual report. Its words are in ``templates/annual.html``."""

import glob
import time
from calendar import month_name
from functools import partial
from importlib.metadata import version

import pandas as pd

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.alerts import SENSOR_CHANGE_DB
from hydrowatch.core.names import matches
from hydrowatch.figures import years
from hydrowatch.figures.report import render
from hydrowatch.results.annual import read_year, year_of
from hydrowatch.results.explanation import explain
from hydrowatch.results.export.rates import SERIES, presence
from hydrowatch.results.periods import not_comparable
from hydrowatch.results.reader import Reader
from hydrowatch.results.trend import REPORTED_BANDS


def annual_report(reader: Reader, year: int, settings: Settings) -> str:
    sites, days = read_year(reader, year, settings), presence(year_of(reader, year))
    wanted = [*reader.patterns, *(glob.escape(site.name) for site in sites)] if reader.patterns else "*"
    days = days.loc[[matches(site, wanted) for site in days["site"]]]
    heard = (days["present"] == "yes").groupby(
        [*(days[name] for name in SERIES), pd.to_datetime(days["date"]).dt.month]
    )
    return render(
        "annual.html",
        title=f"Underwater sound in {year}" + (f" at {sites[0].name}" if len(sites) == 1 else ""),
        year=year,
        sites=sites,
        presence=(heard.sum().astype(str) + "/" + heard.size().astype(str)).unstack(),
        unreviewed=(days["status"] == "unreviewed").any(),
        settings=settings,
        sensor_change_db=SENSOR_CHANGE_DB,
        explain=partial(explain, reader),
        charts=years,
        not_comparable=not_comparable,
        nominal=REPORTED_BANDS,
        months=list(month_name),
        version=version("hydrowatch"),
        now_ns=time.time_ns(),
    )

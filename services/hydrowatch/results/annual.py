"""The numbers of the annual report. Each is None or empty where the data cannot support it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hydrowatch.core import spans
from hydrowatch.core.config import Settings
from hydrowatch.core.config.chorus import WHALES
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.imported import IMPORTED
from hydrowatch.core.messages.incidents import Incident, SiteMember
from hydrowatch.core.messages.levels import OWN_LEVEL, MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.names import band_order, matches, read_band
from hydrowatch.core.times import HOUR, LATEST, WEEK, parse
from hydrowatch.results.chorus import chorus_days
from hydrowatch.results.export.decidecades import WIDTHS_DB
from hydrowatch.results.incidents import read_events, read_incidents
from hydrowatch.results.periods import Period, summarize
from hydrowatch.results.reader import Reader
from hydrowatch.results.record import LevelRows, read_record
from hydrowatch.results.trend import REPORTED_BANDS, by_sensor, fit_trend, read_p10
from hydrowatch.results.wind import above_wind

_FEWEST_SHARED_MONTHS = 6


@dataclass
class BandYears:
    """One band's years and months, up to the report's year. Their levels are in dB re 1 µPa."""

    years: pd.DataFrame
    months: pd.DataFrame
    """Both are indexed by their start. A period with too little data has its coverage, and no levels."""

    def of(self, year: int, month: int = 0) -> dict[str, Any]:
        """Return the row of a year, or of one of its months."""
        table, start = self.months if month else self.years, pd.Timestamp(year, month or 1, 1)
        row = dict(table.loc[start]) if start in table.index else {"coverage": 0, "mean_db": np.nan}
        return row | {"has_levels": not np.isnan(row["mean_db"])}

    def change(self, year: int) -> tuple[float, int] | None:
        """Return the change of the mean since the year before, over the months that both have, and those."""
        means = self.months["mean_db"].dropna()
        power = (10 ** (means / 10)).groupby([means.index.month, means.index.year]).mean().unstack()
        shared = power.reindex(columns=[year - 1, year]).dropna()
        if len(shared) < _FEWEST_SHARED_MONTHS:
            return None
        return float(10 * np.log10(shared[year].sum() / shared[year - 1].sum())), len(shared)


class ChannelYear:
    """One hydrophone in the year that ``reader`` spans. ``bands`` are those whose means are wanted."""

    def __init__(self, reader: Reader, name: str, site: str, bands: list[str], settings: Settings) -> None:
        self.name, self.site, self._year, self._settings = name, site, reader, settings
        self._so_far = reader.between(0, reader.end_ns)
        kept = {week.band for week in self._so_far.newest(WeeklyLevels, channel=name)}
        self._p10 = {band: read_p10(reader.between(), name, band) for band in {*kept, *bands}}
        series = sorted((band for band in self._p10 if band in kept or len(self.p10(band))), key=band_order)
        self.trends = {band: fit_trend(by_sensor(self.p10(band), reader, name, band)) for band in series}
        self.bands = self._read_bands(bands)
        self.lacking = [band for band in bands if band not in self.bands]
        self.main_series = [band for band in bands if band in series]
        """The series that get charts and findings. If none has a trend, the highest kept band stands in."""
        with_trend = [band for band in series if self.trends[band].status != "too-short"]
        stand_in = (with_trend or [band for band in series if len(self.p10(band))])[-1:]
        if not set(self.main_series) & set(with_trend) and (with_trend or not self.main_series):
            self.main_series += stand_in
        if not any(
            found.of(pd.Timestamp(reader.start_ns).year)["has_levels"] for found in self.bands.values()
        ):
            self.bands |= self._read_bands([band for band in self.main_series if band not in bands])
        self.weeks = reader.between(reader.start_ns - WEEK + 1, reader.end_ns).read(
            WeeklyLevels, channel=name
        )
        self.has_wind = reader.count(Wind, channel=name) > 0
        self.events = read_events(reader, channel=name)
        self._alerts = [alert for alert in reader.between().read(Alert, channel=name) if not alert.is_passing]

    def p10(self, band: str) -> pd.DataFrame:
        """Return every week up to the year's end, also those that the trend leaves out."""
        return self._p10[band][self._p10[band]["week_ns"] < self._year.end_ns]

    def origin_changed(self, band: str, year: int) -> bool:
        """Tell whether the levels come from more than one import origin or deployment, from that year on."""
        weeks = self.p10(band if band in self.trends else self.main_series[0])
        names = weeks["calibrations"][weeks["week_ns"] >= year_of(self._year, year).start_ns]
        return len({name for own in names for name in own or () if name.startswith(OWN_LEVEL)}) > 1

    def hours(self, pattern: str) -> float:
        """Return the hours of the year in which an alert of this pattern was open."""
        own = [(a.onset_ns, a.cleared_ns or a.updated_ns) for a in self._alerts if a.pattern == pattern]
        inside = spans.intersection(own, [(self._year.start_ns, self._year.end_ns)])
        return sum(end_ns - start_ns for start_ns, end_ns in inside) / HOUR

    @cached_property
    def hours_searched_for_pulses(self) -> float:
        minutes, unsearched = (
            self._year.count(MinuteLevels, channel=self.name, **p) for p in ({}, {"pulses": None})
        )
        return (minutes - unsearched) / 60

    def sensor_changed(self, year: int) -> bool:
        """Tell whether the sensor was replaced or in doubt in that year."""
        within = year_of(self._year, year)
        return bool(read_events(within, channel=self.name, kind="new-sensor")) or any(
            alert.onset_ns < within.end_ns and (alert.cleared_ns or LATEST) > within.start_ns
            for alert in self._alerts
            if alert.doubts_sensor and alert.shift_db
        )

    @cached_property
    def weeks_with_hours(self) -> int:
        """How many weeks have a P10 from levels that are averages over an hour or less."""
        imports = {name for name in self.calibrations if name.startswith(IMPORTED)}
        fine = {name for name in imports if pd.Timedelta(name.rpartition("/")[2]).value <= HOUR}
        return len({w.week_ns for w in self.weeks if w.p10 and (w.is_measured or fine & {*w.calibrations})})

    @cached_property
    def hours_without_response(self) -> float:
        return self._year.count(MinuteLevels, channel=self.name, quality="sensitivity-only") / 60

    @cached_property
    def calibrations(self) -> dict[str, tuple[int, int]]:
        """The first and the last week of each calibration or import."""
        used = sorted(
            (week.week_ns, name) for week in self.weeks for name in week.calibrations or [""] * bool(week.p10)
        )
        firsts = {name: week_ns for week_ns, name in reversed(used)}
        return {name: (firsts[name], week_ns) for week_ns, name in used}

    @cached_property
    def above_wind(self) -> dict[str, float]:
        """By band, the year's mean level above what its wind explains. It needs half a year of wind."""
        found = {}
        for band in self.trends if self.has_wind else ():
            weeks = by_sensor(self._p10[band], self._year, self.name, band)
            if len(own := above_wind(self._year, self.name, weeks)) >= 26:
                found[band] = own["above_wind_db"].mean()
        return found

    @cached_property
    def limits(self) -> dict[str, dict[str, Any] | None]:
        """For each limit that applies, the year's row of statistics. It rests on minutes where it can."""
        found = {}
        for name, limit in self._settings.acute.limits.items():
            if matches(self.name, limit.where) or matches(self.site, limit.where):
                band = read_band(str(limit.band))
                over_db = limit.over_db - _width_db(band.name) * (limit.quantity == "band-level")
                record = read_record(replace(self._year, bands=[band.name]), self.name)
                found[name] = next(summarize(record, "year", 0, {band.name: over_db}), None)
        return found

    @cached_property
    def songs(self) -> pd.DataFrame:
        """Each month's median chorus index, with a column for each song. A month needs ten days."""
        if not (parts := list(chorus_days(self._year, self.name, WHALES | self._settings.chorus.bands))):
            return pd.DataFrame()
        days = pd.concat(parts, ignore_index=True)
        names = days["chorus"] + days["resolution"].map({"decidecade": " (decidecades)"}).fillna("")
        months = days.groupby([pd.to_datetime(days["date"]).dt.month, names])["index_db"]
        return months.median()[months.size() >= 10].unstack()

    def _read_bands(self, bands: list[str]) -> dict[str, BandYears]:
        record = (
            list(read_record(replace(self._so_far, bands=bands), self.name, hourly=True)) if bands else []
        )
        years, months = (self._table(record, period) for period in ("year", "month"))
        return {band: BandYears(years[band], months[band]) for band in bands if band in years}

    def _table(self, record: list[LevelRows], period: Period) -> dict[str, pd.DataFrame]:
        levels = ["mean_db", "p5", "p10", "p50", "p90", "p95"]
        rows = summarize(record, period, self._settings.percentiles.min_coverage)
        table = pd.DataFrame(
            rows, columns=["band", period, "coverage", "source", "averaging", "approximate_minutes", *levels]
        )
        table[levels] = table[levels].add(table["band"].map(_width_db), axis=0).where(table["p50"].notna())
        return dict(list(table.set_index(pd.to_datetime(table[period], unit="ns")).groupby("band")))


@dataclass
class SiteYear:
    name: str
    channels: list[ChannelYear]
    incidents: list[Incident]


def read_year(reader: Reader, year: int, settings: Settings) -> list[SiteYear]:
    """Return the sites with levels in the year. The reader's patterns may name sites or channels."""
    everything = Reader(reader.database)
    within = year_of(reader, year)
    site_of = {member.channel: member.site for member in everything.read(SiteMember)}
    bands, sites = list(reader.bands or REPORTED_BANDS), dict[str, SiteYear]()
    incidents = [
        incident
        for incident in read_incidents(everything)
        if incident.onset_ns < within.end_ns and (incident.cleared_ns or LATEST) > within.start_ns
        if not incident.is_passing
    ]
    for name in sorted({row.channel for row in within.newest(WeeklyLevels)}):
        site = site_of.get(name, name)
        if matches(name, reader.patterns or "*") or matches(site, reader.patterns):
            own = [incident for incident in incidents if incident.site == site]
            channel = ChannelYear(within, name, site, bands, settings)
            sites.setdefault(site, SiteYear(site, [], own)).channels.append(channel)
    for pattern in reader.patterns or ["any channel"] * (not sites):
        if not any(
            matches(name, [pattern])
            for s in sites.values()
            for name in (s.name, *(c.name for c in s.channels))
        ):
            raise InputError(f"{reader.database.name} has no levels of {pattern} in {year}")
    return list(sites.values())


def year_of(reader: Reader, year: int) -> Reader:
    """Select all of a calendar year."""
    return Reader(reader.database).between(parse(f"{year}-01-01"), parse(f"{year + 1}-01-01"))


def _width_db(band: str) -> float:
    _, low_hz, high_hz = read_band(band)
    return float(WIDTHS_DB.get(band) or 10 * np.log10(high_hz - low_hz))

"""The long-term trend of a series' weekly P10, in dB a decade.

Monthly means are regressed on time, on three harmonics of the year, and on a level for each sensor. What is
left over is white noise, a first-order autoregression, and a smooth wander over years. A record hardly
settles their sizes, so the slope is averaged over a grid of them, each point by its restricted likelihood.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Alert
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import OWN_LEVEL, WeeklyLevels
from hydrowatch.core.names import band_order, read_band
from hydrowatch.core.spectra import DECIDECADES, Floats
from hydrowatch.core.times import LATEST, WEEK, WEEKS_PER_YEAR, iso_date
from hydrowatch.results.periods import summarize
from hydrowatch.results.reader import Reader
from hydrowatch.results.record import read_record

REPORTED_BANDS = {read_band(hz).name: hz for hz in ("63", "125")}
"""The decidecades that the EU's Marine Strategy Framework Directive asks for, with their nominal centres."""
_CLOSED = ("final", "imported")
_SPARE_MONTHS = 12
"""A fit needs this many more months than it has terms."""
_SHORTEST_NS = 150 * WEEK
"""With less than about three years, a slope says little more than that one year differed from another."""
_AUTOREGRESSIONS = list(product(np.geomspace(0.04, 1, 4), np.geomspace(0.03, 30, 5)))
"""Each is a memory in years, and a variance over that of a week's white noise."""
_WANDER_YEARS, _WANDERS_DB = 4, (0.4, 0.8, 1.6)
"""The wander's time scale, and the standard deviations that are tried beside none."""


@dataclass
class Trend:
    weeks: pd.DataFrame
    """The weeks that count, with ``week_ns``, ``p10`` and ``sensor``. A fit adds its line as ``line_db``."""
    db_per_decade: float = np.nan
    u_db_per_decade: float = np.nan
    """The 95% interval reaches twice this to either side."""
    disputed: bool = False
    """A sensor was left out, as its slope differs from that of the others."""

    @property
    def status(self) -> str:
        served = self.weeks.groupby("sensor")["week_ns"]  # The time between two sensors tells nothing.
        if np.isnan(self.db_per_decade) or (served.max() - served.min() + WEEK).sum() < _SHORTEST_NS:
            return "too-short"
        if abs(self.db_per_decade) <= 2 * self.u_db_per_decade:
            return "unclear"
        return "rising" if self.db_per_decade > 0 else "falling"

    @property
    def finding(self) -> str:
        """The rest of a sentence that begins with "The weekly P10"."""
        if self.status == "too-short":
            return "is too short a record, as a trend needs about three years"
        size = f"{self.db_per_decade:+z.1f} ± {2 * self.u_db_per_decade:.1f}".replace("-", "−")
        verdict = "shows no clear trend" if self.status == "unclear" else f"is {self.status}"
        doubt = ", without a sensor whose slope disagrees" * self.disputed
        return f"{verdict}: {size} dB a decade (95%) since {iso_date(self.weeks['week_ns'].min())}{doubt}"


def trends(reader: Reader) -> pd.DataFrame:
    """Return the table of ``export trend``. ``end`` is the Monday after the last week."""
    rows, series = [], {(week.channel, week.band) for week in reader.newest(WeeklyLevels)}
    channels = {week.channel for week in replace(reader, bands=()).newest(WeeklyLevels)}
    wanted = series | set(product(channels, reader.bands or REPORTED_BANDS))
    for channel, band in sorted(wanted, key=lambda one: (one[0], band_order(one[1]))):
        weeks = read_p10(reader, channel, band)
        if weeks.empty and (channel, band) not in series:
            continue
        found = fit_trend(by_sensor(weeks, reader, channel, band))
        weeks_ns, sensors = found.weeks["week_ns"], found.weeks["sensor"].nunique()
        span = pd.to_datetime([weeks_ns.min(), weeks_ns.max() + WEEK], unit="ns").date
        slope = round(found.db_per_decade, 3), round(found.u_db_per_decade, 3)
        rows.append(
            (channel, band, *span, *slope, len(weeks_ns), sensors, found.status, weeks["of_hours"].any())
        )
    columns = "channel band start end db_per_decade u_db_per_decade weeks sensors status of_hours"
    return pd.DataFrame(rows, columns=columns.split())


def read_p10(reader: Reader, channel: str, band: str) -> pd.DataFrame:
    """Return ``week_ns``, ``p10`` and ``calibrations`` of the selected weeks that have closed with a P10.

    A decidecade has them also where only other bands were kept by the week. Those weeks are marked
    ``of_hours``, as their P10 is that of hourly means, which outlive pruning and are quick to read.
    """
    fields, reader = ["week_ns", "p10", "calibrations", "status"], replace(reader, patterns=(), bands=())
    rows = reader.rows(WeeklyLevels, fields, channel=channel, band=band)
    closed = (row for row in rows if row.status in _CLOSED and row.p10 is not None)
    weeks = {row.week_ns: (row.week_ns, row.p10, row.calibrations, False) for row in closed}
    others = reader.rows(WeeklyLevels, fields, channel=channel, status=_CLOSED) if band in DECIDECADES else []
    own = {row.week_ns for row in rows}
    if lacking := {row.week_ns: row for row in others if row.week_ns not in own}:
        hours = replace(reader, bands=[band]).between(min(lacking), max(lacking) + WEEK)
        record = read_record(hours, channel, hourly=True)
        for week in summarize(record, "week", min_coverage=0):  # The other bands had enough data.
            other = lacking.get(week["week"])
            if other and (other.status == "final") == ("measured" in week["source"]):
                weeks[other.week_ns] = other.week_ns, week.get("p10"), other.calibrations, True
    frame = pd.DataFrame([weeks[at] for at in sorted(weeks)], columns=[*fields[:3], "of_hours"])
    return frame.dropna(subset="p10")


def by_sensor(weeks: pd.DataFrame, reader: Reader, channel: str, band: str) -> pd.DataFrame:
    """Give weeks from ``read_p10`` their ``sensor``. Leave out those in which it was in doubt or changed."""
    always = Reader(reader.database)
    changes_ns = [event.start_ns for event in always.read(Event, channel=channel, kind="new-sensor")]
    faults = []
    for alert in always.read(Alert, channel=channel):
        # Nothing watches a band that is not kept by the week, so a fault in any other counts for it.
        in_band = alert.band == band or (alert.band and weeks["of_hours"].any())
        if in_band and alert.doubts_sensor and alert.pattern not in ACUTE_PATTERNS:
            faults.append((alert.onset_ns, alert.cleared_ns or LATEST))
            changes_ns += [alert.onset_ns] * (alert.status == "accepted")
    rows = []
    for week_ns, p10, calibrations, of_hours in weeks.itertuples(index=False):
        sources = {name if name.startswith(OWN_LEVEL) else "" for name in calibrations or [""]}
        spans = [*faults, *zip(changes_ns, changes_ns, strict=True)]
        if len(sources) == 1 and not any(start < week_ns + WEEK and end > week_ns for start, end in spans):
            rows.append(
                (week_ns, p10, f"{sum(at <= week_ns for at in changes_ns)} {of_hours} {sources.pop()}")
            )
    return pd.DataFrame(rows, columns=["week_ns", "p10", "sensor"])


def hampel(levels_db: pd.Series, sensors: pd.Series) -> pd.Series:
    """Put the median of nine weeks in place of a week that lies far from it, such as one on deck."""
    around = levels_db.groupby(sensors).transform(lambda own: own.rolling(9, 1, center=True).median())
    away_db = (levels_db - around).abs()
    return levels_db.where(away_db <= max(8 * away_db.median(), 1), around)


def fit_trend(weeks: pd.DataFrame) -> Trend:
    """``weeks`` has ``week_ns`` in rising order, ``p10``, and a ``sensor`` for each level of its own."""
    if len(weeks) <= _SPARE_MONTHS:
        return Trend(weeks)
    measured_db, weeks = weeks["p10"], weeks.assign(p10=hampel(weeks["p10"], weeks["sensor"]))
    # A failing sensor would tilt the line. All but the longest-serving one are held against the rest.
    for sensor in weeks["sensor"].value_counts().index[1:]:
        own = weeks["sensor"] == sensor
        difference, half_width = _regress(weeks, own)
        if abs(difference) > 1.5 * half_width:
            weeks = weeks[~own]
    (slope, half_width), years = _regress(weeks), _years(weeks)
    level_db = (weeks["p10"] - slope * years).groupby(weeks["sensor"]).transform("mean")
    weeks = weeks.assign(p10=measured_db, line_db=level_db + slope * years)
    return Trend(weeks, 10 * slope, 10 * half_width / 2, len(weeks) < len(measured_db))


def _years(weeks: pd.DataFrame) -> Floats:
    return np.asarray((weeks["week_ns"] - weeks["week_ns"].mean()) / (WEEKS_PER_YEAR * WEEK))


def _regress(weeks: pd.DataFrame, apart: pd.Series | None = None) -> tuple[float, float]:
    """Return the slope in dB a year and the half-width of its 95% interval, or NaN with too few months.

    With ``apart``, return how much steeper the slope of those weeks is than that of the others.
    """
    years, sensors = _years(weeks), pd.get_dummies(weeks["sensor"], dtype=float)
    phases, slopes = (
        2 * np.pi * np.outer(years, [1, 2, 3]),
        [years] if apart is None else [years, years * apart],
    )
    table = np.column_stack([np.cos(phases), np.sin(phases), sensors, *slopes, years, weeks["p10"]])
    month = weeks["week_ns"].to_numpy().astype("datetime64[ns]").astype("datetime64[M]")
    months = pd.DataFrame(table).groupby([month, weeks["sensor"].to_numpy()])
    means = months.mean().to_numpy()
    # Seasons that were never recorded leave some harmonics without meaning.
    others = linalg.orth(means[:, :-3], rcond=1e-6)
    terms = np.column_stack([others, means[:, -3]])
    if len(terms) < terms.shape[1] + _SPARE_MONTHS or np.linalg.matrix_rank(terms, 1e-6) < terms.shape[1]:
        return np.nan, np.nan
    return _last_term(np.column_stack([terms, means[:, -1]]), means[:, -2], months.size().to_numpy())


def _last_term(table: Floats, years: Floats, counts: Floats) -> tuple[float, float]:
    """Return the last term's coefficient, and the half-width of its 95% interval.

    ``table`` has a row for each month: the terms, and then the level. ``counts`` has its number of weeks.
    """
    lags, freedom = np.abs(years[:, None] - years), len(table) - table.shape[1] + 1
    smooth, fits = np.exp(-0.5 * (lags / _WANDER_YEARS) ** 2), []

    def fit(covariance: Floats) -> float:
        """Add a generalised least squares fit, and return the factor by which it scales the covariance."""
        root = linalg.cholesky(covariance, lower=True)
        r = np.asarray(np.linalg.qr(linalg.solve_triangular(root, table, lower=True), "r"))
        noise_db = abs(r[-1, -1]) / freedom**0.5 + 1e-3
        log_determinants = np.log(np.abs(np.r_[root.diagonal(), r.diagonal()[:-1]])).sum()
        log_likelihood = -log_determinants - freedom * np.log(noise_db)
        fits.append((log_likelihood, r[-2, -1] / r[-2, -2], noise_db / abs(r[-2, -2])))
        return float(noise_db**2)

    for memory, ratio in _AUTOREGRESSIONS:
        short_term = np.diag(1 / counts) + ratio * np.exp(-lags / memory)
        variance = fit(short_term)
        for wander_db in _WANDERS_DB:
            fit(short_term + wander_db**2 / variance * smooth)
    log_likelihoods, slopes, scales = np.transpose(fits)
    weights = special.softmax(log_likelihoods)
    slope = float(weights @ slopes)

    def outside(half_width: float) -> float:
        tails = special.stdtr(freedom, (np.outer([1, -1], slopes - slope) - half_width) / scales)
        return float(tails.sum(axis=0) @ weights) - 0.05

    return slope, optimize.brentq(outside, 0, np.ptp(slopes) + 3 * scales.max())

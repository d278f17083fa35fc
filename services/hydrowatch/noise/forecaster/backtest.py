"""A backtest runs the live forecaster, or the paper's frozen analysis, over past weeks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from hydrowatch.core.messages.alerts import Alert, Ending
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.times import WEEKS_PER_YEAR, week_ns, week_number
from hydrowatch.noise.episodes.alerts import alert_id, direction, episode_alert
from hydrowatch.noise.episodes.engine import Episode
from hydrowatch.noise.forecaster.baseline import FittedBaseline, fit_baseline
from hydrowatch.noise.forecaster.history import SeriesHistory

PLANTED_WEEKS = 20
_PLANTINGS = 12
_FOUND_SHARES = (0.9, 0.5)


class Skill(NamedTuple):
    weeks: int
    coverage: float
    """The share of weeks within ±2u."""
    rmse_db: float
    last_year_rmse_db: float
    """The error of "same week last year". Both errors cover the weeks that have such a week, if any has."""

    @property
    def years(self) -> float:
        return self.weeks / WEEKS_PER_YEAR


class Noticeable(NamedTuple):
    """The smallest changes that would have been found at nine in ten onsets, and at an even chance."""

    step_db: float
    even_step_db: float
    drift_db_per_year: float | None
    """None if the series is too young for drifts to be judged."""
    even_drift_db_per_year: float | None


class Planting(NamedTuple):
    onset_ns: int
    found_in_week: int | None
    """This is 1 if the first shifted week raised the alert."""
    flagged: float
    """The share of the shift's later weeks for which the alert stayed open."""
    cleared_in_week: int | None
    """This is 1 if the first normal week cleared the alert."""


@dataclass
class Backtest:
    """The results of one series from week ``start`` on."""

    history: SeriesHistory
    start: int
    forecasts: list[Forecast] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    frozen: FittedBaseline | None = None
    plantings: list[Planting] = field(default_factory=list)

    def levels(self) -> pd.Series:
        known = {week_ns(n): week.p10 for n, week in self.history.weeks.items() if week.p10 is not None}
        return pd.Series(list(known.values()), pd.to_datetime(list(known), unit="ns"), float).sort_index()

    def why_unscored(self) -> str:
        if not self.forecasts:
            return "no week in the test period"
        settings = self.history.settings
        needed = settings.first_judged if self.history.assessed else settings.learning_weeks
        return f"learning: a forecast needs {needed} earlier weeks"

    @cached_property
    def noticeable(self) -> Noticeable | None:
        margins = [result.margins for week, result in self.history.assessed.items() if week >= self.start]
        steps = [margin.step_db for margin in margins if margin.step_db]
        drifts = [margin.drift_db_per_year for margin in margins if margin.drift_db_per_year]
        if not steps:
            return None
        drift, even_drift = np.quantile(drifts, _FOUND_SHARES).tolist() if drifts else (None, None)
        step, even_step = np.quantile(steps, _FOUND_SHARES).tolist()
        return Noticeable(step, even_step, drift, even_drift)

    @cached_property
    def skill(self) -> Skill | None:
        scored = [row for row in self.forecasts if row.status == "scored"]
        if not scored:
            return None
        observed, expected, u = np.array([(row.observed_db, row.expected_db, row.u_db) for row in scored]).T
        last_year = self.levels().reindex(
            pd.to_datetime([row.week_ns for row in scored]) - pd.Timedelta(weeks=52)
        )
        errors, naive = observed - expected, observed - last_year.to_numpy()
        both = np.isfinite(naive) if last_year.count() else slice(None)
        return Skill(
            len(scored), float(np.mean(np.abs(errors) <= 2 * u)), _rms(errors[both]), _rms(naive[both])
        )


def run_live(history: SeriesHistory, start: int) -> Backtest:
    """Go through all history as the service does, and keep what falls in the test period."""
    history.advance()
    rows = [result.forecast for n, result in sorted(history.assessed.items()) if n >= start]
    alerts = [a for a in history.alerts.values() if a.raised_ns > week_ns(start)]
    return Backtest(history, start, [row for row in rows if row and row.observed_db is not None], alerts)


def run_frozen(history: SeriesHistory, start: int) -> Backtest:
    """Fit once to the weeks before ``start``. A week beyond 2u is flagged, and a run is an episode."""
    test = Backtest(history, start)
    levels, cut = test.levels(), pd.Timestamp(week_ns(start))
    before, after = levels[levels.index < cut], levels[levels.index >= cut]
    test.forecasts = [
        Forecast(
            channel=history.channel, band=history.band, week_ns=at.value, status="learning", observed_db=db
        )
        for at, db in after.items()
    ]
    if len(before) < history.settings.learning_weeks or after.empty:
        return test
    test.frozen, model = fit_baseline(before), f"{before.index[-1]:%Y-%m-%d}.frozen"
    predicted = test.frozen.predict(after.index).round(4)
    deviations, us = (after - predicted["expected_db"]).to_numpy(), predicted["u_db"].to_numpy()
    for row, expected_db, deviation, u_db in zip(
        test.forecasts, predicted["expected_db"], deviations, us, strict=True
    ):
        row.status, row.model, row.expected_db, row.u_db = "scored", model, expected_db, float(u_db)
        row.alert = direction(deviation) if abs(deviation) > 2 * u_db else None
    numbers = [week_number(row.week_ns) for row in test.forecasts]
    record = dict(zip(numbers, zip(deviations, us, strict=True), strict=True))
    for flag, members in groupby(range(len(numbers)), lambda i: test.forecasts[i].alert):
        if flag:
            run = list(members)
            first, last, over = numbers[run[0]], numbers[run[-1]], run[-1] + 1 < len(numbers)
            episode = Episode(-1 if flag == "low" else 1, first, first, last)
            now, series = numbers[run[-1] + over], {"channel": history.channel, "band": history.band}
            name = alert_id(first, *series.values(), flag)
            ending: Ending | None = "returned" if over else None
            test.alerts.append(episode_alert(episode, record, now, ending, id=name, model=model, **series))
    return test


def onsets_to_plant(test: Backtest, at: int | None = None) -> list[int]:
    """Choose test weeks that have no alert: the first from ``at``, or some spread over the period."""
    quiet = [week_number(row.week_ns) for row in test.forecasts if row.status == "scored" and not row.alert]
    if at is not None:
        return [week for week in quiet if week >= at][:1]
    roomy = [week for week in quiet if week + PLANTED_WEEKS <= quiet[-1]] or quiet[:1]
    return roomy[:: max(4, -(-len(roomy) // _PLANTINGS))]


def plant(history: SeriesHistory, onset: int, change_db: Sequence[float], after: int = 0) -> Planting:
    """Add a change to the weeks from ``onset`` in a copy of a history that has been run.

    The copy runs for ``after`` weeks beyond the change. An alert that the history had anyway is no find.
    """
    end, added_db = onset + len(change_db), dict(enumerate([*change_db, *[0] * after], onset))
    later = {
        number: replace(week, p10=week.p10 + added_db[number], daily_p10=[])
        for number, week in history.weeks.items()
        if number in added_db and week.p10 is not None
    }
    fork = history.fork(onset, later)
    sign = direction(sum(change_db))
    flags, own = _flags(fork, onset, sign), _flags(history, onset, sign)
    found = next((number for number in flags if flags[number] and not own.get(number) and number < end), None)
    if found is None:
        return Planting(week_ns(onset), None, np.nan, None)
    held = [flag for number, flag in flags.items() if found < number < end]
    cleared = next((number - end + 1 for number in flags if number >= end and not flags[number]), None)
    return Planting(week_ns(onset), found - onset + 1, float(np.mean(held)) if held else np.nan, cleared)


def plant_shift(history: SeriesHistory, onset: int, shift_db: float) -> Planting:
    return plant(history, onset, [shift_db] * PLANTED_WEEKS, PLANTED_WEEKS // 2)


def _flags(history: SeriesHistory, onset: int, sign: str) -> dict[int, bool]:
    """Say for each scored week from ``onset`` on whether an alert of this direction was open."""
    return {
        number: result.forecast.alert == sign
        for number, result in sorted(history.assessed.items())
        if number >= onset and result.forecast and result.forecast.status == "scored"
    }


def planting_summary(plantings: list[Planting], shift_db: float) -> str:
    if not plantings:
        return "No shift was planted: no week there is both scored and free of alerts."
    found = sorted(planting.found_in_week for planting in plantings if planting.found_in_week)
    speed = f", typically in week {median_high(found)} and at worst in week {found[-1]}" if found else ""
    return f"A planted shift of {shift_db:+g} dB was found at {len(found)} of {len(plantings)} onsets{speed}."


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))

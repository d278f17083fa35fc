"""Each week of a series is first forecast, then scored, and only then used for training.

A week's result depends only on the state after the previous week, the weeks up to this one, and accepts.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.linalg import LinAlgError

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.times import iso_date
from hydrowatch.noise.forecaster import early, episodes, wording
from hydrowatch.noise.forecaster.deviations import RecentDeviations
from hydrowatch.noise.forecaster.kernel import WEEKS_PER_YEAR, Array, Kernel
from hydrowatch.noise.forecaster.records import (
    SENSOR_CHANGE_DB,
    Episode,
    SeriesState,
    Week,
    WeekResult,
    direction,
    week_ns,
)

_SEARCH_WEEKS = (26, 156)
"""The least and the most weeks between searches from several starts."""
_NEW_SENSOR_WEEKS = 104


class _Prediction(NamedTuple):
    expected_db: float
    u_db: float
    latest: RecentDeviations
    """The deviations of the latest weeks. This week has the level ``placeholder_db`` until it is known."""
    placeholder_db: float


class WeekAssessor:
    def __init__(
        self,
        channel: str,
        band: str,
        weeks: Mapping[int, Week],
        accepts: Mapping[str, int],
        settings: ForecasterSettings,
    ) -> None:
        self._channel, self._band, self._weeks, self._accepts = channel, band, weeks, accepts
        self._settings, self._span = settings, round(settings.history_years * WEEKS_PER_YEAR)
        self._origin = min(weeks)
        self._levels = np.full(max(weeks) - self._origin + 2, np.nan)
        self._levels[np.array(list(weeks)) - self._origin] = np.array([w.p10 for w in weeks.values()], float)

    def assess(self, now: int, state: SeriesState) -> WeekResult:
        week = self._weeks.get(now, Week(closed=False))
        if week.closed and week.p10 is None and not week.days:
            return WeekResult(state)
        # A failing sensor's drift misleads the trend, so its weeks are dropped once enough newer ones exist.
        enough = max(_NEW_SENSOR_WEEKS, self._settings.learning_weeks)
        fresh_starts = [week for week in state.new_sensors if self._count(week, now) >= enough]
        start = max(self._origin, now - self._span + 1, *fresh_starts)
        known = self._count(start, now)
        prediction = self._predict(now, start, state) if known >= self._settings.learning_weeks else None
        forecast = Forecast(
            channel=self._channel,
            band=self._band,
            week_ns=week_ns(now),
            status="learning",
            observed_db=week.p10,
        )
        alerts: list[Alert] = []
        if prediction:
            forecast.status, forecast.model = "pending" if week.p10 is None else "scored", state.model
            forecast.expected_db, forecast.u_db = round(prediction.expected_db, 4), round(prediction.u_db, 4)
            state, alerts = self._score(now, week, prediction, state, known)
        if week.p10 is None:
            return WeekResult(state, None if week.closed else forecast, None, tuple(alerts))
        if not prediction:
            alerts = [self._alert(state.episode, "lapsed", now)] if state.episode else []
            state = replace(state, kernel=None, model="", search_in=0, settled=now + 1, episode=None)
        elif episode := state.episode:
            forecast.alert = episode.direction
            state, alert = self._keep_or_accept(now, episode, state)
            alerts.append(alert)
        baseline = None
        if known + 1 >= self._settings.learning_weeks:
            state, baseline = self._train(now, start, state)
        return WeekResult(state, forecast, baseline, tuple(alerts))

    def _predict(self, now: int, start: int, state: SeriesState) -> _Prediction | None:
        episode = state.episode
        if state.kernel is None or (episode and episode.onset < start):
            return None
        from hydrowatch.noise.forecaster.gp import (
            GaussianProcess,  # a series that is learning needs no compiled code
        )

        recent = episode.onset if episode else max(state.settled, now - episodes.LOOKBACK_WEEKS + 1)
        levels = self._history(start, now, state.past, [week for week in state.outliers if week < recent])
        levels[-1] = np.nan
        if not (seen := np.flatnonzero(np.isfinite(levels))).size:
            return None
        levels[-1] = placeholder_db = float(levels[seen].mean())
        levels, start = levels[seen[0] :], start + int(seen[0])
        window = np.append(seen - seen[0], len(levels) - 1)
        window = window[window >= recent - start]
        try:
            process = GaussianProcess(Kernel(*state.kernel), levels, _within(state.steps, start))
            mean, covariance = process.left_out(window)
            np.linalg.cholesky(covariance)
        except LinAlgError:
            return None
        latest = RecentDeviations(window + start, levels[window] - mean, covariance)
        deviation, u_db = latest.without(episode.onset if episode else now, now).last_given_rest()
        return _Prediction(placeholder_db - deviation, u_db, latest, placeholder_db)

    def _score(
        self, now: int, week: Week, prediction: _Prediction, state: SeriesState, known: int
    ) -> tuple[SeriesState, list[Alert]]:
        """Return the state after this week, and alerts for the episodes and warnings that ended in it."""
        warning, alerts = self._warn(now, week, prediction, state.episode), []
        if week.p10 is not None:
            deviations = prediction.latest.deviations.copy()
            deviations[-1] += week.p10 - prediction.placeholder_db
            latest = RecentDeviations(prediction.latest.weeks, deviations, prediction.latest.covariance)
            threshold = episodes.threshold(self._settings.false_alerts_per_year, known)
            rule = episodes.Thresholds(threshold, self._settings.min_shift_db)
            outcome = episodes.follow(state.episode, latest, rule) if state.episode else None
            if isinstance(outcome, episodes.Ending):
                alerts.append(
                    self._alert(outcome.episode, "overtaken" if outcome.overtaken else "ended", now)
                )
                past = (outcome.episode.onset, outcome.end)
                state = replace(state, past=(*state.past, past), settled=outcome.end)
                latest, outcome = latest.without(*past), None
            if outcome is None and (outcome := episodes.detect(latest, state.settled, rule)):
                outcome = replace(outcome, model=state.model)
                if warning and direction(warning.shift_db) == outcome.direction:
                    outcome, warning = replace(outcome, warned_ns=warning.raised_ns), None
            state = replace(state, episode=outcome)
        if warning:
            alerts.append(wording.warning_alert(self._channel, self._band, warning, state.model, self._weeks))
        return state, alerts

    def _warn(
        self, now: int, week: Week, prediction: _Prediction, episode: Episode | None
    ) -> early.EarlyWarning | None:
        if not week.days:
            return None
        scatter = early.day_scatter(
            self._weeks[n] for n in range(now - early.SCATTER_WEEKS, now) if n in self._weeks
        )
        known = (prediction.expected_db, prediction.expected_db + (episode.shift_db if episode else 0))
        return early.warn(
            week.days,
            known,
            prediction.u_db,
            scatter,
            self._settings.false_alerts_per_year,
            self._settings.min_shift_db,
        )

    def _keep_or_accept(self, now: int, episode: Episode, state: SeriesState) -> tuple[SeriesState, Alert]:
        alert = self._alert(episode, "open", now)
        accepted = alert.id in self._accepts and self._accepts[alert.id] <= alert.updated_ns
        if not accepted and now + 1 - episode.onset < self._settings.accept_after_weeks:
            return state, alert
        state = replace(
            state,
            search_in=0,
            outliers=tuple(week for week in state.outliers if week < episode.onset),
            past=(*state.past, (episode.onset, episode.level_from)),
            steps=(*state.steps, episode.level_from),
            new_sensors=state.new_sensors
            + (episode.level_from,) * (abs(episode.shift_db) >= SENSOR_CHANGE_DB),
            settled=now + 1,
            episode=None,
        )
        return state, self._alert(episode, "accepted" if accepted else "lasted", now)

    def _train(self, now: int, start: int, state: SeriesState) -> tuple[SeriesState, Baseline]:
        from hydrowatch.noise.forecaster.training import MIN_WEEKS, ROUGH, train

        search = state.search_in <= 0
        past = tuple(span for span in state.past if span[1] > start)
        hidden = (*past, (state.episode.onset, now + 1)) if state.episode else past
        outliers = [] if search else [week for week in state.outliers if week >= start]
        levels = self._history(start, now, hidden, outliers)
        seen = np.flatnonzero(np.isfinite(levels))
        baseline = Baseline(
            channel=self._channel, band=self._band, week_ns=week_ns(now), status="fitted", weeks=len(seen)
        )
        try:
            if len(seen) < MIN_WEEKS:
                raise ArithmeticError(f"only {len(seen)} weeks lie outside episodes")
            levels, start = levels[seen[0] : seen[-1] + 1], start + int(seen[0])
            previous = Kernel(*state.kernel) if state.kernel else None
            fitted = train(
                levels, _within(state.steps, start), previous, search=search, tolerance=ROUGH, prior=True
            )
        except (LinAlgError, ArithmeticError) as error:
            baseline.status, baseline.note = "failed", str(error)
            state = replace(state, search_in=0)
        else:
            outliers += (start + np.flatnonzero(np.isfinite(levels) & ~fitted.seen)).tolist()
            digest = sha256(repr([f"{value:.3g}" for value in fitted.kernel]).encode()).hexdigest()[:6]
            state = replace(
                state,
                kernel=tuple(fitted.kernel),
                model=f"{iso_date(week_ns(now))}.{digest}",
                search_in=int(np.clip(len(seen) // 2, *_SEARCH_WEEKS)) if search else state.search_in - 1,
                outliers=tuple(outliers),
                past=past,
            )
        baseline.model = state.model or None
        values = zip(Kernel._fields, state.kernel or (), strict=False)
        baseline.parameters = {name: round(value, 4) for name, value in values}
        return state, baseline

    def _count(self, start: int, end: int) -> int:
        return int(np.isfinite(self._levels[start - self._origin : end - self._origin]).sum())

    def _history(
        self, start: int, now: int, hidden: tuple[tuple[int, int], ...], outliers: list[int]
    ) -> Array:
        levels = self._levels[start - self._origin : now + 1 - self._origin].copy()
        for first, end in (*hidden, *((week, week + 1) for week in outliers)):
            levels[max(first - start, 0) : max(end - start, 0)] = np.nan
        return levels

    def _alert(self, episode: Episode, outcome: wording.Outcome, now: int) -> Alert:
        return wording.episode_alert(self._channel, self._band, episode, outcome, now, self._weeks)


def _within(steps: tuple[int, ...], start: int) -> list[int]:
    return [step - start for step in steps if step > start]

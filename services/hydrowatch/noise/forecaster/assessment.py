"""Each week of a series is first forecast, then scored, and only then used for training.

A week's result depends only on the state after the previous week, the weeks up to this one, the
operator's log, and accepts.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.linalg import LinAlgError

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.times import WEEKS_PER_YEAR, week_ns
from hydrowatch.noise.forecaster import closing, detection, early, episodes, refit, wording
from hydrowatch.noise.forecaster.deviations import Outlook, RecentDeviations
from hydrowatch.noise.forecaster.effects import FREE_DB
from hydrowatch.noise.forecaster.kernel import MIN_WEEKS, Kernel
from hydrowatch.noise.forecaster.operator_log import OperatorLog
from hydrowatch.noise.forecaster.records import Episode, Margins, SeriesState, Week, WeekResult, direction
from hydrowatch.noise.forecaster.tails import OUTLIER_U
from hydrowatch.noise.forecaster.usable import UsableWeeks

_NEW_SENSOR_WEEKS = 104
_OUTLOOK_WEEKS = 13
"""The older weeks are conditioned on once in this many weeks, which spares most of the arithmetic."""


class _Prediction(NamedTuple):
    expected_db: float
    u_db: float
    latest: RecentDeviations
    """The deviations of the latest weeks. This week has the level ``placeholder_db`` until it is known."""
    placeholder_db: float

    def given(self, level_db: float) -> RecentDeviations:
        deviations = self.latest.deviations.copy()
        deviations[-1] += level_db - self.placeholder_db
        return dataclasses.replace(self.latest, deviations=deviations)


class WeekAssessor:
    def __init__(
        self,
        channel: str,
        band: str,
        weeks: Mapping[int, Week],
        accepts: Sequence[AcceptShift],
        settings: ForecasterSettings,
        log: OperatorLog,
    ) -> None:
        self._channel, self._band, self._weeks, self._accepts = channel, band, weeks, accepts
        self._settings, self._span = settings, round(settings.history_years * WEEKS_PER_YEAR)
        self._usable, self._origin = UsableWeeks(weeks, log), min(weeks)
        self._outlook: tuple[object, Outlook] | None = None

    def assess(self, now: int, state: SeriesState) -> WeekResult:
        week = self._weeks.get(now, Week(closed=False))
        if week.closed and week.p10 is None and not week.days:
            return WeekResult(state)
        forecast = Forecast(
            channel=self._channel,
            band=self._band,
            week_ns=week_ns(now),
            status="learning",
            observed_db=week.p10,
        )
        start = self._start(now, state)
        state, alerts = self._change_sensor(now, start, state)
        if now in self._usable.excluded:
            forecast.status = "excluded"
            return WeekResult(state, forecast, None, tuple(alerts))
        known, margins = self._usable.count(start, now), Margins()
        prediction = self._predict(now, start, state) if known >= self._settings.first_judged else None
        # The first week of a new sensor or source shows its level, and cannot be judged.
        if prediction and prediction.u_db < FREE_DB / 3:
            forecast.status, forecast.model = "pending" if week.p10 is None else "scored", state.model
            forecast.expected_db, forecast.u_db = round(prediction.expected_db, 4), round(prediction.u_db, 4)
            scored = self._score(now, start, week, prediction, state)
            state, alerts, margins = scored.state, [*alerts, *scored.alerts], scored.margins
        if week.p10 is None:
            return WeekResult(state, None if week.closed else forecast, None, tuple(alerts))
        if not prediction:
            alerts += [self._alert(state.episode, "lapsed", now)] if state.episode else []
            state = replace(state, kernel=None, model="", settled=now + 1, episode=None)
        elif episode := state.episode:
            forecast.alert = episode.direction
            outcome = self._outcome(now, episode)
            alerts.append(self._alert(episode, outcome, now))
            if outcome != "open":
                state = closing.accept(state, episode, now, self._needs_its_weeks(start, episode))
        baseline = None
        if known + 1 >= self._settings.first_judged:
            state, baseline = self._train(now, start, state)
        return WeekResult(state, forecast, baseline, tuple(alerts), margins)

    def _start(self, now: int, state: SeriesState) -> int:
        """A failing sensor misleads the baseline, so its weeks are dropped once enough newer ones exist."""
        enough = max(_NEW_SENSOR_WEEKS, self._settings.learning_weeks)
        fresh_starts = [week for week in state.new_sensors if self._usable.count(week, now) >= enough]
        return max(self._origin, now - self._span + 1, *fresh_starts)

    def _change_sensor(self, now: int, start: int, state: SeriesState) -> tuple[SeriesState, list[Alert]]:
        """A new sensor or source ends an open episode, and a drift that had been accepted."""
        episode, alerts = state.episode, []
        if episode and (changes := self._usable.changes(episode.last, now)):
            alerts.append(self._alert(episode, "replaced", now - 1))
            state = closing.end(state, episode, changes[0], self._needs_its_weeks(start, episode))
        if any(end > now for _, end in state.ramps):
            ramps = [(first, min([end, *self._usable.changes(first, now)])) for first, end in state.ramps]
            state = replace(state, ramps=tuple(ramps))
        return state, alerts

    def _predict(self, now: int, start: int, state: SeriesState) -> _Prediction | None:
        episode = state.episode
        if state.kernel is None or (episode and episode.start < start):
            return None
        weeks, levels = self._usable.between(start, now, _hidden(state))
        if not len(weeks):
            return None
        first = min(now - detection.DRIFT_WEEKS, episode.start if episode else now)
        first, end = first - first % _OUTLOOK_WEEKS, now - now % _OUTLOOK_WEEKS + _OUTLOOK_WEEKS
        first, effects = max(first, int(weeks[0])), self._usable.effects(now, state)
        old, placeholder_db = weeks.searchsorted(first), float(levels[-1])
        key = (state.kernel, effects, first, end, weeks[:old].tobytes())
        try:
            if not self._outlook or self._outlook[0] != key:
                given = (weeks[:old], levels[:old], np.arange(first, end), float(levels[0]))
                self._outlook = key, Outlook.given(Kernel(*state.kernel), effects, *given)
            latest = self._outlook[1].deviations(
                np.append(weeks[old:], now),
                np.append(levels[old:], placeholder_db),
                int(weeks[:MIN_WEEKS][-1]),
            )
        except LinAlgError:
            return None
        normal = latest.since_normal(episode.start, now) if episode else latest
        deviation, u_db = normal.last_given_rest()
        return _Prediction(placeholder_db - deviation, u_db, latest, placeholder_db)

    def _score(
        self, now: int, start: int, week: Week, prediction: _Prediction, state: SeriesState
    ) -> WeekResult:
        """Return the state after this week, and alerts for the episodes and warnings that ended in it."""
        warning, result = self._warn(now, week, prediction, state), WeekResult(state)
        if week.p10 is not None:
            result = self._judge(now, start, week.p10, prediction, state)
        episode = result.state.episode
        if not warning:
            return result
        if episode and episode.raised == now and episode.direction == direction(warning.shift_db):
            episode = replace(episode, warned_ns=warning.raised_ns)
            return replace(result, state=replace(result.state, episode=episode))
        young = self._young(start, now)
        alert = wording.warning_alert(self._channel, self._band, warning, state.model, self._weeks, young)
        return replace(result, alerts=(*result.alerts, alert))

    def _judge(
        self, now: int, start: int, level_db: float, prediction: _Prediction, state: SeriesState
    ) -> WeekResult:
        """Follow the open episode. If there is none, or it has just ended, look for a new one."""
        known, marginal = self._usable.count(start, now), sum(first >= start for first, _ in state.marginal)
        rule = detection.Rule.of(self._settings, known, state.tail_weight, marginal)
        latest, alerts = prediction.given(level_db), []
        if episode := state.episode:
            drifts_from = self._drifts_from(start, now, state)
            outcome = episodes.follow(episode, latest, drifts_from, rule, self._lasted(now, episode))
            if isinstance(outcome, Episode):
                return WeekResult(replace(state, episode=outcome))
            alerts.append(self._alert(outcome.episode, "overtaken" if outcome.overtaken else "ended", now))
            learned = self._needs_its_weeks(start, outcome.episode)
            state = closing.end(state, outcome.episode, outcome.end, learned)
            latest = (self._predict(now, start, state) or prediction).given(level_db)
        drifts_from = self._drifts_from(start, now, state)
        if episode := detection.detect(latest, state.settled, drifts_from, rule):
            young = episode.drift_from is None and self._young(start, episode.onset)
            raised = replace(state, episode=replace(episode, model=state.model, young=young))
            return WeekResult(closing.not_a_season(state, episode) or raised, alerts=tuple(alerts))
        scores = np.abs(latest.scores())
        if scores[worst := scores.argmax()] > OUTLIER_U and worst + 2 < len(scores):
            state = replace(state, outliers=(*state.outliers, int(latest.weeks[worst])))
        margins = detection.margins(latest, rule, drifts_from is not None)
        return WeekResult(state, alerts=tuple(alerts), margins=margins)

    def _drifts_from(self, start: int, now: int, state: SeriesState) -> int | None:
        """A drift cannot be told from a season that has not been seen, so then there is no onset to try."""
        return None if self._young(start, now) else closing.drifts_from(state)

    def _warn(
        self, now: int, week: Week, prediction: _Prediction, state: SeriesState
    ) -> early.EarlyWarning | None:
        if not week.days:
            return None
        earlier = range(now - early.SCATTER_WEEKS, now)
        scatter = early.day_scatter(
            self._weeks[n] for n in earlier if n in self._weeks and n not in self._usable.excluded
        )
        known = (
            prediction.expected_db,
            prediction.expected_db + (state.episode.shift_db if state.episode else 0),
        )
        return early.warn(week.days, known, prediction.u_db, state.tail_weight, scatter, self._settings)

    def _young(self, start: int, week: int) -> bool:
        learned = self._usable.count(start, week) >= self._settings.learning_weeks
        return not (learned and self._usable.season_seen(start, week))

    def _needs_its_weeks(self, start: int, episode: Episode) -> bool:
        """Say whether the baseline cannot learn the season without this episode's weeks."""
        return self._young(start, episode.start)

    def _lasted(self, now: int, episode: Episode) -> bool:
        since = episode.onset if episode.drift_from is None else episode.level_from
        return self._usable.count(since, now + 1) >= self._settings.accept_after_weeks

    def _outcome(self, now: int, episode: Episode) -> wording.Outcome:
        if any(accept.settles(self._alert(episode, "open", now)) for accept in self._accepts):
            return "accepted"
        return "lasted" if self._lasted(now, episode) else "open"

    def _train(self, now: int, start: int, state: SeriesState) -> tuple[SeriesState, Baseline]:
        baseline = Baseline(channel=self._channel, band=self._band, week_ns=week_ns(now), status="fitted")
        view = state
        if episode := state.episode:
            view = closing.for_training(state, episode, now, self._needs_its_weeks(start, episode))
        weeks, levels = self._usable.between(start, now + 1, set(view.past) - set(view.marginal))
        return refit.learn(now, weeks, levels, self._usable.effects(now, view), state, baseline), baseline

    def _alert(self, episode: Episode, outcome: wording.Outcome, now: int) -> Alert:
        return wording.episode_alert(self._channel, self._band, episode, outcome, now)


def _hidden(state: SeriesState) -> list[tuple[int, int]]:
    return [*state.past, *((week, week + 1) for week in state.outliers)]

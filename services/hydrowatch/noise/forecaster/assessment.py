"""Each week of a series is first forecast, then scored, and only then used for training.

A week's result depends only on the state after the previous week, the weeks up to this one, the
operator's log, and accepts.
"""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.linalg import LinAlgError

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.times import iso_date
from hydrowatch.noise.forecaster import closing, detection, early, episodes, wording
from hydrowatch.noise.forecaster.deviations import Outlook, RecentDeviations
from hydrowatch.noise.forecaster.earlier_ids import inherited_id, is_accepted
from hydrowatch.noise.forecaster.effects import FREE_DB
from hydrowatch.noise.forecaster.kernel import WEEKS_PER_YEAR, Kernel
from hydrowatch.noise.forecaster.operator_log import OperatorLog
from hydrowatch.noise.forecaster.records import (
    Episode,
    Margins,
    SeriesState,
    Week,
    WeekResult,
    direction,
    week_ns,
)
from hydrowatch.noise.forecaster.tails import OUTLIER_U
from hydrowatch.noise.forecaster.usable import UsableWeeks

_REFIT_WEEKS, _SEARCH_WEEKS = (3, 26), (26, 208)
"""The least and the most weeks between fits of the kernel, and between searches from several starts."""
_MIN_WEEKS = 8
_NEW_SENSOR_WEEKS = 104
_OUTLOOK_WEEKS = 13
"""The older weeks are conditioned on once in this many weeks, which spares most of the arithmetic."""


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
        log: OperatorLog,
        inherited: Sequence[Alert],
    ) -> None:
        self._channel, self._band, self._weeks, self._accepts = channel, band, weeks, accepts
        self._settings, self._span = settings, round(settings.history_years * WEEKS_PER_YEAR)
        self._usable, self._origin, self._inherited = UsableWeeks(weeks, log), min(weeks), inherited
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
            state, margins = self._score(now, start, week, prediction, state, alerts)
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
                int(weeks[:_MIN_WEEKS][-1]),
            )
        except LinAlgError:
            return None
        normal = latest.since_normal(episode.start, now) if episode else latest
        deviation, u_db = normal.last_given_rest()
        return _Prediction(placeholder_db - deviation, u_db, latest, placeholder_db)

    def _score(
        self,
        now: int,
        start: int,
        week: Week,
        prediction: _Prediction,
        state: SeriesState,
        alerts: list[Alert],
    ) -> tuple[SeriesState, Margins]:
        """Return the state after this week, and add the episodes and warnings that ended in it to alerts."""
        warning, margins = self._warn(now, week, prediction, state), Margins()
        if week.p10 is not None:
            latest = prediction.latest
            latest.deviations[-1] += week.p10 - prediction.placeholder_db
            marginal = sum(first >= start for first, _ in state.marginal)
            rule = detection.Rule.of(
                self._settings, self._usable.count(start, now), state.tail_weight, marginal
            )
            young = self._young(start, now)
            if episode := state.episode:
                drifts_from = None if young else closing.drifts_from(state)
                outcome = episodes.follow(episode, latest, drifts_from, rule, self._lasted(now, episode))
                if isinstance(outcome, Episode):
                    state = replace(state, episode=outcome)
                else:
                    ended = outcome.episode
                    alerts.append(self._alert(ended, "overtaken" if outcome.overtaken else "ended", now))
                    state = closing.end(state, ended, outcome.end, self._needs_its_weeks(start, ended))
                    latest = self._observed(now, start, state, week.p10) or latest
            if not state.episode:
                state, margins = self._detect(now, start, latest, state, rule, young)
                if (
                    (episode := state.episode)
                    and warning
                    and direction(warning.shift_db) == episode.direction
                ):
                    state, warning = (
                        replace(state, episode=replace(episode, warned_ns=warning.raised_ns)),
                        None,
                    )
        if warning:
            alerts.append(wording.warning_alert(self._channel, self._band, warning, state.model, self._weeks))
        return state, margins

    def _observed(self, now: int, start: int, state: SeriesState, level_db: float) -> RecentDeviations | None:
        if prediction := self._predict(now, start, state):
            prediction.latest.deviations[-1] += level_db - prediction.placeholder_db
        return prediction and prediction.latest

    def _detect(
        self,
        now: int,
        start: int,
        latest: RecentDeviations,
        state: SeriesState,
        rule: detection.Rule,
        young: bool,
    ) -> tuple[SeriesState, Margins]:
        if episode := detection.detect(
            latest, state.settled, None if young else closing.drifts_from(state), rule
        ):
            if corrected := closing.not_a_season(state, episode):
                return corrected, Margins()
            young = episode.drift_from is None and self._young(start, episode.onset)
            return replace(state, episode=replace(episode, model=state.model, young=young)), Margins()
        scores = np.abs(latest.scores())
        if scores[worst := scores.argmax()] > OUTLIER_U and worst + 2 < len(scores):
            state = replace(state, outliers=(*state.outliers, int(latest.weeks[worst])))
        return state, detection.margins(latest, rule, not young)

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
        if self._accepts and is_accepted(self._alert(episode, "open", now), self._accepts):
            return "accepted"
        return "lasted" if self._lasted(now, episode) else "open"

    def _train(self, now: int, start: int, state: SeriesState) -> tuple[SeriesState, Baseline]:
        baseline = Baseline(channel=self._channel, band=self._band, week_ns=week_ns(now), status="fitted")
        view = state
        if episode := state.episode:
            view = closing.for_training(state, episode, now, self._needs_its_weeks(start, episode))
        weeks, levels = self._usable.between(start, now + 1, set(view.past) - set(view.marginal))
        baseline.weeks, due = len(weeks), state.kernel is None or state.refit_in <= 1
        state = replace(state, refit_in=state.refit_in - 1, search_in=state.search_in - 1)
        if due:
            try:
                state = self._refit(now, weeks, levels, view, state)
            except (LinAlgError, ArithmeticError) as error:
                baseline.status, baseline.note = "failed", str(error)
                state = replace(state, search_in=0)
        baseline.model = state.model or None
        values = zip(Kernel._fields, state.kernel or (), strict=False)
        baseline.parameters = {name: round(value, 4) for name, value in values}
        return state, baseline

    def _refit(
        self, now: int, weeks: np.ndarray, levels: np.ndarray, view: SeriesState, state: SeriesState
    ) -> SeriesState:
        from hydrowatch.noise.forecaster.training import (
            train,
        )  # a series that is learning needs no compiled code

        if len(weeks) < _MIN_WEEKS:
            raise ArithmeticError(f"only {len(weeks)} weeks lie outside episodes")
        previous, search = Kernel(*state.kernel) if state.kernel else None, state.search_in <= 0
        fitted = train(weeks, levels, self._usable.effects(now, view), previous, search)
        digest = sha256(repr([f"{value:.3g}" for value in fitted.kernel]).encode()).hexdigest()[:6]
        # The latest weeks may yet turn out to be a step.
        undecided = min(weeks[-2], state.episode.raised if state.episode else now)
        return replace(
            state,
            kernel=tuple(fitted.kernel),
            model=f"{iso_date(week_ns(now))}.{digest}",
            refit_in=int(np.clip(len(weeks) // 6, *_REFIT_WEEKS)),
            search_in=int(np.clip(len(weeks), *_SEARCH_WEEKS)) if search else state.search_in,
            outliers=(
                *fitted.outliers[fitted.outliers < undecided].tolist(),
                *(week for week in state.outliers if week >= undecided),
            ),
            tail_weight=fitted.tail_weight,
            wander=fitted.wander,
        )

    def _alert(self, episode: Episode, outcome: wording.Outcome, now: int) -> Alert:
        alert = wording.episode_alert(self._channel, self._band, episode, outcome, now)
        if all(known.id != alert.id for known in self._inherited):
            alert.id = inherited_id(episode, self._inherited) or alert.id
        return alert


def _hidden(state: SeriesState) -> list[tuple[int, int]]:
    return [*state.past, *((week, week + 1) for week in state.outliers)]

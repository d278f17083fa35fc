"""Each week of a series is first forecast, then scored, and only then used for training.

A week's result depends only on the state after the previous week, the weeks up to this one, their wind,
the operator's log, and accepts.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.linalg import LinAlgError

from hydrowatch.core.messages.alerts import Alert, Ending
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEKS_PER_YEAR, week_ns
from hydrowatch.noise.episodes import engine
from hydrowatch.noise.episodes.alerts import alert_id, direction, episode_alert
from hydrowatch.noise.episodes.deviations import FREE_DB, Deviations
from hydrowatch.noise.forecaster import closing, early, training
from hydrowatch.noise.forecaster.margins import Margins, margins
from hydrowatch.noise.forecaster.outlook import Outlook
from hydrowatch.noise.forecaster.records import Announced, SeriesFacts, SeriesState, WeekResult
from hydrowatch.noise.forecaster.usable import UsableWeeks, is_empty

_SMALL_DB = 1.2
"""The ocean's own wandering mostly brings changes below this size, which also matter least."""
_OUTLOOK_WEEKS = 13
"""The older weeks are conditioned on once in this many weeks, which spares most of the arithmetic."""


class _Prediction(NamedTuple):
    expected_db: float
    u_db: float
    latest: Deviations
    """The deviations of the latest weeks. This week has the level ``placeholder_db`` until it is known."""
    placeholder_db: float

    def given(self, level_db: float) -> Deviations:
        values = self.latest.values.copy()
        values[-1] += level_db - self.placeholder_db
        return self.latest._replace(values=values)


class WeekAssessor:
    def __init__(self, series: SeriesFacts, assessed: Mapping[int, WeekResult]) -> None:
        """``assessed`` holds the results of the weeks before the first that will be assessed."""
        self._series, self._settings, self._usable = series, series.settings, UsableWeeks(series)
        self._names: dict[str, Any] = {"channel": series.channel, "band": series.band}
        self._origin, self._span = min(series.weeks), round(series.settings.history_years * WEEKS_PER_YEAR)
        self._outlook: tuple[object, Outlook] | None = None
        self._record: dict[int, tuple[float, float]] = {}
        for number, result in assessed.items():
            self._note(number, result.forecast)

    def assess(self, now: int, state: SeriesState) -> WeekResult:
        week = self._series.weeks.get(now) or WeeklyLevels(**self._names, week_ns=0, status="provisional")
        self._record.pop(now, None)
        if week.is_closed and is_empty(week):
            return WeekResult(state)
        forecast = Forecast(
            **self._names, week_ns=week_ns(now), status="learning", observed_db=week.closed_p10
        )
        start = max(self._origin, now - self._span + 1)
        state, alerts = self._change_sensor(now, start, state)
        if now in self._usable.excluded:
            forecast.status = "excluded"
            return WeekResult(state, forecast, None, tuple(alerts))
        known, noticeable = self._usable.count(start, now), Margins()
        prediction = self._predict(now, start, state) if known >= self._settings.first_judged else None
        # The first week of a new sensor or source shows its level, and cannot be judged.
        if prediction and prediction.u_db < FREE_DB / 3:
            forecast.status, forecast.model = "pending" if week.closed_p10 is None else "scored", state.model
            forecast.expected_db, forecast.u_db = round(prediction.expected_db, 4), round(prediction.u_db, 4)
            if state.wind and now in self._series.winds_m_s:
                forecast.wind_db = round(float(state.wind.added_db(self._winds([now]))[0]), 4)
            self._note(now, forecast)
            scored = self._score(now, start, week, prediction, state)
            state, alerts, noticeable = scored.state, [*alerts, *scored.alerts], scored.margins
        if week.closed_p10 is None:
            return WeekResult(state, None if week.is_closed else forecast, None, tuple(alerts))
        if not prediction:
            alerts += [self._alert(state, state.episode, "lapsed", now)] if state.episode else []
            state = replace(state, kernel=None, model="", settled=now + 1, episode=None)
        elif episode := state.episode:
            forecast.alert, ending = direction(episode.sign), self._acceptance(state, episode, now)
            alerts.append(self._alert(state, episode, ending, now))
            if ending:
                state = closing.accept(state, episode, now)
        baseline = None
        if known + 1 >= self._settings.first_judged:
            state, baseline = self._train(now, start, state)
        return WeekResult(state, forecast, baseline, tuple(alerts), noticeable)

    def _winds(self, weeks: Iterable[int]) -> Floats:
        return np.array([self._series.winds_m_s.get(week, np.nan) for week in weeks])

    def _note(self, week: int, row: Forecast | None) -> None:
        if row and row.observed_db is not None and row.expected_db is not None and row.u_db:
            self._record[week] = (row.observed_db - row.expected_db, row.u_db)

    def _change_sensor(self, now: int, start: int, state: SeriesState) -> tuple[SeriesState, list[Alert]]:
        """A new sensor or source ends an open episode, and a drift that had been accepted."""
        episode, alerts = state.episode, []
        if episode and (changes := self._usable.changes(episode.last, now)):
            alerts.append(self._alert(state, episode, "replaced", now - 1))
            state = closing.end(state, episode, changes[0], self._young(start, episode.start))
        if any(end > now for _, end in state.ramps):
            ramps = [(first, min([end, *self._usable.changes(first, now)])) for first, end in state.ramps]
            state = replace(state, ramps=tuple(ramps))
        return state, alerts

    def _predict(self, now: int, start: int, state: SeriesState) -> _Prediction | None:
        episode = state.episode
        if state.kernel is None or (episode and episode.start < start):
            return None
        weeks, levels = self._usable.between(start, now, closing.hidden(state, now))
        if not len(weeks):
            return None
        first = min(now - engine.RAMP_WEEKS, episode.start if episode else now)
        first, end = first - first % _OUTLOOK_WEEKS, now - now % _OUTLOOK_WEEKS + _OUTLOOK_WEEKS
        first, effects = max(first, int(weeks[0])), self._usable.effects(now, state)
        old, placeholder_db = weeks.searchsorted(first), float(levels[-1])
        key = (state.kernel, state.wind, effects, first, end, weeks[:old].tobytes())
        try:
            if not self._outlook or self._outlook[0] != key:
                given = (weeks[:old], levels[:old], np.arange(first, end), float(levels[0]))
                outlook = Outlook.given(state.kernel, effects, *given, state.wind, self._series.winds_m_s)
                self._outlook = key, outlook
            latest = self._outlook[1].deviations(
                np.append(weeks[old:], now), np.append(levels[old:], placeholder_db)
            )
        except LinAlgError:
            return None
        normal = latest.without(episode.start, now) if episode else latest
        deviation, u_db = normal.last_given_rest()
        return _Prediction(placeholder_db - deviation, u_db, latest, placeholder_db)

    def _score(
        self, now: int, start: int, week: WeeklyLevels, prediction: _Prediction, state: SeriesState
    ) -> WeekResult:
        """Return the state after this week, and alerts for the episodes and warnings that ended in it."""
        warning, result = self._warn(now, week, prediction, state), WeekResult(state)
        if week.closed_p10 is not None:
            result = self._judge(now, start, week.closed_p10, prediction, state)
        episode = result.state.episode
        if not warning:
            return result
        if episode and episode.raised == now and episode.sign == warning.sign:
            announced = result.state.announced._replace(raised_ns=warning.raised_ns)
            return replace(result, state=replace(result.state, announced=announced))
        young = self._young(start, now)
        alert = early.warning_alert(
            warning, **self._names, closed=week.is_closed, model=state.model, young=young
        )
        return replace(result, alerts=(*result.alerts, alert))

    def _judge(
        self, now: int, start: int, level_db: float, prediction: _Prediction, state: SeriesState
    ) -> WeekResult:
        """Follow the open episode. If there is none, or it has just ended, look for a new one."""
        rule = engine.Rule.of(
            self._settings, state.tail_weight, self._usable.count(start, now), small_db=_SMALL_DB
        )
        latest, alerts = prediction.given(level_db), []
        if state.episode:
            outcome = engine.follow(state.episode, latest, self._ramps_from(start, now, state), rule)
            if isinstance(outcome, engine.Episode):
                return WeekResult(replace(state, episode=outcome))
            ended = outcome.episode
            alerts.append(self._alert(state, ended, "overtaken" if outcome.overtaken else "returned", now))
            state = closing.end(
                state, ended, outcome.end, self._young(start, ended.start) and not outcome.overtaken
            )
            latest = (self._predict(now, start, state) or prediction).given(level_db)
        ramps_from = self._ramps_from(start, now, state)
        if episode := engine.detect(latest, state.settled, ramps_from, rule):
            young = not episode.drifting and self._young(start, episode.onset)
            raised = replace(
                state, episode=episode, announced=Announced(week_ns(now + 1), state.model, young)
            )
            return WeekResult(closing.not_a_season(state, episode) or raised, alerts=tuple(alerts))
        return WeekResult(state, alerts=tuple(alerts), margins=margins(latest, rule, ramps_from is not None))

    def _ramps_from(self, start: int, now: int, state: SeriesState) -> int | None:
        """Return the first week in which a drift can begin, or None while it could be a season not yet seen.

        It follows the first forecast and all earlier episodes, so that no change is announced twice.
        """
        if self._young(start, now):
            return None
        ends = [span[1] for span in (*state.past, *state.supposed_seasons)]
        ends += [min(end, state.settled) for _, end in state.ramps]
        return max([int(self._usable.since(start)[self._settings.first_judged]), *ends])

    def _warn(
        self, now: int, week: WeeklyLevels, prediction: _Prediction, state: SeriesState
    ) -> early.EarlyWarning | None:
        if not week.daily_p10:
            return None
        weeks, numbers = self._series.weeks, range(now - early.SCATTER_WEEKS, now)
        earlier = (weeks[n] for n in numbers if n in weeks and n not in self._usable.excluded)
        known = (
            prediction.expected_db,
            prediction.expected_db + (state.episode.size_db if state.episode else 0),
        )
        return early.warn(week, earlier, known, prediction.u_db, state.tail_weight, self._settings)

    def _young(self, start: int, week: int) -> bool:
        learned = self._usable.count(start, week) >= self._settings.learning_weeks
        return not (learned and self._usable.season_seen(start, week))

    def _acceptance(self, state: SeriesState, episode: engine.Episode, now: int) -> Ending | None:
        if any(accept.settles(self._alert(state, episode, None, now)) for accept in self._series.accepts):
            return "accepted"
        return "lasted" if episode.has_lasted(self._usable.since(episode.start), self._settings) else None

    def _train(self, now: int, start: int, state: SeriesState) -> tuple[SeriesState, Baseline]:
        """Fit the kernel again if that is due, and describe the model that is then in force."""
        view = state
        if episode := state.episode:
            view = closing.for_training(state, episode, now, self._young(start, episode.start))
        weeks, levels = self._usable.between(start, now + 1, set(view.past) - set(view.marginal))
        baseline = Baseline(**self._names, week_ns=week_ns(now), status="fitted", weeks=len(weeks))
        state = replace(state, refit_in=state.refit_in - 1)
        if state.kernel is None or state.refit_in <= 0:
            try:
                effects = self._usable.effects(now, view)
                state = training.refit(state, now, weeks, levels, self._winds(weeks), effects)
            except (LinAlgError, ArithmeticError) as error:
                baseline.status, baseline.note = "failed", str(error)
        if state.kernel:
            baseline.model = state.model
            baseline.parameters = {name: round(value, 4) for name, value in state.kernel._asdict().items()}
        return state, baseline

    def _alert(self, state: SeriesState, episode: engine.Episode, ending: Ending | None, now: int) -> Alert:
        name = alert_id(episode.raised, *self._names.values(), direction(episode.sign))
        fields = {"id": name, **self._names, **state.announced._asdict()}
        fields["young"] = state.announced.young and not episode.drifting
        return episode_alert(episode, self._record, now, ending, **fields)

"""One week of one series: forecast it, score it, and only then learn from it.

The verdict depends on nothing but the previous week's memory, the weeks up to this one, and accepts.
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
from hydrowatch.noise.forecaster.evidence import Evidence
from hydrowatch.noise.forecaster.kernel import WEEKS_PER_YEAR, Array, Kernel
from hydrowatch.noise.forecaster.records import (
    SENSOR_CHANGE_DB,
    Episode,
    Memory,
    Verdict,
    Week,
    direction,
    week_ns,
)

_SEARCH_WEEKS = (26, 156)
"""The least and the most weeks between searches from several starts."""
_NEW_SENSOR_WEEKS = 104


class _Outlook(NamedTuple):
    expected_db: float
    u_db: float
    evidence: Evidence
    """The latest weeks, with this one at ``stand_in_db`` until it is known."""
    stand_in_db: float


class Judge:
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

    def verdict(self, now: int, memory: Memory) -> Verdict:
        week = self._weeks.get(now, Week(closed=False))
        if week.closed and week.p10 is None and not week.days:
            return Verdict(memory)
        # A failing sensor's drift teaches a wrong long term, so its weeks go once they can be spared.
        enough = max(_NEW_SENSOR_WEEKS, self._settings.learning_weeks)
        fresh_starts = [week for week in memory.new_sensors if self._count(week, now) >= enough]
        start = max(self._origin, now - self._span + 1, *fresh_starts)
        known = self._count(start, now)
        outlook = self._outlook(now, start, memory) if known >= self._settings.learning_weeks else None
        forecast = Forecast(
            channel=self._channel,
            band=self._band,
            week_ns=week_ns(now),
            status="learning",
            observed_db=week.p10,
        )
        alerts: list[Alert] = []
        if outlook:
            forecast.status, forecast.model = "pending" if week.p10 is None else "scored", memory.model
            forecast.expected_db, forecast.u_db = round(outlook.expected_db, 4), round(outlook.u_db, 4)
            memory, alerts = self._score(now, week, outlook, memory, known)
        if week.p10 is None:
            return Verdict(memory, None if week.closed else forecast, None, tuple(alerts))
        if not outlook:
            alerts = [self._alert(memory.episode, "lapsed", now)] if memory.episode else []
            memory = replace(memory, kernel=None, model="", search_in=0, settled=now + 1, episode=None)
        elif episode := memory.episode:
            forecast.alert = episode.direction
            memory, alert = self._keep_or_accept(now, episode, memory)
            alerts.append(alert)
        baseline = None
        if known + 1 >= self._settings.learning_weeks:
            memory, baseline = self._train(now, start, memory)
        return Verdict(memory, forecast, baseline, tuple(alerts))

    def _outlook(self, now: int, start: int, memory: Memory) -> _Outlook | None:
        episode = memory.episode
        if memory.kernel is None or (episode and episode.onset < start):
            return None
        from hydrowatch.noise.forecaster.gp import Process  # a series that is learning needs no compiled code

        recent = episode.onset if episode else max(memory.settled, now - episodes.LOOKBACK_WEEKS + 1)
        levels = self._history(start, now, memory.past, [week for week in memory.outliers if week < recent])
        levels[-1] = np.nan
        if not (seen := np.flatnonzero(np.isfinite(levels))).size:
            return None
        levels[-1] = stand_in_db = float(levels[seen].mean())
        levels, start = levels[seen[0] :], start + int(seen[0])
        window = np.append(seen - seen[0], len(levels) - 1)
        window = window[window >= recent - start]
        try:
            process = Process(Kernel(*memory.kernel), levels, _within(memory.steps, start))
            mean, covariance = process.left_out(window)
            np.linalg.cholesky(covariance)
        except LinAlgError:
            return None
        evidence = Evidence(window + start, levels[window] - mean, covariance)
        deviation, u_db = evidence.without(episode.onset if episode else now, now).last_given_rest()
        return _Outlook(stand_in_db - deviation, u_db, evidence, stand_in_db)

    def _score(
        self, now: int, week: Week, outlook: _Outlook, memory: Memory, known: int
    ) -> tuple[Memory, list[Alert]]:
        """The episode that is open after this week, and the alerts on all that ended in it."""
        warning, alerts = self._warn(now, week, outlook, memory.episode), []
        if week.p10 is not None:
            deviations = outlook.evidence.deviations.copy()
            deviations[-1] += week.p10 - outlook.stand_in_db
            evidence = Evidence(outlook.evidence.weeks, deviations, outlook.evidence.covariance)
            threshold = episodes.threshold(self._settings.false_alerts_per_year, known)
            rule = episodes.Rule(threshold, self._settings.min_shift_db)
            outcome = episodes.follow(memory.episode, evidence, rule) if memory.episode else None
            if isinstance(outcome, episodes.Ending):
                alerts.append(
                    self._alert(outcome.episode, "overtaken" if outcome.overtaken else "ended", now)
                )
                past = (outcome.episode.onset, outcome.end)
                memory = replace(memory, past=(*memory.past, past), settled=outcome.end)
                evidence, outcome = evidence.without(*past), None
            if outcome is None and (outcome := episodes.detect(evidence, memory.settled, rule)):
                outcome = replace(outcome, model=memory.model)
                if warning and direction(warning.shift_db) == outcome.direction:
                    outcome, warning = replace(outcome, warned_ns=warning.raised_ns), None
            memory = replace(memory, episode=outcome)
        if warning:
            alerts.append(
                wording.warning_alert(self._channel, self._band, warning, memory.model, self._weeks)
            )
        return memory, alerts

    def _warn(
        self, now: int, week: Week, outlook: _Outlook, episode: Episode | None
    ) -> early.EarlyWarning | None:
        if not week.days:
            return None
        scatter = early.day_scatter(
            self._weeks[n] for n in range(now - early.SCATTER_WEEKS, now) if n in self._weeks
        )
        known = (outlook.expected_db, outlook.expected_db + (episode.shift_db if episode else 0))
        return early.warn(
            week.days,
            known,
            outlook.u_db,
            scatter,
            self._settings.false_alerts_per_year,
            self._settings.min_shift_db,
        )

    def _keep_or_accept(self, now: int, episode: Episode, memory: Memory) -> tuple[Memory, Alert]:
        alert = self._alert(episode, "open", now)
        accepted = alert.id in self._accepts and self._accepts[alert.id] <= alert.updated_ns
        if not accepted and now + 1 - episode.onset < self._settings.accept_after_weeks:
            return memory, alert
        memory = replace(
            memory,
            search_in=0,
            outliers=tuple(week for week in memory.outliers if week < episode.onset),
            past=(*memory.past, (episode.onset, episode.level_from)),
            steps=(*memory.steps, episode.level_from),
            new_sensors=memory.new_sensors
            + (episode.level_from,) * (abs(episode.shift_db) >= SENSOR_CHANGE_DB),
            settled=now + 1,
            episode=None,
        )
        return memory, self._alert(episode, "accepted" if accepted else "lasted", now)

    def _train(self, now: int, start: int, memory: Memory) -> tuple[Memory, Baseline]:
        from hydrowatch.noise.forecaster.training import MIN_WEEKS, ROUGH, train

        search = memory.search_in <= 0
        past = tuple(span for span in memory.past if span[1] > start)
        hidden = (*past, (memory.episode.onset, now + 1)) if memory.episode else past
        outliers = [] if search else [week for week in memory.outliers if week >= start]
        levels = self._history(start, now, hidden, outliers)
        seen = np.flatnonzero(np.isfinite(levels))
        baseline = Baseline(
            channel=self._channel, band=self._band, week_ns=week_ns(now), status="fitted", weeks=len(seen)
        )
        try:
            if len(seen) < MIN_WEEKS:
                raise ArithmeticError(f"only {len(seen)} weeks lie outside episodes")
            levels, start = levels[seen[0] : seen[-1] + 1], start + int(seen[0])
            previous = Kernel(*memory.kernel) if memory.kernel else None
            fitted = train(
                levels, _within(memory.steps, start), previous, search=search, tolerance=ROUGH, prior=True
            )
        except (LinAlgError, ArithmeticError) as error:
            baseline.status, baseline.note = "failed", str(error)
            memory = replace(memory, search_in=0)
        else:
            outliers += (start + np.flatnonzero(np.isfinite(levels) & ~fitted.seen)).tolist()
            digest = sha256(repr([f"{value:.3g}" for value in fitted.kernel]).encode()).hexdigest()[:6]
            memory = replace(
                memory,
                kernel=tuple(fitted.kernel),
                model=f"{iso_date(week_ns(now))}.{digest}",
                search_in=int(np.clip(len(seen) // 2, *_SEARCH_WEEKS)) if search else memory.search_in - 1,
                outliers=tuple(outliers),
                past=past,
            )
        baseline.model = memory.model or None
        values = zip(Kernel._fields, memory.kernel or (), strict=False)
        baseline.parameters = {name: round(value, 4) for name, value in values}
        return memory, baseline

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

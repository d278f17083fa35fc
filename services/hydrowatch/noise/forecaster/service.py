"""The forecaster service reads weekly levels, wind, accepts and events, and writes forecasts and findings."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from math import inf

from msgspec import Struct

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, AcceptShift, Finding
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.rows import Complete, Pages
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.state import State
from hydrowatch.core.times import iso, week_ns, week_number
from hydrowatch.noise.forecaster.history import SeriesHistory, histories, new_sensors
from hydrowatch.noise.forecaster.records import WeekResult

log = logging.getLogger(__name__)

WEEKS_PER_TURN = 150
"""How many weeks a live process judges, over all its channels, before it returns to the stream."""
_WEEKS_WORTH_SHARING = 1000
"""Fewer weeks are judged sooner than other processes have started."""
_PAGE_WEEKS = 32


class _Backlog(Struct):
    bands: set[str] = set()
    stale_from: dict[str, int] = {}
    """For each band that has to be assessed again, the first such week."""
    decisions: set[tuple[int, str]] = set()
    """The operator's accepts and new sensors that are known, each as the week it acts from and a name."""


class _WorkBudget:
    """The work left in the runner's present turn. All calls of one turn carry the same time."""

    now_ns, weeks = 0, 0


class Forecaster(Service):
    """The service retrains a series whenever one of its weeks closes or is revised."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._backlog = state.get("index", _Backlog) or _Backlog()
        self._failed: set[str] = set()
        """These bands raised an error, and are not tried again until they get another week."""

    def handle(self, messages: Sequence[WeeklyLevels | AcceptShift | Event | Wind], now_ns: int) -> Results:
        for week in (message for message in messages if isinstance(message, WeeklyLevels)):
            if not week.starts_a_week:
                raise InputError(f"{iso(week.week_ns)} is not the start of a week")
            self._mark_stale(week.band, week_number(week.week_ns))
            self._failed.discard(week.band)
        if winds_ns := [message.week_ns for message in messages if isinstance(message, Wind)]:
            for band in self._backlog.bands:
                self._mark_stale(band, week_number(min(winds_ns)))
        if any(isinstance(message, AcceptShift | Event) for message in messages):
            self._note_decisions()
        self.state.put("index", self._backlog)
        # A replay that brings one week will bring the next too, so the work waits for its end.
        return self.tick(now_ns) if self.context.live else []

    def tick(self, now_ns: int) -> Results:
        if _WorkBudget.now_ns != now_ns:
            _WorkBudget.now_ns, _WorkBudget.weeks = now_ns, WEEKS_PER_TURN
        return self._advance(now_ns, limited=True) if _WorkBudget.weeks > 0 else []

    def finish(self, now_ns: int) -> Results:
        return self._advance(now_ns, limited=False)

    def owns(self, row: Message) -> bool:
        return not isinstance(row, Finding) or row.pattern not in ACUTE_PATTERNS

    def _mark_stale(self, band: str, number: int) -> None:
        self._backlog.bands.add(band)
        self._backlog.stale_from[band] = min(number, self._backlog.stale_from.get(band, number))

    def _note_decisions(self) -> None:
        """Of the events only new sensors matter, because the percentiles leave the other logged time out."""
        accepts, sensors = self.rows.read(AcceptShift, self.key), new_sensors(self.rows.read(Event, self.key))
        decisions = {(max(week_number(a.as_of_ns) - 1, 0), f"{a.alert_id} {a.band}") for a in accepts}
        decisions |= {(week_number(time_ns), str(time_ns)) for time_ns in sensors}
        for number, _ in decisions ^ self._backlog.decisions:
            for band in self._backlog.bands:
                self._mark_stale(band, number)
        self._backlog.decisions = decisions

    def _advance(self, now_ns: int, limited: bool) -> Results:
        if not (bands := sorted(self._backlog.stale_from.keys() - self._failed)):
            return []
        weeks = [week for week in self.rows.read(WeeklyLevels, self.key) if week.starts_a_week]
        events, winds = self.rows.read(Event, self.key), self.rows.read(Wind, self.key)
        settings, accepts = self.context.settings.forecaster, self.rows.read(AcceptShift, self.key)
        series = {history.band: history for history in histories(weeks, settings, events, winds, accepts)}
        # A band whose weeks have all gone is assessed too, so that its results are withdrawn.
        due = (
            self._resumed(series.get(band) or SeriesHistory(self.key, band, settings, {})) for band in bands
        )
        work = (
            partial(_advanced, history, _WorkBudget.weeks if limited else None)
            for history in takewhile(lambda _: not limited or _WorkBudget.weeks > 0, due)
        )
        stale = sum(
            week_number(week.week_ns) >= self._backlog.stale_from.get(week.band, inf) for week in weeks
        )
        if self.context.map and len(bands) > 1 and stale > _WEEKS_WORTH_SHARING:
            outcomes = self.context.map([*work])
        else:
            outcomes = (call(self.context) for call in work)
        results: list[Message | Complete] = []
        for band, outcome in zip(bands, outcomes, strict=False):
            if isinstance(outcome, Exception):
                self._failed.add(band)
                origin, reason = f"{self.key} {band} Hz", f"internal error: {outcome!r}"
                results.append(DeadLetter.of("forecaster", origin, reason, b"", now_ns))
            else:
                results += self._keep(*outcome)
        self.state.put("index", self._backlog)
        return results

    def _pages(self, band: str) -> Pages[tuple[int, WeekResult]]:
        return Pages(self.state, f"assessed/{band}", tuple[int, WeekResult], _PAGE_WEEKS)

    def _resumed(self, history: SeriesHistory) -> SeriesHistory:
        pages, history.stale_from = self._pages(history.band), self._backlog.stale_from[history.band]
        history.assessed = dict(pair for number in pages.numbers() for pair in pages.get(number) or ())
        return history

    def _keep(self, history: SeriesHistory, span: range) -> list[Complete]:
        """Save the newly assessed weeks. Findings wait for the last, so no outdated state is published."""
        band, pages = history.band, self._pages(history.band)
        for page in range(span.start // _PAGE_WEEKS, span.stop // _PAGE_WEEKS + 1):
            numbers = range(page * _PAGE_WEEKS, (page + 1) * _PAGE_WEEKS)
            pages.put(page, [(n, history.assessed[n]) for n in numbers if n in history.assessed])
        fresh = [history.assessed[number] for number in span if number in history.assessed]
        _WorkBudget.weeks -= len(fresh)
        forecasts = [result.forecast for result in fresh if result.forecast]
        baselines = [result.baseline for result in fresh if result.baseline]
        for failed in [row for row in baselines if row.status == "failed"][-1:]:
            message = "%s %s Hz: training failed (%s), so baseline %s stays in use"
            log.warning(message, self.key, band, failed.note, failed.model)

        def in_band(row: Forecast | Baseline | Finding) -> bool:
            return row.band == band and self.owns(row)

        redone = week_ns(span.start), week_ns(span.stop), in_band
        results = [
            Complete(Forecast, self.key, forecasts, *redone),
            Complete(Baseline, self.key, baselines, *redone),
        ]
        if history.stale_from is not None:
            self._backlog.stale_from[band] = history.stale_from
            return results
        del self._backlog.stale_from[band]
        findings = [_finding(alert) for alert in history.alerts.values()]
        return [*results, Complete(Finding, self.key, findings, where=in_band)]


def _advanced(
    history: SeriesHistory, limit: int | None, context: Context
) -> tuple[SeriesHistory, range] | Exception:
    """Assess a band's stale weeks, in any process. An error is returned, so that the other bands go on."""
    try:
        return history, history.advance(limit)
    except (ArithmeticError, LookupError, ValueError) as error:
        log.exception("%s %s Hz cannot be judged", history.channel, history.band)
        return error


def _finding(alert: Finding) -> Finding:
    return Finding(**{name: getattr(alert, name) for name in Finding.__struct_fields__})

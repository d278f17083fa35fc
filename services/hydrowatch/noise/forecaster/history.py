"""The weeks and results of one series. When a week changes, it and all later weeks are assessed again."""

from bisect import bisect_left
from copy import copy
from typing import Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.service import State
from hydrowatch.core.times import week_number
from hydrowatch.noise.forecaster.assessment import WeekAssessor
from hydrowatch.noise.forecaster.operator_log import OperatorLog
from hydrowatch.noise.forecaster.records import SeriesState, Week, WeekResult

Row = TypeVar("Row", Forecast, Baseline)

_PAGE_WEEKS = 32


class _Page(Struct, array_like=True):
    """State is saved in pages, so that a new week does not rewrite the years before it."""

    weeks: dict[int, Week] = {}
    revisions: dict[int, int] = {}
    assessed: dict[int, WeekResult] = {}
    announced: dict[str, Alert] = {}
    inherited: list[Alert] | None = None
    """The alerts that version 0.1.0 announced. None on a page that it saved, where that is all of them."""


class SeriesHistory:
    def __init__(self, channel: str, band: str, settings: ForecasterSettings) -> None:
        self.channel, self.band, self.settings = channel, band, settings
        self.weeks: dict[int, Week] = {}
        self.assessed: dict[int, WeekResult] = {}
        self.alerts: dict[str, Alert] = {}
        """Each alert as it was last published."""
        self.stale_from: int | None = None
        """The first week that still has to be assessed, or assessed again."""
        self.log = OperatorLog()
        """Assign this only after ``load``, with the log that the saved results rest on."""
        self._inherited: list[Alert] = []
        self._revisions: dict[int, int] = {}
        self._unsaved: set[int] = set()

    def put(self, levels: WeeklyLevels) -> None:
        number, week = week_number(levels.week_ns), Week.of(levels)
        if levels.revision >= self._revisions.get(number, 0):
            self._revisions[number] = levels.revision
            self._unsaved.add(number // _PAGE_WEEKS)
            if week != self.weeks.get(number):
                self.weeks[number] = week
                self.mark_stale(number)

    def inherit(self, alert: Alert) -> None:
        """Take over an alert that was published before the state was lost."""
        self.alerts[alert.id] = alert
        self._inherited = [*(known for known in self._inherited if known.id != alert.id), alert]
        self._unsaved.add(_page(alert))

    def set_log(self, log: OperatorLog) -> None:
        if (first := self.log.first_difference(log)) is not None and self.weeks:
            self.mark_stale(min(first, max(self.weeks)))
        self.log = log

    def mark_stale(self, number: int) -> None:
        self.stale_from = number if self.stale_from is None else min(number, self.stale_from)

    def weeks_to_redo(self) -> int:
        """Count the weeks that have a result and must be assessed again."""
        return 0 if self.stale_from is None else sum(number >= self.stale_from for number in self.assessed)

    def advance(self, accepts: dict[str, int], limit: int | None = None) -> tuple[list[Message], int]:
        """Assess up to ``limit`` weeks. Return the messages that changed, and the number of weeks.

        Alerts are returned only once every week is assessed, so that outdated states are not published.
        """
        if self.stale_from is None:
            return [], 0
        assessor = WeekAssessor(
            self.channel, self.band, self.weeks, accepts, self.settings, self.log, self._inherited
        )
        numbers = sorted(self.weeks)
        if self.weeks[numbers[-1]].closed:
            numbers.append(numbers[-1] + 1)
        done = bisect_left(numbers, self.stale_from)
        state = self.assessed[numbers[done - 1]].state if done else SeriesState()
        due = numbers[done:][:limit]
        fresh: dict[int, WeekResult | None] = dict.fromkeys(sorted(self.assessed.keys() - numbers))
        for number in due:
            fresh[number] = result = assessor.assess(number, state)
            state = result.state
        results = [row for number, new in fresh.items() for row in self._replace(number, new)]
        self.stale_from = numbers[done + len(due)] if done + len(due) < len(numbers) else None
        return results + (self._announce() if self.stale_from is None else []), len(due)

    def fork(self, end: int) -> Self:
        """Return an independent copy of the history before week ``end``."""
        fork = type(self)(self.channel, self.band, self.settings)
        fork.log = self.log
        fork.weeks = {number: week for number, week in self.weeks.items() if number < end}
        fork.assessed = {number: self.assessed[number] for number in fork.weeks}
        return fork

    def load(self, state: State, pages: list[int]) -> None:
        for number in pages:
            page = state.get(f"{self.band}/{number}", _Page) or _Page()
            self.weeks |= page.weeks
            self._revisions |= page.revisions
            self.assessed |= page.assessed
            self.alerts |= page.announced
            self._inherited += page.announced.values() if page.inherited is None else page.inherited

    def save(self, state: State) -> set[int]:
        """Write the pages that changed, and return their numbers."""
        written, self._unsaved = self._unsaved, set()
        for number in written:
            span = range(number * _PAGE_WEEKS, (number + 1) * _PAGE_WEEKS)
            page = _Page(
                {n: self.weeks[n] for n in span if n in self.weeks},
                {n: self._revisions[n] for n in span if n in self._revisions},
                {n: self.assessed[n] for n in span if n in self.assessed},
                {alert.id: alert for alert in self.alerts.values() if _page(alert) == number},
                [alert for alert in self._inherited if _page(alert) == number],
            )
            state.put(f"{self.band}/{number}", page)
        return written

    def _replace(self, number: int, new: WeekResult | None) -> list[Message]:
        old = self.assessed.pop(number, None)
        if new:
            self.assessed[number] = new
        if new != old:
            self._unsaved.add(number // _PAGE_WEEKS)
        old, new = old or WeekResult(SeriesState()), new or WeekResult(SeriesState())
        return [*_change(old.forecast, new.forecast), *_change(old.baseline, new.baseline)]

    def _announce(self) -> list[Message]:
        alerts = {alert.id: alert for n in sorted(self.assessed) for alert in self.assessed[n].alerts}
        changes = [_withdrawn(alert) for alert in self.alerts.values() if alert.id not in alerts]
        changes += [alert for alert in alerts.values() if alert != self.alerts.get(alert.id)]
        self._unsaved |= {_page(self.alerts[alert.id]) for alert in changes if alert.id in self.alerts}
        self._unsaved |= {_page(alert) for alert in changes}
        self.alerts = alerts
        return [copy(alert) for alert in changes]


def _page(alert: Alert) -> int:
    return week_number(alert.raised_ns) // _PAGE_WEEKS


def _change(old: Row | None, new: Row | None) -> list[Row]:
    """Return the row to publish, if any. It is a copy, because the runner sets its revision."""
    if new:
        return [copy(new)] if new != old else []
    return (
        [type(old)(channel=old.channel, band=old.band, week_ns=old.week_ns, status="withdrawn")]
        if old
        else []
    )


def _withdrawn(alert: Alert) -> Alert:
    summary = f"Withdrawn after newer data: {alert.summary}"
    return replace(
        alert, status="withdrawn", cleared_ns=alert.cleared_ns or alert.updated_ns, summary=summary
    )

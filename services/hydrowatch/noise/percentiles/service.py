"""The service keeps one channel's minutes by day, and publishes a week's percentiles when they change."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import Literal

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import USABLE, ImportedWeek, MinuteLevels, WeeklyLevels
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import DAY, HOUR, LATEST, MINUTE, SECOND, WEEK, iso_date, week_start
from hydrowatch.noise.kept_weeks import KeptWeeks, days_of
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.day import Day, SavedDay
from hydrowatch.noise.percentiles.imported import ImportedHistory, combine
from hydrowatch.noise.percentiles.sketch import Sketch

log = logging.getLogger(__name__)

_PUBLISH_MINUTES = 60
"""A live week is published again when this many of its minutes have changed, or its input has paused."""
_PAUSE_NS = 3 * SECOND
_LIVE_PAUSE_NS = 5 * MINUTE
"""Input that keeps up with the clock pauses after every minute, so only a longer pause counts."""
_WEEKS_PER_TICK = 26
"""A live runner revises no more of a channel's weeks than this before it returns to the stream."""


class _Progress(Struct):
    closed_ns: int = 0
    """Weeks that end by this time are closed. Only usable minutes and the clock move it forward."""
    usable_at_ns: int = 0
    fed_at_ns: int = 0
    unpublished: dict[int, int] = {}
    """For each week, this counts the minutes that changed since the week was last published."""
    weeks: set[int] = set()
    """These are the starts of the weeks that have measured minutes."""
    bands: set[str] = set()
    pruned: dict[int, int] = {}
    """These stored weeks rest on this many minutes, which have left the state and may have been pruned."""
    min_coverage: float | None = None
    """The setting under which the weeks were published."""
    events: dict[str, Event] = {}


class Percentiles(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        saved = state.get("progress", _Progress)
        self._progress, self._imported = saved or _Progress(), ImportedHistory(state, is_new=not saved)
        self._kept = KeptWeeks(key, state, context, self._progress.weeks)
        self._changed_days: dict[int, Day] = {}
        self._reported: set[int] = set()
        self._unsaved = False
        self._min_coverage = context.settings.percentiles.min_coverage
        if self._progress.min_coverage != self._min_coverage:
            self._progress.min_coverage = self._min_coverage
            self._revise([(0, LATEST)])

    def handle(
        self, messages: Sequence[MinuteLevels | ImportedWeek | ImportedLevels | Event], now_ns: int
    ) -> list[Message]:
        self._unsaved = True
        self._log([message for message in messages if isinstance(message, Event)])
        progress, days = self._progress, defaultdict(list)
        due = self._imported.add_weeks([week for week in messages if isinstance(week, ImportedWeek)])
        due |= self._imported.add_rows([rows for rows in messages if isinstance(rows, ImportedLevels)])
        usable_ns = 0
        for minute in messages:
            if isinstance(minute, MinuteLevels):
                days[minute.time_ns // DAY].append(minute)
                if minute.time_ns > usable_ns and minute.quality in USABLE:
                    usable_ns = minute.time_ns
        for number, minutes in days.items():
            week_ns = week_start(number * DAY)
            if (stored := self._kept.use(week_ns)) is not None:
                self._changed_days |= _days_from(stored, week_ns)
                # After a crash these minutes may be stored already, and yet not be in the stored week.
                progress.unpublished.setdefault(week_ns, 0)
            day = self._changed_days[number] = self._day(number)
            progress.weeks.add(week_ns)
            if changed := day.put(minutes):
                progress.unpublished[week_ns] = progress.unpublished.get(week_ns, 0) + changed
        progress.fed_at_ns = now_ns
        if usable_ns:
            progress.usable_at_ns = now_ns
            due |= self._close_until(usable_ns + MINUTE)
        enough = _PUBLISH_MINUTES if self.context.live else WEEK // MINUTE
        return self._publish(due | {week for week, count in progress.unpublished.items() if count >= enough})

    def tick(self, now_ns: int) -> list[Message]:
        progress, due = self._progress, set()
        open_ns = week_start(progress.closed_ns)
        silence_ns = self.context.settings.levels.silence_s * SECOND
        silent = now_ns - max(progress.usable_at_ns, open_ns + WEEK) >= silence_ns
        if silent and self.context.live and progress.closed_ns > open_ns and open_ns in progress.weeks:
            due = self._close_until(open_ns + WEEK)
        keeps_up = now_ns - progress.closed_ns < HOUR
        for week_ns in progress.unpublished:
            if now_ns - progress.fed_at_ns >= (
                _LIVE_PAUSE_NS if keeps_up and week_ns >= open_ns else _PAUSE_NS
            ):
                due.add(week_ns)
        self._drop_old(now_ns)
        return self._publish({*sorted(due)[:_WEEKS_PER_TICK], max(due)} if due else due)

    def finish(self, now_ns: int) -> list[Message]:
        results = self._publish(set(self._progress.unpublished))
        self._drop_old(now_ns)
        return results

    def restore(
        self, rows: Sequence[MinuteLevels | WeeklyLevels | ImportedLevels | Event], now_ns: int
    ) -> list[Message]:
        """The minutes come first. The weeks then add what was imported, closed by the clock or pruned."""
        weeks = [row for row in rows if isinstance(row, WeeklyLevels)]
        if not weeks:
            self.handle([row for row in rows if not isinstance(row, WeeklyLevels)], now_ns)
            self._progress.unpublished = dict.fromkeys(self._progress.weeks, 0)
            return []
        self._unsaved = True
        self._imported.restore_weeks(weeks)
        for week in weeks:
            if week.status != "imported" and week.daily_minutes:
                if week.status != "provisional":
                    self._close_until(week.week_ns + WEEK)
                if (minutes := (week.minutes or 0) + week.unusable_minutes) > _count(
                    self._days(week.week_ns)
                ):
                    self._progress.pruned[week.week_ns] = minutes
        return []

    def save(self) -> None:
        self._kept.save()
        if self._unsaved:
            self.state.put("progress", self._progress)
            for number, day in self._changed_days.items():
                self.state.put(f"day/{number}", day.saved())
            self._changed_days, self._unsaved = {}, False

    def _log(self, events: Sequence[Event]) -> None:
        known = self._progress.events
        for event in events:
            if event.revision >= (before := known.get(event.id, event)).revision:
                known[event.id] = event
                self._revise(coverage.left_out([before, event]))

    def _revise(self, spans: Sequence[coverage.Span]) -> None:
        """Have the weeks that these spans touch published again."""
        for week_ns in self._progress.weeks | self._imported.starts_ns:
            if coverage.touched(week_ns, spans):
                self._progress.unpublished.setdefault(week_ns, 0)

    def _close_until(self, time_ns: int) -> set[int]:
        """Close the weeks that end by ``time_ns``, and return those that were still open."""
        before_ns = self._progress.closed_ns
        self._progress.closed_ns = max(before_ns, time_ns)
        if week_start(time_ns) <= week_start(before_ns):
            return set()
        return {week_ns for week_ns in self._progress.weeks if before_ns < week_ns + WEEK <= time_ns}

    def _day(self, number: int) -> Day:
        if number in self._changed_days:
            return self._changed_days[number]
        saved = self.state.get(f"day/{number}", SavedDay)
        return Day.restore(saved) if saved else Day()

    def _days(self, week_ns: int) -> list[Day]:
        if (stored := self._kept.stored(week_ns)) is not None:
            return list(_days_from(stored, week_ns).values())
        return [self._day(number) for number in days_of(week_ns)]

    def _drop_old(self, now_ns: int) -> None:
        progress = self._progress
        for week_ns in self._kept.drop_old(now_ns, busy=progress.unpublished):
            count = _count([self._day(number) for number in days_of(week_ns)])
            progress.pruned[week_ns], self._unsaved = max(count, progress.pruned.get(week_ns, 0)), True
            for number in days_of(week_ns):
                self._changed_days.pop(number, None)
                self.state.delete(f"day/{number}")

    def _report_pruned(self, weeks: set[int]) -> None:
        if unreported := sorted(weeks - self._reported):
            self._reported.update(unreported)
            log.warning(
                "%s: %d of the weeks from %s to %s cannot be revised, as their minutes were pruned. "
                "Replay them whole, with --again",
                *(self.key, len(unreported), iso_date(unreported[0]), iso_date(unreported[-1])),
            )

    def _publish(self, weeks: set[int]) -> list[Message]:
        results: dict[tuple[int, str], WeeklyLevels] = {}
        spans = coverage.left_out(self._progress.events.values())
        lacking = set()
        for week_ns in sorted(weeks & self._progress.weeks | weeks & self._progress.pruned.keys()):
            days = self._days(week_ns)
            if _count(days) < self._progress.pruned.get(week_ns, 0):
                lacking.add(week_ns)  # A part of its minutes must not replace the stored week.
            else:
                results |= {(week_ns, week.band): week for week in self._measured(week_ns, days, spans)}
        for week_ns in weeks:
            self._unsaved = True
            self._progress.unpublished.pop(week_ns, None)
        self._report_pruned(lacking)
        weeks = weeks - lacking
        for slot, week in self._imported.weeks(weeks, spans, self._min_coverage).items():
            results[slot] = combine(results.get(slot), week)
        return [results[slot] for slot in sorted(results)]

    def _measured(self, week_ns: int, days: list[Day], spans: Sequence[coverage.Span]) -> list[WeeklyLevels]:
        days = [
            day.without([(start - day_ns, end - day_ns) for start, end in spans])
            for day, day_ns in zip(days, range(week_ns, week_ns + WEEK, DAY), strict=True)
        ]
        unusable_ns = _times([day.unusable() for day in days])
        unusable, touched = len(unusable_ns), coverage.touched(week_ns, spans)
        by_day = [day.sketches() for day in days]
        bands = set().union(*by_day)
        self._progress.bands |= bands
        if not bands and (unusable >= _PUBLISH_MINUTES or touched):  # This is no stray record.
            bands = self._progress.bands
        ends = [i * DAY + until * MINUTE for i, day in enumerate(days) if (until := day.usable_until())]
        calibrations = list(dict.fromkeys(epoch for day in days for epoch in day.calibrations()))
        is_open = week_ns + WEEK > self._progress.closed_ns

        weeks = []
        for band in bands:
            daily = [sketches.get(band, Sketch()) for sketches in by_day]
            sketch = reduce(Sketch.merge, daily, Sketch())
            spread = coverage.spread(_times([day.usable(band) for day in days]), MINUTE, WEEK, unusable_ns)
            summary = coverage.summarize(sketch, spread, WEEK, self._min_coverage)
            if "reason" in summary:
                by_log = touched and spread + touched / WEEK >= self._min_coverage
                summary["reason"] = "" if is_open else coverage.LEFT_OUT if by_log else summary["reason"]
            status: Literal["provisional", "final", "thin"]
            status = "provisional" if is_open else "final" if "p10" in summary else "thin"
            weeks.append(
                WeeklyLevels(
                    channel=self.key,
                    band=band,
                    week_ns=week_ns,
                    status=status,
                    provisional_p10=_p10(sketch) if is_open else None,
                    daily_p10=[_p10(part) for part in daily],
                    daily_minutes=[len(part) for part in daily],
                    unusable_minutes=unusable,
                    calibrations=calibrations,
                    until_ns=week_ns + ends[-1] if ends else None,
                    **summary,
                )
            )
        return weeks


def _days_from(minutes: Sequence[MinuteLevels], week_ns: int) -> dict[int, Day]:
    days = {number: Day() for number in days_of(week_ns)}
    for number, own in groupby(minutes, lambda minute: minute.time_ns // DAY):
        days[number].put(list(own))
    return days


def _count(days: list[Day]) -> int:
    return sum(day.minutes() for day in days)


def _p10(sketch: Sketch) -> float | None:
    return sketch.percentiles([10])[0] if len(sketch) else None


def _times(days: list[np.ndarray]) -> np.ndarray:
    """Return the times since the start of the week of the minutes that are flagged in its days."""
    return np.flatnonzero(np.concatenate(days)) * MINUTE

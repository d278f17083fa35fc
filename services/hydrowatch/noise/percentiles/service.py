"""The service keeps one channel's minutes by day, and publishes a week's percentiles when they change."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.corrections import PrunedWeek, RemovedMinutes
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import USABLE, ImportedWeek, MinuteLevels, WeeklyLevels
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.spans import Span
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND, WEEK, iso_date, week_start
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.day import Day, SavedDay
from hydrowatch.noise.percentiles.imported import combine, imported_weeks
from hydrowatch.noise.percentiles.measured import measured_weeks
from hydrowatch.noise.retention import Retention, days_of

log = logging.getLogger(__name__)

_PUBLISH_MINUTES = 60
"""A live week is published again when this many of its minutes have changed, or its input has paused."""
_PAUSE_NS = 3 * SECOND
_LIVE_PAUSE_NS = 5 * MINUTE
"""Input that keeps up with the clock pauses after every minute, so only a longer pause counts."""
_WEEKS_PER_TICK = 26
"""A live runner revises no more of a channel's weeks than this before it returns to the stream."""


class _Weeks(Struct):
    closed_ns: int = 0
    """Weeks that end by this time are closed. Only usable minutes and the clock move it forward."""
    usable_at_ns: int = 0
    fed_at_ns: int = 0
    unpublished: dict[int, int] = {}
    """For each week, this counts the minutes that changed since the week was last published."""
    weeks: set[int] = set()
    """These are the starts of the weeks that have had measured minutes."""
    bands: set[str] = set()
    left_out: list[Span] = []
    """The time that the operator's log leaves out."""


class Percentiles(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._progress = state.get("progress", _Weeks) or _Weeks()
        self._kept = Retention(key, state, context)
        self._changed_days: dict[int, Day] = {}
        self._min_coverage = context.settings.percentiles.min_coverage
        self._unsaved = False

    def handle(self, messages: Sequence[Message], now_ns: int) -> Results:
        self._unsaved, self._progress.fed_at_ns = True, now_ns
        progress, minutes, due = self._progress, [], set()
        for message in messages:
            if isinstance(message, MinuteLevels):
                minutes.append(message)
            elif isinstance(message, ImportedWeek) and not message.starts_a_week:
                raise InputError(f"an imported week of {self.key} does not start on a Monday at 00:00 UTC")
            elif isinstance(message, ImportedWeek | ImportedLevels):
                due.add(message.dated_ns)
            elif isinstance(message, PrunedWeek):
                progress.weeks.add(message.week_ns)
                progress.unpublished.setdefault(message.week_ns, 0)
            elif isinstance(message, RemovedMinutes):
                self._remove(message)
            elif isinstance(message, Event):
                self._follow_log()
        due |= self._add(minutes, now_ns)
        enough = _PUBLISH_MINUTES if self.context.live else WEEK // MINUTE
        due |= {week_ns for week_ns, count in progress.unpublished.items() if count >= enough}
        stored = [message for message in messages if type(message) is WeeklyLevels and message.is_measured]
        return [*self._publish(due), *self._recall(stored)]

    def tick(self, now_ns: int) -> Results:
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

    def finish(self, now_ns: int) -> Results:
        results = self._publish(set(self._progress.unpublished))
        self._drop_old(now_ns)
        return results

    def save(self) -> None:
        self._kept.save()
        if self._unsaved:
            self.state.put("progress", self._progress)
            for number, day in self._changed_days.items():
                self.state.put(f"day/{number}", day.saved())
            self._changed_days, self._unsaved = {}, False

    def _add(self, minutes: list[MinuteLevels], now_ns: int) -> set[int]:
        """Enter minutes in their days, and return the weeks that they close."""
        progress, days = self._progress, defaultdict(list)
        for minute in minutes:
            days[minute.time_ns // DAY].append(minute)
        for number, own in days.items():
            progress.weeks.add(week_ns := week_start(number * DAY))
            if changed := self._day_to_change(number).put(own):
                progress.unpublished[week_ns] = progress.unpublished.get(week_ns, 0) + changed
        if usable_ns := [minute.time_ns for minute in minutes if minute.quality in USABLE]:
            progress.usable_at_ns = now_ns
            return self._close_until(max(usable_ns) + MINUTE)
        return set()

    def _remove(self, removal: RemovedMinutes) -> None:
        """Clear the void minutes. If the newest went, the week of the newest that is left is open again."""
        progress = self._progress
        for week_ns in self._kept.remove(removal.start_ns, removal.end_ns):
            for number in days_of(week_ns):
                self._day_to_change(number).remove(removal, number * DAY)
        if removal.start_ns < progress.closed_ns and (newest_ns := self._usable_until()) <= removal.start_ns:
            self._revise([(newest_ns - 1, progress.closed_ns)])
            progress.closed_ns = newest_ns
        self._revise([(removal.start_ns, removal.end_ns)])

    def _usable_until(self) -> int:
        for week_ns in sorted(self._progress.weeks, reverse=True):
            for number, day in reversed([*zip(days_of(week_ns), self._days(week_ns), strict=True)]):
                if minutes := day.usable_until():
                    return number * DAY + minutes * MINUTE
        return 0

    def _follow_log(self) -> None:
        spans = coverage.left_out(self.rows.read(Event, self.key))
        self._revise(list(set(spans) ^ set(self._progress.left_out)))
        self._progress.left_out = spans

    def _recall(self, stored: list[WeeklyLevels]) -> list[WeeklyLevels]:
        """In a rebuild, the stored weeks tell which were closed by the clock, and how pruned ones stand."""
        closed_ns = max((week.week_ns + WEEK for week in stored if week.status != "provisional"), default=0)
        self._progress.unpublished |= dict.fromkeys(self._close_until(closed_ns), 0)
        pruned = {week.week_ns for week in self.rows.read(PrunedWeek, self.key)} if stored else ()
        self._progress.unpublished |= dict.fromkeys(pruned, 0)
        return [replace(week, revision=0) for week in stored if week.week_ns in pruned]

    def _revise(self, spans: Sequence[Span]) -> None:
        """Have the weeks that these spans touch published again."""
        published = {week.week_ns for week in self.rows.read(WeeklyLevels, self.key)} if spans else set()
        for week_ns in self._progress.weeks | published:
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

    def _day_to_change(self, number: int) -> Day:
        week_ns = week_start(number * DAY)
        if (stored := self._kept.use(week_ns)) is not None:
            self._changed_days |= self._days_from(stored, week_ns)
            # After a crash these minutes may be stored already, and yet not be in the stored week.
            self._progress.unpublished.setdefault(week_ns, 0)
        self._changed_days[number] = self._day(number)
        return self._changed_days[number]

    def _days(self, week_ns: int) -> list[Day]:
        if (stored := self._kept.stored(week_ns)) is not None:
            return list(self._days_from(stored, week_ns).values())
        return [self._day(number) for number in days_of(week_ns)]

    def _days_from(self, minutes: Sequence[MinuteLevels], week_ns: int) -> dict[int, Day]:
        """Take a week from the database, which also knows whether any of it has been pruned."""
        assert self.context.stored
        self.rows.put(self.context.stored(Stored(PrunedWeek.topic, only=(self.key, week_ns, week_ns + 1))))
        days = {number: Day() for number in days_of(week_ns)}
        for number, own in groupby(minutes, lambda minute: minute.time_ns // DAY):
            days[number].put(list(own))
        return days

    def _drop_old(self, now_ns: int) -> None:
        for week_ns in self._kept.drop_old(now_ns, busy=self._progress.unpublished):
            for number in days_of(week_ns):
                self._changed_days.pop(number, None)
                self.state.delete(f"day/{number}")

    def _publish(self, starts_ns: set[int]) -> list[Complete]:
        if not starts_ns:
            return []
        progress, span = self._progress, (min(starts_ns), max(starts_ns) + 1)
        weeks = {
            (week.week_ns, week.band): week
            for week_ns in sorted(starts_ns & progress.weeks)
            for week in self._measured(week_ns)
        }
        whole = [w for w in self.rows.read(ImportedWeek, self.key, *span) if w.week_ns in starts_ns]
        rows = [r for r in self.rows.read(ImportedLevels, self.key, *span) if r.time_ns in starts_ns]
        for slot, week in imported_weeks(whole, rows, progress.left_out, self._min_coverage).items():
            weeks[slot] = combine(weeks.get(slot), week)
        for week_ns in starts_ns:
            progress.unpublished.pop(week_ns, None)
        self._unsaved, ordered = True, [weeks[slot] for slot in sorted(weeks)]
        return [Complete(WeeklyLevels, self.key, ordered, *span, lambda week: week.week_ns in starts_ns)]

    def _measured(self, week_ns: int) -> list[WeeklyLevels]:
        progress, days = self._progress, self._days(week_ns)
        if (frozen := self._frozen(week_ns, days)) is not None:
            return frozen
        if not any(day.present().any() for day in days):
            return []
        is_open = week_ns + WEEK > progress.closed_ns
        weeks = measured_weeks(
            self.key, week_ns, days, progress.left_out, progress.bands, is_open, self._min_coverage
        )
        progress.bands |= {week.band for week in weeks}
        return weeks

    def _frozen(self, week_ns: int, days: list[Day]) -> list[WeeklyLevels] | None:
        """Return a week's percentiles as they stand, if it lacks minutes that were pruned."""
        for pruned in self.rows.read(PrunedWeek, self.key, week_ns, week_ns + 1):
            present = np.concatenate([day.present() for day in days]).reshape(-1, HOUR // MINUTE).sum(axis=1)
            if (present < pruned.still_needed(self.rows.read(RemovedMinutes, self.key))).any():
                if present.any():
                    message = "%s: the week of %s stays as it was, because its other minutes were pruned. "
                    log.warning(message + "Replay it whole, with --again", self.key, iso_date(week_ns))
                standing = self.rows.read(WeeklyLevels, self.key, week_ns, week_ns + 1)
                found = {week.band: week for week in (*pruned.weeks, *standing) if week.is_measured}
                return [replace(w, revision=0, imported_p10=None, imported_from="") for w in found.values()]
        return None

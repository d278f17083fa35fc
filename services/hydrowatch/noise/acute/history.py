"""Keeps a digest of a channel's latest minutes, and gives its rows of any time."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.service import Service
from hydrowatch.core.times import DAY, HOUR, WEEK, week_start
from hydrowatch.noise.acute.rows import Digest, Digester, Rows, imported_rows


class _Index(Struct):
    days: set[int] = set()
    """The numbers of the days that have had rows, counted from 1970."""
    measured: dict[int, bool] = {}
    """For each day that has had minutes, whether some of them are now only in the database."""
    hours: dict[int, int] = {}
    """For each hour that is held, the hour by the clock in which it last changed."""


class History:
    def __init__(self, channel: str, service: Service, digester: Digester) -> None:
        self.channel, self._service, self._digester = channel, service, digester
        self._index = service.state.get(f"index/{channel}", _Index) or _Index()
        self._unsaved: dict[int, dict[int, Digest]] = {}
        self._index_changed = False
        self._imported = lru_cache(1)(self._imported_week)
        self.read_log()

    @property
    def days(self) -> set[int]:
        return self._index.days

    def read_log(self) -> None:
        self.events = self._service.rows.read(Event, self.channel)
        self._removals = self._service.rows.read(RemovedMinutes, self.channel)

    def sensor_since(self, day: int) -> int:
        """Return the first whole day of the sensor that the channel has at the end of this day."""
        changes = (event.start_ns // DAY for event in self.events if event.kind == "new-sensor")
        return max((changed + 1 for changed in changes if changed <= day), default=0)

    def add(self, digests: Iterable[Digest], now_ns: int) -> tuple[int, int] | None:
        """Keep these minutes, and return the span that they change."""
        index, changed, hour, page = self._index, [], -1, {}
        for new in self._standing(digests):
            if new.time_ns // HOUR != hour:
                hour = new.time_ns // HOUR
                page = self._unsaved[hour] = self._hour(hour)
                if index.hours.get(hour) != now_ns // HOUR:
                    index.hours[hour], self._index_changed = now_ns // HOUR, True
                if (day := new.time_ns // DAY) not in index.measured:
                    changed += [day * DAY] * (day in index.days)  # Its imported rows give way.
                    index.measured[day] = False
                    index.days.add(day)
            if new.revision >= page.get(new.time_ns, new).revision:
                page[new.time_ns] = new
                changed.append(new.time_ns)
        return (min(changed), max(changed) + 1) if changed else None

    def add_week(self, week_ns: int) -> None:
        self._index.days.update(range(week_ns // DAY, (week_ns + WEEK) // DAY))
        self._index_changed = True
        self._imported.cache_clear()

    def rows(self, start_ns: int, end_ns: int) -> Rows | None:
        """Return the rows that start in a part of one day, if any count. Minutes outrank imported rows."""
        found: dict[int, Digest] = {}
        if self._index.measured.get(start_ns // DAY) and (stored := self._service.context.stored):
            minutes: Sequence[MinuteLevels] = stored(
                Stored(MinuteLevels.topic, only=(self.channel, start_ns, end_ns))
            )
            found = {one.time_ns: one for one in self._digester.digest(minutes)}
        for hour in self._index.hours.keys() & range(start_ns // HOUR, (end_ns - 1) // HOUR + 1):
            page = self._hour(hour)
            outdated = [at for at in page.keys() & found.keys() if page[at].revision < found[at].revision]
            found |= page | {at: found[at] for at in outdated}
        if digests := self._standing(found[at] for at in sorted(found) if start_ns <= at < end_ns):
            rows = self._digester.rows(digests)
        elif self._index.measured.get(start_ns // DAY) is not None and end_ns - start_ns < DAY:
            return None
        else:
            rows = self._imported(week_start(start_ns))
        wanted = (start_ns <= rows.starts_ns) & (rows.starts_ns < end_ns)
        for first_ns, last_ns in (event.left_out for event in self.events if event.left_out):
            wanted &= (rows.ends_ns <= first_ns) | (rows.starts_ns >= last_ns)
        return rows.where(wanted) if np.any(wanted) else None

    def evict(self, before_ns: int, unchanged_since_ns: int) -> bool:
        """Drop the hours of data before ``before_ns``, and tell whether the index needs saving.

        An hour stays if it has changed since ``unchanged_since_ns`` by the clock: it may not be stored yet.
        """
        hours = self._index.hours
        for hour in [
            h for h, at in hours.items() if h < before_ns // HOUR and at < unchanged_since_ns // HOUR
        ]:
            del hours[hour]
            self._unsaved.pop(hour, None)
            self._service.state.delete(f"hour/{self.channel}/{hour}")
            self._index.measured[hour // 24] = self._index_changed = True
        return self._index_changed

    def save(self) -> None:
        for hour, page in self._unsaved.items():
            self._service.state.put(f"hour/{self.channel}/{hour}", list(page.values()))
        if self._index_changed:
            self._service.state.put(f"index/{self.channel}", self._index)
        self._unsaved, self._index_changed = {}, False
        self._imported.cache_clear()

    def _hour(self, hour: int) -> dict[int, Digest]:
        if hour in self._unsaved or hour not in self._index.hours:
            return self._unsaved.get(hour, {})
        return {
            one.time_ns: one
            for one in self._service.state.get(f"hour/{self.channel}/{hour}", list[Digest]) or ()
        }

    def _standing(self, digests: Iterable[Digest]) -> list[Digest]:
        """Leave out the minutes that a removal has made void."""
        standing = list(digests)
        for removal in self._removals:
            span = range(removal.start_ns, removal.end_ns)
            standing = [
                one for one in standing if one.revision >= removal.revision or one.time_ns not in span
            ]
        return standing

    def _imported_week(self, week_ns: int) -> Rows:
        return imported_rows(self._service.rows.read(ImportedLevels, self.channel, week_ns, week_ns + WEEK))

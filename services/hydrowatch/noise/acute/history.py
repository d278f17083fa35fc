"""Keeps a digest of a channel's latest minutes, and gives its rows of any time."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.rows import Pages
from hydrowatch.core.service import Service
from hydrowatch.core.times import DAY, HOUR, WEEK, week_start
from hydrowatch.noise.acute.readings import Digest, Digester, Readings, imported_rows
from hydrowatch.noise.retention import Retention, days_of

_KEPT_DAYS = 2


class History:
    def __init__(self, channel: str, service: Service, digester: Digester) -> None:
        self.channel, self._service, self._digester, state = channel, service, digester, service.state
        self.days = state.get(f"days/{channel}", set[int]) or set()
        """The numbers of the days that have had rows, counted from 1970."""
        self.measured = Retention(channel, state, service.context, f"kept/{channel}", DAY, _KEPT_DAYS, ())
        self._hours = Pages[Digest](state, f"hour/{channel}", Digest, HOUR)
        self._saved_days = len(self.days)
        self._imported = lru_cache(1)(self._imported_week)
        self.read_log()

    def read_log(self) -> None:
        self._events = self._service.rows.read(Event, self.channel)
        self._removals = self._service.rows.read(RemovedMinutes, self.channel)

    def sensor_since(self, day: int) -> int:
        """Return the first whole day of the sensor that the channel has at the end of this day."""
        changes = (event.start_ns // DAY for event in self._events if event.kind == "new-sensor")
        return max((changed + 1 for changed in changes if changed <= day), default=0)

    def add(self, digests: Iterable[Digest]) -> list[int]:
        """Keep these minutes, and return the times at which the rows have changed."""
        changed = []
        for day, own in groupby(self._standing(digests), lambda one: one.time_ns // DAY):
            if day in self.days and day * DAY not in self.measured:  # Its imported rows give way.
                changed += [day * DAY]
            if stored := self.measured.use(day * DAY):
                self._keep(self._digester.digest(stored))
            self.days.add(day)
            changed += self._keep(own)
        return changed

    def add_week(self, week_ns: int) -> None:
        self.days.update(days_of(week_ns))
        self._imported.cache_clear()

    def rows(self, start_ns: int, end_ns: int) -> Readings | None:
        """Return the rows that start in a part of one day, if any count. Minutes outrank imported rows."""
        day_ns = start_ns // DAY * DAY
        if (stored := self.measured.stored(day_ns)) is not None:
            digests = self._digester.digest(stored)
        else:
            digests = [one for n in self._hours.numbers(start_ns, end_ns) for one in self._hours.get(n) or ()]
        if digests := self._standing(one for one in digests if start_ns <= one.time_ns < end_ns):
            rows = self._digester.rows(digests)
        elif day_ns in self.measured and end_ns - start_ns < DAY:
            return None
        else:
            rows = self._imported(week_start(start_ns))
        wanted = (start_ns <= rows.starts_ns) & (rows.starts_ns < end_ns)
        for first_ns, last_ns in (event.left_out for event in self._events if event.left_out):
            wanted &= (rows.ends_ns <= first_ns) | (rows.starts_ns >= last_ns)
        return rows.where(wanted) if wanted.any() else None

    def drop_old(self, now_ns: int) -> None:
        for day_ns in self.measured.drop_old(now_ns):
            for hour in range(day_ns // HOUR, (day_ns + DAY) // HOUR):
                self._hours.put(hour, [])

    def save(self) -> None:
        self.measured.save()
        if len(self.days) != self._saved_days:
            self._service.state.put(f"days/{self.channel}", self.days)
        self._saved_days = len(self.days)
        self._imported.cache_clear()

    def _keep(self, digests: Iterable[Digest]) -> list[int]:
        """Enter each minute unless a higher revision is known. Return the times of those entered."""
        entered = []
        for hour, own in groupby(digests, lambda one: one.time_ns // HOUR):
            page = {one.time_ns: one for one in self._hours.get(hour) or ()}
            for new in own:
                if new.revision >= page.get(new.time_ns, new).revision:
                    page[new.time_ns] = new
                    entered.append(new.time_ns)
            self._hours.put(hour, [page[at] for at in sorted(page)])
        return entered

    def _standing(self, digests: Iterable[Digest]) -> list[Digest]:
        """Leave out the minutes that a removal has made void."""
        standing = list(digests)
        for removal in self._removals:
            span = range(removal.start_ns, removal.end_ns)
            standing = [
                one for one in standing if one.revision >= removal.revision or one.time_ns not in span
            ]
        return standing

    def _imported_week(self, week_ns: int) -> Readings:
        return imported_rows(self._service.rows.read(ImportedLevels, self.channel, week_ns, week_ns + WEEK))

"""Decides for which weeks a service keeps state by the minute, so that its state does not grow for ever.

The state of an old week is dropped. If the week is needed again, it is rebuilt from the stored minutes.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct

from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.service import Context
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, WEEK

KEPT_WEEKS = 13
"""A channel's latest weeks stay, as withheld data may come two months late."""
_LIVE_IDLE_NS = DAY
"""A live service keeps an old week this long after its last use, so the recorder has stored its minutes."""
_MOST_DROPPED_LIVE = 26


class _Saved(Struct):
    idle_since_ns: dict[int, int] = {}
    """For each week in state, when it was first found old and unused, or else 0."""
    dropped: set[int] = set()


class KeptWeeks:
    def __init__(self, channel: str, state: State, context: Context) -> None:
        self._channel, self._state, self._context = channel, state, context
        self._saved = state.get("kept weeks", _Saved) or _Saved()
        self._unsaved = False

    def stored(self, week_ns: int) -> Sequence[MinuteLevels] | None:
        """Return the stored minutes of a week that was dropped, and None for any other week."""
        if week_ns not in self._saved.dropped:
            return None
        assert self._context.stored
        return self._context.stored(Stored.minutes(self._channel, week_ns, week_ns + WEEK))

    def use(self, week_ns: int) -> Sequence[MinuteLevels] | None:
        """Note that a week is in state. If it was dropped, return the minutes to rebuild it from."""
        minutes = self.stored(week_ns)
        if self._saved.idle_since_ns.get(week_ns) != 0:
            self._saved.idle_since_ns[week_ns], self._unsaved = 0, True
            self._saved.dropped.discard(week_ns)
        return minutes

    def remove(self, start_ns: int, end_ns: int) -> list[int]:
        """Forget the dropped weeks within a removed span. Return the other weeks that it touches."""
        saved, self._unsaved = self._saved, True
        saved.dropped -= {week_ns for week_ns in saved.dropped if start_ns <= week_ns <= end_ns - WEEK}
        return sorted(at for at in {*saved.idle_since_ns, *saved.dropped} if start_ns - WEEK < at < end_ns)

    def drop_old(self, now_ns: int, busy: Collection[int] = ()) -> list[int]:
        """Return the weeks whose state the service must now delete."""
        idle_since_ns, live = self._saved.idle_since_ns, self._context.live
        if not self._context.stored:
            return []
        newest_ns = max([week_ns for week_ns in idle_since_ns if week_ns <= now_ns], default=0)
        old = [week for week in idle_since_ns if week <= newest_ns - KEPT_WEEKS * WEEK and week not in busy]
        for week_ns in (week_ns for week_ns in old if not idle_since_ns[week_ns]):
            idle_since_ns[week_ns], self._unsaved = now_ns, True
        if live:
            old = [week for week in old if now_ns - idle_since_ns[week] >= _LIVE_IDLE_NS][:_MOST_DROPPED_LIVE]
        for week_ns in old:
            del idle_since_ns[week_ns]
            self._saved.dropped.add(week_ns)
            self._unsaved = True
        return old

    def save(self) -> None:
        if self._unsaved:
            self._state.put("kept weeks", self._saved)
            self._unsaved = False


def days_of(week_ns: int) -> range:
    """Return the numbers of a week's days, counted from 1970."""
    return range(week_ns // DAY, (week_ns + WEEK) // DAY)

"""Decides for which weeks or days a service keeps state by the minute, so that it does not grow for ever.

The state of an old period is dropped. If the period is needed again, it is rebuilt from the stored minutes.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec import Struct

from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.service import Context
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, WEEK

KEPT_WEEKS = 13
"""A channel's latest weeks stay, as withheld data may come two months late."""
_LIVE_IDLE_NS = DAY
"""A live service keeps an old period this long after its last use, so the recorder has stored its minutes."""
_MOST_DROPPED_LIVE = 26


class _Periods(Struct):
    idle_since_ns: dict[int, int] = {}
    """For the start of each period in state, when it was first found old and unused, or else 0."""
    dropped: set[int] = set()


@dataclass
class Retention:
    """Periods are named by their start. The latest ``count`` of them always stay."""

    channel: str
    state: State
    context: Context
    name: str = "kept weeks"
    length_ns: int = WEEK
    count: int = KEPT_WEEKS
    unread: tuple[str, ...] = ("spectrum",)
    """The fields of the stored minutes that the service does not need."""

    def __post_init__(self) -> None:
        self._saved, self._unsaved = self.state.get(self.name, _Periods) or _Periods(), False

    def __contains__(self, start_ns: int) -> bool:
        return start_ns in self._saved.idle_since_ns or start_ns in self._saved.dropped

    def stored(self, start_ns: int) -> Sequence[MinuteLevels] | None:
        """Return the stored minutes of a period that was dropped, and None for any other."""
        if start_ns not in self._saved.dropped:
            return None
        assert self.context.stored
        only = self.channel, start_ns, start_ns + self.length_ns
        return self.context.stored(Stored(MinuteLevels.topic, without=self.unread, only=only))

    def use(self, start_ns: int) -> Sequence[MinuteLevels] | None:
        """Note that a period is in state. If it was dropped, return the minutes to rebuild it from."""
        minutes = self.stored(start_ns)
        if self._saved.idle_since_ns.get(start_ns) != 0:
            self._saved.idle_since_ns[start_ns], self._unsaved = 0, True
            self._saved.dropped.discard(start_ns)
        return minutes

    def remove(self, start_ns: int, end_ns: int) -> list[int]:
        """Forget the dropped periods within a removed span. Return the other periods that it touches."""
        saved, length_ns, self._unsaved = self._saved, self.length_ns, True
        saved.dropped -= {at for at in saved.dropped if start_ns <= at <= end_ns - length_ns}
        known = {*saved.idle_since_ns, *saved.dropped}
        return sorted(at for at in known if start_ns - length_ns < at < end_ns)

    def drop_old(self, now_ns: int, busy: Collection[int] = ()) -> list[int]:
        """Return the periods whose state the service must now delete."""
        if not self.context.stored:
            return []
        idle_since_ns = self._saved.idle_since_ns
        newest_ns = max([at for at in idle_since_ns if at <= now_ns], default=0)
        old = [at for at in idle_since_ns if at <= newest_ns - self.count * self.length_ns and at not in busy]
        for at in (at for at in old if not idle_since_ns[at]):
            idle_since_ns[at], self._unsaved = now_ns, True
        if self.context.live:
            old = [at for at in old if now_ns - idle_since_ns[at] >= _LIVE_IDLE_NS][:_MOST_DROPPED_LIVE]
        for at in old:
            del idle_since_ns[at]
            self._saved.dropped.add(at)
            self._unsaved = True
        return old

    def save(self) -> None:
        if self._unsaved:
            self.state.put(self.name, self._saved)
            self._unsaved = False


def days_of(week_ns: int) -> range:
    """Return the numbers of a week's days, counted from 1970."""
    return range(week_ns // DAY, (week_ns + WEEK) // DAY)

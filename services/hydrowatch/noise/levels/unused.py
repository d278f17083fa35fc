"""The minutes that only a replay can still improve, because a part of their records is no longer held."""

from collections.abc import Iterable

from hydrowatch.core.messages.stream import Unused
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, MINUTE


class UnusedMinutes:
    def __init__(self, state: State) -> None:
        self._state = state
        saved = state.get("unused", dict[int, bytes]) or {}
        self._days = {day: int.from_bytes(bits) for day, bits in saved.items()}
        """For each day, a bit for each minute."""
        self._changed = False

    def __contains__(self, minute_ns: int) -> bool:
        return bool(self._days.get(minute_ns // DAY, 0) >> minute_ns % DAY // MINUTE & 1)

    def add(self, minutes_ns: Iterable[int]) -> None:
        self._flip(minute_ns for minute_ns in minutes_ns if minute_ns not in self)

    def remove(self, minutes_ns: Iterable[int]) -> None:
        if self._days:
            self._flip(minute_ns for minute_ns in minutes_ns if minute_ns in self)

    def _flip(self, minutes_ns: Iterable[int]) -> None:
        for minute_ns in minutes_ns:
            day, into_ns = divmod(minute_ns, DAY)
            if bits := self._days.pop(day, 0) ^ 1 << into_ns // MINUTE:
                self._days[day] = bits
            self._changed = True

    def summary(self) -> Unused | None:
        if not self._days:
            return None
        first, last = min(self._days), max(self._days)
        lowest_bit = self._days[first] & -self._days[first]
        return Unused(
            minutes=sum(bits.bit_count() for bits in self._days.values()),
            start_ns=first * DAY + (lowest_bit.bit_length() - 1) * MINUTE,
            end_ns=last * DAY + self._days[last].bit_length() * MINUTE,
        )

    def save(self) -> None:
        if self._changed:
            size = DAY // MINUTE // 8
            self._state.put("unused", {day: bits.to_bytes(size) for day, bits in self._days.items()})
            self._changed = False

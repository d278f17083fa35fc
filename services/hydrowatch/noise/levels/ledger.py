"""What the levels service remembers of past minutes, so that late and repeated records come out right."""

import zlib
from array import array

from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.service import State
from hydrowatch.core.times import DAY, MINUTE

_COVERAGE, _WHOLE, _PUBLISHED, _METHOD_SHIFT = 0x3FF, 0x400, 0x800, 12
_SCREENING = 2
"""Thousandths of coverage that more data may cost, by showing a few samples to be flat."""


class Ledger:
    """For each published minute: its coverage, if all its records were there, and how it was computed."""

    def __init__(self, state: State, settings: str, min_coverage: float) -> None:
        self._state, self._min_coverage = state, round(1000 * min_coverage)
        self._settings = zlib.crc32(settings.encode())
        self._days: dict[int, array[int]] = {}

    def admit(self, minute: MinuteLevels, whole: bool) -> bool:
        """Enter a result unless it is poorer than the one that stands."""
        day, slot = self._slot(minute.time_ns)
        coverage, standing = round(1000 * minute.coverage), day[slot] & _COVERAGE
        method = self._method(minute)
        if method != day[slot] >> _METHOD_SHIFT:
            standing = min(standing, self._min_coverage)
        elif day[slot] & _WHOLE and not whole:
            return False
        if coverage < standing - _SCREENING:
            return False
        day[slot] = method << _METHOD_SHIFT | _PUBLISHED | _WHOLE * whole | coverage
        return True

    def __contains__(self, time_ns: int) -> bool:
        day, slot = self._slot(time_ns)
        return bool(day[slot] & _PUBLISHED)

    def settled(self, minute: MinuteLevels) -> bool:
        """Whether the minute stands whole, computed as this result was."""
        day, slot = self._slot(minute.time_ns)
        return bool(day[slot] & _WHOLE) and day[slot] >> _METHOD_SHIFT == self._method(minute)

    def save(self) -> None:
        for day, entries in self._days.items():
            self._state.put(f"ledger/{day}", zlib.compress(entries, 1))
        self._days.clear()

    def _method(self, minute: MinuteLevels) -> int:
        return zlib.crc32(minute.calibration.encode(), self._settings)

    def _slot(self, time_ns: int) -> tuple["array[int]", int]:
        day, into_ns = divmod(time_ns, DAY)
        if day not in self._days:
            saved = self._state.get(f"ledger/{day}", bytes)
            self._days[day] = array("q", zlib.decompress(saved) if saved else bytes(8 * DAY // MINUTE))
        return self._days[day], into_ns // MINUTE


class Shelf:
    """Records of published minutes that more data, or a response, may yet improve."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._index = state.get("shelf", dict[int, tuple[int, bool]]) or {}
        self._changed = False

    def __contains__(self, minute_ns: int) -> bool:
        return minute_ns in self._index

    def uncalibrated(self) -> list[int]:
        return sorted(minute_ns for minute_ns, (_, waits) in self._index.items() if waits)

    def read(self, minute_ns: int) -> bytes:
        return self._state.get(f"shelf/{minute_ns}", bytes) or b""

    def put(self, minute_ns: int, data: bytes, uncalibrated: bool) -> None:
        self._state.put(f"shelf/{minute_ns}", data)
        self._index.pop(minute_ns, None)
        self._index[minute_ns], self._changed = (len(data), uncalibrated), True

    def drop(self, minute_ns: int) -> None:
        if self._index.pop(minute_ns, None):
            self._state.delete(f"shelf/{minute_ns}")
            self._changed = True

    def trim(self, limit_bytes: float) -> int:
        """Drop what has lain longest, uncalibrated minutes last. Returns how many of those went."""
        excess, lost = sum(size for size, _ in self._index.values()) - limit_bytes, 0
        for minute_ns, (size, waits) in (
            sorted(self._index.items(), key=lambda item: item[1][1]) if excess > 0 else []
        ):
            if excess <= 0:
                break
            self.drop(minute_ns)
            excess, lost = excess - size, lost + waits
        return lost

    def save(self) -> None:
        if self._changed:
            self._state.put("shelf", self._index)
            self._changed = False

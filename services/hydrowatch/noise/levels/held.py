"""The records of published minutes that more data, or a response, may yet improve."""

from enum import IntEnum

from hydrowatch.core.state import State
from hydrowatch.waveform.copies import Beginnings

MOST_WANTING = 50_000
_NEARLY_WHOLE_SHARE = 0.25


class Worth(IntEnum):
    """What a minute stands to gain. When space runs out, the least goes first."""

    NEARLY_WHOLE = -1
    PARTIAL = 0
    UNCALIBRATED = 1
    WANTING = 2
    """It is unusable for want of data. These are limited by their number, and not by their size."""


class HeldRecords:
    def __init__(self, state: State) -> None:
        self._state = state
        self._index = state.get("shelf", dict[int, tuple[int, int | bool]]) or {}
        """Each minute's size and worth, the one held longest first."""
        self._changed = False

    def __contains__(self, minute_ns: int) -> bool:
        return minute_ns in self._index

    def uncalibrated(self) -> list[int]:
        return [minute_ns for minute_ns, (_, worth) in self._index.items() if worth == Worth.UNCALIBRATED]

    def read(self, minute_ns: int) -> tuple[bytes, Beginnings]:
        data = self._state.get(f"shelf/{minute_ns}", bytes) or b""
        return data, self._state.get(f"began/{minute_ns}", Beginnings) or {}

    def put(self, minute_ns: int, data: bytes, began_ns: Beginnings, worth: Worth) -> None:
        self._state.put(f"shelf/{minute_ns}", data)
        self._state.put(f"began/{minute_ns}", began_ns)
        self._index.pop(minute_ns, None)
        self._index[minute_ns], self._changed = (len(data), int(worth)), True

    def drop(self, minute_ns: int) -> None:
        if self._index.pop(minute_ns, None):
            self._state.delete(f"shelf/{minute_ns}")
            self._state.delete(f"began/{minute_ns}")
            self._changed = True

    def drop_between(self, start_ns: int, end_ns: int) -> None:
        for minute_ns in [minute_ns for minute_ns in self._index if start_ns <= minute_ns < end_ns]:
            self.drop(minute_ns)

    def trim(self, limit_bytes: float) -> list[int]:
        """Drop what is worth least and has been held longest. Returns the uncalibrated minutes that went."""
        sizes: dict[int, dict[int, int]] = {worth: {} for worth in Worth}
        for minute_ns, (size, worth) in self._index.items():
            sizes[worth][minute_ns] = size
        for minute_ns in list(sizes[Worth.WANTING])[:-MOST_WANTING]:
            self.drop(minute_ns)
        room = limit_bytes
        for worth in (Worth.UNCALIBRATED, Worth.PARTIAL, Worth.NEARLY_WHOLE):
            room = min(room, _NEARLY_WHOLE_SHARE * limit_bytes) if worth == Worth.NEARLY_WHOLE else room
            for minute_ns, size in reversed(sizes[worth].items()):
                if (room := room - size) < 0:
                    self.drop(minute_ns)
        return [minute_ns for minute_ns in sizes[Worth.UNCALIBRATED] if minute_ns not in self._index]

    def save(self) -> None:
        if self._changed:
            self._state.put("shelf", self._index)
            self._changed = False

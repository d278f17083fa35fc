"""The records of published minutes that more data, or a response, may yet improve."""

from hydrowatch.core.service import State
from hydrowatch.waveform.copies import Beginnings


class HeldRecords:
    def __init__(self, state: State) -> None:
        self._state = state
        self._index = state.get("shelf", dict[int, tuple[int, bool]]) or {}
        self._changed = False

    def __contains__(self, minute_ns: int) -> bool:
        return minute_ns in self._index

    def uncalibrated(self) -> list[int]:
        return [minute_ns for minute_ns, (_, waits) in self._index.items() if waits]

    def read(self, minute_ns: int) -> tuple[bytes, Beginnings]:
        data = self._state.get(f"shelf/{minute_ns}", bytes) or b""
        return data, self._state.get(f"began/{minute_ns}", Beginnings) or {}

    def put(self, minute_ns: int, data: bytes, began_ns: Beginnings, uncalibrated: bool) -> None:
        self._state.put(f"shelf/{minute_ns}", data)
        self._state.put(f"began/{minute_ns}", began_ns)
        self._index.pop(minute_ns, None)
        self._index[minute_ns], self._changed = (len(data), uncalibrated), True

    def drop(self, minute_ns: int) -> None:
        if self._index.pop(minute_ns, None):
            self._state.delete(f"shelf/{minute_ns}")
            self._state.delete(f"began/{minute_ns}")
            self._changed = True

    def trim(self, limit_bytes: float) -> int:
        """Drop what has been held longest, uncalibrated minutes last. Returns how many of those went."""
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

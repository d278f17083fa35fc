"""A service notes here which blocks of time it still has to process, and when old ones may be deleted."""

from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, SECOND

BLOCKS_A_DAY = DAY // BLOCK


class BlockBacklog:
    """A block is overdue ``wait_s`` after its last message, and a day expires ``keep_days`` after its last
    message. Both are measured on the runner's clock, so an old archive is treated like live data.
    """

    def __init__(self, state: State, wait_s: float, keep_days: float) -> None:
        self._state, self._wait_ns, self._keep_ns = state, wait_s * SECOND, keep_days * DAY
        self.waiting = state.get("waiting", dict[int, int]) or {}
        self._days = state.get("days", dict[int, int]) or {}
        self._saved = dict(self.waiting), dict(self._days)

    def touch(self, block: int, now_ns: int) -> None:
        self.waiting[block] = self._days[block // BLOCKS_A_DAY] = now_ns

    def overdue(self, now_ns: int) -> list[int]:
        return sorted(block for block, last_ns in self.waiting.items() if now_ns - last_ns >= self._wait_ns)

    def expire(self, now_ns: int) -> range:
        """Forget one expired day and return its blocks. The range is empty if no day has expired."""
        for day, last_ns in self._days.items():
            if now_ns - last_ns > self._keep_ns:
                del self._days[day]
                return range(day * BLOCKS_A_DAY, (day + 1) * BLOCKS_A_DAY)
        return range(0)

    def save(self) -> None:
        if self._saved != (self.waiting, self._days):
            self._state.put("waiting", self.waiting)
            self._state.put("days", self._days)
            self._saved = dict(self.waiting), dict(self._days)

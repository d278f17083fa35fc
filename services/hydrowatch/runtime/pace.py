"""When a live runner ticks and checkpoints."""

import time
from collections.abc import Sequence

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert

TURN_S = 0.05
"""Without a backlog, input gathers for this long, as a batch costs little more than one message."""

_MOST_SETTLE_S = 30
_MOST_UNSAVED_BYTES = 64 << 20


class Pace:
    def __init__(self, settings: Settings, *, resumed: bool) -> None:
        self._settle_s = min(_MOST_SETTLE_S, settings.levels.wait_s, settings.levels.silence_s)
        self._checkpoint_s, self._break_s = settings.kafka.checkpoint_s, max(5, settings.kafka.session_s)
        self._saved_at = time.monotonic()
        self._tick_at = self._saved_at + self._settle_s * resumed
        self._seen_at = time.time()
        self._unsaved_bytes = 0

    def tick_due(self, caught_up: bool) -> bool:
        """Return whether to tick now. Services take a tick to mean that no more input has come.

        Ticks therefore pause during a backlog, and after a restart, an outage or a freeze, when the feeders
        need time to catch up. Those are seen on the wall clock, because services get that clock, and it can
        jump.
        """
        now, wall = time.monotonic(), time.time()
        if wall - self._seen_at > self._break_s:
            self._tick_at = now + self._settle_s
        self._seen_at = wall
        if due := caught_up and now >= self._tick_at:
            self._tick_at = now + 0.9
        return due

    def took(self, size_bytes: int) -> None:
        self._unsaved_bytes += size_bytes

    def unsaved_s(self) -> float:
        return time.monotonic() - self._saved_at

    def checkpoint_due(self) -> bool:
        return self.unsaved_s() >= self._checkpoint_s or self._unsaved_bytes > _MOST_UNSAVED_BYTES

    def saved(self) -> None:
        self._saved_at, self._unsaved_bytes = time.monotonic(), 0


def alerts_in(results: Sequence[Message]) -> list[Message]:
    """Return the alerts, which are published only after the checkpoint that holds them.

    Whether an alert is raised can depend on the clock, and a successor that never raised it would never clear
    it.
    """
    return [result for result in results if isinstance(result, Alert)]

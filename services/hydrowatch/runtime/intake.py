"""Live sources on their own threads, with their input held until a checkpoint covers it."""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from threading import Condition, Event, Thread

from hydrowatch.core.messages import Message
from hydrowatch.runtime.pace import TURN_S
from hydrowatch.sources.contract import Batch, Source

_MOST_WAITING_BYTES = 8 << 20
_MOST_UNSAVED_BYTES = 32 << 20


class Intake:
    """A source waits while too much is untaken, so memory is bounded whatever its backlog."""

    def __init__(self, sources: Iterable[Source], positions: Mapping[str, bytes]) -> None:
        self._waiting: deque[Batch] = deque()
        self._unsaved: list[Batch] = []
        self._waiting_bytes = self._unsaved_bytes = 0
        self._known, self._novel = set(positions), False
        self._room, self._stop = Condition(), Event()
        self._failure: Exception | None = None
        self._taken_at = 0.0
        self.backlog = False
        """Whether the last ``take`` found the sources held up."""
        for source in sources:
            Thread(target=self._pump, args=(source, positions), name=source.name, daemon=True).start()

    def take(self) -> list[Message]:
        """What has come, after giving it a moment to gather."""
        if not self.backlog:
            time.sleep(max(0, self._taken_at + TURN_S - time.monotonic()))
        self._taken_at = time.monotonic()
        if self._failure:
            raise self._failure
        with self._room:
            batches, self._waiting = self._waiting, deque()
            self.backlog = self._waiting_bytes >= _MOST_WAITING_BYTES // 2
            self._unsaved_bytes += self._waiting_bytes
            self._waiting_bytes = 0
            self._room.notify_all()
        self._unsaved += batches
        self._novel |= any(not self._known.issuperset(batch.positions) for batch in batches)
        return [message for batch in batches for message in batch.messages]

    @property
    def pressing(self) -> bool:
        """A checkpoint should not wait: much is held, or a stream has no saved position yet."""
        return self._novel or self._unsaved_bytes > _MOST_UNSAVED_BYTES

    def positions(self) -> dict[str, bytes | None]:
        """Those that cover everything taken."""
        return {name: at for batch in self._unsaved for name, at in batch.positions.items()}

    def saved(self) -> None:
        for name, at in self.positions().items():
            self._known.discard(name) if at is None else self._known.add(name)
        self._unsaved, self._unsaved_bytes, self._novel = [], 0, False

    def rewind(self) -> None:
        """Give out again all that no checkpoint covers."""
        with self._room:
            self._waiting.extendleft(reversed(self._unsaved))
            self._waiting_bytes += self._unsaved_bytes
        self._unsaved, self._unsaved_bytes = [], 0

    def close(self) -> None:
        self._stop.set()
        with self._room:
            self._room.notify_all()

    def _pump(self, source: Source, positions: Mapping[str, bytes]) -> None:
        try:
            for batch in source.batches(positions, self._stop):
                with self._room:
                    self._room.wait_for(self._may_add)
                    if self._stop.is_set():
                        return
                    self._waiting.append(batch)
                    self._waiting_bytes += batch.size_bytes
        except Exception as error:
            self._failure = error

    def _may_add(self) -> bool:
        return self._stop.is_set() or self._waiting_bytes < _MOST_WAITING_BYTES

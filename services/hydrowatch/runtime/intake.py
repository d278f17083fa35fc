"""Live sources on their own threads, with their input held until a checkpoint covers it."""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from threading import Condition, Event, Thread

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.runtime.pace import TURN_S
from hydrowatch.sources.contract import Batch, Source

_MOST_WAITING_BYTES = 8 << 20
_MOST_UNSAVED_BYTES = 32 << 20


def sources(settings: Settings) -> list[Source]:
    """Return the live sources that the settings name."""
    from hydrowatch.runtime.recordings import stored_recordings
    from hydrowatch.sources.seedlink import SeedLinkSource
    from hydrowatch.sources.watch import WatchedFolder

    ingest, stored = settings.ingest, partial(stored_recordings, settings)
    chosen: list[Source] = [SeedLinkSource(address, ingest) for address in ingest.seedlink]
    chosen += [WatchedFolder(Path(folder), settings, stored) for folder in ingest.watch]
    if not chosen:
        raise InputError("name a source: --seedlink HOST:PORT or --watch DIR")
    return list({source.name: source for source in chosen}.values())


class Intake:
    """Gathers input from the sources. A source waits while too much is untaken, so memory is bounded."""

    def __init__(self, sources: Iterable[Source], positions: Mapping[str, bytes]) -> None:
        self._waiting: deque[Batch] = deque()
        self._unsaved: list[Batch] = []
        self._waiting_bytes = self._unsaved_bytes = 0
        self._known, self._new_stream = set(positions), False
        self._room, self._stop = Condition(), Event()
        self._failure: Exception | None = None
        self._taken_at = 0.0
        self.backlog = False
        """Whether the last ``take`` found the sources held up."""
        self._sources = list(sources)
        for source in self._sources:
            Thread(target=self._pump, args=(source, positions), name=source.name, daemon=True).start()

    def take(self) -> list[Message]:
        """Return the input that has arrived, after a short wait unless there is a backlog."""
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
        self._new_stream |= any(not self._known.issuperset(batch.positions) for batch in batches)
        return [message for batch in batches for message in batch.messages]

    @property
    def checkpoint_urgent(self) -> bool:
        """Whether a checkpoint is needed now, because much is held or a stream has no saved position yet."""
        return self._new_stream or self._unsaved_bytes > _MOST_UNSAVED_BYTES

    @property
    def problem(self) -> str | None:
        """Why some of the sources can give nothing, if any cannot."""
        return "; ".join(source.problem for source in self._sources if source.problem) or None

    def lag(self) -> int:
        """Count the messages that wait here and, if the runner holds the sources up, in them."""
        with self._room:
            waiting = sum(len(batch.messages) for batch in self._waiting)
            held_up = self.backlog or not self._may_add()
        return waiting + (sum(source.unread() for source in self._sources) if held_up else 0)

    def positions(self) -> dict[str, bytes | None]:
        """Return the source positions that cover all input taken since the last checkpoint."""
        return {name: at for batch in self._unsaved for name, at in batch.positions.items()}

    def saved(self) -> None:
        for name, at in self.positions().items():
            self._known.discard(name) if at is None else self._known.add(name)
        self._unsaved, self._unsaved_bytes, self._new_stream = [], 0, False

    def rewind(self) -> None:
        """Make ``take`` return again all input that no checkpoint covers."""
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

"""State on the bus: a log of checkpoints, in which the order of records decides who may write.

A worker appends a claim, whose offset becomes its epoch, and then reads the log. A checkpoint
counts if it is whole and no later claim lies before its end. So once a claim is written, nothing
that an earlier worker adds can count, however long it slept and whatever it believes.

The broker's compaction knows nothing of this, and would let such a worker's value replace the good
one. So the writer compacts: it copies its oldest values into new checkpoints, and deletes the log
up to the oldest that is still needed. Any successor starts from that checkpoint or a later one.
"""

import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import msgspec
from kafka import TopicPartition, errors

from hydrowatch.core.errors import InputError, StoreError
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.checkpoints import StatePart
from hydrowatch.core.state import Changes
from hydrowatch.runtime.kafka.client import TIMEOUT_S, Bus, BusError
from hydrowatch.runtime.kafka.publisher import Publisher

log = logging.getLogger(__name__)

PART_BYTES = 600_000
SLACK_BYTES = 4 << 20
"""The log may hold twice the state, and this much more."""
RECLAIM_S = 3
"""A fenced worker waits this long, so that its group can tell it whether it still has the partition."""

LogEntry = tuple[str, str, bytes | None]


class FencedError(BusError):
    """Another worker has claimed the partition."""


class CheckpointLog:
    """Claims one partition of a state topic, and reads and writes its checkpoints.

    Values are read from a temporary copy on disk, which vanishes with the process.
    """

    def __init__(self, bus: Bus, partition: TopicPartition, beat: Callable[[], None] = lambda: None) -> None:
        self._bus, self._partition, self._beat = bus, partition, beat
        self._publisher, self._writer = Publisher(bus), uuid4().hex
        self._checkpoints: deque[tuple[int, int]] = deque()  # offset and size of those in the log
        self._log_bytes = self._state_bytes = 0
        self._file = sqlite3.connect("")
        with self._cache() as cache:
            cache.executescript(
                "PRAGMA journal_mode=OFF;"
                "CREATE TABLE state (key TEXT, name TEXT, at INTEGER, value BLOB, PRIMARY KEY (key, name));"
                "CREATE INDEX age ON state (at);"
            )
        (self._epoch,) = self._append([StatePart(writer=self._writer)])
        self._next = self._epoch + 1
        self._restore()
        self.verify()

    def close(self) -> None:
        self._file.close()

    def keys(self) -> list[str]:
        with self._cache() as cache:
            return [key for (key,) in cache.execute("SELECT DISTINCT key FROM state")]

    def names(self, key: str) -> list[str]:
        with self._cache() as cache:
            return [name for (name,) in cache.execute("SELECT name FROM state WHERE key = ?", (key,))]

    def read(self, key: str, name: str) -> bytes | None:
        with self._cache() as cache:
            row = cache.execute("SELECT value FROM state WHERE key = ? AND name = ?", (key, name)).fetchone()
        return row[0] if row else None

    def values(self, key: str) -> dict[str, bytes]:
        with self._cache() as cache:
            return dict(cache.execute("SELECT name, value FROM state WHERE key = ?", (key,)))

    def commit(self, changes: Changes) -> None:
        """Save all of the changes or none. Once this returns, every successor starts from them."""
        entries = [(key, name, value) for (key, name), value in changes.items()]
        entries += self._oldest(changes)
        data = msgspec.msgpack.encode(entries)
        pieces = [data[at : at + PART_BYTES] for at in range(0, len(data), PART_BYTES)]
        offsets = self._append(
            [
                StatePart(writer=self._writer, epoch=self._epoch, part=i, parts=len(pieces), data=piece)
                for i, piece in enumerate(pieces)
            ]
        )
        if offsets[0] < self._next:
            raise BusError(f"the broker has lost the latest checkpoints of {self._partition.topic}")
        if offsets[-1] != self._next + len(pieces) - 1:
            self._check_until(offsets[-1])
        self._next = offsets[-1] + 1
        self._apply(entries, offsets[0], len(data))
        self._trim()

    def clear(self, but: str) -> None:
        """Delete the values of all keys but one."""
        with self._cache() as cache:
            slots = cache.execute("SELECT key, name FROM state WHERE key != ?", (but,)).fetchall()
        self.commit(dict.fromkeys(slots))

    def verify(self, end: int | None = None) -> None:
        """Raise ``FencedError`` if the partition, which ends at ``end``, has been claimed since."""
        if end is None:
            end = self._bus.ends([self._partition])[self._partition]
        if end > self._next:
            self._check_until(end)
            self._next = end

    def _append(self, parts: list[StatePart]) -> list[int]:
        futures = [self._publisher.send_to(self._partition, part) for part in parts]
        self._publisher.flush()
        return [future.get().offset for future in futures]

    def _check_until(self, end: int) -> None:
        if self._start() > self._next or any(part.epoch is None for _, part in self._parts(self._next, end)):
            raise FencedError(f"another worker has taken over {'-'.join(map(str, self._partition))}")

    def _restore(self) -> None:
        """A checkpoint counts if its writer made the latest claim, which may have been trimmed off the log.

        One that was on its way when the broker lost its data has no claim, and does not count.
        """
        start, claimant, epoch, first, pieces = self._start(), "", 0, 0, list[bytes]()
        for offset, part in self._parts(start, self._epoch):
            if part.epoch is None:
                claimant = part.writer
            elif part.writer == claimant if claimant else epoch <= part.epoch < start:
                epoch = part.epoch
                if not part.part:
                    first, pieces = offset, []
                pieces.append(part.data)
                if len(pieces) == part.parts == part.part + 1:
                    data = b"".join(pieces)
                    try:
                        self._apply(msgspec.msgpack.decode(data, type=list[LogEntry]), first, len(data))
                    except msgspec.DecodeError as error:
                        place = f"{self._partition.topic}-{self._partition.partition}@{first}"
                        raise InputError(f"the checkpoint at {place} is damaged: {error}") from None

    def _start(self) -> int:
        return self._bus.starts([self._partition])[self._partition]

    def _parts(self, start: int, end: int) -> Iterator[tuple[int, StatePart]]:
        reader = self._bus.reader
        reader.assign([self._partition])
        reader.seek(self._partition, start)
        while start < end:
            self._beat()
            if not (records := reader.poll(timeout_ms=1000 * TIMEOUT_S).get(self._partition)):
                raise errors.KafkaTimeoutError(f"cannot read {self._partition.topic}")
            for record in records:
                if record.offset < end:
                    with suppress(InputError):  # not one of ours
                        yield record.offset, wire.decode(StatePart, record.value)
            start = records[-1].offset + 1

    def _apply(self, entries: list[LogEntry], offset: int, size: int) -> None:
        with self._cache() as cache, cache:
            kept = [(key, name, offset, value) for key, name, value in entries if value is not None]
            cache.executemany("INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?)", kept)
            gone = [(key, name) for key, name, value in entries if value is None]
            cache.executemany("DELETE FROM state WHERE key = ? AND name = ?", gone)
        self._checkpoints.append((offset, size))
        self._log_bytes += size

    def _oldest(self, changes: Changes) -> list[LogEntry]:
        """Return the oldest values, to be copied into this checkpoint if the log has grown too long.

        They are a little larger than the changes, so the log shrinks and no checkpoint becomes huge.
        """
        entries: list[LogEntry] = []
        with self._cache() as cache:
            if self._too_long():
                query = "SELECT total(length(key) + length(name) + length(value) + 10) FROM state"
                (self._state_bytes,) = cache.execute(query).fetchone()
            if self._too_long():
                room = SLACK_BYTES + sum(len(value or b"") for value in changes.values())
                for key, name, value in cache.execute("SELECT key, name, value FROM state ORDER BY at"):
                    if room <= 0:
                        break
                    if (key, name) not in changes:
                        entries.append((key, name, value))
                        room -= len(value)
        return entries

    def _too_long(self) -> bool:
        return self._log_bytes > 2 * self._state_bytes + SLACK_BYTES

    def _trim(self) -> None:
        if not self._too_long():
            return
        with self._cache() as cache:
            (oldest,) = cache.execute("SELECT min(at) FROM state").fetchone()
        while len(self._checkpoints) > 1 and (oldest is None or self._checkpoints[0][0] < oldest):
            self._log_bytes -= self._checkpoints.popleft()[1]
        try:
            self._bus.admin.delete_records({self._partition: self._checkpoints[0][0]})
        except errors.BrokerResponseError as error:
            log.warning("cannot trim %s, which keeps growing: %s", self._partition.topic, error)

    @contextmanager
    def _cache(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._file
        except sqlite3.OperationalError as error:
            raise StoreError(f"the cache of saved state in the temporary folder: {error}") from None

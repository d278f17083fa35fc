"""Follows one file as it grows, and notices when what was read of it has changed."""

import logging
import os
import time
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.sources import files, split
from hydrowatch.waveform import records

log = logging.getLogger(__name__)

CHUNK_BYTES = 4 << 20
QUIET_S = 30
"""An unreadable end is taken for a write in progress until the file has been left alone this long."""
FRESH_S = 2
"""A file that changed this recently may change again without a new signature, as its clock ticks coarsely."""
_TAIL_BYTES = 512


class Place(msgspec.Struct, array_like=True):
    """How far a file has been read, and how to tell that it is still the same file."""

    offset: int = 0
    checksum: int = 0
    tail_checksum: int = 0
    seen: tuple[int, int, int] = (-1, 0, 0)
    """Its signature at the last reading."""
    settled: bool = False
    """Whether that reading left nothing to do."""
    verified: bool = True
    """Whether all that was read has been compared with the file since the file last changed."""
    first: int = 0
    """Where the checksums begin. An audio file's header is left out, as it changes when the file grows."""
    measured: dict[str, tuple[int, int, int]] = {}
    """For audio, by each recorder's ``method``: the file's sample rate, its start, and how far it is done."""
    recordings: list[str] | None = None
    """The ids of its rows in the table ``recordings``, or None while those have yet to be made."""

    def start_again(self) -> None:
        self.offset, self.checksum, self.tail_checksum = self.first, 0, 0
        self.seen, self.settled, self.measured, self.recordings = (-1, 0, 0), False, {}, None

    def resume(self, file: BinaryIO) -> os.stat_result:
        """Begin a reading. It starts again if the file has shrunk, or the last bytes read have changed."""
        status = os.fstat(file.fileno())
        if status.st_size < self.offset or self._tail_checksum(file) != self.tail_checksum:
            self.start_again()
        fresh = abs(time.time() - status.st_ctime) < FRESH_S
        if fresh or (self.offset > self.first and self.seen != signature(status)):
            self.verified = False
        self.seen = signature(status)
        return status

    def advance(self, file: BinaryIO, data: bytes | memoryview) -> None:
        self.offset += len(data)
        self.checksum, self.tail_checksum = zlib.crc32(data, self.checksum), self._tail_checksum(file)

    def pass_over(self, file: BinaryIO, size: int) -> None:
        """Take the bytes up to ``size`` as read."""
        while file.seek(self.offset) < size and (data := file.read(min(CHUNK_BYTES, size - self.offset))):
            self.advance(file, data)

    def verify(self, file: BinaryIO) -> bool:
        """Tell whether all that was read is still there. If not, as after a repair in place, start again."""
        again = Place(self.first, first=self.first, seen=signature(os.fstat(file.fileno())))
        if self.verified and again.seen == self.seen:
            return True
        again.pass_over(file, self.offset)
        self.verified = again.seen == self.seen
        if again.checksum == self.checksum:
            return True
        self.start_again()
        return False

    def _tail_checksum(self, file: BinaryIO) -> int:
        start = file.seek(max(self.first, self.offset - _TAIL_BYTES))
        return zlib.crc32(file.read(self.offset - start))


def signature(status: os.stat_result) -> tuple[int, int, int]:
    """Return a file's inode, size and time of change. Copy tools can set back only ``st_mtime``."""
    return status.st_ino, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)


def is_quiet(status: os.stat_result) -> bool:
    return abs(time.time() - status.st_mtime) > QUIET_S


def read_records(file: BinaryIO, origin: str, place: Place) -> Iterator[list[Message]]:
    """Yield what is new in a miniSEED file, with ``place`` moved past each batch before it is given out."""
    status, in_junk, at_end = place.resume(file), False, False
    while not at_end:
        file.seek(start := place.offset)
        data = file.read(min(CHUNK_BYTES, status.st_size - start))
        at_end = len(data) < CHUNK_BYTES
        table = records.scan(data)
        used = len(data)
        if len(table) and table[-1]["flags"] >= records.JUNK:  # perhaps the start of a record
            used = max(int(table[-1]["offset"]), 0 if at_end else used - CHUNK_BYTES // 2)
        settled = at_end and (used == len(data) or is_quiet(status))
        table = table if settled else table[table["offset"] < used]
        messages = [
            _checked(Packet(channel=channel, data=records.gather(data, run), origin=origin))
            for channel, rows in records.by_channel(data, table).items()
            for run in split.fitting(rows)
        ]
        broken = table[table["flags"] >= records.JUNK]
        if len(broken) > in_junk:  # one report for a stretch that runs on through several chunks
            broken = broken[in_junk:][:3]
            payload = data[broken[0]["offset"] :][:_TAIL_BYTES]
            messages.append(letter(origin, "; ".join(records.unreadable(broken, start)), payload))
        in_junk = bool(len(table) and table[-1]["flags"] >= records.JUNK)
        place.advance(file, memoryview(data)[:used])
        place.settled = settled
        if used or settled:
            yield messages


def read_packed(file: BinaryIO, origin: str, place: Place) -> Iterator[list[Message]]:
    """Read a compressed file from its start whenever it has changed, as it cannot be entered midway."""
    status, problems = os.fstat(file.fileno()), []
    quiet = is_quiet(status)
    if place.seen == signature(status) and not quiet:
        return
    for chunk in files.stream_chunks(file, origin):
        problems += [problem.removeprefix(f"{origin}: ") for problem in chunk.problems]
        for packet in chunk.packets:
            yield list(map(_checked, split.fitting_packets(packet)))
    place.seen, place.settled, place.recordings = signature(status), quiet or not problems, None
    yield [letter(origin, "; ".join(problems[:3]), b"")] if problems and quiet else []


def letter(origin: str, reason: str, payload: bytes) -> DeadLetter:
    log.warning("%s: %s", origin, reason)
    return DeadLetter.of("ingest", origin, reason, payload, time.time_ns())


def _checked(packet: Packet) -> Message:
    try:
        wire.check_size(packet.data)
    except InputError as error:
        return letter(packet.origin, str(error), packet.data)
    return packet

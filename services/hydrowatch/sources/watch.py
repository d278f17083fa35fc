"""A folder in which recordings appear, grow and get replaced."""

import logging
import os
import stat
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.core.stamps import is_audio
from hydrowatch.sources import files as archives
from hydrowatch.sources import packed, split
from hydrowatch.sources.audio.watch import WatchedAudio
from hydrowatch.sources.contract import Batch
from hydrowatch.waveform import records

log = logging.getLogger(__name__)

CHUNK_BYTES = 4 << 20
QUIET_S = 30
"""An unreadable end is taken for a write in progress until the file has been left alone this long."""
_TAIL_BYTES = 512
_RECHECK_S, _RECHECK_BYTES_PER_S = 2, 2 << 20
"""What was read of a changing file is compared again this often, and less often if the file is large."""


class _Place(msgspec.Struct, array_like=True):
    """How far a file has been read, and how to tell that it is still the same file."""

    offset: int = 0
    checksum: int = 0
    tail_checksum: int = 0
    seen: tuple[int, int, int] = (-1, 0, 0)
    """Its inode, size and time of change at the last reading."""
    settled: bool = False
    """Whether that reading left nothing to do."""
    verified: bool = True
    """Whether all that was read has been compared with the file since the file last changed."""


class WatchedFolder:
    """Finds new data by polling, because change notifications miss writes to network file systems."""

    def __init__(
        self, folder: Path, scan_s: float, database: str = "", settings: Settings | None = None
    ) -> None:
        """``settings`` say how WAV and FLAC files are measured."""
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder to watch")
        self._folder, self._scan_s = folder.resolve(), scan_s
        self.name = f"folder {_printable(self._folder)}"
        # Saved state holds raw records, which must not come round again.
        self._own = {f"{Path(database).resolve()}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")}
        self._failing: set[str] = set()
        self._device = folder.stat().st_dev
        self._unread: dict[str, int] = {}
        self._audio = WatchedAudio(_printable(self._folder), settings or Settings())
        self.problem: str | None = None

    def unread(self) -> int:
        return sum(list(self._unread.values())) + self._audio.unread

    def batches(self, positions: Mapping[str, bytes], stop: Event) -> Iterator[Batch]:
        mine = f"file {_printable(self._folder)}{os.sep}"
        places = {
            name: msgspec.msgpack.decode(saved, type=_Place)
            for name, saved in positions.items()
            if name.startswith(mine)
        }
        recheck_at: dict[str, float] = {}
        self._audio.resume(positions)
        while not stop.is_set():
            began = time.monotonic()
            files = dict(self._files(str(self._folder), set()))
            pause_s = max(self._scan_s, 10 * (time.monotonic() - began))
            names = {f"file {_printable(path)}": path for path in sorted(files) if not is_audio(path)}
            self.problem = self._absence(bool(files))
            for name, path in names.items():
                place = places.setdefault(name, _Place())
                if not place.settled or place.seen != _signature(files[path]):
                    self._unread[name] = 1 + max(0, files[path].st_size - place.offset) // split.PACKET_BYTES
            for name, path in names.items():
                place = places[name]
                if recheck := (not place.verified and recheck_at.get(name, 0) <= began):
                    recheck_at.pop(name, None)
                if recheck or name in self._unread:
                    yield from self._take(name, path, place, recheck)
                    if not place.verified:
                        wait_s = max(_RECHECK_S, place.offset / _RECHECK_BYTES_PER_S)
                        recheck_at.setdefault(name, time.monotonic() + wait_s)
            if files and (gone := places.keys() - names.keys()):  # an empty folder may be a lost mount
                yield Batch([], dict.fromkeys(gone))
                places = {name: places[name] for name in names}
            yield from self._audio.look({path: status for path, status in files.items() if is_audio(path)})
            stop.wait(pause_s)

    def _take(self, name: str, path: str, place: _Place, recheck: bool) -> Iterator[Batch]:
        try:
            with Path(path).open("rb") as file:
                if recheck:
                    _verify(file, place)
                read = _read_packed if packed.is_packed(file) else _read
                for messages in read(file, name.removeprefix("file "), place):
                    self._unread[name] = max(0, self._unread.get(name, 0) - len(messages))
                    yield Batch(messages, {name: msgspec.msgpack.encode(place)})
            self._failing.discard(path)
        except OSError as error:
            self._complain(path, error)
        self._unread.pop(name, None)

    def _absence(self, has_files: bool) -> str | None:
        """Return the reason if the folder is gone, or is an empty mount point that has lost its disk."""
        try:
            device = self._folder.stat().st_dev
            os.scandir(self._folder).close()
        except OSError as error:
            return f"the watched {self.name}: {error.strerror}"
        if has_files:
            self._device = device
        return None if device == self._device else f"the watched {self.name} is no longer mounted"

    def _files(self, folder: str, entered: set[tuple[int, int]]) -> Iterator[tuple[str, os.stat_result]]:
        """Yield the files but for hidden ones, as copy tools write to those and then rename them."""
        try:
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) in entered:  # by another link
                return
            entered.add((status.st_dev, status.st_ino))
            entries = [
                e for e in os.scandir(folder) if not e.name.startswith(".") and e.path not in self._own
            ]
        except OSError as error:
            return self._complain(folder, error)
        for entry in entries:
            with suppress(OSError):  # gone since
                if stat.S_ISREG((status := entry.stat()).st_mode):
                    yield entry.path, status
                elif stat.S_ISDIR(status.st_mode):
                    yield from self._files(entry.path, entered)

    def _complain(self, path: str, error: OSError) -> None:
        if path not in self._failing:
            self._failing.add(path)
            log.warning("%s: %s. Trying again at each look", _printable(path), error.strerror)


def _read(file: BinaryIO, origin: str, place: _Place) -> Iterator[list[Message]]:
    """Yield what is new in a file, with ``place`` moved past each batch before it is given out."""
    status = os.fstat(file.fileno())
    if status.st_size < place.offset or _tail_checksum(file, place.offset) != place.tail_checksum:
        place.offset = place.checksum = place.tail_checksum = 0
    # A second change within the same tick of the file system's clock would leave the signature as it is.
    fresh = abs(time.time() - status.st_ctime) < _RECHECK_S
    if fresh or (place.offset and place.seen != _signature(status)):
        place.verified = False
    place.seen, in_junk, at_end = _signature(status), False, False
    while not at_end:
        file.seek(start := place.offset)
        data = file.read(min(CHUNK_BYTES, status.st_size - start))
        at_end = len(data) < CHUNK_BYTES
        table = records.scan(data)
        used = len(data)
        if len(table) and table[-1]["flags"] >= records.JUNK:  # perhaps the start of a record
            used = max(int(table[-1]["offset"]), 0 if at_end else used - CHUNK_BYTES // 2)
        settled = at_end and (used == len(data) or abs(time.time() - status.st_mtime) > QUIET_S)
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
            messages.append(_letter(origin, "; ".join(records.unreadable(broken, start)), payload))
        in_junk = bool(len(table) and table[-1]["flags"] >= records.JUNK)
        place.offset += used
        place.checksum = zlib.crc32(memoryview(data)[:used], place.checksum)
        place.tail_checksum = _tail_checksum(file, place.offset)
        place.settled = settled
        if used or settled:
            yield messages


def _read_packed(file: BinaryIO, origin: str, place: _Place) -> Iterator[list[Message]]:
    """Read a compressed file from its start whenever it has changed, as it cannot be entered midway."""
    status, problems = os.fstat(file.fileno()), []
    quiet = abs(time.time() - status.st_mtime) > QUIET_S
    if place.seen == _signature(status) and not quiet:
        return
    for chunk in archives.stream_chunks(file, origin):
        problems += [problem.removeprefix(f"{origin}: ") for problem in chunk.problems]
        for packet in chunk.packets:
            yield [
                _checked(replace(packet, data=records.gather(packet.data, run)))
                for run in split.fitting(records.scan(packet.data))
            ]
    place.seen, place.settled = _signature(status), quiet or not problems
    yield [_letter(origin, "; ".join(problems[:3]), b"")] if problems and quiet else []


def _verify(file: BinaryIO, place: _Place) -> None:
    """Go back to the file's start if anything that was read has changed, as in a repair in place."""
    seen, checksum = _signature(os.fstat(file.fileno())), 0
    for at in range(0, place.offset, CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(CHUNK_BYTES, place.offset - at)), checksum)
    if checksum != place.checksum:
        place.offset = place.checksum = place.tail_checksum = 0
    place.verified = seen == place.seen
    file.seek(0)


def _tail_checksum(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(0, offset - _TAIL_BYTES))
    return zlib.crc32(file.read(offset - start))


def _signature(status: os.stat_result) -> tuple[int, int, int]:
    """Copy tools can set the time of modification back, so that of the last change of status counts too."""
    return status.st_ino, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)


def _checked(packet: Packet) -> Message:
    try:
        wire.check_size(packet.data)
    except InputError as error:
        return _letter(packet.origin, str(error), packet.data)
    return packet


def _letter(origin: str, reason: str, payload: bytes) -> DeadLetter:
    log.warning("%s: %s", origin, reason)
    return DeadLetter.of("ingest", origin, reason, payload, time.time_ns())


def _printable(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")

"""Packets from miniSEED files, folders and SDS archives, compressed or not."""

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np

from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.storage import File
from hydrowatch.core.times import MINUTE
from hydrowatch.sources import packed
from hydrowatch.waveform import records
from hydrowatch.waveform.records import JUNK, Records

CHUNK_BYTES = 2**22
"""Files are read this much at a time. A record must not be longer."""
_HEAD_BYTES = 8192
_HEADER_BYTES = 64
_PROBE_BYTES = 2**18
_HEADS_AT_ONCE = 16
_MOST_PROBLEMS = 5
_MOST_JUNK_BYTES = 2**28
"""A file is given up after this much without a record, as a small packed one may unpack without end."""


class Chunk(NamedTuple):
    packets: list[Packet]
    """There is one packet for each channel."""
    tables: list[Records]
    """Each packet's record headers. Their offsets are those in the chunk, not in the packet."""
    problems: list[str]
    """Each problem names the file."""
    size: int
    failed: bool = False
    """Reading stopped at an error, which the last problem gives."""


def in_time_order(files: Iterable[File]) -> list[File]:
    """Sort files by the time of their first records."""
    files = sorted(files, key=lambda file: file.url)
    with ThreadPoolExecutor(_HEADS_AT_ONCE) as pool:
        each = pool.map if any(file.in_bucket for file in files) else map
        starts_ns = dict(zip(files, each(_first_time, files), strict=True))
    return sorted(files, key=lambda file: starts_ns[file])


def _first_time(file: File) -> int:
    with suppress(Exception), file.open(_HEAD_BYTES) as whole:  # reading the file will report the error
        for _, stream in packed.members(whole, ""):
            table = records.scan(b"" if isinstance(stream, Exception) else stream.read(_HEAD_BYTES))
            if table["version"].any():
                return int(table["start_ns"][table["version"] > 0][0])
    return 0


def record_boundaries(file: File, step: int) -> list[int]:
    """Return offsets about ``step`` apart at which records start. A packed or shuffled file has none."""
    cuts = []
    with suppress(Exception), file.open(_PROBE_BYTES) as stream:  # reading the file will report the error
        if packed.is_packed(stream) or _is_shuffled(records.scan(stream.read(_PROBE_BYTES))):
            return []
        for near in range(step, file.size - step // 2, step):
            stream.seek(near)
            table = records.scan(stream.read(_PROBE_BYTES))
            whole = table["flags"] < JUNK
            cuts += (near + table["offset"][1:][whole[:-1] & whole[1:]][:1]).tolist()
    return cuts


def read_chunks(file: File, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Yield a file's whole records. What cannot be read is reported, never raised."""
    try:
        with file.open() as stream:
            yield from stream_chunks(stream, file.label, chunk_bytes)
    except OSError as error:
        yield Chunk([], [], [f"{file}: {_cause(error)}"], 0, failed=True)


def stream_chunks(whole: IO[bytes], name: str, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Yield the records of an open file, or of each file that is packed in it."""
    for origin, stream in packed.members(whole, name):
        if isinstance(stream, Exception):
            yield Chunk([], [], [f"{origin}: {_cause(stream)}"], 0, failed=True)
        else:
            yield from plain_chunks(stream, origin, chunk_bytes)


def plain_chunks(
    stream: IO[bytes], origin: str, chunk_bytes: int = CHUNK_BYTES, base: int = 0
) -> Iterator[Chunk]:
    """Yield the records of a stream that is not packed, and that starts at ``base`` in its file."""
    found, torn, stretches = False, False, 0
    problems: list[str] = []
    failures: list[str] = []
    windows = _windows(_blocks(stream, chunk_bytes, failures), base)
    head = list(islice(windows, 2))
    windows = chain(head, windows)
    if len(head) == 2 and _is_shuffled(head[0].table):
        windows = _sorted(windows, chunk_bytes)
    junk_bytes = 0
    for window in windows:
        channels = records.by_channel(window.data, window.table)
        packets = [
            Packet(channel=channel, data=records.gather(window.data, rows), origin=origin)
            for channel, rows in channels.items()
        ]
        broken, size = window.table[window.table["flags"] >= JUNK], int(window.table["length"].sum())
        problems += records.unreadable(broken[: _MOST_PROBLEMS - len(problems)], window.base)
        stretches += len(broken)
        found, torn = found or bool(packets), torn or bool((broken["flags"] == records.TORN).any())
        yield Chunk(packets, list(channels.values()), [], size)
        if (junk_bytes := 0 if packets else junk_bytes + size) > _MOST_JUNK_BYTES:
            failures.append(f"given up after {_MOST_JUNK_BYTES >> 20} MiB without a record")
            break
    if stretches > len(problems):
        problems.append(f"{stretches - len(problems)} more stretches are unreadable")
    if not head and not failures:
        problems = ["the file is empty"]
    elif head and not found and not torn:
        problems = ["not a miniSEED file"]
    if problems or failures:
        yield Chunk([], [], [f"{origin}: {problem}" for problem in problems + failures], 0, bool(failures))


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _blocks(stream: IO[bytes], size: int, failures: list[str]) -> Iterator[bytes]:
    """Yield a stream in blocks. If it fails, what came before is kept and the cause goes to ``failures``."""
    read = getattr(stream, "read1", stream.read)  # a decompressor's read() drops its output on an error
    pieces, held = [], 0
    try:
        while piece := read(size - held):
            pieces.append(piece)
            if (held := held + len(piece)) == size:
                yield b"".join(pieces)
                pieces, held = [], 0
    except packed.ERRORS as error:
        failures.append(_cause(error))
    if pieces:
        yield b"".join(pieces)


class _Window(NamedTuple):
    base: int
    data: bytes
    table: Records


def _windows(blocks: Iterator[bytes], base: int) -> Iterator[_Window]:
    """Scan each block. A record that a block's end cuts through is carried over to the next."""
    data = next(blocks, b"")
    while data:
        table, following = records.scan(data), next(blocks, b"")
        if following:
            last = table[-1]
            if last["flags"] == JUNK and last["length"] > _HEADER_BYTES:
                last["length"] -= _HEADER_BYTES
            elif last["offset"] and (last["flags"] >= JUNK or last["length"] != table[-2]["length"]):
                table = table[:-1]
        yield _Window(base, data, table)
        used = int(table["offset"][-1] + table["length"][-1])
        base, data = base + used, data[used:] + following


def _is_shuffled(table: Records) -> bool:
    """Tell whether many records lie well before the one of their channel that they follow."""
    order = np.argsort(table["source"], kind="stable")
    back = (np.diff(table["start_ns"][order]) < -10 * MINUTE) & (np.diff(table["source"][order]) == 0)
    return bool(back.sum() > 0.05 * len(table))


def _sorted(windows: Iterator[_Window], size: int) -> Iterator[_Window]:
    """Put a whole file in time order through a temporary copy, or each window would redo every minute."""
    with tempfile.TemporaryFile() as copy:
        index = []
        for base, data, table in windows:
            whole = table["flags"] < JUNK
            lengths = table["length"][whole]
            offsets = copy.tell() + np.cumsum(lengths) - lengths
            index.append(np.column_stack([table["start_ns"][whole], offsets, lengths]))
            copy.write(records.gather(data, table[whole]))
            if not whole.all():
                yield _Window(base, b"", table[~whole])
        places = np.concatenate(index)
        places = places[np.argsort(places[:, 0], kind="stable"), 1:]
        for part in np.array_split(places, min(len(places), places[:, 1].sum() // size + 1)):
            pieces = []
            for offset, length in part.tolist():
                copy.seek(offset)
                pieces.append(copy.read(length))
            data = b"".join(pieces)
            yield _Window(0, data, records.scan(data))

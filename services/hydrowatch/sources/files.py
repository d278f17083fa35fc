"""Packets from miniSEED files, folders and SDS archives."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import MINUTE
from hydrowatch.waveform import records
from hydrowatch.waveform.records import JUNK, Records

CHUNK_BYTES = 2**22
"""Files are read this much at a time. A record must not be longer."""
_HEAD_BYTES = 8192
_HEADER_BYTES = 64
_MOST_PROBLEMS = 5


class Chunk(NamedTuple):
    packets: list[Packet]
    """One per channel."""
    tables: list[Records]
    """Each packet's record headers. Their offsets are those in the chunk, not in the packet."""
    problems: list[str]
    """Each names the file."""
    size: int


def survey(paths: Iterable[str | Path]) -> list[Path]:
    """Every file once, ordered by the time of its first record. Folders' hidden entries are passed over."""
    files: dict[Path, Path] = {}
    seen: set[Path] = set()
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        for file in _walk(path, seen):
            files.setdefault(file.resolve(), file)
    return sorted(files.values(), key=lambda file: (_first_time(file), file))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, as archives are often assembled from them, but enters each folder once."""
    if not path.is_dir():
        yield path
    elif path.resolve() not in seen:
        seen.add(path.resolve())
        try:
            entries = sorted(path.iterdir())
        except OSError:
            yield path  # reading it reports the cause
            return
        for entry in entries:
            if not entry.name.startswith("."):
                yield from _walk(entry, seen)


def _open(file: Path) -> BinaryIO:
    if file.exists() and not (file.is_file() or file.is_dir()):
        raise OSError("not a regular file")  # a pipe would block
    return file.open("rb")


def _first_time(file: Path) -> int:
    try:
        with _open(file) as stream:
            table = records.scan(stream.read(_HEAD_BYTES))
    except OSError:
        return 0
    return int(table["start_ns"][table["version"] > 0][0]) if table["version"].any() else 0


def read_chunks(file: Path, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """A file's whole records. What cannot be read is reported, never raised."""
    found, problems = False, []
    try:
        with _open(file) as stream:
            windows = _windows(stream, chunk_bytes)
            head = list(islice(windows, 2))
            ordered = len(head) < 2 or not _is_shuffled(head[0].table)
            for window in (
                chain(head, windows) if ordered else _sorted(stream, chain(head, windows), chunk_bytes)
            ):
                channels = records.by_channel(window.data, window.table)
                packets = [
                    Packet(channel=channel, data=records.gather(window.data, rows), origin=str(file))
                    for channel, rows in channels.items()
                ]
                problems += records.unreadable(window.table, window.base)
                found = found or bool(packets)
                yield Chunk(packets, list(channels.values()), [], int(window.table["length"].sum()))
        if not head:
            problems = ["the file is empty"]
        elif not found and not any("cut short" in problem for problem in problems):
            problems = ["not a miniSEED file"]
    except OSError as error:
        problems.append(error.strerror or str(error))
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{len(problems) - _MOST_PROBLEMS} more stretches are unreadable"]
    if problems:
        yield Chunk([], [], [f"{file}: {problem}" for problem in problems], 0)


class _Window(NamedTuple):
    base: int
    data: bytes
    table: Records


def _windows(stream: BinaryIO, size: int) -> Iterator[_Window]:
    base = 0
    while data := stream.read(size):
        table = records.scan(data)
        if len(data) == size:  # the last row may go on in the next window
            last = table[-1]
            if last["flags"] == JUNK and last["length"] > _HEADER_BYTES:
                last["length"] -= _HEADER_BYTES
            elif last["offset"] and (last["flags"] >= JUNK or last["length"] != table[-2]["length"]):
                table = table[:-1]
        yield _Window(base, data, table)
        base = stream.seek(base + int(table["offset"][-1] + table["length"][-1]))


def _is_shuffled(table: Records) -> bool:
    """Whether many records lie well before the one of their channel that they follow."""
    order = np.argsort(table["source"], kind="stable")
    back = (np.diff(table["start_ns"][order]) < -10 * MINUTE) & (np.diff(table["source"][order]) == 0)
    return bool(back.sum() > 0.05 * len(table))


def _sorted(stream: BinaryIO, windows: Iterator[_Window], size: int) -> Iterator[_Window]:
    """Index the whole file and read it in time order, or each window would redo every minute."""
    index = []
    for base, _, table in windows:
        whole = table["flags"] < JUNK
        index.append(np.column_stack([table["start_ns"], base + table["offset"], table["length"]])[whole])
        yield _Window(base, b"", table[~whole])
    places = np.concatenate(index)
    places = places[np.argsort(places[:, 0], kind="stable"), 1:]
    for part in np.array_split(places, min(len(places), places[:, 1].sum() // size + 1)):
        pieces = []
        for offset, length in part.tolist():
            stream.seek(offset)
            pieces.append(stream.read(length))
        data = b"".join(pieces)
        yield _Window(0, data, records.scan(data))

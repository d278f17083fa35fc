"""Packets from miniSEED files, folders and SDS archives."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hydrowatch.errors import InputError
from hydrowatch.messages.stream import Packet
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
    base, found, problems = 0, False, []
    try:
        with _open(file) as stream:
            while data := stream.read(chunk_bytes):
                table, used = records.scan(data), len(data)
                if len(data) == chunk_bytes:  # the last row may go on in the next chunk
                    last = table[-1]
                    if last["flags"] == JUNK and last["length"] > _HEADER_BYTES:
                        last["length"] -= _HEADER_BYTES
                        used -= _HEADER_BYTES
                    elif last["offset"]:
                        table, used = table[:-1], int(last["offset"])
                    stream.seek(base + used)
                channels = records.by_channel(data, table)
                packets = [
                    Packet(channel=channel, data=records.gather(data, rows), origin=str(file))
                    for channel, rows in channels.items()
                ]
                problems += records.unreadable(table, base)
                found, base = found or bool(packets), base + used
                yield Chunk(packets, list(channels.values()), [], used)
        if not base:
            problems = ["the file is empty"]
        elif not found and not any("cut short" in problem for problem in problems):
            problems = ["not a miniSEED file"]
    except OSError as error:
        problems.append(error.strerror or str(error))
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{len(problems) - _MOST_PROBLEMS} more stretches are unreadable"]
    if problems:
        yield Chunk([], [], [f"{file}: {problem}" for problem in problems], 0)

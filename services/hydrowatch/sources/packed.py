"""Reads the files inside gzip, bzip2, xz, zip and tar files as streams.

Only a zip inside another packed file is copied to disk, as it cannot be read from front to back.
"""

import bz2
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
"""What reading a damaged or missing file can raise."""

_DEEPEST = 3
_FREE_BYTES, _MOST_TIMES = 2**28, 1000
"""A file may unpack to this much, and to so many times its own size besides, over all its layers."""
_MEMBER_BYTES = 2**16
"""Each member counts as this much more, so that countless empty ones are refused too."""
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _TAR_AT, _TAR = b"PK\x03\x04", 257, b"ustar"


Members = Iterator[tuple[str, IO[bytes] | Exception]]


def is_packed(stream: IO[bytes]) -> bool:
    """Tell by its first bytes whether a stream is compressed or holds other files."""
    return _packs(_head(stream))


def members(stream: IO[bytes], name: str) -> Members:
    """Yield the name and stream of each file inside, or of the file itself if it is not packed.

    A part that cannot be opened comes with the error in place of its stream, and the others still follow.
    Those inside can be read only from front to back.
    """
    try:
        allowance = _Allowance(_FREE_BYTES + _MOST_TIMES * stream.seek(0, io.SEEK_END))
        stream.seek(0)
        yield from _members(stream, _head(stream), name, allowance, 0)
        if allowance.left < 0:
            yield name, OSError(f"given up, as it unpacks to over {_MOST_TIMES} times its size")
    except ERRORS as error:
        yield name, error


@dataclass
class _Allowance:
    left: int


class _Unpacked(io.RawIOBase):
    """A member, whose ``head`` is known without a seek. It ends early when the allowance is spent."""

    def __init__(self, stream: io.BufferedIOBase, allowance: _Allowance) -> None:
        self._stream, self._allowance = stream, allowance
        self.head = self._ahead = stream.read(_TAR_AT + len(_TAR))
        allowance.left -= _MEMBER_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._ahead[: len(buffer)] or self._stream.read1(len(buffer) * (self._allowance.left >= 0))
        buffer[: len(data)], self._ahead = data, self._ahead[len(data) :]
        self._allowance.left -= len(data)
        return len(data)


def _members(stream: IO[bytes], head: bytes, name: str, allowance: _Allowance, depth: int) -> Members:
    if not _packs(head):
        yield name, stream
    elif depth == _DEEPEST:
        yield name, OSError(f"it is packed more than {_DEEPEST} times over")
    else:
        for inner_name, opener in _openers(stream, head, name):
            try:
                with opener() as opened:
                    inner = _Unpacked(opened, allowance)
                    yield from _members(
                        io.BufferedReader(inner), inner.head, inner_name, allowance, depth + 1
                    )
            except (*ERRORS, RuntimeError) as error:  # zip: a password, or an unknown method
                yield inner_name, error
            if allowance.left < 0:
                return


def _openers(stream: IO[bytes], head: bytes, name: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    if head.startswith(_ZIP):
        with ExitStack() as stack:
            if not stream.seekable():
                shutil.copyfileobj(stream, copy := stack.enter_context(tempfile.TemporaryFile()))
                stream = copy
            zipped = stack.enter_context(zipfile.ZipFile(stream))
            for entry in sorted(zipped.infolist(), key=lambda entry: entry.filename):
                if not entry.is_dir() and not _is_hidden(entry.filename):
                    yield f"{name}/{entry.filename}", partial(zipped.open, entry)
    elif head.startswith(_TAR, _TAR_AT):
        with tarfile.open(fileobj=stream, mode="r:" if stream.seekable() else "r|") as tarred:
            for member in tarred:
                if member.isfile() and not _is_hidden(member.name):
                    yield f"{name}/{member.name}", partial(tarred.extractfile, member)
    else:
        decompress = next(opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic))
        yield name, partial(decompress, stream)


def _packs(head: bytes) -> bool:
    return head.startswith((*_DECOMPRESSORS, _ZIP)) or head.startswith(_TAR, _TAR_AT)


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(_TAR_AT + len(_TAR))
    stream.seek(0)
    return head


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)

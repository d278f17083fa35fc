"""Reads the files inside gzip, bzip2, xz, zip and tar files as streams, without unpacking them to disk."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
"""What reading a damaged or missing file can raise."""

_DEEPEST = 3
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _TAR_AT, _TAR = b"PK\x03\x04", 257, b"ustar"


def is_packed(stream: IO[bytes]) -> bool:
    """Tell by its first bytes whether a stream is compressed or holds other files."""
    head = _head(stream)
    return head.startswith((*_DECOMPRESSORS, _ZIP)) or head.startswith(_TAR, _TAR_AT)


def members(stream: IO[bytes], name: str, depth: int = 0) -> Iterator[tuple[str, IO[bytes] | Exception]]:
    """Yield the name and stream of each file inside, or of the file itself if it is not packed.

    A part that cannot be opened comes with the error in place of its stream, and the others still follow.
    """
    try:
        if not is_packed(stream):
            yield name, stream
        elif depth == _DEEPEST:
            yield name, OSError(f"it is packed more than {_DEEPEST} times over")
        else:
            for inner_name, opener in _openers(stream, name):
                try:
                    with opener() as inner:
                        yield from members(inner, inner_name, depth + 1)
                except (*ERRORS, RuntimeError) as error:  # zip: a password, or an unknown method
                    yield inner_name, error
    except ERRORS as error:
        yield name, error


def _openers(stream: IO[bytes], name: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    head = _head(stream)
    if head.startswith(_ZIP):
        with zipfile.ZipFile(stream) as zipped:
            for entry in sorted(zipped.infolist(), key=lambda entry: entry.filename):
                if not entry.is_dir() and not _is_hidden(entry.filename):
                    yield f"{name}/{entry.filename}", partial(zipped.open, entry)
    elif head.startswith(_TAR, _TAR_AT):
        with tarfile.open(fileobj=stream, mode="r:") as tarred:
            for member in tarred:
                if member.isfile() and not _is_hidden(member.name):
                    yield f"{name}/{member.name}", partial(tarred.extractfile, member)
    else:
        decompress = next(opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic))
        yield name, partial(decompress, stream)


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(_TAR_AT + len(_TAR))
    stream.seek(0)
    return head


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)

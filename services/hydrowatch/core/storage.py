"""Files on a disk or in a cloud bucket, behind one small type that can be sent to another machine."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path, PurePosixPath
from typing import IO, Any

from xxhash import xxh3_128, xxh3_128_hexdigest

from hydrowatch.core.errors import InputError, missing_extra

BUCKETS = ("s3://", "gs://", "gcs://")
_BLOCK_BYTES = 2**23
_ANONYMOUS: dict[str, dict[str, Any]] = {"s3": {"anon": True}, "gs": {"token": "anon"}}
_CONTENT_TAGS = ("ETag", "md5Hash", "etag")


@dataclass(frozen=True)
class File:
    url: str
    """An absolute path, or the URL of an object in a bucket."""
    size: int
    stamp: str
    """This changes whenever the content may have changed."""
    label: str
    """The file as messages name it."""
    anonymous: bool = False

    def __str__(self) -> str:
        return self.label

    @classmethod
    def local(cls, path: str | Path) -> "File":
        """Describe a file on disk. If it cannot be read, opening it tells why."""
        size, stamp = 0, ""
        with suppress(OSError):
            status = Path(path).stat()
            size, stamp = status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return cls(
            str(Path(path).absolute()), size, stamp, os.fsencode(path).decode(errors="backslashreplace")
        )

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name

    @property
    def in_bucket(self) -> bool:
        return self.url.startswith(BUCKETS)

    def open(self, block_bytes: int = _BLOCK_BYTES) -> IO[bytes]:
        """Open a seekable stream. A bucket's object is fetched as it is read, ``block_bytes`` at a time."""
        if self.in_bucket:
            stream: IO[bytes] = _bucket(self.url, self.anonymous).open(self.url, block_size=block_bytes)
            return stream
        mode = Path(self.url).stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise OSError("not a regular file")  # a pipe would block
        return Path(self.url).open("rb")


@lru_cache(maxsize=256)
def content_digest(file: File) -> str:
    """Return a digest of a file's bytes. A bucket has computed one already, and it is the stamp."""
    if file.in_bucket:
        return file.stamp
    with file.open() as stream:
        return file_digest(stream, xxh3_128).hexdigest()  # type: ignore[call-overload]


def begins_with(path: str, size: int, content: str) -> bool:
    """Tell whether the first ``size`` bytes of a file on disk have this ``content_digest``."""
    found = xxh3_128()
    with suppress(OSError), Path(path).open("rb") as stream:
        for at in range(0, size, _BLOCK_BYTES):
            found.update(stream.read(min(_BLOCK_BYTES, size - at)))
    return found.hexdigest() == content


def digest(*values: object) -> str:
    """Return a digest of values that print the same whenever they are equal."""
    return xxh3_128_hexdigest(ascii(values).encode())


def find(paths: Iterable[str | Path], anonymous: bool = False) -> list[File]:
    """List each file under these files, folders and bucket URLs once, but for hidden ones in folders."""
    files: dict[str, File] = {}
    entered: set[Path] = set()
    for path in map(str, paths):
        if path.startswith(BUCKETS):
            files |= {file.url: file for file in _objects(path.replace("gcs://", "gs://", 1), anonymous)}
        elif Path(path).exists():
            for found in _walk(Path(path), entered):
                files.setdefault(os.path.realpath(found), File.local(found))
        elif "://" in path:
            raise InputError(
                f"{path.partition('://')[0]}:// is not read: give a path, s3:// or gs://, or --fdsn"
            )
        else:
            raise InputError(f"{path}: no such file or folder")
    return list(files.values())


def _walk(path: Path, entered: set[Path]) -> Iterator[Path]:
    """Yield the files under a path. Links are followed, but each folder is entered only once."""
    if not path.is_dir():
        yield path
    elif path.resolve() not in entered:
        entered.add(path.resolve())
        try:
            entries = sorted(path.iterdir())
        except OSError:
            yield path  # reading it reports the cause
            return
        for entry in entries:
            if not entry.name.startswith("."):
                yield from _walk(entry, entered)


def _bucket(url: str, anonymous: bool) -> Any:
    scheme = url.partition("://")[0]
    # Otherwise gcsfs makes a gRPC call before it opens an object, and fails where a proxy lets none through.
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    try:
        import fsspec

        return fsspec.filesystem(
            scheme, use_listings_cache=False, **(_ANONYMOUS[scheme] if anonymous else {})
        )
    except ImportError:
        raise missing_extra(scheme, f"reading {scheme}://") from None


def _objects(url: str, anonymous: bool) -> list[File]:
    """List an object, a folder, what matches a pattern with ``*``, or else all names that begin so."""
    scheme, _, place = url.rstrip("/").partition("://")
    bucket = _bucket(url, anonymous)
    try:
        listed = _listing(bucket, place)
        if not listed and "/" in place and "*" not in place and not url.endswith("/"):
            listed = _listing(bucket, f"{place}*")
    except Exception as error:  # each cloud's client raises its own kinds
        if not anonymous and type(error).__name__ == "NoCredentialsError":
            return _objects(url, anonymous=True)
        hint = ". For a public bucket, add --anonymous" * (
            isinstance(error, PermissionError) and not anonymous
        )
        raise InputError(f"{url}: cannot be listed: {error}{hint}") from None
    files = [
        File(f"{scheme}://{key}", entry["size"], _stamp(key, entry), f"{scheme}://{key}", anonymous)
        for key, entry in sorted(listed.items())
        if entry["type"] == "file" and not key.endswith("/")
    ]
    if not files:
        raise InputError(f"{url}: no such bucket or object")
    return files


def _listing(bucket: Any, place: str) -> dict[str, Any]:
    matches = bucket.glob(place, detail=True) if "*" in place else {place: {"type": "directory"}}
    listed: dict[str, Any] = {}
    for match, details in matches.items():
        inside = {match: details} if details["type"] == "file" else bucket.find(match, detail=True)
        listed |= {key: entry for key, entry in inside.items() if "/." not in key.removeprefix(match)}
    return listed


def _stamp(key: str, entry: dict[str, Any]) -> str:
    tag = next((found for name in _CONTENT_TAGS if (found := str(entry.get(name) or "").strip('"'))), None)
    return f"{entry['size']} {tag or (key, str(entry.get('LastModified') or entry.get('updated')))}"

"""The files that have been measured, and which of their time still has its minutes."""

import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from hydrowatch.core import spans
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.names import channel_name
from hydrowatch.core.storage import begins_with, digest
from hydrowatch.core.times import DAY, LATEST, MINUTE

DETECTOR_MARGIN_NS = 2 * MINUTE
"""These whole minutes hold all that the detector needs on either side of a block."""

StoredRecordings = tuple[list[RecordedFile], list[RemovedMinutes]]
"""The rows of the tables ``recordings`` and ``removals``."""


class Recordings:
    """The rows of the table ``recordings``. Their spans leave out what was removed since they were read."""

    def __init__(self, settings: Settings) -> None:
        self.rows: dict[str, RecordedFile] = {}
        self.present: set[str] = set()
        """The ids of the rows that describe the files at hand as they are now."""
        self.sensors = settings.detector.channels
        self._index: dict[Hashable, set[str]] = defaultdict(set)
        self._heard_with: dict[str, set[str]] = defaultdict(set)
        """For each channel that is searched for calls, all channels of its sensors."""
        for site in settings.detector.sites.values():
            for channels in site.sensors.values():
                for channel in channels:
                    self._heard_with[channel_name(channel)].update(map(channel_name, channels))

    def load(self, rows: Iterable[RecordedFile], removed: Iterable[RemovedMinutes]) -> None:
        for row in rows:
            if row.id not in self.rows or self.rows[row.id].revision < row.revision:
                self._put(row)
        for gone in removed:
            self.forget(gone.channel, (gone.start_ns, gone.end_ns), gone.removed_ns)

    def add(self, row: RecordedFile, grown_from: Collection[str] = ()) -> RecordedFile:
        """Give a file's row its id, which is that of an earlier row if no measured sample has changed.

        Of several such rows, it continues the latest one of the same file.
        ``grown_from`` has the ids of rows to which the caller knows that the file has only added.
        """
        candidates = [*self.named(row.url), *self._find("sound", row.sound), *self.of_size(row.size)]
        continued = (
            old.id
            for old in sorted(candidates, key=lambda old: (old.url != row.url, -old.revision))
            if (old.channel, old.track) == (row.channel, row.track)
            and old.id not in self.present
            and (old.url == row.url or is_gone(old))
            and not (row.track and (old.start_ns != row.start_ns or spans.difference(old.spans, row.spans)))
            and (old.id in grown_from or _has_bytes_of(row, old))
        )
        row = replace(row, id=next(continued, None) or digest(row), revision=time.time_ns() // 1000)
        self._put(row)
        self.present.add(row.id)
        return row

    def forget(self, channel: str, span: spans.Span, before_ns: int = LATEST) -> None:
        """Note that this time's results were removed from the rows that were read before ``before_ns``."""
        for row in self.affected(channel, span):
            if row.revision * 1000 < before_ns:
                left = spans.difference(row.spans, [span]) if row.channel == channel else row.spans
                self.rows[row.id] = replace(row, spans=left, complete=False)

    def affected(self, channel: str, span: spans.Span) -> list[RecordedFile]:
        """Return the rows from which the minutes and the detections of this time are made."""
        if channel not in self._heard_with:
            return self.during(channel, span)
        (wide,) = spans.widened([span], BLOCK, DETECTOR_MARGIN_NS)
        return [row for other in sorted(self._heard_with[channel]) for row in self.during(other, wide)]

    def heard_with(self, channel: str) -> set[str]:
        return self._heard_with.get(channel, set())

    def during(self, channel: str, span: spans.Span) -> list[RecordedFile]:
        found = {row.id: row for day in _days(*span) for row in self._find(channel, day)}
        return [row for row in found.values() if row.start_ns < span[1] and row.end_ns > span[0]]

    def named(self, url: str) -> list[RecordedFile]:
        """Return the rows of the files with this one's name, in any folder."""
        return self._find("name", name_of(url))

    def at(self, url: str) -> list[RecordedFile]:
        return self._find("url", url)

    def of_size(self, size: int) -> list[RecordedFile]:
        return self._find("size", size) if size else []

    def sounding_like(self, row: RecordedFile) -> list[RecordedFile]:
        return [other for other in self._find("sound", row.sound) if other.channel == row.channel]

    def _find(self, *key: Hashable) -> list[RecordedFile]:
        return [self.rows[name] for name in sorted(self._index.get(key, ()))]

    def _put(self, row: RecordedFile) -> None:
        for key in _keys(self.rows[row.id]) if row.id in self.rows else ():
            self._index[key].discard(row.id)
        self.rows[row.id] = row
        for key in _keys(row):
            self._index[key].add(row.id)


def name_of(url: str) -> str:
    return PurePosixPath(url).name


def is_gone(row: RecordedFile) -> bool:
    """Tell whether a file that was on a disk is no longer in its place."""
    return "://" not in row.url and not Path(row.url).exists()


def _has_bytes_of(row: RecordedFile, old: RecordedFile) -> bool:
    """Tell whether a file begins with all that it held before. Of a data centre, only the start is known."""
    if not row.content:
        return (old.sound, old.start_ns) == (row.sound, row.start_ns)
    if old.content == row.content:
        return True
    return (
        old.size < row.size and old.start_ns == row.start_ns and begins_with(row.url, old.size, old.content)
    )


def _keys(row: RecordedFile) -> Iterator[Hashable]:
    yield from (("url", row.url), ("name", name_of(row.url)), ("size", row.size))
    yield from [("sound", row.sound)] if row.sound else []
    yield from ((row.channel, day) for day in _days(row.start_ns, row.end_ns))


def _days(start_ns: int, end_ns: int) -> range:
    return range(start_ns // DAY, end_ns // DAY + 1)

"""Tells which files a replay can skip, from the rows that earlier replays have stored.

A file is skipped if its bytes, the settings, and the responses or the recorder for its time are all as they
were, and none of its minutes has been removed since.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hydrowatch.core import spans
from hydrowatch.core.config import Settings
from hydrowatch.core.download import without_secrets
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.service import Context
from hydrowatch.core.storage import File, content_digest, digest, find
from hydrowatch.core.times import MINUTE
from hydrowatch.sources.recordings import Recordings
from hydrowatch.waveform.responses import EpochSpan, inventory_files, is_url, responses_of

if TYPE_CHECKING:
    from hydrowatch.sources.audio.recorders import Recorder

_BOOKKEEPING = {"wait_s", "silence_s", "late_s", "keep_mb", "keep_days"}
"""These settings change no level and no detection."""


class Memory:
    def __init__(self, context: Context, recordings: Recordings) -> None:
        self.recordings = recordings
        self._context, self._settings = context, _settings_digest(context.settings)
        self._inventory, self._began_ns = _inventory_digest(context), time.time_ns()
        self._unsaved: list[Message] = []

    @cached_property
    def recorders(self) -> list["Recorder"]:
        from hydrowatch.sources.audio.recorders import recorders_of

        return recorders_of(self._context.settings.audio)

    def take_unsaved(self) -> list[Message]:
        """Return the rows that must be stored together with the results so far."""
        rows, self._unsaved = self._unsaved, []
        return rows

    def method(self, recorder: str = "miniSEED") -> str:
        return f"{self._settings} {recorder}"

    def recall(self, file: File, fits: Callable[[RecordedFile], bool]) -> list[RecordedFile]:
        """Return those of a file's rows that ``fits`` picks, if they all still hold, and otherwise none."""
        rows = [row for row in self.recordings.at(file.url) if row.stamp == file.stamp and fits(row)]
        if not rows and (alike := list(filter(fits, self.recordings.of_size(file.size)))):
            with suppress(OSError):  # reading the file reports the cause
                rows = [row for row in alike if row.content == content_digest(file)]
        read_ns = max((row.read_ns for row in rows), default=0)
        rows = list({row.channel: row for row in rows if row.read_ns == read_ns}.values())
        if not all(map(self.holds, rows)):
            return []
        for row in rows:
            if (row.url, row.stamp, row.inventory_digest) == (file.url, file.stamp, self._inventory):
                self.recordings.present.add(row.id)
            else:
                self._add(replace(row, url=file.url, stamp=file.stamp))
        return rows

    def holds(self, row: RecordedFile) -> bool:
        """Tell whether measuring the file of this row again would change nothing."""
        if row.track:
            methods = (self.method(one.method) for one in self.recorders if one.channel == row.channel)
            return row.complete and row.method in methods
        if not row.complete or row.method != self.method() or row.code != row.channel:
            return False
        same_files = self._inventory and row.inventory_digest == self._inventory
        return bool(same_files) or row.responses_digest == self._responses_digest(row)

    def unchanged_file(self, row: RecordedFile) -> File | None:
        """Return the file of a row, if it is still in its place and could be measured as it was before."""
        with suppress(InputError):
            files = find([row.url], self._context.settings.archive.anonymous) if self.holds(row) else []
            return next((file for file in files if file.stamp == row.stamp), None)
        return None

    def remember(self, row: RecordedFile) -> None:
        """Note that a file has been read."""
        row = replace(row, read_ns=self._began_ns, method=row.method if row.track else self.method())
        if not row.track and not self._context.settings.kafka.servers:  # there, the services calibrate
            row.responses_digest = self._responses_digest(row)
            row.flawed |= any(period.epoch.problem for period in self._periods(row, row.channel))
        self._add(row)

    def amend(self, row: RecordedFile) -> None:
        """Store more of what an earlier reading found."""
        self.recordings.load([row], [])
        self._unsaved.append(row)

    def _add(self, row: RecordedFile) -> None:
        paths = [] if row.track else self._context.settings.inventory
        row.inventory = [
            without_secrets(path) if is_url(path) else str(Path(path).absolute()) for path in paths
        ]
        row.inventory_digest = self._inventory
        self._unsaved.append(self.recordings.add(row))

    def _responses_digest(self, row: RecordedFile) -> str:
        """Digest what the inventory says of a row's time, also of the other channels of its sensors."""
        responses = responses_of(self._context)
        found: list[object] = [responses.is_hydrophone(row.channel)]
        for channel in sorted({row.channel, *self.recordings.heard_with(row.channel)}):
            found += [
                (channel, max(period.start_ns, row.start_ns), period.epoch.fingerprint, period.epoch.position)
                for period in self._periods(row, channel)
            ]
        return digest(found)

    def _periods(self, row: RecordedFile, channel: str) -> list[EpochSpan]:
        responses = responses_of(self._context)
        if not responses.is_hydrophone(channel) and not self.recordings.heard_with(channel):
            return []
        return responses.periods(channel, *spans.widened([(row.start_ns, row.end_ns)], MINUTE)[0])


def _settings_digest(settings: Settings) -> str:
    sections = [settings.levels, *([settings.detector] if settings.detector.sites else [])]
    used = [
        {name: value for name, value in msgspec.to_builtins(section).items() if name not in _BOOKKEEPING}
        for section in sections
    ]
    return digest(version("hydrowatch"), used)


def _inventory_digest(context: Context) -> str:
    """Digest the inventory's files, so that unchanged ones need no parsing. A server's gets no digest."""
    paths = context.settings.inventory
    if context.responses or any(map(is_url, paths)):
        return ""
    return digest([content_digest(File.local(file)) for file in inventory_files(paths)])

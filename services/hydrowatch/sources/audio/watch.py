"""The WAV and FLAC files of a watched folder, which are measured here as they appear and grow."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.storage import File
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.sources.audio.clips import Clip, Timeline, lay_out, named_start_ns
from hydrowatch.sources.audio.files import Header, read_header
from hydrowatch.sources.audio.measuring import measure
from hydrowatch.sources.audio.recorders import Recorder, recorders_of
from hydrowatch.sources.audio.stretches import Stretch, by_hour
from hydrowatch.sources.contract import Batch

log = logging.getLogger(__name__)

QUIET_S = 30
"""A file that was never closed is taken for a write in progress until it has been left alone this long."""
_UNNAMED = "it is audio: name its recorder with --as and --sensitivity, or with --recorders"


class _Progress(msgspec.Struct, array_like=True):
    url: str
    inode: int
    size: int
    stamp: str
    method: str
    named_ns: int
    start_ns: int
    """A file keeps its place on the time line, whichever files come and go before it."""
    measured_ns: int
    settled: bool


class WatchedAudio:
    def __init__(self, folder: str, settings: Settings) -> None:
        self._settings, self._prefix = settings, f"audio {folder}{os.sep} "
        self._table = File.local(settings.audio.recorders)
        self._recorders = recorders_of(settings.audio)
        self._progress: dict[str, _Progress] = {}
        self._counted_ns: dict[str, int] = {}
        self._headers: dict[File, Header] = {}
        self._seen: set[File] = set()
        self._told: set[str] = set()
        self._busy, self._next_s = False, 0.0
        self.unread = 0
        """The number of files that wait."""

    def resume(self, positions: Mapping[str, bytes]) -> None:
        self._seen = set()
        self._progress = {
            name: msgspec.msgpack.decode(saved, type=_Progress)
            for name, saved in positions.items()
            if name.startswith(self._prefix)
        }
        in_order = sorted(self._progress.values(), key=lambda done: done.measured_ns)
        self._counted_ns = {done.method: done.measured_ns for done in in_order}

    def look(self, found: Mapping[str, os.stat_result]) -> Iterator[Batch]:
        """Yield the results of what is new among these files."""
        if not found or (began_s := time.monotonic()) < self._next_s:
            return
        files = {File.local(path): status for path, status in found.items()}
        if not (self._reread_table() or self._busy or files.keys() != self._seen):
            return
        changing, self._seen = files.keys() - self._seen, set(files)
        quiet = {file for file, status in files.items() if abs(time.time() - status.st_mtime) > QUIET_S}
        timeline = self._lay_out(list(files))
        self._next_s = time.monotonic() + 10 * (time.monotonic() - began_s)
        self._busy = not quiet.issuperset(timeline.unreadable)
        yield from self._complain(
            timeline.refused | {f: why for f, why in timeline.unreadable.items() if f in quiet}
        )

        names = {self._name(r, clip): (r, clip) for r, clips in timeline.clips.items() for clip in clips}
        urls = {file.url for file in files}
        if gone := [name for name, done in self._progress.items() if done.url not in urls]:
            yield Batch([], dict.fromkeys(gone))
            self._progress = {name: done for name, done in self._progress.items() if done.url in urls}
        hours = {
            recorder: {stretch.start_ns: stretch for stretch in by_hour(recorder, clips, self._settings)}
            for recorder, clips in timeline.clips.items()
        }
        due = {name: pair for name, pair in names.items() if not self._is_done(name, *pair)}
        self.unread, measured = len(due), set[tuple[str, int]]()
        for name, (recorder, clip) in due.items():
            closed = clip.file in quiet or not (clip.header.unfinished or clip.file in changing)
            try:
                yield from self._take(
                    name, recorder, clip, files[clip.file], closed, hours[recorder], measured
                )
            except OSError as error:
                self._tell(f"{clip.file}: {error.strerror}. Trying again")
                closed = False
            self._busy |= not closed
            self.unread -= 1

    def _take(
        self, name: str, recorder: Recorder, clip: Clip, status: os.stat_result, closed: bool,
        hours: Mapping[int, Stretch], measured: set[tuple[str, int]],
    ) -> Iterator[Batch]:  # fmt: skip
        """Measure what is new in a file. ``measured`` has the minutes that this look has done already."""
        start_ns, end_ns = clip.start_ns, clip.end_ns if closed else clip.end_ns // MINUTE * MINUTE
        before = self._progress.get(name)
        if before and (before.inode, before.method) == (status.st_ino, recorder.method):
            grown = before.size < clip.file.size or before.stamp == clip.file.stamp
            start_ns = max(before.measured_ns, start_ns) if grown else start_ns
        margin_ns = next(iter(hours.values())).margin_ns
        unit_ns = BLOCK if margin_ns else MINUTE
        first_ns = (start_ns - margin_ns) // unit_ns * unit_ns
        units = range(first_ns, end_ns + margin_ns, unit_ns) if start_ns < end_ns else ()
        key, wanted = f"{recorder.channel} {recorder.calibration}", dict[int, list[int]]()
        for at in units:
            if (key, at) not in measured and at - at % HOUR in hours:
                wanted.setdefault(at - at % HOUR, []).append(at)
        for hour_ns, own in wanted.items():
            stretch = replace(hours[hour_ns], start_ns=own[0], end_ns=own[-1] + unit_ns)
            counted_ns = self._counted_ns.get(recorder.method, 0)
            result = measure(stretch, self._settings, replayed=False, counted_ns=counted_ns)
            ends_ns = (end for start, end in map(stretch.span_ns, stretch.clips) if start < end)
            self._counted_ns[recorder.method] = max([counted_ns, *ends_ns])
            measured.update((key, at) for at in own)
            for warning in result.warnings:
                self._tell(warning)
            yield Batch(result.messages, {})
        self._progress[name] = done = _Progress(
            clip.file.url, status.st_ino, clip.file.size, clip.file.stamp, recorder.method,
            named_start_ns(clip.file, clip.header, recorder), clip.start_ns, end_ns, closed,
        )  # fmt: skip
        if done != before:
            yield Batch([], {name: msgspec.msgpack.encode(done)})

    def _name(self, recorder: Recorder, clip: Clip) -> str:
        return f"{self._prefix}{clip.file} {recorder.channel} {recorder.start_ns}"

    def _is_done(self, name: str, recorder: Recorder, clip: Clip) -> bool:
        done = self._progress.get(name)
        return bool(done and done.settled and (done.stamp, done.method) == (clip.file.stamp, recorder.method))

    def _lay_out(self, files: list[File]) -> Timeline:
        if not self._recorders:
            return Timeline(refused=dict.fromkeys(files, _UNNAMED))
        known, self._headers = self._headers, {}

        def header_of(file: File) -> Header:
            return self._headers.setdefault(file, known.get(file) or read_header(file))

        fixed = {(done.url, done.named_ns): done.start_ns for done in self._progress.values()}
        timeline = lay_out(files, self._recorders, header_of, fixed)
        for warning in timeline.warnings:
            self._tell(warning)
        return timeline

    def _reread_table(self) -> bool:
        """Take up a changed recorders table, and tell whether there was one."""
        if (
            not self._settings.audio.recorders
            or (table := File.local(self._table.url)).stamp == self._table.stamp
        ):
            return False
        self._table = table
        try:
            self._recorders = recorders_of(self._settings.audio)
        except InputError as error:
            log.error("%s. The recorders read before stay in force", error)
        return True

    def _complain(self, causes: Mapping[File, str]) -> Iterator[Batch]:
        for file, cause in causes.items():
            if self._tell(f"{file}: {cause}"):
                yield Batch([DeadLetter.of("ingest", file.label, cause, b"", time.time_ns())], {})

    def _tell(self, text: str) -> bool:
        """Log a warning unless it has been logged, and tell whether it was new."""
        if text in self._told:
            return False
        self._told.add(text)
        log.warning("%s", text)
        return True

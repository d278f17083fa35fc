"""Reads a watched folder's files, one look after another.

Each look has three steps. What is new in each file is read. A file that has changed is from time to time
compared with all that was read of it, and described for the table ``recordings``. If that shows it to
correct an earlier recording, the earlier minutes are taken back, and the files of that time are read again.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from math import inf
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.spans import Span
from hydrowatch.core.stamps import is_audio
from hydrowatch.core.storage import File
from hydrowatch.core.times import MINUTE, iso
from hydrowatch.sources import describing, growing, packed, split
from hydrowatch.sources.audio.clips import Clip, Timeline, lay_out
from hydrowatch.sources.audio.files import Header, read_header
from hydrowatch.sources.audio.measuring import measure, stated_calibration
from hydrowatch.sources.audio.recorders import Recorder, recorders_of
from hydrowatch.sources.audio.stretches import by_hour
from hydrowatch.sources.contract import Batch
from hydrowatch.sources.corrections import find_corrections
from hydrowatch.sources.growing import Place, is_quiet, signature
from hydrowatch.sources.recordings import Recordings, StoredRecordings

log = logging.getLogger(__name__)

_RECHECK_S, _RECHECK_BYTES_PER_S = 2, 1 << 20
"""What was read of a changing file is compared again this often, and less often if the file is large."""
_FLAC_HEADER_BYTES = 4096
_UNNAMED = "it is audio: name its recorder with --as and --sensitivity, or with --recorders"

Listing = dict[str, os.stat_result]


class FolderReader:
    def __init__(
        self,
        folder: Path,
        positions: Mapping[str, bytes],
        settings: Settings,
        stored: Callable[[], StoredRecordings],
    ) -> None:
        self._settings, self._stored = settings, stored
        self._places = {
            name: msgspec.msgpack.decode(saved, type=Place)
            for name, saved in positions.items()
            if name.startswith(_name(f"{folder}{os.sep}"))
        }
        self.unread: dict[str, int] = {}
        """For each file with something new, about how many messages it will give."""
        self._told: set[str] = set()
        self._damaged: set[File] = set()
        self._table: File | None = None
        self._recorders: list[Recorder] = []
        self._timeline, self._headers, self._audio_due = Timeline(), dict[File, Header](), True
        self._recordings: Recordings | None = None
        self._recheck_at = {name: 0.0 for name, place in self._places.items() if not place.verified}
        self._correcting: set[str] = set()
        """The ids of the rows that have taken time back. A neighbour may have kept them from taking all."""

    def look(self, files: Listing) -> Iterator[Batch]:
        """Find out which files have changed. They are read as the batches are asked for."""
        gone = self._places.keys() - map(_name, files)
        self._places = {name: self._places.get(name) or Place() for name in map(_name, files)}
        sounds = {path: status for path, status in files.items() if is_audio(path)}
        self.unread.clear()
        for path, status in files.items():
            if not (place := self._places[_name(path)]).settled or place.seen != signature(status):
                waiting = 0 if path in sounds else max(0, status.st_size - place.offset)
                self.unread[path] = 1 + waiting // split.PACKET_BYTES
        self._audio_due |= self._reread_table() or not sounds.keys().isdisjoint(self.unread)
        if self._audio_due:
            self._lay_out(sounds)
        return chain(
            [Batch([], dict.fromkeys(gone))] if gone else [],
            *(self._read_records(path) for path in self.unread if path not in sounds),
            self._measure_audio(sounds) if self._audio_due else [],
            self._recheck(files),
        )

    def _read_records(self, path: str) -> Iterator[Batch]:
        with self.trying(path), Path(path).open("rb") as file:
            read = growing.read_packed if packed.is_packed(file) else growing.read_records
            for messages in read(file, printable(path), self._places[_name(path)]):
                self.unread[path] = max(0, self.unread[path] - len(messages))
                yield self._batch(messages, path)

    def _lay_out(self, sounds: Listing) -> None:
        files, known, self._headers = list(map(File.local, sounds)), self._headers, {}

        def header_of(file: File) -> Header:
            return self._headers.setdefault(file, known.get(file) or read_header(file))

        starts_ns = {
            (path, method): start_ns
            for path in sounds
            for method, (_, start_ns, _) in self._places[_name(path)].measured.items()
        }
        unnamed = Timeline(refused=dict.fromkeys(files, _UNNAMED))
        self._timeline = lay_out(files, self._recorders, header_of, starts_ns) if self._recorders else unnamed

    def _measure_audio(self, sounds: Listing) -> Iterator[Batch]:
        timeline = self._timeline
        self._tell(*timeline.warnings)
        for file, cause in (timeline.refused | timeline.unreadable).items():
            final = file in timeline.refused or is_quiet(sounds[file.url])
            if final and (told := f"{file}: {cause}") not in self._told:
                self._told.add(told)
                yield Batch([growing.letter(file.label, cause, b"")], {})
            place = self._places[_name(file.url)]
            place.start_again()
            place.seen, place.settled, place.recordings = signature(sounds[file.url]), final, []
        wanted: dict[Recorder, dict[Clip, Span]] = {recorder: {} for recorder in timeline.clips}
        for path, clips in _by_file(timeline).items():
            with self.trying(path):
                for recorder, clip, span in self._follow_audio(path, clips):
                    wanted.get(recorder, {})[clip] = span
        for recorder, clips_wanted in list(wanted.items()):
            with self.trying(recorder.channel):
                for stretch in by_hour(recorder, timeline.clips[recorder], clips_wanted, self._settings):
                    measured = measure(stretch, self._settings, replayed=False)
                    self._tell(*measured.warnings)
                    self._damaged |= measured.damaged
                    for clip in stretch.closes:
                        done = clip.header.rate_hz, clip.start_ns, clips_wanted[clip][1]
                        self._places[_name(clip.file.url)].measured[recorder.method] = done
                    yield self._batch(measured.messages, *(clip.file.url for clip in stretch.closes))
                del wanted[recorder]
        self._audio_due = bool(wanted)

    def _follow_audio(
        self, path: str, clips: list[tuple[Recorder, Clip]]
    ) -> Iterator[tuple[Recorder, Clip, Span]]:
        """Yield the part of an audio file that each of its recorders has yet to measure."""
        place, header = self._places[_name(path)], clips[0][1].header
        timing = {recorder.method: (header.rate_hz, clip.start_ns) for recorder, clip in clips}
        first = header.offset or min(_FLAC_HEADER_BYTES, clips[0][1].file.size)
        if first != place.first or timing != {name: done[:2] for name, done in place.measured.items()}:
            place.first = first
            place.start_again()
        if path in self.unread or not place.settled:
            seen = place.seen
            with Path(path).open("rb") as file:
                status = place.resume(file)
                place.pass_over(file, clips[0][1].file.size)
            place.settled = is_quiet(status) or (seen == place.seen and not header.unfinished)
            if place.recordings is None and not header.unfinished:
                self._recheck_at[_name(path)] = 0  # It may be corrected before the next look.
        for recorder, clip in clips:
            end_ns = clip.end_ns if place.settled else clip.end_ns // MINUTE * MINUTE
            done = place.measured.setdefault(recorder.method, (header.rate_hz, clip.start_ns, clip.start_ns))
            if done[2] < end_ns:
                yield recorder, clip, (done[2], end_ns)

    def _recheck(self, files: Listing) -> Iterator[Batch]:
        self.unread.clear()
        due = [path for path in files if self._is_due(_name(path))]
        if not due or not (recordings := self._recordings or self._load(Recordings(self._settings))):
            return
        self._recordings, clips, described = recordings, _by_file(self._timeline), set(self._correcting)
        recordings.present = {name for place in self._places.values() for name in place.recordings or ()}
        for path in due:
            with self.trying(path):
                rows = self._describe(recordings, path, clips.get(path, []))
                described.update(row.id for row in rows)
                stated = [stated_calibration(recorder) for recorder, _ in clips.get(path, [])]
                yield self._batch([*rows, *stated], path)
        yield from self._correct(recordings, described & recordings.present & recordings.rows.keys(), files)

    def _is_due(self, name: str) -> bool:
        place, now = self._places[name], time.monotonic()
        if not place.verified:
            self._recheck_at.setdefault(name, now + max(_RECHECK_S, place.offset / _RECHECK_BYTES_PER_S))
        return self._recheck_at.get(name, inf) <= now or (place.settled and place.recordings is None)

    def _describe(
        self, recordings: Recordings, path: str, clips: list[tuple[Recorder, Clip]]
    ) -> list[RecordedFile]:
        """Return a file's rows, or none if it proves to hold something other than what was read of it."""
        place, read_ns = self._places[_name(path)], time.time_ns()
        self._recheck_at.pop(_name(path), None)
        grown_from = place.recordings or []
        rows = [describing.describe_clip(recorder, clip) for recorder, clip in clips]
        rows += [] if is_audio(path) else describing.describe_miniseed(File.local(path))
        with Path(path).open("rb") as file:
            unchanged = place.verify(file)
        recordings.present -= set(grown_from)
        if not unchanged:
            return []
        flawed = File.local(path) in self._damaged
        rows = [recordings.add(replace(row, read_ns=read_ns, flawed=flawed), grown_from) for row in rows]
        place.recordings = [row.id for row in rows]
        return rows

    def _correct(self, recordings: Recordings, ids: set[str], files: Listing) -> Iterator[Batch]:
        rows = [recordings.rows[name] for name in ids]
        find = partial(find_corrections, recordings, rows, _decodes, lambda row: False, any_file=False)
        found = find()
        if found.removals and self._load(recordings):  # a replay or a removal may have come in between
            found = find()
        self._tell(*found.doubts)
        for removal in found.removals:
            span = f"from {iso(removal.start_ns)} to {iso(removal.end_ns)}"
            log.info("%s: the results %s give way to a corrected recording", removal.channel, span)
            recordings.forget(removal.channel, (removal.start_ns, removal.end_ns))
        paths = {row.url for row in found.reread} & files.keys()
        for path in paths:
            self._places[_name(path)].start_again()
        if found.removals:
            self._correcting |= ids
            yield self._batch([*found.removals], *paths)

    def _load(self, recordings: Recordings) -> Recordings | None:
        try:
            recordings.load(*self._stored())
        except Exception as error:  # the runner reports an outage of the database or the bus, and outlasts it
            log.debug("the stored recordings cannot be read: %s", error)
            return None
        return recordings

    def _batch(self, messages: list[Message], *paths: str) -> Batch:
        return Batch(
            messages, {name: msgspec.msgpack.encode(self._places[name]) for name in map(_name, paths)}
        )

    def _reread_table(self) -> bool:
        """Take up a changed recorders table, and tell whether there was one."""
        table = File.local(self._settings.audio.recorders)
        if self._table and (table == self._table or not self._settings.audio.recorders):
            return False
        self._table = table
        try:
            self._recorders = recorders_of(self._settings.audio)
        except InputError as error:
            log.error("%s. The recorders read before stay in force", error)
        return True

    @contextmanager
    def trying(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._tell(f"{printable(error.filename or path)}: {error.strerror}. Trying again at each look")

    def _tell(self, *texts: str) -> None:
        for text in (text for text in texts if text not in self._told):
            self._told.add(text)
            log.warning("%s", text)


def _decodes(row: RecordedFile) -> bool:
    return bool(row.track) or describing.decodes(File.local(row.url), row.channel)


def _by_file(timeline: Timeline) -> dict[str, list[tuple[Recorder, Clip]]]:
    found: dict[str, list[tuple[Recorder, Clip]]] = {}
    deployed = [(recorder, clip) for recorder, clips in timeline.clips.items() for clip in clips]
    for recorder, clip in deployed + timeline.undeployed:
        found.setdefault(clip.file.url, []).append((recorder, clip))
    return found


def _name(path: str) -> str:
    """Return the name under which a file's place is saved."""
    return f"file {printable(path)}"


def printable(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")

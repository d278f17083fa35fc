"""Lays a recorder's files on the time line.

A name gives whole seconds only. So a file whose name is less than a second from the end of another
starts exactly there. When a drifting sample clock has gathered a whole second, the name holds again.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.core.stamps import start_time_ns
from hydrowatch.core.storage import File
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.sources.audio.files import Header, read_header
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.waveform.vetting import AHEAD_NS, EARLIEST_NS

_FRACTION_NS = SECOND // 100
"""A name with a fraction of a second is believed to within this."""
_CONNECTIONS = 16


class Clip(NamedTuple):
    """A file at its time in UTC."""

    file: File
    header: Header
    start_ns: int

    @property
    def end_ns(self) -> int:
        return self.time_ns(self.header.frames)

    def time_ns(self, frame: int) -> int:
        return self.start_ns + frame * SECOND // self.header.rate_hz

    def frame(self, time_ns: int) -> int:
        """Return the first frame at or after a time, give or take the rounding to nanoseconds."""
        exact = -((self.start_ns - time_ns + 10) * self.header.rate_hz // SECOND)
        return min(max(exact, 0), self.header.frames)


@dataclass
class Timeline:
    clips: dict[Recorder, list[Clip]] = field(default_factory=lambda: defaultdict(list))
    """Each recorder's files in time order."""
    warnings: list[str] = field(default_factory=list)
    refused: dict[File, str] = field(default_factory=dict)
    """Why a file is left out that may well hold good sound."""
    unreadable: dict[File, str] = field(default_factory=dict)
    undeployed: list[tuple[Recorder, Clip]] = field(default_factory=list)
    """The files that lie outside the dates of all of a channel's deployments."""


def lay_out(
    files: Sequence[File],
    recorders: Sequence[Recorder],
    header_of: Callable[[File], Header] = read_header,
    before: Mapping[tuple[str, str], int] = {},
) -> Timeline:
    """``before`` has the starts that files were given earlier, by their URL and their recorder's ``method``.

    A file keeps that start when the one that it continued is gone.
    """
    timeline = Timeline()

    def attempt(file: File) -> Header | InputError | OSError:
        try:
            return header_of(file)
        except (InputError, OSError) as error:
            return error

    with ThreadPoolExecutor(_CONNECTIONS) as threads:
        headers = list((threads.map if any(file.in_bucket for file in files) else map)(attempt, files))
    for file, header in zip(files, headers, strict=True):
        if isinstance(header, OSError):
            timeline.refused[file] = header.strerror or str(header)
        elif isinstance(header, InputError) or not header.frames:
            timeline.unreadable[file] = str(header) if isinstance(header, InputError) else "it has no samples"
        else:
            try:
                found = _assign(file, header, recorders)
            except InputError as error:
                timeline.refused[file] = str(error)
                continue
            channels = {recorder.channel for recorder, clip in found.items() if _deployed(recorder, clip)}
            for recorder, clip in found.items():
                if _deployed(recorder, clip):
                    timeline.clips[recorder].append(clip)
                elif recorder.channel not in channels and (recorder.track or 1) <= header.tracks:
                    timeline.undeployed.append((recorder, clip))
    for recorder, clips in timeline.clips.items():
        for clip in _lacking_logs(recorder, clips):
            timeline.refused[clip.file] = (
                "it has no .log.xml with a start, and those of other files show that the clock is not on "
                "UTC. Give the clock offset"
            )
            clips.remove(clip)
        clips[:] = _joined(recorder, clips, before)
        timeline.warnings += _doubts(recorder, clips)
    return timeline


def named_start_ns(file: File, header: Header, recorder: Recorder) -> int:
    return start_time_ns(file.url, recorder.time_pattern, recorder.clock_offset_s, header.logged_start)


def _lacking_logs(recorder: Recorder, clips: list[Clip]) -> list[Clip]:
    """Return the files without a log, if the logs of others show that the names are not in UTC."""
    if lacking := [clip for clip in clips if not clip.header.logged_start]:
        for file, header, start_ns in (clip for clip in clips if clip.header.logged_start):
            with suppress(InputError):
                if abs(named_start_ns(file, header._replace(logged_start=""), recorder) - start_ns) > MINUTE:
                    return lacking
    return []


def _assign(file: File, header: Header, recorders: Sequence[Recorder]) -> dict[Recorder, Clip]:
    """Return the file at its name's time, for each recorder that has it among its files."""
    if not (makers := [recorder for recorder in recorders if recorder.made(file.url)]):
        raise InputError("no row of the recorders table has it among its files")
    found = {}
    for recorder in makers:
        clip = Clip(file, header, named_start_ns(file, header, recorder))
        if clip.start_ns < EARLIEST_NS or clip.end_ns > time.time_ns() + AHEAD_NS:
            raise InputError(f"its date, {times.iso(clip.start_ns)}, is one that no working clock gives")
        if _deployed(recorder, clip) and (recorder.track or 1) > header.tracks:
            raise InputError(f"it has no track {recorder.track} for {recorder.channel}")
        found[recorder] = clip
    deployed = [recorder for recorder, clip in found.items() if _deployed(recorder, clip)]
    for one, other in pairwise(sorted(deployed, key=lambda recorder: (recorder.channel, recorder.start_ns))):
        if one.channel == other.channel and other.start_ns < one.end_ns:
            raise InputError(f"two rows of the recorders table give it to {one.channel} for the same time")
    return found


def _deployed(recorder: Recorder, clip: Clip) -> bool:
    return clip.start_ns < recorder.end_ns and clip.end_ns > recorder.start_ns


def _joined(recorder: Recorder, clips: Iterable[Clip], before: Mapping[tuple[str, str], int]) -> list[Clip]:
    joined: list[Clip] = []
    named_ns = 0
    for clip in sorted(clips, key=lambda clip: (clip.start_ns, clip.file.url)):
        precise = joined and clip.start_ns % SECOND != named_ns % SECOND
        named_ns, within_ns = clip.start_ns, _FRACTION_NS if precise else SECOND - 1000
        # A file may be there twice, so the one that it continues need not be the last.
        ends_ns = [other.end_ns for other in joined[-4:] if other.header.rate_hz == clip.header.rate_hz]
        kept_ns = before.get((clip.file.url, recorder.method), named_ns)
        alone_ns = kept_ns if abs(kept_ns - named_ns) < SECOND else named_ns
        start_ns = max((end_ns for end_ns in ends_ns if abs(end_ns - named_ns) < within_ns), default=alone_ns)
        joined.append(clip._replace(start_ns=start_ns))
    return sorted(joined, key=lambda clip: clip.start_ns)


def _doubts(recorder: Recorder, clips: list[Clip]) -> Iterable[str]:
    if not recorder.track and (several := next((c for c in clips if c.header.tracks > 1), None)):
        yield (
            f"{several.file} has {several.header.tracks} tracks, and {recorder.channel} is the first. For "
            "others, repeat --as, or give --track or the recorders table's track"
        )
    if padded := [clip for clip in clips if clip.header.unused_bytes]:
        more = f". So it is with {len(padded) - 1} more files" * (len(padded) > 1)
        yield (
            f"{padded[0].file}: {padded[0].header.unused_bytes:,} bytes after its stated end are not taken "
            f"for sound{more}"
        )
    if recorder.skip_s and all(clip.end_ns - clip.start_ns <= recorder.skip_s * SECOND for clip in clips):
        yield f"{recorder.channel}: skipping {recorder.skip_s:g} s of each file leaves nothing of any"
    if shared := [(a, b) for a, b in pairwise(clips) if a.end_ns - b.start_ns > 2 * SECOND]:
        more = f", as do {len(shared) - 1} more pairs" * (len(shared) > 1)
        yield (
            f"{shared[0][0].file} and {shared[0][1].file} overlap in time{more}. "
            "Where they differ, one copy holds: are they from one recorder?"
        )

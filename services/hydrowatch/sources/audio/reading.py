"""A recorder's clips as the front end's series: without calibration tones, and joined only where they fit."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from hydrowatch.core.storage import File
from hydrowatch.core.times import SECOND, iso
from hydrowatch.sources.audio.clips import Clip
from hydrowatch.sources.audio.files import Counts, Track
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.sources.audio.tones import tones_end_s
from hydrowatch.waveform.copies import join
from hydrowatch.waveform.segments import Segment, Series

_NEARBY, _JUMP = 64, 8
_BREAK_NS = SECOND // 80
"""The front end takes a hole of this length for a gap, and tapers the samples on both sides."""


class ClipReader(ExitStack):
    """Reads stretches in time order, and keeps a file open for as long as it is needed."""

    def __init__(self, recorder: Recorder, clips: Sequence[Clip]) -> None:
        super().__init__()
        self._recorder, self._clips = recorder, clips
        self.full_count = max(clip.header.full_count for clip in clips)
        self.warnings: dict[str, str] = {}
        self.damaged: set[File] = set()
        self._open: dict[Clip, tuple[ExitStack, Track]] = {}
        self._skipped_ns: dict[Clip, int] = {}

    def read(self, rate_hz: int, start_ns: int, end_ns: int) -> Series:
        for clip in [clip for clip in self._open if clip.end_ns <= start_ns]:
            self._open.pop(clip)[0].close()
        start_ns, end_ns = max(start_ns, self._recorder.start_ns), min(end_ns, self._recorder.end_ns)
        segments: list[Segment] = []
        for clip in self._clips:
            if clip.header.rate_hz == rate_hz and clip.start_ns < end_ns and clip.end_ns > start_ns:
                first, stop = clip.frame(max(start_ns, self._sound_start_ns(clip))), clip.frame(end_ns)
                if stop > first:
                    samples = self._samples(clip, first, stop)
                    segment = Segment(clip.time_ns(first), rate_hz, samples, began_ns=clip.start_ns)
                    if segments and _jumps(segments[-1], segment):
                        segment = segment.cut(segment.start_ns + _BREAK_NS, end_ns)
                    segments += [segment] * bool(len(segment.samples))
        return join(Series.of(segments))

    def _sound_start_ns(self, clip: Clip) -> int:
        if clip not in self._skipped_ns:
            rate_hz, skip_s = clip.header.rate_hz, self._recorder.skip_s
            if skip_s is None and (
                skip_s := tones_end_s(
                    lambda seconds: self._samples(clip, 0, min(int(seconds * rate_hz), clip.header.frames)),
                    rate_hz,
                )
            ):
                self.warnings["tones"] = (
                    f"{self._recorder.channel}: files begin with a calibration tone, which is left out. "
                    "--skip sets its length, and --skip 0 keeps it"
                )
            self._skipped_ns[clip] = round((skip_s or 0) * SECOND)
        return clip.start_ns + self._skipped_ns[clip]

    def _samples(self, clip: Clip, first: int, stop: int) -> Counts:
        if clip not in self._open:
            own = self.enter_context(ExitStack())
            stream, track = own.enter_context(clip.file.open()), (self._recorder.track or 1) - 1
            self._open[clip] = (
                own,
                own.enter_context(closing(Track(stream, clip.header, track, self.full_count))),
            )
        samples = np.empty(stop - first, np.float32)
        if not self._open[clip][1].read(first, samples):
            at_ns = clip.time_ns(first + int(np.isnan(samples).argmax()))
            self.damaged.add(clip.file)
            self.warnings.setdefault(
                clip.file.url, f"{clip.file}: it is damaged at {iso(at_ns)}. What cannot be read is left out"
            )
        return samples


def _jumps(before: Segment, after: Segment) -> bool:
    """Tell whether two files that seem to meet have lost sound between them, which would add a click."""
    if abs(after.start_ns - before.end_ns) > _BREAK_NS:
        return False
    tail, head = before.samples[-_NEARBY:], after.samples[:_NEARBY]
    bends = np.concatenate([np.diff(tail, 2), np.diff(head, 2), [1]])
    across = np.diff(np.concatenate([tail[-2:], head[:2]]), 2)
    return bool(np.abs(across).max(initial=0) > _JUMP * np.sqrt(np.mean(bends**2)))

"""Cuts a recorder's time into stretches that can be measured independently."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.config import Settings
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.sources.audio.clips import Clip
from hydrowatch.sources.audio.recorders import Recorder

DETECTOR_MARGIN_NS = 2 * MINUTE
"""These whole minutes hold all that the detector needs on either side of a block."""


@dataclass(frozen=True)
class Stretch:
    """Up to an hour of whole minutes, with the clips that reach into them or into their margins."""

    recorder: Recorder
    clips: tuple[Clip, ...]
    start_ns: int
    end_ns: int
    margin_ns: int

    def span_ns(self, clip: Clip, margin_ns: int = 0) -> tuple[int, int]:
        """Return the part of a clip's time that belongs to the stretch. It may end before it starts."""
        return (
            max(clip.start_ns, self.start_ns - margin_ns, self.recorder.start_ns),
            min(clip.end_ns, self.end_ns + margin_ns, self.recorder.end_ns),
        )

    def minutes_ns(self, rate_hz: int) -> NDArray[np.int64]:
        """Return the minutes in which the clips of one sample rate have samples, margins included."""
        spans = [self.span_ns(clip, self.margin_ns) for clip in self.clips if clip.header.rate_hz == rate_hz]
        touched = {at for start, end in spans for at in range(start - start % MINUTE, end, MINUTE)}
        return np.array(sorted(touched), np.int64)


def by_hour(recorder: Recorder, clips: Iterable[Clip], settings: Settings) -> Iterator[Stretch]:
    """Yield a stretch for each hour of the clock in which the deployment has sound."""
    margin_ns = DETECTOR_MARGIN_NS * (recorder.channel in settings.detector.channels)
    hours, with_sound = defaultdict(list), set[int]()
    for clip in clips:
        start_ns, end_ns = max(clip.start_ns, recorder.start_ns), min(clip.end_ns, recorder.end_ns)
        with_sound.update(range(start_ns // HOUR, (end_ns - 1) // HOUR + 1))
        for hour in range((start_ns - margin_ns) // HOUR, (end_ns - 1 + margin_ns) // HOUR + 1):
            hours[hour].append(clip)
    for hour in sorted(with_sound):
        yield Stretch(recorder, tuple(hours[hour]), hour * HOUR, (hour + 1) * HOUR, margin_ns)

"""Cuts a recorder's time into stretches that can be measured independently."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core import spans
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.spans import Span
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.sources.audio.clips import Clip
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.sources.recordings import DETECTOR_MARGIN_NS


@dataclass(frozen=True)
class Stretch:
    """Up to an hour of whole minutes, with the clips that reach into them or into their margins."""

    recorder: Recorder
    clips: tuple[Clip, ...]
    start_ns: int
    end_ns: int
    margin_ns: int
    new: list[Span] = field(default_factory=list)
    """The parts of it that were asked for. The rest is there to complete their minutes and blocks."""
    closes: list[Clip] = field(default_factory=list)
    """The clips that were asked for, and that no later stretch needs."""

    def span_ns(self, clip: Clip, margin_ns: int = 0) -> Span:
        """Return the part of a clip's time that belongs to the stretch. It may end before it starts."""
        return (
            max(clip.start_ns, self.start_ns - margin_ns, self.recorder.start_ns),
            min(clip.end_ns, self.end_ns + margin_ns, self.recorder.end_ns),
        )

    def minutes_ns(self, rate_hz: int) -> NDArray[np.int64]:
        """Return the minutes in which the clips of one sample rate have samples, margins included."""
        own = [self.span_ns(clip, self.margin_ns) for clip in self.clips if clip.header.rate_hz == rate_hz]
        touched = {at for start, end in own for at in range(start - start % MINUTE, end, MINUTE)}
        return np.array(sorted(touched), np.int64)


def results_reach(channel: str, found: Iterable[Span], settings: Settings) -> list[Span]:
    """Return the whole minutes, or the detector's whole blocks, whose results rest on these times."""
    if channel in settings.detector.channels:
        return spans.widened(found, BLOCK, DETECTOR_MARGIN_NS)
    return spans.widened(found, MINUTE)


def by_hour(
    recorder: Recorder, clips: Iterable[Clip], wanted: Mapping[Clip, Span], settings: Settings
) -> list[Stretch]:
    """Return the stretches that measure the wanted part of some clips, one for each hour of the clock.

    A minute that two clips share is measured from both, whichever of them is wanted.
    """
    margin_ns = DETECTOR_MARGIN_NS * (recorder.channel in settings.detector.channels)
    deployed = [(recorder.start_ns, recorder.end_ns)]
    new = spans.intersection(wanted.values(), deployed)
    due, hours = results_reach(recorder.channel, new, settings), defaultdict(list)
    for clip in clips:
        for hour in range((clip.start_ns - margin_ns) // HOUR, (clip.end_ns - 1 + margin_ns) // HOUR + 1):
            hours[hour * HOUR].append(clip)
    stretches, last = [], dict[Clip, Stretch]()
    for hour_ns, near in sorted(hours.items()):
        if parts := spans.intersection([(hour_ns, hour_ns + HOUR)], due):
            start_ns, end_ns = parts[0][0], parts[-1][1]
            own = tuple(
                c for c in near if c.start_ns < end_ns + margin_ns and c.end_ns > start_ns - margin_ns
            )
            stretch = Stretch(
                recorder, own, start_ns, end_ns, margin_ns, spans.intersection([(start_ns, end_ns)], new)
            )
            if spans.union(map(stretch.span_ns, own)):
                stretches.append(stretch)
                last |= {clip: stretch for clip in own if clip in wanted}
    for clip, stretch in last.items():
        stretch.closes.append(clip)
    return stretches

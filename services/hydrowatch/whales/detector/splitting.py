"""A pulse that runs into its echoes, or into another pulse, is cut apart from them."""

from itertools import pairwise

import numpy as np

from hydrowatch.whales.detector.events import Candidate
from hydrowatch.whales.detector.excerpt import squared
from hydrowatch.whales.detector.levels import MeasuredCall

_PULSE_SMOOTHING_S = 0.25
_VALLEY, _WEAKER = 10**-0.7, 10**-0.2


def pulses(sound: MeasuredCall, event: Candidate, pad_s: float) -> list[Candidate]:
    """Cut an event at the deep valleys between its pulses, and drop pulses that follow a stronger one.

    The list is empty if the event is a single pulse. ``pad_s`` is what measuring will add at each end.
    """
    cut = sound.excerpt
    waveform = cut.envelope()
    step_s = cut.length_s / len(waveform)
    window = np.hanning(2 * max(1, round(_PULSE_SMOOTHING_S / step_s)) + 1)
    power = np.convolve(squared(waveform), window / window.sum())[len(window) // 2 :][: len(waveform)]
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    peaks: list[int] = []
    for top in tops[power[tops] > max(0.02 * power.max(), 4 * sound.background * step_s)].tolist():
        if not peaks or power[peaks[-1] : top].min() < _VALLEY * min(power[peaks[-1]], power[top]):
            peaks.append(top)
        elif power[top] > power[peaks[-1]]:
            peaks[-1] = top
    valleys = [cut.start + step_s * (a + int(power[a:b].argmin())) for a, b in pairwise(peaks)]
    if not valleys:
        return []
    edges = pairwise([event.start - pad_s, *valleys, event.end + pad_s])
    kept = power[peaks] >= _WEAKER * np.maximum.accumulate(power[peaks])
    return [
        event._replace(start=start + pad_s, end=end - pad_s, centre=(start + end) / 2)
        for (start, end), keep in zip(edges, kept, strict=True)
        if keep
    ]

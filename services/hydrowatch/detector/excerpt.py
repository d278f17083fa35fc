"""A short calibrated piece of a recording, in one band."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from hydrowatch.detector.recording import Recording, Span, overlapping

_RAMP_S = 0.06


class Excerpt(NamedTuple):
    start: float
    length_s: float
    frequencies: np.ndarray
    spectrum: np.ndarray
    """Scaled so that the squares add up to the energy, in µPa²s for pressure."""
    weights: np.ndarray
    """What each sample was multiplied by: 1, but for the ramps and the hidden stretches."""

    def envelope(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and the complex waveform whose squares add up to the energy."""
        count = fft.next_fast_len(2 * len(self.spectrum))
        times = self.start + np.arange(count) * (self.length_s / count)
        return times, fft.ifft(self.spectrum, count, norm="ortho")


def excerpt(
    recording: Recording, span: Span, low_hz: float, high_hz: float, hidden: Sequence[Span] = ()
) -> Excerpt | None:
    """All of ``span`` at full weight, with ramps outside it. None without a response."""
    rate = recording.rate_hz
    ramp_s = max(_RAMP_S, 2 / max(low_hz, 2))
    ramp = _ramp(max(2, round(ramp_s * rate)))
    count = fft.next_fast_len(int((span[1] - span[0]) * rate) + 2 * len(ramp), real=True)
    spare = count - int((span[1] - span[0]) * rate) - 2 * len(ramp)
    first = round(span[0] * rate) - len(ramp)
    weights = np.ones(count, np.float32)
    weights[: len(ramp)], weights[count - spare :] = ramp, 0
    weights[count - spare - len(ramp) : count - spare] = ramp[::-1]
    for start, end in overlapping(hidden, first / rate, (first + count) / rate):
        times = (first + np.arange(count)) / rate
        weights *= np.sin(np.pi / 2 * (np.maximum(start - times, times - end) / ramp_s).clip(0, 1)) ** 2
    lowest = max(1, round(low_hz * count / rate))
    bins = np.arange(lowest, min(max(lowest, round(high_hz * count / rate)), count // 2) + 1)
    frequencies = bins * (rate / count)
    gain = recording.gain(frequencies, span[0])
    if gain is None:
        return None
    spectrum = fft.rfft(recording.cut(first, count) * weights)[bins] * (np.sqrt(2 / (count * rate)) / gain)
    return Excerpt(first / rate, count / rate, frequencies, spectrum, weights)


def squared(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


@lru_cache(maxsize=256)
def _ramp(length: int) -> np.ndarray:
    return (np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length) ** 2).astype(np.float32)

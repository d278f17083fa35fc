"""A short calibrated piece of a recording, in one band."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from hydrowatch.whales.detector.recording import Calibration, Interval, Recording, overlapping

_RAMP_S = 0.06


class BandCut(NamedTuple):
    start: float
    length_s: float
    frequencies: np.ndarray
    spectrum: np.ndarray
    """It is scaled so that the squares add up to the energy, in µPa²s for pressure."""
    weights: np.ndarray
    """What each sample was multiplied by: 1, but for the ramps and the hidden stretches."""

    def envelope(self) -> np.ndarray:
        """Return the complex waveform over ``length_s``. Its squares add up to the energy too."""
        return np.fft.ifft(self.spectrum, _round_up(2 * len(self.spectrum)), norm="ortho")


def excerpt(
    recording: Recording, span: Interval, low_hz: float, high_hz: float, hidden: Sequence[Interval] = ()
) -> BandCut | None:
    """Cut out ``span`` at full weight, with ramps outside it. Returns None without a response."""
    if (calibration := recording.calibration(span[0])) is None:
        return None
    rate, ramp_s = recording.rate_hz, max(_RAMP_S, 2 / max(low_hz, 2))
    ramp = max(2, round(ramp_s * rate))
    first, weights = round(span[0] * rate) - ramp, _window(int((span[1] - span[0]) * rate), ramp)
    count = len(weights)
    for start, end in overlapping(hidden, first / rate, (first + count) / rate):
        times = (first + np.arange(count)) / rate
        outside = (np.maximum(start - times, times - end) / ramp_s).clip(0, 1)
        weights = (weights * np.sin(np.pi / 2 * outside) ** 2).astype(np.float32)
    lowest = max(1, round(low_hz * count / rate))
    beyond = min(max(lowest, round(high_hz * count / rate)), count // 2) + 1
    frequencies, scale = _scale(calibration, rate, count)
    bins = slice(lowest, beyond)
    spectrum = fft.rfft(recording.cut(first, count) * weights, overwrite_x=True)[bins] * scale[bins]
    return BandCut(first / rate, count / rate, frequencies[bins], spectrum, weights)


@lru_cache(maxsize=64)
def _scale(calibration: Calibration, rate_hz: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies of a transform of ``count`` steps, and the factors that calibrate it."""
    frequencies = fft.rfftfreq(count, 1 / rate_hz)
    return frequencies, (2 / rate_hz / count) ** 0.5 / calibration.gain(frequencies)


def _window(flat: int, ramp: int) -> np.ndarray:
    """Zeros at the end make up a length that is quick to transform."""
    weights = np.zeros(_round_up(flat + 2 * ramp), np.float32)
    weights[:ramp], weights[ramp : ramp + flat] = _ramp(ramp), 1
    weights[ramp + flat : flat + 2 * ramp] = _ramp(ramp)[::-1]
    return weights


def _round_up(count: int) -> int:
    """Round up to a power of two, or 1.5 times one, so that few FFT plans are needed."""
    power = 1 << count.bit_length()
    return power * 3 // 4 if count <= power * 3 // 4 else power


def energies(
    recording: Recording, starts: np.ndarray, duration: float, low_hz: float, high_hz: float
) -> tuple[np.ndarray, float]:
    """Return the energies of excerpts of one length (NaN without a response), and the time in each."""
    rate = recording.rate_hz
    ramp = max(2, round(2 / low_hz * rate))
    weights = _window(int(duration * rate), ramp)
    count = len(weights)
    bins = slice(round(low_hz * count / rate), round(high_hz * count / rate) + 1)
    cuts = np.array([recording.cut(round(start * rate) - ramp, count) for start in starts.tolist()])
    power = squared(fft.rfft(cuts * weights, overwrite_x=True)[:, bins]) * (2 / rate / count)
    found = np.full(len(starts), np.nan)
    for (first, last), calibration in recording.calibrations:
        own = (first <= starts) & (starts < last)
        found[own] = power[own] @ (
            1 / squared(calibration.gain(np.arange(bins.start, bins.stop) * (rate / count)))
        )
    return found, float(weights @ weights) / rate


def squared(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


@lru_cache(maxsize=256)
def _ramp(length: int) -> np.ndarray:
    return (np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length) ** 2).astype(np.float32)

"""How well a sound follows the contour of a call type, as a score from 0 to 1.

This is spectrogram correlation (Mellinger and Clark 2000), normalised so that it does not grow with the
level. With a the amplitude of the spectrogram above the noise, and w a taper along the contour,

    score = (Σ w a)² / (Σ w² · Σ a²)

where the first two sums run along the contour, and the last over the sound's surroundings. It is 1 if the
sound fills the contour and nothing else. Energy beside the contour lowers it, and so do holes along it.
What comes after the contour at the same frequency may be an echo, and is left out.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from hydrowatch.core.compiled import inner, summing_kernel
from hydrowatch.core.config.presets import CallType
from hydrowatch.whales.detector.excerpt import excerpt
from hydrowatch.whales.detector.levels import MeasuredCall
from hydrowatch.whales.detector.recording import Interval, Recording
from hydrowatch.whales.detector.spectrogram import Sonogram

_STRETCHES = (0.7, 1.0, 1.4)
_CELL = 0.7
"""The size of a cell, in standard deviations of the Gaussian window, both in time and in frequency."""
_REACH = 3
"""The window is cut off at this many standard deviations."""
_BEFORE, _AFTER, _BESIDE = 10, 3, 5
"""The surroundings of a sound, in the same standard deviations."""
_NOISE = 2.0
"""A cell counts by how far its power exceeds this many times the mean of the noise."""


def score(
    sound: MeasuredCall,
    kind: CallType,
    recording: Recording,
    spectrogram: Sonogram,
    hidden: Sequence[Interval],
) -> float:
    """Return the best score of the type's contours, each stretched, and moved in time and frequency."""
    blur_s, pad_hz = 1 / (2 * np.pi * kind.blur_hz), (_BESIDE + _REACH) * kind.blur_hz
    span = sound.start - _BEFORE * blur_s, sound.end + _AFTER * blur_s
    cut = excerpt(recording, span, max(sound.low_hz - pad_hz, 1), sound.high_hz + pad_hz, hidden)
    if cut is None or (calibration := recording.calibration(span[0])) is None:
        return 0.0
    noise = spectrogram.background_at(sound.start) / spectrogram.squared_gain(calibration)
    blur_bins = kind.blur_hz * cut.length_s
    step = max(1, round(_CELL * blur_bins))
    noise = np.interp(cut.frequencies, spectrogram.frequencies, noise)
    rows = _windowed(cut.spectrum, noise, blur_bins, step)
    waves = fft.ifft(rows, fft.next_fast_len(round(cut.length_s / blur_s / _CELL)), norm="forward")
    cell_s, cell_hz = cut.length_s / waves.shape[1], step / cut.length_s
    first, last = (round((time - cut.start) / cell_s) for time in span)
    lowest_hz = cut.frequencies[0] + (rows.shape[1] // 2) / cut.length_s
    best = _best(waves[:, first : last + 1], *_points(kind), cell_s, cell_hz, lowest_hz, kind.slide_hz)
    # A line holds the energy of a strip √π standard deviations wide.
    return min(1.0, best * np.pi**0.5 * _CELL * blur_s * kind.blur_hz / (cell_s * cell_hz))


@lru_cache(maxsize=256)
def _points(kind: CallType) -> tuple[np.ndarray, np.ndarray]:
    """Return rows of seconds, hertz and taper, a cell apart along each contour, and where each begins."""
    lines = []
    for contour in kind.contours:
        for stretch in _STRETCHES:
            seconds = np.linspace(0, stretch * contour.seconds, len(contour.hz))
            steps = np.hypot(np.diff(seconds) * 2 * np.pi * kind.blur_hz, np.diff(contour.hz) / kind.blur_hz)
            along = np.r_[0, steps.cumsum()]
            count = max(2, round(along[-1] / _CELL))
            at = (np.arange(count) + 0.5) / count
            place = (np.interp(at * along[-1], along, values) for values in (seconds, contour.hz))
            lines.append(np.column_stack([*place, np.sqrt(np.sin(np.pi * at))]))
    return np.concatenate(lines), np.cumsum([0, *map(len, lines)])


@summing_kernel
def _windowed(spectrum: np.ndarray, noise: np.ndarray, blur_bins: float, step: int) -> np.ndarray:
    """Return the spectrum under a Gaussian window at every ``step`` bins, scaled to a noise power of 1."""
    half = int(_REACH * blur_bins)
    window = np.exp(-0.5 * (np.arange(-half, half + 1) / blur_bins) ** 2)
    rows = np.empty((max(0, (len(spectrum) - len(window)) // step + 1), len(window)), np.complex64)
    for row in range(len(rows)):
        power = 0.0
        for k in range(len(window)):
            power += window[k] ** 2 * noise[row * step + k]
        scale = power**-0.5
        for k in range(len(window)):
            rows[row, k] = spectrum[row * step + k] * (window[k] * scale)
    return rows


@summing_kernel
def _best(
    waves: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    cell_s: float,
    cell_hz: float,
    lowest_hz: float,
    slide_hz: float,
) -> float:
    """Return the highest ratio of any line in any place. ``waves`` has a row for each frequency."""
    height, width = waves.shape
    # With zeros after each row, a line can be tried in all places in one long loop for each of its points.
    stride = width + int(points[:, 0].max() / cell_s) + 1
    amplitude = np.zeros(height * stride, np.float32)
    later = np.zeros((height, width + 1))  # the energy of each row from this cell on
    for row in range(height):
        for at in range(width - 1, -1, -1):
            power = max(0.0, waves[row, at].real ** 2 + waves[row, at].imag ** 2 - _NOISE)
            amplitude[row * stride + at], later[row, at] = np.sqrt(power), later[row, at + 1] + power
    total, best, slide = later[:, 0].sum(), 0.0, round(slide_hz / cell_hz)
    for line in range(len(starts) - 1):
        own = points[starts[line] : starts[line + 1]]
        times = np.rint(own[:, 0] / cell_s).astype(np.int64)
        rows = np.rint((own[:, 1] - lowest_hz) / cell_hz).astype(np.int64)
        # A line is put where it collects most, with its middle point in the picture.
        middle = len(own) // 2
        low, high = max(0, rows[middle] - slide), min(height, rows[middle] + slide + 1)
        times, rows = times - times[middle], rows - rows[middle]
        sums = np.zeros(max(0, high - low) * stride, np.float32)
        for i in range(len(own)):
            offset, weight = (low + rows[i]) * stride + times[i], np.float32(own[i, 2])
            source, target = amplitude[max(offset, 0) :], sums[max(-offset, 0) :]
            for at in range(min(len(source), len(target))):
                target[at] += weight * source[at]
        top, top_row, top_at = np.float32(0), 0, 0
        for row in range(high - low):
            for at, collected in enumerate(sums[row * stride : row * stride + width]):
                if collected > top:
                    top, top_row, top_at = collected, low + row, at
        if top > 0:
            energy = total - _echoes(later, times + top_at, rows + top_row)
            best = max(best, top**2 / (own[:, 2] ** 2).sum() / max(energy, 1e-9 * total))
    return best


@inner
def _echoes(later: np.ndarray, times: np.ndarray, rows: np.ndarray) -> float:
    """Return the energy that follows a line, at its frequencies and those next to them."""
    energy = 0.0
    for row in range(max(0, rows.min() - 1), min(len(later), rows.max() + 2)):
        nearest = 0
        for i in range(len(rows)):  # of a level line, the last point counts
            nearest = i if abs(rows[i] - row) <= max(1, abs(rows[nearest] - row)) else nearest
        energy += later[row, min(max(times[nearest] + _AFTER, 0), later.shape[1] - 1)]
    return energy

"""The spectrum of a fast recording above 434 Hz, from overlapping frames of a second.

One frame fades out while the next fades in, and the squares of the two fades add up to one. So every sample
counts the same, and a pulse has the same level wherever it falls. Hann windows that overlap by half would
weigh it by up to 3 dB more or less, and take 1.6 times as long.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.compiled import kernel
from hydrowatch.waveform.segments import Samples
from hydrowatch.waveform.timeline import Integers

_FADE = 0.2
"""The share of a frame that overlaps the next."""
_AT_ONCE = 12
"""The FFT works on four frames side by side, and each call costs it fresh memory."""


def frame_size(rate_hz: float) -> int:
    return int(fft.next_fast_len(round(rate_hz), real=True))


def add_squares(run: Samples, size: int, squares: NDArray[np.float64]) -> int:
    """Add |FFT|² of each frame of an unbroken run to ``squares``. Returns the sum of the squared windows."""
    rise = _rise(round(_FADE * size))
    length = len(run) - len(rise)
    count = -(-length // (size - len(rise)))
    starts = np.arange(count + 1) * length // count
    frames = np.empty((_AT_ONCE, size), np.float32)
    for first in range(0, count, _AT_ONCE):
        some = frames[: count - first]
        _cut(run, starts[first:], rise, some)
        _add(fft.rfft(some).view(np.float32), squares)
    return length


@lru_cache(maxsize=16)
def _rise(length: int) -> NDArray[np.float32]:
    """The slope of the Vorbis window, whose leak falls by 18 dB an octave."""
    return np.sin(np.pi / 2 * np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length) ** 2).astype(np.float32)


@kernel
def _cut(run: Samples, starts: Integers, rise: NDArray[np.float32], frames: NDArray[np.float32]) -> None:
    for row in range(len(frames)):
        part, frame = run[starts[row] : starts[row + 1] + len(rise)], frames[row]
        offset = part[0]
        for i in range(len(part)):
            frame[i] = part[i] - offset
        tail, padding = frame[len(part) - len(rise) : len(part)], frame[len(part) :]
        for i in range(len(rise)):
            frame[i] *= rise[i]
        for i in range(len(rise)):
            tail[i] *= rise[np.uint64(len(rise) - 1 - i)]
        for i in range(len(padding)):
            padding[i] = 0


@kernel
def _add(spectra: NDArray[Any], squares: NDArray[np.float64]) -> None:
    """``spectra`` alternates real and imaginary parts."""
    for row in range(len(spectra)):
        spectrum = spectra[row]
        for k in range(len(squares)):
            squares[k] += np.float64(spectrum[2 * k]) ** 2 + np.float64(spectrum[2 * k + 1]) ** 2

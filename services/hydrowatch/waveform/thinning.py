"""Lowers the sample rate of fast recordings, for work that needs only their low frequencies.

The filter is a B-spline. It is short, and it droops in the pass band, so ``response`` must be divided out.
"""

from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import summing_kernel
from hydrowatch.waveform.segments import Samples

_ORDER, _OVERSAMPLING = 8, 4.6
"""Together they keep aliases 89 dB down at the highest wanted frequency, and far more below it."""


def step_for(rate_hz: float, top_hz: float) -> int:
    """Return how many samples may become one, if nothing above ``top_hz`` is wanted."""
    return max(1, int(rate_hz / (_OVERSAMPLING * top_hz)))


def response(hz: NDArray[np.float64], rate_hz: float, step: int) -> NDArray[np.float64]:
    """Return the filter's gain. ``rate_hz`` is the rate before thinning."""
    return (np.sinc(hz * step / rate_hz) / np.sinc(hz / rate_hz)) ** _ORDER


def reach(step: int) -> int:
    """Return how many samples the filter needs on either side of one that is kept."""
    return _ORDER * (step - 1) // 2


def thin(samples: Samples, step: int) -> NDArray[np.float64]:
    """Filter the samples, and keep every ``step``-th from number ``reach(step)`` on."""
    return _filter(samples, _taps(step).astype(samples.dtype), step)


@lru_cache(maxsize=16)
def _taps(step: int) -> NDArray[np.float64]:
    return reduce(np.convolve, [np.full(step, 1 / step)] * _ORDER)


@summing_kernel
def _filter(samples: Samples, taps: Samples, step: int) -> NDArray[np.float64]:
    kept = np.empty(max(0, (len(samples) - len(taps)) // step + 1))
    for j in range(len(kept)):
        part = samples[j * step : j * step + len(taps)]
        offset = part[len(taps) // 2]  # without it, an offset would use up the precision of float32
        total = offset - offset
        for i in range(len(taps)):
            total += taps[i] * (part[i] - offset)
        kept[j] = np.float64(offset) + total
    return kept

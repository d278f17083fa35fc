"""Tells whether calibrated samples can be the sound of an ocean. If not, their response does not fit them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import kernel
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.segments import Samples
from hydrowatch.waveform.timeline import Integers

QUIETEST_DB = 35.0
"""In dB re 1 µPa²/Hz up to 100 Hz, some 10 dB below the quietest seas. It falls by 15 dB a decade above."""
LOUDEST_DB = 195.0
"""In dB re 1 µPa, over all frequencies and a whole minute."""
_PROBES = 256

_TOO_QUIET = (
    "its level is far below that of any ocean: the sensitivity may be wrong, or the samples "
    "may already be in pascals or volts, while the response is for counts"
)
_TOO_LOUD = (
    "its level is far above that of any ocean: the response may lack a gain, or be per µPa "
    "while its unit says Pa"
)


def doubts(samples: Samples, runs: Integers, epoch: Epoch, rate_hz: float) -> list[tuple[int, str]]:
    """Return the number of each minute whose level is impossible, with the likely cause."""
    lowest, highest = _limits(epoch, rate_hz)
    steps = _mean_square_steps(samples, runs)
    (impossible,) = ((steps < lowest) | (steps > highest)).nonzero()
    return [(i, _TOO_QUIET if steps[i] < lowest else _TOO_LOUD) for i in impossible.tolist()]


@lru_cache(maxsize=20_000)
def _limits(epoch: Epoch, rate_hz: float) -> tuple[float, float]:
    """Return the mean square step between samples that white noise gives at each of the two limits."""
    low_hz, high_hz = np.clip(epoch.known_hz, 0.01 * rate_hz, 0.45 * rate_hz)
    hz = np.linspace(low_hz, high_hz, 45)
    unit = np.trapezoid(np.abs(epoch.gain(hz) * 2 * np.sin(np.pi * hz / rate_hz)) ** 2, hz)
    if not unit > 0:
        return 0, np.inf
    centre_hz = 0.35 * rate_hz  # steps stress the top of the spectrum
    quietest_db = QUIETEST_DB - 15 * np.log10(max(centre_hz / 100, 1))
    return unit * 10 ** (quietest_db / 10), unit * 10 ** (LOUDEST_DB / 10) / (rate_hz / 2)


@kernel
def _mean_square_steps(samples: Samples, runs: Integers) -> NDArray[np.float64]:
    """Estimate each minute's mean square step from a few hundred of its steps. It is NaN without any."""
    sums, counts = np.zeros(runs[-1, 0] + 1), np.zeros(runs[-1, 0] + 1)
    for run in runs:
        for i in range(run[1] + 1, run[2], (run[2] - run[1]) // _PROBES | 1):
            sums[run[0]] += (np.float64(samples[i]) - samples[i - 1]) ** 2
            counts[run[0]] += 1
    for i in range(len(sums)):
        sums[i] /= counts[i]
    return sums

"""Continuing the microseism past the ends of a run of samples, so that no end cuts it off.

What differencing leaves of a strong microseism still leaks from a short taper into 1-10 Hz: by 0.4 dB
on a flat sensor under 70 dB of it, and by over 1 dB in a minute with gaps. But it is slow enough to be
predicted from two seconds of samples, and the prediction can fade out gently where there is no data.
It holds nothing above 1 Hz, so it fills no gap in any band.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FIT_S = 2.0
FADE_S = 3.0
_BLOCKS = 20
_SWELL_HZ = np.linspace(0, 0.4, 60)
_PRIOR = np.where(_SWELL_HZ < 0.02, 1e7, 2e3)
"""Power at each frequency over that of the noise in a block's mean. Drift and tide come first."""
_MODES = 8


class Swell(NamedTuple):
    """``shapes.T @ fit @ means`` is the predicted second difference, from the first blocks' means."""

    fit: NDArray[np.float64]
    shapes: NDArray[np.float64]
    block: int
    outside: int
    """How many of the shapes' samples lie before the run. They are already faded."""


@lru_cache(maxsize=16)
def swell(rate_hz: float, inside_s: float) -> Swell:
    """The posterior mean of a Gaussian process that is band-limited to the microseism."""
    block, outside = max(1, int(FIT_S * rate_hz / _BLOCKS)), int(FADE_S * rate_hz)
    centres_s = (np.arange(min(_BLOCKS, int(FIT_S * rate_hz))) * block + (block - 1) / 2) / rate_hz
    seen = _waves(centres_s) * np.tile(np.sinc(_SWELL_HZ * block / rate_hz), 2)
    left, strength, right = np.linalg.svd(seen, full_matrices=False)
    fit = (left * (strength / (strength**2 + 1))).T[:_MODES]
    curvature = -np.tile((2 * np.sin(np.pi * _SWELL_HZ / rate_hz)) ** 2, 2)
    coarse_s = np.linspace(-FADE_S, inside_s + 1, 1000)
    modes = right[:_MODES] @ (_waves(coarse_s) * curvature).T
    steps = np.arange(-outside, int(inside_s * rate_hz))
    fade = 0.5 + 0.5 * np.cos(np.pi * np.minimum(steps, 0) / outside)
    shapes = np.array([np.interp((steps + 1) / rate_hz, coarse_s, mode) * fade for mode in modes])
    return Swell(np.ascontiguousarray(fit), shapes, block, outside)


def _waves(times_s: NDArray[np.float64]) -> NDArray[np.float64]:
    phase = 2 * np.pi * np.outer(times_s, _SWELL_HZ)
    waves: NDArray[np.float64] = np.hstack([np.cos(phase), np.sin(phase)]) * np.tile(np.sqrt(_PRIOR), 2)
    return waves

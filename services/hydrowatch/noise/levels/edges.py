"""Ends a run of samples without a click.

A short taper leaks two things into 1-10 Hz. Loud tones, which differencing has lifted by 50 dB or more
over 1 Hz, need a very smooth taper. Strong microseism needs a long one: on a flat sensor under 70 dB of
it, a minute with gaps would read over 1 dB high. But microseism is slow enough to be predicted from two
seconds of samples, and the prediction can fade out gently where there is no data. It holds nothing above
1 Hz, so it fills no gap in any band.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner
from hydrowatch.waveform.screening import SHORTEST_RUN_S

Floats = NDArray[np.float64]

TAPER_S = 0.4
GAP_TAPER_S = 1.0
"""The taper at a gap is longer, as every further edge in a minute adds its leak."""
FIT_S = SHORTEST_RUN_S
_FADE_S = 3.0
_LOCAL_S, _HOP_S = 0.4, 0.1
"""The prediction starts from local means this wide, which tones do not reach."""
_KAISER_BETA = 9
_SWELL_HZ = np.linspace(0, 0.4, 60)
_PRIOR = np.where(_SWELL_HZ < 0.02, 1e7, 2e3)
"""Power at each frequency over that of the noise in a local mean. Drift and tide come first."""
_MODES = 6

# The taper is the running sum of a Kaiser window, so its leak is that window's side lobes.
_RISE = np.append(0, np.kaiser(2**14, _KAISER_BETA).cumsum())
_RISE /= _RISE[-1]


class Edge(NamedTuple):
    """``shapes.T @ fit @ means`` is the microseism's predicted second difference."""

    window: Floats
    hop: int
    fit: Floats
    shapes: Floats
    outside: int
    """How many of the shapes' samples lie before the run. They are already faded."""


@lru_cache(maxsize=16)
def edge(rate_hz: float) -> Edge:
    """Prepare the posterior mean of a Gaussian process that is band-limited to the microseism."""
    window = np.kaiser(max(1, int(_LOCAL_S * rate_hz)), _KAISER_BETA)
    hop, outside = max(1, int(_HOP_S * rate_hz)), int(_FADE_S * rate_hz)
    starts = np.arange(0, int(FIT_S * rate_hz) - len(window) + 1, hop)
    offsets_s = (np.arange(len(window)) - (len(window) - 1) / 2) / rate_hz
    passed = [np.average(np.cos(2 * np.pi * hz * offsets_s), weights=window) for hz in _SWELL_HZ]
    seen = _waves((starts + (len(window) - 1) / 2) / rate_hz) * np.tile(passed, 2)
    left, strength, right = np.linalg.svd(seen, full_matrices=False)
    fit = (left * (strength / (strength**2 + 1))).T[:_MODES]
    curvature = -np.tile((2 * np.sin(np.pi * _SWELL_HZ / rate_hz)) ** 2, 2)
    coarse_s = np.linspace(-_FADE_S, GAP_TAPER_S + 1, 1000)
    modes = right[:_MODES] @ (_waves(coarse_s) * curvature).T
    steps = np.arange(-outside, int(GAP_TAPER_S * rate_hz))
    fade = 0.5 + 0.5 * np.cos(np.pi * np.minimum(steps, 0) / outside)
    shapes = np.array([np.interp((steps + 1) / rate_hz, coarse_s, mode) * fade for mode in modes])
    return Edge(window / window.sum(), hop, np.ascontiguousarray(fit), shapes, outside)


def _waves(times_s: Floats) -> Floats:
    phase = 2 * np.pi * np.outer(times_s, _SWELL_HZ)
    waves: Floats = np.hstack([np.cos(phase), np.sin(phase)]) * np.tile(np.sqrt(_PRIOR), 2)
    return waves


@inner
def soften(run: NDArray[Any], length: int, edge: Edge, out: NDArray[Any], first: int, step: int) -> float:
    """Cross-fade from the predicted microseism to the differenced run. Returns the weight lost.

    The run lies in ``out`` from ``first`` on, by ``step``. The prediction wraps round ``out`` and overlaps
    other runs, which a Fourier transform does not mind.
    """
    means = np.zeros(edge.fit.shape[1])
    for block in range(len(means)):
        local, total = run[block * edge.hop :], 0.0
        for i in range(len(edge.window)):
            total += edge.window[i] * local[i]
        means[block] = total
    change = np.zeros(edge.outside + length)
    for mode in range(len(edge.fit)):
        strength, shape = 0.0, edge.shapes[mode]
        for block in range(len(means)):
            strength += edge.fit[mode, block] * (means[block] - means[0])
        for i in range(len(change)):
            change[i] += strength * shape[i]
    lost = 0.0
    for i in range(length):
        place = (i + 0.5) / length * (len(_RISE) - 1)
        below = int(place)
        gain = _RISE[below] + (place - below) * (_RISE[below + 1] - _RISE[below])
        at = edge.outside + i
        change[at] = (1 - gain) * (change[at] - (run[i] - 2 * run[i + 1] + run[i + 2]))
        lost += 1 - gain**2
    at = (first - step * edge.outside) % len(out)
    for i in range(len(change)):
        out[at] += change[i]
        at += step
        at = 0 if at == len(out) else len(out) - 1 if at < 0 else at
    return lost

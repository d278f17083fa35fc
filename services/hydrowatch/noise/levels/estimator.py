"""The band level: mean-square pressure in a band over its width, from one FFT of the minute.

Microseism stands 60 dB or more above the bands, and leaks into all of them from a plain FFT. A window
over the whole minute stops that, but weighs a pulse by where it falls. So the samples are differenced
twice, which removes most of the microseism, and tapered at the very ends only. The differencing is
then divided out together with the instrument's response.
"""

from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.compiled import inner, kernel, summing_kernel
from hydrowatch.noise.levels.edges import GAP_TAPER_S, TAPER_S, Edge, soften
from hydrowatch.waveform.epochs import Epoch

Floats = NDArray[np.float64]

PASSBAND = 0.402
"""Anti-alias filters cut from about 0.4 of the sample rate. The excess admits 100 Hz at 249.9994 Hz."""
_SINGLE_PRECISION_HZ = 1000
"""Above this rate, differencing pushes 1 Hz below the rounding error of float32."""
_RESPONSE_POINTS = 500
_OVERSAMPLING, _SPLINE_ORDER = 4, 8
"""Together they keep aliases 57 dB down at the top of the spectrum, and far more below it."""


class Plan(NamedTuple):
    """All that depends only on the epoch, the sample rate and the bands."""

    size: int
    dtype: type
    weights: Floats
    """Turn |FFT|² into µPa²/Hz times the sum of the squared taper, bin by bin."""
    edges: Floats
    """(intervals, 2), in bins counted from the lower edge of bin 0."""
    step: int
    taps: Floats
    """If only a small part of the spectrum is wanted, this filter and step thin the samples first."""


@lru_cache(maxsize=20_000)
def plan(epoch: Epoch, rate_hz: float, intervals_hz: tuple[tuple[float, float], ...]) -> Plan:
    step = max(1, int(rate_hz / (_OVERSAMPLING * np.max(intervals_hz) - 2)))
    size = step * fft.next_fast_len(round(60 * rate_hz / step), real=True)
    taps = reduce(np.convolve, [np.full(step, 1 / step)] * _SPLINE_ORDER) * step
    edges = np.array(intervals_hz) * size / rate_hz + 0.5
    hz = np.arange(min(int(edges.max()), size // 2) + 1) * rate_hz / size
    # evalresp takes a millisecond per thousand frequencies and filter stage, and responses are smooth.
    grid = np.union1d(np.geomspace(0.4, hz[-1], _RESPONSE_POINTS), np.linspace(0.4, hz[-1], _RESPONSE_POINTS))
    response = np.exp(np.interp(hz, grid, np.log(np.abs(epoch.gain(grid)))))
    differencing = (2 * np.sin(np.pi * hz / rate_hz)) ** 2
    response *= (np.sinc(hz * step / rate_hz) / np.sinc(hz / rate_hz)) ** _SPLINE_ORDER
    weights = np.divide(2 / rate_hz, (response * differencing) ** 2, out=np.zeros_like(hz), where=hz > 0.4)
    return Plan(
        size, np.float32 if rate_hz <= _SINGLE_PRECISION_HZ else np.float64, weights, edges, step, taps
    )


@inner
def whiten(samples: Floats, runs: NDArray[np.int64], rate_hz: float, edge: Edge, out: NDArray[Any]) -> float:
    """Difference and taper each unbroken run into ``out``. Returns the sum of the squared taper."""
    filled, weight = 0, 0.0
    for i in range(len(out)):
        out[i] = 0
    for r in range(len(runs)):
        run = samples[runs[r, 0] : runs[r, 1]]
        part = out[filled : filled + len(run) - 2]
        for i in range(len(part)):
            part[i] += run[i] - 2 * run[i + 1] + run[i + 2]
        weight += len(part)
        for step in (1, -1):
            at_gap = runs[r, 0] > 0 if step > 0 else runs[r, 1] < len(samples)
            length = min(int((GAP_TAPER_S if at_gap else TAPER_S) * rate_hz), len(part) // 2)
            weight -= soften(
                run[::step], length, edge, out, filled if step > 0 else filled + len(part) - 1, step
            )
        filled += len(part)
    return weight


def band_power(whitened: NDArray[Any], how: Plan) -> Floats:
    """(minutes, size) to (minutes, intervals): mean spectral density, times the taper's weight."""
    if how.step > 1:
        whitened = _thin(whitened, how.taps, how.step)
    return _integrate(fft.rfft(whitened).view(whitened.dtype), how.weights, how.edges)


@summing_kernel
def _thin(rows: NDArray[Any], taps: Floats, step: int) -> Floats:
    """Filter each row as a circle, and keep every ``step``-th sample."""
    size = rows.shape[1]
    thinned = np.empty((len(rows), size // step))
    for row in range(len(rows)):
        for j in range(size // step):
            part, total = rows[row, j * step : j * step + len(taps)], 0.0
            for i in range(len(part)):
                total += taps[i] * part[i]
            for i in range(len(part), len(taps)):
                total += taps[i] * rows[row, i - len(part)]
            thinned[row, j] = total
    return thinned


@kernel
def _integrate(spectra: NDArray[Any], weights: Floats, edges: Floats) -> Floats:
    """``spectra`` alternates real and imaginary parts. A bin that an edge cuts counts in proportion."""
    means = np.empty((len(spectra), len(edges)))
    below = np.zeros(len(weights) + 1)
    for row in range(len(spectra)):
        spectrum, total = spectra[row], 0.0
        for k in range(len(weights)):
            total += (np.float64(spectrum[2 * k]) ** 2 + np.float64(spectrum[2 * k + 1]) ** 2) * weights[k]
            below[k + 1] = total
        for j in range(len(edges)):
            low, high = edges[j, 0], edges[j, 1]
            means[row, j] = (_between_bins(below, high) - _between_bins(below, low)) / (high - low)
    return means


@inner
def _between_bins(below: Floats, at: float) -> float:
    k = min(int(at), len(below) - 2)
    return float(below[k] + (at - k) * (below[k + 1] - below[k]))

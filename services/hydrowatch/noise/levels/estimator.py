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
from hydrowatch.noise.levels.edges import FIT_S, GAP_TAPER_S, TAPER_S, Edge, edge, soften
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.segments import Samples
from hydrowatch.waveform.timeline import Integers

Floats = NDArray[np.float64]

PASSBAND = 0.402
"""Anti-alias filters cut from about 0.4 of the sample rate. The excess admits 100 Hz at 249.9994 Hz."""
_SINGLE_PRECISION_HZ = 1000
"""Above this rate, differencing pushes 1 Hz below the rounding error of float32."""
_RESPONSE_POINTS = 500
_OVERSAMPLING, _SPLINE_ORDER = 4, 8
"""Together they keep aliases 57 dB down at the top of the spectrum, and far more below it."""


class Plan(NamedTuple):
    """A plan holds all that depends only on the epoch, the sample rate and the bands."""

    rate_hz: float
    size: int
    dtype: type
    weights: Floats
    """These turn |FFT|² into µPa²/Hz times the sum of the squared taper, bin by bin."""
    edges: Floats
    """The (intervals, 2) edges, in bins counted from the lower edge of bin 0."""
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
        rate_hz,
        size,
        np.float32 if rate_hz <= _SINGLE_PRECISION_HZ else np.float64,
        weights,
        edges,
        step,
        taps,
    )


def band_power(samples: Samples, runs: Integers, how: Plan, weights: Floats) -> Floats:
    """Return (minutes, intervals) of mean spectral density, times the sum of each minute's squared taper.

    ``runs`` are those of ``frontend.Calibrated``. The sums are added to ``weights``.
    """
    whitened: NDArray[Any] = np.empty((len(weights), how.size), how.dtype)
    _whiten(samples, runs, how.rate_hz, edge(how.rate_hz), whitened, weights)
    if how.step > 1:
        whitened = _thin(whitened, how.taps, how.step)
    return _integrate(fft.rfft(whitened).view(whitened.dtype), how.weights, how.edges)


@kernel
def _whiten(
    samples: Samples, runs: Integers, rate_hz: float, edge: Edge, whitened: NDArray[Any], weights: Floats
) -> None:
    """Difference and taper each run into its minute's row."""
    at = 0
    for row in range(len(whitened)):
        out, filled = whitened[row], 0
        for i in range(len(out)):
            out[i] = 0
        while at < len(runs) and runs[at, 0] == row:
            run = samples[runs[at, 1] : min(runs[at, 2], runs[at, 1] + len(out) - filled + 2)]
            if len(run) >= int(FIT_S * rate_hz):
                part = out[filled : filled + len(run) - 2]
                for i in range(len(part)):
                    part[i] += run[i] - 2 * run[i + 1] + run[i + 2]
                weights[row] += len(part)
                for step in (1, -1):
                    at_gap = runs[at, 3] if step > 0 else runs[at, 4]
                    length = min(int((GAP_TAPER_S if at_gap else TAPER_S) * rate_hz), len(part) // 2)
                    first = filled if step > 0 else filled + len(part) - 1
                    weights[row] -= soften(run[::step], length, edge, out, first, step)
                filled += len(part)
            at += 1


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

"""The band level: mean-square pressure in a band over its width, from one FFT of the minute.

Microseism stands 60 dB or more above the bands, and leaks into all of them from a plain FFT. A window
over the whole minute stops that, but weighs a pulse by where it falls. So the samples are differenced
twice, which removes most of the microseism, and tapered at the very ends only. The differencing is
then divided out together with the instrument's response.

A fast recording is thinned first, and is measured in this way up to 434 Hz. ``frames`` gives the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.compiled import kernel, summing_kernel
from hydrowatch.core.spectra import WHOLE_HZ_BANDS, band_edges_hz
from hydrowatch.noise.levels import frames
from hydrowatch.noise.levels.edges import FIT_S, GAP_TAPER_S, TAPER_S, Edge, edge, soften
from hydrowatch.waveform import pulses, thinning, tones
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.segments import Samples
from hydrowatch.waveform.timeline import Integers

Floats = NDArray[np.float64]

PASSBAND = 0.402
"""Anti-alias filters cut from about 0.4 of the sample rate. The excess admits 100 Hz at 249.9994 Hz."""
_SINGLE_PRECISION_HZ = 1000
"""Above this rate, differencing pushes 1 Hz below the rounding error of float32."""
_FRAMES_FROM_HZ = WHOLE_HZ_BANDS + 0.5
_SEARCHED_S = 53
"""A minute is searched for pulses and tones if its tapered samples last this long."""


class Bins(NamedTuple):
    """How the bins of one FFT add up to the bands."""

    size: int
    weights: Floats
    """These turn |FFT|² into µPa²/Hz times the sum of the squared taper, bin by bin."""
    edges: Floats
    """The (intervals, 2) edges, in bins counted from the lower edge of bin 0."""
    widths: Floats
    """Each interval's whole width in bins, of which this FFT may cover only a part."""


class Plan(NamedTuple):
    """A plan holds all that depends only on the epoch, the sample rate and the bands."""

    step: int
    """So many samples become one before the minute's FFT."""
    rate_hz: float
    """The rate after that."""
    minute: Bins
    frame: Bins | None
    pulse_bands: tuple[int, pulses.Waves]
    spectrum_hz: Floats
    """The edges of the spectrum's bands, which are the last of the intervals."""


class Estimate(NamedTuple):
    power: Floats
    """The (minutes, intervals) of mean spectral density times each minute's weight."""
    weights: Floats
    """Each minute's sum of the squared taper."""
    sounds: dict[int, tuple[bytes, bytes]]
    """The pulses and the tones of each minute that is whole enough to be searched, by its row."""


def plan(epoch: Epoch, rate_hz: float, intervals_hz: Floats, spectrum_bands: int) -> Plan:
    step = thinning.step_for(rate_hz, _FRAMES_FROM_HZ)
    slow_hz, split_hz = rate_hz / step, _FRAMES_FROM_HZ if step > 1 else np.inf

    def bins(size: int, its_rate_hz: float, low_hz: float, high_hz: float) -> tuple[Bins, Floats]:
        edges = intervals_hz.clip(low_hz, high_hz) * size / its_rate_hz + 0.5
        hz = np.arange(min(int(edges.max()), size // 2) + 1) * its_rate_hz / size
        weights = np.divide(2 / its_rate_hz, epoch.magnitude(hz) ** 2, out=np.zeros_like(hz), where=hz > 0.4)
        return Bins(size, weights, edges, np.diff(intervals_hz)[:, 0] * size / its_rate_hz), hz

    minute, hz = bins(fft.next_fast_len(round(60 * slow_hz), real=True), slow_hz, 0, split_hz)
    differencing = (2 * np.sin(np.pi * hz[1:] / slow_hz)) ** 2
    minute.weights[1:] /= (differencing * thinning.response(hz[1:], rate_hz, step)) ** 2
    frame = None
    if intervals_hz.max() > split_hz:
        frame, _ = bins(frames.frame_size(rate_hz), rate_hz, split_hz, np.inf)
    pulse_bands = pulses.band_scale(minute.weights / minute.size, minute.size / slow_hz)
    return Plan(step, slow_hz, minute, frame, pulse_bands, band_edges_hz(spectrum_bands))


def estimate(samples: Samples, runs: Integers, how: Plan, count: int) -> Estimate:
    """Measure ``count`` minutes. ``runs`` are those of ``frontend.Calibrated``."""
    precision = np.float32 if how.rate_hz <= _SINGLE_PRECISION_HZ else np.float64
    whitened, weights = np.empty((count, how.minute.size), precision), np.zeros(count)
    slow, slow_runs = _thinned(samples, runs, how.step) if how.step > 1 else (samples, runs)
    _whiten(slow, slow_runs, how.rate_hz, edge(how.rate_hz), whitened, weights)
    spectra = fft.rfft(whitened)
    power = _integrate_spectra(spectra.view(precision), *how.minute[1:])
    if how.frame:
        squares, lengths = np.zeros((count, len(how.frame.weights))), np.zeros(count)
        for row, first, stop, _, _ in runs.tolist():
            lengths[row] += frames.add_squares(samples[first:stop], how.frame.size, squares[row])
        for row in lengths.nonzero()[0]:
            density = squares[row] * how.frame.weights
            power[row] += (
                _band_means(density, how.frame.edges, how.frame.widths) * weights[row] / lengths[row]
            )
    return Estimate(power, weights, _sounds(spectra, power, weights, how))


def _sounds(
    spectra: NDArray[Any], power: Floats, weights: Floats, how: Plan
) -> dict[int, tuple[bytes, bytes]]:
    seconds = how.minute.size / how.rate_hz
    densities = power[:, power.shape[1] + 1 - len(how.spectrum_hz) :] / np.maximum(weights, 1)[:, None]
    searched = (weights >= _SEARCHED_S * how.rate_hz).nonzero()[0].tolist()
    shots: dict[int, bytes] = {}
    if len(hinted := pulses.hinted(spectra, *how.pulse_bands)):
        rows, found, swept = pulses.find_pulses(spectra[hinted], *how.pulse_bands, seconds)
        shots = {row: found[(rows == i) & ~swept].tobytes() for i, row in enumerate(hinted.tolist())}
    rows, steady = tones.find_tones(densities, how.spectrum_hz, spectra, seconds)
    lines = {row: steady[rows == row].tobytes() for row in set(rows.tolist())}
    return {row: (shots.get(row, b""), lines.get(row, b"")) for row in searched}


def _thinned(samples: Samples, runs: Integers, step: int) -> tuple[Samples, Integers]:
    """Thin each run. The few samples that the filter costs are made up at the tapered ends."""
    parts = []
    for first, stop in runs[:, 1:3].tolist():
        kept = thinning.thin(samples[first:stop], step)
        lost = -((first - stop) // step) - len(kept)
        parts.append(np.pad(kept, (lost // 2, lost - lost // 2), "reflect", reflect_type="odd"))
    slow_runs, stops = runs.copy(), np.cumsum([len(part) for part in parts])
    slow_runs[:, 1], slow_runs[:, 2] = np.append(0, stops[:-1]), stops
    return np.concatenate(parts), slow_runs


@summing_kernel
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


@kernel
def _integrate_spectra(spectra: NDArray[Any], weights: Floats, edges: Floats, widths: Floats) -> Floats:
    """``spectra`` alternates real and imaginary parts."""
    means, density = np.empty((len(spectra), len(edges))), np.empty(len(weights))
    for row in range(len(spectra)):
        spectrum = spectra[row]
        for k in range(len(weights)):
            density[k] = (np.float64(spectrum[2 * k]) ** 2 + np.float64(spectrum[2 * k + 1]) ** 2) * weights[
                k
            ]
        for j, mean in enumerate(_band_means(density, edges, widths)):
            means[row, j] = mean
    return means


@summing_kernel
def _band_means(density: Floats, edges: Floats, widths: Floats) -> Floats:
    """A bin that an edge cuts counts in proportion."""
    means = np.empty(len(edges))
    for j in range(len(edges)):
        low, high = edges[j, 0], edges[j, 1]
        first, last, total = np.uint64(low), np.uint64(high), 0.0
        if high > low:
            for k in range(first + np.uint64(1), last):
                total += density[k]
            total += density[first] * (min(first + 1.0, high) - low)
            total += density[last] * (high - last) * (last > first)
        means[j] = total / widths[j]
    return means

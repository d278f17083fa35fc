"""Finds broadband pulses, such as an airgun's shots and a pile driver's strikes, and their trains.

A minute's spectrum is cut into bands of 8 Hz, and each is transformed back into its power over time. A pulse
is a short rise of neighbouring bands that spans an octave and 32 Hz, which the song of fin and blue whales
does not. The levels and the detector both find their pulses here.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.compiled import inlined, inner, kernel, summing_kernel

Floats = NDArray[np.float64]
Powers = NDArray[np.float32]
Waves = NDArray[np.complex64]
Pulses = NDArray[np.void]

PULSE = np.dtype(
    [(name, "<f4") for name in ("start_s", "duration_s", "low_hz", "high_hz", "sel_db", "noise_db", "snr_db")]
)
"""In the pulse's band, ``sel_db`` is its exposure in dB re 1 µPa²s, and ``noise_db`` the background in dB re
1 µPa. ``snr_db`` is its energy over the background's density, averaged over the bands."""
SHORTEST_S, LONGEST_S = 0.75, 130.0
"""The pulses of a train are 1 to 120 s apart, and these limits leave room for errors of timing."""
HIGHEST_HZ = 434.0

_LOWEST_HZ = 6.0
_FRAMES = 480
"""Each band has this many bins, and so gives this many frames: 8 Hz and an eighth of a second."""
_TAPER = np.sqrt(2) * np.sin(np.pi * (np.arange(_FRAMES) + 0.5) / _FRAMES)
_DRIFT, _CAP, _THRESHOLD = np.float32(1.8), np.float32(5), np.float32(7)
"""A frame is raised if some neighbouring bands' power over the background, less the drift, sums to the
threshold. With the cap, that takes three bands."""
_HINT = 7.0
"""Noise reaches this many times its mean in one minute of a hundred."""
_LONGEST_FRAMES, _FEWEST_BANDS = 64, 4
_LEAST_SHARE = 10**-1.5
"""A band belongs to a pulse if it rises by at least this share of the band that rises most."""
_SWEEP = 0.4
"""A sound is a sweep if the times of its bands follow their frequencies with this rank correlation."""
_FAINTEST_DB, _SPREAD_DB = 10.0, 2.0
"""The ``snr_db`` of the faintest pulses that are found, and its usual change from one shot to the next."""


def band_scale(weights: Floats, seconds: float) -> tuple[int, Waves]:
    """Return the first bin of the lowest band, and the (bands, bins) factors that ``find_pulses`` takes.

    ``weights`` turn the squared bins of an FFT over ``seconds``, about a minute, into µPa²/Hz.
    """
    first = round(_LOWEST_HZ * seconds)
    bands = max(0, (min(len(weights), int(HIGHEST_HZ * seconds)) - first) // _FRAMES)
    scale = np.sqrt(weights[first : first + bands * _FRAMES] / _FRAMES).reshape(bands, _FRAMES) * _TAPER
    return first, scale.astype(np.complex64)


def hinted(spectra: NDArray[Any], first: int, scale: Waves) -> NDArray[np.int64]:
    """Return the rows of spectra that are worth a search, at a fifth of its cost.

    Every pulse reaches one of each fourth band. Only the faintest do not stand out there.
    """
    some = slice(_FEWEST_BANDS - 1, None, _FEWEST_BANDS)
    bands = spectra[:, first : first + scale.size].reshape(len(spectra), *scale.shape)
    return _hints(_waves(bands[:, some] * scale[some])).nonzero()[0]


def find_pulses(
    spectra: NDArray[Any], first: int, scale: Waves, seconds: float
) -> tuple[NDArray[np.int64], Pulses, NDArray[np.bool_]]:
    """Return each pulse's row in (rows, bins) of spectra, the pulse, and whether it is a falling sweep.

    Shallow water draws a shot out into such a sweep, but so do many whales their calls.
    """
    bands = spectra[:, first : first + scale.size].reshape(len(spectra), *scale.shape)
    found = _search(_waves(bands * scale), first / seconds, seconds / _FRAMES)
    return found[:, 0].astype(int), found[:, 2:].round(2).astype("<f4").view(PULSE)[:, 0], found[:, 1] > 0


def _waves(bands: Waves) -> Powers:
    """Return (rows, bands, 2 * frames), with real and imaginary parts in turn."""
    waves: Powers = fft.ifft(bands.astype(np.complex64, copy=False), norm="forward", overwrite_x=True).view(
        np.float32
    )
    return waves


@summing_kernel
def _hints(waves: Powers) -> NDArray[np.int32]:
    """Count the frames of each row in which a band reaches ``_HINT``."""
    counts, ratio = np.zeros(len(waves), np.int32), np.empty(_FRAMES, np.float32)
    for row in range(len(waves)):
        for band in range(waves.shape[1]):
            _normalise(waves[row, band], ratio)
            count = np.int32(0)
            for i in range(1, _FRAMES - 1):
                count = np.int32(count + (_mean(ratio, i) >= np.float32(_HINT)))
            counts[row] += count
    return counts


@summing_kernel
def _search(waves: Powers, lowest_hz: float, hop_s: float) -> Floats:
    """Return a row for each pulse: the row of ``waves``, the sweep flag, and the fields of ``PULSE``."""
    rows, bands = waves.shape[:2]
    found, count = np.empty((rows * _FRAMES // 4, 9)), 0
    ratio, noise = np.empty((bands, _FRAMES), np.float32), np.empty(bands)
    for row in range(rows):
        running, best = np.zeros(_FRAMES, np.float32), np.zeros(_FRAMES, np.float32)
        for band in range(bands):
            power = ratio[band]
            noise[band] = _normalise(waves[row, band], power)
            for i in range(1, _FRAMES - 1):  # This is Kadane's search for the largest sum, in all frames.
                running[i] = max(running[i] + min(_mean(power, i), _CAP) - _DRIFT, np.float32(0))
                best[i] = max(best[i], running[i])
        start = 0
        for stop in range(_FRAMES):
            if best[stop] < _THRESHOLD:
                # A pulse in the first frames may be the tail of an earlier one.
                if start >= 4 and 0 < stop - start <= _LONGEST_FRAMES and count < len(found):
                    found[count, 0] = row
                    count += _describe(ratio, noise, start, stop, lowest_hz, hop_s, found[count, 1:])
                start = stop + 1
    return found[:count]


@inner
def _normalise(wave: Powers, power: Powers) -> float:
    """Put a band's power over its background in ``power``, and return the background.

    That is the mean of the noise as estimated from the lowest third of the frames, below any dense pulses.
    """
    total = np.float32(0)
    for i in range(len(power)):
        power[i] = wave[2 * i] ** 2 + wave[2 * i + 1] ** 2
        total += power[i]
    level, step = np.float32(total / len(power) * 2e-3), np.float32(2**5)
    for _ in range(8):
        below = np.int32(0)
        for i in range(len(power)):
            below = np.int32(below + (power[i] < level))
        level, step = level * step if 3 * below < len(power) else level / step, np.sqrt(step)
    noise = max(float(level) / np.log(1.5), 1e-30)
    factor = np.float32(1 / noise)
    for i in range(len(power)):
        power[i] *= factor
    return float(noise)


@inner
def _describe(
    ratio: Powers, noise: Floats, start: int, stop: int, lowest_hz: float, hop_s: float, out: Floats
) -> bool:
    """Tell whether these raised frames are a pulse, and put its sweep flag and its fields in ``out``."""
    excess, tops = np.zeros(len(ratio)), np.zeros(len(ratio), np.int64)
    strongest = 0
    for band in range(len(ratio)):
        tops[band] = start
        for i in range(start, stop):
            excess[band] += ratio[band, i] - 1
            if _mean(ratio[band], i) > _mean(ratio[band], tops[band]):
                tops[band] = i
        strongest = band if excess[band] > excess[strongest] else strongest
    least = max(_LEAST_SHARE * excess[strongest], 1.5 * np.sqrt(stop - start))
    low, high, raised = strongest, strongest, 1
    for band in range(strongest - 1, -1, -1):
        if excess[band] > least and low - band <= 2:  # A tone or a chorus may hide one band.
            low, raised = band, raised + 1
    for band in range(strongest + 1, len(ratio)):
        if excess[band] > least and band - high <= 2:
            high, raised = band, raised + 1
    low_hz, high_hz, most = lowest_hz + low / hop_s, lowest_hz + (high + 1) / hop_s, 0.7 * (high + 1 - low)
    if raised < max(_FEWEST_BANDS, most) or high_hz < 2 * low_hz:
        return False
    together = 0.0
    for i in range(start, stop):
        near_top = 0.0
        for band in range(low, high + 1):
            near_top += 1 if _mean(ratio[band], i) >= _mean(ratio[band], tops[band]) / 8 else 0
        together = max(together, near_top)
    before = peak = energy = exposure = background = climb = 0.0
    for band in range(low, high + 1):
        before += float(_mean(ratio[band], start - 2))
        peak += float(_mean(ratio[band], tops[band]))
        energy, exposure = energy + max(excess[band], 0), exposure + max(excess[band], 0) * noise[band]
        background += noise[band] / hop_s
        for lower in range(low, band):  # This is Kendall's tau of the bands' times, with small steps as ties.
            if abs(tops[band] - tops[lower]) > 1:
                climb += np.sign(tops[band] - tops[lower]) * 2 / (high + 1 - low) / (high - low)
    while ratio[strongest, start] < ratio[strongest, tops[strongest]] / 1000:
        start += 1  # The bands ring before a very loud pulse.
    out[0] = swept = together < most or abs(climb) > _SWEEP
    out[1], out[2], out[3], out[4] = start * hop_s, (stop - start) * hop_s, low_hz, high_hz
    out[5], out[6] = 10 * np.log10(exposure), 10 * np.log10(background)
    out[7] = 10 * np.log10(energy / (high + 1 - low))
    has_onset = peak >= 3 * before  # The flicker of a longer sound has none.
    return bool(has_onset and (not swept or (climb < 0 and low_hz <= 100)))


@inlined
def _mean(power: Powers, i: int) -> np.float32:
    return np.float32((power[i - 1] + power[i] + power[i + 1]) * np.float32(1 / 3))


def find_trains(pulses: Pulses, least_evidence: float, swept: bool = False) -> list[Pulses]:
    """Return the trains among pulses in time order.

    Each pulse continues the last one that is like it. A train is a series that is likelier to come from one
    machine than from chance, by a natural logarithm of ``least_evidence``. Like levels and like intervals
    both count, so it need not be regular. A whale's sweeps are alike too, so ``swept`` ones must be regular.
    """
    chains, evidence = _link(pulses.view("<f4").reshape(-1, PULSE.itemsize // 4), swept)
    trains = []
    for chain in np.unique(chains[evidence >= least_evidence]):
        members = (chains == chain).nonzero()[0]
        train = pulses[members[: evidence[members].argmax() + 1]]
        if np.median(np.diff(train["start_s"])) <= LONGEST_S:
            trains.append(train)
    return trains


@kernel
def _link(pulses: Powers, swept: bool) -> tuple[NDArray[np.int64], Floats]:
    """Return the first pulse of each one's chain, and the chain's log-likelihood ratio up to it."""
    count = len(pulses)
    times, lows, highs, levels = pulses[:, 0], pulses[:, 2], pulses[:, 3], pulses[:, 6]
    chains, evidence = np.arange(count), np.zeros(count)
    intervals, continued = np.zeros((count, 2)), np.zeros(count, np.bool_)
    for new in range(count):
        for old in range(new - 1, -1, -1):
            interval, change = times[new] - times[old], levels[new] - levels[old]
            if interval > 2 * LONGEST_S:  # One pulse may be missed.
                break
            shared = min(highs[new], highs[old]) - max(lows[new], lows[old])
            narrowest = min(highs[new] - lows[new], highs[old] - lows[old])
            alike = abs(change) <= 3 * _SPREAD_DB and 2 * shared >= narrowest
            if continued[old] or not alike or interval < SHORTEST_S:
                continue
            # By chance, the level could have lain anywhere from the faintest to twice as far above it.
            odds = 1.0 if swept else _normal(change, _SPREAD_DB) * 2 * max(levels[new] - _FAINTEST_DB, 3)
            if intervals[old, 0]:
                odds *= (
                    _timing(interval / intervals[old, 0], swept)
                    + _timing(interval / intervals[old, 1], swept)
                ) / 2
            total = evidence[old] + np.log(odds / (new - old))
            if total > -2:  # A chain is given a few links, because its timing counts only from the second.
                chains[new], evidence[new], continued[old] = chains[old], total, True
                intervals[new, 0], intervals[new, 1] = interval, intervals[old, 0] or interval
                break
    return chains, evidence


@inner
def _timing(ratio: float, swept: bool) -> float:
    """Return how much likelier this ratio of two intervals is in a train than in a Poisson process."""
    steady, loose = _normal(np.log(ratio), 0.04), 0.0 if swept else _normal(np.log(ratio), 0.35)
    return float(0.2 + (0.2 * steady + 0.6 * loose) * (1 + ratio) ** 2 / ratio)


@inner
def _normal(value: float, spread: float) -> float:
    return float(np.exp(-0.5 * (value / spread) ** 2) / (spread * np.sqrt(2 * np.pi)))

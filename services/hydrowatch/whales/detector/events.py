"""Patches of a spectrogram that stand out from the background."""

from typing import NamedTuple

import numpy as np

from hydrowatch.whales.detector import kernels
from hydrowatch.whales.detector.recording import Interval
from hydrowatch.whales.detector.spectrogram import Sonogram

_DEPTH = 10**-2.5
_BRIDGE_S = 4.0


class Candidate(NamedTuple):
    """Times are those of frames, in seconds from the start of the recording."""

    start: float
    end: float
    centre: float
    low_hz: float
    high_hz: float
    margin: float
    """It would still have been found in this many times the noise."""


def find_events(
    spectrogram: Sonogram,
    smoothing: tuple[int, int],
    threshold_db: float,
    within: Interval = (0, np.inf),
    top_hz: float = np.inf,
) -> list[Candidate]:
    """Return events in time order. A call continues across a short unusable stretch."""
    first, last = spectrogram.times.searchsorted(within)
    frames = first + np.flatnonzero(spectrogram.usable[first:last])
    breaks = np.flatnonzero(np.diff(frames) * spectrogram.hop_s > _BRIDGE_S + 2 * spectrogram.hop_s) + 1
    frames = np.insert(frames, np.repeat(breaks, smoothing[0]), -1)
    bins = spectrogram.frequencies.searchsorted(top_hz, "right")
    ratio = kernels.normalise(spectrogram.power, spectrogram.background, spectrogram.tiles, frames, bins)
    threshold = 10 ** (threshold_db / 10)
    table = kernels.regions(kernels.smooth(ratio, *smoothing), ratio, 0.7 * threshold, threshold**0.5, _DEPTH)
    if not len(table):
        return []
    rows = np.flatnonzero(frames >= 0)
    table[:, :3] = np.interp(table[:, :3], rows, spectrogram.times[frames[rows]])
    table[:, 3:5] = table[:, 3:5] * spectrogram.bin_hz + spectrogram.frequencies[0]
    return sorted(map(Candidate._make, table.tolist()))

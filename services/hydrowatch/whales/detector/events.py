"""Patches of a spectrogram that stand out from the background."""

from typing import NamedTuple

import numpy as np

from hydrowatch.whales.detector import kernels
from hydrowatch.whales.detector.recording import Span
from hydrowatch.whales.detector.spectrogram import Spectrogram

_DEPTH = 10**-2.5
_BRIDGE_S = 4.0


class Event(NamedTuple):
    """Times are those of frames, in seconds from the start of the recording."""

    start: float
    end: float
    tail: float
    """When its reverberation sinks into the noise."""
    centre: float
    low_hz: float
    high_hz: float
    centre_hz: float
    spread_hz: float
    """The standard deviation of its frequencies."""
    filled_hz: float
    """How wide it is at one moment: a pulse fills its band, and a sweep does not."""
    energy: float
    """The sum of its cells, in units of the background."""
    trend: float
    """The trend is negative if it falls in frequency."""
    margin: float
    """It would still have been found in this many times the noise."""

    @property
    def core_hz(self) -> tuple[float, float]:
        """The band with about 90% of its energy. Unlike the bounds, it does not grow with the level."""
        return self.centre_hz - 1.6 * self.spread_hz, self.centre_hz + 1.6 * self.spread_hz


def find_events(
    spectrogram: Spectrogram,
    smoothing: tuple[int, int],
    threshold_db: float,
    within: Span = (0, np.inf),
    top_hz: float = np.inf,
) -> list[Event]:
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
    table[:, :4] = np.interp(table[:, :4], rows, spectrogram.times[frames[rows]])
    table[:, 4:9] *= spectrogram.bin_hz
    table[:, 4:7] += spectrogram.frequencies[0]
    return sorted(map(Event._make, table.tolist()))

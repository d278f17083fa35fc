"""A recording's spectrogram, and the background against which events stand out."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from hydrowatch.whales.detector import kernels
from hydrowatch.whales.detector.recording import Calibration, Interval, Recording

_SAMPLES_AT_ONCE = 2**16
_TILE_S = 15.0
_TILE_FRAMES = 30
_TILES = 5


@cache
def hann(length: int) -> np.ndarray:
    return (np.sin(np.pi * np.arange(length) / length) ** 2).astype(np.float32)


class Sonogram:
    """Power of a recording's steps, by frame and bin. Frames and tiles are fixed in absolute time, so
    that two blocks see an event at their boundary alike."""

    def __init__(self, recording: Recording, frame_s: float, low_hz: float, high_hz: float) -> None:
        rate = recording.rate_hz
        hop = fft.next_fast_len(max(4, round(frame_s * rate / 2)), real=True)
        self.hop_s, self.bin_hz = hop / rate, rate / (2 * hop)
        bins = slice(max(2, round(low_hz / self.bin_hz)), int(high_hz / self.bin_hz) + 1)
        self.frequencies = np.arange(bins.start, bins.stop) * self.bin_hz

        before = round(recording.start_ns / 1e9 * rate)
        frames = sliding_window_view(recording.steps[-before % hop :], 2 * hop)[::hop]
        self.times = (-before % hop) / rate + self.hop_s * np.arange(1, len(frames) + 1)
        """The middle of each frame, in seconds from the start of the recording."""
        self._first_time, self._first_bin = float(self.times[0]), bins.start
        self._gains: dict[Calibration, np.ndarray] = {}
        window = hann(2 * hop) * np.float32(np.sqrt(8 / (3 * hop * rate)))
        self.power = np.empty((len(frames), len(self.frequencies)), np.float32)
        """The power is a one-sided density, per hertz."""
        batch = max(4, _SAMPLES_AT_ONCE // (2 * hop))
        for at in range(0, len(frames), batch):
            spectra = fft.rfft(frames[at : at + batch] * window, overwrite_x=True)
            kernels.square(spectra, bins.start, self.power[at : at + batch])

        tile_frames = max(_TILE_FRAMES, round(_TILE_S / self.hop_s))
        tiles = (-(-before // hop) + np.arange(len(frames))) // tile_frames
        self.tiles = tiles - tiles[0]

        dead = ~(self.power[:, -1] + self.power[:, 0] > 0)
        self.gaps = recording.gaps + self._spans(dead & ~self.touching(recording.gaps))
        """The recording's gaps, and its stretches of constant or invalid samples."""
        self.usable = ~self.touching(self.gaps)
        self.background = self._background()
        """The mean power of the noise, by tile and bin. Infinite where too little of it is known."""

    def touching(self, spans: Sequence[Interval], reach: float = 1.0) -> np.ndarray:
        """Tell which frames have their middle within ``reach`` hops of a span."""
        edges = np.reshape(spans, (-1, 2)) + np.array([-reach, reach]) * self.hop_s
        touched = np.zeros(len(self.times), bool)
        for first, last in self.times.searchsorted(edges).tolist():
            touched[first:last] = True
        return touched

    def leave_out(self, spans: Sequence[Interval]) -> None:
        """Keep airgun pulses out of the background and the search."""
        self.usable &= ~self.touching(spans, reach=0.5)
        self.background = self._background()

    def box(self, start: float, end: float, low_hz: float, high_hz: float) -> tuple[np.ndarray, slice]:
        """Return the usable frames and the bins within these bounds."""
        first, last = (max(0, self._frame(time) + more) for time, more in ((start, 0), (end, 1)))
        low, high = (
            max(0, round(hz / self.bin_hz) - self._first_bin + more)
            for hz, more in ((low_hz, 0), (high_hz, 1))
        )
        return first + self.usable[first:last].nonzero()[0], slice(low, high)

    def squared_gain(self, calibration: Calibration) -> np.ndarray:
        """Return what divides ``power`` into µPa²/Hz."""
        if calibration not in self._gains:
            self._gains[calibration] = np.abs(calibration.gain(self.frequencies)) ** 2
        return self._gains[calibration]

    def rise(self, start: float, end: float, low_hz: float, high_hz: float) -> float:
        """Return how many times the background the typical cell of a box is, or NaN if it has no cell."""
        frames, bins = self.box(start, end, low_hz, high_hz)
        median = kernels.median_ratio(self.power, self.background, self.tiles, frames, bins.start, bins.stop)
        return median / math.log(2)  # the median of noise power, over its mean

    def background_at(self, seconds: float) -> np.ndarray:
        return self.background[self.tiles[min(max(self._frame(seconds), 0), len(self.times) - 1)]]

    def _frame(self, seconds: float) -> int:
        return round((seconds - self._first_time) / self.hop_s)

    def _spans(self, frames: np.ndarray) -> list[Interval]:
        edges = np.flatnonzero(np.diff(frames, prepend=False, append=False)).reshape(-1, 2)
        return [
            (float(self.times[a]) - 2 * self.hop_s, float(self.times[b - 1]) + 2 * self.hop_s)
            for a, b in edges
        ]

    def _background(self) -> np.ndarray:
        """Take the median over each tile and then its neighbours, to ignore calls but follow steps."""
        kept = np.flatnonzero(self.usable)
        bounds = np.searchsorted(self.tiles[kept], np.arange(self.tiles[-1] + 2))
        medians = np.full((len(bounds) - 1 + _TILES - 1, len(self.frequencies)), np.inf, np.float32)
        for tile in np.flatnonzero(np.diff(bounds) >= _TILE_FRAMES // 4):
            frames = kept[bounds[tile] : bounds[tile + 1]]
            frames = frames[:: 1 + (len(frames) > 2 * _TILE_FRAMES)]
            ordered = np.ascontiguousarray(self.power[frames].T)
            ordered.sort()
            middle = len(frames) // 2
            # Noise power is exponential, and this is the expected value of that order statistic.
            expected = np.log((len(frames) + 0.5) / (len(frames) - middle - 0.5))
            medians[tile + _TILES // 2] = ordered[:, middle] / expected
        return np.maximum(kernels.running_median(medians, _TILES), np.float32(1e-35))

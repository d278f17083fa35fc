"""A stretch of one channel on a regular grid of samples, with its gaps marked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hydrowatch.waveform.segments import Segment
from hydrowatch.whales.detector import kernels

USABLE_BAND = 0.45
"""The share of the sample rate above which an anti-alias filter leaves nothing to detect."""

Interval = tuple[float, float]
"""A span runs from and to these seconds, counted from the start of a recording."""


class Calibration:
    """One response epoch, tabulated so that each call need not evaluate it."""

    def __init__(
        self, gain: Callable[[np.ndarray], np.ndarray], rate_hz: float, azimuth_deg: float | None = None
    ) -> None:
        """``gain`` gives complex counts per µPa, or per m/s."""
        self.azimuth_deg = azimuth_deg
        self._hz = np.geomspace(min(0.5, rate_hz / 100), USABLE_BAND * rate_hz, 500)
        self._gains = gain(self._hz) * (1 - np.exp(-2j * np.pi * self._hz / rate_hz))

    def gain(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the gain from the measured quantity to a recording's ``steps``."""
        return np.interp(frequencies, self._hz, self._gains)


@dataclass
class Recording:
    start_ns: int
    rate_hz: float
    steps: np.ndarray
    """Differences of successive counts. They keep an offset and the microseism out of every spectrum."""
    gaps: list[Interval] = field(default_factory=list)
    calibrations: list[tuple[Interval, Calibration]] = field(default_factory=list)
    present: list[Interval] = field(default_factory=list)
    """Where it has samples, usable or not."""

    @classmethod
    def of(cls, segments: Sequence[Segment], start_ns: int, end_ns: int) -> Self:
        """Lay segments on the grid of the longest. Those at another rate count as gaps."""
        longest = max(segments, key=lambda segment: len(segment.samples) / segment.rate_hz)
        rate = longest.rate_hz
        origin_ns = longest.start_ns - round(round((longest.start_ns - start_ns) * rate / 1e9) * 1e9 / rate)
        steps = np.zeros(round((end_ns - start_ns) * rate / 1e9), np.float32)
        gaps, present, filled = [], [], 0
        for segment in segments:
            offset = round((segment.start_ns - origin_ns) * rate / 1e9)
            first, last = max(offset, filled), min(offset + len(segment.samples), len(steps))
            if abs(segment.rate_hz / rate - 1) > 1e-4 or last <= first:
                continue
            if first > filled + 1:  # a drifting clock slips by a sample now and then
                gaps.append((filled / rate, first / rate))
            counts = segment.samples[first - offset : last - offset]
            kernels.difference(counts, steps[first + 1 : last])
            present.append((first / rate, last / rate))
            filled = last
        if filled < len(steps) - 1:
            gaps.append((filled / rate, len(steps) / rate))
        return cls(origin_ns, rate, steps, gaps, present=present)

    def hide(self, start_ns: int, end_ns: int) -> None:
        """Make a gap of samples that are not sound, and of the steps into and out of them."""
        start, end = ((time_ns - self.start_ns) / 1e9 for time_ns in (start_ns, end_ns))
        first, stop = round(start * self.rate_hz), round(end * self.rate_hz)
        if stop > 1 and first < len(self.steps) - 1:
            self.steps[max(0, first - 1) : stop + 2] = 0
            self.gaps.append((start, end))

    def has_samples(self, start_ns: int, end_ns: int) -> bool:
        """Tell whether it has more than the odd sample that rounding lays across the boundary."""
        start, end = ((time_ns - self.start_ns) / 1e9 for time_ns in (start_ns, end_ns))
        return bool(overlapping(self.present, start + 1 / self.rate_hz, end - 1 / self.rate_hz))

    def calibration(self, seconds: float) -> Calibration | None:
        return next((found for (start, end), found in self.calibrations if start <= seconds < end), None)

    def time_ns(self, seconds: float) -> int:
        return self.start_ns + round(seconds * 1e6) * 1000

    def cut(self, first: int, count: int) -> np.ndarray:
        """Return a copy of ``count`` steps, with zeros beyond the ends."""
        part = np.zeros(count, np.float32)
        low, high = max(first, 0), min(first + count, len(self.steps))
        if low < high:
            part[low - first : high - first] = self.steps[low:high]
        return part


def overlapping(spans: Sequence[Interval], start: float, end: float) -> list[Interval]:
    return [span for span in spans if span[0] < end and span[1] > start]

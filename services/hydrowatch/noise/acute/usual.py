"""What is usual at a channel, from a small summary of each day of its last four weeks."""

from collections import Counter
from collections.abc import Sequence
from math import log
from typing import Self

import numpy as np
from msgspec import Struct

from hydrowatch.core.names import band_edges
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import DAY, LATEST
from hydrowatch.noise.acute.readings import Readings, finest, quantile
from hydrowatch.waveform.tones import TONE

DAYS = 28
_USUAL_SHARE, _USUAL_MINUTES = 0.1, 360
"""A tone is usual if it is heard in this share of the minutes, and in more of them than a ship passes in."""

ByBand = dict[str, float]


class Usual(Struct):
    """This describes one day, or the days before one."""

    since_ns: int = LATEST - DAY
    """The time of the first row with a level."""
    median: ByBand = {}
    top: ByBand = {}
    """A day's 99th percentile, or the level that this stayed below on three days in four. So an event of up
    to a week does not become part of the usual range."""
    searched: int = 0
    """The number of minutes that were searched for tones."""
    tones: dict[int, int] = {}
    """How many of those had a tone at each ``_pitch``."""

    @classmethod
    def of_day(cls, rows: Readings) -> Self:
        searched = [tones for tones in rows.tones if tones is not None]
        tones = Counter(map(_pitch, np.frombuffer(b"".join(searched), TONE)["hz"].tolist()))
        median, top = (_by_band(rows.bands, level) for level in quantile(rows.levels, 0.5, 0.99))
        since_ns = rows.starts_ns[~np.isnan(rows.levels).all(axis=1)].min(initial=cls().since_ns)
        return cls(int(since_ns), median, top, len(searched), tones)

    @classmethod
    def of_days(cls, days: Sequence[Self]) -> Self:
        median, top = _across([day.median for day in days], 0.5), _across([day.top for day in days], 0.75)
        tones = Counter[int]()
        for day in days:
            tones.update(day.tones)
        return cls(min(day.since_ns for day in days), median, top, sum(day.searched for day in days), tones)

    @property
    def ready_ns(self) -> int:
        return self.since_ns + DAY

    def has_tone(self, hz: float) -> bool:
        pitch = _pitch(hz)
        heard = sum(self.tones.get(pitch + step, 0) for step in (-1, 0, 1))
        return heard >= max(_USUAL_SHARE * self.searched, _USUAL_MINUTES)


def _pitch(hz: float) -> int:
    """Count in steps of a quarter of a hertz up to 100 Hz, and in steps of a quarter of a percent above."""
    return round(4 * hz if hz < 100 else 400 * (1 + log(hz / 100)))


def _across(days: Sequence[ByBand], share: float) -> ByBand:
    """Return each band's quantile over the days that have it."""
    bands = list({band: None for day in days for band in day})
    return _by_band(bands, *quantile(np.array([in_order(day, bands) for day in days]), share))


def level_in(levels: ByBand, low_hz: float, high_hz: float) -> float:
    """Return the mean density between two frequencies, or NaN if no band lies there."""
    bands = finest(levels)
    widths_hz = np.diff(np.reshape([band_edges(band) for band in bands], (-1, 2)).clip(low_hz, high_hz))[:, 0]
    power = 10 ** (np.array(in_order(levels, bands)) / 10)
    return round(10 * float(np.log10(np.average(power, 0, widths_hz))), 2) if widths_hz.any() else np.nan


def _by_band(bands: list[str], levels: Floats) -> ByBand:
    return {
        band: level for band, level in zip(bands, levels.round(2).tolist(), strict=True) if level == level
    }


def in_order(levels: ByBand, bands: list[str]) -> list[float]:
    return [levels.get(band, np.nan) for band in bands]

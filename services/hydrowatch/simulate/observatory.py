"""A simulated station has years of weekly history, then recordings in which the noise drops."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core import times
from hydrowatch.core.messages.levels import ImportedWeek
from hydrowatch.core.names import band_edges
from hydrowatch.core.times import DAY, MINUTE, WEEK
from hydrowatch.simulate import station
from hydrowatch.simulate.series import as_weeks, weekly_series

CHANNEL = "XX.SIM..EDH"
RATE_HZ = 250
DROP_DB = 3.0
"""The drop applies from 10 Hz up, where shipping sets the level."""
DROP_WEEKS = 2
_HISTORY_WEEKS = 8 * 52
_FUTURE_WEEKS = 104
_MEAN_DB = {"1-10": 84.0, "10-40": 82.0, "40-70": 77.0, "70-100": 71.0}
_SEED = 20
_SHOT_S = 12
_BLOCK_NS = 10 * MINUTE
_SHIPS_DB = (0, 0, 0, 0.6, 1.2, 1.8, 2.5, 3.3, 4.2, 5.5, 7.5, 11)
"""Ships add one of these levels to each block of sound, equally often. The quietest blocks set the P10."""


class Observatory:
    """The drop starts ``DROP_WEEKS`` before the week of ``now_ns``."""

    def __init__(self, now_ns: int) -> None:
        self.drop_ns = times.week_start(now_ns) - DROP_WEEKS * WEEK
        start = times.iso_date(self.drop_ns - _HISTORY_WEEKS * WEEK)
        weeks = _HISTORY_WEEKS + _FUTURE_WEEKS
        self._p10 = pd.DataFrame(
            {
                band: weekly_series(weeks, _SEED + i, start=start, mean_db=mean_db)
                for i, (band, mean_db) in enumerate(_MEAN_DB.items())
            }
        )
        self._p10.iloc[_HISTORY_WEEKS:, 1:] -= DROP_DB
        self._p10["10-100"] = 10 * np.log10((10 ** (self._p10.iloc[:, 1:] / 10)).mean(axis=1))
        self._block = cache(self._make_block)

    def history(self, until_ns: int) -> list[ImportedWeek]:
        past = self._p10[self._p10.index < pd.Timestamp(until_ns)].round(2)
        return [week for band in past for week in as_weeks(past[band], CHANNEL, band)]

    def recordings(
        self,
        start_ns: int,
        end_ns: int,
        channel: str = CHANNEL,
        gain_db: Callable[[int], float] | None = None,
        survey_ns: int = times.LATEST,
    ) -> Iterator[bytes]:
        """Yield miniSEED in blocks of ten minutes, from the block that holds ``start_ns``.

        Airguns are heard from ``survey_ns`` on.
        """
        for at_ns in range(start_ns - start_ns % _BLOCK_NS, end_ns, _BLOCK_NS):
            kind = times.week_start(at_ns), int(self.traffic(np.array(at_ns)))
            yield retimed(
                self._block(*kind, channel, gain_db(at_ns) if gain_db else 0, at_ns >= survey_ns), at_ns
            )

    def kinds_of_block(self, week_ns: int) -> list[bytes]:
        """Return the week's block for each density of traffic, all dated at the start of the week."""
        return [retimed(self._block(week_ns, n, CHANNEL, 0), week_ns) for n in range(len(_SHIPS_DB))]

    @staticmethod
    def traffic(times_ns: NDArray[np.int64]) -> NDArray[np.int64]:
        return _traffic()[(times_ns % DAY // _BLOCK_NS - times_ns // DAY * 37) % 144]

    def _make_block(
        self, week_ns: int, traffic: int, channel: str, gain_db: float, survey: bool = False
    ) -> bytes:
        count = RATE_HZ * _BLOCK_NS // times.SECOND
        hz = fft.rfftfreq(count, 1 / RATE_HZ)
        p10 = self._p10.iloc[self._p10.index.get_indexer([pd.Timestamp(week_ns)], "nearest")[0]]
        shape = 10 ** (np.interp(hz, [1, 5, 12, 30, 55, 100, 125], [88, 82, 82, 82, 77, 68, 60]) / 10)
        shape *= 1 + 1.5 * _spectral_line(hz, 20, 1.5)  # a fin whale chorus
        density = shape.copy()
        for band in _MEAN_DB:
            low, high = band_edges(band)
            inside = (hz >= low) & (hz < high)
            density[inside] *= 10 ** (p10[band] / 10) / shape[inside].mean()
        tonals = 0.5 + sum(8 * _spectral_line(hz, n * (7.1 + traffic / 9), 0.3) for n in range(1, 13))
        density *= 1 + (10 ** (_SHIPS_DB[traffic] / 10) - 1) * tonals * (hz > 4)
        density += 1e14 * _spectral_line(hz, 0.2, 0.05)
        white = np.random.default_rng([week_ns, traffic]).standard_normal(count)
        counts = fft.irfft(fft.rfft(white) * np.sqrt(density * RATE_HZ / 2) * station.gain(hz), count)
        if survey:
            shot = 10 ** (9.8 - 0.2 * np.log2(hz.clip(1) / 35) ** 2)
            bursts = fft.irfft(fft.rfft(white[::-1]) * np.sqrt(shot * RATE_HZ / 2) * station.gain(hz), count)
            counts += bursts * np.exp(-((np.arange(count) / RATE_HZ - 5) % _SHOT_S) / 0.5)
        return b"".join(station.miniseed(channel, 0, RATE_HZ, counts * 10 ** (gain_db / 20)))


def retimed(block: bytes, start_ns: int) -> bytes:
    """Move 512-byte miniSEED 2 records from the first ten minutes of 1970 to those from ``start_ns``."""
    records = np.frombuffer(block, np.uint8).reshape(-1, 512).copy()
    start = times.to_datetime(start_ns).timetuple()
    records[:, 20:25] = (*divmod(start.tm_year, 256), *divmod(start.tm_yday, 256), start.tm_hour)
    records[:, 25] += start.tm_min
    return records.tobytes()


def _spectral_line(hz: NDArray[np.float64], centre_hz: float, width_hz: float) -> NDArray[np.float64]:
    line: NDArray[np.float64] = np.exp(-0.5 * ((hz - centre_hz) / width_hz) ** 2)
    return line


@cache
def _traffic() -> NDArray[np.int64]:
    """Say how busy each block of a day is. Ships come and go over some hours."""
    activity = np.fft.irfft(np.fft.rfft(np.random.default_rng(_SEED).standard_normal(144))[:14], 144)
    ranks: NDArray[np.int64] = activity.argsort().argsort() * len(_SHIPS_DB) // 144
    return ranks

"""What is kept of all the minutes of an hour or a day, so that a long view need not read them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hydrowatch.core.messages.levels import USABLE
from hydrowatch.core.spectra import LOW_DECIDECADES, Spectra, pack, unpack
from hydrowatch.core.times import DAY
from hydrowatch.results.level_counts import LevelCounts
from hydrowatch.results.spectra import mean_levels, percentiles

MINUTE_FIELDS = ("time_ns", "quality", "levels", "spectrum", "decidecades")
STATISTICS = ("min", "p10", "p50", "p90", "max")
BLOCK = 32 * DAY
"""Days are also gathered in blocks of this length, which hold only their ``level_counts``."""


class Summary(NamedTuple):
    """One channel's minutes in one period. All but the first four fields rest on the usable ones alone."""

    span_ns: int
    time_ns: int
    minutes: int
    qualities: dict[str, int]
    """How many minutes have each quality."""
    levels: dict[str, list[Any]]
    """By band, the ``STATISTICS`` and then the time of the loudest minute."""
    mean_spectrum: bytes = b""
    max_spectrum: bytes = b""
    level_counts: bytes = b""
    """A packed ``LevelCounts``. Hours have none."""
    means: dict[str, float] | None = None
    """The level of the mean power in each band and exact decidecade. None if it is from before 0.3.0."""


class MinuteArrays:
    """A channel's minutes as arrays, with NaN for the levels of those that are unusable."""

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        """Take rows of ``MINUTE_FIELDS``, in time order. The last two may be left out."""
        times_ns, self.qualities, levels, *spectra = zip(*rows, strict=True) if rows else [()] * 3
        self.times_ns = np.array(times_ns, np.int64)
        self.bands: list[str] = sorted(set().union(*levels))
        unusable = np.array([quality not in USABLE for quality in self.qualities], bool)
        columns = [[found.get(band, np.nan) for found in levels] for band in self.bands]
        self.levels = np.array(columns, float).reshape(len(self.bands), len(rows)).T
        self.spectra: Spectra = unpack(spectra[0]) if spectra else np.empty((len(rows), 0), np.float32)
        self.exact = unpack([own or b"" for own in spectra[1]]) if spectra[1:] else self.spectra[:, :0]
        self.levels[unusable] = self.spectra[unusable] = self.exact[unusable] = np.nan

    def summaries(self, span_ns: int) -> Iterator[Summary]:
        """Summarize each hour, or each day, that has a minute."""
        periods, firsts = np.unique(self.times_ns // span_ns, return_index=True)
        for period, first, stop in zip(periods.tolist(), firsts, [*firsts[1:], None], strict=False):
            part = slice(first, stop)
            levels, spectra, times_ns = self.levels[part], self.spectra[part], self.times_ns[part]
            statistics = percentiles(levels, (0, 10, 50, 90, 100)).round(3).T.tolist()
            loudest_ns = times_ns[np.nan_to_num(levels, nan=-np.inf).argmax(axis=0)].tolist()
            by_band = zip(self.bands, statistics, loudest_ns, strict=True)
            names = [*(band.name for band in LOW_DECIDECADES[: self.exact.shape[1]]), *self.bands]
            means = mean_levels(np.hstack([self.exact[part], levels])).round(3).tolist()
            yield Summary(
                span_ns,
                period * span_ns,
                len(times_ns),
                dict(Counter(self.qualities[part])),
                {band: [*values, at_ns] for band, values, at_ns in by_band if not np.isnan(values[0])},
                pack(mean_levels(spectra)),
                pack(np.fmax.reduce(spectra)),
                LevelCounts.of(spectra).pack() if span_ns == DAY else b"",
                {name: db for name, db in zip(names, means, strict=True) if not np.isnan(db)},
            )

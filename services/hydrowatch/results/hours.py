"""Imported spectra, which are kept by the hour, in the bands of measured ones."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.messages.imported import ImportedSpectrum
from hydrowatch.core.spectra import DECIDECADES, Spectra, band_centres_hz, bands_up_to, unpack
from hydrowatch.core.times import DAY, HOUR, MINUTE
from hydrowatch.results.reader import Reader
from hydrowatch.results.spectra import mean_levels

_DECIDECADE_EDGES_HZ = np.array([*(band.low_hz for band in DECIDECADES.values()), np.inf])


class Hours(NamedTuple):
    """Mean spectra in time order. Each lasts an hour, but for an imported row that has more ``minutes``."""

    times_ns: NDArray[np.int64]
    minutes: NDArray[np.int64]
    spectra: Spectra
    coarse: NDArray[np.bool_]
    """These came as decidecades, and each of their bands has the density of the decidecade around it."""


def imported_hours(reader: Reader, channel: str) -> Hours:
    """Return the imported spectra that start in the period, less those that the operator's log leaves out.

    Where two cover the same hour, the finer one holds, and then the one that was imported later.
    """
    fields = ["time_ns", "minutes", "spectrum", "bands", "revision"]
    found, rows, taken = reader.rows(ImportedSpectrum, fields, channel=channel), [], set[int]()
    left_out = reader.left_out(channel) if found else []
    for row in sorted(found, key=lambda row: (row.bands == "millidecade", row.revision), reverse=True):
        hours = range(row.time_ns, row.time_ns + lengths_ns(row.minutes), HOUR)
        if taken.isdisjoint(hours) and not any(a < hours.stop and b > hours.start for a, b in left_out):
            taken.update(hours)
            rows.append(row)
    rows.sort(key=lambda row: row.time_ns)
    coarse = np.array([row.bands == "decidecade" for row in rows], bool)
    spectra = unpack([row.spectrum for row in rows])
    if coarse.any():
        given = spectra[coarse]
        count = max(len(row.spectrum) // 2 for row in rows if row.bands == "decidecade")
        centres_hz = band_centres_hz(bands_up_to(list(DECIDECADES.values())[count - 1].high_hz - 0.5))
        around = _DECIDECADE_EDGES_HZ.searchsorted(centres_hz) - 1
        spectra = widened(np.where(coarse[:, None], np.float32("nan"), spectra), len(around))
        spectra[coarse, : len(around)] = np.where(around < 0, np.nan, given[:, around])
    times_ns, minutes = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
    return Hours(times_ns, minutes, spectra, coarse)


def by_step(
    hours: Hours, step_ns: int, statistic: str
) -> tuple[NDArray[np.int64], NDArray[np.int64], Spectra]:
    """Return the start, the minutes and the ``mean`` or ``max`` spectrum of each step that the rows reach."""
    counts = np.maximum(lengths_ns(hours.minutes) // step_ns, 1)
    rows = np.repeat(np.arange(len(counts)), counts)
    steps = hours.times_ns[rows] // step_ns + np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    minutes, spectra = np.maximum(hours.minutes // counts, 1)[rows], hours.spectra[rows]
    steps, firsts = np.unique(steps, return_index=True)
    if len(steps) < len(rows):
        parts = zip(np.split(spectra, firsts[1:]), np.split(minutes, firsts[1:]), strict=True)
        spectra = np.array([mean_levels(*p) if statistic == "mean" else np.fmax.reduce(p[0]) for p in parts])
        minutes = np.add.reduceat(minutes, firsts)
    return steps * step_ns, minutes, spectra


def imported_extent(reader: Reader, channel: str) -> tuple[int, int] | None:
    """Return the start of a channel's first imported spectrum, and the end of the day of its last."""
    span = reader.between().span(ImportedSpectrum, channel=channel)
    return span and (span[0], span[1] // DAY * DAY + DAY)


def lengths_ns(minutes: Any) -> Any:
    """Return how long imported rows of so many minutes last, in whole hours."""
    return np.maximum(minutes * MINUTE // HOUR, 1) * HOUR


def widened(spectra: Spectra, bands: int) -> Spectra:
    """Add bands without a level, so that there are at least so many."""
    return np.pad(spectra, ((0, 0), (0, max(bands - spectra.shape[1], 0))), constant_values=np.nan)

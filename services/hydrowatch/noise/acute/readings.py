"""The table that the patterns read: a channel's measured minutes, or its imported rows, in time order."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hydrowatch.core import spectra
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.names import Band, band_edges, band_order, read_band
from hydrowatch.core.spectra import DECIDECADES, Floats
from hydrowatch.core.times import DAY, HOUR, LATEST, MINUTE, SECOND
from hydrowatch.tables.imported.bands import Parts, mean_density


class Readings(NamedTuple):
    starts_ns: NDArray[np.int64]
    ends_ns: NDArray[np.int64]
    bands: list[str]
    levels: Floats
    """The (rows, bands) in dB re 1 µPa²/Hz, with NaN where there is no level."""
    clipped: NDArray[np.bool_]
    """A clipped minute was at least as loud as its levels say."""
    pulses: list[bytes | None]
    tones: list[bytes | None]

    def where(self, wanted: NDArray[np.bool_]) -> Self:
        if wanted.all():
            return self
        at = wanted.nonzero()[0]
        sounds = [self.pulses[i] for i in at.tolist()], [self.tones[i] for i in at.tolist()]
        return type(self)(
            self.starts_ns[at], self.ends_ns[at], self.bands, self.levels[at], self.clipped[at], *sounds
        )

    def column(self, band: Band) -> Floats:
        """Return a band's levels, if need be from the narrower bands that make it up."""
        if band.name in self.bands:
            return self.levels[:, self.bands.index(band.name)]
        parts = finest(self.bands)
        weights = Parts(*np.reshape([band_edges(name) for name in parts], (-1, 2)).T).weights([band])
        if not weights:
            return np.full(len(self.levels), np.nan)
        return mean_density(self.levels[:, [self.bands.index(name) for name in parts]], weights[band.name])


class Digest(Struct, array_like=True, gc=False):
    """What is kept of a measured minute."""

    time_ns: int
    revision: int
    quality: str
    levels: bytes
    """The levels of the ``Digester``'s bands, packed like a spectrum."""
    pulses: bytes | None
    tones: bytes | None


class Digester:
    """Keeps a minute's levels in the configured bands, in those of the limits, and in the decidecades."""

    def __init__(self, settings: Settings) -> None:
        measured = (Band(name, *edges) for name, edges in settings.levels.edges().items())
        limits = (read_band(str(limit.band)) for limit in settings.acute.limits.values())
        named = {band.name: band for band in (*limits, *measured)}
        self._others = [band for name, band in named.items() if name not in DECIDECADES]
        self._bands = [band.name for band in self._others] + list(DECIDECADES)
        self._measured = {self._bands.index(name): name for name in settings.levels.edges()}

    def digest(self, minutes: Sequence[MinuteLevels]) -> list[Digest]:
        """A band that was measured as such has that level. The others come from the spectrum."""
        spectrum = spectra.unpack([minute.spectrum for minute in minutes])
        levels = np.full((len(minutes), len(self._bands)), np.nan)
        levels[:, len(self._others) :] = spectra.decidecades(spectrum, [m.decidecades for m in minutes])
        for column, name in self._measured.items():
            own = np.array([minute.levels.get(name, np.nan) for minute in minutes])
            np.copyto(levels[:, column], own, where=~np.isnan(own))
        edges_hz = spectra.band_edges_hz(spectrum.shape[1])
        for column, (_, *band_hz) in enumerate(self._others):
            if band_hz[1] <= edges_hz[-1] and (lacking := np.isnan(levels[:, column])).any():
                levels[lacking, column] = spectra.regroup(spectrum[lacking], edges_hz, np.array(band_hz))[
                    :, 0
                ]
        width = np.flatnonzero(~np.isnan(levels).all(axis=0)).max(initial=-1) + 1
        return [
            Digest(m.time_ns, m.revision, m.quality, packed, m.pulses, m.tones)
            for m, packed in zip(minutes, spectra.pack_each(levels[:, :width]), strict=True)
        ]

    def rows(self, digests: Iterable[Digest]) -> Readings:
        usable = [one for one in digests if one.quality in USABLE or one.quality == "clipped"]
        starts_ns = np.array([one.time_ns for one in usable], np.int64)
        levels = spectra.unpack([one.levels for one in usable])
        known = np.flatnonzero(~np.isnan(levels).all(axis=0))
        return Readings(
            starts_ns,
            starts_ns + MINUTE,
            [self._bands[column] for column in known.tolist()],
            levels[:, known].astype(float),
            np.array([one.quality == "clipped" for one in usable], bool),
            [one.pulses for one in usable],
            [one.tones for one in usable],
        )


def imported_rows(imports: Iterable[ImportedLevels]) -> Readings:
    """Take the rows of up to an hour. Where they overlap, the higher revision holds."""
    parts = sorted((part for part in imports if part.step_s * SECOND <= HOUR), key=lambda part: part.revision)
    times = [part.time_ns + np.frombuffer(part.offsets, "<u4").astype(np.int64) * SECOND for part in parts]
    starts_ns = np.unique(np.concatenate([np.empty(0, np.int64), *times]))
    bands = sorted({part.band for part in parts}, key=band_order)
    ends_ns, levels = starts_ns.copy(), np.full((len(starts_ns), len(bands)), np.nan)
    for part, its_ns in zip(parts, times, strict=True):
        at = starts_ns.searchsorted(its_ns)
        ends_ns[at] = its_ns + part.step_s * SECOND
        levels[at, bands.index(part.band)] = np.frombuffer(part.levels, "<i2") / 100
    ends_ns = np.minimum(ends_ns, np.minimum(np.append(starts_ns[1:], LATEST), (starts_ns // DAY + 1) * DAY))
    unsearched: list[bytes | None] = [None] * len(levels)
    return Readings(starts_ns, ends_ns, bands, levels, np.zeros(len(levels), bool), unsearched, unsearched)


def finest(bands: Iterable[str]) -> list[str]:
    """Return, from low to high, the bands that hold no other one."""
    return _finest(tuple(bands))


@lru_cache(maxsize=1000)
def _finest(bands: tuple[str, ...]) -> list[str]:
    kept: list[str] = []
    for name in sorted(bands, key=band_order):
        if not kept or band_edges(name)[0] > band_edges(kept[-1])[0]:
            kept.append(name)
    return kept


def quantile(values: Floats, *shares: float) -> Floats:
    """Return quantiles along the first axis, without the NaNs. This is many times as fast as NumPy's."""
    ordered = np.sort(values, axis=0)
    places = np.multiply.outer(shares, np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0))
    below, above = (np.take_along_axis(ordered, at(places).astype(int), 0) for at in (np.floor, np.ceil))
    found: Floats = below + (above - below) * (places % 1)
    return found

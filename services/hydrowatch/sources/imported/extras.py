"""What a file of levels holds beside its bands: spectra, which are kept by the hour, and wind."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.imported import ImportedLevels, ImportedSpectrum
from hydrowatch.core.spectra import DECIDECADES, Spectra, band_edges_hz, bands_up_to, pack_each, regroup
from hydrowatch.core.times import HOUR
from hydrowatch.sources.weather import by_hour, wind_messages
from hydrowatch.tables.imported.bands import Parts
from hydrowatch.tables.imported.rows import LEAKY_BINS

Bands = Literal["millidecade", "decidecade"]

_FEWEST_DECIDECADES = 5
"""Fewer are single bands, and not a spectrum."""
_COARSEST = 2.01
"""A file's bins are kept where they are at most so many times as wide as the stored bands."""


class Kept(NamedTuple):
    wind: list[tuple[str, pd.Series]]
    """Channels, each with speeds by the hour."""
    spectra: list[ImportedSpectrum]


def extra_messages(files: list[Kept]) -> Iterator[Message]:
    """Yield the wind and the spectra of one import."""
    wind = defaultdict(list)
    for channel, speeds in (entry for file in files for entry in file.wind):
        wind[channel].append(speeds)
    for channel, own in wind.items():
        yield from wind_messages(channel, own)
    for file in files:
        yield from file.spectra


class Extras:
    """Collects wind and spectra while a file's levels are read. Frames have ``time_ns`` in their index."""

    def __init__(self, path: Path, notes: list[str]) -> None:
        self._path, self._notes = path, notes
        self._hours: dict[tuple[str, Bands], list[pd.DataFrame]] = defaultdict(list)
        self._wind: list[tuple[str, pd.Series]] = []

    def add_wind(self, channel: str, cells: pd.Series) -> None:
        """Text that is no number counts as missing, so that it cannot keep the levels out."""
        speeds = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        self._wind.append((channel, by_hour(speeds, self._path, self._notes)))

    def add_bands(self, channel: str, densities: pd.DataFrame) -> None:
        """The columns are named by band."""
        if len(own := [name for name in DECIDECADES if name in densities]) >= _FEWEST_DECIDECADES:
            names = list(DECIDECADES)[: list(DECIDECADES).index(own[-1]) + 1]
            self._add(channel, "decidecade", densities.index, densities.reindex(columns=names).to_numpy())

    def add_spectra(self, channel: str, bins: Parts, densities: pd.DataFrame) -> None:
        """There is a column for each of the bins."""
        widths_hz, given_hz = bins.high_hz - bins.low_hz, np.append(bins.low_hz, bins.high_hz[-1])
        edges_hz = band_edges_hz(bands_up_to(given_hz[-1]))
        rounding_hz = 0.01 * np.gradient(edges_hz) if len(edges_hz) > 1 else 0
        (inside,) = (
            (edges_hz + rounding_hz >= given_hz[0]) & (edges_hz - rounding_hz <= given_hz[-1])
        ).nonzero()
        if len(inside) < 2:
            return
        stored_hz = np.interp(bins.low_hz, edges_hz[:-1], np.diff(edges_hz)).clip(1)
        fine = (widths_hz > 0) & (widths_hz <= _COARSEST * stored_hz)
        fine &= bins.low_hz >= LEAKY_BINS * widths_hz[0] * (bins.low_hz[0] <= 0)
        given = np.where(fine, densities.to_numpy(np.float32), np.float32("nan"))
        spectra = regroup(given, given_hz, edges_hz[inside].clip(given_hz[0], given_hz[-1]))
        padded = np.pad(spectra, ((0, 0), (inside[0], 0)), constant_values=np.nan)
        self._add(channel, "millidecade", densities.index, padded)

    def kept(self, levels: list[ImportedLevels]) -> Kept:
        """Return what belongs to the channels of the file's ``levels``, which tell how long a row lasts."""
        channels = {message.channel: message for message in levels}
        wind = [(channel, speeds) for channel, speeds in self._wind if channel in channels and len(speeds)]
        return Kept(wind, list(self._spectra(channels)))

    def _spectra(self, channels: dict[str, ImportedLevels]) -> Iterator[ImportedSpectrum]:
        for (channel, bands), parts in self._hours.items():
            if not (levels := channels.get(channel)):
                continue
            sums, step_minutes = pd.concat(parts).groupby(level=0).sum(), round(levels.step_s / 60)
            sums = sums[sums["rows"].any(axis=1)]
            packed = pack_each(10 * np.log10((sums["power"] / sums["rows"]).to_numpy()))
            minutes = (sums["rows"].max(axis=1) * step_minutes).clip(upper=max(60, step_minutes))
            for hour, count, spectrum in zip(sums.index.tolist(), minutes.tolist(), packed, strict=True):
                known = {"time_ns": hour * HOUR, "minutes": int(count), "revision": levels.revision}
                yield ImportedSpectrum(channel=channel, bands=bands, spectrum=spectrum, **known)

    def _add(self, channel: str, bands: Bands, index: pd.Index, spectra: Spectra) -> None:
        # Day numbers give times such as 00:59:59.999.
        hours = (index.get_level_values("time_ns").to_numpy() + HOUR // 7200) // HOUR
        power = pd.DataFrame(10 ** (spectra.astype(float) / 10)).groupby(hours)
        self._hours[channel, bands].append(pd.concat({"power": power.sum(), "rows": power.count()}, axis=1))

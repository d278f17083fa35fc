"""Chorus indices: how far the band of a song stands above the quiet frequencies on both sides of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from hydrowatch.core.config.chorus import WHALES, Chorus
from hydrowatch.core.messages.imported import ImportedSpectrum
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.spectra import Floats, Spectra, band_edges_hz
from hydrowatch.core.times import DAY, HOUR
from hydrowatch.results import minutes
from hydrowatch.results.hours import Hours, imported_hours, widened
from hydrowatch.results.reader import Reader

_COLUMNS = {
    "channel": "str",
    "chorus": "str",
    "date": object,
    "index_db": float,
    "hours": float,
    "resolution": "str",
}


def chorus(reader: Reader, bands: Mapping[str, Chorus] | None = None) -> pd.DataFrame:
    """Return each day's median of the hourly indices, for ``WHALES`` and for these further ``bands``."""
    channels, songs = reader.keys(MinuteLevels, ImportedSpectrum), WHALES | dict(bands or {})
    parts = [part.assign(channel=name) for name in channels for part in chorus_days(reader, name, songs)]
    frame = pd.concat(parts) if parts else pd.DataFrame(columns=list(_COLUMNS))
    return (
        frame[list(_COLUMNS)].astype(_COLUMNS).sort_values(["channel", "chorus", "date"], ignore_index=True)
    )


def song_and_sides(spectra: Spectra, song: Chorus, coarse: bool) -> Floats:
    """Return (3, rows) in dB: the mean density in the song's band, then the densities below and above it.

    In ``coarse`` spectra these are three decidecades, so a side that shares the song's moves out by one.
    """
    (low_hz, high_hz), (below_hz, above_hz) = song.hz, song.beside_hz
    if coarse:
        own, below, above = np.rint(10 * np.log10([(low_hz * high_hz) ** 0.5, below_hz, above_hz]))
        below_hz, low_hz, above_hz = 10 ** (np.array([min(below, own - 1), own, max(above, own + 1)]) / 10)
        high_hz = low_hz
    edges_hz = band_edges_hz(spectra.shape[1])
    below, first, last, above = edges_hz.searchsorted([below_hz, low_hz, high_hz, above_hz], "right") - 1
    spectra = widened(spectra, above + 1)
    power = (10 ** (spectra[:, first : last + 1] / 10)).mean(axis=1)
    return np.array([10 * np.log10(power), spectra[:, below], spectra[:, above]], float)


def chorus_days(reader: Reader, channel: str, songs: Mapping[str, Chorus]) -> Iterator[pd.DataFrame]:
    """A day's index rests on one kind of spectra: measured ones, else fine imports, else decidecades."""
    parts = defaultdict(list)
    reader = replace(reader, patterns=())
    for page in reader.parts(minutes.extent(reader, channel)):
        steps, imported = minutes.measured_spectra(page, channel, "mean", HOUR), imported_hours(page, channel)
        measured = Hours(steps.times_ns, steps.usable, steps.values, np.zeros(len(steps.values), bool))
        for kind, (hours, coarse) in enumerate([(measured, False), (imported, False), (imported, True)]):
            for name, song in songs.items():
                own, below, above = song_and_sides(hours.spectra, song, coarse)
                columns = hours.times_ns // DAY, kind, coarse, own - (below + above) / 2, hours.minutes / 60
                parts[name].append(np.column_stack(np.broadcast_arrays(*columns))[hours.coarse == coarse])
    for name, rows in parts.items():
        hourly = pd.DataFrame(np.vstack(rows), columns=["day", "kind", "coarse", "db", "hours"]).dropna()
        days = hourly.groupby(["day", "kind", "coarse"]).agg(
            index_db=("db", "median"), hours=("hours", "sum")
        )
        days = days.round(2).reset_index().drop_duplicates("day")
        date, resolution = (
            pd.to_datetime(days["day"], unit="D").dt.date,
            np.where(days["coarse"], "decidecade", "1 Hz"),
        )
        yield days.assign(chorus=name, date=date, resolution=resolution)

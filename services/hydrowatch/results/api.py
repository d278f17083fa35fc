"""``hydrowatch.open``: stored results as pandas and xarray objects."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import msgspec
import pandas as pd

from hydrowatch.core.config.chorus import Chorus
from hydrowatch.core.config.levels import PercentilesSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import CallBearing
from hydrowatch.results.chorus import chorus
from hydrowatch.results.export import decidecades, imported, levels, rates, tables
from hydrowatch.results.periods import Period
from hydrowatch.results.reader import Reader

if TYPE_CHECKING:
    import xarray as xr

Names = str | int | Iterable[str | int] | None
Time = str | date | None


def open(db: str | Path = "hydrowatch.db") -> "Results":
    """Open a SQLite file or a ``postgresql://`` address for reading. A running pipeline may be using it."""
    return Results(Reader.open(db))


class Results:
    """The tables of ``hydrowatch export``, with the same columns.

    ``channel`` is a name, a pattern such as ``"IM.H11*"``, or a list of those. ``band`` is a name such as
    ``"10-40"``, 63 for that decidecade, or a list.
    ``start`` is included and ``end`` is not; a time without a zone is UTC.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def __repr__(self) -> str:
        return f"hydrowatch.open({self._reader.database.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.__exit__()

    def levels(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None, *,
        unusable: bool = False,
    ) -> pd.DataFrame:  # fmt: skip
        """Return a row for each usable minute and band, or with ``unusable`` for every minute."""
        frames = imported.level_frames(self._select(channel, band, start, end), unusable)
        return pd.concat(frames, ignore_index=True)

    def weekly(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None, *,
        period: Period = "week",
        min_coverage: float = PercentilesSettings().min_coverage,
    ) -> pd.DataFrame:  # fmt: skip
        """Return the percentiles of each period. ``min_coverage`` applies to days, months and years."""
        _check(period)
        frame = levels.percentiles_frame(self._select(channel, band, start, end), period, min_coverage)
        return frame.astype({period: "datetime64[ns]"})

    def decidecades(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None, *,
        period: Period | None = None, above: float | None = None,
        min_coverage: float = PercentilesSettings().min_coverage,
    ) -> pd.DataFrame:  # fmt: skip
        """Return decidecade densities and band levels by minute, or their means and percentiles by period.

        ``above`` adds the share of time over that band level, by year unless ``period`` says otherwise.
        """
        reader = self._select(channel, band, start, end)
        if period is None and above is None:
            return pd.concat(decidecades.by_minute(reader), ignore_index=True)
        _check(period := period or "year")
        return decidecades.by_period(reader, period, min_coverage, above).astype({period: "datetime64[ns]"})

    def trend(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return the trend of each series' weekly P10 in dB a decade, with its standard uncertainty."""
        frame = tables.trend(self._select(channel, band, start, end))
        return frame.astype(dict.fromkeys(["start", "end"], "datetime64[ns]"))

    def ices(
        self, path: str | Path, metadata: Mapping[str, object], channel: Names = None, band: Names = None,
        start: Time = None, end: Time = None,
    ) -> int:  # fmt: skip
        """Write one channel's decidecades in ICES's HDF5 layout, and return the number of times."""
        from hydrowatch.results.export.ices import write_ices

        return write_ices(self._select(channel, band, start, end), Path(path), metadata)

    def forecast(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return each week's P10 beside what the baseline expected of it."""
        return tables.forecast(self._select(channel, band, start, end)).astype({"week": "datetime64[ns]"})

    def alerts(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return the alerts that were raised between ``start`` and ``end``."""
        return tables.alerts(self._select(channel, band, start, end))

    def incidents(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return the incidents that were raised between ``start`` and ``end``. ``channel`` may be a site."""
        return tables.incidents(self._select(channel, band, start, end))

    def density(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return the call density of each window. As in ``export``, ``channel`` also names a site."""
        return tables.density(self._select(_texts(site) + _texts(channel), None, start, end))

    def rates(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None,
        window: str = "1h",
    ) -> pd.DataFrame:  # fmt: skip
        """Return each sensor's calls of each type per hour of effort, also at its reference noise level."""
        return rates.rates(self._select(_texts(site) + _texts(channel), None, start, end), window)

    def presence(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return, for each sensor, call type and day, whether it had calls and in how many hours."""
        reader = self._select(_texts(site) + _texts(channel), None, start, end)
        return rates.presence(reader).astype({"date": "datetime64[ns]"})

    def detections(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return each call and airgun pulse, with its id, score and verdict."""
        return tables.detections(self._select(_texts(site) + _texts(channel), None, start, end), False)

    def chorus(
        self, channel: Names = None, start: Time = None, end: Time = None, *,
        bands: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Return each day's chorus indices. ``bands`` adds others, as the setting ``chorus.bands`` does."""
        try:
            songs = msgspec.convert(bands or {}, dict[str, Chorus])
        except msgspec.ValidationError as error:
            raise InputError(f"bands: {error}") from None
        return chorus(self._select(channel, None, start, end), songs).astype({"date": "datetime64[ns]"})

    def bearings(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return the direction of each call that a triplet heard."""
        reader = self._select(_texts(site) + _texts(channel), None, start, end)
        return pd.concat(tables.as_stored(reader, CallBearing), ignore_index=True)

    def spectra(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> "xr.Dataset":
        """Return minute spectra as ``export spectra`` writes them to NetCDF, within ``band`` if given."""
        from hydrowatch.results.export.netcdf import spectra_dataset

        return spectra_dataset(self._select(channel, band, start, end))

    def _select(self, channel: Names, band: Names, start: Time, end: Time) -> Reader:
        # Dates and times of pandas, NumPy and ObsPy all print as ISO 8601.
        span = (None if time is None else str(time) for time in (start, end))
        return self._reader.select(_texts(channel), _texts(band), *span)


def _check(period: str) -> None:
    if period not in get_args(Period):
        raise InputError(f"{period!r} is not a period: choose day, week, month, quarter or year")


def _texts(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str) or not isinstance(names, Iterable) else [*map(str, names)]

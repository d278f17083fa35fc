"""``hydrowatch.open``: stored results as pandas and xarray objects."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import msgspec
import pandas as pd

from hydrowatch.core.config import Settings
from hydrowatch.core.config.chorus import Chorus, ChorusSettings
from hydrowatch.core.config.levels import PercentilesSettings
from hydrowatch.core.errors import InputError
from hydrowatch.results.export import tables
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
        return _table("levels", self._select(channel, band, start, end), unusable=unusable)

    def weekly(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None, *,
        period: Period = "week",
        min_coverage: float = PercentilesSettings().min_coverage,
    ) -> pd.DataFrame:  # fmt: skip
        """Return the percentiles of each period. ``min_coverage`` applies to days, months and years."""
        return _table(
            "weekly", self._select(channel, band, start, end), _with(min_coverage), period=_checked(period)
        )

    def decidecades(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None, *,
        period: Period | None = None, above: float | None = None,
        min_coverage: float = PercentilesSettings().min_coverage,
    ) -> pd.DataFrame:  # fmt: skip
        """Return decidecade densities and band levels by minute, or their means and percentiles by period.

        ``above`` adds the share of time over that band level, by year unless ``period`` says otherwise.
        """
        reader = self._select(channel, band, start, end)
        return _table(
            "decidecades", reader, _with(min_coverage), period=period and _checked(period), above=above
        )

    def trend(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return the trend of each series' weekly P10 in dB a decade, with its standard uncertainty."""
        return _table("trend", self._select(channel, band, start, end))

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
        return _table("forecast", self._select(channel, band, start, end))

    def alerts(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return the alerts that were raised between ``start`` and ``end``."""
        return _table("alerts", self._select(channel, band, start, end))

    def incidents(
        self, channel: Names = None, band: Names = None, start: Time = None, end: Time = None
    ) -> pd.DataFrame:
        """Return the incidents that were raised between ``start`` and ``end``. ``channel`` may be a site."""
        return _table("incidents", self._select(channel, band, start, end))

    def density(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return the call density of each window. As in ``export``, ``channel`` also names a site."""
        return _table("density", self._select(_texts(site) + _texts(channel), None, start, end))

    def rates(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None,
        window: str = "1h",
    ) -> pd.DataFrame:  # fmt: skip
        """Return each sensor's calls of each type per hour of effort, also at its reference noise level."""
        return _table("rates", self._select(_texts(site) + _texts(channel), None, start, end), window=window)

    def presence(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return, for each sensor, call type and day, whether it had calls and in how many hours."""
        return _table("presence", self._select(_texts(site) + _texts(channel), None, start, end))

    def detections(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return each call and airgun pulse, with its id, score and verdict."""
        return _table("detections", self._select(_texts(site) + _texts(channel), None, start, end))

    def chorus(
        self, channel: Names = None, start: Time = None, end: Time = None, *,
        bands: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Return each day's chorus indices. ``bands`` adds others, as the setting ``chorus.bands`` does."""
        try:
            songs = msgspec.convert(bands or {}, dict[str, Chorus])
        except msgspec.ValidationError as error:
            raise InputError(f"bands: {error}") from None
        return _table(
            "chorus", self._select(channel, None, start, end), Settings(chorus=ChorusSettings(bands=songs))
        )

    def bearings(
        self, site: Names = None, start: Time = None, end: Time = None, *, channel: Names = None
    ) -> pd.DataFrame:
        """Return the direction of each call that a triplet heard."""
        return _table("bearings", self._select(_texts(site) + _texts(channel), None, start, end))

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


def _table(name: str, reader: Reader, settings: Settings | None = None, **options: Any) -> pd.DataFrame:
    """Join a table's parts. Its dates become pandas' times, without a zone."""
    found = tables.frames(name, reader, settings or Settings(), **options)
    frame = found if isinstance(found, pd.DataFrame) else pd.concat(found, ignore_index=True)
    dates = [column for column in (*get_args(Period), "date", "start", "end") if column in frame]
    return frame.astype(dict.fromkeys(dates, "datetime64[ns]"))


def _with(min_coverage: float) -> Settings:
    return Settings(percentiles=PercentilesSettings(min_coverage=min_coverage))


def _checked(period: Period) -> Period:
    if period not in get_args(Period):
        raise InputError(f"{period!r} is not a period: choose day, week, month, quarter or year")
    return period


def _texts(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str) or not isinstance(names, Iterable) else [*map(str, names)]

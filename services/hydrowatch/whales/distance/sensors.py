"""The sensors of a site: where they are, and when they work."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import DEFAULT_SITE
from hydrowatch.core.times import LATEST
from hydrowatch.tables import Column, read_table
from hydrowatch.tables.columns import heading_key
from hydrowatch.whales.columns import POSITION, text
from hydrowatch.whales.distance.availability import MAX_SENSORS

CallColumns: TypeAlias = Mapping[str, Any] | pd.DataFrame
"""Columns named like the fields of LocalizedCall, with NaN for null. Only ``time_ns`` must be there."""

_COLUMNS = (
    Column("sensor", "text", aliases=("sensor_id", "station")),
    *POSITION,
    text("site"),
    Column("depth_m", required=False, low=0, high=12_000),
    Column(
        "start", "time", required=False, aliases=("start_time", "start_date", "begin", "from", "deployed")
    ),
    Column(
        "end", "time", required=False, aliases=("end_time", "end_date", "stop", "to", "until", "recovered")
    ),
)


class SensorArray:
    """One site's sensors. A sensor has one row per working period [start, end), and may move between them.

    Positions ``xy`` are metres east and north: as given, or else projected from ``lat_lon``.
    A period without a start or an end has -LATEST or LATEST there.
    """

    def __init__(
        self,
        names: Sequence[str],
        xy: ArrayLike | None = None,
        lat_lon: ArrayLike | None = None,
        start_ns: ArrayLike = -LATEST,
        end_ns: ArrayLike = LATEST,
        depth_m: ArrayLike = np.nan,
    ) -> None:
        self.names = list(names)
        self.lat_lon = None if lat_lon is None else np.asarray(lat_lon, float)
        self.has_metres = xy is not None
        self.xy = self._projected if xy is None else np.asarray(xy, float)
        self.start_ns = np.broadcast_to(np.asarray(start_ns, np.int64), len(self.names))
        self.end_ns = np.broadcast_to(np.asarray(end_ns, np.int64), len(self.names))
        self.depth_m = np.broadcast_to(np.asarray(depth_m, float), len(self.names))
        self.changes_ns = np.setdiff1d(np.r_[self.start_ns, self.end_ns], [-LATEST, LATEST])
        """These are the times at which a sensor starts or stops. Epoch i ends at change i."""

    def working(self, time_ns: ArrayLike) -> np.ndarray:
        """Tell whether each row works at each time: shape (..., rows)."""
        at = np.asarray(time_ns)[..., None]
        return (self.start_ns <= at) & (at < self.end_ns)

    def positions(self, calls: CallColumns) -> np.ndarray:
        """Return each call's place as x + iy in the frame of ``xy``, or NaN without one like the sensors'."""
        place = np.full(len(calls["time_ns"]), np.nan, complex)
        if self.has_metres and "x_m" in calls and "y_m" in calls:
            place.real, place.imag = calls["x_m"], calls["y_m"]
        if self.lat_lon is not None and "lat" in calls and "lon" in calls:
            lat, lon = np.asarray(calls["lat"], float), np.asarray(calls["lon"], float)
            rest = np.isnan(place) & np.isfinite(lat + lon)
            (x, y), (turn, shift) = self._projection(lon[rest], lat[rest]), self._frame
            place[rest] = (x + 1j * y) * turn + shift
        return place

    def degrees(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitude and longitude of places that are given as by ``positions``."""
        turn, shift = self._frame
        projected = (place - shift) / turn
        return self._projection(projected.real, projected.imag, inverse=True)[::-1]

    @cached_property
    def north_rad(self) -> np.ndarray:
        """The direction of true north at each sensor, clockwise from the y axis."""
        if self.lat_lon is None:
            return np.zeros(len(self.names))
        lat, lon = self.lat_lon.T
        northward = (self._projected - np.column_stack(self._projection(lon, lat - 1e-4))) @ [1, 1j]
        return np.pi / 2 - np.angle(northward * self._frame[0])

    @cached_property
    def _frame(self) -> tuple[complex, complex]:
        """The turn and shift from the projection to ``xy``. Near the poles, UTM is turned by degrees."""
        own, projected = self.xy @ [1, 1j], self._projected @ [1, 1j]
        if not self.has_metres or len(np.unique(projected)) == 1:
            return 1, own[0] - projected[0]
        turn, shift = np.polyfit(projected, own, 1)
        return turn, shift

    @cached_property
    def _projected(self) -> np.ndarray:
        assert self.lat_lon is not None
        return np.column_stack(self._projection(*self.lat_lon.T[::-1]))

    @cached_property
    def _projection(self) -> Any:
        """It gives metres east and north of the array's centre, conformal and true to 0.01% within 100 km."""
        from pyproj import Proj

        assert self.lat_lon is not None
        lat, lon = np.unique(self.lat_lon, axis=0).T
        centre = np.angle(np.exp(1j * np.radians(lon)).mean(), deg=True)  # right across the date line too
        return Proj(proj="stere", lat_0=float(lat.mean()), lon_0=float(centre), ellps="WGS84")


def read_sensors(path: Path | str) -> dict[str, SensorArray]:
    """The arrays by site. A table without sites has the one site ``default``."""
    table = read_table(path, _COLUMNS)
    if table.empty:
        raise InputError(f"{path}: the table lists no sensor")
    for name, unbounded in (("start", -LATEST), ("end", LATEST)):
        times = table[name] if name in table else pd.Series(pd.NaT, table.index, "datetime64[ns, UTC]")
        table[name] = np.where(times.isna(), unbounded, times.astype("int64"))
    if "site" not in table:
        table["site"] = DEFAULT_SITE
    _refuse(path, table["site"] == "", "the site is empty")
    _refuse(path, table["end"] <= table["start"], "the end is not after the start")
    sites = [rows for _, rows in table.groupby(table["site"].map(site_key))]
    lone = [rows["site"].iloc[0] for rows in sites if rows["sensor"].nunique() == 1]
    refuse_mistyped_sites(path, table["site"], lone)
    return {rows["site"].iloc[0]: _array(path, rows) for rows in sites}


def site_key(name: str) -> str:
    """Names with the same key are one site: letter case and the way that Unicode writes a letter are free."""
    return unicodedata.normalize("NFKC", name).casefold()


def find_site(arrays: Mapping[str, SensorArray], site: str) -> tuple[str, SensorArray]:
    """Find a site's name and array. If only the calls or only the sensors name a site, that name is used."""
    for name, array in arrays.items():
        if site_key(name) == site_key(site):
            return name, array
    if len(arrays) == 1 and (site == DEFAULT_SITE or DEFAULT_SITE in arrays):
        ((name, array),) = arrays.items()
        return name if site == DEFAULT_SITE else site, array
    named = "name no site" if site == DEFAULT_SITE else f"name the site {site!r}"
    raise InputError(f"calls {named}, and the sensors table has the sites {', '.join(arrays)}")


def refuse_mistyped_sites(path: Path | str, sites: pd.Series, lone: Collection[str] = ()) -> None:
    """A mistyped site would take its sensor or call out of the array, which changes every range and area.

    Two names are taken for one if only punctuation parts them, or if the site of a ``lone`` sensor is nearly
    that of an array and has the same numbers in it.
    """
    seen: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(map(str, sites.value_counts().index), key=lambda name: name in lone):
        alike = seen.setdefault(tuple(re.findall(r"\d+", site_key(name))), [])
        for meant in alike:
            keys = heading_key(name), heading_key(meant)
            near = keys[0] == keys[1] or (name in lone and meant not in lone and _one_slip(*keys))
            if near and site_key(name) != site_key(meant):
                raise InputError(
                    f"{path}, line {(sites == name).idxmax()}: the site {name!r} looks like a mistyped "
                    f"{meant!r}: spell them alike or, if they are two sites, less alike"
                )
        alike.append(name)


def _one_slip(typed: str, meant: str) -> bool:
    """Another last letter is no slip, as it is how neighbouring sites are named: H03N and H03S."""
    return (
        not (typed[:-1] == meant[:-1] or typed[:-1] == meant)
        and SequenceMatcher(None, typed, meant).ratio() >= 0.8
    )


def _array(path: Path | str, rows: pd.DataFrame) -> SensorArray:
    pairs = [rows.reindex(columns=pair) for pair in (["x_m", "y_m"], ["lat", "lon"])]
    xy, lat_lon = (pair if pair.notna().all(axis=None) else None for pair in pairs)
    if xy is None and lat_lon is None:
        gaps = min((pair.isna().any(axis=1) for pair in pairs), key=sum)
        _refuse(path, gaps, "the sensor has no position: give x_m and y_m, or lat and lon, for all of a site")
    periods = rows.drop_duplicates().sort_values("start", kind="stable")
    before = periods.groupby("sensor")["end"].shift(fill_value=-LATEST)
    _refuse(path, periods["start"] < before, "the sensor is listed twice for the same time")
    if periods["sensor"].nunique() > MAX_SENSORS:
        raise InputError(f"{path}: a site has at most {MAX_SENSORS} sensors")
    kept = periods.index.sort_values()
    xy, lat_lon = (None if pair is None else pair.loc[kept] for pair in (xy, lat_lon))
    rows = rows.loc[kept]
    return SensorArray(rows["sensor"], xy, lat_lon, rows["start"], rows["end"], rows.get("depth_m", np.nan))


def _refuse(path: Path | str, wrong: pd.Series, cause: str) -> None:
    if wrong.any():
        raise InputError(f"{path}, line {wrong.idxmax()}: {cause}")

"""Reading a table of localized calls: CSV, or a Raven selection table with the needed columns added."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import DEFAULT_SITE
from hydrowatch.tables import Column
from hydrowatch.tables.raven import read_selections
from hydrowatch.whales.columns import BAND, POSITION, level, text
from hydrowatch.whales.distance.sensors import SensorArray, find_site, refuse_mistyped_sites, site_key

log = logging.getLogger(__name__)

_COLUMNS = (
    *(*POSITION, *BAND, *map(level, ("source_level_db", "received_level_db", "csel_db"))),
    Column("noise_level_db", blanks=True, low=-100, high=400),
    *(text("id", "call_id", "selection"), *map(text, ("site", "call_type", "confirmed"))),
    Column("duration_s", required=False, aliases=("delta_time_s",), low=0, high=1e6),
    Column("uncertainty_m", required=False, low=0, high=1e12),
    Column("discrepancy_db", required=False, low=0, high=500),
)
CONTENT = ("x_m", "y_m", "lat", "lon", "source_level_db", "received_level_db", "noise_level_db")
"""Calls without an id are the same call if they agree in site, time and all of these."""


def read_calls(path: Path | str, start_ns: int | None = None) -> pd.DataFrame:
    """Read each call once. The table is indexed by line, and its columns are named as in LocalizedCall.

    ``start_ns`` is the start of the recording, for a Raven table that only counts seconds from it.
    ``attrs["repeats"]`` is the number of rows that repeated another call.
    """
    table = read_selections(path, _COLUMNS, start_ns)
    if "time" not in table:
        raise InputError(
            f"{path}: no times: add a column named time or, for a Raven table in seconds, "
            "give the start of the recording with --start"
        )
    if not ({"x_m", "y_m"} <= set(table) or {"lat", "lon"} <= set(table)):
        raise InputError(f"{path}: no positions: it needs the columns x_m and y_m, or lat and lon")
    if "source_level_db" not in table and "received_level_db" not in table:
        raise InputError(f"{path}: no levels: it needs the column source_level_db or received_level_db")
    table["time_ns"] = table.pop("time").astype("int64")
    table["site"] = _sites(table)
    refuse_mistyped_sites(path, table["site"])
    if "confirmed" in table:
        table["confirmed"] = table["confirmed"].str.lower().map({"true": True, "false": False})
    calls = _drop_repeats(table)
    calls.attrs["repeats"] = len(table) - len(calls)
    return calls


def in_order(calls: pd.DataFrame) -> pd.DataFrame:
    """Sort calls by time, and those of one time by content, so that no sum depends on the order given."""
    calls = calls if calls["time_ns"].is_monotonic_increasing else calls.sort_values("time_ns")
    same = np.diff(calls["time_ns"].to_numpy()) == 0
    if not same.any():
        return calls
    order, tied = np.arange(len(calls)), np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    keys = calls.iloc[tied].reindex(columns=[*CONTENT, "time_ns"])
    order[tied] = tied[np.lexsort([keys[name].to_numpy() for name in keys])]
    return calls.iloc[order]


def by_site(
    calls: pd.DataFrame, arrays: Mapping[str, SensorArray]
) -> Iterator[tuple[str, SensorArray, pd.DataFrame]]:
    """Yield the name, the sensors and the calls of each site that has calls."""
    sites: dict[str, tuple[SensorArray, list[str]]] = {}
    for written in calls["site"].unique():
        name, array = find_site(arrays, written)
        sites.setdefault(name, (array, []))[1].append(written)
    used = {id(array) for array, _ in sites.values()}
    for name, array in arrays.items():
        if sites and id(array) not in used:
            log.warning(
                "the site %r has no calls, so its sensors are not used: %s", name, ", ".join(array.names)
            )
    for name, (array, spellings) in sorted(sites.items()):
        if not ((array.has_metres and "x_m" in calls) or (array.lat_lon is not None and "lat" in calls)):
            raise InputError("calls and sensors must both have x_m and y_m, or both have lat and lon")
        yield name, array, calls if len(sites) == 1 else calls[calls["site"].isin(spellings)]


def _sites(table: pd.DataFrame) -> pd.Categorical:
    """Return each call's site. Names that differ only in letter case get one spelling."""
    codes, written = pd.factorize(table["site"]) if "site" in table else (np.zeros(len(table), np.int8), [""])
    spellings = {site_key(name): name or DEFAULT_SITE for name in sorted(written, reverse=True)}
    return pd.Categorical([spellings[site_key(name)] for name in written]).take(codes)


def _drop_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """Drop repeats. Of the rows that share a site, time and id, the last one is kept."""
    keys = table[table["time_ns"].duplicated(keep=False)].reindex(columns=["site", "time_ns", "id", *CONTENT])
    keys.loc[keys["id"].notna() & keys["id"].ne(""), list(CONTENT)] = np.nan
    repeats = keys.index[keys.duplicated(keep="last")]
    return table.drop(index=repeats) if len(repeats) else table

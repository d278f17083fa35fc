"""Reading a table of localized calls: CSV, or a Raven selection table with the needed columns added."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import DEFAULT_SITE
from hydrowatch.tables import Column, read_table
from hydrowatch.whales.distance.sensors import POSITION, SITE, Array, find_site

_LEVELS = ("source_level_db", "received_level_db", "csel_db")
_COLUMNS = (
    Column("time", "time", required=False, aliases=("begin_date_time", "datetime", "timestamp")),
    *POSITION,
    *(Column(name, required=False, low=-100, high=400) for name in _LEVELS),
    Column("noise_level_db", blanks=True, low=-100, high=400),
    Column("id", "text", required=False, aliases=("call_id", "selection")),
    SITE,
    Column("low_hz", required=False, aliases=("low_freq_hz",), low=0, high=1e6),
    Column("high_hz", required=False, aliases=("high_freq_hz",), low=0, high=1e6),
    Column("duration_s", required=False, aliases=("delta_time_s",), low=0, high=1e6),
    Column("uncertainty_m", required=False, low=0, high=1e12),
    Column("discrepancy_db", required=False, low=0, high=500),
)
_RAVEN = (
    Column("view", "text", required=False),
    Column("begin_time_s", required=False, low=0, high=1e9),
    Column("begin_date", "text", required=False),
    Column("begin_clock_time", "text", required=False),
)
CONTENT = ("x_m", "y_m", "lat", "lon", "source_level_db", "received_level_db", "noise_level_db")
"""Calls without an id are the same call if they agree in site, time and all of these."""


def read_calls(path: Path | str, start_ns: int | None = None) -> pd.DataFrame:
    """Read each call once. The table is indexed by line, and its columns are named as in LocalizedCall.

    ``start_ns`` is the start of the recording, for a Raven table that only counts seconds from it.
    ``attrs["repeats"]`` is the number of rows that repeated another call.
    """
    table = read_table(path, _COLUMNS + _RAVEN)
    if "view" in table and "id" in table:
        table = _merge_views(table)
    time = _times(path, table, start_ns)
    if time.isna().any():
        raise InputError(f"{path}, line {time.isna().idxmax()}: time has no value")
    if not ({"x_m", "y_m"} <= set(table) or {"lat", "lon"} <= set(table)):
        raise InputError(f"{path}: no positions: it needs the columns x_m and y_m, or lat and lon")
    if "source_level_db" not in table and "received_level_db" not in table:
        raise InputError(f"{path}: no levels: it needs the column source_level_db or received_level_db")
    table = table.drop(columns=["time", *(column.name for column in _RAVEN)], errors="ignore")
    table["time_ns"] = time.astype("int64")
    table["site"] = _sites(table)
    calls = _drop_repeats(table)
    calls.attrs["repeats"] = len(table) - len(calls)
    return calls


def by_site(calls: pd.DataFrame, arrays: Mapping[str, Array]) -> Iterator[tuple[str, Array, pd.DataFrame]]:
    """Yield the name, the sensors and the calls of each site that has calls."""
    sites: dict[str, tuple[Array, list[str]]] = {}
    for written in calls["site"].unique():
        name, array = find_site(arrays, written)
        sites.setdefault(name, (array, []))[1].append(written)
    for name, (array, spellings) in sorted(sites.items()):
        if not ((array.has_metres and "x_m" in calls) or (array.lat_lon is not None and "lat" in calls)):
            raise InputError("calls and sensors must both have x_m and y_m, or both have lat and lon")
        yield name, array, calls if len(sites) == 1 else calls[calls["site"].isin(spellings)]


def _sites(table: pd.DataFrame) -> pd.Categorical:
    """Return each call's site. Names that differ only in letter case get one spelling."""
    codes, written = pd.factorize(table["site"]) if "site" in table else (np.zeros(len(table), np.int8), [""])
    spellings = {name.casefold(): name or DEFAULT_SITE for name in sorted(written, reverse=True)}
    return pd.Categorical([spellings[name.casefold()] for name in written]).take(codes)


def _merge_views(table: pd.DataFrame) -> pd.DataFrame:
    """Raven gives a selection one row per view, and measurements may stand in either."""
    selection = [name for name in ("id", "begin_time_s") if name in table]
    rows = table.replace(dict.fromkeys(("site", "begin_date", "begin_clock_time"), ""), None)
    view = rows.groupby([*selection, "view"], dropna=False).cumcount().rename("copy")
    merged = (
        rows.assign(copy=view).reset_index().groupby([*selection, "copy"], sort=False, dropna=False).first()
    )
    return merged.reset_index().drop(columns="copy").set_index("line").fillna({"site": ""})


def _times(path: Path | str, table: pd.DataFrame, start_ns: int | None) -> pd.Series:
    if start_ns is not None and "begin_time_s" in table:
        time = pd.Timestamp(start_ns, tz="UTC") + pd.to_timedelta(table["begin_time_s"], unit="s")
        return time.dt.as_unit("ns")
    if "time" in table:
        return table["time"]
    if "begin_date" in table and "begin_clock_time" in table:
        written = table["begin_date"] + " " + table["begin_clock_time"].str.replace(",", ".")
        time = pd.to_datetime(written, format="%Y/%m/%d %H:%M:%S.%f", utc=True, errors="coerce")
        if time.isna().any():
            line = time.isna().idxmax()
            raise InputError(
                f"{path}, line {line}: {written[line]!r} is not a time such as 2019/9/16 6:12:54.041"
            )
        return time.dt.as_unit("ns")
    hint = ", or give the start of the recording with --start" if "begin_time_s" in table else ""
    raise InputError(f"{path}: no times: add a column named time{hint}")


def _drop_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """Drop repeats. Of the rows that share a site, time and id, the last one is kept."""
    time = table["time_ns"].to_numpy()
    order = np.argsort(time, kind="stable")
    ties = np.flatnonzero(np.diff(time[order]) == 0)
    alike = table.iloc[np.unique(order[np.r_[ties, ties + 1]])]
    named = alike["id"] != "" if "id" in table else pd.Series(False, alike.index)
    content = [name for name in CONTENT if name in table]
    repeats = [
        rows.index[rows.duplicated(["site", "time_ns", *identity], keep="last")]
        for rows, identity in ((alike[named], ["id"]), (alike[~named], content))
        if len(rows)
    ]
    return table.drop(index=np.concatenate(repeats)) if sum(map(len, repeats)) else table

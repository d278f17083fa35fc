"""Reads wind speeds from a table, or from a file of NOAA's National Data Buoy Center (NDBC)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.weather import HOURS, STRONGEST_M_S, Wind
from hydrowatch.core.times import DAY, FIRST_MONDAY, HOUR, parse
from hydrowatch.tables.imported.table import TIME, WIND
from hydrowatch.tables.read import read_table

_NDBC_HEADER = re.compile(r"#?YY(?:YY)?\s+MM\s+DD\s+hh\s.*\bWSPD\b")
_LAST_NS = parse("2200-01-01")


def read_wind(path: Path, notes: list[str]) -> pd.Series:
    """Return a file's speeds as ``by_hour`` does."""
    speed = replace(WIND, kind="number", required=True, blanks=True, low=-9999, high=9999)
    table = read_table(path, [TIME, speed], rewrite=_ndbc_as_csv)
    distinct = table.dropna().drop_duplicates()
    for line in distinct.index[distinct["time"].duplicated()][:1]:
        raise InputError(
            f"{path}, line {line}: a second speed for one time. Use UTC, and a file for each station"
        )
    speeds = by_hour(table[speed.name].set_axis(table["time"].astype("int64")), path, notes)
    if speeds.empty:
        raise InputError(f"{path}: it has no usable wind speed")
    return speeds


def by_hour(speeds: pd.Series, path: Path, notes: list[str]) -> pd.Series:
    """Average speeds that are indexed by nanoseconds, and index them by hours since the first Monday.

    Where the rows are usually some hours apart, up to a day, each stands for that many hours.
    """
    speeds = speeds[(speeds.index >= FIRST_MONDAY) & (speeds.index < _LAST_NS)]
    if impossible := int(((speeds < 0) | (speeds > STRONGEST_M_S)).sum()):
        notes.append(
            f"{path}: wind below 0 or above {STRONGEST_M_S} m/s is taken as missing: {impossible:,}."
        )
    possible = speeds.where(speeds.between(0, STRONGEST_M_S))
    hourly = possible.groupby((speeds.index - FIRST_MONDAY) // HOUR).mean().round(2)
    step = int(np.median(np.diff(hourly.index))) if len(hourly) > 1 else 1
    if step > DAY // HOUR:
        notes.append(f"{path}: its wind speeds are over a day apart, which is too few for the baseline.")
    elif step > 1:
        hours = np.unique(np.add.outer(hourly.index.to_numpy(), np.arange(step)))
        hourly = hourly.reindex(hours, method="ffill")
    return hourly.dropna()


def wind_messages(channel: str, files: Sequence[pd.Series]) -> Iterator[Wind]:
    """Cut the results of ``by_hour`` into weeks. Where files share an hour, the last one holds."""
    hourly = pd.concat(files).groupby(level=0).last()
    for week, own in hourly.groupby(hourly.index // HOURS):
        first, known = int(week) * HOURS, own.to_dict()
        speeds = [known.get(hour) for hour in range(first, first + HOURS)]
        yield Wind(channel=channel, week_ns=FIRST_MONDAY + first * HOUR, speeds_m_s=speeds)


def _ndbc_as_csv(text: str) -> str:
    """Rewrite NDBC's standard meteorological format line by line. Any other text is returned as it is."""
    if not _NDBC_HEADER.match(text.lstrip()):
        return text
    lines: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if _NDBC_HEADER.match(line.strip()):  # Files that were joined have a header each.
            lines.append("" if any(lines) else "time,wind_m_s")
            names = fields
        elif not fields or fields[0].startswith("#"):
            lines.append("")
        elif len(fields) != len(names):
            raise InputError(f"line {number} has {len(fields)} values, and the header names {len(names)}")
        else:
            (year, month, day, hour), speed = fields[:4], fields[names.index("WSPD")]
            minute = fields[4] if "mm" in names else "00"
            year = "19" + year if len(year) == 2 else year  # NDBC wrote two digits until 1998.
            lines.append(f"{year}-{month}-{day}T{hour}:{minute}Z,{'' if speed in ('MM', '99.0') else speed}")
    return "\n".join(lines)

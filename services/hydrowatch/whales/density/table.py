"""This module converts densities between messages and tables."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import pandas as pd

from hydrowatch.core.messages.calls import CallDensity, SlnrShare

if TYPE_CHECKING:
    from hydrowatch.whales.distance.density import Densities

_TYPES = {
    "site": "str",
    "window_start_ns": "int64",
    "window_end_ns": "int64",
    "calls": "int64",
    **dict.fromkeys(["measured_density", "density", "lower", "upper"], "float64"),
    "status": "str",
    "effort_minutes": "float64",
    "near_calls": "int64",
    "near_density": "float64",
    **dict.fromkeys(["under_floor", "unrated", "out_of_range", "out_of_band"], "int64"),
    "note": "str",
    "call_type": "str",
}


def density_table(messages: Iterable[CallDensity]) -> pd.DataFrame:
    """Build the public density table from stored messages."""
    rows = map(attrgetter(*_TYPES), messages)
    return public_table(pd.DataFrame(list(rows), columns=list(_TYPES)).astype(_TYPES))


def public_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by time, and turn the windows' edges from nanoseconds into times."""
    rows = rows.sort_values(["window_start_ns", "site", "call_type"], kind="stable", ignore_index=True)
    edges = {name: name.removesuffix("_ns") for name in ("window_start_ns", "window_end_ns")}
    times = {name: pd.to_datetime(rows[name], unit="ns", utc=True) for name in edges}
    return rows.assign(**times).rename(columns=edges)


def density_messages(found: "Densities") -> list[CallDensity]:
    """Make a message for each window."""
    shares: dict[int, list[SlnrShare]] = defaultdict(list)
    bins = found.by_slnr()
    for window, *share in zip(*(bins[name].tolist() for name in bins), strict=True):
        shares[window].append(SlnrShare(*share))
    windows = found.windows
    return [
        CallDensity(site=found.site.name, call_type=found.site.call_type, by_slnr=shares[window], **fields)
        for window, fields in zip(windows.index, records(windows), strict=True)
    ]


def records(table: pd.DataFrame) -> Iterable[dict[str, Any]]:
    """Yield each row as a dictionary, with None for NaN."""
    names = list(table.columns)
    columns = (table[name].to_numpy(object, na_value=None).tolist() for name in names)
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))

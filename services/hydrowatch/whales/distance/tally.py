"""A tally counts calls by window, which is all that a density needs. Tallies merge by concatenation."""

import numpy as np
import pandas as pd

from hydrowatch.core.times import MINUTE
from hydrowatch.whales.distance.effort import WindowsWithCalls
from hydrowatch.whales.distance.survey import NO_POSITION, ClassifiedCalls, Survey

TALLY = np.dtype(
    [
        ("start_ns", "<i8"),
        ("layout", "<i4"),
        ("kind", "<i2"),
        ("near", "?"),
        ("calls", "<i8"),
        ("first_ns", "<i8"),
        ("last_ns", "<i8"),
    ],
    align=True,
)
"""A row stands for the calls that agree in its first four fields. Several rows may agree in them."""


def counted(calls: ClassifiedCalls) -> np.ndarray:
    """Mark the calls that a tally holds, which are those with a position and in a time of effort."""
    return calls.kind > NO_POSITION


def tally_calls(survey: Survey, calls: ClassifiedCalls) -> np.ndarray:
    """Make a tally with one row for each counted call."""
    kept = slice(None) if (mask := counted(calls)).all() else mask
    time_ns = calls.time_ns[kept]
    rows = np.zeros(len(time_ns), TALLY)
    origin, length = survey.settings.origin_ns, survey.settings.window_ns
    rows["start_ns"] = (time_ns - origin) // length * length + origin
    rows["layout"], rows["kind"], rows["calls"] = calls.layout[kept], calls.kind[kept], 1
    rows["near"] = calls.range_m[kept] <= survey.near_range_m
    rows["first_ns"] = rows["last_ns"] = time_ns
    return rows


def condense(tally: np.ndarray) -> np.ndarray:
    """Merge the rows that agree."""
    window = tally["start_ns"] // MINUTE  # no two windows start in the same minute
    layouts = int(tally["layout"].max(initial=0)) + 1
    return _merge(tally, (window * layouts + tally["layout"]) * 512 + tally["kind"] * 2 + tally["near"])


def windows_with_calls(tally: np.ndarray) -> WindowsWithCalls:
    windows = _merge(tally, tally["start_ns"])
    order = np.argsort(windows["start_ns"])
    return WindowsWithCalls(*(windows[name][order] for name in WindowsWithCalls._fields))


def _merge(tally: np.ndarray, key: np.ndarray) -> np.ndarray:
    group, keys = pd.factorize(key)
    member = np.empty(len(keys), int)
    member[group] = np.arange(len(group))
    merged = tally.take(member)
    merged["calls"] = np.bincount(group, tally["calls"], len(keys))
    for name, extreme in (("first_ns", np.minimum), ("last_ns", np.maximum)):
        values = merged[name].copy()
        extreme.at(values, group, tally[name].copy())
        merged[name] = values
    return merged

"""Calls counted by window: all that a density needs to know of them. Tallies merge by concatenation."""

import numpy as np

from hydrowatch.distance.effort import Heard
from hydrowatch.distance.survey import NO_POSITION, Measured, Survey

TALLY = np.dtype(
    [
        ("start_ns", "<i8"),
        ("layout", "<i4"),
        ("kind", "<i2"),
        ("near", "?"),
        ("calls", "<i8"),
        ("first_ns", "<i8"),
        ("last_ns", "<i8"),
    ]
)
"""A row stands for the calls that agree in its first four fields. Several rows may agree in them."""


def counted(calls: Measured) -> np.ndarray:
    """The calls that a tally holds: those with a position, in a time of effort."""
    return calls.kind > NO_POSITION


def tally_calls(survey: Survey, calls: Measured) -> np.ndarray:
    """One row per counted call."""
    kept = counted(calls)
    time_ns = calls.time_ns[kept]
    rows = np.empty(len(time_ns), TALLY)
    rows["start_ns"] = time_ns - (time_ns - survey.settings.origin_ns) % survey.settings.window_ns
    rows["layout"], rows["kind"], rows["calls"] = calls.layout[kept], calls.kind[kept], 1
    rows["near"] = calls.range_m[kept] <= survey.near_range_m
    rows["first_ns"] = rows["last_ns"] = time_ns
    return rows


def condense(
    tally: np.ndarray, fields: tuple[str, ...] = ("start_ns", "layout", "kind", "near")
) -> np.ndarray:
    """Merge the rows that agree in ``fields``."""
    order = np.lexsort([tally[name] for name in reversed(fields)])
    new = np.arange(len(tally)) == 0
    for name in fields:
        new[1:] |= np.diff(tally[name][order]).astype(bool)
    starts = np.flatnonzero(new)
    merged = tally[order[starts]]
    for name, merge in (("calls", np.add), ("first_ns", np.minimum), ("last_ns", np.maximum)):
        merged[name] = merge.reduceat(tally[name][order], starts)
    return merged


def windows_heard(tally: np.ndarray) -> Heard:
    windows = condense(tally, ("start_ns",))
    return Heard(*(windows[name] for name in Heard._fields))

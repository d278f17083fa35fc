"""A tally counts calls by time and by place, which is all that a density needs.

Its size is bounded by the length of the record, however many calls there are. Tallies can be joined, and
the result is the same for any order or grouping of the calls.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.times import HOUR
from hydrowatch.whales.distance.survey import NO_POSITION, SPAN, ClassifiedCalls, Survey, whole_db

_TIME_KEY = [
    ("slot", "<i8"),
    ("layout", "<i4"),
    ("step", "<i2"),
    ("noise", "<i2"),
    ("ambient", "<i2"),
    ("sensor", "<i2"),
    ("near", "?"),
]
BY_TIME = np.dtype([*_TIME_KEY, ("calls", "<i8"), ("first_ns", "<i8"), ("last_ns", "<i8")], align=True)
"""``step`` is the kind of call, except that SLNR bins go on above the last one. ``sensor`` is the place of
the nearest working sensor."""
BY_PLACE = np.dtype(
    [
        ("layout", "<i4"),
        ("kind", "<i2"),
        ("cell", "<i4"),
        ("calls", "<i8"),
        ("noise_sum", "<i8"),
        ("blur_sum", "<i8"),
    ],
    align=True,
)
"""The sums are of the noise in decibels, and of the squared ``blur`` in percent. Integers add up exactly."""
PLACE_SUMS = ("calls", "noise_sum", "blur_sum")
_COMBINE = dict.fromkeys(PLACE_SUMS, np.add) | {"first_ns": np.minimum, "last_ns": np.maximum}
_MAX_STEP = 200
_Columns = dict[str, np.ndarray]


class Slots:
    """Each window is cut into equal slots of at most an hour. They are numbered on through all windows."""

    def __init__(self, settings: CallsSettings) -> None:
        self.window_ns, self.origin_ns = settings.window_ns, settings.origin_ns
        self.per_window = -(-self.window_ns // HOUR)
        self.length_ns = -(-self.window_ns // self.per_window)

    def of(self, time_ns: np.ndarray) -> np.ndarray:
        window, within_ns = np.divmod(time_ns - self.origin_ns, self.window_ns)
        return window * self.per_window + within_ns // self.length_ns

    def window_start_ns(self, slot: np.ndarray) -> np.ndarray:
        return self.origin_ns + slot // self.per_window * self.window_ns


class Tally(NamedTuple):
    layouts: np.ndarray
    """The other fields name a layout by its row here."""
    by_time: np.ndarray = np.zeros(0, BY_TIME)
    by_place: np.ndarray = np.zeros(0, BY_PLACE)
    spans: np.ndarray = np.zeros(0, SPAN)


def counted(calls: ClassifiedCalls) -> np.ndarray:
    """Mark the calls that a tally holds, which are those with a position and in a time of effort."""
    return calls.kind > NO_POSITION


def _time_columns(survey: Survey, calls: ClassifiedCalls) -> _Columns:
    kept = slice(None) if (mask := counted(calls)).all() else mask
    time_ns, step, settings = calls.time_ns[kept], calls.kind[kept].astype(np.int16), survey.settings
    top = step == survey.bins - 1
    above = (calls.slnr_db[kept][top] - settings.slnr_floor_db) // settings.slnr_bin_db
    step[top] = above.clip(survey.bins - 1, _MAX_STEP)
    return {
        "slot": Slots(settings).of(time_ns),
        "layout": calls.layout[kept],
        "step": step,
        "noise": whole_db(calls.noise_db[kept]),
        "ambient": calls.ambient[kept],
        "sensor": calls.sensor[kept],
        "near": calls.range_m[kept] <= survey.near_range_m,
        "calls": np.broadcast_to(1, len(step)),
        "first_ns": time_ns,
        "last_ns": time_ns,
    }


def time_rows(survey: Survey, calls: ClassifiedCalls) -> np.ndarray:
    """Make a row of ``BY_TIME`` for each counted call."""
    return np.asarray(np.rec.fromarrays(list(_time_columns(survey, calls).values()), BY_TIME))


def tally_calls(survey: Survey, calls: ClassifiedCalls) -> Tally:
    fitted = (calls.kind >= 0) & (calls.cell >= 0)
    places = {name: getattr(calls, name)[fitted] for name in ("layout", "kind", "cell")}
    places["calls"], places["noise_sum"] = np.broadcast_to(1, fitted.sum()), whole_db(calls.noise_db[fitted])
    places["blur_sum"] = (np.fmax(100 * np.minimum(calls.blur[fitted], 0.5), 0) ** 2).astype(np.int16)
    by_time = _condense(_time_columns(survey, calls), BY_TIME)
    return Tally(calls.layouts, by_time, _condense(places, BY_PLACE), calls.spans)


def join(survey: Survey, tallies: Sequence[Tally]) -> Tally:
    """Add up tallies, whose spans must come in order of time. Negative counts take calls away again."""
    layouts, numbers = survey.with_layouts(np.vstack([survey.layouts[:0], *map(_layouts_in_use, tallies)]))
    own_numbers = np.split(numbers, np.cumsum([len(tally.layouts) for tally in tallies]))

    def renumbered(field: str) -> np.ndarray:
        parts = [getattr(tally, field) for tally in tallies]
        empty = Tally._field_defaults[field]
        rows = np.frombuffer(bytearray().join(part.tobytes() for part in parts), empty.dtype)
        changed = (np.r_[own, -1][part["layout"]] for own, part in zip(own_numbers, parts, strict=False))
        rows["layout"] = np.concatenate([empty["layout"], *changed])
        return rows

    return Tally(
        layouts,
        _condense(renumbered("by_time"), BY_TIME),
        _condense(renumbered("by_place"), BY_PLACE),
        renumbered("spans"),
    )


def _layouts_in_use(tally: Tally) -> np.ndarray:
    """Return the layouts with no sensors in those that no row names, so that they leave no trace."""
    used = np.zeros(len(tally.layouts) + 1, bool)
    for rows in tally[1:]:
        used[rows["layout"]] = True
    return tally.layouts * used[:-1, None]


def _condense(rows: _Columns | np.ndarray, kind: np.dtype) -> np.ndarray:
    """Sort the rows by the fields before ``calls``, and merge those that agree in them."""
    if not len(rows["calls"]):
        return np.zeros(0, kind)
    names = [name for name in kind.names or () if name not in _COMBINE]
    group, keys = pd.factorize(_sort_key(rows[name] for name in names), sort=True)
    member, merged = np.empty(len(keys), int), np.zeros(len(keys), kind)
    member[group] = np.arange(len(group))
    for name in kind.names or ():
        values = rows[name][member].astype(kind[name])
        if combine := _COMBINE.get(name):
            values *= combine is not np.add
            combine.at(values, group, np.ascontiguousarray(rows[name], kind[name]))
        merged[name] = values
    return merged if merged["calls"].all() else merged[merged["calls"] != 0]


def _sort_key(columns: Iterable[np.ndarray]) -> np.ndarray:
    first, *others = columns
    key = first - np.int64(first.min())
    for column in others:
        least = np.int64(column.min())
        if (size := int(column.max() - least) + 1) > 1:
            if int(key.max()) * size >= 2**62:
                key = np.unique_inverse(key).inverse_indices
            key *= size
            key += column
            key -= least
    return key

"""A tally counts calls by time and by place, which is all that a density needs.

Its size is bounded by the length of the record, however many calls there are. Tallies can be joined, and
the result is the same for any order or grouping of the calls.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.times import HOUR
from hydrowatch.whales.distance.survey import NO_POSITION, SPAN, ClassifiedCalls, Survey, whole_db

_TIME_KEY = [
    ("slot", "<i8"),
    ("layout", "<i4"),
    ("step", "<i2"),
    ("noise", "<i2"),
    ("ambient", "<i2"),
    ("near", "<i2"),
]
BY_TIME = np.dtype([*_TIME_KEY, ("calls", "<i8"), ("first_ns", "<i8"), ("last_ns", "<i8")], align=True)
"""``step`` is the kind of call, except that SLNR bins go on above the last one. ``near`` is the place of the
sensor within whose near range the calls were made, or -1."""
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


def time_rows(survey: Survey, calls: ClassifiedCalls) -> np.ndarray:
    """Make a row of ``BY_TIME`` for each counted call."""
    kept = slice(None) if (mask := counted(calls)).all() else mask
    time_ns, step, settings = calls.time_ns[kept], calls.kind[kept].copy(), survey.settings
    top = step == survey.bins - 1
    above = (calls.slnr_db[kept][top] - settings.slnr_floor_db) // settings.slnr_bin_db
    step[top] = above.clip(survey.bins - 1, _MAX_STEP)
    rows = np.zeros(len(time_ns), BY_TIME)
    rows["slot"], rows["layout"], rows["step"] = Slots(settings).of(time_ns), calls.layout[kept], step
    rows["noise"], rows["ambient"] = whole_db(calls.noise_db[kept]), calls.ambient[kept]
    rows["near"], rows["calls"] = np.where(calls.range_m <= survey.near_range_m, calls.sensor, -1)[kept], 1
    rows["first_ns"] = rows["last_ns"] = time_ns
    return rows


def tally_calls(survey: Survey, calls: ClassifiedCalls) -> Tally:
    fitted = (calls.kind >= 0) & (calls.cell >= 0)
    places = np.zeros(fitted.sum(), BY_PLACE)
    places["layout"], places["kind"], places["cell"] = (
        v[fitted] for v in (calls.layout, calls.kind, calls.cell)
    )
    places["calls"], places["noise_sum"] = 1, whole_db(calls.noise_db[fitted])
    places["blur_sum"] = np.nan_to_num(100 * np.minimum(calls.blur[fitted], 0.5)) ** 2
    return Tally(calls.layouts, _condense(time_rows(survey, calls)), _condense(places), calls.spans)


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
        layouts, _condense(renumbered("by_time")), _condense(renumbered("by_place")), renumbered("spans")
    )


def _layouts_in_use(tally: Tally) -> np.ndarray:
    """Return the layouts with no sensors in those that no row names, so that they leave no trace."""
    used = np.zeros(len(tally.layouts) + 1, bool)
    for rows in tally[1:]:
        used[rows["layout"]] = True
    return tally.layouts * used[:-1, None]


def _condense(rows: np.ndarray) -> np.ndarray:
    """Sort the rows by the fields before ``calls``, and merge those that agree in them."""
    if not len(rows):
        return rows
    names = rows.dtype.names or ()
    key = _sort_key(rows[name].astype(np.int64) for name in names[: names.index("calls")])
    order = np.argsort(key)
    firsts = np.flatnonzero(np.diff(key[order], prepend=-1))
    merged = rows.take(order[firsts])
    for name, combine in _COMBINE.items():
        if name in names:
            merged[name] = combine.reduceat(rows[name].take(order), firsts)
    return merged if merged["calls"].all() else merged[merged["calls"] != 0]


def _sort_key(columns: Iterable[np.ndarray]) -> np.ndarray:
    key = np.zeros(1, np.int64)
    for column in columns:
        column -= column.min()
        if int(key.max()) * (size := int(column.max()) + 1) >= 2**62:
            key = np.unique_inverse(key).inverse_indices
        key = key * size + column
    return key

"""Stitches pieces of one channel into a series: in time order, each instant once, and no gap filled."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner, kernel
from hydrowatch.core.times import SECOND
from hydrowatch.waveform.records import Records
from hydrowatch.waveform.timeline import Integers, drift_ns, tolerance_ns

Samples = NDArray[np.floating[Any]]
Pieces = NDArray[Any]

PIECE = np.dtype(
    [
        ("first", "i8"),  # where its samples start in the series
        ("count", "i8"),
        ("start_ns", "i8"),
        ("end_ns", "i8"),  # one period after the last sample
        ("rate_hz", "f8"),
        ("began_ns", "i8"),  # when the unbroken run that it belongs to began
        ("flags", "u2"),
        ("rank", "u1"),
        ("joins", "?"),  # it continues the piece before it without a break
    ],
    align=True,
)
"""A piece is the part of one record, trace or audio file that is in a series."""

_FILL = 3
_SAME_RATE = 0.005
_NEARBY, _JUMP = 64, 8
"""Two pieces do not join if the waveform jumps between them: that is, if the second difference there is
``_JUMP`` times the RMS of the ``_NEARBY`` ones before it."""


class Segment(NamedTuple):
    """Samples in counts that follow each other without a break, from any source."""

    start_ns: int
    rate_hz: float
    samples: Any
    """An array, or anything that has a length and gives an array when it is sliced."""
    rank: int = 0
    began_ns: int | None = None
    flags: int = 0

    @property
    def end_ns(self) -> int:
        return self.time_ns(len(self.samples))

    def time_ns(self, sample: int) -> int:
        return self.start_ns + round(sample * SECOND / self.rate_hz)

    def cut(self, start_ns: int, end_ns: int) -> "Segment":
        """Return the samples from the first time up to the second."""
        first, stop = (
            max(0, int(np.ceil((time_ns - self.start_ns) * self.rate_hz / SECOND - 1e-4)))
            for time_ns in (start_ns, end_ns)
        )
        return self._replace(start_ns=self.time_ns(first), samples=self.samples[first:stop])


class Series(NamedTuple):
    """One channel's samples in counts. Gaps take no room, as the pieces tell each sample's time."""

    samples: Samples
    pieces: Pieces

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> "Series":
        """Lay segments side by side, in time order. They are not yet stitched, and may overlap."""
        segments = sorted(segments, key=lambda segment: segment.start_ns)
        arrays, pieces = [segment.samples for segment in segments], describe(segments)
        pieces["first"] = pieces["count"].cumsum() - pieces["count"]
        if arrays and all(array.dtype == np.float32 for array in arrays):
            return cls(
                np.concatenate(arrays) if len(arrays) > 1 else np.require(arrays[0], None, ("C", "W")), pieces
            )
        return cls(np.concatenate(arrays, dtype=np.float64) if arrays else np.empty(0), pieces)

    def place(self, times_ns: Integers) -> Integers:
        """Return the index of the first sample at or after each time. The times must ascend."""
        return _place(self.pieces, times_ns)

    def segments(self) -> list[Segment]:
        """Return the unbroken stretches of a stitched series."""
        heads = self.pieces[~self.pieces["joins"]]
        parts = np.split(self.samples, heads["first"][1:])
        timing = heads[["start_ns", "rate_hz"]].tolist()
        return [
            Segment(start_ns, rate_hz, part) for (start_ns, rate_hz), part in zip(timing, parts, strict=False)
        ]


def describe(segments: Sequence[Segment]) -> Pieces:
    """Return a piece for each segment, without reading its samples."""
    rows = [
        (0, len(s.samples), s.start_ns, s.end_ns, s.rate_hz, s.began_ns or s.start_ns, s.flags, s.rank, False)
        for s in segments
    ]
    return np.array(rows, PIECE)


def by_rate(table: Records) -> Iterator[Records]:
    """Yield the rows of each nominal sample rate. A measured rate wanders a little from record to record."""
    rates = table["rate_hz"]
    if len(table) and rates.max() <= rates.min() * (1 + _SAME_RATE):
        yield table
    elif len(table):
        known = np.unique(rates)
        steps = known[1:][known[1:] > known[:-1] * (1 + _SAME_RATE)]
        group = np.searchsorted(steps, rates, side="right")
        yield from (table[group == i] for i in range(len(steps) + 1))


def stitch(series: Series) -> tuple[Series, bool]:
    """Drop repeated samples, and tell whether any pieces give different samples for one time.

    Where they do, the earlier piece is used, and the later one does not join it.
    """
    samples, pieces, differ = _stitch(*series)
    return Series(samples, pieces), differ


@kernel
def _stitch(samples: Samples, given: Pieces) -> tuple[Samples, Pieces, bool]:
    total, in_place = 0, True
    for i in range(len(given)):
        row = given[i]
        in_place &= row.first == total and (
            i == 0 or (given[i - 1].end_ns - row.start_ns) * row.rate_hz < 0.5 * SECOND
        )
        total += row.count
    out = samples if in_place else np.empty(total, samples.dtype)
    pieces, differ = np.empty(len(given), PIECE), False
    filled = kept = unbroken = end_ns = duration_ns = 0
    astray_ns = 0.0  # Jitter cancels out. What adds up, faster than a clock drifts, is a gap or a copy.
    for row in given:
        skip, joins = 0, False
        if kept:
            late_ns = row.start_ns - end_ns
            back = round(-late_ns * row.rate_hz / SECOND)
            moved_ns = late_ns + np.sign(astray_ns) * max(abs(astray_ns) - duration_ns / 4, 0.0)
            joins = jitters = max(abs(late_ns), abs(moved_ns)) <= tolerance_ns(row.rate_hz)
            held, new = out[filled - unbroken : filled], samples[row.first : row.first + row.count]
            if jitters and abs(late_ns) > drift_ns(row.rate_hz, duration_ns):
                joins = not _jumps(held, new)  # a piece this short may be lost, or out of order
            if back > 0:
                agree = _reconcile(held, back, new)
                if agree or not jitters:
                    skip, joins = back, agree
                    differ |= not agree
            astray_ns = astray_ns if skip and joins else moved_ns * jitters
            if skip >= row.count:
                continue
        if not in_place:
            for i in range(row.count - skip):
                out[filled + i] = samples[row.first + skip + i]
        unbroken = row.count - skip + unbroken * joins
        pieces[kept] = row
        piece = pieces[kept]
        piece.first, piece.count, piece.joins = filled, row.count - skip, joins
        piece.start_ns += round(skip * SECOND / row.rate_hz)
        filled, kept = filled + piece.count, kept + 1
        end_ns, duration_ns = row.end_ns, row.end_ns - row.start_ns
    return out[:filled], pieces[:kept], differ


@inner
def _jumps(held: Samples, new: Samples) -> bool:
    count, squares = min(len(held), _NEARBY), 0.0
    for i in range(len(held) - count + 2, len(held)):
        squares += (held[i] - 2 * held[i - 1] + held[i - 2]) ** 2
    return bool(count > 2 and (new[0] - 2 * held[-1] + held[-2]) ** 2 > _JUMP**2 * squares / (count - 2))


@inner
def _reconcile(held: Samples, back: int, new: Samples) -> bool:
    """Tell whether ``new`` agrees with the last ``back`` samples held. Real samples replace a fill."""
    if back > len(held):
        return False
    first, agree, fill = len(held) - back, True, np.nan
    for i in range(min(back, len(new))):
        if held[first + i] != new[i] and not np.isnan(new[i]):
            if held[first + i] == fill or np.isnan(held[first + i]) or _is_fill(held, first + i):
                fill = held[first + i]
                held[first + i] = new[i]
            elif not _is_fill(new, i):
                agree = False
    return agree


@inner
def _is_fill(x: Samples, at: int) -> bool:
    start, stop = at, at + 1
    while start > 0 and stop - start < _FILL and x[start - 1] == x[at]:
        start -= 1
    while stop < len(x) and stop - start < _FILL and x[stop] == x[at]:
        stop += 1
    return bool(stop - start == _FILL or (x[at] == 0 and (start == 0 or stop == len(x))))


@kernel
def _place(pieces: Pieces, times_ns: Integers) -> Integers:
    found = np.zeros(len(times_ns), np.int64)
    begun = 0
    for i in range(len(times_ns)):
        while begun < len(pieces) and pieces[begun].start_ns < times_ns[i]:
            begun += 1
        if begun:
            piece = pieces[begun - 1]
            before = np.ceil((times_ns[i] - piece.start_ns) * piece.rate_hz / SECOND - 1e-4)
            found[i] = piece.first + int(min(before, piece.count))
    return found

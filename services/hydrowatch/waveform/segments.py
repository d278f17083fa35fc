"""Stitching records into one series of samples: in time order, each instant once, no gap filled."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner, kernel
from hydrowatch.core.times import SECOND
from hydrowatch.waveform import records
from hydrowatch.waveform.encodings import COMPILED, MOST_PER_BYTE, SPARE, unpack, unpack_legacy
from hydrowatch.waveform.records import DAMAGED, Buffer, Bytes, Records

PIECE = np.dtype(
    [
        ("first", "i8"),
        ("count", "i8"),
        ("start_ns", "i8"),
        ("rate_hz", "f8"),
        ("joins", "?"),
        ("flags", "u1"),
    ],
    align=True,
)
"""The part of one record that was kept. ``joins``: it continues the piece before without a break."""

STAMP_NS = 150_000
"""miniSEED 2 rounds start times to 100 µs."""
_JITTER_NS = 10_100_000
"""Some digitizers stamp their records to 10 ms only. It also admits a clock that drifts."""
_FILL = 3
_SAME_RATE = 0.005
_IS_COMPILED = np.isin(np.arange(256), COMPILED)


class Series(NamedTuple):
    """One channel's samples in counts. Gaps take no room: the pieces tell each sample's time."""

    samples: NDArray[np.float64]
    pieces: NDArray[Any]

    def place(self, times_ns: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where the first sample at or after each time is."""
        return _place(self.pieces, times_ns)


class Segment(NamedTuple):
    channel: str
    start_ns: int
    rate_hz: float
    samples: NDArray[np.float64]


def decode(data: Buffer) -> list[Segment]:
    """The unbroken stretches of each channel, without repeats and damaged records."""
    segments = []
    for channel, table in records.by_channel(data, records.scan(data)).items():
        for rows in by_rate(records.with_samples(table)):
            samples, pieces = stitch(data, rows)
            heads = pieces[~pieces["joins"]]
            for head, part in zip(heads, np.split(samples, heads["first"][1:]), strict=False):
                segments.append(Segment(channel, int(head["start_ns"]), float(head["rate_hz"]), part))
    return sorted(segments, key=lambda segment: segment[:2])


def by_rate(table: Records) -> Iterator[Records]:
    """Rows of one nominal sample rate at a time. A measured rate wanders a little from record to record."""
    rates = table["rate_hz"]
    if len(table) and rates.max() <= rates.min() * (1 + _SAME_RATE):
        yield table
    elif len(table):
        known = np.unique(rates)
        steps = known[1:][known[1:] > known[:-1] * (1 + _SAME_RATE)]
        group = np.searchsorted(steps, rates, side="right")
        yield from (table[group == i] for i in range(len(steps) + 1))


def stitch(data: Buffer, table: Records) -> Series:
    """Decode rows of one channel and rate, in time order. Marks the damaged ones in ``table``."""
    legacy = [np.empty(0)]
    for i in np.flatnonzero(~_IS_COMPILED[table["encoding"]]):
        samples = unpack_legacy(records.gather(data, table[i : i + 1]))
        if samples is None or len(samples) != table["count"][i]:
            table["flags"][i] |= DAMAGED
        else:
            legacy.append(samples)
    return join(data, table, np.concatenate(legacy))


def join(data: Buffer, table: Records, decoded: NDArray[np.float64]) -> Series:
    """``decoded`` holds, back to back, the samples of the rows whose encoding is not compiled here."""
    return Series(*_stitch(records.as_bytes(data), table, decoded))


@inner
def tolerance_ns(rate_hz: float, duration_ns: int) -> float:
    """How far a record may start from the end of one this long, and still continue it."""
    return max(0.5 * SECOND / rate_hz, STAMP_NS, min(_JITTER_NS, duration_ns / 4))


@kernel
def _stitch(
    data: Bytes, table: Records, decoded: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """Where records overlap, the earlier holds; the later joins it only if they agree on the overlap."""
    total = longest = 0
    for row in table:
        if row.count > MOST_PER_BYTE * row.length:
            row.flags |= DAMAGED
        else:
            total, longest = total + row.count, max(longest, row.count)
    samples, steps = np.empty(total), np.empty(longest + SPARE, np.int32)
    pieces = np.empty(len(table), PIECE)
    filled = kept = taken = unbroken = end_ns = duration_ns = 0
    for row in table:
        if row.flags & DAMAGED:
            continue
        out = samples[filled : filled + row.count]
        if not _IS_COMPILED[row.encoding]:
            for i in range(row.count):
                out[i] = decoded[taken + i]
            taken += row.count
        elif not unpack(data, row, out, steps):
            row.flags |= DAMAGED
            continue
        skip, joins = 0, False
        if kept:
            late_ns = row.start_ns - end_ns
            joins = abs(late_ns) <= tolerance_ns(row.rate_hz, duration_ns)
            back = round(-late_ns * row.rate_hz / SECOND)
            if back > 0:
                agree = _reconcile(samples[filled - unbroken : filled], back, out)
                if agree or not joins:  # else it is the time stamps that jitter
                    skip, joins = back, agree
            if skip >= row.count:
                continue
            if skip:
                for i in range(row.count - skip):
                    out[i] = out[i + skip]
        unbroken = row.count - skip + unbroken * joins
        piece = pieces[kept]
        piece.first, piece.count, piece.joins = filled, row.count - skip, joins
        piece.start_ns = row.start_ns + round(skip * SECOND / row.rate_hz)
        piece.rate_hz, piece.flags = row.rate_hz, row.flags
        filled, kept = filled + piece.count, kept + 1
        end_ns, duration_ns = row.end_ns, row.end_ns - row.start_ns
    return samples[:filled], pieces[:kept]


@inner
def _reconcile(held: NDArray[np.float64], back: int, new: NDArray[np.float64]) -> bool:
    """Whether ``new`` agrees with the last ``back`` samples held. Real samples replace a constant fill."""
    if back > len(held):
        return False
    first, agree, fill = len(held) - back, True, np.nan
    for i in range(min(back, len(new))):
        if held[first + i] != new[i]:
            if held[first + i] == fill or _is_fill(held, first + i):
                fill = held[first + i]
                held[first + i] = new[i]
            elif not _is_fill(new, i):
                agree = False
    return agree


@inner
def _is_fill(x: NDArray[np.float64], at: int) -> bool:
    start, stop = at, at + 1
    while start > 0 and stop - start < _FILL and x[start - 1] == x[at]:
        start -= 1
    while stop < len(x) and stop - start < _FILL and x[stop] == x[at]:
        stop += 1
    return stop - start == _FILL or (x[at] == 0 and (start == 0 or stop == len(x)))


@kernel
def _place(pieces: NDArray[Any], times_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """``times_ns`` must ascend."""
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

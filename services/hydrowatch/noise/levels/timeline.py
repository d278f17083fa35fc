"""What record headers tell about time, before any sample is decoded."""

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import kernel
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.waveform.records import JUNK, Bytes, Records, scan_bytes
from hydrowatch.waveform.segments import STAMP_NS, tolerance_ns

Integers = NDArray[np.int64]


@kernel
def continues(data: Bytes, source: int, end_ns: int, duration_ns: int) -> tuple[int, int, int]:
    """If ``data`` goes on from ``end_ns`` in this source: its end, last record's duration and count."""
    table = scan_bytes(data)
    for row in table:
        if row.flags >= JUNK or row.source != source or row.end_ns <= row.start_ns:
            return 0, 0, 0
        if abs(row.start_ns - end_ns) > tolerance_ns(row.rate_hz, duration_ns):
            return 0, 0, 0
        end_ns, duration_ns = row.end_ns, row.end_ns - row.start_ns
    return end_ns, duration_ns, len(table)


@kernel
def gaps_and_overlaps(table: Records, end_ns: int, duration_ns: int) -> tuple[int, int]:
    """Counted over rows in time order, going on from ``end_ns`` unless that is 0."""
    gaps = overlaps = 0
    for row in table:
        if end_ns:
            tolerance = tolerance_ns(row.rate_hz, duration_ns)
            gaps += row.start_ns - end_ns > tolerance
            overlaps += row.start_ns - end_ns < -tolerance
        end_ns, duration_ns = row.end_ns, row.end_ns - row.start_ns
    return gaps, overlaps


@kernel
def minutes_touched(table: Records) -> list[int]:
    """The minutes in which rows in time order have samples."""
    minutes = [0][:0]
    for row in table:
        last_ns = max(row.start_ns, row.end_ns - int(0.9999 * SECOND / row.rate_hz))
        minute_ns = row.start_ns // MINUTE * MINUTE
        if minutes:
            minute_ns = max(minute_ns, minutes[-1] + MINUTE)
        while minute_ns <= last_ns:
            minutes.append(minute_ns)
            minute_ns += MINUTE
    return minutes


@kernel
def locate(table: Records, minutes_ns: Integers) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    """For each minute, ascending: the first row and the stop row that reach into it, and if they fill it."""
    firsts, stops = np.empty_like(minutes_ns), np.empty_like(minutes_ns)
    complete = np.empty(len(minutes_ns), np.bool_)
    first = 0
    for i in range(len(minutes_ns)):
        minute_ns = minutes_ns[i]
        while first < len(table) and table[first].end_ns <= minute_ns:
            first += 1
        stop, reached_ns, duration_ns, unbroken = first, minute_ns, 0, True
        while stop < len(table) and table[stop].start_ns < minute_ns + MINUTE:
            row = table[stop]
            allowed = (
                tolerance_ns(row.rate_hz, duration_ns)
                if stop > first
                else SECOND / row.rate_hz + STAMP_NS - 1
            )
            unbroken &= row.start_ns - reached_ns <= allowed
            if row.end_ns > reached_ns:
                reached_ns, duration_ns = row.end_ns, row.end_ns - row.start_ns
            stop += 1
        firsts[i], stops[i] = first, stop
        complete[i] = unbroken and reached_ns >= minute_ns + MINUTE - STAMP_NS
    return firsts, stops, complete

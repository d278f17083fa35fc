"""Finds unbroken runs and minutes from the times of records or pieces alone. Rows must be in time order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner, kernel
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.waveform.records import JUNK, Bytes, Records, scan_bytes

Integers = NDArray[np.int64]

STAMP_NS = 150_000
"""miniSEED 2 rounds start times to 100 µs."""
_JITTER_NS = 10_100_000
"""Some digitizers stamp their records to 10 ms only. This also admits a clock that drifts."""


@inner
def tolerance_ns(rate_hz: float) -> float:
    """Return how far a record may start from the end of another, and still continue it."""
    return max(0.5 * SECOND / rate_hz, _JITTER_NS)


@inner
def drift_ns(rate_hz: float, duration_ns: int) -> float:
    """Return the gap or overlap after a record of this duration that is too small to hide a lost record."""
    return max(0.5 * SECOND / rate_hz, STAMP_NS, duration_ns / 4)


@inner
def slack_ns(row: Any) -> int:
    """Return how far from this row's end the next may start, and still continue it."""
    return int(tolerance_ns(row["rate_hz"]))


@kernel
def continues(data: Bytes, source: int, rank: int, end_ns: int, slack: int) -> tuple[int, int, int]:
    """Check that the records in ``data`` continue a run that ends at ``end_ns``, give or take ``slack``.

    Return the run's new end, its new slack and the number of records, or three zeros if they do not.
    """
    table = scan_bytes(data)
    for row in table:
        if row.flags >= JUNK or row.source != source or row.rank != rank or row.end_ns <= row.start_ns:
            return 0, 0, 0
        if abs(row.start_ns - end_ns) > slack:
            return 0, 0, 0
        end_ns, slack = row.end_ns, slack_ns(row)
    return end_ns, slack, len(table)


@kernel
def link(
    table: Records, places: Integers, roughness: NDArray[np.float64], strict: bool
) -> tuple[Integers, ...]:
    """Return the number of each row's unbroken run, and each run's first and last row.

    A row continues the run of its rank that ends nearest to its start. Two copies may end at one time. Then
    it takes the run that has been following consecutive ``places`` in the source up to its own, or else the
    one whose last row has the least ``roughness``. So rows that start together should come smoothest first.
    ``strict`` is for copies that are known to differ, whose short rows would pass for each other's jitter.
    """
    run_of, firsts = np.empty(len(table), np.int64), np.empty(len(table), np.int64)
    lasts, going = np.empty(len(table), np.int64), np.empty(len(table), np.int64)
    consecutive = np.zeros(len(table), np.bool_)
    runs = count = 0
    for i in range(len(table)):
        row, best, least, kept = table[i], runs, np.inf, 0
        for j in range(count):
            at = lasts[going[j]]
            late_ns, slack = row.start_ns - table[at].end_ns, slack_ns(table[at])
            if strict:
                slack = min(slack, int(drift_ns(table[at].rate_hz, table[at].end_ns - table[at].start_ns)))
            if late_ns > slack:
                continue
            going[kept] = going[j]
            kept += 1
            is_copy = table[at].start_ns == row.start_ns and table[at].end_ns == row.end_ns
            if late_ns < -slack or table[at].rank != row.rank or is_copy:
                continue
            if row.began_ns != row.start_ns and row.began_ns != table[at].began_ns:  # its run is known
                continue
            misfit = abs(late_ns) + roughness[at] - 1000 * (consecutive[at] and places[i] == places[at] + 1)
            if misfit < least:
                best, least = going[j], misfit
        consecutive[i] = best < runs and places[i] == places[lasts[best]] + 1
        if best == runs:
            firsts[runs], going[kept] = i, runs
            runs, kept = runs + 1, kept + 1
        run_of[i], lasts[best], count = best, i, kept
    return run_of, firsts[:runs], lasts[:runs]


@kernel
def minutes_touched(table: Records) -> list[int]:
    """Return the minutes in which the rows have samples."""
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
    """For each minute, return the slice of rows that reach into it, and whether they cover all of it."""
    firsts, stops = np.empty_like(minutes_ns), np.empty_like(minutes_ns)
    complete = np.empty(len(minutes_ns), np.bool_)
    first = 0
    for i in range(len(minutes_ns)):
        minute_ns = minutes_ns[i]
        while first < len(table) and table[first].end_ns <= minute_ns:
            first += 1
        stop, reached_ns, unbroken = first, minute_ns, True
        while stop < len(table) and table[stop].start_ns < minute_ns + MINUTE:
            row = table[stop]
            allowed = tolerance_ns(row.rate_hz) if stop > first else SECOND / row.rate_hz + STAMP_NS - 1
            unbroken &= row.start_ns - reached_ns <= allowed
            reached_ns = max(reached_ns, row.end_ns)
            stop += 1
        firsts[i], stops[i] = first, stop
        complete[i] = unbroken and reached_ns >= minute_ns + MINUTE - STAMP_NS
    return firsts, stops, complete

"""Chooses among copies of one time that differ, as raw and clock-corrected records do.

In each minute one copy holds. It must cover half of the minute, if any does. Among such copies the higher
rank (miniSEED's quality code or version) holds, then the unbroken run that began earlier, then the quieter.
"""

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import kernel
from hydrowatch.core.messages.stretches import Run
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.waveform import timeline
from hydrowatch.waveform.records import Records
from hydrowatch.waveform.screening import SHORTEST_RUN_S
from hydrowatch.waveform.segments import Pieces, Samples, Segment, Series, stitch

OVERLAP = 256
"""The flag of a piece in whose minute another copy was set aside."""
_CLOCK_STEP_NS = 2 * SECOND
"""A shorter overlap is taken for a step of the clock, as at a leap second, and not for a second copy.
Both runs are then used, the later one from where the earlier ends."""
_RUNS_REMEMBERED = 16

Beginnings = dict[int, int]
"""A batch of records may start in the middle of a run. This maps the start of the run's first record in the
batch to the time at which the whole run began."""


def precedence(coverage: float, rank: int, began_ns: int, replayed: bool = False) -> tuple[int, ...]:
    """Return a sort key: the copy with the greater key is used. At equal rank, a replay beats a live feed."""
    return coverage >= 0.5, rank, replayed, -began_ns


def join(series: Series) -> Series:
    """Stitch pieces of one channel and sample rate, keeping one copy of each minute."""
    stitched, differ = stitch(series)
    if not differ:
        return stitched
    roughness = _roughness(*series)
    order = np.lexsort((roughness, series.pieces["start_ns"]))
    pieces = series.pieces[order]
    run_of, _, _ = timeline.link(pieces, np.zeros(len(pieces), np.int64), roughness[order], True)
    order = np.argsort(run_of, kind="stable")
    copies: dict[int, list[Segment]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(run_of[order])) + 1):
        run, _ = stitch(Series(series.samples, pieces[rows]))
        for minute_ns in timeline.minutes_touched(run.pieces):
            if copy := _part_in(run, minute_ns):
                copies.setdefault(minute_ns, []).append(copy)
    return stitch(Series.of([copy for found in copies.values() for copy in _choose(found)]))[0]


def _part_in(run: Series, minute_ns: int) -> Segment | None:
    first, stop = run.place(np.array([minute_ns, minute_ns + MINUTE])).tolist()
    if stop <= first:
        return None
    firsts = run.pieces["first"]
    pieces = run.pieces[firsts.searchsorted(first, "right") - 1 : firsts.searchsorted(stop)]
    head = pieces[0]
    return Segment(
        int(head["start_ns"]) + round((first - head["first"]) * SECOND / head["rate_hz"]),
        float(head["rate_hz"]),
        run.samples[first:stop],
        int(head["rank"]),
        int(pieces["began_ns"].min()),
        int(np.bitwise_or.reduce(pieces["flags"])),
    )


def _choose(copies: list[Segment]) -> list[Segment]:
    """Return the parts of one minute that can be used together."""

    def order(copy: Segment) -> tuple[float, ...]:
        coverage = (copy.end_ns - copy.start_ns) / MINUTE
        return *precedence(coverage, copy.rank, copy.began_ns or 0), -np.abs(np.diff(copy.samples)).sum()

    kept: list[Segment] = []
    flags = 0
    for copy in sorted(copies, key=order, reverse=True):
        disputed_ns = sum(
            shared_ns
            for other in kept
            if (shared_ns := min(copy.end_ns, other.end_ns) - max(copy.start_ns, other.start_ns)) > 0
            and stitch(Series.of([other, copy]))[1]
        )
        own_s = (copy.end_ns - copy.start_ns - disputed_ns) / SECOND
        if not disputed_ns or (disputed_ns < _CLOCK_STEP_NS and own_s >= SHORTEST_RUN_S):
            kept.append(copy)
        flags |= OVERLAP * (disputed_ns > 0)
    return [copy._replace(flags=copy.flags | flags) for copy in kept]


@kernel
def _roughness(samples: Samples, pieces: Pieces) -> NDArray[np.float64]:
    """Return the logarithm of each piece's mean step between samples. Copies of one time differ in it."""
    found = np.zeros(len(pieces))
    for row in range(len(pieces)):
        for i in range(pieces[row].first + 1, pieces[row].first + pieces[row].count):
            found[row] += abs(samples[i] - samples[i - 1])
        found[row] = np.log(found[row] / pieces[row].count) if 0 < found[row] < np.inf else 0
    return found


def find_runs(table: Records, known: Beginnings | None = None) -> list[Run]:
    """Return the runs among rows in time order, and write each row's ``began_ns``."""
    run_of, firsts, lasts = _link(table)
    began_ns = [(known or {}).get(start_ns, start_ns) for start_ns in table["start_ns"][firsts].tolist()]
    table["began_ns"] = np.array(began_ns, np.int64)[run_of]
    return [
        Run(began, int(row["end_ns"]), int(row["rank"]), timeline.slack_ns(row))
        for began, row in zip(began_ns, (table[last] for last in lasts.tolist()), strict=True)
    ]


def beginnings(table: Records) -> Beginnings:
    """Return the ``known`` with which ``find_runs`` restores these rows' ``began_ns``, which records lack."""
    _, firsts, _ = _link(table)
    return dict(zip(table["start_ns"][firsts].tolist(), table["began_ns"][firsts].tolist(), strict=True))


def _link(table: Records) -> tuple[timeline.Integers, ...]:
    """Link records into runs without decoding them.

    Rough samples compress less well, so a record's count of samples stands in for its smoothness.
    """
    places = np.zeros(len(table), np.int64)
    if "offset" in (table.dtype.names or ()):
        places[np.argsort(table["offset"], kind="stable")] = np.arange(len(table))
    return timeline.link(table, places, 1 / table["count"], False)


def follow(recent: list[Run], arrived: list[Run]) -> Beginnings:
    """Add new runs to ``recent``. For each that continues a recent run, return when that one began."""
    earlier: Beginnings = {}
    for run in sorted(arrived, key=lambda run: run.end_ns):
        began_ns = run.began_ns
        for known in recent:
            if known.rank == run.rank and abs(run.began_ns - known.end_ns) <= known.slack_ns:
                began_ns = earlier[run.began_ns] = known.began_ns
                recent.remove(known)
                break
        recent.append(Run(began_ns, run.end_ns, run.rank, run.slack_ns))
        del recent[:-_RUNS_REMEMBERED]
    return earlier

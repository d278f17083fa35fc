"""The one way in for waveforms: from any source to screened samples, with their responses and quality.

``read_records``, ``read_segments`` and the audio reader give a series, and ``screen`` judges it minute by
minute. The levels, the detector and ``band_levels`` use only the samples that it passes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner, kernel
from hydrowatch.core.messages.levels import Quality
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.waveform import plausible, timeline
from hydrowatch.waveform.copies import OVERLAP, join
from hydrowatch.waveform.encodings import decode
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.records import CALIBRATION, CLIPPED, DAMAGED, TIMING, Buffer, Records
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.screening import SHORTEST_RUN_S, usable_runs
from hydrowatch.waveform.segments import Pieces, Samples, Segment, Series
from hydrowatch.waveform.timeline import Integers

GAP, FLAT, UNCALIBRATED, SENSITIVITY_ONLY, IMPOSSIBLE = 16, 32, 64, 128, 512
_FLAG_NAMES = {
    GAP: "gap",
    FLAT: "flat",
    DAMAGED: "damaged",
    CLIPPED: "clipped",
    CALIBRATION: "calibration",
    TIMING: "timing",
    UNCALIBRATED: "no-response",
    OVERLAP: "overlap",
    IMPOSSIBLE: "impossible",
}
_FLAG_TEXTS = [" ".join(name for bit, name in _FLAG_NAMES.items() if flags & bit) for flags in range(1024)]
_SPOILED = CALIBRATION | CLIPPED | IMPOSSIBLE


class ScreenedMinute(NamedTuple):
    """What the front end found in one minute. See ``MinuteLevels`` and ``FinishedMinute`` for the fields."""

    coverage: float
    quality: Quality
    flags: str
    calibration: str
    problem: str | None
    whole: bool
    copy: list[int]
    """What tells this copy of the minute from another: its rank, the time at which its unbroken run began,
    and checksums of its first and its last samples."""


class Calibrated(NamedTuple):
    """The usable samples that one response epoch covers."""

    epoch: Epoch
    runs: Integers
    """Shape (runs, 5). For each unbroken run: the index of its minute, of its first sample and of the sample
    after its last, then whether a gap lies before it, and whether one lies after it."""


class Screened(NamedTuple):
    series: Series
    rate_hz: float
    minutes_ns: Integers
    conditions: list[ScreenedMinute]
    calibrated: list[Calibrated]
    spoiled: NDArray[np.bool_]
    """The minutes that are clipped, hold a calibration signal or have an impossible level."""

    def unusable(self) -> Iterator[tuple[int, int]]:
        """Yield the times of the samples that must not be taken for sound."""
        runs = np.concatenate([np.empty((0, 5), np.int64), *(part.runs for part in self.calibrated)])
        edges = np.sort(runs[~self.spoiled[runs[:, 0]], 1:3], axis=None)
        holes = np.r_[0, edges, len(self.series.samples)].reshape(-1, 2)
        holes, first = holes[holes[:, 1] > holes[:, 0]], 0
        for segment in self.series.segments():
            count = len(segment.samples)
            for start, stop in (
                holes[(holes[:, 0] < first + count) & (holes[:, 1] > first)] - first
            ).tolist():
                yield segment.time_ns(max(start, 0)), segment.time_ns(min(stop, count))
            first += count


def read_records(data: Buffer, table: Records) -> Series:
    """Decode vetted miniSEED rows of one channel and rate. Those that fail get ``DAMAGED`` in ``table``."""
    return join(decode(data, table))


def read_segments(segments: Sequence[Segment], start_ns: int, end_ns: int) -> Series:
    """Read what traces or audio files of one channel and rate hold between two times."""
    cuts = [s.cut(start_ns, end_ns) for s in segments if s.start_ns < end_ns and s.end_ns > start_ns]
    return join(Series.of([cut for cut in cuts if len(cut.samples)]))


@lru_cache(maxsize=100)
def nominal_rate(rate_hz: float) -> float:
    """Round a measured rate such as 249.9994 Hz to 250 Hz. That moves no band edge by as much as a bin."""
    plain = float(f"{rate_hz:.4g}")
    return plain if abs(plain / rate_hz - 1) < 2e-4 else float(f"{rate_hz:.6g}")


def screen(
    channel: str,
    series: Series,
    rate_hz: float,
    minutes_ns: Integers,
    responses: Responses,
    min_coverage: float = 0.5,
    *,
    damaged: NDArray[np.bool_] | None = None,
    pressure: bool = True,
) -> Screened:
    """Find the usable samples and the quality of each minute. ``minutes_ns`` has their starts, in order.

    ``damaged`` marks the minutes that lost a record in decoding. ``pressure`` is false for particle velocity.
    """
    count = len(minutes_ns)
    totals = np.zeros((count, 3))  # samples used, flat and present
    flags = np.zeros(count, np.int64) if damaged is None else damaged * DAMAGED
    calibrations, calibrated = [""] * count, []
    problems: list[str | None] = [None] * count
    for start_ns, end_ns, epoch in responses.periods(
        channel, int(minutes_ns[0]), int(minutes_ns[-1]) + MINUTE
    ):
        firsts = series.place(np.minimum(np.maximum(minutes_ns, start_ns), end_ns))
        stops = series.place(np.minimum(np.maximum(minutes_ns + MINUTE, start_ns), end_ns))
        (inside,) = (stops > firsts).nonzero()
        if not len(inside):
            continue
        totals[:, 2] += stops - firsts
        in_counts = epoch.in_volts and not (series.samples % 1).any()
        if cause := epoch.problem_at(rate_hz, in_counts) if pressure else epoch.problem:
            flags[inside] |= UNCALIBRATED
            for i in inside.tolist():
                problems[i] = cause
            continue
        runs = _screen(*series, firsts, stops, rate_hz, totals, flags)
        calibrated.append(Calibrated(epoch, runs))
        if pressure and len(runs):
            for i, cause in plausible.doubts(series.samples, runs, epoch, rate_hz):
                flags[i] |= IMPOSSIBLE
                problems[i] = cause
        if epoch.sensitivity_only:
            flags[inside] |= SENSITIVITY_ONLY
        for i in inside.tolist():
            calibrations[i] = f"{calibrations[i]} {epoch.id}" if calibrations[i] else epoch.id

    shares = np.minimum(totals / (60 * rate_hz), 1).round(3).tolist()
    copies = _identify(
        *series, minutes_ns, series.place(minutes_ns), series.place(minutes_ns + MINUTE), flags
    )
    complete = timeline.locate(series.pieces, minutes_ns)[2].tolist()
    conditions = []
    for i, (seen, (used, flat, present), copy) in enumerate(
        zip(flags.tolist(), shares, copies.tolist(), strict=True)
    ):
        seen |= GAP if present < 1 else 0
        seen &= ~0 if seen & GAP else ~DAMAGED  # a good copy has filled the hole
        quality = _quality(seen, used < min_coverage, flat > 1 - present)
        problem = problems[i] if quality in ("no-response", "impossible") else None
        whole = complete[i] and not seen & FLAT
        conditions.append(
            ScreenedMinute(used, quality, _FLAG_TEXTS[seen], calibrations[i], problem, whole, copy)
        )
    return Screened(series, rate_hz, minutes_ns, conditions, calibrated, flags & _SPOILED > 0)


def _quality(flags: int, thin: bool, more_flat_than_missing: bool) -> Quality:
    if thin and flags & UNCALIBRATED:
        return "no-response"
    if flags & _SPOILED:
        return "calibration" if flags & CALIBRATION else "clipped" if flags & CLIPPED else "impossible"
    if thin:
        return "dead" if more_flat_than_missing else "damaged" if flags & DAMAGED else "low-coverage"
    return "sensitivity-only" if flags & SENSITIVITY_ONLY else "ok"


@kernel
def _screen(
    samples: Samples,
    pieces: Pieces,
    firsts: Integers,
    stops: Integers,
    rate_hz: float,
    totals: NDArray[np.float64],
    flags: Integers,
) -> Integers:
    """Return the usable runs of each minute, and add to its ``totals`` and ``flags``."""
    found = np.empty((int((stops - firsts).sum() / max(SHORTEST_RUN_S * rate_hz, 1)) + 1, 5), np.int64)
    breaks = np.empty(len(pieces), np.int64)
    begun = kept = 0
    for row in range(len(firsts)):
        first, stop = firsts[row], stops[row]
        if stop <= first:
            continue
        while pieces[begun].first + pieces[begun].count <= first:
            begun += 1
        cuts = 0
        for piece in pieces[begun:]:
            if piece.first >= stop:
                break
            flags[row] |= piece.flags
            if piece.first > first and not piece.joins:
                breaks[cuts] = piece.first - first
                cuts += 1
        runs, flat, clipped = usable_runs(samples[first:stop], breaks[:cuts], rate_hz)
        for start, end in runs:
            found[kept, 0], found[kept, 1], found[kept, 2] = row, first + start, first + end
            found[kept, 3], found[kept, 4] = start > 0, end < stop - first
            totals[row, 0] += end - start
            kept += 1
        totals[row, 1] += flat
        flags[row] |= GAP * (cuts > 0) | FLAT * (flat > 0) | CLIPPED * clipped
    return found[:kept]


@kernel
def _identify(
    samples: Samples, pieces: Pieces, minutes_ns: Integers, firsts: Integers, stops: Integers, flags: Integers
) -> Integers:
    """Return each minute's ``ScreenedMinute.copy``, and flag those in which another copy was set aside."""
    found = np.zeros((len(firsts), 4), np.int64)
    begun = 0
    for row in range(len(firsts)):
        first, stop = firsts[row], stops[row]
        if stop <= first:
            continue
        while pieces[begun].first + pieces[begun].count <= first:
            begun += 1
        head = tail = pieces[begun]
        found[row, 1] = head.began_ns
        for piece in pieces[begun:]:
            if piece.first >= stop:
                break
            found[row, 0], found[row, 1] = max(found[row, 0], piece.rank), min(found[row, 1], piece.began_ns)
            flags[row] |= piece.flags & OVERLAP
            tail = piece
        if stop - first >= 4 and head.start_ns < minutes_ns[row] + SECOND / head.rate_hz:
            found[row, 2] = _checksum(samples[first : first + 4])
        if stop - first >= 4 and tail.end_ns >= minutes_ns[row] + MINUTE:
            found[row, 3] = _checksum(samples[stop - 4 : stop])
    return found


@inner
def _checksum(x: Samples) -> int:
    """Return a checksum of four samples, from 1 to 251, or 0 if they may be padding in place of sound."""
    total = np.float64(3.0 * x[0] + 5.1 * x[1] + 7.3 * x[2] + 11.7 * x[3])
    if x[0] == x[1] or x[1] == x[2] or x[2] == x[3] or x[0] == 0 or x[3] == 0 or np.isnan(total):
        return 0
    return int(np.float64(total).view(np.int64) % 251 + 1)

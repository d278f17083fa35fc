"""Finds the samples of a minute that are not sound: filled, stuck, clipped or not a number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inlined, inner

AnyFloats = NDArray[np.floating[Any]]
Indices = NDArray[np.int64]

SHORTEST_RUN_S = 2.0
"""A shorter run of samples between gaps is not used."""
_BY_CHANCE = 1e-9
_LINGER_S = 0.01
"""At a high sample rate, the crest of a slow wave can stay on one count for this long."""
_HUGE = 1e30
_STRIDE = 64
_NEARBY = 12


@inner
def usable_runs(x: AnyFloats, breaks: Indices, rate_hz: float) -> tuple[Indices, int, bool]:
    """Return the usable runs as (start, stop) rows, the number of filled samples, and whether ``x`` clips."""
    suspects = np.empty(len(x), np.int64)
    found, high, low, at_high, at_low = 1, -np.inf, np.inf, 0, 0
    suspects[0] = 0
    for at in range(0, len(x), _STRIDE):
        inside = odd = 0
        if 0 < at < len(x) - _STRIDE:
            for i in range(_STRIDE):  # without a branch or a signed index, so that it vectorizes
                value, before = x[np.uint64(at + i)], x[np.uint64(at + i - 1)]
                inside += (value > low) & (value < high)
                odd += (value == 0) | (value == before)
        if inside < _STRIDE:
            for i in range(at, min(at + _STRIDE, len(x))):
                if abs(x[i]) < _HUGE:
                    at_high = 1 if x[i] > high else at_high + (x[i] == high)
                    at_low = 1 if x[i] < low else at_low + (x[i] == low)
                    high, low = max(high, x[i]), min(low, x[i])
                if i and (i == len(x) - 1 or x[i] == x[i - 1] or not 0 < abs(x[i]) < _HUGE):
                    suspects[found] = i
                    found += 1
        elif odd:
            for i in range(_STRIDE):
                value, before = x[np.uint64(at + i)], x[np.uint64(at + i - 1)]
                suspects[np.uint64(found)] = at + i
                found += (value == 0) | (value == before)

    if high - low <= 2 and high % 1 == 0 and found > len(x) // 4:  # only the last bit stirs
        return np.empty((0, 2), np.int64), len(x), False
    holes = _flat_stretches(x, suspects[:found], rate_hz)
    clipped = _clips_at(x, high, 1.0, at_high) or _clips_at(x, low, -1.0, at_low)
    for start, stop in holes:
        clipped |= x[start] != 0 and x[start] in (high, low) and not _drops_out(x, start, stop)
    holes, filled = _union(holes, _straight_stretches(x, low, high, rate_hz))
    return _runs(len(x), holes, breaks, SHORTEST_RUN_S * rate_hz), filled, clipped


@inner
def _flat_stretches(x: AnyFloats, suspects: Indices, rate_hz: float) -> Indices:
    """Find dropouts, and runs of equal samples that are too long to be chance in this signal."""
    stretches = np.empty((len(suspects), 2), np.int64)
    count = stop = repeats = repeated = 0
    for i in suspects:
        if i >= stop:
            start, stop = i - 1 if i and x[i - 1] == x[i] else i, i + 1
            while stop < len(x) and x[stop] == x[i]:
                stop += 1
            stretches[count, 0], stretches[count, 1] = start, stop
            count, repeats, repeated = count + 1, repeats + (stop - start > 1), repeated + stop - start - 1
    chance = min(max(repeats / (len(x) - repeated), 1e-3), 0.99)
    too_long = min(1 + np.log(_BY_CHANCE) / np.log(chance), max(rate_hz, 4))
    too_long = max(too_long, _LINGER_S * rate_hz)
    kept = 0
    for j in range(count):
        start, stop = stretches[j, 0], stretches[j, 1]
        if stop - start >= too_long or not abs(x[start]) < _HUGE or _drops_out(x, start, stop):
            stretches[kept, 0], stretches[kept, 1] = start, stop
            kept += 1
    return stretches[:kept]


@inner
def _straight_stretches(x: AnyFloats, low: float, high: float, rate_hz: float) -> Indices:
    """Find gaps that were bridged by a line, or filled with a constant and then detrended.

    Such samples lie on a line but for rounding: between samples that are far rougher, or, in whole counts,
    for a long time.
    """
    hop = max(_NEARBY, int(rate_hz / 100))
    stretches = np.empty((len(x) // hop + 1, 2), np.int64)
    # The rounding of float32, with room for an offset that has been taken off since.
    rounding = max(high, -low) * 2.0**-22 + (high - low) * 2.0**-15 if high >= low else 0.0
    in_counts = _bends_in_whole_counts(x, rounding)
    rounding = 1.001 if in_counts else rounding
    long = SHORTEST_RUN_S * rate_hz if in_counts else np.inf
    count = stop = 0
    for i in range(hop, len(x) - hop, hop):
        near, far = x[i - 1] - 2.0 * x[i] + x[i + 1], x[i - hop] - 2.0 * x[i] + x[i + hop]
        if i < stop or not max(abs(near), abs(far)) <= 2 * rounding:
            continue
        start, stop = max(_line_end(x, i, -1, rounding), stop), _line_end(x, i, 1, rounding) + 1
        if stop - start < 2 * hop:
            continue
        roughness = min(_roughness(x, start - _NEARBY), _roughness(x, stop))
        if stop - start >= long or roughness > 8 * rounding:
            stretches[count, 0], stretches[count, 1] = start, stop
            count += 1
    return stretches[:count]


@inner
def _bend(x: AnyFloats, at: int) -> float:
    return float(x[at - 1] - 2.0 * x[at] + x[at + 1])


@inner
def _bends_in_whole_counts(x: AnyFloats, rounding: float) -> bool:
    """Tell whether the samples were whole counts, even if a mean or a trend has been taken off since."""
    whole = 0
    for i in range(1, len(x) - 1, len(x) // 32 + 1):
        bend = _bend(x, i)
        if abs(bend - np.rint(bend)) > min(2 * rounding, 0.01):
            return False
        whole += abs(bend) > 0.5
    return whole > 0


@inner
def _line_end(x: AnyFloats, at: int, step: int, rounding: float) -> int:
    """Return the furthest sample, from ``at`` by ``step``, up to which all lie near one line through it."""
    least, most, end = -np.inf, np.inf, at
    while 0 <= end + step < len(x):
        rise, length = np.float64(x[end + step]) - x[at], abs(end + step - at)
        least, most = max(least, (rise - rounding) / length), min(most, (rise + rounding) / length)
        if least > most or np.isnan(rise):
            break
        end += step
    return end


@inner
def _roughness(x: AnyFloats, first: int) -> float:
    """Return the mean second difference of a few samples from ``first`` on, or infinity past an end."""
    if first < 0 or first + _NEARBY > len(x):
        return np.inf
    total = 0.0
    for i in range(first + 1, first + _NEARBY - 1):
        total += abs(_bend(x, i))
    return total / (_NEARBY - 2)


@inner
def _union(some: Indices, others: Indices) -> tuple[Indices, int]:
    """Merge two ascending lists of stretches, and count the samples that they cover."""
    merged = np.empty((len(some) + len(others), 2), np.int64)
    i = j = count = covered = 0
    while i < len(some) or j < len(others):
        if j == len(others) or (i < len(some) and some[i, 0] <= others[j, 0]):
            start, stop, i = some[i, 0], some[i, 1], i + 1
        else:
            start, stop, j = others[j, 0], others[j, 1], j + 1
        if not count or start > merged[count - 1, 1]:
            merged[count, 0] = merged[count, 1] = start
            count += 1
        covered += max(0, stop - merged[count - 1, 1])
        merged[count - 1, 1] = max(stop, merged[count - 1, 1])
    return merged[:count], covered


@inlined
def _drops_out(x: AnyFloats, start: int, stop: int) -> bool:
    """Tell whether the signal jumps to this value and back by far more than it moves nearby."""
    before = abs(x[start - 1] - x[start]) if start else np.inf
    after = abs(x[stop] - x[start]) if stop < len(x) else np.inf
    step, limit = 0.0, min(before, after) / (3 if max(before, after) < np.inf else 10)
    for i in range(max(start - _NEARBY, 1), min(stop + _NEARBY + 1, len(x))):
        if x[i] != x[start] and x[i - 1] != x[start]:  # nor do other dropouts set the scale
            step = max(step, abs(x[i] - x[i - 1]))
            if not step < limit:
                return False
    return step > 0


@inner
def _clips_at(x: AnyFloats, extreme: float, sign: float, hits: int) -> bool:
    """Tell whether samples pile up at the extreme value, as they do when they are clipped.

    A steady tone also returns to its extreme, but it takes the value next to that as often.
    """
    for bits in (15, 23, 31):
        if hits > 1 and 0 <= 2**bits - abs(extreme) <= 1:
            return True
    if hits < 6 or extreme == 0:
        return False
    visits = next_hits = 0
    next_value = -np.inf
    for i in range(len(x)):
        if x[i] == extreme:
            visits += i == 0 or x[i - 1] != extreme
        elif sign * x[i] > next_value:
            next_value, next_hits = sign * x[i], 1
        elif sign * x[i] == next_value:
            next_hits += 1
    return visits >= 3 and hits >= 4 * next_hits


@inner
def _runs(length: int, holes: Indices, breaks: Indices, shortest: float) -> Indices:
    runs = np.empty((len(holes) + len(breaks) + 1, 2), np.int64)
    count = start = hole = cut = 0
    while start < length:
        next_hole = holes[hole, 0] if hole < len(holes) else length
        next_cut = breaks[cut] if cut < len(breaks) else length
        stop = min(next_hole, next_cut)
        if stop - start >= shortest:
            runs[count, 0], runs[count, 1] = start, stop
            count += 1
        if next_cut < next_hole or hole == len(holes):
            start, cut = max(start, next_cut), cut + 1
        else:
            start, hole = holes[hole, 1], hole + 1
    return runs[:count]

"""Finding the samples that are not sound: filled, stuck, clipped or not a number."""

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner
from hydrowatch.noise.levels.edges import FIT_S

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_BY_CHANCE = 1e-9
_HUGE = 1e30
_STRIDE = 64


@inner
def screen(x: Floats, breaks: Indices, rate_hz: float) -> tuple[Indices, int, bool]:
    """Returns the usable runs as (start, stop) rows, the number of flat samples, and whether ``x`` clips."""
    suspects = np.empty(len(x), np.int64)
    found, high, low, ties = 0, -np.inf, np.inf, 0
    for at in range(0, len(x), _STRIDE):
        if 0 < at < len(x) - _STRIDE and _is_plain(x[at - 1 : at + _STRIDE], low, high):
            continue
        for i in range(at, min(at + _STRIDE, len(x))):
            value = x[i]
            if abs(value) < _HUGE:
                ties += (value == high) | (value == low)
                high, low = max(high, value), min(low, value)
            if i in (0, len(x) - 1) or value == x[i - 1] or not 0 < abs(value) < _HUGE:
                suspects[found] = i
                found += 1

    if high - low <= 2 and high % 1 == 0 and found > len(x) // 4:  # only the last bit stirs
        return np.empty((0, 2), np.int64), len(x), False
    holes = _flat_stretches(x, suspects[:found], rate_hz)
    flat, clipped = 0, ties > 0 and (_clips_at(x, high, 1.0) or _clips_at(x, low, -1.0))
    for start, stop in holes:
        flat += stop - start
        clipped |= x[start] != 0 and x[start] in (high, low) and not _drops_out(x, start, stop)
    return _runs(len(x), holes, breaks, FIT_S * rate_hz), flat, clipped


@inner
def _is_plain(x: Floats, low: float, high: float) -> bool:
    """No repeat, zero or new extreme after the first sample. Free of branches, so that it vectorizes."""
    plain = 0
    for i in range(_STRIDE):
        value = x[i + 1]
        plain += (value > low) & (value < high) & (value != 0) & (value != x[i])
    return plain == _STRIDE


@inner
def _flat_stretches(x: Floats, suspects: Indices, rate_hz: float) -> Indices:
    """Equal samples in a row, too many to be chance at this signal's own rate of repeats; and dropouts."""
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
    kept = 0
    for j in range(count):
        start, stop = stretches[j, 0], stretches[j, 1]
        if stop - start >= too_long or not abs(x[start]) < _HUGE or _drops_out(x, start, stop):
            stretches[kept, 0], stretches[kept, 1] = start, stop
            kept += 1
    return stretches[:kept]


@inner
def _drops_out(x: Floats, start: int, stop: int) -> bool:
    """Whether the signal jumps to this value and back by far more than it moves nearby."""
    before = abs(x[start - 1] - x[start]) if start else np.inf
    after = abs(x[stop] - x[start]) if stop < len(x) else np.inf
    step = 0.0
    for i in range(max(start - 12, 1), min(stop + 13, len(x))):
        if x[i] != x[start] and x[i - 1] != x[start]:  # nor do other dropouts set the scale
            step = max(step, abs(x[i] - x[i - 1]))
    return bool(step > 0 and min(before, after) > (3 if max(before, after) < np.inf else 10) * step)


@inner
def _clips_at(x: Floats, extreme: float, sign: float) -> bool:
    """Whether samples pile up at the extreme. A steady tone visits the value next to it as often."""
    hits = visits = next_hits = 0
    next_value = -np.inf
    for i in range(len(x)):
        if x[i] == extreme:
            hits, visits = hits + 1, visits + (i == 0 or x[i - 1] != extreme)
        elif sign * x[i] > next_value:
            next_value, next_hits = sign * x[i], 1
        elif sign * x[i] == next_value:
            next_hits += 1
    for bits in (15, 23, 31):
        if hits > 1 and 0 <= 2**bits - abs(extreme) <= 1:
            return True
    return extreme != 0 and visits >= 3 and hits >= max(6, 4 * next_hits)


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

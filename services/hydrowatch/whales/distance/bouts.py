"""What the times of the calls show: how much they come in bouts, and which silences are not chance."""

import numpy as np
from scipy.special import rel_entr

from hydrowatch.core.times import DAY, HOUR
from hydrowatch.whales.distance.effort import Busy, Effort
from hydrowatch.whales.distance.survey import UNKNOWN_DB

_LAG_NS = 3 * HOUR
"""Stretches that start this far apart are taken to share no bout."""
_NEIGHBOURS = 30
"""A silence is judged by the rate of so many bouts before it, and after it."""
_UNLIKELY_BOUTS, _UNLIKELY_IN_WINDOW, _UNLIKELY_MARGIN = 11.0, 8.5, 6.5
"""A silence is not chance if so many bouts were due in it. Busy windows get more chances, hence a margin."""
_FAINT_SHARE, _LAPSED_SHARE, _UNLIKELY_LAPSE = 0.1, 0.65, 14.0
"""A lapse leaves a sensor less than this part of its share of the faintest calls, by this log-likelihood."""
_LAPSED_ARRAY_SHARE = 0.8
"""The same for the whole array, of which only some sensors stop."""
_LONG_WINDOW_NS = 6 * HOUR
"""A window of this length without any call is in doubt, however rare calls are."""


def dispersion(effort: Effort, by_slot: np.ndarray, block_ns: int) -> float:
    """Return how many times the variance of a sum of weighted calls exceeds that of independent calls.

    ``by_slot`` holds the sums of the weights and of their squares, and the effort: (3, windows, slots).
    Blocks of slots are compared with blocks a few hours later, so a slow change of density is not scatter.
    Nor is a daily rhythm, or a change from one window to the next where windows have several blocks.
    """
    sums, squares, minutes = by_slot
    slots, (windows, per_window) = effort.slots, sums.shape
    if minutes.sum() > 7 * 1440:
        hour = (effort.start_ns[:, None] + np.arange(per_window) * slots.length_ns) % DAY // HOUR
        calls, time = (np.bincount(hour.ravel(), values.ravel(), 24) for values in (sums, minutes))
        minutes = minutes * (calls / np.maximum(time, 1e-9))[hour]
    size = max(1, min(block_ns // slots.length_ns, int(np.count_nonzero(minutes)) // 16, per_window))
    starts = np.arange(0, per_window, size)
    lag = -(-_LAG_NS // (size * slots.length_ns))
    blocks = np.array([np.add.reduceat(values, starts, 1) for values in (sums, squares, minutes)])
    if len(starts) < 2 * lag:
        blocks = blocks.reshape(3, 1, windows * len(starts))
    (sum_a, square_a, time_a), (sum_b, square_b, time_b) = blocks[..., :-lag], blocks[..., lag:]
    share = time_a / np.maximum(time_a + time_b, 1e-300)
    scatter = np.sum((sum_a * (1 - share) - sum_b * share) ** 2, where=(time_a > 0) & (time_b > 0))
    independent = np.sum((square_a + square_b) * share * (1 - share))
    return max(1.0, float(scatter / independent)) if independent > 0 else 1.0


def silent_minutes(effort: Effort, busy: Busy, unwatched: np.ndarray, bout: float) -> np.ndarray:
    """Return the minutes of each window that lie in a silence too long to be chance.

    ``unwatched`` marks the pieces of effort that no noise record vouches for, and only their time counts.
    ``bout`` is the number of calls that come together.
    """
    whole = effort.by_window(unwatched)
    if not len(busy.calls) or not whole.any():
        return whole
    first, last = effort.clock(busy.first_ns, unwatched), effort.clock(busy.last_ns, unwatched)
    bouts = np.r_[0, np.cumsum(busy.calls)] / bout

    # Gap i ends at the first call of slot i. The slower rate of its two sides tells how long it may be.
    gaps = np.arange(len(first) + 1)
    earlier = np.maximum(np.searchsorted(bouts, bouts - _NEIGHBOURS, "right") - 1, 0)
    later = np.minimum(np.searchsorted(bouts, bouts + _NEIGHBOURS), len(first))
    begin, end = np.r_[0, last], np.r_[first, whole.sum()]
    with np.errstate(invalid="ignore", divide="ignore"):
        before = (bouts - bouts[earlier]) / (begin - begin[earlier])
        after = (bouts[later] - bouts) / (end[later] - end)
        unlikely = np.fmin(before, after) * (end - begin) > _UNLIKELY_BOUTS

    # Windows cut the gaps into parts. A part is also unlikely if the rest of its own window is busy.
    window_of_slot = np.searchsorted(effort.numbers, busy.number // effort.slots.per_window)
    ahead = np.searchsorted(window_of_slot, np.arange(len(whole)))
    window, gap = np.r_[np.arange(len(whole)), window_of_slot], np.r_[ahead, gaps[1:]]
    closes = effort.clock(effort.end_ns, unwatched)[window]
    part = np.maximum(np.minimum(end[gap], closes) - np.maximum(begin[gap], closes - whole[window]), 0)
    own = np.bincount(window_of_slot, busy.calls / bout, len(whole))[window]
    share = np.minimum(part / np.maximum(whole[window], 1e-9), 1 - 1e-9)
    doubtful = unlikely[gap] | (
        -own * np.log1p(-share) > np.maximum(np.log1p(own) + _UNLIKELY_MARGIN, _UNLIKELY_IN_WINDOW)
    )
    doubtful |= (own == 0) & (effort.slots.window_ns >= _LONG_WINDOW_NS)
    return np.bincount(window, part * doubtful, len(whole))


def lapsed_slots(rows: np.ndarray, layouts: np.ndarray, bout: float) -> np.ndarray:
    """Return the first and last slot of each period in which a sensor seems to have stopped: (periods, 2).

    The faintest calls beside a sensor are localized only with its help. One sign is that they grow rare
    there, and not at the others. Where sensors stand close together, they grow rare all over the array,
    beside the louder calls in the same noise. ``rows`` is a tally by time, and only unwatched time counts.
    """
    rows = rows[(rows["step"] >= 0) & (rows["ambient"] == UNKNOWN_DB)]
    periods: list[np.ndarray] = []
    if len(rows):
        faint = np.quantile(rows["step"], _FAINT_SHARE, weights=rows["calls"], method="inverted_cdf")
    for layout in np.unique(rows["layout"]):
        during = rows[rows["layout"] == layout]
        periods += _lapses(
            during["slot"], during["calls"] / bout, _faint_for_noise(during), _LAPSED_ARRAY_SHARE
        )
        during = during[during["step"] <= faint]
        for place in np.flatnonzero(layouts[layout]):
            periods += _lapses(
                during["slot"], during["calls"] / bout, during["sensor"] == place, _LAPSED_SHARE
            )
    return np.array(periods, np.int64).reshape(-1, 2)


def _faint_for_noise(rows: np.ndarray) -> np.ndarray:
    """Return the share of each row's calls that are among the faintest of all calls in the same noise."""
    level, step = rows["noise"].astype(int) - rows["noise"].min(), rows["step"]
    steps = int(step.max()) + 1
    calls = np.bincount(level * steps + step, rows["calls"], (level.max() + 1) * steps).reshape(-1, steps)
    wanted = _FAINT_SHARE * calls.sum(1, keepdims=True) - (calls.cumsum(1) - calls)
    return np.clip(wanted / np.maximum(calls, 1), 0, 1)[level, step]


def _lapses(slot: np.ndarray, calls: np.ndarray, share: np.ndarray, depth: float) -> list[np.ndarray]:
    """Return the first and last slot of each period in which a share falls to ``depth`` of its usual size."""
    slots, place = np.unique_inverse(slot)
    calls, own, periods = np.bincount(place, calls), np.bincount(place, calls * share), []
    while len(slots) and (lapse := _lapse(calls, own, depth)):
        periods.append(slots[[lapse.start, lapse.stop - 1]])
        slots, calls, own = (np.delete(values, lapse) for values in (slots, calls, own))
    return periods


def _lapse(calls: np.ndarray, own: np.ndarray, depth: float) -> slice | None:
    """Find the stretch in which the share of ``own`` calls drops most clearly, if that is not chance."""
    deficit = np.r_[0, np.cumsum((1 + depth) / 2 * own.sum() / calls.sum() * calls - own)]
    stop = int(np.argmax(deficit - np.minimum.accumulate(deficit)))
    stretch = slice(int(np.argmin(deficit[: stop + 1])), stop)
    kinds = np.maximum([calls - own, own], 0)
    inside = kinds[:, stretch].sum(1)
    outside = np.maximum(kinds.sum(1) - inside, 0)
    seen = np.array([inside, outside])
    evidence = rel_entr(seen, np.outer(seen.sum(1), seen.sum(0)) / seen.sum()).sum()
    deep = inside[1] * outside.sum() < depth * outside[1] * inside.sum()
    return stretch if deep and evidence > _UNLIKELY_LAPSE else None

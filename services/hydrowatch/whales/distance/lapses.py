"""Where no noise record watches the array, only the calls can show that it, or a sensor, stopped.

One test serves for both: calls come at a lower rate in a stretch than outside it, by more than chance. For
a silence they are all calls, per minute. For a sensor they are the faintest calls, which need it most, per
call of any kind.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr

from hydrowatch.core.times import HOUR
from hydrowatch.whales.distance.bouts import bout_size
from hydrowatch.whales.distance.effort import Effort
from hydrowatch.whales.distance.survey import FAINT_SHARE, ClassifiedCalls

_EVIDENCE, _HINT = 11.0, 2.0
"""A fall in the rate is not chance if its log-likelihood ratio, in bouts, is over `_EVIDENCE`. Where the
stretch was not searched for but known beforehand, `_HINT` is enough."""
_NEIGHBOURS = 30
"""A silence is held against so many bouts before it, and after it."""
_DEPTH = 0.75
"""A sensor may have stopped if a rate falls under this share of the usual."""


def evidence(calls: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio of two Poisson rates against one. Axis 0 has the two stretches."""
    return rel_entr(calls, calls.sum(0) * exposure / exposure.sum(0).clip(np.finfo(float).tiny)).sum(0)


def silent_minutes(effort: Effort, time_ns: np.ndarray) -> np.ndarray:
    """Return the unwatched minutes of each window that lie in a silence too long to be chance."""
    unwatched = np.isnan(effort.pieces["ambient"])
    whole = effort.by_window(unwatched)
    if not len(time_ns) or not whole.any():
        return whole
    clock, bout = np.r_[0, effort.clock(time_ns, unwatched), whole.sum()], bout_size(time_ns)
    gaps, gap, reach = np.diff(clock), np.arange(len(clock) - 1), round(_NEIGHBOURS * bout)
    first, last = np.maximum(gap - reach, 0), np.minimum(gap + 1 + reach, len(gaps))
    calls = np.array([gap - first, last - gap - 1]) / bout
    minutes = np.array([clock[:-1] - clock[first], clock[last] - clock[1:]])
    # The slower side tells how long a gap may be, so that the end of a migration is no silence.
    usual, around = np.divide(minutes, calls, out=0 * calls, where=calls > 0).max(0), calls.max(0)
    unlikely = evidence(np.array([0 * gaps, around]), np.array([gaps, around * usual])) > _EVIDENCE
    silent = np.r_[0, np.cumsum(gaps * unlikely)]
    edges = np.interp(effort.clock(np.array([effort.start_ns, effort.end_ns]), unwatched), clock, silent)
    # A long window without any call is in doubt, however rare calls are.
    empty = time_ns.searchsorted(effort.start_ns) == time_ns.searchsorted(effort.end_ns)
    return np.where(empty & (effort.window_ns >= 6 * HOUR), whole, edges[1] - edges[0])


def lapsed(calls: ClassifiedCalls) -> np.ndarray:
    """Mark the calls of the periods in which a sensor seems to have stopped.

    Calls are compared with others from the same place and noise, so whales that move change nothing. The
    faintest of them grow rare beside a sensor that has stopped, or everywhere if the sensors stand close.
    Where calls are few, it shows first that a sensor's share of all calls falls. Moving whales cause that
    too, so the faintest calls must hint at the same.
    """
    marked, tested = np.zeros(len(calls.kind), bool), (calls.kind >= 0) & np.isnan(calls.ambient)
    for layout in np.unique(calls.layout[tested]):
        own = calls.take(tested & (calls.layout == layout))
        (every_hour, hour), bout = np.unique_inverse(own.time_ns // HOUR), bout_size(own.time_ns)
        at, shape = (own.sensor, hour), (calls.layouts.shape[1], len(every_hour))
        by_sensor = [
            sparse.coo_array((v, at), shape).toarray() / bout for v in (_faint(own), np.ones(len(hour)))
        ]
        suspects = [
            every_hour[rare]
            for faint, heard in zip(*by_sensor, strict=True)
            if (rare := _lapse(heard, by_sensor[1].sum(0))) and _fall(faint, heard, rare, _HINT)
        ]
        for counts in (np.sum(by_sensor, 1), *np.swapaxes(by_sensor, 0, 1)):
            hours, counts = every_hour[counts[1] > 0], counts[:, counts[1] > 0]
            while len(hours) and (lapse := _lapse(*counts)):
                suspects.append(hours[lapse])
                hours, counts = np.delete(hours, lapse), np.delete(counts, lapse, 1)
        for hours in suspects:
            marked[slice(*calls.time_ns.searchsorted(HOUR * (hours[[0, -1]] + [0, 1])))] = True
    return marked


def _faint(calls: ClassifiedCalls) -> np.ndarray:
    """Return each call's chance to be among the faintest of its sensor, half octave of range and noise."""
    ring = np.round(2 * np.log2(calls.range_m + 1))
    alike = pd.DataFrame({0: calls.sensor, 1: ring, 2: calls.noise_db // 2}).groupby([0, 1, 2]).ngroup()
    at = alike.to_numpy(), calls.kind
    counts = sparse.coo_array((np.ones(len(alike)), at)).toarray()
    wanted = FAINT_SHARE * counts.sum(1, keepdims=True) - (counts.cumsum(1) - counts)
    return np.clip(wanted / counts.clip(1), 0, 1)[at]


def _lapse(calls: np.ndarray, exposure: np.ndarray) -> slice | None:
    """Find the stretch in which the rate of calls falls most clearly, if that is not chance."""
    deficit = np.r_[0, np.cumsum((1 + _DEPTH) / 2 * calls.sum() / exposure.sum() * exposure - calls)]
    stop = int(np.argmax(deficit - np.minimum.accumulate(deficit)))
    start = int(np.argmin(deficit[: stop + 1]))
    if not (fall := _fall(calls, exposure, slice(start, stop), _EVIDENCE)):
        return None
    # Its ends are uncertain, so it takes in the hours beside them that fit it nearly as well.
    before = np.sum(np.maximum.accumulate(deficit[:start][::-1]) < deficit[start] + _HINT / fall)
    after = np.sum(np.minimum.accumulate(deficit[stop + 1 :]) > deficit[stop] - _HINT / fall)
    return slice(start - before, stop + after)


def _fall(calls: np.ndarray, exposure: np.ndarray, stretch: slice, least_evidence: float) -> float:
    """Return how far the log of the rate falls in a stretch, or 0 if the fall is slight or may be chance."""
    seen, time = (np.array([v[stretch].sum(), np.delete(v, stretch).sum()]) for v in (calls, exposure))
    if seen[0] * time[1] < _DEPTH * seen[1] * time[0] and evidence(seen, time) > least_evidence:
        return -float(np.log(max(seen[0] * time[1] / (seen[1] * time[0]), 1e-9)))
    return 0.0

"""Whales come and go with the season and call by the hour of day, whatever the noise does meanwhile."""

import numpy as np
from scipy.interpolate import BSpline

from hydrowatch.core.times import DAY, HOUR, MINUTE

_DAYS_PER_KNOT, _MOST_KNOTS = 7, 40
_LEAST_DAYS = 3
"""Fewer days than this get a straight line in time, and no daily cycle."""
_STRETCHES = 40


def calendar_terms(time_ns: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """Return the columns of a smooth curve over the date and of a daily cycle, centred on the calls.

    ``calls`` is the number of calls at each time. The knots are about a week apart on average, and are
    spaced by calls, so that every column has some.
    """
    days = (time_ns - time_ns.min()) / DAY
    busy = np.repeat(days, calls)
    if (count := len(np.unique(busy.astype(int)))) < _LEAST_DAYS:
        columns = days[:, None] / max(days.max(), 1e-9)
    else:
        pieces = int(np.clip(min(count / _DAYS_PER_KNOT, len(busy) / 50), 1, _MOST_KNOTS))
        inner = np.unique(np.quantile(busy, np.arange(1, pieces) / pieces))
        knots = np.r_[[0] * 4, inner, [days.max()] * 4]
        angle = 2 * np.pi * days
        curve = BSpline.design_matrix(days, knots, 3).toarray()[:, 1:]
        daily = [np.sin(angle), np.cos(angle)] if len(np.unique(time_ns % DAY // HOUR)) > 4 else []
        columns = np.column_stack([curve, *daily])
    return columns - np.average(columns, axis=0, weights=calls)


def stretches(time_ns: np.ndarray) -> np.ndarray:
    """Number about 40 stretches of time, of 20 minutes to 2 days. A bout or a storm lies in one or two."""
    covered_ns = min(np.ptp(time_ns), len(np.unique(time_ns // DAY)) * DAY)
    length_ns = int(np.clip(covered_ns / _STRETCHES, 20 * MINUTE, 2 * DAY))
    return np.unique((time_ns - time_ns.min()) // length_ns, return_inverse=True)[1]

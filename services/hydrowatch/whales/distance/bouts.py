"""How much more calls scatter in time than independent ones would, as they do if they come in bouts.

Blocks of time are compared with blocks a few hours later, so a slow change of density is not scatter.
"""

import numpy as np

from hydrowatch.core.times import DAY, HOUR
from hydrowatch.whales.distance.effort import Effort

_LAG_NS = 3 * HOUR
"""Blocks that start this far apart are taken to share no bout."""


def dispersion(effort: Effort, time_ns: np.ndarray, weights: np.ndarray, minutes: np.ndarray) -> float:
    """Return how many times the variance of a window's sum of weights exceeds that of independent calls.

    ``minutes`` is the effort of each block of ``blocks``, and 0 for one that is to be left out. A daily
    rhythm is not scatter. Nor is a change from one window to the next, where windows have several blocks.
    """
    starts = blocks(effort)[:, :-1]
    at = np.searchsorted(starts.ravel(), time_ns, "right") - 1
    sums, squares = (np.bincount(at, v, starts.size).reshape(starts.shape) for v in (weights, weights**2))
    if minutes.sum() > 7 * 1440:
        hour = starts % DAY // HOUR
        calls, time = (np.bincount(hour.ravel(), v.ravel()) for v in (sums * (minutes > 0), minutes))
        minutes = minutes * (calls / time.clip(1))[hour]
    lag, values = -(-_LAG_NS * starts.shape[1] // effort.window_ns), np.array([sums, squares, minutes])
    values = values if starts.shape[1] >= 2 * lag else values.reshape(3, 1, starts.size)
    (sum_a, square_a, time_a), (sum_b, square_b, time_b) = values[..., :-lag], values[..., lag:]
    both = (time_a > 0) & (time_b > 0)
    share = time_a / np.where(both, time_a + time_b, np.inf)
    scatter = np.sum((sum_a * (1 - share) - sum_b * share) ** 2, where=both)
    independent = np.sum((square_a + square_b) * share * (1 - share))
    return max(1.0, float(scatter / independent)) if independent > 0 else 1.0


def blocks(effort: Effort) -> np.ndarray:
    """Return the edges of equal blocks in each window: its quarters, but of 6 to 12 hours where it can be."""
    length_ns = np.clip(effort.window_ns // 4, 2 * _LAG_NS, 4 * _LAG_NS)
    if np.sum(effort.pieces["end_ns"] - effort.pieces["start_ns"]) < 16 * length_ns:
        length_ns = HOUR  # a short record needs short blocks, to have enough of them
    count = max(effort.window_ns // length_ns, 1)
    return effort.start_ns[:, None] + np.linspace(0, effort.window_ns, count + 1).astype(np.int64)


def bout_size(time_ns: np.ndarray) -> float:
    """Return the mean number of calls that come together, from the hours that have any."""
    hours, calls = np.unique_counts(time_ns // HOUR)
    _, earlier, later = np.intersect1d(hours + _LAG_NS // HOUR, hours, True, return_indices=True)
    a, b = calls[earlier], calls[later]
    return float(max(1, (1 + np.sum((a - b) ** 2) / max(np.sum(a + b), 1)) / 2))

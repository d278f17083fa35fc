"""Finding the kernel: maximise the likelihood, drop outliers, and maximise it again."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

import numpy as np
from numpy.linalg import LinAlgError

from hydrowatch.forecaster.gp import Process
from hydrowatch.forecaster.kernel import HIGHEST, LOWEST, Array, Kernel

MIN_WEEKS = 8

_LOW, _HIGH = np.log(LOWEST), np.log(HIGHEST)
_MAX_ITERATIONS = 60
_MAX_STEP = 1.5
_LIKELIHOOD = attrgetter("log_likelihood")
_GROSS = 25
"""Outliers that cost this much log-likelihood may have led the search to the wrong optimum."""

# A climb ends when its next step promises less log-likelihood than this.
ROUGH, EXACT = 0.02, 1e-4

# The optima differ in which component explains what, so the starts differ in their length scales.
_STARTS = (
    # long_years, season_years, season_width, short_years, short_alpha
    (3.0, 10.0, 1.0, 0.04, 1.0),
    (1.2, 40.0, 0.4, 0.02, 3.0),
    (15.0, 3.0, 0.5, 0.3, 0.3),
    (8.0, 30.0, 2.0, 0.1, 0.2),
    (1.5, 2.0, 1.5, 0.015, 0.5),
    (1.2, 1.5, 0.15, 0.1, 0.2),
)


def train(
    levels: Array,
    steps: Sequence[int] = (),
    previous: Kernel | None = None,
    *,
    search: bool,
    tolerance: float = EXACT,
) -> Process:
    """Climb from the previous kernel, and with ``search`` from several starts as well.

    Outliers are NaN in the result's levels.
    """
    found = [Process(previous, levels, steps)] if previous else []
    if search:
        found = [climb(start, steps, ROUGH) for start in found] + [_search(levels, steps)]
    best = climb(max(found, key=_LIKELIHOOD), steps, tolerance)
    if len(outliers := best.outliers()):
        levels = levels.copy()
        levels[outliers] = np.nan
        found = [Process(best.kernel, levels, steps)]
        if found[0].log_likelihood - best.log_likelihood > _GROSS:
            found.append(_search(levels, steps))
        best = climb(max(found, key=_LIKELIHOOD), steps, tolerance)
    return best


def climb(process: Process, steps: Sequence[int], tolerance: float) -> Process:
    """Damped Newton steps to the nearest maximum within the parameters' limits."""
    damping = 0.1
    for _ in range(_MAX_ITERATIONS):
        here = np.log(process.kernel)
        slope, curvature = process.slope_and_curvature()
        while True:
            step = _step(here, slope, curvature + damping * np.eye(len(here)))
            promised = slope @ step - 0.5 * step @ curvature @ step
            if not promised > tolerance:
                return process
            gain = -np.inf
            with suppress(LinAlgError):
                trial = Process(_kernel(here + step), process.levels, steps)
                gain = trial.log_likelihood - process.log_likelihood
            if gain > 0.75 * promised:
                damping /= 4
            elif not gain > 0.25 * promised:
                damping = 4 * damping + 0.2
            if gain > 0:
                process = trial
                break
    return process


def _step(here: Array, slope: Array, curvature: Array) -> Array:
    """The best step of a quadratic model, within the limits and ``_MAX_STEP`` of each parameter."""
    low, high = np.maximum(_LOW - here, -_MAX_STEP), np.minimum(_HIGH - here, _MAX_STEP)
    free = ~(((low > -1e-9) & (slope < 0)) | ((high < 1e-9) & (slope > 0)))
    step = np.zeros_like(here)
    while free.any():
        move = np.zeros_like(here)
        move[free] = np.linalg.solve(curvature[free][:, free], (slope - curvature @ step)[free])
        room = np.divide(
            np.where(move > 0, high, low) - step, move, np.full_like(here, np.inf), where=move != 0
        )
        step += min(room.min(), 1) * move
        if room.min() >= 1:
            break
        free[room.argmin()] = False
    return step


def _search(levels: Array, steps: Sequence[int]) -> Process:
    long_db, season_db, noise_db = _amplitudes(levels, steps)
    found = []
    for long_years, season_years, width, short_years, alpha in _STARTS:
        start = (long_db, long_years, season_db, season_years, width, noise_db, short_years, alpha, noise_db)
        found.append(climb(Process(_kernel(np.log(start)), levels, steps), steps, ROUGH))
    return max(found, key=_LIKELIHOOD)


def _amplitudes(levels: Array, steps: Sequence[int]) -> Array:
    """Rough sizes of the variation between years, within a year, and from week to week."""
    weeks = np.flatnonzero(~np.isnan(levels))
    values = levels[weeks] - _group_means(levels[weeks], np.searchsorted(steps, weeks, "right"))
    yearly = _group_means(values, weeks // 52)
    return np.maximum([yearly.std(), (values - yearly).std(), 0.6 * np.abs(np.diff(values)).mean()], 0.05)


def _group_means(values: Array, groups: np.ndarray) -> Array:
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def _kernel(logs: Array) -> Kernel:
    return Kernel(*np.clip(np.exp(logs), LOWEST, HIGHEST).tolist())

"""Training finds the kernel: it maximises the likelihood, drops outliers, and maximises it again."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.linalg import LinAlgError

from hydrowatch.noise.forecaster.gp import GaussianProcess
from hydrowatch.noise.forecaster.kernel import HIGHEST, LOWEST, Array, Kernel

MIN_WEEKS = 8

# An optimisation ends when its next step promises less log-likelihood than this.
ROUGH, EXACT = 0.02, 1e-4

_LOW, _HIGH = np.log(LOWEST), np.log(HIGHEST)
_MAX_ITERATIONS = 60
_MAX_STEP = 1.5
_GROSS = 25
"""Outliers that cost this much log-likelihood may have led the search to the wrong optimum."""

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
_PRIOR_SPREAD = np.array(Kernel(1, 1, 1, 1, 0.7, 0.7, 0.7, 1, 0.5))
"""Standard deviations of the log parameters around the first start."""
_STARTS_UNDER_PRIOR = 3


def train(
    levels: Array,
    steps: Sequence[int] = (),
    previous: Kernel | None = None,
    *,
    search: bool,
    tolerance: float = EXACT,
    prior: bool = False,
) -> GaussianProcess:
    """Optimise from the previous kernel, and with ``search`` from several starts as well.

    ``prior`` adds a weak prior on the parameters. Without it, a year or two of weeks are overfitted,
    and the forecasts' uncertainty is far too small. Outliers are NaN in the result's levels.
    """
    best = _Objective(levels, steps, prior).maximise(previous, search, tolerance)
    if len(outliers := best.outliers()):
        levels = levels.copy()
        levels[outliers] = np.nan
        gross = GaussianProcess(best.kernel, levels, steps).log_likelihood - best.log_likelihood > _GROSS
        best = _Objective(levels, steps, prior).maximise(best.kernel, gross, tolerance)
    return best


class _Objective:
    """The log-likelihood, plus any log prior, over the logarithms of the parameters."""

    def __init__(self, levels: Array, steps: Sequence[int], prior: bool) -> None:
        self._levels, self._steps = levels, steps
        long_db, season_db, noise_db = _amplitudes(levels, steps)
        self._starts = np.log(
            [
                (long_db, long_years, season_db, season_years, width, noise_db, short_years, alpha, noise_db)
                for long_years, season_years, width, short_years, alpha in _STARTS
            ][: _STARTS_UNDER_PRIOR if prior else None]
        )
        self._prior_precision = prior / _PRIOR_SPREAD**2

    def maximise(self, previous: Kernel | None, search: bool, tolerance: float) -> GaussianProcess:
        found = [self._at(previous)] if previous else []
        if search:
            found = [
                self._optimise(start, ROUGH) for start in (*found, *map(self._at, map(_kernel, self._starts)))
            ]
        return self._optimise(max(found, key=self._value), tolerance)

    def _at(self, kernel: Kernel) -> GaussianProcess:
        return GaussianProcess(kernel, self._levels, self._steps)

    def _value(self, process: GaussianProcess) -> float:
        return process.log_likelihood - 0.5 * float(
            self._prior_precision @ (np.log(process.kernel) - self._starts[0]) ** 2
        )

    def _optimise(self, process: GaussianProcess, tolerance: float) -> GaussianProcess:
        """Damped Newton steps to the nearest maximum within the parameters' limits."""
        damping = 0.1
        for _ in range(_MAX_ITERATIONS):
            here = np.log(process.kernel)
            slope, curvature = process.slope_and_curvature()
            slope, curvature = (
                slope - self._prior_precision * (here - self._starts[0]),
                curvature + np.diag(self._prior_precision),
            )
            gain = -np.inf
            while not gain > 0:
                step = _step(here, slope, curvature + damping * np.eye(len(here)))
                promised = slope @ step - 0.5 * step @ curvature @ step
                if not promised > tolerance:
                    return process
                with suppress(LinAlgError):
                    trial = self._at(_kernel(here + step))
                    gain = self._value(trial) - self._value(process)
                if gain > 0.75 * promised:
                    damping /= 4
                elif not gain > 0.25 * promised:
                    damping = 4 * damping + 0.2
            process = trial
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


def _amplitudes(levels: Array, steps: Sequence[int]) -> Array:
    """Rough sizes of the variation between years, within a year, and from week to week."""
    weeks = np.flatnonzero(~np.isnan(levels))
    values = levels[weeks] - _group_means(levels[weeks], np.searchsorted(steps, weeks, "right"))
    yearly = _group_means(values, weeks // 52)
    weekly, within = 0.6 * np.abs(np.diff(values)).mean(), (values - yearly).std()
    return np.maximum([max(yearly.std(), within / 2), within, weekly], 0.05)


def _group_means(values: Array, groups: np.ndarray) -> Array:
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def _kernel(logs: Array) -> Kernel:
    return Kernel(*np.clip(np.exp(logs), LOWEST, HIGHEST).tolist())

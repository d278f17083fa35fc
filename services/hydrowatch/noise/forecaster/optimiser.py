"""Finds the kernel that maximises the likelihood of some weeks, with or without a prior."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from hydrowatch.core.spectra import Floats
from hydrowatch.noise.forecaster.gp import GaussianProcess
from hydrowatch.noise.forecaster.kernel import HIGHEST, LOWEST, Kernel

# An optimisation ends when its next step promises less log-likelihood than this.
ROUGH, EXACT = 0.02, 1e-4

_LOW, _HIGH = np.log(LOWEST), np.log(HIGHEST)
_MAX_ITERATIONS = 60
_MAX_STEP = 1.5


class KernelPrior(NamedTuple):
    """Independent normal distributions of the parameters' logarithms."""

    centre: Floats
    precision: Floats


_FLAT = KernelPrior(np.zeros(len(LOWEST)), np.zeros(len(LOWEST)))


@dataclass
class Objective:
    """The log-likelihood, plus any log prior, over the logarithms of the parameters."""

    levels: Floats
    effects: Floats | None = None
    prior: KernelPrior = _FLAT

    def optima(self, starts: Sequence[Kernel], tolerance: float) -> list[GaussianProcess]:
        """Return the optimum that each start leads to, best first."""
        found = [self.optimise(start, tolerance) for start in starts]
        return sorted(found, key=self._value, reverse=True)

    def optimise(self, start: Kernel, tolerance: float) -> GaussianProcess:
        """Take damped Newton steps to the nearest maximum within the parameters' limits."""
        process, damping = self._at(np.log(start)), 0.1
        for _ in range(_MAX_ITERATIONS):
            here = np.log(process.kernel)
            slope, curvature = process.slope_and_curvature()
            slope = slope - self.prior.precision * (here - self.prior.centre)
            curvature = curvature + np.diag(self.prior.precision)
            gain = -np.inf
            while not gain > 0:
                step = _step(here, slope, curvature + damping * np.eye(len(here)))
                promised = slope @ step - 0.5 * step @ curvature @ step
                if not promised > tolerance:
                    return process
                with suppress(LinAlgError):
                    trial = self._at(here + step)
                    gain = self._value(trial) - self._value(process)
                if gain > 0.75 * promised:
                    damping /= 4
                elif not gain > 0.25 * promised:
                    damping = 4 * damping + 0.2
            process = trial
        return process

    def _at(self, logs: Floats) -> GaussianProcess:
        kernel = Kernel(*np.clip(np.exp(logs), LOWEST, HIGHEST).tolist())
        return GaussianProcess(kernel, self.levels, self.effects)

    def _value(self, process: GaussianProcess) -> float:
        distances = np.log(process.kernel) - self.prior.centre
        return process.log_likelihood - 0.5 * float(self.prior.precision @ distances**2)


def _step(here: Floats, slope: Floats, curvature: Floats) -> Floats:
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

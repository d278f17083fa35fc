"""Maximising the joint model's penalised likelihood, by Fisher scoring.

Penalties keep log σ and log b smooth from bin to bin, and the map as even and as steady as the calls allow:
each bump's height is drawn toward zero, and takes a random walk from day to day. The penalties' strengths
maximise the marginal likelihood, by the Fellner-Schall update.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hydrowatch.core.times import DAY
from hydrowatch.whales.distance.cells import RANKS
from hydrowatch.whales.distance.chain import Chain
from hydrowatch.whales.distance.joint import FLEXIBLE, Parameters
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.likelihood import Likelihood
from hydrowatch.whales.distance.survey import FAINT_SHARE, Survey

_ROUNDS, _SETTLED = 14, 0.05
"""The penalties are updated after each of the first `_ROUNDS` steps. The fit has converged when a step
promises a gain under `_SETTLED`."""
_STEADY = 3
"""The map's daily steps follow Student's t with these degrees of freedom, so that a corridor can jump."""
_BENDS = np.array([0.012, 0.02])
"""The most by which log σ and log b may bend from one bin of 2 dB to the next.

Only the product of density and g shows in the loudest calls. They are told apart by the limit on bends,
which carries the growth of σ on from the fainter bins.
"""
_TREND = 0.04
"""The spread of the mean change of log b from one bin to the next."""
_HEIGHTS, _DRIFTS = 0.3, 0.03
"""The first guesses at the spread of the bumps' heights, and of their changes in a day."""


class Prior(NamedTuple):
    """A normal prior on θ. A spread of 0 fixes a parameter."""

    mean: np.ndarray
    spread: np.ndarray


class Step(NamedTuple):
    theta: np.ndarray
    heights: np.ndarray
    gain: float
    """Twice the rise of the penalised log-likelihood that the step promises."""
    covariance: np.ndarray
    """The covariance of θ, with the heights integrated out."""
    chain: Chain
    """The precision of the heights, given θ."""
    pull: np.ndarray
    """How the best heights change with θ: (periods, bumps, θ)."""


@dataclass
class JointFit:
    """A fit in progress, from a first ``theta``. If the prior fixes all of that, only the map is fitted."""

    likelihood: Likelihood
    prior: Prior
    theta: np.ndarray
    least_heights: np.ndarray | float = 0.0
    """The least spread of the heights in each family of bumps."""

    def __post_init__(self) -> None:
        family, periods = self.likelihood.family, self.likelihood.periods
        self.heights, self.dispersion = np.zeros((len(periods.number), len(family))), 1.0
        self.curves, families = self.likelihood.curves(self.theta), np.ones(len(np.unique(family)))
        self.spreads = np.array([np.maximum(_HEIGHTS * families, self.least_heights), _DRIFTS * families])
        self._bends, self._gaps = _BENDS / 6, np.diff(periods.number)[:, None] * (periods.length_ns / DAY)
        self._days = self._gaps
        """The days between periods. ``_gaps`` stretches those across which the map jumped."""
        survey = self.likelihood.survey
        rows, width = Parameters.of(np.eye(len(self.theta)), survey.bins), survey.settings.slnr_bin_db / 2
        self._bend_rows = np.diff(rows[:2], 2, axis=1) / width**1.5
        self._trend = (rows.log_steepness[-1] - rows.log_steepness[0]) / (survey.bins * width * _TREND)

    def run(self) -> Step:
        """Fit, and return the last step, which is nearly nothing if the fit converged."""
        for number in range(_ROUNDS):
            self._adapt(self._climb(1), bends=number >= _ROUNDS / 3)  # first the map takes its shape
        return self._climb(3 * _ROUNDS)

    def step(self, with_theta: bool) -> Step:
        """Return the step of Fisher scoring. The heights are eliminated first, along their chain."""
        free = np.flatnonzero(self.prior.spread > 0)
        found = self.likelihood.derivatives(self.curves, self.heights, with_theta)
        by_theta, by_heights, information, blocks, crossed = (part / self.dispersion for part in found)
        precision, ridge, links = self._penalties()
        pulled = np.pad(links * np.diff(self.heights, axis=0), ((1, 1), (0, 0)))
        by_heights += np.diff(pulled, axis=0) - ridge * self.heights
        both = np.pad(links, ((1, 1), (0, 0)))
        chain = Chain(blocks + (ridge + both[1:] + both[:-1])[..., None] * np.eye(len(ridge)), links)
        pull = -chain.solve(crossed) if with_theta else crossed
        by_theta += np.tensordot(by_heights, pull) - precision @ (self.theta - self.prior.mean)
        information += precision + np.tensordot(crossed, pull, ((0, 1), (0, 1)))
        covariance = np.zeros_like(information)
        covariance[np.ix_(free, free)] = np.linalg.inv(information[np.ix_(free, free)])
        theta, heights = covariance @ by_theta, chain.solve(by_heights[..., None])[..., 0]
        gain = theta @ by_theta + np.vdot(heights, by_heights)
        return Step(theta, heights + pull @ theta, float(gain), (covariance + covariance.T) / 2, chain, pull)

    def _climb(self, steps: int) -> Step:
        with_theta = bool(self.prior.spread.any())
        for _ in range(steps):
            if (step := self.step(with_theta)).gain < _SETTLED:
                break
            start, theta, heights = self._objective(), self.theta, self.heights
            longest = max(np.abs(step.theta).max(), np.abs(step.heights).max(initial=0))
            for length in min(1, 2 / longest) / 2.0 ** np.arange(10):
                self.theta, self.heights = theta + length * step.theta, heights + length * step.heights
                self.curves = self.likelihood.curves(self.theta) if with_theta else self.curves
                if self._objective() > start + length * step.gain / 10:
                    break
            else:
                break
        return step

    def _penalties(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the precision of θ, of each height, and of each change of a height between periods."""
        rows = np.vstack([*(self._bend_rows / self._bends[:, None, None]), self._trend])
        own = np.diag(np.where(self.prior.spread > 0, self.prior.spread, np.inf) ** -2.0)
        ridge, drift = self.spreads[:, self.likelihood.family] ** -2.0
        return own + rows.T @ rows, ridge / len(self.heights), drift / self._gaps

    def _objective(self) -> float:
        (precision, ridge, links), off = self._penalties(), self.theta - self.prior.mean
        rough = np.sum(ridge * self.heights**2) + np.sum(links * np.diff(self.heights, axis=0) ** 2)
        value = self.likelihood.value(self.curves, self.heights) / self.dispersion
        return float(value - (off @ precision @ off + rough) / 2)

    def _adapt(self, step: Step, bends: bool) -> None:
        """Set each spread² to its sum of squares, over the number of values that the calls determine."""
        if bends:
            rows = self._bend_rows
            used = rows.shape[1] - np.sum(rows @ step.covariance * rows, (1, 2)) / self._bends**2
            self._bends = _spread(np.sum((rows @ self.theta) ** 2, 1), used).clip(0.001, _BENDS)
        _, ridge, links = self._penalties()
        variance, of_change = step.chain.variances()
        variance += np.sum(step.pull @ step.covariance * step.pull, 2)
        of_change += np.sum((change := np.diff(step.pull, axis=0)) @ step.covariance * change, 2)
        # The two penalties overlap. Their shares of the prior follow from the modes of the random walk.
        differences = np.diff(np.eye(len(self.heights)), axis=0) / np.sqrt(self._gaps)
        modes = np.linalg.eigvalsh(differences.T @ differences).clip(0)[:, None]
        share = np.sum(ridge / (ridge + modes * self.spreads[1, self.likelihood.family] ** -2.0), 0)
        used = share - ridge * variance.sum(0), len(modes) - share - np.sum(links * of_change, 0)
        squares = np.mean(self.heights**2, 0), np.sum(np.diff(self.heights, axis=0) ** 2 / self._gaps, 0)
        members = np.eye(self.spreads.shape[1])[self.likelihood.family]
        self.spreads = _spread(squares @ members, used @ members).clip(_DRIFTS**2, 10)
        # A change that is larger than the random walk expects is given more room, as Student's t would.
        moved, seen = (
            np.sum(links * v, 1, keepdims=True)
            for v in (np.diff(self.heights, axis=0) ** 2, 1 / links - of_change)
        )
        self._gaps = self._days * (_STEADY + moved * self._gaps / self._days) / (_STEADY + seen)
        self.spreads[0] = np.maximum(self.spreads[0], self.least_heights)
        self.dispersion = self.likelihood.dispersion(self.curves, self.heights, float(np.sum(used)))


def _spread(squares: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.sqrt(squares / np.maximum(used, 1e-6))


def prior(survey: Survey) -> Prior:
    """Return wide priors around the usual values, and fix what the settings or the array decide."""
    settings, bins = survey.settings, survey.bins
    found = Prior(*np.zeros((2, Parameters.size(bins))))
    mean, spread = (Parameters.of(vector, bins) for vector in found)
    mean.log_scale[:], spread.log_scale[:] = np.log(settings.max_range_m / 3), 3 * bins**0.5
    mean.log_steepness[:], spread.log_steepness[:] = np.log(3.5), 0.7 * bins**0.5
    spread.logits[:] = 4
    if settings.key == FLEXIBLE:
        mean.shape[:], spread.shape[:], spread.gamma[:], spread.sparseness[:] = -1, 1, 0.1, 0.5
    elif fixed := KEYS[settings.key].shape:
        mean.log_steepness[:], spread.log_steepness[:] = np.log(fixed), 0
    if settings.limiting_sensor:
        logits = 30.0 * (np.arange(1, RANKS + 1) == settings.limiting_sensor)
        mean.logits[:], spread.logits[:] = logits[1:] - logits[0], 0
    beyond = np.arange(2, RANKS + 1) > survey.layouts.sum(1).max()
    mean.logits[beyond], spread.logits[beyond] = -60, 0
    return found


def start(likelihood: Likelihood, prior: Prior) -> np.ndarray:
    """Return a first θ for an even density.

    σ starts on a straight line through the faint calls' mean range. Starting it from the loud calls' ranges,
    which Rmax cuts off, would lead to a false optimum with a density that rises away from the sensors.
    """
    survey, counts = likelihood.survey, likelihood.counts[0]
    at, calls = Parameters.of(theta := prior.mean.copy(), survey.bins), counts.by_cell.sum(1)
    faint = calls.cumsum() - calls <= FAINT_SHARE * calls.sum()
    middle = np.average(counts.kind[faint], weights=calls[faint])
    log_range = np.log(at.range_weights @ counts.view.ranges_m)
    slope = np.log(10) * survey.settings.slnr_bin_db / 18  # between cylindrical and spherical spreading
    at.log_scale[:] = np.average(log_range, weights=counts.by_cell[faint].sum(0))
    at.log_scale[:] += slope * (np.arange(survey.bins) - middle)
    return theta

"""Fitting the joint model to calls counted by layout, SLNR bin and cell.

The likelihood is that of each call's place given its SLNR bin, so loud calls show the density and faint ones
the localization function. Penalties keep log σ and log b smooth from bin to bin, and the density as even as
the calls allow. Their strengths maximise the marginal likelihood, by the Fellner-Schall update.
"""

from dataclasses import dataclass

import numpy as np

from hydrowatch.whales.distance import joint, surface
from hydrowatch.whales.distance.cells import RANKS
from hydrowatch.whales.distance.joint import FLEXIBLE, LayoutView, Parameters, Rates
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.survey import Survey

_ROUNDS, _STEPS_PER_ROUND, _LAST_STEPS = 6, 4, 40
_FAINT_SHARE, _START_DB_PER_DECADE = 0.15, 18.0
_ROUNDS_OF_BENDS = 4
"""Only in so many last rounds may log σ and log b bend, when the density has taken its shape."""
_ENOUGH_GAIN = 0.05
_FITTED_SHARE, _MAX_LAYOUTS = 0.9, 6
"""The fit uses the busiest layouts, up to this share of the calls."""
_PATCHES_PER_RMAX, _LOUD_SHARE = 7, 0.15
_NOISE_EFFECT_SPREAD = 0.02
_FALSE_SHARE = 0.001
"""At the start, each SLNR bin is taken to hold this share of all fixes as false ones."""
_DOUBT_OF_FALSE = 5.0
"""The prior expects fewer false fixes than that, by this natural logarithm."""


@dataclass
class Fit:
    theta: np.ndarray
    covariance: np.ndarray
    bumps: np.ndarray
    converged: bool


@dataclass
class _Penalty:
    """The values ``rows @ theta`` are taken to scatter by ``spread``, which is fitted within its limits."""

    rows: np.ndarray
    spread: float
    limits: tuple[float, float]


class Likelihood:
    def __init__(
        self, survey: Survey, layouts: np.ndarray, by_place: np.ndarray, key: str, bumps: np.ndarray
    ) -> None:
        self._survey, self._key, self._bumps = survey, key, surface.bump_values(bumps, survey.cells.place)
        calls = np.bincount(by_place["layout"], by_place["calls"])
        busiest = np.argsort(-calls, kind="stable")[:_MAX_LAYOUTS]
        busiest = busiest[: np.searchsorted(calls[busiest].cumsum(), _FITTED_SHARE * calls.sum()) + 1]
        self.views = [LayoutView(survey.cells, layouts[n], survey.settings.max_range_m) for n in busiest]
        self.counts = np.zeros((len(busiest), survey.bins, len(survey.cells)))
        self.noise_sums = np.zeros_like(self.counts)
        for at, (number, view) in enumerate(zip(busiest, self.views, strict=True)):
            rows = by_place[(by_place["layout"] == number) & (view.area_km2[by_place["cell"]] > 0)]
            self.counts[at, rows["kind"], rows["cell"]] = rows["calls"]
            self.noise_sums[at, rows["kind"], rows["cell"]] = rows["noise_sum"]

    def rates(self, theta: np.ndarray) -> list[Rates]:
        at = Parameters.of(theta, self._survey.bins)
        log_density = self._bumps @ at.heights
        return [view.rates(self._key, at, np.exp(log_density)) for view in self.views]

    def expected(self, rates: list[Rates]) -> np.ndarray:
        """Return how the model would spread each bin's calls over the cells, in the shape of ``counts``."""
        reported = np.array([own.reported for own in rates])
        return reported * (self.counts.sum(2, keepdims=True) / reported.sum(2, keepdims=True))

    def value(self, rates: list[Rates]) -> float:
        seen = self.counts > 0
        return float(self.counts[seen] @ np.log(self.expected(rates)[seen]))

    def derivatives(self, rates: list[Rates]) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Fisher information."""
        columns, bumps = joint.score_columns(self._survey.bins), self._bumps
        first_bump = columns.max() + 1
        size = first_bump + bumps.shape[1]
        gradient, information = np.zeros(size), np.zeros((size, size))
        crossed, by_cell = np.zeros((first_bump, len(bumps))), np.zeros(len(bumps))
        for own, counts, expected in zip(rates, self.counts, self.expected(rates), strict=True):
            genuine, excess = own.true / own.reported, counts - expected
            np.add.at(gradient, columns, (own.scores @ excess[..., None])[..., 0])
            gradient[first_bump:] += (excess * genuine).sum(0) @ bumps
            weighted = own.scores * expected[:, None]
            np.add.at(information, (columns[:, :, None], columns[:, None]), weighted @ own.scores.mT)
            weighted *= genuine[:, None]
            crossed[columns[:, : joint.PER_BIN]] += weighted[:, : joint.PER_BIN]
            crossed[-joint.SHARED :] += weighted[:, joint.PER_BIN :].sum(0)
            by_cell += (expected * genuine**2).sum(0)
            means = joint.total_gradient(own, bumps)
            information -= (means.T * counts.sum(1)) @ means
        crossed = crossed @ bumps
        information[:first_bump, first_bump:] += crossed
        information[first_bump:, :first_bump] += crossed.T
        information[first_bump:, first_bump:] += (bumps.T * by_cell) @ bumps
        return gradient, information

    def noise_effect(
        self, rates: list[Rates], variance_db2: np.ndarray, dispersion: float
    ) -> tuple[float, float]:
        """Return the change of log σ per decibel of noise within an SLNR bin, and its standard error.

        Levels are measured with error. A call that seems faint in quiet is more often a louder one in truth
        than one that seems so in a storm, and so it carries further. This is one step of Fisher scoring,
        given the variance of the noise among each bin's calls.
        """
        gradient, information = 0.0, dispersion / _NOISE_EFFECT_SPREAD**2
        for own, counts, noise_sums in zip(rates, self.counts, self.noise_sums, strict=True):
            share = own.reported / own.reported.sum(1, keepdims=True)
            score, calls = own.scores[:, 0] - (own.scores[:, 0] * share).sum(1, keepdims=True), counts.sum(1)
            mean_db = noise_sums.sum(1) / np.maximum(calls, 1)
            gradient += np.sum(score * (noise_sums - counts * mean_db[:, None]))
            information += (score**2 * share).sum(1) @ (calls * variance_db2)
        return float(gradient / information), float(np.sqrt(dispersion / information))

    def dispersion(self, rates: list[Rates], fitted_bumps: float) -> float:
        """Return how many times more the calls in patches of sea scatter than independent ones would.

        Bouts raise it. The likelihood is divided by it, so that a bout is not taken for a rich patch.
        """
        cells = self._survey.cells
        patch = np.unique_inverse(
            np.round(cells.place * _PATCHES_PER_RMAX / cells.edges_m[-1])
        ).inverse_indices
        seen, due = (np.bincount(patch, calls.sum((0, 1))) for calls in (self.counts, self.expected(rates)))
        seen, due = seen[due > 1], due[due > 1]
        return max(
            1.0, float(np.sum((seen - due) ** 2 / due)) / max(len(due) - fitted_bumps, len(due) / 2, 1)
        )


def fit_joint(survey: Survey, layouts: np.ndarray, by_place: np.ndarray) -> tuple[Fit, Likelihood, float]:
    """Return the fit, the likelihood that it maximises, and the calls' dispersion."""
    key = survey.settings.key
    families = surface.bump_families(survey.cells, _loud_calls(survey, by_place)) if key == FLEXIBLE else []
    bumps = np.vstack([np.zeros((0, surface.FIELDS)), *families])
    likelihood = Likelihood(survey, layouts, by_place, key, bumps)
    mean, spread, penalties = _prior(survey, [len(family) for family in families])
    free = spread > 0
    theta = _start(survey, likelihood, mean, free)
    if key == FLEXIBLE:
        calls, true = likelihood.counts[0].sum(1), likelihood.rates(theta)[0].true.sum(1)
        log_false = np.log(true * np.minimum(_FALSE_SHARE * calls.sum() / np.maximum(calls, 1), 0.5))
        Parameters.of(theta, survey.bins).log_false[:] = log_false
        Parameters.of(mean, survey.bins).log_false[:] = log_false - _DOUBT_OF_FALSE
    rates, dispersion, gain = likelihood.rates(theta), 1.0, np.inf
    for remaining in range(_ROUNDS, -1, -1):
        precision = np.diag(1 / np.where(free, spread, np.inf) ** 2)
        precision += sum(penalty.rows.T @ penalty.rows / penalty.spread**2 for penalty in penalties)

        def penalised(
            at: np.ndarray,
            rates: list[Rates],
            precision: np.ndarray = precision,
            dispersion: float = dispersion,
        ) -> float:
            return likelihood.value(rates) / dispersion - (at - mean) @ precision @ (at - mean) / 2

        covariance = np.zeros_like(precision)
        for _ in range(_STEPS_PER_ROUND if remaining else _LAST_STEPS):
            gradient, information = likelihood.derivatives(rates)
            gradient = gradient / dispersion - precision @ (theta - mean)
            covariance[np.ix_(free, free)] = np.linalg.inv(
                (information / dispersion + precision)[np.ix_(free, free)]
            )
            step = covariance @ gradient
            if (gain := step @ gradient) < _ENOUGH_GAIN:
                break
            value = penalised(theta, rates)
            for length in min(1, 2 / np.abs(step).max()) * 0.4 ** np.arange(8):
                trial = likelihood.rates(moved := theta + length * step)
                if penalised(moved, trial) > value + 0.1 * length * gain:
                    theta, rates = moved, trial
                    break
            else:
                break
        if remaining:
            for penalty in penalties[:2] if remaining <= _ROUNDS_OF_BENDS else []:
                _adapt(penalty, theta - mean, covariance)
            used = sum(_adapt(penalty, theta - mean, covariance) for penalty in penalties[2:-1])
            dispersion = likelihood.dispersion(rates, used)
    return Fit(theta, (covariance + covariance.T) / 2, bumps, gain < 5), likelihood, dispersion


def _loud_calls(survey: Survey, by_place: np.ndarray) -> np.ndarray:
    """Count by cell the loudest calls, whose places depend least on the array's hearing."""
    least = np.quantile(by_place["kind"], 1 - _LOUD_SHARE, weights=by_place["calls"], method="inverted_cdf")
    return np.bincount(by_place["cell"], by_place["calls"] * (by_place["kind"] >= least), len(survey.cells))


def _adapt(penalty: _Penalty, theta: np.ndarray, covariance: np.ndarray) -> float:
    """Update a penalty's spread, and return how many of its values the calls determine."""
    rows = penalty.rows
    used = max(len(rows) - np.sum(rows @ covariance * rows) / penalty.spread**2, 1e-6)
    penalty.spread = float(np.clip(np.sqrt(np.sum((rows @ theta) ** 2) / used), *penalty.limits))
    return float(used)


def _prior(survey: Survey, bumps: list[int]) -> tuple[np.ndarray, np.ndarray, list[_Penalty]]:
    """Return each parameter's prior mean and spread, and the penalties. A spread of 0 fixes a parameter."""
    settings, bins, width = survey.settings, survey.bins, survey.settings.slnr_bin_db / 2
    size = joint.PER_BIN * bins + joint.SHARED + sum(bumps)
    vectors = np.zeros((2, size))
    mean, spread = (Parameters.of(vector, bins) for vector in vectors)
    mean.log_scale[:], spread.log_scale[:] = np.log(settings.max_range_m / 3), 3 * bins**0.5
    mean.log_steepness[:], spread.log_steepness[:] = np.log(3.5), 0.7 * bins**0.5
    mean.log_false[:], spread.logits[:], spread.heights[:] = -20, 4, np.inf
    if settings.key == FLEXIBLE:
        spread.log_false[:] = 2
        mean.shape[:], spread.shape[:] = (-1.5, -0.7), (1.5, 1.0)
    elif fixed := KEYS[settings.key].shape:
        mean.log_steepness[:], spread.log_steepness[:] = np.log(fixed), 0
    if settings.limiting_sensor:
        mean.logits[:], spread.logits[:] = rank_logits(settings.limiting_sensor), 0
    beyond = np.arange(2, RANKS + 1) > survey.layouts.sum(1).max()
    mean.logits[beyond], spread.logits[beyond] = -60, 0
    rows = Parameters.of(np.eye(size), bins)
    # Only the product of density and g shows in the loudest calls. That σ keeps growing tells them apart.
    penalties = [
        _Penalty(np.diff(part, 2, axis=0) / width**1.5, 0.002, (0.001, most))
        for part, most in ((rows.log_scale, 0.012), (rows.log_steepness, 0.02))
    ]
    penalties += [
        _Penalty(own, 0.1, (0.005, 3)) for own in np.split(rows.heights, np.cumsum(bumps, dtype=int))[:-1]
    ]
    trend = (rows.log_steepness[-1:] - rows.log_steepness[:1]) / (bins * width)
    penalties.append(_Penalty(trend, 0.04, (0.04, 0.04)))
    return vectors[0], vectors[1], penalties


def rank_logits(rank: int, margin: float = 30.0) -> np.ndarray:
    """Return the logits that put the weight on the range to one sensor, where 1 is the nearest."""
    logits = margin * (np.arange(RANKS) == rank - 1)
    return logits[1:] - logits[0]


def _start(survey: Survey, likelihood: Likelihood, mean: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Start from an even density, and from the sensor whose range explains most.

    σ starts on a straight line through the faint calls' mean range. Starting it from the loud calls' ranges,
    which Rmax cuts off, would lead to a false optimum with a density that rises away from the sensors.
    """
    starts, counts = [], likelihood.counts[0]
    calls, bins = counts.sum(1), np.arange(survey.bins)
    faint = calls.cumsum() - calls <= _FAINT_SHARE * calls.sum()
    middle = np.average(bins[faint], weights=calls[faint])
    slope = np.log(10) * survey.settings.slnr_bin_db / _START_DB_PER_DECADE
    for rank in range(1, RANKS + 1):
        at = Parameters.of(theta := mean.copy(), survey.bins)
        np.copyto(at.logits, rank_logits(rank, 3), where=Parameters.of(free, survey.bins).logits)
        log_range = np.log(at.range_weights @ likelihood.views[0].ranges_m)
        mean_log = np.average(log_range, weights=counts[faint].sum(0))
        at.log_scale[:] = mean_log + 0.3 + slope * (bins - middle)
        starts.append(theta)
    return max(starts, key=lambda theta: likelihood.value(likelihood.rates(theta)))

"""The localization function of every SLNR bin, and from it Pa.

Each bin has its own σ and b. They are fitted together, under a penalty on bends of log σ and on steps
of log b from bin to bin. A bin with many calls follows its own, and a thin one follows its neighbours.
The strength of the penalty and the form of the function are chosen by marginal likelihood.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from hydrowatch.distance.goodness import Goodness, goodness_of_fit
from hydrowatch.distance.keys import KEYS, Key
from hydrowatch.distance.survey import Measured, Survey

_ROUGHNESS = (0.01, 0.03, 0.1)
"""Candidates for the usual second difference of log σ between 2 dB bins."""
_CLEAR_EVIDENCE = 3.0
"""The log Bayes factor by which another form must beat the hazard rate."""
_MAX_CV = 0.3
_MAX_STEPS = 100


class Model(Struct, frozen=True):
    key: str
    slnr_edges_db: list[float]
    max_range_m: float
    theta: list[float]
    """log σ (in metres) of each bin, then log b of each bin unless the key fixes it."""
    covariance: list[list[float]]
    calls: list[int]
    """How many each bin was fitted to."""
    poor: list[bool]
    """Whether a bin's ranges depart from its function, both surely and by enough to matter."""

    def parameters(self) -> np.ndarray:
        """``theta`` with the shape (1 or 2, bins)."""
        return np.reshape(self.theta, (-1, len(self.calls)))

    def g(self, range_m: np.ndarray) -> np.ndarray:
        """The chance of localization: (bins, ranges)."""
        return np.exp(KEYS[self.key].log_g(range_m, self.parameters()[..., None])[0])

    def pa(self, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
        """Pa, (layouts, bins), and the gradient of log Pa by ``theta``, (layouts, bins, len(theta))."""
        cells, slopes = _integrals(KEYS[self.key], self.parameters(), survey)
        total = cells.sum(-1)
        gradient = np.einsum("pgk,kl->gkpl", slopes.sum(-1) / total, np.eye(len(self.calls)))
        return total / survey.area_m2[:, None], gradient.reshape(*total.shape, -1)

    def pa_of(self, survey: Survey, calls: Measured) -> np.ndarray:
        """Each call's Pa. NaN for a call in no SLNR bin."""
        return np.where(calls.kind >= 0, self.pa(survey)[0][calls.layout, np.maximum(calls.kind, 0)], np.nan)

    def expected(self, survey: Survey, counts: np.ndarray) -> np.ndarray:
        """How the model would spread the counted calls over range: (bins, range bins)."""
        return _expected(KEYS[self.key], self.parameters(), survey, counts)

    def goodness(self, survey: Survey, counts: np.ndarray) -> list[Goodness]:
        return _goodness(KEYS[self.key], self.parameters(), survey, counts)


class NoFitError(Exception):
    """The calls give no model that can be trusted. The text says why."""


def fit_model(survey: Survey, counts: np.ndarray) -> Model:
    """Fit to ``survey.count(...)``. The result depends on nothing else, so not on the order of calls."""
    settings, in_bin = survey.settings, counts.sum(-1)
    if in_bin.sum() < settings.min_calls:
        raise NoFitError(f"fewer than {settings.min_calls} calls to fit to")
    if np.count_nonzero(counts.sum((0, 1))) < 4:
        raise NoFitError("the fit is not identified: the calls lie in fewer than 4 range bins")
    fits = {}
    for name in KEYS if settings.key == "best" else [settings.key]:
        if found := _smooth_fits(KEYS[name], survey, counts):
            fits[name] = max(found, key=lambda fit: fit.evidence)
    if not fits:
        raise NoFitError("the fit did not converge")
    name = max(fits, key=lambda name: fits[name].evidence + _CLEAR_EVIDENCE * (name == "hazard-rate"))
    theta, covariance = fits[name].theta, fits[name].covariance
    tests = _goodness(KEYS[name], theta, survey, counts)
    model = Model(
        key=name,
        slnr_edges_db=survey.slnr_edges.tolist(),
        max_range_m=settings.max_range_m,
        theta=theta.ravel().tolist(),
        covariance=covariance.tolist(),
        calls=in_bin.sum(0).tolist(),
        poor=[test.p_value < 1e-4 and test.largest_gap > 0.03 for test in tests],
    )
    pa, gradient = model.pa(survey)
    overall = np.einsum("gk,gkp->p", in_bin / pa, gradient) / (in_bin / pa).sum()
    if not (cv := np.sqrt(overall @ covariance @ overall)) <= _MAX_CV:
        raise NoFitError(f"the fit is not identified: it leaves the density uncertain by {cv:.0%}")
    return model


@dataclass
class _Fit:
    theta: np.ndarray
    covariance: np.ndarray
    evidence: float
    """The log marginal likelihood, by Laplace's approximation."""


def _integrals(key: Key, theta: np.ndarray, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """∫ g L dr, (layouts, bins, range bins), and its gradient by each bin's own parameters."""
    log_g, slopes = key.log_g(survey.nodes[:, :, None], theta[:, None, None, :])
    g = np.exp(np.maximum(log_g, -100))
    weights = survey.weights.transpose(1, 0, 2)
    # The floor keeps one wildly misplaced call from ruling a fit.
    cells = weights @ (g + 1e-9)
    return cells.transpose(1, 2, 0), (weights @ (g * slopes)).transpose(0, 2, 3, 1)


def _expected(key: Key, theta: np.ndarray, survey: Survey, counts: np.ndarray) -> np.ndarray:
    cells, _ = _integrals(key, theta, survey)
    return (cells * (counts.sum(-1) / cells.sum(-1))[..., None]).sum(0)


def _goodness(key: Key, theta: np.ndarray, survey: Survey, counts: np.ndarray) -> list[Goodness]:
    pairs = zip(counts.sum(0), _expected(key, theta, survey, counts), strict=True)
    return [goodness_of_fit(observed, expected, key.size) for observed, expected in pairs]


def _likelihood(
    key: Key, theta: np.ndarray, survey: Survey, counts: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood of the ranges, its gradient, and the Fisher information."""
    cells, slopes = _integrals(key, theta, survey)
    total = cells.sum(-1, keepdims=True)
    share = cells / total
    scores = slopes / cells - slopes.sum(-1, keepdims=True) / total
    blocks = np.einsum("pgkj,qgkj->pqk", scores * (share * counts.sum(-1, keepdims=True)), scores)
    information = np.einsum("pqk,kl->pkql", blocks, np.eye(theta.shape[1])).reshape(theta.size, -1)
    return float(np.sum(counts * np.log(share))), (scores * counts).sum((1, 3)).ravel(), information


def _prior(key: Key, survey: Survey, roughness: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and precision of ``theta``. All but the smoothing is vague, and only keeps it finite."""
    bins, width = survey.shape[1], survey.settings.slnr_bin_db / 2
    level = np.full((1, bins), 1 / bins)
    step, bend = (np.diff(np.eye(bins), order, axis=0) for order in (1, 2))
    scale = np.vstack([level / 3, step / width, bend / (roughness * width**1.5)])
    shape = np.vstack([level, step / (3 * roughness * width**0.5)])
    precision = np.zeros((2, bins, 2, bins))
    precision[0, :, 0], precision[1, :, 1] = scale.T @ scale, shape.T @ shape
    mean = np.repeat(np.log([survey.settings.max_range_m / 3, 4])[: key.size], bins)
    return mean, precision[: key.size, :, : key.size].reshape(len(mean), -1)


def _smooth_fits(key: Key, survey: Survey, counts: np.ndarray) -> list[_Fit]:
    """The fits that converge, from the smoothest on. The first starts with σ near each bin's mean range."""
    by_range, bins = counts.sum(0), np.arange(survey.shape[1])
    seen = by_range.sum(1) > 0
    mean_log = by_range[seen] @ np.log(survey.nodes.mean(1)) / by_range[seen].sum(1)
    theta = np.array([np.interp(bins, bins[seen], mean_log), np.full(len(bins), np.log(2.5))])[: key.size]
    fits = []
    for roughness in _ROUGHNESS:
        if fit := _maximise(key, theta, survey, counts, *_prior(key, survey, roughness)):
            fits.append(fit)
            theta = fit.theta
    return fits


def _maximise(
    key: Key, theta: np.ndarray, survey: Survey, counts: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> _Fit | None:
    """Fisher scoring, with steps shortened until they gain."""

    def penalised(at: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, information = _likelihood(key, at, survey, counts)
        pull = precision @ (at.ravel() - mean)
        return value - pull @ (at.ravel() - mean) / 2, gradient - pull, information + precision

    value, gradient, curvature = penalised(theta)
    for _ in range(_MAX_STEPS):
        step = np.linalg.solve(curvature, gradient)
        if (gain := step @ gradient) < 1e-3:
            volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]
            return _Fit(theta, np.linalg.inv(curvature), value + volume / 2)
        for length in min(1, 1 / np.abs(step).max()) * 0.5 ** np.arange(20):
            trial = theta + length * step.reshape(theta.shape)
            if (outcome := penalised(trial))[0] > value + 0.2 * length * gain:
                theta, (value, gradient, curvature) = trial, outcome
                break
        else:
            return None
    return None

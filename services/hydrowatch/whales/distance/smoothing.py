"""Fitting the localization functions of all SLNR bins together.

Each bin has its own σ and b, under a penalty on bends of log σ and log b from bin to bin. A bin with
many calls follows its own, and a thin one follows its neighbours. Marginal likelihood sets the penalty.
"""

from dataclasses import dataclass

import numpy as np

from hydrowatch.whales.distance.keys import Key
from hydrowatch.whales.distance.rings import Rings

_ROUGHNESS = (0.01, 0.03, 0.1)
"""Candidates for the usual second difference of log σ and log b between 2 dB bins."""
_MAX_STEPS = 100


@dataclass
class SmoothFit:
    theta: np.ndarray
    """log σ and, if the key has it, log b: (1 or 2, bins)."""
    covariance: np.ndarray
    evidence: float
    """The log marginal likelihood of the calls' places, by Laplace's approximation."""


def smooth_fit(key: Key, rings: Rings, counts: np.ndarray, bin_db: float) -> SmoothFit | None:
    """Fit to counts by layout, SLNR bin and ring. None if no fit converges."""
    by_ring, bins = counts.sum(0), np.arange(counts.shape[1])
    seen = by_ring.sum(1) > 0
    mean_log = by_ring[seen] @ np.log(rings.nodes.mean(1)) / by_ring[seen].sum(1)
    theta = np.array([np.interp(bins, bins[seen], mean_log), np.full(len(bins), np.log(2.5))])[: key.size]
    mean = np.repeat(np.log([rings.edges[-1] / 3, 4])[: key.size], len(bins))
    best = None
    for roughness in _ROUGHNESS:
        precision = _precision(key, len(bins), bin_db / 2, roughness)
        if fit := _maximise(key, theta, rings, counts, mean, precision):
            if best and fit.evidence < best.evidence:
                break
            best, theta = fit, fit.theta
    return best


def integrals(key: Key, theta: np.ndarray, rings: Rings) -> tuple[np.ndarray, np.ndarray]:
    """∫ g L dr, (layouts, bins, rings), and its gradient by each bin's own parameters."""
    log_g, slopes = key.log_g(rings.nodes[:, :, None], theta[:, None, None, :])
    g = np.exp(np.maximum(log_g, -100))
    weights = rings.weights.transpose(1, 0, 2)
    # The floor keeps one wildly misplaced call from ruling a fit.
    cells = weights @ (g + 1e-9)
    return cells.transpose(1, 2, 0), (weights @ (g * slopes)).transpose(0, 2, 3, 1)


def _likelihood(
    key: Key, theta: np.ndarray, rings: Rings, counts: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood, its gradient, and the Fisher information.

    It is per unit area, so that fits to different rings can be compared.
    """
    cells, slopes = integrals(key, theta, rings)
    total = cells.sum(-1, keepdims=True)
    share = cells / total
    scores = slopes / cells - slopes.sum(-1, keepdims=True) / total
    blocks = np.einsum("pgkj,qgkj->pqk", scores * (share * counts.sum(-1, keepdims=True)), scores)
    information = np.einsum("pqk,kl->pkql", blocks, np.eye(theta.shape[1])).reshape(theta.size, -1)
    value = np.sum(counts * np.log(share / rings.weights.sum(-1)[:, None]))
    return float(value), (scores * counts).sum((1, 3)).ravel(), information


def _precision(key: Key, bins: int, width: float, roughness: float) -> np.ndarray:
    """Return the precision matrix of the prior on ``theta``. Its terms for level and slope are vague."""
    level = np.full((1, bins), 1 / bins)
    step, bend = (
        np.diff(np.eye(bins), 1, axis=0) / width,
        np.diff(np.eye(bins), 2, axis=0) / (roughness * width**1.5),
    )
    scale, shape = np.vstack([level / 3, step, bend]), np.vstack([level, step / 0.25, bend])
    precision = np.zeros((2, bins, 2, bins))
    precision[0, :, 0], precision[1, :, 1] = scale.T @ scale, shape.T @ shape
    return precision[: key.size, :, : key.size].reshape(key.size * bins, -1)


def _maximise(
    key: Key, theta: np.ndarray, rings: Rings, counts: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> SmoothFit | None:
    """Fisher scoring, with steps shortened until they gain."""

    def penalised(at: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, information = _likelihood(key, at, rings, counts)
        pull = precision @ (at.ravel() - mean)
        return value - pull @ (at.ravel() - mean) / 2, gradient - pull, information + precision

    value, gradient, curvature = penalised(theta)
    for _ in range(_MAX_STEPS):
        step = np.linalg.solve(curvature, gradient)
        if (gain := step @ gradient) < 1e-3:
            volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]
            return SmoothFit(theta, np.linalg.inv(curvature), value + volume / 2)
        for length in min(1, 1 / np.abs(step).max()) * 0.5 ** np.arange(20):
            trial = theta + length * step.reshape(theta.shape)
            if (outcome := penalised(trial))[0] > value + 0.2 * length * gain:
                theta, (value, gradient, curvature) = trial, outcome
                break
        else:
            return None
    return None

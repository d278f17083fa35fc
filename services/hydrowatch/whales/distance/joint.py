"""The joint model of where calls are made, and of which ones are localized.

Calls of SLNR bin k are reported in a cell at a rate in proportion to

    area × (D(x) g_k(r) + ε_k q(x))

D is the relative density: the exponential of a sum of Gaussian bumps. g_k is the localization function of
the bin, with its own scale σ and steepness b. Its range r is a weighted mean of the ranges to the four
nearest working sensors, as a position needs several. ε_k q(x) is a thin, broad scatter of false fixes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from hydrowatch.whales.distance.cells import RANKS, Cells
from hydrowatch.whales.distance.keys import KEYS

FLEXIBLE = "best"
PER_BIN, SHARED = 3, 2 + RANKS - 1
"""Each bin has log σ, log b and log ε. All share two shapes and the logits of the ranges' weights."""
_SCATTER_CORE = 0.005
"""False fixes are spread evenly in the logarithm of range, down to this share of Rmax."""


class Parameters(NamedTuple):
    """These are views of the parts of a parameter vector."""

    log_scale: np.ndarray
    log_steepness: np.ndarray
    log_false: np.ndarray
    shape: np.ndarray
    logits: np.ndarray
    heights: np.ndarray

    @classmethod
    def of(cls, theta: np.ndarray, bins: int) -> "Parameters":
        return cls(*np.split(theta, np.cumsum([bins, bins, bins, 2, RANKS - 1])))

    @property
    def range_weights(self) -> np.ndarray:
        return softmax(np.r_[0, self.logits])


def localization(key: str, at: Parameters, range_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return g, s = b log(r/σ), and the derivatives of log g by s and the two shapes. All are (bins, ranges).

    The flexible curve has logit g = ((1 + e⁻ˢ)^β − 1)/β − ((1 + eˢ)^α − 1)/α. It is near the hazard rate for
    α = 0 and β = 1, near the half-normal for the reverse, and between them near a threshold with fading.
    """
    s = np.exp(at.log_steepness)[:, None] * (np.log(range_m) - at.log_scale[:, None])
    x = np.exp(np.clip(s, -20, 20, out=s))
    if key != FLEXIBLE:
        log_g, slope = KEYS[key].curve(x)
        return np.exp(np.maximum(log_g, -200)), s, np.stack([slope, 0 * s, 0 * s])
    (alpha, beta), far = np.exp(at.shape), np.log1p(x)
    near, outside = far - s, x / (1 + x)
    tail, shoulder = np.exp(np.minimum(alpha * far, 20)), np.exp(np.minimum(beta * near, 20))
    loss, gain = (tail - 1) / alpha, (shoulder - 1) / beta
    g = expit(np.maximum(gain - loss, -200))
    by_s = shoulder * (outside - 1) - tail * outside
    return g, s, (1 - g) * np.stack([by_s, loss - far * tail, near * shoulder - gain])


class Rates(NamedTuple):
    """The model's rates under one layout of sensors."""

    true: np.ndarray
    """area × D × g: (bins, cells)."""
    reported: np.ndarray
    """The same with the false fixes added."""
    scores: np.ndarray
    """The derivatives of log ``reported`` by a bin's own parameters and the shared ones: (bins, 8, cells)."""


class LayoutView:
    """The cells as one layout of working sensors sees them, out to a limit of range."""

    def __init__(self, cells: Cells, layout: np.ndarray, limit_m: float) -> None:
        self.ranges_m = cells.ranges_m(layout)
        self.area_km2 = cells.area_within(self.ranges_m[0], limit_m)
        self._scatter = self.area_km2 / (_SCATTER_CORE**2 + (self.ranges_m[0] / cells.edges_m[-1]) ** 2)
        self._scatter /= self._scatter.sum()

    def rates(self, key: str, at: Parameters, density: np.ndarray) -> Rates:
        weights = at.range_weights
        range_m = weights @ self.ranges_m
        g, s, slopes = localization(key, at, range_m)
        true = g * (density * self.area_km2)
        reported = true + np.exp(at.log_false)[:, None] * self._scatter + 1e-100
        genuine = true / reported
        slopes *= genuine
        by_log_range = slopes[0] * np.exp(at.log_steepness)[:, None]
        scores = np.empty((len(g), PER_BIN + SHARED, len(range_m)))
        scores[:, 0], scores[:, 1], scores[:, 2] = -by_log_range, slopes[0] * s, 1 - genuine
        scores[:, 3], scores[:, 4] = slopes[1:]
        np.multiply(
            by_log_range[:, None], weights[1:, None] * (self.ranges_m[1:] / range_m - 1), scores[:, 5:]
        )
        return Rates(true, reported, scores)


def score_columns(bins: int) -> np.ndarray:
    """Return where in the parameter vector each of a bin's ``scores`` belongs: (bins, 8)."""
    own = np.arange(bins)[:, None] + bins * np.arange(PER_BIN)
    return np.hstack([own, np.broadcast_to(PER_BIN * bins + np.arange(SHARED), (bins, SHARED))])


def total_gradient(rates: Rates, bumps: np.ndarray) -> np.ndarray:
    """Return the gradient of the log of each bin's total rate: (bins, parameters)."""
    bins, total = len(rates.true), rates.reported.sum(1, keepdims=True)
    gradient = np.zeros((bins, PER_BIN * bins + SHARED))
    np.put_along_axis(gradient, score_columns(bins), (rates.scores @ rates.reported[..., None])[..., 0], 1)
    return np.hstack([gradient, rates.true @ bumps]) / total

"""The joint model of where calls are made, and of which ones are localized.

On day t, calls of SLNR bin k are localized in a cell at a rate in proportion to area × D(x, t) × g_k(r).

D is the relative density, which ``surface`` describes. g_k is the localization function of the bin, with its
own scale σ and steepness b. Its range r is a weighted mean of the ranges to the four nearest working
sensors, as a position needs several.

Measured levels have errors, such as the fading that let a call be heard. In loud hours a given SLNR is more
often such an error than in quiet ones, so the call carries less far. A call therefore follows the curve of
SLNR + gamma × (the hour's noise − the mean noise), where −gamma is the errors' share of SLNR's variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from hydrowatch.whales.distance.cells import RANKS, SeaCells
from hydrowatch.whales.distance.keys import KEYS

FLEXIBLE = "best"


class Parameters(NamedTuple):
    """Views of the parts of a parameter vector θ. The first two have a value for each SLNR bin."""

    log_scale: np.ndarray
    log_steepness: np.ndarray
    shape: np.ndarray
    """log α and log β of the flexible curve."""
    logits: np.ndarray
    """The weights of the ranges to the second and further sensors, against that of the nearest."""
    sparseness: np.ndarray
    """This is divided by the number of working sensors and added to log σ, since fewer sensors have fewer
    chances to hear a call."""
    gamma: np.ndarray

    @staticmethod
    def size(bins: int) -> int:
        return 2 * bins + 3 + RANKS

    @classmethod
    def of(cls, theta: np.ndarray, bins: int) -> "Parameters":
        return cls(*np.split(theta, np.cumsum([bins, bins, 2, RANKS - 1, 1])))

    @property
    def range_weights(self) -> np.ndarray:
        return softmax(np.r_[0, self.logits])


def localization(
    key: str, at: Parameters, range_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return g, s = b log(r/σ), and the derivatives of log g by s and the two shapes. Each has a row per σ.

    The flexible curve has logit g = ((1 + e⁻ˢ)^β − 1)/β − ((1 + eˢ)^α − 1)/α. It is near the hazard rate for
    α = 0 and β = 1, near the half-normal for the reverse, and between them near a threshold with fading.
    """
    s = np.exp(at.log_steepness)[:, None] * (np.log(range_m) - at.log_scale[:, None])
    x = np.exp(np.clip(s, -20, 20, out=s))
    if key != FLEXIBLE:
        log_g, slope = KEYS[key].curve(x)
        return np.exp(np.maximum(log_g, -200)), s, [slope, 0 * s, 0 * s]
    (alpha, beta), far = np.exp(at.shape), np.log1p(x)
    near, outside = far - s, x / (1 + x)
    tail, shoulder = np.exp(np.minimum(alpha * far, 20)), np.exp(np.minimum(beta * near, 20))
    loss, gain = (tail - 1) / alpha, (shoulder - 1) / beta
    g = expit(np.maximum(gain - loss, -200))
    by_s = shoulder * (outside - 1) - tail * outside
    return g, s, [(1 - g) * by for by in (by_s, loss - far * tail, near * shoulder - gain)]


class Rates(NamedTuple):
    """The model's rates at a density of 1, for groups of calls under one layout of sensors."""

    area_km2: np.ndarray
    """area × g: (groups, cells)."""
    scores: np.ndarray
    """The derivatives of its log by the 7 parameters of a group's curve: (groups, 7, cells)."""
    jacobian: np.ndarray
    """The derivatives of those parameters by θ: (groups, 7, θ)."""


class LayoutView:
    """The cells as one layout of working sensors sees them, out to a limit of range."""

    def __init__(self, cells: SeaCells, layout: np.ndarray, limit_m: float) -> None:
        self.ranges_m, self._sensors = cells.ranges_m(layout), layout.sum()
        self.area_km2 = cells.area_within(layout, limit_m)

    def rates(self, key: str, at: Parameters, kind: np.ndarray, louder: np.ndarray) -> Rates:
        """Each group has an SLNR bin, and a noise that is ``louder`` than the mean by so many bin widths."""
        bins, weights = len(at.log_scale), at.range_weights
        position = np.clip(kind + at.gamma * louder, 0, bins - 1)
        between = np.maximum(1 - np.abs(position[:, None] - np.arange(bins)), 0)
        log_scale = between @ at.log_scale + at.sparseness / self._sensors
        own = at._replace(log_scale=log_scale, log_steepness=between @ at.log_steepness)
        range_m = weights @ self.ranges_m
        g, s, (by_s, *by_shape) = localization(key, own, range_m)
        by_log_range = by_s * np.exp(own.log_steepness)[:, None]
        by_logits = [by_log_range * row for row in weights[1:, None] * (self.ranges_m[1:] / range_m - 1)]
        scores = np.stack([-by_log_range, by_s * s, *by_shape, *by_logits], 1)

        unit, by_theta = Parameters.of(np.eye(Parameters.size(bins)), bins), []
        for rows, values in ((unit.log_scale, at.log_scale), (unit.log_steepness, at.log_steepness)):
            by_gamma = between @ np.gradient(values) * louder if bins > 1 else 0 * louder
            by_theta.append(between @ rows + np.outer(by_gamma, unit.gamma))
        by_theta[0] += unit.sparseness / self._sensors
        jacobian = np.stack(np.broadcast_arrays(*by_theta, *unit.shape, *unit.logits), 1)
        return Rates(g * self.area_km2 + 1e-100, scores, jacobian)

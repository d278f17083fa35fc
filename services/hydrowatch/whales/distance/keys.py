"""The forms of the localization function g(r). Each is a curve in s = b log(r/σ) that falls from 1 to 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr


@dataclass(frozen=True)
class Key:
    curve: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """This function takes (r/σ)^b, and returns log g and its derivative by s."""
    shape: float | None = None
    """The value of b, where the form fixes it."""

    @property
    def size(self) -> int:
        return 1 if self.shape else 2

    def log_g(self, r: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log g(r), and its gradient by ``theta``: log σ and, unless it is fixed, log b, along axis 0."""
        b = self.shape or np.exp(theta[1])
        s = np.clip(b * (np.log(np.maximum(r, 1e-300)) - theta[0]), -300, 300)
        value, slope = self.curve(np.exp(s))
        return value, np.stack([-b * slope, s * slope][: self.size])


def _hazard_rate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g = 1 − exp(−(r/σ)^−b)"""
    hazard = np.minimum(1 / x, 100)
    g = -np.expm1(-hazard)
    return np.log(g), -hazard * np.exp(-hazard) / g


def _log_normal(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g = Φ(−b log(r/σ)): a threshold on SNR, with fading that is normal in decibels."""
    s = np.log(x)
    log_g = log_ndtr(-s)
    return log_g, -np.exp(-(s**2) / 2 - log_g) / np.sqrt(2 * np.pi)


KEYS = {
    "hazard-rate": Key(_hazard_rate),
    "half-normal": Key(lambda x: (-x / 2, -x / 2), shape=2),  # g = exp(−r²/2σ²)
    "exponential-power": Key(lambda x: (-x, -x)),  # g = exp(−(r/σ)^b)
    "log-normal": Key(_log_normal),
    "burr": Key(lambda x: (-3 * np.log1p(x / 3), -x / (1 + x / 3))),  # g = (1 + (r/σ)^b / 3)^−3
    "log-logistic": Key(lambda x: (-np.log1p(x), -x / (1 + x))),  # g = 1 / (1 + (r/σ)^b)
}

"""Goodness of fit of ranges counted in bins."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

_LEAST_EXPECTED = 5


class Goodness(NamedTuple):
    chi_square: float
    degrees: float
    p_value: float
    """This is NaN where there are too few calls for a test."""
    largest_gap: float
    """This is the greatest difference between the observed and the fitted distribution function."""


def goodness_of_fit(observed: np.ndarray, expected: np.ndarray, parameters: float) -> Goodness:
    """Pearson's test. Neighbouring bins are merged until each expects five calls."""
    starts, filling = [0], 0.0
    for index, count in enumerate(expected.tolist()):
        filling += count
        if filling >= _LEAST_EXPECTED:
            starts, filling = [*starts, index + 1], 0.0
    starts = starts[:-1] or [0]
    seen, due = np.add.reduceat(observed, starts), np.add.reduceat(expected, starts)
    chi_square = float(np.sum((seen - due) ** 2 / np.maximum(due, 1e-300)))
    degrees = len(starts) - 1 - parameters
    gap = np.abs(np.cumsum(observed - expected)).max() / max(observed.sum(), 1)
    return Goodness(
        chi_square, degrees, float(chdtrc(degrees, chi_square)) if degrees > 0 else np.nan, float(gap)
    )

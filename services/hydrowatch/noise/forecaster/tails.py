"""Single weeks stray further than a normal distribution allows. This module learns by how much.

A series' ``weight`` is one over the degrees of freedom of its weeks' Student distribution.
"""

import numpy as np
from scipy.special import gammaln

from hydrowatch.core.spectra import Floats

OUTLIER_U = 3.5
"""The live baseline sets aside a week that is this far from what all the others predict."""

_WEIGHTS = np.array([0.005, 0.03, 0.06, 0.1, 0.15, 0.2, 0.26, 0.33, 0.42])
_LOG_PRIOR = np.log([8, 2, 1.5, 1.5, 1.2, 1, 1, 1, 0.5])
_SCALES = np.geomspace(0.35, 1.8, 28)
_NEARLY_NORMAL = 0.08
_FURTHEST = 8
"""A week beyond this many standard uncertainties is an event, and says no more of the tails than that."""


def learn(scores: Floats) -> float:
    """Return the posterior mean weight, from each week's deviation in standard uncertainties."""
    dofs, scales = 1 / _WEIGHTS[:, None], _SCALES / np.sqrt(_WEIGHTS[:, None])
    sizes, counts = np.unique(np.minimum(np.abs(scores), _FURTHEST).round(1), return_counts=True)
    log_posterior = (
        _LOG_PRIOR[:, None]
        + len(scores) * (gammaln((dofs + 1) / 2) - gammaln(dofs / 2) - np.log(scales))
        - (dofs + 1) / 2 * (np.log1p((sizes / scales[..., None]) ** 2) @ counts)
    )
    posterior = np.exp(log_posterior - log_posterior.max()).sum(axis=1)
    return float(posterior @ _WEIGHTS / posterior.sum())


def noise_factor(weight: float) -> float:
    """Return how much wider the weekly noise is than a fit without its outliers finds."""
    return 1 + max(weight - _NEARLY_NORMAL, 0)

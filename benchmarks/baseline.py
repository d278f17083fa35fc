"""CPU time of the baseline beside scikit-learn's, like for like, on 12 simulated years of weeks with gaps.

python -m benchmarks.baseline
"""

import os
import time
import warnings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, RationalQuadratic, WhiteKernel

from hydrowatch import fit_baseline
from hydrowatch.simulate.series import weekly_series

SEEDS, NEW_WEEKS = range(3), 3


def scikit_learn(levels, kernel=None):
    """One start and no second pass for outliers, which is less than a cold ``fit_baseline`` does."""
    kernel = kernel or (
        1.0 * RBF(3, (1, 200))
        + 1.0 * RBF(10, (1, 1000)) * ExpSineSquared(1, 1, (0.1, 10), "fixed")
        + 0.1 * RationalQuadratic(0.1, 1, (0.01, 1), (0.05, 1000))
        + WhiteKernel(0.1)
    )
    years = ((levels.index - levels.index[0]).days / 365.25).to_numpy()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel).fit(years[:, None], levels - levels.mean()).kernel_


def hydrowatch(levels, previous=None):
    return fit_baseline(levels, previous=previous)


def cold_and_warm(fit, levels):
    """Time a first fit, and the mean refit from the previous optimum as each of some weeks is added."""
    started = time.process_time()
    fitted = fit(levels[:-NEW_WEEKS])
    between = time.process_time()
    for end in range(len(levels) - NEW_WEEKS, len(levels)):
        fitted = fit(levels[: end + 1], fitted)
    return between - started, (time.process_time() - between) / NEW_WEEKS


if __name__ == "__main__":
    fit_baseline(weekly_series(60, missing=0.05))  # loads the compiled loops
    series = [weekly_series(626, seed, missing=0.05) for seed in SEEDS]
    peer, ours = (
        np.mean([cold_and_warm(fit, levels) for levels in series], axis=0)
        for fit in (scikit_learn, hydrowatch)
    )
    for name, peer_s, our_s in zip(("first fit", "refit from the last optimum"), peer, ours, strict=True):
        print(f"{name:28} scikit-learn {peer_s:6.3f} s, hydrowatch {our_s:6.3f} s: {peer_s / our_s:.0f}x")

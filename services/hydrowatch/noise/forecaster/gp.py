"""A Gaussian process on a weekly grid, for given kernel parameters."""

import numpy as np

from hydrowatch.core.spectra import Floats
from hydrowatch.noise.episodes.deviations import Indices
from hydrowatch.noise.forecaster.kernel import Kernel
from hydrowatch.noise.forecaster.precision import Precision, autocorrelation, toeplitz_products

OUTLIER_U = 3


class GaussianProcess:
    """``levels`` has one value a week, NaN if missing. ``effects`` has a row for each further shape."""

    def __init__(self, kernel: Kernel, levels: Floats, effects: Floats | None = None) -> None:
        self.kernel, self.levels, self.seen = kernel, levels, ~np.isnan(levels)
        self.mean = float(levels[self.seen].mean())
        centred = np.where(self.seen, levels - self.mean, 0)
        self.precision = Precision(kernel.by_lag(len(levels)), self.seen, effects)
        self.weights = self.precision.solve(centred) * self.seen
        self.log_likelihood = -0.5 * float(
            centred @ self.weights + self.precision.log_det + self.seen.sum() * np.log(2 * np.pi)
        )

    def slope_and_curvature(self) -> tuple[Floats, Floats]:
        """The log-likelihood's gradient by the log parameters, and their average information matrix."""
        slopes = self.kernel.slopes(len(self.levels))
        misfit = autocorrelation(self.weights) - self.precision.lag_sums()
        misfit[0] /= 2
        moved = toeplitz_products(slopes, self.weights)
        return slopes @ misfit, 0.5 * moved @ self.precision.solve(moved).T

    def residuals(self) -> Floats:
        """Observed minus fitted levels, zero where missing."""
        return self.kernel.noise_db**2 * self.weights

    def outliers(self) -> Indices:
        """The weeks further than 3u from their fitted level."""
        noise = self.kernel.noise_db**2
        variance = 2 * noise - noise**2 * self.precision.diagonal()
        return np.flatnonzero(self.seen & (self.residuals() ** 2 > OUTLIER_U**2 * variance))

    def scores(self) -> Floats:
        """Each week's deviation from what all the others predict, in standard uncertainties."""
        return self.weights / np.sqrt(np.maximum(self.precision.diagonal(), 1e-12))

"""The paper's Gaussian process, written the slow and obvious way, as an oracle."""

import numpy as np
from scipy.integrate import quad
from scipy.stats import multivariate_normal


def years(index):
    return index.to_numpy("datetime64[s]").astype(float) / (365.25 * 86400)


def terms(kernel, lags):
    long_db, s_long, season_db, s_season, s_period, short_db, s_short, alpha, _ = kernel

    def periodic(d):
        return np.exp(-2 * np.sin(np.pi * d) ** 2 / s_period**2)

    mean = 2 * quad(periodic, 0, 0.5, epsabs=1e-13)[0]
    return (
        long_db**2 * np.exp(-(lags**2) / (2 * s_long**2)),
        season_db**2 * np.exp(-(lags**2) / (2 * s_season**2)) * (periodic(lags) - mean) / (1 - mean),
        short_db**2 * (1 + lags**2 / (2 * alpha * s_short**2)) ** -alpha,
    )


def covariance(kernel, times):
    return sum(terms(kernel, times[:, None] - times)) + kernel[-1] ** 2 * np.eye(len(times))


def log_likelihood(kernel, series):
    return multivariate_normal.logpdf(series - series.mean(), cov=covariance(kernel, years(series.index)))


def predict(kernel, series, index):
    """The three components, and the standard uncertainty of an observation."""
    known = covariance(kernel, years(series.index))
    parts = terms(kernel, years(index)[:, None] - years(series.index))
    weights, cross = np.linalg.solve(known, series - series.mean()), sum(parts)
    variance = known[0, 0] - np.diag(cross @ np.linalg.solve(known, cross.T))
    return [part @ weights for part in parts], np.sqrt(variance)


def uncertainties(kernel, series, index):
    """The standard uncertainty of each component, and of long term plus seasonal."""
    known = covariance(kernel, years(series.index))
    parts, priors = terms(kernel, years(index)[:, None] - years(series.index)), terms(kernel, 0.0)
    pairs = [*zip(parts, priors, strict=True), (sum(parts[:2]), sum(priors[:2]))]
    return [np.sqrt(prior - np.diag(part @ np.linalg.solve(known, part.T))) for part, prior in pairs]

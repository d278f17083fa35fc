"""The distribution of source levels, which tells what share of the calls a given noise makes too faint.

Quiet hours show the whole distribution, and loud ones its upper end. Its logarithm is a parabola with smooth
departures. Its mean may rise with the noise, as whales call louder in it.
"""

import numpy as np
from msgspec import Struct, structs
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from hydrowatch.whales.distance.survey import Survey

_DEPARTURES = np.arange(-3, 4)
"""The departures from the parabola are bumps at these numbers of standard deviations."""
TERMS = 3 + len(_DEPARTURES)


class SourceLevels(Struct, frozen=True):
    mean_db: float
    spread_db: float
    """These two describe the localized calls, and only scale the terms."""
    noise_db: tuple[float, float]
    """Beyond this range of noise, the calls are taken to get no louder or fainter."""
    terms: list[float]

    def shares(self, survey: Survey, noise_db: np.ndarray) -> np.ndarray:
        """Return the share of the calls that each noise puts into each SLNR bin: (noises, bins)."""
        levels, level = np.unique_inverse(noise_db)
        steps, features = self.features(survey, levels)
        shares = np.zeros((len(levels), survey.bins + 1))
        at = np.arange(len(levels))[:, None], steps.clip(-1, survey.bins - 1)
        np.add.at(shares, at, softmax(features @ self.terms, axis=1))
        return shares[level, :-1]

    def features(self, survey: Survey, noise_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps of SLNR that calls can reach in each noise, and the value of each term there.

        Step 0 is the first SLNR bin, and steps go on below it and above the last.
        """
        width, floor_db = survey.settings.slnr_bin_db, survey.settings.slnr_floor_db + noise_db[:, None]
        half = int(np.ceil(2 * _DEPARTURES[-1] * self.spread_db / width))
        steps = ((self.mean_db - floor_db) // width).astype(int) + np.arange(-half, half + 1)
        z = (floor_db + (steps + 0.5) * width - self.mean_db) / self.spread_db
        louder = (noise_db[:, None].clip(*self.noise_db) - np.mean(self.noise_db)) / self.spread_db
        bumps = np.exp(-((z[..., None] - _DEPARTURES) ** 2) / 2)
        return steps, np.dstack([z, -(z**2) / 2, z * louder, bumps])


def fit_source_levels(
    survey: Survey, slnr_db: np.ndarray, situation: np.ndarray, noise_db: np.ndarray, chance: np.ndarray
) -> SourceLevels:
    """Each call has an SLNR and a situation, which has a noise and a relative ``chance`` for each bin."""
    width = survey.settings.slnr_bin_db
    source_db, ends = slnr_db + noise_db[situation], np.quantile(noise_db[situation], [0.01, 0.99]).tolist()
    found = SourceLevels(float(source_db.mean()), max(float(source_db.std()), width), tuple(ends), [])
    steps, features = found.features(survey, noise_db)
    seen_with = np.take_along_axis(chance, steps.clip(0, survey.bins - 1), 1) * (steps >= 0)
    column = ((slnr_db - survey.settings.slnr_floor_db) // width).astype(int) - steps[situation, 0]
    inside = (column >= 0) & (column < steps.shape[1])
    counts = np.bincount((situation * steps.shape[1] + column)[inside], minlength=steps.size)
    counts = counts.reshape(steps.shape) * (seen_with > 0)
    offset = np.log(seen_with + np.finfo(float).tiny)
    # The prior is a normal distribution like that of the localized calls, whose mean is known least well.
    mean, precision = np.eye(TERMS)[1], np.r_[2, np.full(TERMS - 1, 0.5)] ** -2

    def cost(terms: np.ndarray) -> tuple[float, np.ndarray]:
        log_share = log_softmax(features @ terms + offset, axis=1)
        excess, pull = counts - np.exp(log_share) * counts.sum(1, keepdims=True), precision * (terms - mean)
        return pull @ (terms - mean) / 2 - np.vdot(counts, log_share), pull - np.tensordot(excess, features)

    bounds = [(0.2 if term == 1 else None, None) for term in range(TERMS)]
    best = minimize(cost, mean, method="L-BFGS-B", jac=True, bounds=bounds, options={"maxcor": 3 * TERMS})
    return structs.replace(found, terms=best.x.tolist())

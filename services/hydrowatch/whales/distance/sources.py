"""The distribution of source levels, which tells what share of the calls a given noise makes too faint.

Quiet hours show the whole distribution, and loud ones its upper end. Its logarithm is a parabola with smooth
departures. Its mean may rise with the noise, as whales call louder in it.
"""

import numpy as np
from msgspec import Struct, structs
from scipy.special import log_softmax, softmax

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.whales.distance.survey import UNKNOWN_DB

_DEPARTURES = np.arange(-3.0, 3.1)
"""The departures from the parabola are bumps at these numbers of standard deviations."""
TERMS = 3 + len(_DEPARTURES)
_REACH = 6.0


class SourceLevels(Struct, frozen=True):
    mean_db: float
    spread_db: float
    """These two describe the localized calls, and only scale the terms."""
    noise_db: tuple[float, float]
    """Beyond this range of noise, the calls are taken to get no louder or fainter."""
    terms: list[float]

    def shares(self, settings: CallsSettings, noise_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps of SLNR and the share of the calls in each, both (noise levels, steps)."""
        steps, features = self.features(settings, noise_db)
        return steps, softmax(features @ self.terms, axis=1)

    def features(self, settings: CallsSettings, noise_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Step 0 is the first SLNR bin. Each noise level gets the steps that source levels can reach."""
        width, noise_db = settings.slnr_bin_db, noise_db[:, None].astype(float)
        half = int(np.ceil(_REACH * self.spread_db / width))
        middle = (self.mean_db - noise_db - settings.slnr_floor_db) // width
        steps = middle.astype(int) + np.arange(-half, half + 1)
        z = (settings.slnr_floor_db + (steps + 0.5) * width + noise_db - self.mean_db) / self.spread_db
        louder = (noise_db.clip(*self.noise_db) - np.mean(self.noise_db)) / self.spread_db
        return steps, np.dstack(
            [z, -(z**2) / 2, z * louder, np.exp(-((z[..., None] - _DEPARTURES) ** 2) / 2)]
        )


def fit_source_levels(settings: CallsSettings, rows: np.ndarray, chance: np.ndarray) -> SourceLevels:
    """Fit to rows of a tally, given the relative ``chance`` of being in them by layout, noise and bin."""
    calls, noise_db = rows["calls"], rows["noise"].astype(float)
    source_db = settings.slnr_floor_db + (rows["step"] + 0.5) * settings.slnr_bin_db + noise_db
    mean_db = np.average(source_db, weights=calls)
    spread_db = max(np.average((source_db - mean_db) ** 2, weights=calls) ** 0.5, settings.slnr_bin_db)
    levels, level = np.unique(noise_db, return_inverse=True)
    low, high = np.quantile(levels, [0.01, 0.99], weights=np.bincount(level, calls), method="inverted_cdf")
    found = SourceLevels(float(mean_db), float(spread_db), (float(low), float(high)), [])

    groups, group = np.unique(rows["layout"] * len(levels) + level, return_inverse=True)
    steps, features = found.features(settings, levels[groups % len(levels)])
    by_bin = chance[groups // len(levels), levels[groups % len(levels)].astype(int) - UNKNOWN_DB]
    seen_with = np.take_along_axis(by_bin, steps.clip(0, chance.shape[2] - 1), 1) * (steps >= 0)
    offset, counts, column = np.log(seen_with + 1e-300), np.zeros(steps.shape), rows["step"] - steps[group, 0]
    inside = (column >= 0) & (column < steps.shape[1])
    np.add.at(counts, (group[inside], column[inside]), calls[inside])

    mean = np.r_[0, 1, np.zeros(1 + len(_DEPARTURES))]
    precision = np.r_[2, 0.5, 0.3, np.full(len(_DEPARTURES), 0.5)] ** -2

    def penalised(terms: np.ndarray) -> float:
        fit = np.sum(counts * log_softmax(features @ terms + offset, axis=1))
        return float(fit - precision @ (terms - mean) ** 2 / 2) if terms[1] > 0.2 else -np.inf

    terms = mean
    for _ in range(30):
        share = softmax(features @ terms + offset, axis=1)
        centred = (features - share[:, None] @ features).reshape(-1, len(terms))
        gradient = counts.ravel() @ centred - precision * (terms - mean)
        information = (centred.T * (share * counts.sum(1, keepdims=True)).ravel()) @ centred
        step = np.linalg.solve(information + np.diag(precision), gradient)
        if step @ gradient < 1e-3:
            break
        terms = max((terms + length * step for length in (1, 0.3, 0.05, 0)), key=penalised)
    return structs.replace(found, terms=terms.tolist())

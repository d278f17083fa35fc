"""One detection function, fitted by maximum likelihood with the conventions of the R package Distance."""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from hydrowatch.core.errors import InputError
from hydrowatch.tables.columns import MISSING
from hydrowatch.whales.distance.availability import Availability
from hydrowatch.whales.distance.goodness import Goodness, goodness_of_fit
from hydrowatch.whales.distance.keys import KEYS, Key

_BOUNDS = np.log([(1e-4, 1e2), (0.2, 200)])
"""These are the bounds of σ divided by the truncation distance, and of b."""
_ROUNDING = 2e-7
"""A distance this close to a cutpoint lies on it. That covers changes of unit, and 32-bit floats."""
_PANELS = np.union1d(np.linspace(0, 1, 201), np.geomspace(1e-5, 0.05, 60))
_SEARCH_BINS = np.union1d(np.linspace(0, 1, 101), np.geomspace(1e-4, 0.05, 30))


class FitWarning(UserWarning):
    """A fit did not converge, or the distances do not identify it."""


@dataclass(frozen=True)
class DetectionFit:
    key: str
    truncation: float
    n: int
    """This is the number of distances within the truncation."""
    theta: np.ndarray
    """log σ and, for a key with a shape, log b."""
    covariance: np.ndarray
    """The covariance of ``theta`` is the inverse outer product of the scores."""
    log_likelihood: float
    pa: float
    """The chance that a call within the truncation distance is detected."""
    pa_se: float
    goodness: Goodness
    problem: str | None
    """This says why the fit cannot be trusted, if it cannot. The standard errors are then NaN."""

    @property
    def converged(self) -> bool:
        return self.problem is None

    @property
    def aic(self) -> float:
        return 2 * len(self.theta) - 2 * self.log_likelihood

    @property
    def sigma(self) -> float:
        return float(np.exp(self.theta[0]))

    @property
    def shape(self) -> float:
        return KEYS[self.key].shape or float(np.exp(self.theta[1]))

    @property
    def theta_se(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def pa_interval(self) -> tuple[float, float]:
        """The log-normal 95% interval."""
        factor = float(np.exp(1.959964 * np.sqrt(np.log1p((self.pa_se / self.pa) ** 2))))
        return self.pa / factor, min(self.pa * factor, 1.0)

    def g(self, distances: ArrayLike) -> np.ndarray:
        """The chance of detection at each distance."""
        return np.exp(KEYS[self.key].log_g(np.asarray(distances, float), self.theta)[0])


def fit_detection(
    distances: ArrayLike,
    truncation: float,
    key: str = "hazard-rate",
    cutpoints: ArrayLike | None = None,
    availability: Availability | ArrayLike | None = None,
) -> DetectionFit:
    """Fit a detection function to distances from a point, or from the nearest sensor of an array.

    Missing distances and those beyond ``truncation`` are left out. ``cutpoints`` start at 0, include the
    truncation, and bin the distances as (a, b]. ``availability`` is an Availability, or the sensors' (x, y).
    A fit that did not converge, or that the distances do not identify, comes with a FitWarning.
    """
    if key not in KEYS:
        raise InputError(f"unknown key {key!r}: use one of {', '.join(KEYS)}")
    r, edges = _checked(distances, truncation, cutpoints)
    if not isinstance(availability, Availability):
        availability = Availability() if availability is None else Availability(availability)
    form = KEYS[key]
    binned = _Binned(form, r, _SEARCH_BINS * truncation if edges is None else edges, availability)
    likelihood = _Exact(form, r, binned, availability) if edges is None else binned
    bounds = (_BOUNDS + np.array([[np.log(truncation)], [0]]))[: form.size]

    # The hazard rate can have two optima. The search is in bins, so its cost is the same for any sample.
    shapes = [np.log([1.5, 4, 15])] * (form.size - 1)
    grid = [np.array(at) for at in product(np.log(np.geomspace(0.01, 2, 12) * truncation), *shapes)]
    starts = sorted(grid, key=lambda theta: _cost(theta, binned)[0])[:3]
    start = min((_maximise(binned, theta, bounds) for theta in starts), key=lambda at: _cost(at, binned)[0])
    theta = _maximise(likelihood, start, bounds)

    values, scores = likelihood.terms(theta)
    information = (scores * likelihood.counts) @ scores.T
    problem = _problem(theta, bounds, scores @ likelihood.counts, information, len(likelihood.counts))
    if problem:
        warnings.warn(f"the {key} fit {problem}", FitWarning, stacklevel=2)
    covariance = np.full_like(information, np.nan) if problem else np.linalg.inv(information)
    cells, slopes = binned.integrals(theta)
    area, gradient = float(availability.area(truncation)), slopes.sum(1)
    return DetectionFit(
        key=key,
        truncation=float(truncation),
        n=len(r),
        theta=theta,
        covariance=covariance,
        log_likelihood=float(values @ likelihood.counts),
        pa=float(cells.sum() / area),
        pa_se=float(np.sqrt(gradient @ covariance @ gradient) / area),
        goodness=goodness_of_fit(binned.observed, len(r) * cells / cells.sum(), form.size),
        problem=problem,
    )


def _checked(
    distances: ArrayLike, truncation: float, cutpoints: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray | None]:
    if not 0 < truncation < np.inf:
        raise InputError(f"the truncation must be a positive distance, not {truncation}")
    r = _numbers(distances)
    if (r < 0).any():
        raise InputError(f"distances cannot be negative, and one is {r[r < 0][0]:g}")
    r = np.minimum(r[r <= truncation * (1 + _ROUNDING)], truncation)
    if not len(r):
        raise InputError(f"no distance lies within the truncation of {truncation:g}")
    if cutpoints is None:
        return r, None
    edges = _numbers(cutpoints)
    last = np.flatnonzero(np.abs(edges / truncation - 1) <= _ROUNDING)
    if not len(last) or last[0] < 2 or edges[0] != 0 or not (np.diff(edges) > 0).all():
        raise InputError(f"cutpoints must rise from 0 to the truncation, {truncation:g}, in two bins or more")
    return r, np.r_[edges[: last[0]], truncation]


def _numbers(values: ArrayLike) -> np.ndarray:
    """Return the values as floats, with NaN for any that is masked, null, or text that means missing."""
    flat = np.ma.ravel(values)
    if flat.dtype.kind in "fiu":
        return np.ma.filled(flat.astype(float), np.nan)
    import pandas as pd

    cells = pd.Series(flat.tolist(), dtype=object)
    try:
        return cells.mask(cells.isna() | cells.astype("str").str.strip().isin([*MISSING, "--"])).to_numpy(
            float, na_value=np.nan
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"distances and cutpoints must be numbers: {error}") from None


class _Binned:
    """Each distance contributes the log of its bin's probability."""

    def __init__(self, key: Key, r: np.ndarray, edges: np.ndarray, availability: Availability) -> None:
        self._key = key
        self.observed = np.bincount(np.searchsorted(edges[1:] * (1 + _ROUNDING), r), minlength=len(edges) - 1)
        self.counts = self.observed[self.observed > 0]
        inner = _PANELS[1:-1] * edges[-1]
        panels = np.union1d(edges, inner[np.abs(inner[:, None] - edges).min(1) > 1e-9 * edges[-1]])
        self._nodes, self._weights = availability.quadrature(panels)
        self._starts = np.searchsorted(panels, edges[:-1])

    def integrals(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∫ g L dr over each bin, and its gradient."""
        log_g, slopes = self._key.log_g(self._nodes, theta)
        mass = np.exp(np.maximum(log_g, -600)) * self._weights
        return np.add.reduceat(mass.sum(-1), self._starts), np.add.reduceat(
            (mass * slopes).sum(-1), self._starts, 1
        )

    def terms(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood and the score of a distance in each bin that has any."""
        cells, slopes = self.integrals(theta)
        scores = slopes / cells - slopes.sum(1, keepdims=True) / cells.sum()
        return np.log(cells / cells.sum())[self.observed > 0], scores[:, self.observed > 0]


class _Exact:
    """Each distance contributes log(g L / ∫ g L). At 0, where L vanishes for any g, L is left out."""

    def __init__(self, key: Key, r: np.ndarray, binned: _Binned, availability: Availability) -> None:
        self._key, self._binned = key, binned
        self._r, self.counts = np.unique(r, return_counts=True)
        parts = np.array_split(self._r, len(self._r) // 10_000 + 1)
        length = np.concatenate([availability.perimeter(part) for part in parts])
        self._log_length = np.log(np.where(length > 0, length, 1))

    def terms(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, slopes = self._binned.integrals(theta)
        log_g, scores = self._key.log_g(self._r, theta)
        total = cells.sum()
        return log_g + self._log_length - np.log(total), scores - slopes.sum(1, keepdims=True) / total


def _cost(theta: np.ndarray, likelihood: _Binned | _Exact) -> tuple[float, np.ndarray]:
    values, scores = likelihood.terms(theta)
    shares = likelihood.counts / likelihood.counts.sum()
    return -float(values @ shares), -scores @ shares


def _maximise(likelihood: _Binned | _Exact, start: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    options = {"ftol": 1e-15, "gtol": 1e-8}
    return optimize.minimize(_cost, start, (likelihood,), "L-BFGS-B", True, bounds=bounds, options=options).x


def _problem(
    theta: np.ndarray, bounds: np.ndarray, score: np.ndarray, information: np.ndarray, distinct: int
) -> str | None:
    if distinct <= len(theta):
        return "is not identified: the distances take too few different values"
    if np.abs(theta[:, None] - bounds).min() < 1e-6 or np.linalg.eigvalsh(information)[0] < 0.02:
        return "is not identified: widely different curves fit these distances equally well"
    if score @ np.linalg.solve(information, score) > 1e-3:
        return "did not converge"
    return None

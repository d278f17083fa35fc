"""Responses are fitted as polynomials in noise and airgun exposure, whose terms are chosen by BIC."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.genmod.families import Poisson
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.stats.sandwich_covariance import S_hac_groupsum

from hydrowatch.whales.behaviour.dates import calendar_terms, stretches

MAX_ORDER = 4
MIN_CALLS = 50
_SPARE_STRETCHES = 5
"""Errors are estimated from at least this many more stretches of time than there are parameters."""

Term = tuple[int, int]
"""A term is given by its powers of noise and of exposure."""
Family = Callable[[np.ndarray], Any]
"""A family makes a statsmodels model from a design matrix."""


class Scale(NamedTuple):
    """A scale maps the middle 98% of a predictor to -1..1. The polynomial does not hold outside it."""

    low: float
    high: float

    def unit(self, values: np.ndarray | float) -> np.ndarray:
        return (2 * np.asarray(values, float) - self.low - self.high) / max(self.high - self.low, 1e-9)

    @property
    def varies(self) -> bool:
        return self.high - self.low >= 1


@dataclass(frozen=True)
class Polynomial:
    terms: list[Term]
    coefficients: np.ndarray
    covariance: np.ndarray
    noise: Scale
    csel: Scale

    def predict(self, noise_db: Any, csel_db: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and its standard error."""
        return self._apply(_design(self.terms, self.noise.unit(noise_db), self.csel.unit(csel_db)))

    def sensitivity(self, noise_db: Any, csel_db: Any = 0.0, axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the change per dB of noise (``axis`` 0) or of exposure (1), and its standard error."""
        lowered = [(max(i - (axis == 0), 0), max(j - (axis == 1), 0)) for i, j in self.terms]
        scale = (self.noise, self.csel)[axis]
        factors = np.array([term[axis] for term in self.terms]) * 2 / max(scale.high - scale.low, 1e-9)
        return self._apply(factors * _design(lowered, self.noise.unit(noise_db), self.csel.unit(csel_db)))

    def _apply(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variance = ((design @ self.covariance) * design).sum(axis=1)
        return design @ self.coefficients, np.sqrt(variance.clip(0))


class Regression(NamedTuple):
    best: Polynomial
    line: Polynomial
    """This is the fit of first order, whose slopes summarize the response."""
    calls: int
    masking_se: np.ndarray
    """This is the part of the two slopes' standard errors that comes from doubt about masking."""
    spread_db: float
    """This is the standard deviation of source levels about the line. It is NaN for counts."""


class TruncatedNormal(GenericLikelihoodModel):
    """This is a weighted normal regression of values that are observed only above a floor.

    The last parameter is log σ. With a floor of -inf and equal weights it is least squares.
    """

    def __init__(self, endog: np.ndarray, exog: np.ndarray, floor: Any, weights: np.ndarray) -> None:
        super().__init__(endog, exog, hasconst=True, extra_params_names=["log_sigma"])
        self._floor, self._weights = floor, weights / weights.mean()
        weighted = exog.T * self._weights
        line = np.linalg.lstsq(weighted @ exog, weighted @ endog)[0]
        self.start_params = np.r_[line, np.log(np.std(endog - exog @ line) + 0.01)]

    def _parts(self, params: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return σ, the residual and height over the floor in σ, log P(seen) and the inverse Mills ratio."""
        mean, sigma = self.exog @ params[:-1], np.exp(params[-1])
        height = np.minimum((mean - self._floor) / sigma, 30)
        log_seen = log_ndtr(height)
        mills = np.exp(-(height**2) / 2 - log_seen) / np.sqrt(2 * np.pi)
        return sigma, (self.endog - mean) / sigma, height, log_seen, mills

    def loglikeobs(self, params: np.ndarray) -> np.ndarray:
        _, z, _, log_seen, _ = self._parts(params)
        return self._weights * (-params[-1] - z**2 / 2 - log_seen - np.log(2 * np.pi) / 2)

    def score_obs(self, params: np.ndarray) -> np.ndarray:
        sigma, z, height, _, mills = self._parts(params)
        by_mean, by_scale = self._weights * (z - mills) / sigma, self._weights * (z**2 - 1 + mills * height)
        return np.column_stack([self.exog * by_mean[:, None], by_scale])

    def score(self, params: np.ndarray) -> np.ndarray:
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: np.ndarray) -> np.ndarray:
        sigma, z, height, _, mills = self._parts(params)
        bend, weighted = -mills * (height + mills), self.exog.T * self._weights
        mixed = weighted @ (mills + bend * height - 2 * z) / sigma
        scale = -self._weights @ (2 * z**2 + mills * height + bend * height**2)
        return np.block([[-(weighted * (1 + bend)) @ self.exog / sigma**2, mixed[:, None]], [mixed, scale]])

    def fit(self, **options: Any) -> Any:
        return super().fit(method="minimize", min_method="trust-exact", gtol=1e-6, disp=False, **options)


def levels(source_db: np.ndarray, floor_db: Any = -np.inf, weights: np.ndarray | None = None) -> Family:
    each = np.ones(len(source_db)) if weights is None else weights
    return lambda design: TruncatedNormal(source_db, design, floor_db, each)


def counts(calls: np.ndarray, effort: np.ndarray) -> Family:
    """Model the logarithm of calls per effort by Poisson regression, which allows windows of no calls."""
    return lambda design: GLM(calls, design, Poisson(), exposure=effort, hasconst=True)


def regress(
    family: Family,
    noise_db: np.ndarray,
    csel_db: np.ndarray,
    time_ns: np.ndarray,
    calls: np.ndarray,
    doubts: Sequence[tuple[Family, float]] = (),
) -> Regression | None:
    """Fit orders 1 to 4, take the best by BIC, and drop its highest terms while that lowers BIC.

    Each row is a call or a window, with its number of ``calls``. The date and the time of day are fitted
    too, and the polynomial holds for their average. Calls close in time are not independent, so errors
    come from whole stretches of time, and BIC is scaled by the design effect.

    Each of the ``doubts`` is another treatment of masking, and a factor. That share of the difference which
    it makes counts as a further standard error. The result is None if there is too little to fit.
    """
    if calls.sum() < MIN_CALLS:
        return None
    noise, csel = (Scale(*np.quantile(values, (0.01, 0.99)).tolist()) for values in (noise_db, csel_db))
    x, y = noise.unit(noise_db) * noise.varies, csel.unit(csel_db) * csel.varies
    most = [
        min(MAX_ORDER, len(np.unique(values.round())) - 1) * scale.varies
        for values, scale in ((noise_db, noise), (csel_db, csel))
    ]
    calendar, stretch = calendar_terms(time_ns, calls), stretches(time_ns)

    def up_to(order: int) -> tuple[Term, ...]:
        return tuple((i, j) for i in range(most[0] + 1) for j in range(most[1] + 1) if i + j <= order)

    @cache
    def fit(terms: tuple[Term, ...], family: Family = family) -> _Fit | None:
        design = np.column_stack([_design(terms, x, y), calendar])
        return _fit(family, design, stretch) if stretch.max() >= design.shape[1] + _SPARE_STRETCHES else None

    def polynomial(terms: tuple[Term, ...], own: _Fit) -> tuple[Polynomial, np.ndarray]:
        """Return the polynomial, and the part of its covariance that the doubts make."""
        size = len(terms)
        coefficients, doubt = own.params[:size].copy(), np.zeros((size, size))
        for other, share in doubts:
            if found := fit(terms, other):
                shift = share * (found.params - own.params)[:size]
                doubt += np.outer(shift, shift)
        if len(own.params) == size + calendar.shape[1]:  # counts: average the density and not its logarithm
            coefficients[0] += np.log(np.exp(calendar @ own.params[size:]).mean())
        return Polynomial(list(terms), coefficients, own.robust[:size, :size] + doubt, noise, csel), doubt

    if (first := fit(up_to(1))) is None:
        return None
    (line, doubt), size = polynomial(up_to(1), first), len(up_to(1))
    ratios = np.diag(first.robust)[:size] / np.diag(first.naive)[:size]
    effect = max(1.0, ratios[min(1, size - 1) :].mean())

    def bic(terms: tuple[Term, ...]) -> float:
        found, penalty = fit(terms), len(terms) * np.log(max(len(x) / effect, np.e**2))
        return np.inf if found is None else float(penalty - 2 * found.log_likelihood / effect)

    score, terms = min((bic(up_to(order)), up_to(order)) for order in range(1, MAX_ORDER + 1))
    while fewer := [tuple(term for term in terms if term != dropped) for dropped in _highest_terms(terms)]:
        if (trial := min((bic(option), option) for option in fewer))[0] >= score:
            break
        score, terms = trial
    masking = replace(line, covariance=doubt)
    return Regression(
        polynomial(terms, fit(terms) or first)[0],
        line,
        int(calls.sum()),
        np.ravel([masking.sensitivity(noise.low, csel.low, axis)[1] for axis in (0, 1)]),
        float(np.exp(first.params[-1])) if len(first.params) > size + calendar.shape[1] else np.nan,
    )


class _Fit(NamedTuple):
    params: np.ndarray
    log_likelihood: float
    naive: np.ndarray
    """This is the covariance that independent calls would give."""
    robust: np.ndarray


def _fit(family: Family, design: np.ndarray, stretch: np.ndarray) -> _Fit | None:
    """Return None if the fit is singular or does not converge."""
    if np.linalg.cond(design.T @ design) > 1e10:
        return None
    with warnings.catch_warnings(action="ignore"):
        try:
            result = family(design).fit()
            naive = np.linalg.inv(-result.model.hessian(result.params))
        except (ValueError, np.linalg.LinAlgError):
            return None
    converged = result.mle_retvals["converged"] if hasattr(result, "mle_retvals") else result.converged
    if not (converged and np.isfinite(result.llf)):
        return None
    # Neighbouring stretches may be alike too. Allowing for that must never make an error smaller.
    scores, count = result.model.score_obs(result.params), stretch.max() + 1
    options = [naive @ S_hac_groupsum(scores, stretch, lags) @ naive for lags in (0, 2)]
    robust = max(options, key=lambda covariance: covariance[1, 1]) * count / (count - design.shape[1])
    return _Fit(result.params, result.llf, naive, robust)


def _highest_terms(terms: Sequence[Term]) -> list[Term]:
    """Return the terms above first order of which no other term is a multiple."""
    return [(i, j) for i, j in terms if i + j > 1 and (i + 1, j) not in terms and (i, j + 1) not in terms]


def _design(terms: Sequence[Term], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = np.broadcast_arrays(np.atleast_1d(x), np.atleast_1d(y))
    xs, ys = (np.vander(values, MAX_ORDER + 1, increasing=True).T for values in (x, y))
    return np.array([xs[i] * ys[j] for i, j in terms]).T

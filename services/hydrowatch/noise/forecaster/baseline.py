"""The baseline of one series, as the paper fits it, for use from Python."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from hydrowatch.core.errors import InputError
from hydrowatch.core.spectra import Floats
from hydrowatch.noise.forecaster.gp import GaussianProcess
from hydrowatch.noise.forecaster.kernel import MIN_WEEKS, Kernel
from hydrowatch.noise.forecaster.paper_fit import fit, rivals
from hydrowatch.noise.forecaster.precision import toeplitz_products

MAX_YEARS = 100
_WEEK = pd.Timedelta(weeks=1)
_CHUNK = 2048
_THREADS = ThreadpoolController()


class FittedBaseline:
    """A Gaussian process fitted to weekly levels. Its parameters are in ``kernel``."""

    def __init__(self, process: GaussianProcess, other_optima: list[Kernel], observed: pd.Series) -> None:
        self._other_optima = other_optima
        self._process, self._first = process, observed.index[0]
        self.kernel = process.kernel
        self.mean_db = process.mean
        self.log_likelihood = process.log_likelihood
        """The log-likelihood of the weeks that are not outliers."""
        self.observed = observed
        """The levels by week, outliers included."""
        self._kept = process.seen[_weeks(observed.index, self._first).astype(int)]
        self.outliers = observed[~self._kept]

    def predict(self, index: Any) -> pd.DataFrame:
        """Return ``expected_db`` and its standard uncertainty ``u_db``, which includes the white noise.

        Outside the fitted weeks, u also covers what other fits predict that are about as likely.
        """
        index = _times(index)
        weeks = _weeks(index, self._first)
        expected, variance = _predict(self._process, weeks)
        if (outside := (weeks < 0) | (weeks > len(self._process.levels) - 1)).any():
            weights, fits = zip(*self._rivals, strict=True)
            means, variances = np.stack([_predict(fit, weeks[outside]) for fit in fits], axis=1)
            spread = np.average(variances + (means - expected[outside]) ** 2, axis=0, weights=weights)
            variance[outside] = np.maximum(variance[outside], spread)
        return pd.DataFrame({"expected_db": expected, "u_db": np.sqrt(variance)}, index)

    @cached_property
    def _rivals(self) -> list[tuple[float, GaussianProcess]]:
        with _THREADS.limit(limits=1):
            return rivals(self._process, self._other_optima)

    def components(self, index: Any) -> pd.DataFrame:
        """Return the three parts of ``expected_db``, and the predictable signal: long term plus seasonal.

        Their standard uncertainties follow, as ``u_long_term_db`` and so on. They take the kernel as known.
        """
        index, kernel = _times(index), self.kernel
        terms = {"long_term": kernel.long_term, "seasonal": kernel.seasonal, "short_term": kernel.short_term}
        terms["predictable"] = lambda lags: kernel.long_term(lags) + kernel.seasonal(lags)
        parts = {name: _part(self._process, term, _weeks(index, self._first)) for name, term in terms.items()}
        frame = pd.DataFrame({f"{name}_db": mean for name, (mean, _) in parts.items()}, index)
        frame[["long_term_db", "predictable_db"]] += self.mean_db
        return frame.assign(**{f"u_{name}_db": np.sqrt(variance) for name, (_, variance) in parts.items()})

    def residuals(self) -> pd.Series:
        """Observed minus fitted levels in units of the white noise, without the outliers."""
        values = self._process.residuals()[self._process.seen] / self.kernel.noise_db
        return pd.Series(values, self.observed.index[self._kept], name="residual")


def _predict(process: GaussianProcess, weeks: Floats) -> Floats:
    """Return the mean and the variance of an observation at these times, shape (2, times)."""
    return _part(process, process.kernel.signal, weeks) + np.c_[[process.mean, process.kernel.noise_db**2]]


def _part(process: GaussianProcess, term: Callable[[Floats], Floats], weeks: Floats) -> Floats:
    """Return the mean and the variance of one term of the kernel at these times, shape (2, times).

    With gains w = K⁻¹k, the variance is k₀ − 2wᵀk + wᵀKw. The shorter k₀ − wᵀk is equal on paper, but takes
    in the rounding error of w at first order, which exceeds the variance when a trend dwarfs the noise.
    """
    by_lag, parts = process.kernel.by_lag(len(process.levels)), []
    for lags in _lags(process, weeks):
        covariance = _at_lags(term, lags) * process.seen
        gains = process.precision.solve(covariance) * process.seen
        explained = np.einsum("ij,ij->i", gains, 2 * covariance - toeplitz_products(by_lag[None], gains))
        parts.append([covariance @ process.weights, np.maximum(term(np.zeros(1)) - explained, 0)])
    return np.hstack(parts)


def _at_lags(term: Callable[[Floats], Floats], lags: Floats) -> Floats:
    """Evaluate a kernel's term. Whole weeks repeat, so it is evaluated once for each."""
    whole = np.abs(lags).astype(np.intp)
    if not lags.size or (lags[:, 0] % 1).any():
        return term(lags)
    return term(np.arange(whole.max() + 1, dtype=float))[whole]


def _lags(process: GaussianProcess, weeks: Floats) -> Iterator[Floats]:
    """Weeks from each time to each week of the grid, a chunk of times at once."""
    grid = np.arange(len(process.levels))
    return (chunk[:, None] - grid for chunk in np.array_split(weeks, len(weeks) // _CHUNK + 1))


def fit_baseline(series: pd.Series, *, previous: FittedBaseline | None = None) -> FittedBaseline:
    """Fit levels in dB, indexed by week. Weeks may be missing, NaN or out of order.

    With ``previous``, the fit of much the same series, this is the quick nightly refit: it goes on
    from that optimum and those outliers, and does not search anew.
    """
    observed = _clean(series)
    weeks = _weeks(observed.index, observed.index[0]).astype(int)
    levels = np.full(weeks[-1] + 1, np.nan)
    levels[weeks] = observed
    with _THREADS.limit(limits=1):  # more threads do not speed up matrices this small
        if previous is None:
            return FittedBaseline(*fit(levels), observed)
        levels[weeks[previous.outliers.reindex(observed.index) == observed]] = np.nan
        return FittedBaseline(fit(levels, previous.kernel)[0], previous._other_optima, observed)


def _clean(series: pd.Series) -> pd.Series:
    if not isinstance(series, pd.Series):
        raise InputError(f"a baseline needs a pandas Series indexed by week, not a {type(series).__name__}")
    try:
        values = series.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"the levels must be numbers: {error}") from None
    observed = pd.Series(values, _utc(_times(series.index)), name=series.name).dropna().sort_index()
    if len(wild := observed[observed.abs() > 300]):
        raise InputError(f"{wild.iloc[0]:g} in the week of {wild.index[0]:%Y-%m-%d} is not a level in dB")
    if observed.index.has_duplicates:
        if len(clashes := (count := observed.groupby(level=0).nunique())[count > 1]):
            raise InputError(f"the week of {clashes.index[0]:%Y-%m-%d} has two different levels")
        observed = observed[~observed.index.duplicated()]
    if len(observed) < MIN_WEEKS:
        raise InputError(f"a baseline needs at least {MIN_WEEKS} weeks with a level, and got {len(observed)}")
    first, last = observed.index[[0, -1]]
    if last.year - first.year > MAX_YEARS:
        raise InputError(f"{first:%Y-%m-%d} to {last:%Y-%m-%d} is more than the limit of {MAX_YEARS} years")
    if len(stray := observed.index[_weeks(observed.index, first) % 1 != 0]):
        raise InputError(
            f"the index must hold weeks: {stray[0]} is not a whole number of weeks after {first}"
        )
    return observed


def _times(index: Any) -> pd.DatetimeIndex:
    index = pd.Index(index)
    if isinstance(index, pd.PeriodIndex):
        return index.start_time
    if len(index) and pd.api.types.is_numeric_dtype(index):
        raise InputError("the index must hold dates, not numbers")
    try:
        times = index if isinstance(index, pd.DatetimeIndex) else pd.to_datetime(index, format="ISO8601")
    except (TypeError, ValueError):
        raise InputError("the index must hold dates, or text such as 2020-01-06") from None
    if times.hasnans:
        raise InputError("the index has an entry without a date")
    return times


def _utc(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Drop a time zone. Local midnights name their day, whatever summer time does to the offset."""
    if times.tz is None:
        return times
    return times.tz_localize(None) if times.is_normalized else times.tz_convert(None)


def _weeks(times: pd.DatetimeIndex, first: pd.Timestamp) -> Floats:
    weeks: Floats = (_utc(times).to_numpy() - first.to_datetime64()) / _WEEK.to_timedelta64()
    return weeks

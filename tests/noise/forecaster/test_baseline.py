import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.optimize import minimize

from hydrowatch import HydrowatchError, fit_baseline
from hydrowatch.noise.forecaster.diagnostics import correlations
from hydrowatch.noise.forecaster.gp import GaussianProcess
from hydrowatch.noise.forecaster.kernel import HIGHEST, LOWEST, Kernel
from hydrowatch.simulate.series import DEEP_OCEAN, weekly_series
from tests.noise.forecaster import dense


@pytest.mark.parametrize(
    ("weeks", "missing", "trend"), [(626, 0.05, 0), (200, 0, 0), (400, 0.7, 0), (416, 0.1, -3)]
)
def test_likelihood_and_predictions_equal_the_dense_ones(weeks, missing, trend):
    series = weekly_series(weeks, 1, missing=missing, trend_db_per_year=trend)
    baseline = fit_baseline(series)
    kept = series.drop(baseline.outliers.index)
    days = pd.date_range("2009-06-01", series.index[-1] + pd.Timedelta(weeks=60), freq="11D")
    (long, seasonal, short), u = dense.predict(baseline.kernel, kept, days)

    assert baseline.log_likelihood == pytest.approx(dense.log_likelihood(baseline.kernel, kept), abs=1e-6)
    predicted, inside = baseline.predict(days), (days >= series.index[0]) & (days <= series.index[-1])
    assert_allclose(predicted["expected_db"], kept.mean() + long + seasonal + short, atol=1e-6, rtol=0)
    assert_allclose(predicted["u_db"][inside], u[inside], atol=1e-6, rtol=0)
    assert (predicted["u_db"] > u - 1e-6).all()
    parts = np.c_[kept.mean() + long, seasonal, short, kept.mean() + long + seasonal]
    components = baseline.components(days)
    assert_allclose(components.iloc[:, :4], parts, atol=1e-6, rtol=0)
    assert_allclose(components.iloc[:, 4:].T, dense.uncertainties(baseline.kernel, kept, days), atol=1e-4)


@given(st.integers(0, 10**6), st.integers(12, 90), st.sampled_from([0, 0.2, 0.7]), st.booleans())
def test_any_gaps_and_steps_give_the_dense_gradient_and_forecast(seed, weeks, missing, stepped):
    random = np.random.default_rng(seed)
    kernel = Kernel(*np.array(DEEP_OCEAN) * random.uniform(0.3, 3, 9))
    levels = np.where(random.random(weeks) < missing, np.nan, random.normal(80, 1, weeks))
    levels[[0, -2, -1]] = 79, 80, 81
    steps = 30.0 * stepped * (np.arange(weeks) >= weeks // 2)[None]
    process, seen = GaussianProcess(kernel, levels, steps), np.flatnonzero(np.isfinite(levels))

    nudged = [
        [GaussianProcess(Kernel(*kernel * np.exp(h * e)), levels, steps) for h in (1e-5, -1e-5)]
        for e in np.eye(9)
    ]
    slope = [(up.log_likelihood - down.log_likelihood) / 2e-5 for up, down in nudged]
    assert_allclose(process.slope_and_curvature()[0], slope, atol=1e-4, rtol=1e-5)

    late = seen >= weeks // 2
    full = toeplitz(kernel.by_lag(weeks))[seen][:, seen] + stepped * 900 * np.outer(late, late)
    gains = np.linalg.solve(full[:-1, :-1], full[-1, :-1])
    deviation = levels[-1] - process.mean - gains @ (levels[seen[:-1]] - process.mean)
    u = np.sqrt(full[-1, -1] - gains @ full[-1, :-1])
    assert process.scores()[-1] == pytest.approx(deviation / u, abs=1e-4)


@pytest.mark.parametrize(("seed", "trend"), [(0, 0), (1, 1), (2, -2), (3, 5)])
def test_the_fit_is_as_good_as_many_random_restarts(seed, trend):
    series = weekly_series(260, seed, trend_db_per_year=trend)
    baseline = fit_baseline(series)
    levels = series.mask(series.index.isin(baseline.outliers.index)).to_numpy()

    def cost(logs):
        process = GaussianProcess(Kernel(*np.exp(logs)), levels)
        return -process.log_likelihood, -process.slope_and_curvature()[0]

    low, high = np.log([[0.3, 1, 0.3, 1, 0.2, 0.1, 0.01, 0.1, 0.1], [20, 30, 3, 50, 3, 1, 1, 10, 1]])
    starts = np.random.default_rng(seed).uniform(low, high, (6, 9))
    bounds = np.log([LOWEST, HIGHEST]).T
    best = min(minimize(cost, start, jac=True, bounds=bounds).fun for start in starts)
    assert baseline.log_likelihood > -best - 0.05
    assert min(baseline.kernel.long_years, baseline.kernel.season_years) >= 1 >= baseline.kernel.short_years


def test_a_year_ahead_on_a_real_trend_allows_for_fits_that_are_about_as_likely():
    from statsmodels.datasets import co2

    series = co2.load_pandas().data["co2"].dropna()[-700:] - 250
    predicted = fit_baseline(series[:584]).predict(series.index[584:636])
    assert ((series[584:636] - predicted["expected_db"]).abs() < 2 * predicted["u_db"]).mean() > 0.9


def test_outliers_are_dropped_and_leave_no_trace():
    clean = weekly_series(300, 4)
    spiked = clean + np.isin(np.arange(300), [40, 170, 250]) * 15
    baseline, reference = fit_baseline(spiked), fit_baseline(clean.drop(clean.index[[40, 170, 250]]))
    assert list(baseline.outliers.index) == list(clean.index[[40, 170, 250]])
    assert_allclose(baseline.predict(clean.index), reference.predict(clean.index), atol=0.02)


def test_a_nightly_refit_agrees_with_a_cold_fit():
    series = weekly_series(400, 5, missing=0.05)
    series.iloc[100] += 8
    warm, cold = fit_baseline(series, previous=fit_baseline(series[:-3])), fit_baseline(series)
    assert warm.outliers.equals(cold.outliers)
    assert warm.log_likelihood == pytest.approx(cold.log_likelihood, abs=0.2)


def test_residual_correlations_equal_those_of_statsmodels():
    from statsmodels.tsa.stattools import acf, pacf

    residuals = fit_baseline(weekly_series(200, 6)).residuals()
    table = correlations(residuals)
    assert_allclose(table["acf"], acf(residuals, nlags=26)[1:], atol=1e-9)
    assert_allclose(table["pacf"], pacf(residuals, 26, "ywm")[1:], atol=1e-9)


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: s.sample(frac=1, random_state=0),
        lambda s: pd.concat([s, s[5:9]]),
        lambda s: s.asfreq("W-MON").astype("Float64"),
        lambda s: s.tz_localize("UTC"),
        lambda s: s.tz_localize("Europe/Paris"),
        lambda s: s.to_period("W"),
        lambda s: s.set_axis(s.index.strftime("%Y-%m-%d")),
        lambda s: s.set_axis(s.index.date),
    ],
)
def test_other_forms_of_a_series_give_the_same_baseline(spell):
    series = weekly_series(70, 7, missing=0.1)
    predicted = fit_baseline(spell(series)).predict(spell(series).index.unique())
    assert_allclose(predicted.sort_index()[-1:], fit_baseline(series).predict(series.index[-1:]))


@pytest.mark.parametrize("slope", [0, 0.1])
def test_a_series_without_noise_is_continued(slope):
    weeks = pd.date_range("2015-01-05", periods=205, freq="W-MON")
    line = pd.Series(80 + slope * np.arange(205), weeks)
    predicted = fit_baseline(line[:200]).predict(weeks[200:])
    assert_allclose(predicted["expected_db"], line[200:], atol=0.05)
    assert predicted["u_db"].between(0.01, 0.03).all()


def test_rounding_does_not_move_the_uncertainty_of_a_steep_and_quiet_series():
    weeks = pd.date_range("2015-01-05", periods=205, freq="W-MON")
    line = pd.Series(80 + 0.1 * np.arange(200), weeks[:200])
    jitters = 1e-13 * np.random.default_rng(0).standard_normal((3, 200))
    first, *others = (fit_baseline(line + jitter).predict(weeks[200:]) for jitter in jitters)
    for other in others:
        assert_allclose(other, first, atol=0.002)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s[:1], "at least 8 weeks"),
        (lambda s: s * np.nan, "at least 8 weeks"),
        (lambda s: pd.concat([s, s[3:4] + 1]), "2010-01-25 has two different levels"),
        (lambda s: s.reset_index(drop=True), "dates"),
        (lambda s: s.set_axis(pd.date_range("2010-01-04", periods=len(s))), "whole number of weeks"),
        (lambda s: s.mask(s.index == s.index[2], np.inf), "not a level"),
        (lambda s: s.to_frame(), "Series"),
    ],
)
def test_unusable_series_are_refused_with_the_cause(spoil, cause):
    with pytest.raises(HydrowatchError, match=cause):
        fit_baseline(spoil(weekly_series(30)))

"""Figures 2 to 7 of Robinson et al. (2023), for any series: one fit, frozen at a date, and what followed."""

import numpy as np
import pandas as pd

from hydrowatch.figures.chart import BLUE, GREY, INK, LEVEL_UNIT, ORANGE, RED, Chart, axis
from hydrowatch.figures.weekly import add_band, weekly_chart
from hydrowatch.noise.forecaster.diagnostics import correlations, normal_quantiles
from hydrowatch.noise.forecaster.study import FrozenFit

_LEAD_IN = pd.Timedelta(weeks=104)
_HEIGHT = 260


def fit_chart(fit: FrozenFit) -> Chart:
    chart = _levels(fit, fit.curves[: fit.last_fitted])
    _dots(chart, fit.baseline.outliers, "outlier", ORANGE, 6)
    return chart


def prediction_chart(fit: FrozenFit) -> Chart:
    chart = _levels(fit, fit.curves[fit.last_fitted - _LEAD_IN :])
    _dots(chart, fit.later, "after the fit", RED)
    return chart


def deviations_chart(fit: FrozenFit, title: str = "Deviation, dB") -> Chart:
    recent = fit.baseline.observed[fit.last_fitted - _LEAD_IN :]
    chart = weekly_chart(_ns(recent.index.append(fit.later.index)), title, 220)
    for levels, name, color in ((recent, "fitted", INK), (fit.later, "after the fit", RED)):
        _dots(chart, levels - fit.curves["predictable_db"].reindex(levels.index), name, color)
    _limits(chart, 2 * fit.baseline.kernel.noise_db)
    return chart


def components_chart(fit: FrozenFit) -> Chart:
    curves, mean_db = fit.curves[: fit.last_fitted], fit.baseline.mean_db
    weeks = _ns(curves.index)
    chart = weekly_chart(weeks, "Component, dB", _HEIGHT)
    chart.line(weeks, curves["short_term_db"].round(2), "short term", RED, line={"width": 0.8})
    chart.line(weeks, curves["seasonal_db"].round(2), "seasonal", BLUE)
    chart.line(weeks, (curves["long_term_db"] - mean_db).round(2), f"long term − {mean_db:.1f} dB", INK)
    return chart


def residual_charts(fit: FrozenFit) -> list[Chart]:
    """Return the histogram, the QQ plot, the autocorrelation and the partial autocorrelation."""
    residuals = fit.baseline.residuals()
    reach = max(4, residuals.abs().max())
    density, edges = np.histogram(residuals, 25, (-reach, reach), density=True)
    histogram, x = Chart(axis("Residual / σ0"), axis("Density"), 200), np.linspace(-4, 4, 41)
    histogram.add("bar", (edges[1:] + edges[:-1]) / 2, density, "", marker={"color": BLUE}, opacity=0.5)
    histogram.line(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), "", INK)
    quantiles = Chart(axis("Quantile of N(0, 1)"), axis("Residual / σ0"), 200)
    quantiles.line([-3, 3], [-3, 3], "", GREY)
    quantiles.dots(normal_quantiles(len(residuals)).round(2), np.sort(residuals).round(2), "", BLUE, 3.5)
    charts, table = [histogram, quantiles], correlations(residuals)
    for column, title in (("acf", "Autocorrelation"), ("pacf", "Partial autocorrelation")):
        charts.append(chart := Chart(axis("Lag, weeks"), axis(title), 200))
        chart.add("bar", table.index, table[column], "", marker={"color": BLUE})
        _limits(chart, 1.96 / np.sqrt(len(residuals)))
    return charts


def _levels(fit: FrozenFit, curves: pd.DataFrame) -> Chart:
    weeks = _ns(curves.index)
    chart = weekly_chart(weeks, f"P10, {LEVEL_UNIT}", _HEIGHT)
    add_band(chart, weeks, curves["expected_db"].to_numpy().round(2), curves["u_db"].to_numpy().round(2))
    _dots(chart, fit.baseline.observed[curves.index[0] :], "observed", INK)
    return chart


def _dots(chart: Chart, values: pd.Series, name: str, color: str, size: float = 3.5) -> None:
    chart.dots(_ns(values.index), values.round(2), name, color, size)


def _limits(chart: Chart, limit: float) -> None:
    chart.rule(y=-limit)
    chart.rule(y=limit)


def _ns(index: pd.Index) -> np.ndarray:
    return index.to_numpy("datetime64[ns]").astype(np.int64)

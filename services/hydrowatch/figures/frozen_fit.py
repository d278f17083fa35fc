"""Figures 2 to 7 of Robinson et al. (2023), for any series: one fit, frozen at a date, and what followed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hydrowatch.figures.baseline import draw_band, draw_limits, draw_points
from hydrowatch.figures.figure import BLUE, GREY, INK, LEVEL_UNIT, ORANGE, RED
from hydrowatch.noise.forecaster.diagnostics import correlations, normal_quantiles
from hydrowatch.noise.forecaster.frozen_fit import FrozenFit

_LEAD_IN = pd.Timedelta(weeks=104)


def draw_fit(axes: Axes, fit: FrozenFit) -> None:
    _levels(axes, fit, fit.curves[: fit.last_fitted])
    draw_points(axes, fit.baseline.outliers.index.values, fit.baseline.outliers.values, ORANGE, "outlier")


def draw_prediction(axes: Axes, fit: FrozenFit) -> None:
    _levels(axes, fit, fit.curves[fit.last_fitted - _LEAD_IN :])
    draw_points(axes, fit.later.index.values, fit.later.values, RED, "after the fit")


def draw_deviations(axes: Axes, fit: FrozenFit) -> None:
    recent = fit.baseline.observed[fit.last_fitted - _LEAD_IN :]
    for levels, color, label in ((recent, INK, "fitted"), (fit.later, RED, "after the fit")):
        deviations = levels - fit.curves["predictable_db"][levels.index]
        draw_points(axes, levels.index.values, deviations.values, color, label)
    draw_limits(axes, 2 * fit.baseline.kernel.noise_db)
    axes.set_ylabel("Deviation, dB")


def draw_components(axes: Axes, fit: FrozenFit) -> None:
    curves = fit.curves[: fit.last_fitted]
    weeks, mean_db = curves.index.values, fit.baseline.mean_db
    axes.plot(
        weeks,
        curves["long_term_db"] - mean_db,
        color=INK,
        zorder=3,
        label=f"long term − {mean_db:.1f} dB",
    )
    axes.plot(weeks, curves["seasonal_db"], color=BLUE, label="seasonal")
    axes.plot(weeks, curves["short_term_db"], color=RED, linewidth=0.8, label="short term")
    axes.set_ylabel("Component, dB")


def draw_residuals(figure: Figure, fit: FrozenFit) -> None:
    residuals = fit.baseline.residuals()
    histogram, quantiles, *stems = figure.subplots(1, 4)
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.2, top=0.88, wspace=0.38)
    reach = max(4, residuals.abs().max())
    histogram.stairs(*np.histogram(residuals, 25, (-reach, reach), density=True), fill=True, alpha=0.5)
    x = np.linspace(-4, 4, 81)
    histogram.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), color=INK)
    histogram.set(title="Histogram", xlabel="Residual / σ0")
    draw_points(quantiles, normal_quantiles(len(residuals)), np.sort(residuals), BLUE)
    quantiles.axline((0, 0), slope=1, color=GREY, linewidth=1)
    quantiles.set(title="QQ plot", xlabel="Quantile of N(0, 1)")
    for axes, (name, values) in zip(stems, correlations(residuals).items(), strict=True):
        axes.vlines(values.index, 0, values, linewidth=2)
        draw_limits(axes, 1.96 / np.sqrt(len(residuals)))
        axes.set(title=name.upper(), xlabel="Lag, weeks")


def _levels(axes: Axes, fit: FrozenFit, curves: pd.DataFrame) -> None:
    draw_band(axes, curves.index.values, curves["expected_db"].values, curves["u_db"].values)
    observed = fit.baseline.observed[curves.index[0] :]
    draw_points(axes, observed.index.values, observed.values)
    axes.set_ylabel(f"P10, {LEVEL_UNIT}")


def draw_bands(figure: Figure, fits: Mapping[str, FrozenFit]) -> None:
    """Draw the deviations of all of a channel's bands, one above the other."""
    rows = figure.subplots(len(fits), sharex=True, squeeze=False)[:, 0]
    margin = 0.35 / figure.get_figheight()
    figure.subplots_adjust(left=0.08, right=0.98, bottom=margin, top=1 - margin, hspace=0.3)
    for axes, (band, fit) in zip(rows, fits.items(), strict=True):
        draw_deviations(axes, fit)
        axes.set_title(f"{band} Hz", y=1)

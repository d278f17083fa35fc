"""Figures of call density and of the localization function. They take plain arrays and tables."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hydrowatch.figures.figure import BLUE, GREEN, GREY, INK, ORANGE, RED

if TYPE_CHECKING:
    from pandas import DataFrame

DENSITY_UNIT = "calls/km²/min"
_RANGE, _SLNR = "Range (km)", "SLNR (dB)"
_MANY_WINDOWS = 2000
"""Beyond this the series is drawn as an image, to keep the page small."""


def draw_density(axes: Axes, table: "DataFrame") -> None:
    """Draw one site's rows of the public density table, as steps. Missing windows stay gaps."""
    start, end = (table[name].dt.tz_localize(None).to_numpy() for name in ("window_start", "window_end"))
    time = np.column_stack([start, end, end]).ravel()
    joined = np.r_[start[1:] == end[:-1], False][: len(start)]

    def steps(name: str) -> np.ndarray:
        values = table[name].to_numpy(float)
        return np.column_stack([values, values, np.where(joined, values, np.nan)]).ravel()

    many = len(table) > _MANY_WINDOWS
    axes.fill_between(
        time,
        steps("lower"),
        steps("upper"),
        color=BLUE,
        alpha=0.2,
        lw=0,
        label="95% interval",
        rasterized=many,
    )
    axes.plot(time, steps("near_density"), color=GREEN, lw=0.6, label="near range", rasterized=many)
    axes.plot(time, steps("measured_density"), color=GREY, label="measured", rasterized=many)
    label = "estimate, near range only" if (table["status"] == "near-range").any() else "corrected"
    axes.plot(time, steps("density"), color=BLUE, label=label, rasterized=many)
    for status, name, colour in (("masked", "too masked", RED), ("poor-fit", "poor fit", ORANGE)):
        if len(middle := (start + (end - start) / 2)[table["status"] == status]):
            axes.plot(
                middle, np.zeros(len(middle)), "x", color=colour, label=name, clip_on=False, rasterized=many
            )
    axes.set(ylabel=DENSITY_UNIT, ylim=(0, None))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=6, borderaxespad=0)


def draw_histograms(
    figure: Figure, range_km: np.ndarray, slnr_db: np.ndarray, observed: np.ndarray, expected: np.ndarray
) -> None:
    """Draw ranges and their fit in three well-filled SLNR bins. Counts are (bins, range bins)."""
    calls = observed.sum(1)
    chosen = np.unique(np.searchsorted(np.cumsum(calls), calls.sum() * np.array([0.05, 0.5, 0.9])))
    for axes, k in zip(figure.subplots(1, len(chosen), squeeze=False)[0], chosen, strict=True):
        scale = max(calls[k], 1) * np.diff(range_km)
        axes.stairs(observed[k] / scale, range_km, fill=True, color=BLUE, alpha=0.4)
        axes.plot((range_km[1:] + range_km[:-1]) / 2, expected[k] / scale, color=INK)
        axes.set(title=f"{slnr_db[k]:g} to {slnr_db[k + 1]:g} dB, {calls[k]:,} calls", xlabel=_RANGE)
    figure.axes[0].set_ylabel("Probability density (per km)")


def draw_surfaces(
    figure: Figure,
    range_km: np.ndarray,
    slnr_db: np.ndarray,
    images: dict[str, np.ndarray],
    near_km: float,
    calls: np.ndarray,
) -> None:
    """Draw five titled images, (bins, range bins), and the cumulative distribution of SLNR.

    The first two images share a scale of their own. The others are probabilities.
    """
    *panels, last = figure.subplots(3, 2).ravel()
    top = np.nanmax(list(images.values())[1])
    for number, (axes, (title, image)) in enumerate(zip(panels, images.items(), strict=True)):
        mesh = axes.pcolormesh(
            range_km, slnr_db, image, vmin=0, vmax=top if number < 2 else 1, rasterized=True
        )
        figure.colorbar(mesh)
        axes.set(title=title, xlabel=_RANGE, ylabel=_SLNR)
    panels[-1].axvline(near_km, color=RED, ls="--")
    last.plot(slnr_db, np.r_[0, np.cumsum(calls)] / max(calls.sum(), 1))
    last.set(title="Share of calls below an SLNR", xlabel=_SLNR, ylim=(0, 1.02))


def draw_parameters(figure: Figure, slnr_db: np.ndarray, bins: "DataFrame") -> None:
    """Draw σ, b and Pa of each SLNR bin, with log-normal 95% intervals."""
    panels = (
        ("sigma_m", "sigma_se", "Scale σ (km)", 1000),
        ("b", "b_se", "Shape b", 1),
        ("pa", "pa_se", "Pa", 1),
    )
    middle = (slnr_db[1:] + slnr_db[:-1]) / 2
    for axes, (name, error, title, unit) in zip(figure.subplots(1, 3), panels, strict=True):
        value, factor = bins[name] / unit, np.exp(1.96 * bins[error] / bins[name])
        axes.fill_between(middle, value / factor, value * factor, color=BLUE, alpha=0.2, lw=0)
        axes.plot(middle, value, ".-", color=BLUE)
        axes.set(title=title, xlabel=_SLNR, ylim=(0, 1.3 * value.max()))

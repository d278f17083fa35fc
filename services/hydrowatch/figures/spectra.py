"""The long-term spectrogram and the spectral probability density. Each draws on the axes that it is given."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from numpy.typing import NDArray

from hydrowatch.core.times import MINUTE
from hydrowatch.figures.figure import INK, LEVEL_UNIT, days, legend, time_axis
from hydrowatch.results.minutes import Minutes
from hydrowatch.results.spectra import level_shares, mean_levels, spectral_percentiles

_ROWS, _COLUMNS = 240, 720
"""The largest size of an image."""
_LINES = {1: ":", 10: "--", 50: "-", 90: "--", 99: ":"}
_IMAGE: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "none"}
_PALE = ListedColormap(colormaps["YlGnBu"](np.linspace(0.05, 0.62, 64)))  # dark lines must show on it


def _log_rows(top_hz: int) -> NDArray[np.intp]:
    """Return the first 1 Hz band of each row of an image whose logarithmic axis starts at 0.5 Hz."""
    edges = np.geomspace(0.5, top_hz + 0.5, _ROWS + 1)
    return (np.sqrt(edges[:-1] * edges[1:]) - 0.5).astype(np.intp)


def _frequency_axis(axis: Axis, top_hz: int) -> tuple[float, float]:
    """The axis is linear in the logarithm of frequency, so that an image needs no warping."""
    steps = (1, 2, 5) if top_hz < 300 else (1,)
    ticks = [step * 10**power for power in range(6) for step in steps if step * 10**power <= top_hz]
    axis.set_major_locator(ticker.FixedLocator(np.log10(ticks).tolist()))
    axis.set_major_formatter(ticker.FixedFormatter([str(tick) for tick in ticks]))
    axis.set_label_text("Hz")
    return float(np.log10(0.5)), float(np.log10(top_hz + 0.5))


def spectrogram(axes: Axes, minutes: Minutes) -> ScalarMappable:
    """A cell is the mean power of the minutes and bands in it. Without a usable minute it stays blank."""
    spectra, top_hz = minutes.spectra, minutes.spectra.shape[1]
    step_ns = minutes.step * MINUTE
    column_ns = step_ns * ceil((minutes.end_ns - minutes.start_ns) / step_ns / _COLUMNS)
    first = minutes.start_ns // column_ns
    columns, starts = np.unique(minutes.times_ns // column_ns - first, return_index=True)
    bands, rows = np.unique(_log_rows(top_hz), return_inverse=True)
    image = np.full((columns[-1] + 1, len(bands)), np.nan)
    image[columns] = mean_levels(spectra, starts, bands)
    low, high = np.nanpercentile(image, [1, 98.5])
    span = days([first * column_ns, (first + len(image)) * column_ns])
    drawn = axes.imshow(
        image.T[rows],
        extent=(span[0], span[1], *_frequency_axis(axes.yaxis, top_hz)),
        vmin=low,
        vmax=high,
        **_IMAGE,
    )
    axes.grid(False)
    axes.set_ylim(bottom=np.log10(0.8))
    time_axis(axes, minutes.start_ns, minutes.end_ns)
    return drawn


def spectral_density(axes: Axes, minutes: Minutes) -> ScalarMappable:
    """Show how often each level occurs at each frequency, under the percentiles of every 1 Hz band."""
    spectra, top_hz = minutes.spectra, minutes.spectra.shape[1]
    lines = spectral_percentiles(spectra, list(_LINES))
    low, high = np.floor(np.nanmin(lines)) - 4, np.ceil(np.nanmax(lines)) + 4
    bands, rows = np.unique(_log_rows(top_hz), return_inverse=True)
    image = np.ma.masked_equal(level_shares(spectra, bands, low, high)[rows].T, 0)
    drawn = axes.imshow(
        image,
        extent=(*_frequency_axis(axes.xaxis, top_hz), low, high),
        cmap=_PALE,
        vmin=0,
        vmax=np.percentile(image.compressed(), 95),
        **_IMAGE,
    )
    at = np.log10(np.arange(1, top_hz + 1))
    for (percentile, style), line in zip(_LINES.items(), lines, strict=True):
        label = {1: "P1, P99", 10: "P10, P90", 50: "median"}.get(percentile)
        axes.plot(at, line, style, color=INK, lw=1, label=label)
    axes.set_xlim(left=np.log10(0.9))
    axes.set_ylabel(LEVEL_UNIT)
    legend(axes)
    return drawn

"""Figures of minutes, spectra and weekly percentiles. Each function draws on the axes that it is given."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps, dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from numpy.typing import ArrayLike, NDArray

from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, MINUTE, WEEK
from hydrowatch.figures.calls import draw_density
from hydrowatch.figures.figure import BLUE, GREEN, INK, LEVEL_UNIT, RED
from hydrowatch.results.minutes import Minutes
from hydrowatch.whales.density.table import density_table

_ROWS, _COLUMNS = 240, 720
"""The most that an image has."""
_LINES = {1: ":", 10: "--", 50: "-", 90: "--", 99: ":"}
_IMAGE: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "none"}
_PALE = ListedColormap(colormaps["YlGnBu"](np.linspace(0.05, 0.62, 64)))  # dark lines must show on it


def days(times_ns: ArrayLike) -> NDArray[np.float64]:
    """As matplotlib counts time."""
    return np.asarray(times_ns) / DAY


def legend(axes: Axes) -> None:
    """Above the axes. If it needs several rows, they make room."""
    labels = axes.get_legend_handles_labels()[1]
    width, height = np.divide(axes.figure.bbox.size, axes.figure.dpi)
    rows = ceil(sum(0.36 + 0.07 * len(label) for label in labels) / (width - 0.3))
    x, y, across, up = axes.get_position().bounds
    axes.set_position((x, y, across, up - 0.19 * (rows - 1) / height))
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=ceil(len(labels) / rows),
        borderaxespad=0,
        columnspacing=0.9,
        handlelength=1.5,
        handletextpad=0.4,
    )


def time_axis(axes: Axes, start_ns: int, end_ns: int) -> None:
    locator = dates.AutoDateLocator(minticks=2, maxticks=max(5, int(axes.figure.bbox.width / 90)))
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    axes.set_xlim(start_ns / DAY, end_ns / DAY)


def weekly_percentiles(axes: Axes, weeks: Sequence[WeeklyLevels]) -> None:
    """Each week is a step, and a missing week a gap."""
    first, last = weeks[0].week_ns, weeks[-1].week_ns
    edges = days(np.arange(first, last + 2 * WEEK, WEEK))

    def level(percentile: int) -> NDArray[np.float64]:
        values = np.full(len(edges), np.nan)
        places = [(week.week_ns - first) // WEEK for week in weeks]
        values[places] = np.array([getattr(week, f"p{percentile}") for week in weeks], float)
        return np.repeat(values[:-1], 2)

    steps = np.repeat(edges, 2)[1:-1]
    for low, high, alpha in ((1, 99, 0.12), (10, 90, 0.25)):
        axes.fill_between(
            steps, level(low), level(high), color=BLUE, alpha=alpha, lw=0, label=f"P{low}–P{high}"
        )
    axes.plot(steps, level(50), color=BLUE, label="median")
    axes.plot(steps, level(10), color=INK, label="P10")
    axes.set_ylabel(LEVEL_UNIT)


def open_days(axes: Axes, week: WeeklyLevels) -> None:
    """What an early warning rests on: the P10 of each of the open week's days that has six hours."""
    known = [day for day, minutes in enumerate(week.daily_minutes) if minutes >= 360]
    if known:
        at = days([week.week_ns + day * DAY for day in known])
        levels = np.array(week.daily_p10, float)[known]
        axes.plot(at, levels, "+", color=GREEN, label="days of this week")


def call_density(axes: Axes, windows: Sequence[CallDensity], area_km2: int) -> None:
    """Labelled per ``area_km2``, as densities per single km² are mostly zeros."""
    draw_density(axes, density_table(windows))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value * area_km2:g}")
    axes.set_ylabel(f"calls per {area_km2:,} km² and minute")
    time_axis(axes, windows[0].window_start_ns, windows[-1].window_end_ns)
    legend(axes)


def airgun_exposure(axes: Axes, series: Sequence[AirgunExposure]) -> None:
    at = days(np.array([exposure.time_ns for exposure in series]))
    axes.plot(at, np.array([exposure.csel_db for exposure in series], float), "o", ms=3, mew=0, color=RED)
    axes.margins(y=0.1)
    axes.set_ylabel("dB re 1 µPa²s")
    time_axis(axes, series[0].time_ns - 5 * MINUTE, series[-1].time_ns + 5 * MINUTE)


def minute_levels(axes: Axes, minutes: Minutes, band: str) -> None:
    """Dots, because a line would bridge gaps and suggest that nothing lies between samples."""
    at, levels = days(minutes.times_ns + MINUTE // 2), minutes.levels(band)
    size = 2.2 if len(at) > 200 else 4
    axes.plot(at, levels, "o", ms=size, mew=0, color=BLUE, label="minute")
    if len(bad := at[~minutes.usable]):
        strip = axes.get_xaxis_transform()
        axes.plot(bad, np.full(len(bad), 0.02), "|", ms=7, color=RED, transform=strip, label="unusable")
    axes.margins(y=0.1)
    axes.set_ylabel(LEVEL_UNIT)
    time_axis(axes, minutes.start_ns, minutes.end_ns)
    legend(axes)


def _log_rows(top_hz: int) -> NDArray[np.intp]:
    """For each row of an image on a logarithmic axis from 0.5 Hz up, its first 1 Hz band."""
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

    def total(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.add.reduceat(np.add.reduceat(values, bands, axis=1), starts, axis=0)

    known = ~np.isnan(spectra)
    power = np.exp(spectra * np.float32(np.log(10) / 10), where=known, out=np.zeros_like(spectra))
    image = np.full((columns[-1] + 1, len(bands)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        image[columns] = 10 * np.log10(total(power) / total(known.astype(np.float32)))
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


def spectral_percentiles(spectra: NDArray[np.float32], percentiles: Sequence[float]) -> NDArray[np.float32]:
    """(percentiles, frequencies): the lowest level that so many per cent of minutes do not exceed."""
    ordered = np.sort(np.ascontiguousarray(spectra.T))  # NaN goes last
    known = (~np.isnan(ordered)).sum(axis=1)
    ranks = np.ceil(np.outer(known, percentiles) / 100).astype(int).clip(1) - 1
    return np.take_along_axis(ordered, ranks, axis=1).T


def spectral_density(axes: Axes, minutes: Minutes) -> ScalarMappable:
    """How often each level occurs at each frequency, under the percentiles of every 1 Hz band."""
    spectra, top_hz = minutes.spectra, minutes.spectra.shape[1]
    lines = spectral_percentiles(spectra, list(_LINES))
    low, high = np.floor(np.nanmin(lines)) - 4, np.ceil(np.nanmax(lines)) + 4
    bands, rows = np.unique(_log_rows(top_hz), return_inverse=True)
    edges = np.arange(low, high + 0.25, 0.5)
    shares = []
    for levels in np.split(spectra, bands[1:], axis=1):
        known = levels[~np.isnan(levels)]
        counts, _ = np.histogram(known, len(edges) - 1, (low, high))
        shares.append(100 * counts / max(len(known), 1) / 0.5)
    image = np.ma.masked_equal(np.array(shares)[rows].T, 0)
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

"""Charts by frequency: the long-term spectrogram, the spectral probability density, and a change."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil, inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.spectra import Floats, Spectra, band_edges_hz
from hydrowatch.figures.chart import (
    INK,
    LEVEL_UNIT,
    ORANGE,
    PALETTE,
    RED,
    Chart,
    Spec,
    axis,
    frequency_axis,
    time_axis,
)
from hydrowatch.figures.levels import LISTEN, mark_coverage
from hydrowatch.results.level_counts import STEP_DB, LevelCounts
from hydrowatch.results.minutes import Steps
from hydrowatch.results.spectra import mean_levels, percentiles

_ROWS = 300
"""A spectrogram is drawn at least this many pixels high."""
_RISE_AND_FALL = [[0, "#053061"], [0.3, "#6bacd1"], [0.5, "#f1efec"], [0.7, "#e58368"], [1, "#67001f"]]
_CELL_DB = 0.5
_PALE = [[0, "#f7fbe8"], [0.4, "#b5e2c4"], [1, "#3fa9c9"]]  # dark lines must show on it
_LINES = {"median": (INK, "solid"), "P10": (INK, "dash"), "P90": (INK, "dash"), "P1": (INK, "dot")}
_LINES |= {"P99": (INK, "dot"), "mean": (RED, "solid"), "loudest": (ORANGE, "solid")}


class Spectrogram(NamedTuple):
    edges_ns: NDArray[np.int64]
    edges_hz: Floats
    cells: Spectra
    """(times, frequencies), with NaN where no minute is usable."""


def spectrogram(spectra: Steps, show: str, pixels: int, span_hz: tuple[float, float]) -> Spectrogram:
    """Reduce spectra to cells no smaller than a pixel, as a screen would drop those and an event with them.

    ``show`` is ``mean`` for the mean power of a cell's minutes, ``loudest`` for their highest level, or
    ``change`` for the mean less the band's median over the period. Of several bands in a cell, the loudest or
    most changed is shown. ``pixels`` is the plot's width, and ``span_hz`` the frequencies that are wanted.
    """
    start_ns, end_ns = spectra.start_ns, spectra.end_ns
    pixel_ns = ceil((end_ns - start_ns) / pixels)
    column_ns = spectra.step_ns * ceil(pixel_ns / spectra.step_ns)
    inner_ns = np.arange(-(-(start_ns + pixel_ns) // column_ns) * column_ns, end_ns - pixel_ns + 1, column_ns)
    edges_hz = band_edges_hz(spectra.values.shape[1])
    rows = _log_rows(edges_hz, _ROWS, span_hz)
    levels, usable = spectra.values[:, rows[0] : rows[-1]], spectra.usable
    columns = np.full((len(inner_ns) + 1, levels.shape[1]), np.nan, np.float32)
    cuts = [0, *spectra.times_ns.searchsorted(inner_ns), len(levels)]
    for column, (first, stop) in zip(columns, pairwise(cuts), strict=True):
        if len(part := levels[first:stop]):
            column[:] = np.fmax.reduce(part) if show == "loudest" else mean_levels(part, usable[first:stop])
    if show == "change":
        columns -= percentiles(columns, [50])
    cells = np.fmax.reduceat(columns, rows[:-1] - rows[0], axis=1)
    if show == "change":
        lowest = np.fmin.reduceat(columns, rows[:-1] - rows[0], axis=1)
        cells = np.where(-lowest > cells, lowest, cells)
    return Spectrogram(np.r_[start_ns, inner_ns, end_ns], edges_hz[rows], cells)


def spectrogram_chart(image: Spectrogram, spectra: Steps, show: str) -> Chart:
    """The colours reach up to the loudest cell, so that no tone shares its colour with speckle."""
    known = np.flatnonzero(np.isfinite(image.cells).any(axis=0))
    span_hz = image.edges_hz[[known[0], known[-1] + 1]]
    chart = Chart(time_axis(spectra.start_ns, spectra.end_ns), frequency_axis(*span_hz), 440)
    half_ms = int(np.median(np.diff(image.edges_ns))) // 2_000_000
    short = half_ms <= 5 * 60_000
    hover = "%{x} UTC<br>%{y} Hz<br><b>%{z:.2f} dB</b>" + (LISTEN if short else "<br>Click to zoom in.")
    click = {"listen_ms": [-half_ms, half_ms]} if short else {"around_ms": half_ms}
    look: Spec = {"hovertemplate": f"{hover}<extra></extra>", "meta": click}
    if show == "change":
        most = np.clip(np.nanmax(np.abs(image.cells)), 5, 15)  # a drop must show beside a much larger rise
        unit, look = "dB from the median", look | {"zmin": -most, "zmax": most, "colorscale": _RISE_AND_FALL}
    else:
        low = np.nanpercentile(image.cells, 1)
        unit, look = LEVEL_UNIT, look | {"zmin": low, "zmax": max(np.nanmax(image.cells), low + 10)}
    chart.image(image.edges_ns, image.edges_hz, image.cells.T, unit, **look)
    mark_coverage(chart, spectra)
    return chart


def distribution_chart(found: LevelCounts, lines: Mapping[str, tuple[Floats, Floats]]) -> Chart:
    """Show how often each level occurs at each frequency, under ``lines`` of hertz and levels by name."""
    rows, group = _log_rows(found.edges_hz, _ROWS), round(_CELL_DB / STEP_DB)
    firsts = np.arange(0, found.counts.shape[1], group)
    counts = np.add.reduceat(np.add.reduceat(found.counts, rows[:-1], dtype=float), firsts, axis=1)
    shares = np.where(counts > 0, 100 * counts / counts.sum(axis=1, keepdims=True).clip(1) / _CELL_DB, np.nan)
    edges_db = (found.lowest - 0.5 + np.append(firsts, firsts[-1] + group)) * STEP_DB
    chart = Chart(frequency_axis(*found.edges_hz[[0, -1]]), axis(LEVEL_UNIT), 420)
    look = {"colorscale": _PALE, "zmin": 0, "zmax": np.nanpercentile(shares, 95), "hoverinfo": "skip"}
    chart.image(found.edges_hz[rows], edges_db, shares.T, "% of minutes per dB", hovertemplate="", **look)
    for name, (hz, levels) in lines.items():
        chart.line(hz, levels, name, *_LINES[name], line={"width": 1.1}, hovertemplate="%{y:.2f} dB")
    chart.layout["hovermode"] = "x unified"
    return chart


def change_chart(hz: Floats, changes_db: Mapping[str, Floats]) -> Chart:
    """Draw how much each frequency changed, against each of several references."""
    chart = Chart(frequency_axis(hz[0], hz[-1]), axis("Change of P10, dB", rangemode="tozero"), 290)
    for (name, change_db), color in zip(changes_db.items(), PALETTE, strict=False):
        chart.line(hz, change_db, name, color, hovertemplate="%{x} Hz<br>%{y:+.1f} dB<extra></extra>")
    chart.rule(y=0)
    return chart


def _log_rows(edges_hz: Floats, pixels: int, span_hz: tuple[float, float] = (0, inf)) -> NDArray[np.intp]:
    """Choose among the edges around ``span_hz``, so that each row fills a pixel of a logarithmic axis."""
    first = np.clip(edges_hz.searchsorted(span_hz[0], "right") - 1, 0, len(edges_hz) - 2)
    last = np.clip(edges_hz.searchsorted(span_hz[1]), first + 1, len(edges_hz) - 1)
    ratio, rows = (edges_hz[last] / edges_hz[first]) ** (1 / pixels), [first]
    while (row := edges_hz.searchsorted(edges_hz[rows[-1]] * ratio)) < last:
        rows.append(row)
    if edges_hz[rows[-1]] * ratio > edges_hz[last]:
        rows.pop()
    return np.array([*rows, last])

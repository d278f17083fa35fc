"""Charts by frequency: the long-term spectrogram, the spectral probability density, and a change."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil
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
    axis,
    frequency_axis,
    time_axis,
)
from hydrowatch.figures.levels import mark_coverage
from hydrowatch.results.level_counts import STEP_DB, LevelCounts
from hydrowatch.results.minutes import Steps
from hydrowatch.results.spectra import mean_levels, percentiles

_ROWS, _COLUMNS = 300, 750
"""The largest size of an image. A screen would drop further cells, and a tone or an event with them."""
_CELL_DB = 0.5
_PALE = [[0, "#f7fbe8"], [0.4, "#b5e2c4"], [1, "#3fa9c9"]]  # dark lines must show on it
_LINES = {"median": (INK, "solid"), "P10": (INK, "dash"), "P90": (INK, "dash"), "P1": (INK, "dot")}
_LINES |= {"P99": (INK, "dot"), "mean": (RED, "solid"), "loudest": (ORANGE, "solid")}


class Spectrogram(NamedTuple):
    edges_ns: NDArray[np.int64]
    edges_hz: Floats
    cells: Spectra
    """(times, frequencies), with NaN where no minute is usable."""


def spectrogram(spectra: Steps, *, loudest: bool = False, relative: bool = False) -> Spectrogram:
    """A cell is the mean power of its minutes, or their ``loudest``, in the loudest of its bands.

    With ``relative``, each band's median over the period is taken off first.
    """
    column_ns = spectra.step_ns * ceil((spectra.end_ns - spectra.start_ns) / spectra.step_ns / _COLUMNS)
    edges_ns = np.arange(spectra.start_ns // column_ns * column_ns, spectra.end_ns + column_ns, column_ns)
    columns = np.full((len(edges_ns) - 1, spectra.values.shape[1]), np.nan, np.float32)
    usable = spectra.usable
    for column, (first, stop) in zip(columns, pairwise(spectra.times_ns.searchsorted(edges_ns)), strict=True):
        if len(part := spectra.values[first:stop]):
            column[:] = np.fmax.reduce(part) if loudest else mean_levels(part, usable[first:stop])
    if relative:
        columns -= percentiles(columns, [50])
    edges_hz = band_edges_hz(columns.shape[1])
    rows = _log_rows(edges_hz)
    edges_ns = edges_ns.clip(spectra.start_ns, spectra.end_ns)
    return Spectrogram(edges_ns, edges_hz[rows], np.fmax.reduceat(columns, rows[:-1], axis=1))


def spectrogram_chart(image: Spectrogram, spectra: Steps, *, relative: bool = False) -> Chart:
    """The colours reach up to the loudest cell, so that no tone shares its colour with speckle."""
    chart = Chart(time_axis(spectra.start_ns, spectra.end_ns), frequency_axis(*image.edges_hz[[0, -1]]), 420)
    low = 0 if relative else np.nanpercentile(image.cells, 1)
    unit = "dB above the median" if relative else LEVEL_UNIT
    hover = "%{x} UTC<br>%{y} Hz<br><b>%{z:.2f} dB</b><extra></extra>"
    scale = {"zmin": low, "zmax": max(np.nanmax(image.cells), low + 10)}
    chart.image(image.edges_ns, image.edges_hz, image.cells.T, unit, hovertemplate=hover, **scale)
    mark_coverage(chart, spectra)
    return chart


def distribution_chart(found: LevelCounts, lines: Mapping[str, tuple[Floats, Floats]]) -> Chart:
    """Show how often each level occurs at each frequency, under ``lines`` of hertz and levels by name."""
    rows, group = _log_rows(found.edges_hz), round(_CELL_DB / STEP_DB)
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


def _log_rows(edges_hz: Floats) -> NDArray[np.intp]:
    """Choose among the edges, so that no row is much thinner than a pixel of a logarithmic axis."""
    wanted = np.geomspace(edges_hz[0], edges_hz[-1], _ROWS + 1)
    return np.unique(edges_hz.searchsorted(wanted).clip(max=len(edges_hz) - 1))

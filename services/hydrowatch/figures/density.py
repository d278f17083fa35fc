"""Charts of a fitted model of call density: its localization function, and the noise that deafens."""

import numpy as np
import pandas as pd

from hydrowatch.figures.chart import BLUE, INK, RED, Chart, axis, faint, steps
from hydrowatch.whales.distance.model import Model, RangeCounts
from hydrowatch.whales.distance.survey import Survey

_RANGE, _SLNR = "Range (km)", "SLNR (dB)"
_PIXELS = 120


def range_charts(survey: Survey, counts: RangeCounts) -> list[Chart]:
    """Draw the ranges of the calls and their fit, in a faint, a middling and a loud SLNR bin."""
    calls, edges_km, charts = counts.observed.sum(1), survey.cells.edges_m / 1000, []
    for k in np.unique(np.searchsorted(np.cumsum(calls), calls.sum() * np.array([0.05, 0.5, 0.9]))):
        low, high = survey.slnr_edges[k : k + 2]
        slnr = f"{low:g} dB or more" if k == survey.bins - 1 else f"{low:g} to {high:g} dB"
        chart = Chart(axis(f"{_RANGE} at {slnr}"), axis("Calls per km", rangemode="tozero"), 260)
        at, observed = steps(edges_km[:-1], edges_km[1:], counts.observed[k] / np.diff(edges_km))
        chart.line(at, observed, "localized", BLUE, fill="tozeroy", fillcolor=faint(BLUE, 0.3))
        chart.line((edges_km[1:] + edges_km[:-1]) / 2, counts.expected[k] / np.diff(edges_km), "fitted", INK)
        charts.append(chart)
    return charts


def localization_charts(survey: Survey, model: Model, bins: pd.DataFrame) -> list[Chart]:
    """Draw g by range and SLNR, and each bin's Pa with its log-normal 95% interval."""
    edges_m = np.linspace(0, survey.settings.max_range_m, _PIXELS + 1)
    curve = Chart(axis(_RANGE), axis(_SLNR))
    curve.image(
        edges_m / 1000, survey.slnr_edges, model.g((edges_m[1:] + edges_m[:-1]) / 2), "g", zmin=0, zmax=1
    )
    middle = (survey.slnr_edges[1:] + survey.slnr_edges[:-1]) / 2
    pa, factor = bins["pa"], np.exp(1.96 * np.minimum(bins["pa_se"] / bins["pa"].clip(1e-5), 1))
    share = Chart(axis(_SLNR), axis("Share", range=[0, 1.05], hoverformat=".3f"))
    share.band(middle, pa / factor, pa * factor, "", BLUE, 0.2)
    share.line(middle, pa, "Pa", BLUE)
    share.line(
        survey.slnr_edges[1:],
        bins["calls"].cumsum() / max(bins["calls"].sum(), 1),
        "fainter calls",
        INK,
        "dot",
    )
    return [curve, share]


def hearing_chart(counted: pd.Series, quiet_db: float, deaf_db: float) -> Chart:
    """Draw the share of the calls that is counted, up to a little beyond the noise that deafens."""
    shown = counted.loc[min(quiet_db, deaf_db - 10) : deaf_db + 10]
    chart = Chart(axis("Noise (dB re 1 µPa)"), axis("Share counted", range=[0, 1.05], hoverformat=".2f"), 240)
    chart.line(shown.index, shown, "", BLUE)
    chart.shade(deaf_db, shown.index[-1], RED, "too loud to count")
    return chart

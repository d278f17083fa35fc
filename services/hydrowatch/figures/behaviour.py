"""These charts of behavioural response follow figures 5 to 8 of Thode et al. (2020)."""

from itertools import cycle

import numpy as np
import pandas as pd

from hydrowatch.figures.chart import BLUE, GREEN, GREY, ORANGE, PALETTE, Chart, axis, time_axis
from hydrowatch.whales.behaviour.results import BIN_DB

_ALONG = {"noise": "Noise, dB re 1 µPa", "csel": "Airgun cSEL, dB re 1 µPa²s"}
_SOURCE = "Source level, dB re 1 µPa m"
_DENSITY = "Calls/km²/min"
_SMALL_NUMBERS = {"rangemode": "tozero", "hoverformat": ".3~g", "exponentformat": "none"}


def density_charts(curves: pd.DataFrame) -> list[Chart]:
    """Draw call density by noise and, if there were airguns, by exposure."""
    charts = []
    for along, title in _ALONG.items():
        own = curves[curves["along"] == along]
        if own.empty:
            continue
        chart = Chart(axis(title), axis(_DENSITY, range=[0, 1.5 * curves["value"].max()], **_SMALL_NUMBERS))
        held = own["csel_db"].fillna(0) if along == "noise" else own["noise_db"]
        for (level, curve), color in zip(own.groupby(held), cycle(PALETTE), strict=False):
            exposure = f"cSEL {level:g} dB" if level else "no airguns"
            _curve(chart, curve, exposure if along == "noise" else f"in {level:g} dB of noise", color)
        charts.append(chart)
    return charts


def source_charts(curves: pd.DataFrame) -> list[Chart]:
    """Draw source level by noise, its sensitivity, and the level by exposure if there were airguns."""
    error = 1.96 * curves["sensitivity_se"]
    slopes = curves.assign(
        value=curves["sensitivity"], lower=curves["sensitivity"] - error, upper=curves["sensitivity"] + error
    )
    panels = (
        (curves, "noise", _SOURCE),
        (slopes, "noise", "Sensitivity, dB per dB"),
        (curves, "csel", _SOURCE),
    )
    charts = []
    for table, along, title in panels:
        chart, own = Chart(axis(_ALONG[along]), axis(title)), table[table["along"] == along]
        for _, curve in own.groupby(["unmasked", "range_m"]):
            unmasked, range_m = curve["unmasked"].iloc[0], curve["range_m"].iloc[0]
            widest = range_m == curves["range_m"].max()
            if unmasked or widest:
                name = f"{'unmasked' if unmasked else 'as heard'}, {range_m / 1000:g} km"
                _curve(chart, curve, name, (BLUE if widest else GREEN) if unmasked else ORANGE)
        for level in (0, 1) if table is slopes else ():
            chart.rule(y=level)
        charts += [chart] * bool(chart.traces)
    return charts


def distribution_charts(cells: pd.DataFrame, floor_db: float) -> list[Chart]:
    """Draw p(SL | NL) as heard and unmasked, and then the distribution of all source levels."""
    noise, source = (
        np.arange(cells[name].min(), cells[name].max() + 1.5 * BIN_DB, BIN_DB)
        for name in ("noise_db", "source_level_db")
    )
    charts, overall = [], Chart(axis(_SOURCE), axis("Share of calls per dB", hoverformat=".3f"))
    for unmasked, own in cells.groupby("unmasked"):
        name, color = ("unmasked", BLUE) if unmasked else ("as heard", ORANGE)
        filled = own[own.groupby("noise_db")["calls"].transform("sum") >= min(20, own["calls"].max())]
        grid = filled.pivot_table("conditional", "source_level_db", "noise_db")
        chart = Chart(axis(_ALONG["noise"]), axis(_SOURCE, range=source[[0, -1]]), 340)
        shares = 100 * grid.reindex(index=source[:-1], columns=noise[:-1])
        chart.image(noise, source, shares, f"% of calls per dB, {name}", zmin=0, zmax=12)
        chart.line(noise, noise + floor_db, "", GREY, "dash")
        charts.append(chart)
        marginal = own.groupby("source_level_db")["joint"].sum() * BIN_DB
        overall.line(marginal.index + BIN_DB / 2, marginal, name, color)
    return [*charts, overall]


def corrections_chart(table: pd.DataFrame) -> Chart:
    """Draw each window's density before and after the two corrections."""
    starts, ends = (table[name].astype("int64").to_numpy() for name in ("window_start", "window_end"))
    chart = Chart(time_axis(starts[0], ends[-1]), axis(_DENSITY, **_SMALL_NUMBERS))
    lines = {"as heard": ORANGE, "unmasked": BLUE, "at the reference noise": GREEN}
    values = table[["measured_density", "density", "reference_density"]].to_numpy(float)
    for (name, color), column in zip(lines.items(), values.T, strict=True):
        chart.steps(starts, ends, column, name, color)
    labels = [[f"{name}: {v:.3g}" for name, v in zip(lines, row, strict=True) if v >= 0] for row in values]
    chart.describe(starts, ends, ["\n".join(label) for label in labels])
    doubtful = table["status"] != "ok"
    chart.strip(
        starts[doubtful], ends[doubtful], table["status"][doubtful].tolist(), "status is not ok", GREY
    )
    return chart


def _curve(chart: Chart, curve: pd.DataFrame, name: str, color: str) -> None:
    x = curve[f"{curve['along'].iloc[0]}_db"]
    chart.band(x, curve["lower"], curve["upper"], "", color, 0.15)
    chart.line(x, curve["value"], name, color)

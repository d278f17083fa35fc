"""Behavioural response: figures 5 to 8 of Thode et al. (2020), and the corrected densities."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hydrowatch.figures.figure import BLUE, GREEN, GREY, INK, ORANGE

_NOISE = "In-band noise, dB re 1 µPa"
_SOURCE = "SL, dB re 1 µPa m"
_CSEL = "Airgun cSEL, dB re 1 µPa²s"
_DENSITY = "Calls/km²/min"
_MASKING = ("Masked", "Unmasked")
_CELL_DB = 2.0


def draw_call_density(figure: Figure, curves: pd.DataFrame) -> None:
    by_csel = curves[curves["along"] == "csel"]
    panels = figure.subplots(1, 1 + (not by_csel.empty), sharey=True, squeeze=False)[0]
    for csel, curve in curves[curves["along"] == "noise"].groupby("csel_db", dropna=False):
        _band(panels[0], curve, "noise_db", "No airguns" if np.isnan(csel) else f"cSEL {csel:g} dB")
    panels[0].set(xlabel=_NOISE, ylabel=_DENSITY, ylim=(0, 1.5 * curves["value"].max()))
    panels[0].legend()
    if not by_csel.empty:
        _band(panels[1], by_csel, "csel_db", "")
        panels[1].set(xlabel=_CSEL, title=f"At {by_csel['noise_db'].iloc[0]:g} dB of noise")


def draw_distributions(figure: Figure, cells: pd.DataFrame, floor_db: float) -> None:
    """A row for the masked and one for the unmasked: joint, marginal and conditional."""
    noise, source = (
        np.arange(cells[name].min(), cells[name].max() + 1.5 * _CELL_DB, _CELL_DB)
        for name in ("noise_db", "source_level_db")
    )
    rows = figure.subplots(cells["unmasked"].nunique(), 3, squeeze=False)
    for (left, middle, right), (unmasked, own) in zip(rows, cells.groupby("unmasked"), strict=True):
        for axes, name, title in ((left, "joint", "p(SL, NL)"), (right, "conditional", "p(SL | NL)")):
            grid = own.pivot_table(name, "source_level_db", "noise_db").reindex(
                index=source[:-1], columns=noise[:-1]
            )
            top = np.log10(cells[name].max())
            mesh = axes.pcolormesh(noise, source, np.log10(grid), vmin=top - 3, vmax=top, rasterized=True)
            figure.colorbar(mesh, ax=axes)
            axes.plot(noise, noise + floor_db, color=GREY, linestyle="--")
            axes.set(
                xlabel=_NOISE,
                ylabel=_SOURCE,
                ylim=source[[0, -1]],
                title=f"{_MASKING[unmasked]}: log10 {title}",
            )
        for name, label in (("noise_db", "Noise"), ("source_level_db", "Source")):
            marginal = own.groupby(name)["joint"].sum() * _CELL_DB
            middle.plot(marginal.index + _CELL_DB / 2, marginal, label=label)
        middle.set(xlabel="dB", ylabel="Probability per dB")
        middle.legend()


def draw_source_levels(figure: Figure, curves: pd.DataFrame) -> None:
    """Masked on the left and unmasked on the right: level, sensitivity, and level by exposure."""
    exposed = bool((curves["along"] == "csel").any())
    panels = figure.subplots(2 + exposed, curves["unmasked"].nunique(), sharey="row", squeeze=False)
    for column, (unmasked, own) in zip(panels.T, curves.groupby("unmasked"), strict=True):
        for range_m, both in own.groupby("range_m"):
            label, curve = f"Within {range_m / 1000:g} km", both[both["along"] == "noise"]
            _band(column[0], curve, "noise_db", label)
            slope, error = curve["sensitivity"], 1.96 * curve["sensitivity_se"]
            _band(
                column[1],
                curve.assign(value=slope, lower=slope - error, upper=slope + error),
                "noise_db",
                label,
            )
            if exposed:
                _band(column[2], both[both["along"] == "csel"], "csel_db", label)
                column[2].set(xlabel=_CSEL, ylabel=_SOURCE)
        column[0].set(title=_MASKING[unmasked], xlabel=_NOISE, ylabel=_SOURCE)
        column[0].legend()
        column[1].set(xlabel=_NOISE, ylabel="Sensitivity, ΔSL/ΔNL")
        for level in (0, 1):
            column[1].axhline(level, color=INK, linewidth=0.6, linestyle=":")


def draw_corrections(figure: Figure, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    middles = table["window_start"] + (table["window_end"] - table["window_start"]) / 2
    labels = {
        "measured_density": "Measured",
        "density": "Corrected for masking",
        "reference_density": "And for behaviour",
    }
    for (name, label), colour in zip(labels.items(), (ORANGE, BLUE, GREEN), strict=True):
        if table[name].notna().any():
            axes.plot(middles, table[name], label=label, color=colour, marker="." if len(table) < 200 else "")
    axes.set(ylabel=_DENSITY, ylim=(0, None))
    if axes.lines:
        figure.legend(loc="outside upper left", ncols=3)


def _band(axes: Axes, curve: pd.DataFrame, along: str, label: str) -> None:
    (line,) = axes.plot(curve[along], curve["value"], label=label)
    axes.fill_between(
        curve[along], curve["lower"], curve["upper"], color=line.get_color(), alpha=0.15, linewidth=0
    )

"""These functions give a study's results as tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hydrowatch.whales.behaviour.regression import Polynomial
from hydrowatch.whales.behaviour.study import Case, Study

BIN_DB = 2.0
_Z95 = 1.96
_CASE = ["quantity", "range_m", "unmasked", "airguns"]
_SLOPES = [*_CASE, "calls", "slope", "slope_se", "csel_slope", "csel_slope_se", "noise_order", "csel_order"]
_SLOPES += ["masking_se", "finding", "csel_finding"]
_CURVES = [*_CASE, "along", "noise_db", "csel_db", "value", "lower", "upper", "sensitivity", "sensitivity_se"]
_CELLS = ["range_m", "unmasked", "noise_db", "source_level_db", "calls", "joint", "conditional"]


def slopes(study: Study) -> pd.DataFrame:
    """Return each regression's linear slopes per dB of noise and exposure, and the orders BIC chose."""
    rows = []
    for case, (best, line, calls, masking_se, _) in study.regressions.items():
        ends = [
            np.ravel(line.sensitivity(line.noise.low, line.csel.low, axis)) if scale.varies else (np.nan,) * 2
            for axis, scale in enumerate((line.noise, line.csel))
        ]
        findings = [
            _finding(ends[axis][0], ends[axis][1], masking_se[axis], case.unmasked) for axis in (0, 1)
        ]
        rows.append((*case, calls, *ends[0], *ends[1], *np.max(best.terms, axis=0), masking_se[0], *findings))
    return pd.DataFrame(rows, columns=_SLOPES)


def _finding(slope: float, error: float, masking_error: float, unmasked: bool) -> str:
    """Call a slope a response only if neither chance nor masking can explain it."""
    if np.isnan(slope):
        return ""
    if not unmasked:
        return "masked"
    if abs(slope) > 2 * error:
        return "rises" if slope > 0 else "falls"
    return "may-be-masking" if slope**2 > 4 * (error**2 - masking_error**2) else "none-found"


def curves(study: Study) -> pd.DataFrame:
    """Return the chosen polynomials, traced ``along`` noise or exposure, in dB or calls/km²/min."""
    parts = [part for case, fit in study.regressions.items() for part in _curves(case, fit.best)]
    return pd.concat(parts, ignore_index=True)[_CURVES] if parts else pd.DataFrame(columns=_CURVES)


def _curves(case: Case, fit: Polynomial) -> Iterator[pd.DataFrame]:
    """Density is traced at a weak and a strong exposure, and source level at a middling one."""
    fractions = (0.2, 0.8) if case.quantity == "log_density" and fit.csel.varies else (0.5,)
    traces: list[tuple[int, np.ndarray | float, np.ndarray | float]] = [
        (0, np.linspace(*fit.noise, 41), round(float(np.interp(fraction, (0, 1), fit.csel))))
        for fraction in fractions
    ]
    if fit.csel.varies:
        traces.append((1, round(sum(fit.noise) / 2), np.linspace(*fit.csel, 41)))
    for axis, noise, csel in traces:
        (value, error), (slope, slope_error) = fit.predict(noise, csel), fit.sensitivity(noise, csel, axis)
        band = value + _Z95 * error * np.array([[0], [-1], [1]])
        columns = {
            "along": ("noise", "csel")[axis],
            "noise_db": noise,
            "csel_db": csel if case.airguns else np.nan,
        }
        values = zip(
            ("value", "lower", "upper"), np.exp(band) if case.quantity == "log_density" else band, strict=True
        )
        yield pd.DataFrame(
            case._asdict() | columns | dict(values) | {"sensitivity": slope, "sensitivity_se": slope_error}
        )


def distributions(study: Study) -> pd.DataFrame:
    """Return p(SL, NL) per dB² and p(SL | NL) per dB, in 2 dB cells named by their lower edges."""
    parts = []
    for range_m in study.ranges_m:
        for unmasked in (False, True):
            rows, weights = study.sample(range_m, unmasked)
            levels = {"noise_db": study.noise[rows], "source_level_db": study.calls.source_level_db[rows]}
            calls = (pd.DataFrame(levels) // BIN_DB * BIN_DB).assign(weight=weights)
            cells = calls.groupby(list(levels))["weight"].agg(calls="size", weight="sum").reset_index()
            cells["joint"] = cells["weight"] / weights.sum() / BIN_DB**2
            cells["conditional"] = (
                cells["weight"] / cells.groupby("noise_db")["weight"].transform("sum") / BIN_DB
            )
            parts.append(cells.assign(range_m=range_m, unmasked=unmasked)[_CELLS])
    return pd.concat(parts, ignore_index=True)

"""Call density per window: D = Σ 1/(Pa A) over the calls, divided by the minutes of effort.

Each call has the Pa of its SLNR bin and the area A of the sensors that worked at its time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaincinv

from hydrowatch.whales.distance.effort import Effort
from hydrowatch.whales.distance.model import Model, NoFitError
from hydrowatch.whales.distance.survey import OUT_OF_BAND, OUT_OF_RANGE, UNDER_FLOOR, UNRATED, Survey
from hydrowatch.whales.distance.tally import windows_with_calls

_M2_PER_KM2 = 1e6
_POOR_SHARE = 0.25
"""A window is marked if bins that fit poorly give more than this share of its density."""
_MIN_FAINT_CALLS, _NEAR_FLOOR_DB = 3, 4
"""A window that also has loud calls is masked only if this many calls are under or this near the floor."""
_NOTES = {
    "poor-fit": "much of the density rests on SLNR bins that fit poorly, and it may be too low",
    "masked": "too many calls were too faint to be localized",
    "no-effort": "too few sensors were working",
}


@dataclass(frozen=True)
class Densities:
    windows: pd.DataFrame
    """A row per window in time order, with columns named like the fields of CallDensity."""
    by_slnr: Callable[[], pd.DataFrame]
    """Gives ``window`` (a row number of ``windows``) and SlnrShare's fields, for each bin with calls."""


@dataclass(frozen=True)
class _WindowSums:
    """Calls per km² in each window, before division by time."""

    total: np.ndarray
    variance: np.ndarray
    next_weight: np.ndarray
    """This is what one more call would add to ``total``."""
    faint_share: np.ndarray
    """Of all the calls made, the least share that was under the floor or in a blind bin."""
    faint_calls: np.ndarray
    poor_share: np.ndarray
    """The share of ``total`` from bins that fit poorly."""


class _Counts:
    """A tally as matrices with a row per window. They are the same for any order or grouping of the calls."""

    def __init__(self, survey: Survey, tally: np.ndarray, effort: Effort) -> None:
        self.kind, self.near = tally["kind"].copy(), tally["near"] & (tally["kind"] > OUT_OF_RANGE)
        self._layout, self._calls = tally["layout"].copy(), tally["calls"].astype(float)
        self._window = np.searchsorted(effort.start_ns, tally["start_ns"])
        self._windows, (_, self._layouts, self._bins, _) = len(effort.start_ns), survey.shape

    def by_layout(self, rows: np.ndarray, factor: np.ndarray | None = None) -> sparse.csr_array:
        return self._matrix(rows, self._layout[rows], self._layouts, factor)

    def by_bin(self, factor: np.ndarray | None = None) -> sparse.csr_array:
        """With a column per layout and SLNR bin."""
        rows = self.kind >= 0
        return self._matrix(
            rows, self._layout[rows] * self._bins + self.kind[rows], self._layouts * self._bins, factor
        )

    def number(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self._window[rows], self._calls[rows], self._windows).astype(np.int64)

    def _matrix(
        self, rows: np.ndarray, column: np.ndarray, width: int, factor: np.ndarray | None
    ) -> sparse.csr_array:
        values = self._calls[rows] * (1 if factor is None else factor[rows])
        return sparse.csr_array((values, (self._window[rows], column)), (self._windows, width))


def estimate(
    survey: Survey,
    tally: np.ndarray,
    model: Model | NoFitError,
    now_ns: int,
    factor: np.ndarray | None = None,
) -> Densities:
    """Estimate the density of every window. Without a model, the result is the near-range estimate.

    ``factor`` is a further weight for each row of the tally in the corrected density, taken as exact.
    """
    effort = Effort(survey, windows_with_calls(tally), now_ns)
    counts = _Counts(survey, tally, effort)
    minutes = np.where(effort.minutes > 0, effort.minutes, np.nan)
    used = (counts.kind >= 0) | (counts.kind == UNRATED)
    calls = counts.number(used)
    if isinstance(model, Model):
        found, by_slnr = _corrected(survey, model, counts, effort, minutes, factor)
        status, note = np.where(found.poor_share > _POOR_SHARE, "poor-fit", "ok"), ""
    else:
        found, by_slnr = (
            _near_range(survey, counts, effort, minutes, factor),
            partial(_bins_frame, survey, *[np.arange(0)] * 5),
        )
        status, note = np.full(len(minutes), "near-range"), str(model)
    masked = found.faint_share > survey.settings.max_masked_share
    masked &= found.faint_calls >= np.minimum(_MIN_FAINT_CALLS, calls)
    lower, upper = _interval(found)
    status = pd.Series(np.select([np.isnan(minutes), masked], ["no-effort", "masked"], status), dtype="str")
    windows = {
        "window_start_ns": effort.start_ns,
        "window_end_ns": effort.end_ns,
        "calls": calls,
        "measured_density": counts.by_layout(used) @ (_M2_PER_KM2 / survey.area_m2) / minutes,
        "density": np.where(masked, np.nan, found.total / minutes),
        "lower": lower / minutes,
        "upper": np.where(masked, np.nan, upper / minutes),
        "status": status,
        "effort_minutes": effort.minutes,
        "near_calls": counts.number(counts.near),
        "near_density": counts.by_layout(counts.near) @ (_M2_PER_KM2 / survey.near_area_m2) / minutes,
        "under_floor": counts.number(counts.kind == UNDER_FLOOR),
        "unrated": counts.number(counts.kind == UNRATED),
        "out_of_range": counts.number(counts.kind == OUT_OF_RANGE),
        "out_of_band": counts.number(counts.kind == OUT_OF_BAND),
        "note": status.map(_NOTES | {"ok": "", "near-range": note}).astype("str"),
    }
    return Densities(pd.DataFrame(windows), by_slnr)


def _near_range(
    survey: Survey, counts: _Counts, effort: Effort, minutes: np.ndarray, factor: np.ndarray | None
) -> _WindowSums:
    weight, faint = _M2_PER_KM2 / survey.near_area_m2, counts.near & (counts.kind == UNDER_FLOOR)
    total = counts.by_layout(counts.near, factor) @ weight
    variance = counts.by_layout(counts.near, None if factor is None else factor**2) @ weight**2
    lost = counts.by_layout(faint, factor) @ weight
    return _WindowSums(
        total,
        variance,
        effort.integrate(weight) / minutes,
        _share(lost, total),
        counts.number(faint),
        0 * total,
    )


def _corrected(
    survey: Survey,
    model: Model,
    counts: _Counts,
    effort: Effort,
    minutes: np.ndarray,
    factor: np.ndarray | None,
) -> tuple[_WindowSums, Callable[[], pd.DataFrame]]:
    pa, slopes = model.pa(survey)
    weight = _M2_PER_KM2 / (pa * survey.area_m2[:, None])
    # Each column of ``spread`` is the change in a weight under one independent error of the fit.
    spread = weight[..., None] * slopes @ np.linalg.cholesky(model.covariance)
    per_call = np.dstack([weight, weight * model.poor, weight * model.blind, spread])
    usual = np.array(model.calls) / sum(model.calls)

    rated, unrated = counts.by_bin(factor), counts.by_layout(counts.kind == UNRATED, factor)
    squares = rated if factor is None else counts.by_bin(factor**2)
    # Unrated calls are taken to be like the rated ones of their window, or else like the site's.
    number = counts.number(counts.kind >= 0)
    scale = 1 + counts.number(counts.kind == UNRATED) / np.maximum(number, 1) * (number > 0)
    rated = sparse.diags_array(scale) @ rated
    unrated = sparse.diags_array(1.0 * (number == 0)) @ unrated
    matrix = sparse.hstack([rated, unrated], "csr")
    values = np.vstack([per_call.reshape(weight.size, -1), np.einsum("k,gkp->gp", usual, per_call)])
    total, poor, blind = (matrix @ values[:, :3]).T
    sampling = scale**2 * (squares @ weight.ravel() ** 2) + unrated @ (weight**2 @ usual)
    fitting = sum(np.square(matrix @ values[:, at : at + 8]).sum(1) for at in range(3, values.shape[1], 8))

    next_weight = np.fmax(effort.integrate(weight @ usual) / minutes, _share(sampling, total))
    faint = counts.kind == UNDER_FLOOR
    lost = counts.by_layout(faint) @ weight[:, 0]
    low = survey.slnr_edges[:-1] < survey.slnr_edges[0] + _NEAR_FLOOR_DB
    faint_calls = counts.number(faint | np.isin(counts.kind, np.flatnonzero(low | model.blind)))
    # In a short window no call under the floor may be heard, but those just above it then abound.
    faint_share = np.maximum(
        _share(lost + blind, lost + total), _share(faint_calls, number + counts.number(faint))
    )
    found = _WindowSums(total, sampling + fitting, next_weight, faint_share, faint_calls, _share(poor, total))
    return found, lambda: _breakdown(survey, counts.by_bin(), weight, minutes)


def _breakdown(
    survey: Survey, counts: sparse.csr_array, weight: np.ndarray, minutes: np.ndarray
) -> pd.DataFrame:
    cells, bins = counts.tocoo(), survey.shape[2]
    layout, kind = np.divmod(cells.col, bins)
    keys, place = np.unique(cells.row.astype(np.int64) * bins + kind, return_inverse=True)
    calls, measured, corrected = (
        np.bincount(place, cells.data * value)
        for value in (1, _M2_PER_KM2 / survey.area_m2[layout], weight[layout, kind])
    )
    window, kind = np.divmod(keys, bins)
    return _bins_frame(survey, window, kind, calls, measured / corrected, corrected / minutes[window])


def _bins_frame(
    survey: Survey,
    window: np.ndarray,
    kind: np.ndarray,
    calls: np.ndarray,
    pa: np.ndarray,
    density: np.ndarray,
) -> pd.DataFrame:
    columns = {"window": window, "slnr_db": survey.slnr_edges[kind], "calls": calls.astype(np.int64)}
    return pd.DataFrame(columns | {"pa": pa * 1.0, "density": density * 1.0})


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _interval(found: _WindowSums) -> tuple[np.ndarray, np.ndarray]:
    """The gamma interval for a weighted sum of Poisson counts. With equal weights it is the exact one."""

    def quantile(mean: np.ndarray, variance: np.ndarray, share: float) -> np.ndarray:
        result, some = np.zeros(len(mean)), mean > 0
        shapes, place = np.unique(mean[some] ** 2 / variance[some], return_inverse=True)
        result[some] = gammaincinv(shapes, share)[place] * variance[some] / mean[some]
        return result

    total, variance, more = found.total, found.variance, found.next_weight
    return quantile(total, variance, 0.025), quantile(total + more, variance + more**2, 0.975)

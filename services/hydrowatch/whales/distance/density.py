"""Call density per window: D = Σ 1/(Pa A) over the calls, divided by the minutes in which the array heard.

Each call has the Pa of its SLNR bin and the area A of the sensors that worked at its time.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaincinv

from hydrowatch.core.times import HOUR
from hydrowatch.whales.distance import bouts
from hydrowatch.whales.distance.effort import Busy, Effort
from hydrowatch.whales.distance.model import Model, NoFitError
from hydrowatch.whales.distance.survey import (
    OUT_OF_BAND,
    OUT_OF_RANGE,
    UNDER_FLOOR,
    UNKNOWN_DB,
    UNRATED,
    Survey,
)
from hydrowatch.whales.distance.tally import Tally
from hydrowatch.whales.distance.weights import weigh

_POOR_SHARE, _POOR_CV = 0.25, 0.2
"""A window is marked if poorly fitting bins give this share of it, or the fit leaves it so uncertain."""
_POOR_FIT_CV = 0.1
"""A fit that is this uncertain hardly tells density from detection, and leans toward an even density."""
_FALSE_SHARE = 0.02
"""False fixes that look like calls may add this share to a density, so the lower limit drops by it."""
_LEAST_HEARING, _MOST_SILENCE = 0.05, 0.1
"""These are shares of the time in which a window's sensors worked."""
_MIN_FAINT_CALLS, _NEAR_FLOOR_DB, _MOST_FAINT = 3, 4, 0.2
"""Where nothing makes up for faint calls, so many, this near the floor and of this share, mask a window."""
_NOTES = {
    "ok": "",
    "poor-fit": "the model fits these calls poorly, or leaves their density very uncertain",
    "masked": "the noise made too many calls too faint to be localized",
    "silent": "there is a silence that could be deafness, and no noise record to tell",
    "no-effort": "too few sensors were working",
}
_CONFOUNDED_NOTE = "the calls hardly tell how many whales are far away from how well they are heard there"
_LAPSE_NOTE = "the faintest calls grow rare: a sensor may be dead, or the whales have moved or grown louder"
_LAPSE_CV = 0.25
"""Windows with a lapsed sensor distort the fit. All windows get this error, times the share of such ones."""


class Densities:
    """The density of every window of a site. Without a model, it is the near-range estimate.

    ``factor`` is a further weight for each row of ``tally.by_time``, and is taken as exact.
    """

    def __init__(
        self,
        survey: Survey,
        tally: Tally,
        model: Model | NoFitError,
        now_ns: int,
        factor: np.ndarray | None = None,
    ) -> None:
        self._survey, self._layouts, self._model, rows = survey, tally.layouts, model, tally.by_time
        self._layout, self._step, self._near = rows["layout"].copy(), rows["step"].copy(), rows["near"].copy()
        self._rows = rows
        self._busy = Busy(*(rows[name] for name in ("slot", "calls", "first_ns", "last_ns"))).merged()
        self._effort = effort = Effort(survey, self._busy, tally.spans, now_ns)
        number, within = np.divmod(rows["slot"], effort.slots.per_window)
        self._window = np.searchsorted(effort.numbers, number)
        self._slot = self._window * effort.slots.per_window + within
        self._weights = weights = weigh(survey, tally.layouts, rows, tally.spans, model)

        def hears(during: np.ndarray) -> np.ndarray:
            return during["ambient"] < weights.deaf_from_db[during["layout"]]

        self._hearing = hears(effort.pieces)
        working = effort.by_window(np.ones(len(effort.pieces))).round(6)
        self._heard_minutes = effort.by_window(self._hearing).round(6)
        self._deaf = self._heard_minutes < _LEAST_HEARING * working
        # The calls of a deaf window still show the least that its density can be.
        self._minutes = np.where(self._deaf, working, np.where(working > 0, self._heard_minutes, np.nan))
        self._calls = rows["calls"] * (hears(rows) | self._deaf[self._window])
        self._used = (self._step >= 0) | (self._step == UNRATED)
        self._weight = self._with_unrated(weights.per_call) * (1 if factor is None else factor)
        self._parts = self._calls * self._weight
        self._total = self._sum(self._parts)

    @cached_property
    def windows(self) -> pd.DataFrame:
        """A row per window in time order, with columns named like the fields of CallDensity."""
        survey, step, minutes = self._survey, self._step, self._minutes
        near = self._near & (step > OUT_OF_RANGE)
        near_km2 = survey.area_km2(self._layouts, survey.near_range_m)
        blank = self._status.isin(["masked", "silent"]).to_numpy()
        model_cv = _share(np.sqrt(self._model_variance), self._total)
        more = np.fmax(
            self._effort.by_window(self._weights.usual[self._effort.pieces["layout"]] * self._hearing)
            / minutes,
            _share(self._squares, self._total),
        )
        lower, upper = self._interval(
            self._total, self.dispersion * self._squares, (1 + self.dispersion) / 2 * more, model_cv
        )
        notes = self._status.map(
            _NOTES | {"near-range": "" if isinstance(self._model, Model) else str(self._model)}
        )
        poor = self._status == "poor-fit"
        notes = notes.mask(poor & self._confounded, _CONFOUNDED_NOTE).mask(poor & self._lapsed, _LAPSE_NOTE)
        windows = {
            "window_start_ns": self._effort.start_ns,
            "window_end_ns": self._effort.end_ns,
            "calls": self._number(self._used),
            "measured_density": self._sum(self._calls * self._used / self._area_km2[self._layout]) / minutes,
            "density": np.where(blank, np.nan, self._total / minutes),
            "lower": lower / minutes,
            "upper": np.where(blank, np.nan, upper / np.maximum(minutes - self._silent_minutes, 1e-9)),
            "status": self._status,
            "effort_minutes": self._heard_minutes,
            "near_calls": self._number(near),
            "near_density": self._sum(self._calls * near / near_km2[self._layout]) / minutes,
            "under_floor": self._number(step == UNDER_FLOOR),
            "unrated": self._number(step == UNRATED),
            "out_of_range": self._number(step == OUT_OF_RANGE),
            "out_of_band": self._number(step == OUT_OF_BAND),
            "note": notes.astype("str"),
        }
        return pd.DataFrame(windows)

    def by_slnr(self) -> pd.DataFrame:
        """Give ``window`` (a row number of ``windows``) and SlnrShare's fields, for each bin with calls."""
        bins, rated = (
            self._survey.bins,
            (self._step >= 0) & (self._calls > 0) & isinstance(self._model, Model),
        )
        keys, place = np.unique(
            self._window[rated] * bins + np.minimum(self._step[rated], bins - 1), return_inverse=True
        )
        calls, measured, corrected = (
            np.bincount(place, values[rated])
            for values in (self._calls, self._calls / self._area_km2[self._layout], self._parts)
        )
        window, kind = np.divmod(keys, bins)
        columns = {
            "window": window,
            "slnr_db": self._survey.slnr_edges[kind],
            "calls": calls.astype(np.int64),
        }
        pa = measured / np.maximum(corrected, 1e-6 * measured)
        return pd.DataFrame(columns | {"pa": pa, "density": corrected / self._minutes[window]})

    def season(self) -> tuple[float, float, float] | None:
        """Return the mean density of the windows that have one, weighted by effort, and its 95% interval."""
        given = self.windows["density"].notna().to_numpy()
        if not (total := self._total[given].sum(keepdims=True)).any():
            return None
        fit = (self._by_bin.T @ given) @ self._weights.errors
        cv = np.sqrt(fit @ fit + np.square(self._doubts @ given).sum()) / total
        squares = self._squares[given].sum()
        ends = self._interval(total, np.array([self.dispersion * squares]), squares / total, cv)
        mean, lower, upper = (float(value[0] / self._minutes[given].sum()) for value in (total, *ends))
        return mean, lower, upper

    def _interval(
        self, total: np.ndarray, sampling: np.ndarray, more: np.ndarray, cv: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gamma interval of a weighted count, where ``more`` is what one more bout would add.

        Without a model and with independent calls, it is the exact Poisson interval.
        """
        variance = sampling + (cv * total) ** 2
        lower = _gamma_quantile(total, variance, 0.025) * (1 - _FALSE_SHARE * isinstance(self._model, Model))
        return lower, _gamma_quantile(total + more, variance + more**2, 0.975)

    @cached_property
    def dispersion(self) -> float:
        """How many times the variance of independent calls the windows have, as bouts cause."""
        sound = (self._silent_minutes <= _MOST_SILENCE * self._minutes) & ~self._deaf
        block_ns = min(max(self._effort.slots.window_ns // 4, 6 * HOUR), 12 * HOUR)
        return bouts.dispersion(self._effort, self._by_slot * sound[:, None], block_ns)

    @cached_property
    def _by_slot(self) -> np.ndarray:
        """The sums of the weights and of their squares, and the effort: (3, windows, slots)."""
        minutes = self._effort.by_slot(self._hearing)
        sums = (
            np.bincount(self._slot, values, minutes.size)
            for values in (self._parts, self._parts * self._weight)
        )
        return np.array([*(values.reshape(minutes.shape) for values in sums), minutes])

    @cached_property
    def _bout(self) -> float:
        """The dispersion among hours that have calls. It is twice the mean size of a bout, less one."""
        filled = self._by_slot[0] > 0 if self._effort.slots.length_ns > HOUR // 2 else True
        return bouts.dispersion(self._effort, self._by_slot * filled, HOUR)

    @cached_property
    def _silent_minutes(self) -> np.ndarray:
        unwatched = self._effort.pieces["ambient"] == UNKNOWN_DB
        return bouts.silent_minutes(self._effort, self._busy, unwatched, (1 + self._bout) / 2)

    @cached_property
    def _lapsed(self) -> np.ndarray:
        """Mark the windows in which a sensor seems to have stopped without a record of it."""
        periods = bouts.lapsed_slots(self._rows, self._layouts, self._bout) // self._effort.slots.per_window
        firsts, lasts = np.sort(periods, axis=0).T
        return firsts.searchsorted(self._effort.numbers, "right") > lasts.searchsorted(self._effort.numbers)

    @cached_property
    def _confounded(self) -> np.ndarray:
        """Mark the windows whose error is large, and comes more from the fit than from chance."""
        chance = self.dispersion * self._squares
        return self._fit_variance > np.maximum((_POOR_FIT_CV * self._total) ** 2, chance)

    @cached_property
    def _status(self) -> pd.Series:
        model, total = self._model, self._total
        if isinstance(model, Model):
            poor = self._sum(self._parts * np.array(model.poor)[self._step.clip(0, self._survey.bins - 1)])
            uncertain = self._model_variance > np.maximum((_POOR_CV * total) ** 2, self._squares)
            doubtful = uncertain | self._confounded | self._lapsed | (poor > _POOR_SHARE * total)
            usual = np.where(doubtful, "poor-fit", "ok")
        else:
            usual = np.full(len(total), "near-range")
        cases = {
            "no-effort": np.isnan(self._minutes),
            "masked": self._deaf | self._too_faint(),
            "silent": self._silent_minutes > _MOST_SILENCE * self._minutes,
        }
        return pd.Series(np.select(list(cases.values()), list(cases), usual), dtype="str")

    def _too_faint(self) -> np.ndarray:
        """Mark the windows whose own calls show that they were masked."""
        survey, model, step = self._survey, self._model, self._step
        calls, under = self._number(self._used), self._number(step == UNDER_FLOOR)
        if isinstance(model, Model) and model.sources:
            unwatched = self._effort.by_window(self._effort.pieces["ambient"] == UNKNOWN_DB) > 0
            lost = (
                self._sum(self._parts * self._weights.unseen) > survey.settings.max_masked_share * self._total
            )
            return unwatched & (lost | (under > calls))
        if isinstance(model, Model):
            faint = under + self._number((step >= 0) & (step * survey.settings.slnr_bin_db < _NEAR_FLOOR_DB))
            heard = calls + under
        else:
            faint, heard = self._number(self._near & (step == UNDER_FLOOR)), self._number(self._weight > 0)
        most = min(_MOST_FAINT, survey.settings.max_masked_share)
        return (faint > most * heard) & (faint >= np.minimum(_MIN_FAINT_CALLS, calls))

    def _with_unrated(self, per_call: np.ndarray) -> np.ndarray:
        """Unrated calls are taken to be like the rated ones of their window, or else like the site's."""
        unrated = np.flatnonzero(self._step == UNRATED)
        if not len(unrated) or not isinstance(self._model, Model):
            return per_call
        rated, window = self._number(self._step >= 0), self._window[unrated]
        mean = _share(self._sum(self._calls * per_call), rated)
        weight = per_call.copy()
        weight[unrated] = np.where(
            rated[window] > 0, mean[window], self._weights.usual[self._layout[unrated]]
        )
        return weight

    @cached_property
    def _by_bin(self) -> sparse.csr_array:
        """Each window's total in parts, with a column for each layout and SLNR bin."""
        bins = self._survey.bins
        typical = np.argmax(self._model.calls) if isinstance(self._model, Model) else 0
        column = self._layout * bins + np.where(self._step >= 0, np.minimum(self._step, bins - 1), typical)
        return sparse.csr_array(
            (self._parts, (self._window, column)), (len(self._total), len(self._layouts) * bins)
        )

    @cached_property
    def _model_variance(self) -> np.ndarray:
        return self._fit_variance + np.square(self._doubts).sum(0)

    @cached_property
    def _fit_variance(self) -> np.ndarray:
        errors = np.transpose(
            np.linalg.qr(self._weights.errors.T, "r")
        )  # the same variances, from fewer columns
        parts = (self._by_bin @ errors[:, at : at + 8] for at in range(0, errors.shape[1], 8))
        return sum((np.square(part).sum(1) for part in parts), np.zeros(len(self._total)))

    @cached_property
    def _doubts(self) -> np.ndarray:
        """The errors of each window's total that do not come from the fit: (kinds, windows)."""
        doubts = [self._sum(self._parts * doubt) for doubt in self._weights.doubts]
        lapsed = self._lapsed.sum() / max(len(self._total), 1) * isinstance(self._model, Model)
        return np.array([*doubts, _LAPSE_CV * lapsed * self._total])

    @cached_property
    def _squares(self) -> np.ndarray:
        return self._by_slot[1].sum(1)

    @cached_property
    def _area_km2(self) -> np.ndarray:
        return self._survey.area_km2(self._layouts, self._survey.settings.max_range_m)

    def _sum(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self._window, by_row, len(self._effort.numbers)).astype(float)

    def _number(self, rows: np.ndarray) -> np.ndarray:
        return self._sum(self._calls * rows).astype(np.int64)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _gamma_quantile(mean: np.ndarray, variance: np.ndarray, share: float) -> np.ndarray:
    result, some = np.zeros(len(mean)), mean > 0
    result[some] = gammaincinv(mean[some] ** 2 / variance[some], share) * variance[some] / mean[some]
    return result

"""A study measures one site's behavioural response, after sections III and IV of Thode et al. (2020)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.whales.behaviour import regression
from hydrowatch.whales.behaviour.regression import Regression, regress
from hydrowatch.whales.distance.density import estimate
from hydrowatch.whales.distance.model import Model, NoFitError
from hydrowatch.whales.distance.saved import model_or_reason, saved_model
from hydrowatch.whales.distance.survey import OUT_OF_RANGE, Survey
from hydrowatch.whales.distance.tally import counted, tally_calls

HALF_WINDOW = 5 * MINUTE
_LEAST_IN_BIN = 30
"""The lowest SLNR bins with fewer calls than this have too rough a Pa to divide by."""


class Case(NamedTuple):
    quantity: str
    """The quantity is ``source_level`` or ``log_density``, the natural logarithm of calls/km²/min."""
    range_m: float
    unmasked: bool
    airguns: bool


class Sample(NamedTuple):
    """A sample lists the calls whose source levels are used, and how many true calls each stands for."""

    rows: np.ndarray
    weights: np.ndarray


@dataclass
class Study:
    name: str
    survey: Survey
    table: pd.DataFrame
    """This is the table of calls, as ``read_calls`` returns it."""

    def __post_init__(self) -> None:
        self.table = self.table.sort_values("time_ns", kind="stable")
        self.calls = self.survey.measure(self.table)
        self.noise = self.table["noise_level_db"].to_numpy(float)
        self.csel = self.table.reindex(columns=["csel_db"])["csel_db"].to_numpy(float)
        self.airguns = self.csel > 0  # the paper writes 0 for none
        self.csel = np.where(self.airguns, self.csel, 0)
        self.ranges_m = sorted({self.survey.near_range_m, self.survey.settings.max_range_m})
        self.model: Model | NoFitError = saved_model(self.name, self.survey) or model_or_reason(
            self.survey, self.survey.count(self.calls)
        )

    @cached_property
    def floor_db(self) -> float:
        """Calls with a lower SLNR are treated as never seen."""
        in_bin = self.model.calls if isinstance(self.model, Model) else [0]
        return float(self.survey.slnr_edges[np.argmax(np.array(in_bin) >= _LEAST_IN_BIN)])

    def sample(self, range_m: float, unmasked: bool) -> Sample:
        used = self.calls.level_is_sound & (self.calls.range_m <= range_m)
        if not unmasked:
            return Sample(np.flatnonzero(used), np.ones(used.sum()))
        rows = np.flatnonzero(used & (self.calls.slnr_db >= self.floor_db) & isinstance(self.model, Model))
        return Sample(rows, 1 / self._pa(range_m, rows))

    @cached_property
    def regressions(self) -> dict[Case, Regression]:
        """Return the regression of every case that has enough calls."""
        found = {}
        for airguns in (False, True):
            for range_m in self.ranges_m:
                for unmasked in (False, True):
                    case = Case("source_level", range_m, unmasked, airguns)
                    found[case] = self._source_level(case)
            found[self.density_case(airguns)] = self._density(airguns)
        return {case: fit for case, fit in found.items() if fit}

    def density_case(self, airguns: bool) -> Case:
        return Case("log_density", self.ranges_m[0], isinstance(self.model, Model), airguns)

    def densities(self, now_ns: int, reference_db: float | None) -> pd.DataFrame:
        """Return each window's density, and what it would be at the reference noise and without airguns."""
        tally = tally_calls(self.survey, self.calls)
        windows = estimate(self.survey, tally, self.model, now_ns).windows
        columns = [
            "window_start_ns",
            "window_end_ns",
            "calls",
            "measured_density",
            "density",
            "lower",
            "upper",
        ]
        table = windows[[*columns, "status"]].assign(reference_density=np.nan, reference_noise_db=np.nan)
        if baseline := self.regressions.get(self.density_case(False)):
            low, high = baseline.best.noise
            if reference_db is None:
                reference_db = round(float(np.nanmedian(self._ambient[~self.airguns]).clip(low, high)), 1)
            elif not low - 1 <= reference_db <= high + 1:
                raise InputError(
                    f"{self.name}: the reference noise must be {low:.0f}-{high:.0f} dB, as at its calls"
                )
            factor = np.exp(baseline.best.predict(reference_db)[0] - self._expected(reference_db))
            corrected = estimate(self.survey, tally, self.model, now_ns, factor[counted(self.calls)])
            table = table.assign(
                reference_density=corrected.windows["density"], reference_noise_db=reference_db
            )
        return table

    def _expected(self, reference_db: float) -> np.ndarray:
        """Return the log density that the regression predicts for each call's noise and exposure."""
        expected, ambient = np.zeros(len(self.noise)), np.nan_to_num(self._ambient, nan=reference_db)
        for airguns in (False, True):
            fit = (
                self.regressions.get(self.density_case(airguns)) or self.regressions[self.density_case(False)]
            ).best
            rows = self.airguns == airguns
            expected[rows] = fit.predict(ambient[rows].clip(*fit.noise), self.csel[rows].clip(*fit.csel))[0]
        return expected

    def _pa(self, range_m: float, rows: np.ndarray) -> np.ndarray:
        """Interpolate Pa between the middles of the SLNR bins, as it can double across one bin."""
        pa = np.ones(len(rows))
        if isinstance(self.model, Model):
            edges = self.survey.slnr_edges
            for layout, by_bin in enumerate(np.log(self.model.pa(self._surveys[range_m])[0])):
                own = self.calls.layout[rows] == layout
                lowest = 1.5 * by_bin[0] - 0.5 * by_bin[min(1, len(by_bin) - 1)]
                knots = np.r_[edges[0], (edges[:-1] + edges[1:]) / 2]
                pa[own] = np.exp(np.interp(self.calls.slnr_db[rows][own], knots, np.r_[lowest, by_bin]))
        return pa

    def _weight_errors(self, range_m: float, rows: np.ndarray) -> np.ndarray | None:
        """Return the change in each call's log Pa under each independent error of the fitted model."""
        if not isinstance(self.model, Model):
            return None
        changes = self.model.pa(self._surveys[range_m])[1] @ np.linalg.cholesky(self.model.covariance)
        return changes[self.calls.layout[rows], self.calls.kind[rows]]

    @cached_property
    def _surveys(self) -> dict[float, Survey]:
        settings, near_m = self.survey.settings, self.ranges_m[0]
        near = replace(settings, max_range_m=near_m, range_bin_m=min(settings.range_bin_m, near_m / 4))
        return {near_m: Survey(self.survey.array, near), settings.max_range_m: self.survey}

    @cached_property
    def _groups(self) -> np.ndarray:
        """Cut the season into about 200 stretches of 20 minutes to 12 hours, taken as independent."""
        time_ns = self.calls.time_ns
        return time_ns // int(np.clip(np.ptp(time_ns) / 200, 20 * MINUTE, 12 * HOUR))

    def _source_level(self, case: Case) -> Regression | None:
        """Dividing by Pa restores the calls that were missed, but not those under the floor, of which
        louder noise hides more. So the unmasked fit is of a distribution cut off at noise + floor."""
        rows, weights = self.sample(case.range_m, case.unmasked)
        own = self.airguns[rows] == case.airguns
        rows, weights = rows[own], weights[own]
        if len(rows) < regression.MIN_CALLS:
            return None
        noise, source = self.noise[rows], self.calls.source_level_db[rows]
        family, weight_errors = regression.levels(source), None
        if case.unmasked:
            # Only the weights at one noise level need keep their proportions. Else loud hours would rule.
            trend = np.polynomial.Polynomial.fit(noise, np.log(weights), int(np.ptp(noise) > 1))
            family = regression.levels(source, noise + self.floor_db, weights / np.exp(trend(noise)))
            weight_errors = self._weight_errors(case.range_m, rows)
        return regress(family, noise, self.csel[rows], self._groups[rows], weight_errors)

    def _around(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the values over the 10 minutes around each call."""
        time_ns, running = self.calls.time_ns, np.r_[0, np.cumsum(values)]
        return (
            running[time_ns.searchsorted(time_ns + HALF_WINDOW, "right")]
            - running[time_ns.searchsorted(time_ns - HALF_WINDOW)]
        )

    @cached_property
    def _ambient(self) -> np.ndarray:
        """Return the mean noise in each call's window. A single call's noise would flatten the slope."""
        known = self._around(np.isfinite(self.noise))
        return self._around(np.nan_to_num(self.noise)) / np.where(known > 0, known, np.nan)

    def _density(self, airguns: bool) -> Regression | None:
        """Regress the number of other near calls in the 10 minutes around each near call. The call itself
        is why the window was chosen, and counting it would flatten the response."""
        calls, time_ns = self.calls, self.calls.time_ns
        near = (calls.kind > OUT_OF_RANGE) & (calls.range_m <= self.ranges_m[0])
        weights = near * 1.0
        rated = np.flatnonzero(near & (calls.slnr_db >= self.floor_db))
        weights[rated] = 1 / self._pa(self.ranges_m[0], rated)
        steady = (time_ns - time_ns[0] >= HALF_WINDOW) & (time_ns[-1] - time_ns >= HALF_WINDOW)
        for side in (-HALF_WINDOW, HALF_WINDOW):
            steady &= self.survey.layout_at(time_ns + side) == calls.layout
        rows = np.flatnonzero(near & steady & (self.airguns == airguns) & np.isfinite(self._ambient))
        others = (self._around(weights) - weights)[rows].round(6).clip(0)
        if np.count_nonzero(others) < regression.MIN_CALLS:
            return None
        effort = self.survey.near_area_m2[calls.layout[rows]] / 1e6 * (2 * HALF_WINDOW / MINUTE)
        family = regression.counts(others, effort)
        # Overlapping windows repeat each other, so a few hours of them cannot tell a curve's shape.
        order = int(np.clip(len(np.unique(self._groups[rows])) // 10, 1, regression.MAX_ORDER))
        return regress(family, self._ambient[rows], self.csel[rows], self._groups[rows], max_order=order)

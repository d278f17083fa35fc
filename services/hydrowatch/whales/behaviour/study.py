"""A study measures one site's behavioural response, after sections III and IV of Thode et al. (2020)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from hydrowatch.core.errors import InputError
from hydrowatch.core.times import DAY
from hydrowatch.whales.behaviour import regression, windows
from hydrowatch.whales.behaviour.regression import Regression, regress
from hydrowatch.whales.distance.calls import in_order
from hydrowatch.whales.distance.model import NoFitError
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.site import fit_types
from hydrowatch.whales.distance.survey import OUT_OF_RANGE, UNRATED, Survey

MASKING_DOUBT = 0.25
"""The correction for masking is taken to have a standard error of this share of itself."""
_LEAST_IN_BIN, _LEAST_PA = 30, 0.1
"""The lowest SLNR bins with fewer calls, or a lower Pa near the sensors, are too rough to divide by."""
_ABSENCE = 2 * DAY
"""A silence this long at all ranges means that the whales are away, which no smooth curve can follow."""
_LEAST_ABOVE_FLOOR = 0.3
"""Windows in which a smaller share of the calls is over the SLNR floor are too loud to be counted."""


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
    """This is the table of calls, as ``read_calls`` returns it. Calls of all types are pooled."""
    record: NoiseRecord | None = None

    def __post_init__(self) -> None:
        self.table = in_order(self.table.drop(columns="call_type", errors="ignore"))
        (self.site,) = fit_types(self.name, self.survey, self.table, self.record)
        self.calls, self.model = self.site.calls, self.site.model
        self.noise = self.table["noise_level_db"].to_numpy(float)
        self.csel = self.table.reindex(columns=["csel_db"])["csel_db"].to_numpy(float)
        self.airguns = self.csel > 0  # the paper writes 0 for none
        self.csel = np.where(self.airguns, self.csel, 0)
        self.ranges_m = sorted({self.survey.near_range_m, self.survey.settings.max_range_m})

    @property
    def can_unmask(self) -> bool:
        return not isinstance(self.model, NoFitError)

    @cached_property
    def floor_db(self) -> float:
        """Calls with a lower SLNR are treated as never seen."""
        rated, bins = self.calls.kind >= 0, len(self.survey.slnr_edges) - 1
        count = np.bincount(self.calls.kind[rated], minlength=bins)
        pa = np.bincount(self.calls.kind[rated], self._pa[self.ranges_m[0]][rated], bins) / count.clip(1)
        return float(self.survey.slnr_edges[np.argmax((count >= _LEAST_IN_BIN) & (pa >= _LEAST_PA))])

    @cached_property
    def windows(self) -> windows.Windows:
        calls = self.calls
        if self.record:
            return windows.from_record(self.survey, self.record, calls)
        far = (calls.kind >= OUT_OF_RANGE) & (calls.range_m > self.ranges_m[0])
        return windows.from_far_calls(self.survey, calls.time_ns, self.noise, far)

    def sample(self, range_m: float, unmasked: bool) -> Sample:
        used = self.calls.level_is_sound & (self.calls.range_m <= range_m)
        if not unmasked:
            return Sample(np.flatnonzero(used), np.ones(used.sum()))
        rows = np.flatnonzero(used & (self.calls.slnr_db >= self.floor_db) & self.can_unmask)
        return Sample(rows, 1 / self._pa[range_m][rows])

    @cached_property
    def regressions(self) -> dict[Case, Regression]:
        """Return the regression of every case that has enough calls."""
        found: dict[Case, Regression] = {}
        for airguns in (False, True):
            levels = None
            for range_m in self.ranges_m:
                for unmasked in (False, True):
                    case = Case("source_level", range_m, unmasked, airguns)
                    if fit := self._source_level(case):
                        found[case] = fit
                        levels = levels or (fit if unmasked else None)
            if fit := self._density(airguns, levels):
                found[self.density_case(airguns)] = fit
        return found

    def density_case(self, airguns: bool) -> Case:
        return Case("log_density", self.ranges_m[0], self.can_unmask, airguns)

    def densities(self, now_ns: int, reference_db: float | None) -> pd.DataFrame:
        """Return each window's density, and what it would be at the reference noise and without airguns."""
        windows = self.site.densities(now_ns).windows
        columns = ["window_start_ns", "window_end_ns", "calls", "measured_density", "density"]
        table = windows[[*columns, "lower", "upper", "status"]].assign(
            reference_density=np.nan, reference_noise_db=np.nan
        )
        if self.can_unmask and (baseline := self.regressions.get(self.density_case(False))):
            low, high = baseline.best.noise
            if reference_db is None:
                reference_db = round(float(np.median(self.windows.noise_db).clip(low, high)), 1)
            elif not low - 1 <= reference_db <= high + 1:
                raise InputError(
                    f"{self.name}: the reference noise must be {low:.0f}-{high:.0f} dB, as at its calls"
                )
            factor = np.exp(baseline.best.predict(reference_db)[0] - self._expected(reference_db))
            corrected = self.site.densities(now_ns, factor)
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

    @cached_property
    def _pa(self) -> dict[float, np.ndarray]:
        return {range_m: self.site.pa(range_m) for range_m in self.ranges_m}

    def _source_level(self, case: Case) -> Regression | None:
        """Dividing by Pa restores the calls that were missed, but not those under the floor, of which
        louder noise hides more. So the unmasked fit is of a distribution cut off at noise + floor."""
        rows, weights = self.sample(case.range_m, case.unmasked)
        own = self.airguns[rows] == case.airguns
        rows, weights = rows[own], weights[own]
        if len(rows) < regression.MIN_CALLS:
            return None
        noise, source = self.noise[rows], self.calls.source_level_db[rows]
        family, doubts = regression.levels(source), []
        if case.unmasked:
            doubts = [(family, MASKING_DOUBT)]
            # Only the weights at one noise level need keep their proportions. Else loud hours would rule.
            trend = np.polynomial.Polynomial.fit(noise, np.log(weights), int(np.ptp(noise) > 1))
            family = regression.levels(source, noise + self.floor_db, weights / np.exp(trend(noise)))
        time_ns = self.calls.time_ns[rows]
        return regress(family, noise, self.csel[rows], time_ns, np.ones(len(rows), int), doubts)

    @cached_property
    def _ambient(self) -> np.ndarray:
        """Return the noise of each call's window or, if it is in none, its own on the windows' scale."""
        in_window = np.r_[self.windows.noise_db, np.nan][self.windows.of_call]
        return np.where(np.isnan(in_window), self.noise - self._call_noise[0], in_window)

    @cached_property
    def _call_noise(self) -> tuple[float, float]:
        """Return the mean and the spread of the noise at near calls, less that of their windows."""
        excess = self.noise - np.r_[self.windows.noise_db, np.nan][self.windows.of_call]
        excess = excess[np.isfinite(excess) & (self.calls.range_m <= self.ranges_m[0])]
        return (float(excess.mean()), float(excess.std())) if len(excess) else (0.0, 0.0)

    def _density(self, airguns: bool, levels: Regression | None) -> Regression | None:
        """Regress the number of near calls in each window on its noise.

        Each call counts 1/Pa times, and a window's effort only for the share of calls that ``levels``
        puts over the floor.
        """
        calls, found = self.calls, self.windows
        near = (calls.kind > OUT_OF_RANGE) & (calls.range_m <= self.ranges_m[0]) & (found.of_call >= 0)
        rated = near & (calls.slnr_db >= self.floor_db)
        used = rated | (near & (calls.kind == UNRATED)) if self.can_unmask else near
        # A call without levels gets the mean weight of the others in like noise.
        weights = pd.Series(np.where(rated, 1 / self._pa[self.ranges_m[0]], np.nan))
        weights = weights.fillna(weights.groupby(self._ambient // 2).transform("mean")).fillna(1)
        heard, restored = (
            np.bincount(found.of_call[used], own, len(found.effort)) for own in (None, weights[used])
        )
        middle_ns = found.start_ns + found.length_ns // 2
        nearest = np.interp(middle_ns, calls.time_ns, np.arange(len(calls.time_ns))).round().astype(int)
        csel = self.csel[nearest]
        share, doubted = (self._above_floor(levels, csel, errors) for errors in (0, 1))
        silence_ns = np.r_[np.inf, np.diff(calls.time_ns), np.inf][calls.time_ns.searchsorted(middle_ns)]
        rows = (self.airguns[nearest] == airguns) & (silence_ns < _ABSENCE)
        if rows.any():
            rows &= share >= min(_LEAST_ABOVE_FLOOR, np.median(share[rows]))

        def family(counts: np.ndarray, share: np.ndarray | float) -> regression.Family:
            return regression.counts(counts[rows], (found.effort * share)[rows])

        doubts = [(family(heard, 1.0), MASKING_DOUBT), (family(restored, doubted), 1.0)]
        predictors = found.noise_db[rows], csel[rows], middle_ns[rows]
        return regress(family(restored, share), *predictors, heard[rows], doubts)

    def _above_floor(self, levels: Regression | None, csel_db: np.ndarray, errors: float) -> np.ndarray:
        """Return the share of each window's calls that is over the SLNR floor.

        ``errors`` makes the rise of source level with noise steeper by so many standard errors.
        """
        if levels is None:
            return np.ones(len(csel_db))
        (excess_db, scatter_db), line = self._call_noise, levels.line
        noise_db = self.windows.noise_db + excess_db
        slope, error = line.sensitivity(line.noise.low, line.csel.low)
        source_db = line.predict(noise_db, csel_db.clip(*line.csel))[0]
        source_db += errors * error * (noise_db - line.noise.low)
        spread_db = np.hypot(levels.spread_db, (1 - slope) * scatter_db)
        share: np.ndarray = ndtr((source_db - noise_db - self.floor_db) / spread_db)
        return share.clip(1e-6)

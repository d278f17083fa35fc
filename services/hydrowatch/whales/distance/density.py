"""Call density per window: D = Σ 1/(Pa A) over the calls, divided by the minutes in which the array heard.

Each call has the Pa of its SLNR bin under its day's map, and the area A of the sensors that worked then.
The variance has three parts: that of the count, measured between blocks of time; that of the fit; and an
allowance for the model's form. A review of false fixes adds a fourth.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaincinv

from hydrowatch.core.messages.review import FalseShare
from hydrowatch.whales.distance import bouts, lapses
from hydrowatch.whales.distance.effort import Effort
from hydrowatch.whales.distance.model import MappedModel
from hydrowatch.whales.distance.survey import NO_POSITION, OUT_OF_BAND, OUT_OF_RANGE, UNDER_FLOOR, UNRATED
from hydrowatch.whales.distance.weights import LEVELS_DB, Weights, counted_by_noise, weigh
from hydrowatch.whales.review.shares import true_share

if TYPE_CHECKING:
    from hydrowatch.whales.distance.site import FittedSite

FalseShares = Sequence[FalseShare]

_FORM = 0.025
"""The allowance for the model's form, as a share of the logarithm of the correction for missed calls.

The model takes positions to be exact. So the allowance is at least the mean square of their errors over
their ranges.
"""
_POOR_SHARE, _POOR_CV = 0.25, 0.15
"""A window is `poor-fit` if poorly fitting bins give over the first share of its density, or if the model's
relative standard error is over the second."""
_LEAST_HEARING, _MOST_MISSING = 0.05, 0.1
"""A window is `masked` if the array could hear for under the first share of its working time. It is not `ok`
if over the second share of its time is silent, or of the site's calls have no type."""
_DEAF_OVER_QUIET_DB = 15
"""Without a model of source levels, the array is deaf this far above the lower quartile of its noise."""
_NEAR_FLOOR_DB, _MOST_FAINT = 4, 0.2
"""Under the paper's method, a window is `masked` if over the share `_MOST_FAINT` of its calls lie under the
SLNR floor, or within `_NEAR_FLOOR_DB` above it."""


class Densities:
    """The density of every window of a site. Without a model, it is the near-range estimate.

    ``factor`` is a further weight for each of the site's calls, and is taken as exact. ``false`` are the
    shares of false fixes that a review found at the site, in order of time.
    """

    def __init__(
        self, site: "FittedSite", now_ns: int, factor: np.ndarray | float, false: FalseShares
    ) -> None:
        self.site, self._survey, kept = site, site.survey, site.calls.kind > NO_POSITION
        self._calls = calls = site.calls.take(kept)
        self._mapped = site.mapped if isinstance(site.mapped, MappedModel) else None
        self._effort = effort = Effort(site.survey, site.heard_ns, calls.spans, now_ns)
        self._window = np.searchsorted(effort.start_ns, calls.time_ns, "right") - 1
        self._near = (calls.range_m <= site.survey.near_range_m) & (calls.kind > OUT_OF_RANGE)
        self._used, self._lapsed = (calls.kind >= 0) | (calls.kind == UNRATED), site.lapsed[kept]
        self._near_km2 = site.survey.area_km2(calls.layouts, site.survey.near_range_m)
        self._area_km2 = site.survey.area_km2(calls.layouts, site.survey.settings.max_range_m)[calls.layout]
        self._weights, self._usual = self._weigh()

        deaf_from_db = self._deaf_from_db()
        self._hearing, hears = (
            (deaf_from_db[layout] > -np.inf) & ~(ambient >= deaf_from_db[layout])
            for layout, ambient in (
                (effort.pieces["layout"], effort.pieces["ambient"]),
                (calls.layout, calls.ambient),
            )
        )
        working = effort.by_window(np.ones(len(effort.pieces))).round(6)
        self._heard_minutes = effort.by_window(self._hearing).round(6)
        self._deaf = self._heard_minutes < _LEAST_HEARING * working
        # The calls of a deaf window still show the least that its density can be.
        self._minutes = np.where(self._deaf, working, np.where(working > 0, self._heard_minutes, np.nan))
        self._counts = hears | self._deaf[self._window]
        self._silent_minutes = lapses.silent_minutes(effort, site.heard_ns)
        self._measured = self._sum(self._used / self._area_km2)
        self._parts = self._counts * self._with_unrated() * np.broadcast_to(factor, len(kept))[kept]
        self._total, self._squares = self._sum(self._parts), self._sum(self._parts**2)
        self._correction = np.maximum(_share(self._total, self._measured), 1)
        rows = [row for row in false if row.call_type == site.call_type]
        known = ~calls.may_be_false | (self._parts == 0)
        true, variance = true_share(rows, calls.time_ns, self._parts, self._window, known, len(working))
        self._unreviewed, true = np.isnan(true), np.nan_to_num(true, nan=1)
        self._review_error = self._total * np.sqrt(variance)
        self._parts *= true[self._window]
        self._total *= true
        self._squares *= true

    @cached_property
    def windows(self) -> pd.DataFrame:
        """A row per window in time order, with columns named like the fields of CallDensity."""
        calls, total, minutes, (status, note) = self._calls, self._total, self._minutes, self._verdicts()
        blank = np.isin(status, ["masked", "silent"])
        usual = self._effort.by_window(self._usual[self._effort.pieces["layout"]] * self._hearing) / minutes
        more = (1 + self.dispersion) / 2 * np.fmax(usual, _share(self._squares, total))
        variance = self.dispersion * self._squares + self._fit_variance + self._form**2
        lower, upper = _interval(total, variance + self._review_error**2, more)
        windows = {
            "window_start_ns": self._effort.start_ns,
            "window_end_ns": self._effort.end_ns,
            "calls": self._number(self._used),
            "measured_density": self._measured / minutes,
            "density": np.where(blank, np.nan, total / minutes),
            "lower": lower / minutes,
            "upper": np.where(blank, np.nan, upper / np.maximum(minutes - self._silent_minutes, 1e-9)),
            "status": pd.Series(status, dtype="str"),
            "effort_minutes": self._heard_minutes,
            "near_calls": self._number(self._near),
            "near_density": self._sum(self._near / self._near_km2[calls.layout]) / minutes,
            "under_floor": self._number(calls.kind == UNDER_FLOOR),
            "unrated": self._number(calls.kind == UNRATED),
            "out_of_range": self._number(calls.kind == OUT_OF_RANGE),
            "out_of_band": self._number(calls.kind == OUT_OF_BAND),
            "note": pd.Series(note, dtype="str"),
        }
        return pd.DataFrame(windows)

    def by_slnr(self) -> pd.DataFrame:
        """Give ``window`` (a row number of ``windows``) and SlnrShare's fields, for each bin with calls."""
        bins, rated = self._survey.bins, (self._calls.kind >= 0) & self._counts & bool(self._mapped)
        keys, place = np.unique_inverse(self._window[rated] * bins + self._calls.kind[rated])
        measured, corrected = (np.bincount(place, v[rated]) for v in (1 / self._area_km2, self._parts))
        window, kind = np.divmod(keys, bins)
        columns = {"window": window, "slnr_db": self._survey.slnr_edges[kind], "calls": np.bincount(place)}
        pa = measured / np.maximum(corrected, 1e-6 * measured)
        return pd.DataFrame(columns | {"pa": pa, "density": corrected / self._minutes[window]})

    def by_period(self) -> np.ndarray:
        """Return the calls per km² in each period of the map."""
        assert self._mapped
        periods = self._mapped.periods
        return np.bincount(periods.at(self._calls.time_ns), self._parts, len(periods.number))

    def season(self) -> tuple[float, float, float] | None:
        """Return the mean density of the windows that have one, weighted by effort, and its 95% interval."""
        given = self.windows["density"].notna().to_numpy()
        if not (total := self._total[given].sum(keepdims=True)).any():
            return None
        fit, squares = (self._by_situation.T @ given) @ self._weights.errors, self._squares[given].sum()
        variance = self.dispersion * squares + fit @ fit + (self._form @ given) ** 2
        variance += (self._review_error @ given) ** 2
        ends = _interval(total, np.array([variance]), squares / total)
        mean, lower, upper = (float(value[0] / self._minutes[given].sum()) for value in (total, *ends))
        return mean, lower, upper

    @cached_property
    def dispersion(self) -> float:
        """How many times the variance of independent calls the windows have, as bouts cause."""
        sound = (self._silent_minutes <= _MOST_MISSING * self._minutes) & ~self._deaf
        minutes = np.diff(self._effort.clock(bouts.blocks(self._effort), self._hearing)) * sound[:, None]
        return bouts.dispersion(self._effort, self._calls.time_ns, self._parts, minutes)

    def _weigh(self) -> tuple[Weights, np.ndarray]:
        """Return the calls' weights, and the mean weight of a call under each layout."""
        calls, layouts = self._calls, self._calls.layouts
        if not self._mapped:
            none = np.zeros(len(calls.kind), int)
            weights = Weights(self._near / self._near_km2[calls.layout], none, none, np.zeros((1, 0)))
            return weights, 1 / self._near_km2
        model, reach = self._mapped.model, self._mapped.reach(layouts, np.arange(len(layouts)))
        plain = 1 / np.maximum(reach.area_km2, model.least_area_km2 + 1e-6)
        return weigh(self._mapped, calls), np.average(plain, 1, model.calls)

    def _deaf_from_db(self) -> np.ndarray:
        """Return the level of the noise record from which each layout is deaf, or −∞ if it always is."""
        calls, mapped = self._calls, self._mapped
        ambient = calls.spans["ambient"][calls.spans["layout"] >= 0]
        level_db = np.quantile(ambient, 0.25) + _DEAF_OVER_QUIET_DB if len(ambient) else np.inf
        if mapped and mapped.model.sources and len(ambient):
            hears = counted_by_noise(mapped, calls.layouts) >= 1 - self._survey.settings.max_masked_share
            # The record may be for another bandwidth than the calls' noise levels.
            excess_db = (calls.hour_db - calls.ambient)[(calls.kind >= 0) & np.isfinite(calls.ambient)]
            level_db = (
                LEVELS_DB[0] + np.cumprod(hears, axis=1).sum(1) - excess_db.sum() / max(len(excess_db), 1)
            )
        return np.where(
            calls.layouts.sum(1) < (mapped.model.sensors_needed if mapped else 0), -np.inf, level_db
        )

    def _with_unrated(self) -> np.ndarray:
        """Unrated calls are taken to be like the rated ones of their window, or else like the site's."""
        calls, per_call = self._calls, self._weights.per_call
        if not self._mapped or not (unrated := calls.kind == UNRATED).any():
            return per_call
        mean = _share(self._sum(per_call), self._number(calls.kind >= 0))[self._window]
        return np.where(unrated, np.where(mean > 0, mean, self._usual[calls.layout]), per_call)

    def _verdicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each window's status and note, from the first case that holds for it."""
        total, mapped = self._total, self._mapped
        poor = self._sum(self._parts * mapped.poor[self._calls.kind.clip(0)]) if mapped else total
        edges = self._effort.start_ns, self._effort.end_ns
        untyped, heard = (
            np.diff(ns.searchsorted(edges), axis=0)[0] for ns in (self.site.untyped_ns, self.site.heard_ns)
        )
        no_effort, masked = np.isnan(self._minutes), self._deaf | self._too_faint()
        silent = self._silent_minutes > _MOST_MISSING * self._minutes
        lapsed, typeless = self._number(self._lapsed) > 0, untyped > _MOST_MISSING * heard
        vague, confounded = self._fit_variance + self._form**2 > (_POOR_CV * total) ** 2, self._confounded()
        cases = [
            (no_effort, "no-effort", "too few sensors were working"),
            (masked, "masked", "the noise made too many calls too faint to be localized"),
            (silent, "silent", "there is a silence that could be deafness, and no noise record to tell"),
            (not mapped, "near-range", "" if mapped else str(self.site.model)),
            (lapsed, "poor-fit", "the faintest calls grow rare: a sensor may be dead, or the whales louder"),
            (vague, "poor-fit", "the calls leave it very uncertain how many others were missed"),
            (confounded, "poor-fit", "the calls cannot tell few distant whales from poorly heard ones"),
            (typeless, "poor-fit", "many calls have no type, and are not counted here"),
            (poor > _POOR_SHARE * total, "poor-fit", "the model fits the ranges of these calls poorly"),
            (self._unreviewed, "unreviewed", "some fixes may be false: judge a sample that has 20 of them"),
            (True, "ok", ""),
        ]
        holds, statuses, notes = zip(*cases, strict=True)
        first = np.argmax(np.broadcast_arrays(*holds), axis=0)
        return np.array(statuses, object)[first], np.array(notes, object)[first]

    def _confounded(self) -> bool:
        """Tell whether the error that all windows share could reach the limit, although calls are plenty.

        Such a fit leans toward an even density, so its error is a bias.
        """
        shared = np.linalg.norm(self._by_situation.sum(0) @ self._weights.errors)
        chance = np.sqrt(self.dispersion * self._squares.sum())
        return bool(shared > max(_POOR_CV / 2 * self._total.sum(), 3 * chance))

    def _too_faint(self) -> np.ndarray:
        """Mark the windows whose own calls show that they were masked."""
        settings, kind = self._survey.settings, self._calls.kind
        calls, under = self._number(self._used), self._number(kind == UNDER_FLOOR)
        if self._mapped and self._mapped.model.sources:
            unwatched = self._effort.by_window(np.isnan(self._effort.pieces["ambient"])) > 0
            lost = self._sum(self._parts * self._weights.unseen) > settings.max_masked_share * self._total
            return unwatched & (lost | (under > calls))
        if self._mapped:
            faint = under + self._number((kind >= 0) & (kind * settings.slnr_bin_db < _NEAR_FLOOR_DB))
            heard = calls + under
        else:
            faint, heard = self._number(self._near & (kind == UNDER_FLOOR)), self._number(self._near)
        return (faint > min(_MOST_FAINT, settings.max_masked_share) * heard) & (faint >= np.minimum(3, calls))

    @cached_property
    def _by_situation(self) -> sparse.csr_array:
        """Each window's total in parts, with a column for each row of the weights' errors."""
        rated = np.flatnonzero(self._calls.kind >= 0)
        parts = (
            self._parts[rated]
            * _share(self._total, self._sum(self._parts * (self._calls.kind >= 0)))[self._window[rated]]
        )
        at = self._window[rated], self._weights.situation[rated]
        return sparse.csr_array((parts, at), (len(self._total), len(self._weights.errors)))

    @cached_property
    def _fit_variance(self) -> np.ndarray:
        draws = (np.square(self._by_situation @ errors) for errors in self._weights.errors.T)
        return sum(draws, np.zeros(len(self._total)))

    @cached_property
    def _form(self) -> np.ndarray:
        blur = _share(self._sum(self._parts * np.fmin(np.nan_to_num(self._calls.blur), 1) ** 2), self._total)
        return np.maximum(_FORM * np.log(self._correction), blur) * self._total * bool(self._mapped)

    def _sum(self, by_call: np.ndarray) -> np.ndarray:
        """Sum by window, over the calls that came while the array could hear."""
        return np.bincount(self._window, by_call * self._counts, len(self._minutes)).astype(float)

    def _number(self, calls: np.ndarray) -> np.ndarray:
        return self._sum(calls).astype(np.int64)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _interval(total: np.ndarray, variance: np.ndarray, more: np.ndarray) -> list[np.ndarray]:
    """Return the 95% gamma interval of a weighted count, where ``more`` is what one more bout would add.

    Without a model and with independent calls, it is the exact Poisson interval.
    """
    ends = []
    for mean, spread, share in ((total, variance, 0.025), (total + more, variance + more**2, 0.975)):
        scale = _share(spread, mean)
        ends.append(np.where(mean > 0, gammaincinv(_share(mean, scale), share) * scale, 0))
    return ends

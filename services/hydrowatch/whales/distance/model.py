"""A site's fitted model, and from it Pa and the weight of each call."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from hydrowatch.whales.distance import joint, surface
from hydrowatch.whales.distance.cells import RANKS
from hydrowatch.whales.distance.fitting import Likelihood, fit_joint
from hydrowatch.whales.distance.goodness import Goodness, goodness_of_fit
from hydrowatch.whales.distance.joint import FLEXIBLE, LayoutView, Parameters
from hydrowatch.whales.distance.sources import SourceLevels, fit_source_levels
from hydrowatch.whales.distance.survey import UNKNOWN_DB, Survey
from hydrowatch.whales.distance.tally import Tally

_MAX_CV = 0.5
_MAX_WEIGHT, _MAX_WEIGHT_IN_SEASON = 2.5, 10.0
"""A call's weight is at most so many times that of the mean call in its noise, and of the season's median."""
_RIM = 0.15
"""The calls in this outer share of Rmax show how many stray in from beyond it."""
LEVELS_DB = np.arange(UNKNOWN_DB, 401)
"""Tables by noise have an entry for each of these levels."""
_ORDINALS = ("nearest", "second nearest", "third nearest", "fourth nearest")


class Reach(NamedTuple):
    """How well each layout localizes each SLNR bin. The arrays are (layouts, bins)."""

    area_km2: np.ndarray
    """The effective area, Pa × A: a density of one call per km² gives this many localized calls."""
    genuine: np.ndarray
    """The share of the fixes that are not false."""
    by_scale: np.ndarray
    """The derivative of the log of the area by log σ."""
    errors: np.ndarray
    """The change in the log of the area under each independent error of the fit: (layouts, bins, errors)."""


class NoiseEffect(Struct, frozen=True):
    """Within an SLNR bin, log σ changes with the noise by ``slope`` per decibel."""

    slope: float
    error: float
    bin_noise_db: list[float]
    """The mean noise of each bin's calls."""


class Model(Struct, frozen=True):
    key: str
    slnr_edges_db: list[float]
    max_range_m: float
    theta: list[float]
    """The parameters of the joint model, in the order of ``joint.Parameters``."""
    covariance: list[list[float]]
    calls: list[int]
    """This is the number of calls that each bin was fitted to."""
    poor: list[bool]
    """This marks the bins whose ranges depart from the model significantly and by a large amount."""
    bumps: list[tuple[float, float, float, float, float]] = []
    """The bumps of the density, as ``surface`` describes them. There are none if it is taken to be even."""
    sensors: list[tuple[float, float]] = []
    """The places of the sensors, in the frame of the bumps."""
    least_area_km2: float = 0.0
    """A call with a smaller effective area is weighted as if it had this one."""
    squared_blur: float = 0.0
    """The mean square of the positions' errors over their ranges, which sets the allowance for them."""
    strays: list[float] = []
    """For each bin, the excess that errors of position bring in across Rmax, as a share of its calls."""
    noise_effect: NoiseEffect | None = None
    sources: SourceLevels | None = None
    """Without them, nothing makes up for the calls that are too faint."""

    @property
    def parameters(self) -> Parameters:
        return Parameters.of(np.array(self.theta), len(self.calls))

    @property
    def sensors_needed(self) -> int:
        """The rank of the sensor whose range counts most."""
        return int(np.searchsorted(self.parameters.range_weights.cumsum(), 0.5)) + 1

    @property
    def description(self) -> str:
        form = "fitted with an uneven density" if self.key == FLEXIBLE else f"{self.key} with an even density"
        return f"{form}, mainly by the range to the {_ORDINALS[self.sensors_needed - 1]} sensor"

    def g(self, range_m: np.ndarray) -> np.ndarray:
        """Return the chance of localization: (bins, ranges)."""
        return joint.localization(self.key, self.parameters, range_m)[0]

    def density(self, survey: Survey, place: np.ndarray) -> np.ndarray:
        """Return the density at places x + iy, as a multiple of its mean over the study area."""
        everywhere = np.exp(self._bump_values(np.r_[survey.cells.place, place]) @ self.parameters.heights)
        cells = len(survey.cells)
        return everywhere[cells:] / np.average(everywhere[:cells], weights=survey.cells.area_km2)

    def reach(self, survey: Survey, layouts: np.ndarray, limit_m: float | None = None) -> Reach:
        """The areas refer to the mean density of the whole study area, or of all within ``limit_m``."""
        at, cells, limit_m = self.parameters, survey.cells, limit_m or survey.settings.max_range_m
        bumps = self._bump_values(cells.place)
        density = np.exp(bumps @ at.heights)
        study_km2 = LayoutView(cells, np.ones_like(layouts[0]), limit_m).area_km2
        mean = np.average(density, weights=study_km2)
        mean_gradient = np.average(bumps, 0, density * study_km2)
        variances, axes = np.linalg.eigh(self.covariance)
        found = []
        for layout in layouts:
            rates = LayoutView(cells, layout, limit_m).rates(self.key, at, density)
            gradient = joint.total_gradient(rates, bumps)
            gradient[:, gradient.shape[1] - len(self.bumps) :] -= mean_gradient
            true = rates.true.sum(1)
            found.append(
                (
                    true / mean,
                    true / rates.reported.sum(1),
                    gradient.diagonal(),
                    gradient @ axes * variances.clip(0) ** 0.5,
                )
            )
        return Reach(*map(np.array, zip(*found, strict=True)))

    def areas_km2(self, reach: Reach) -> np.ndarray:
        """Return the effective area by layout, level of ``LEVELS_DB`` and SLNR bin."""
        shift = self.noise_excess_db() * (self.noise_effect.slope if self.noise_effect else 0)
        areas = reach.area_km2[:, None] * np.exp(reach.by_scale[:, None] * shift)
        return np.minimum(areas, reach.area_km2.max(1)[:, None, None] * np.where(shift, 1.02, np.inf))

    def plain_weights(self, reach: Reach) -> np.ndarray:
        """Return the calls per km² that a call stands for, whatever its noise: (layouts, bins)."""
        return reach.genuine / np.maximum(reach.area_km2, self.least_area_km2 + 1e-6)

    def noise_excess_db(self) -> np.ndarray:
        """Return how far each level lies above the mean noise of each bin, within limits: (levels, bins)."""
        if not self.noise_effect:
            return np.zeros((len(LEVELS_DB), len(self.calls)))
        return np.clip(LEVELS_DB[:, None] - np.array(self.noise_effect.bin_noise_db), -10, 10)

    def weights(self, survey: Survey, reach: Reach) -> tuple[np.ndarray, np.ndarray]:
        """Return the calls per km² that one localized call stands for, in the shape of ``areas_km2``.

        Also return the share of all calls that these weights restore, by layout and noise. The rest are
        under the SLNR floor, or so faint that their weight is limited.
        """
        areas = self.areas_km2(reach)
        if not self.sources:
            return reach.genuine[:, None] / np.maximum(areas, 1e-6), np.ones(areas.shape[:2])
        steps, by_step = self.sources.shares(survey.settings, LEVELS_DB)
        shares = np.zeros((len(LEVELS_DB), survey.bins + 1))
        np.add.at(shares, (np.arange(len(steps))[:, None], steps.clip(-1, survey.bins - 1)), by_step)
        shares = shares[:, :-1]
        least = np.maximum((areas * shares).sum(2, keepdims=True) / _MAX_WEIGHT, self.least_area_km2)
        return reach.genuine[:, None] / np.maximum(areas, least), (np.minimum(areas / least, 1) * shares).sum(
            2
        )

    def _bump_values(self, place: np.ndarray) -> np.ndarray:
        return surface.bump_values(np.reshape(self.bumps, (-1, surface.FIELDS)), place)


class NoFitError(Exception):
    """The calls give no model that can be trusted. The text says why."""


class RangeCounts(NamedTuple):
    """The calls by SLNR bin and by ring of range to the nearest working sensor."""

    observed: np.ndarray
    expected: np.ndarray
    dispersion: float

    @classmethod
    def of(cls, model: Model, survey: Survey, tally: Tally) -> "RangeCounts":
        likelihood = Likelihood(
            survey, tally.layouts, tally.by_place, model.key, np.reshape(model.bumps, (-1, surface.FIELDS))
        )
        rates, edges = likelihood.rates(np.array(model.theta)), survey.cells.edges_m
        rings = np.eye(len(edges) - 1)[[edges[1:-1].searchsorted(v.ranges_m[0]) for v in likelihood.views]]
        observed, expected = (
            (calls @ rings).sum(0) for calls in (likelihood.counts, likelihood.expected(rates))
        )
        return cls(observed, expected, likelihood.dispersion(rates, 0))

    def goodness(self) -> list[Goodness]:
        pairs = zip(self.observed / self.dispersion, self.expected / self.dispersion, strict=True)
        return [goodness_of_fit(observed, expected, 2) for observed, expected in pairs]


def _strays(survey: Survey, tally: Tally) -> np.ndarray:
    """Return how many more calls of each bin are placed within Rmax by error than beyond it.

    Outside an array, it is the inverse of the range that has an even error. With a relative error s at Rmax,
    and n calls per metre of range there, the excess is 1.5 s² n Rmax. That is 3 s² of an evenly heard disc.
    """
    cells, rows, inner_m = survey.cells, tally.by_place, (1 - _RIM) * survey.settings.max_range_m
    inner_km2 = np.array([cells.area_within(cells.ranges_m(layout)[0], inner_m) for layout in tally.layouts])
    in_rim = (1 - inner_km2 / cells.area_km2)[rows["layout"], rows["cell"]]
    return 1.5 / _RIM * np.bincount(rows["kind"], in_rim * rows["blur_sum"] / 100**2, survey.bins)


def fit_model(survey: Survey, tally: Tally) -> Model:
    settings, by_place = survey.settings, tally.by_place
    calls = np.zeros((len(tally.layouts), survey.bins))
    np.add.at(calls, (by_place["layout"], by_place["kind"]), by_place["calls"])
    if calls.sum() < settings.min_calls:
        raise NoFitError(f"fewer than {settings.min_calls} calls to fit to")
    if len(np.unique(by_place["cell"])) < 4:
        raise NoFitError("the fit is not identified: the calls come from fewer than 4 places")
    if settings.limiting_sensor > (most := min(RANKS, tally.layouts.sum(1).max())):
        raise NoFitError(f"limiting_sensor is {settings.limiting_sensor}, but at most {most} sensors work")
    fit, likelihood, dispersion = fit_joint(survey, tally.layouts, by_place)
    if not fit.converged:
        raise NoFitError("the fit did not converge")
    model = Model(
        key=settings.key,
        slnr_edges_db=survey.slnr_edges.tolist(),
        max_range_m=settings.max_range_m,
        theta=fit.theta.tolist(),
        covariance=fit.covariance.tolist(),
        calls=calls.sum(0).astype(int).tolist(),
        poor=[],
        squared_blur=float(by_place["blur_sum"].sum() / calls.sum() / 100**2),
        strays=(_strays(survey, tally) / np.maximum(calls.sum(0), 1)).tolist(),
        bumps=[tuple(bump) for bump in fit.bumps.tolist()],
        sensors=[(place.real, place.imag) for place in survey.places.tolist()],
    )
    reach = model.reach(survey, tally.layouts)
    if settings.key == FLEXIBLE:
        rows = tally.by_time[tally.by_time["step"] >= 0]
        kind = np.minimum(rows["step"], survey.bins - 1)
        mean_db, square_db2 = (
            np.bincount(kind, rows["calls"] * rows["noise"].astype(float) ** power, survey.bins)
            / np.maximum(np.bincount(kind, rows["calls"], survey.bins), 1)
            for power in (1, 2)
        )
        effect = likelihood.noise_effect(likelihood.rates(fit.theta), square_db2 - mean_db**2, dispersion)
        seen = np.flatnonzero(calls.sum(0))
        median = float(np.quantile(reach.area_km2, 0.5, weights=calls, method="inverted_cdf"))
        model = structs.replace(
            model,
            noise_effect=NoiseEffect(
                *effect, np.interp(np.arange(survey.bins), seen, mean_db[seen]).tolist()
            ),
            least_area_km2=median / _MAX_WEIGHT_IN_SEASON,
        )
        chance = model.areas_km2(reach)
        chance *= chance > model.least_area_km2
        rows = rows[chance[rows["layout"], rows["noise"] - UNKNOWN_DB, kind] > 0]
        model = structs.replace(model, sources=fit_source_levels(settings, rows, chance))
    parts = calls * model.plain_weights(reach)
    if not (cv := np.linalg.norm(np.tensordot(parts, reach.errors)) / parts.sum()) <= _MAX_CV:
        raise NoFitError(f"the fit is not identified: it leaves the density uncertain by {cv:.0%}")
    tests = RangeCounts.of(model, survey, tally).goodness()
    return structs.replace(model, poor=[test.p_value < 1e-4 and test.largest_gap > 0.05 for test in tests])

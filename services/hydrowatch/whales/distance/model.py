"""The model of a site's hearing, which can be saved, and the map of density that is fitted with it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hydrowatch.whales.distance import joint
from hydrowatch.whales.distance.fitting import JointFit
from hydrowatch.whales.distance.goodness import Goodness, goodness_of_fit
from hydrowatch.whales.distance.joint import FLEXIBLE, LayoutView, Parameters
from hydrowatch.whales.distance.sources import SourceLevels

_DRAWS = 128
"""The fit's errors are carried into the densities by so many draws from their normal distribution."""
_ORDINALS = ("nearest", "second nearest", "third nearest", "fourth nearest")


class NoFitError(Exception):
    """The calls give no model that can be trusted. The text says why."""


class Model(Struct, frozen=True):
    """How calls are localized. It holds no map, which is always fitted to the calls at hand."""

    key: str
    slnr_edges_db: list[float]
    max_range_m: float
    theta: list[float]
    """The parameters of the joint model, in the order of ``joint.Parameters``."""
    covariance: list[list[float]]
    calls: list[int]
    """The number of calls that each bin was fitted to."""
    noise_db: float = 0.0
    """The mean noise of those calls."""
    unevenness: list[float] = []
    """The spread of the heights in each family of bumps. A map that is fitted later gets at least this
    spread, because a few calls cannot show that the density is even."""
    least_area_km2: float = 0.0
    """A call with a smaller effective area is weighted as if it had this one."""
    sources: SourceLevels | None = None
    """Without them, nothing makes up for the calls that are too faint."""
    floor: int = 0
    """The calls of the SLNR bins below this one are not trusted, and count as under the floor."""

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
        raised = f"; calls under an SLNR of {self.slnr_edges_db[self.floor]:g} dB misfit" * bool(self.floor)
        return f"{form}, mainly by the range to the {_ORDINALS[self.sensors_needed - 1]} sensor{raised}"

    def g(self, range_m: np.ndarray) -> np.ndarray:
        """Return the chance of localization: (bins, ranges)."""
        return joint.localization(self.key, self.parameters, range_m)[0]


class Reach(NamedTuple):
    """How well each SLNR bin is localized in some cases, each a layout and a map: (cases, bins)."""

    area_km2: np.ndarray
    """The effective area, Pa × A: a mean density of one call per km² gives this many localized calls."""
    errors: np.ndarray
    """The change in the log of the area in each draw, scaled so that the squares add up to its variance."""


class RangeCounts(NamedTuple):
    """The calls by SLNR bin and by ring of range to the nearest working sensor."""

    observed: np.ndarray
    expected: np.ndarray
    dispersion: float

    def goodness(self) -> list[Goodness]:
        pairs = zip(self.observed / self.dispersion, self.expected / self.dispersion, strict=True)
        return [goodness_of_fit(observed, expected, 2) for observed, expected in pairs]


class MappedModel:
    """A model with the map of each period. The period −1 stands for the mean of all maps."""

    def __init__(self, model: Model, fit: JointFit) -> None:
        self.model, self._fit, self.survey = model, fit, fit.likelihood.survey
        self.periods, self._bumps = fit.likelihood.periods, fit.likelihood.bumps
        density = np.exp(fit.heights @ self._bumps.T)
        density /= np.average(density, 1, self.survey.cells.patch_km2, keepdims=True)
        self.density = np.vstack([density, density.mean(0)])
        """The density of each patch as a multiple of the study area's mean: (periods + 1, patches)."""
        step, normal = fit.step(with_theta=True), np.random.default_rng(0).standard_normal
        variances, axes = np.linalg.eigh(model.covariance)
        # The symmetric root does not depend on the signs that the axes happen to get.
        root = axes * np.sqrt(variances.clip(0) / _DRAWS) @ axes.T
        self.theta_errors = root @ normal((len(root), _DRAWS))
        errors = step.chain.draw(normal((*fit.heights.shape, _DRAWS)) / _DRAWS**0.5)
        errors += step.pull @ self.theta_errors
        self._height_errors = np.concatenate([errors, errors.mean(0, keepdims=True)])

    def reach(
        self, layouts: np.ndarray, layout: np.ndarray, period: np.ndarray | int = -1, limit_m: float = 0
    ) -> Reach:
        """Each case has a row of ``layouts`` and a period. ``limit_m`` narrows the study area."""
        cells, bins, period = self.survey.cells, self.survey.bins, np.broadcast_to(period, len(layout))
        limit_m = limit_m or self.survey.settings.max_range_m
        study_km2 = cells.by_patch(cells.area_within(np.ones_like(layouts[0]), limit_m))
        shape = len(layout), bins
        found = Reach(np.zeros(shape), np.zeros((*shape, _DRAWS)))
        for number in np.unique(layout):
            view = LayoutView(cells, layouts[number], limit_m)
            rates = view.rates(self.model.key, self.model.parameters, np.arange(bins), np.zeros(bins))
            by_patch = cells.by_patch(rates.area_km2)
            slopes = cells.by_patch(rates.scores * rates.area_km2[:, None])
            by_theta = rates.jacobian @ self.theta_errors
            for case in np.flatnonzero(layout == number):
                density = self.density[period[case]]
                density = density / np.average(density, weights=study_km2)
                total = found.area_km2[case] = by_patch @ density
                heard = (by_patch / total[:, None] - study_km2 / study_km2.sum()) * density
                found.errors[case] = ((slopes @ density / total[:, None])[:, None] @ by_theta)[:, 0]
                found.errors[case] += heard @ self._bumps @ self._height_errors[period[case]]
        return found

    @cached_property
    def range_counts(self) -> RangeCounts:
        fit, edges = self._fit, self.survey.cells.edges_m
        observed, expected = np.zeros((2, self.survey.bins, len(edges) - 1))
        due = fit.likelihood.expected(fit.curves, fit.heights)[0]
        for counts, own in zip(fit.likelihood.counts, due, strict=True):
            rings = np.eye(len(edges) - 1)[edges[1:-1].searchsorted(counts.view.ranges_m[0])]
            np.add.at(observed, counts.kind, counts.by_cell @ rings)
            np.add.at(expected, counts.kind, own @ rings)
        return RangeCounts(observed, expected, fit.dispersion)

    @cached_property
    def poor(self) -> np.ndarray:
        """Mark the bins whose ranges depart from the model significantly and by a large amount."""
        return np.array([t.p_value < 1e-4 and t.largest_gap > 0.05 for t in self.range_counts.goodness()])

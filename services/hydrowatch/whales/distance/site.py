"""One site's calls, classified and fitted, with a model for each type of call."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.whales.distance import fitting
from hydrowatch.whales.distance.calls import in_order
from hydrowatch.whales.distance.cells import RANKS
from hydrowatch.whales.distance.density import Densities, FalseShares
from hydrowatch.whales.distance.fitting import JointFit, Prior
from hydrowatch.whales.distance.joint import FLEXIBLE
from hydrowatch.whales.distance.lapses import lapsed
from hydrowatch.whales.distance.likelihood import Likelihood, cross_table
from hydrowatch.whales.distance.model import MappedModel, Model, NoFitError
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.saved import saved_model
from hydrowatch.whales.distance.sources import fit_source_levels
from hydrowatch.whales.distance.survey import FAINT_SHARE, NO_POSITION, ClassifiedCalls, Survey
from hydrowatch.whales.distance.weights import Situations

_MODEL_PERIODS, _MAP_PERIODS = 8, 100
"""The model is fitted with at most so many maps, and then the maps alone for shorter periods."""
_MAX_WEIGHT_IN_SEASON = 10
"""A call weighs at most so many times as much as the season's median call."""


@dataclass(frozen=True)
class FittedSite:
    name: str
    call_type: str
    survey: Survey
    calls: ClassifiedCalls
    lapsed: np.ndarray
    """This marks the calls of the periods in which a sensor seems to have stopped."""
    heard_ns: np.ndarray
    """The times of the site's calls of all types, which show that the array was listening."""
    untyped_ns: np.ndarray
    """The times of those among them that have no type, and so may be missing from this one."""
    mapped: MappedModel | NoFitError

    @property
    def model(self) -> Model | NoFitError:
        return self.mapped.model if isinstance(self.mapped, MappedModel) else self.mapped

    @property
    def label(self) -> str:
        return f"{self.name} ({self.call_type})" if self.call_type else self.name

    def densities(self, now_ns: int, factor: np.ndarray | float = 1.0, false: FalseShares = ()) -> Densities:
        return Densities(self, now_ns, factor, false)

    def pa(self, range_m: float) -> np.ndarray:
        """Return each call's Pa within a range of the sensors. It is 1 where there is no model or SLNR.

        Pa is interpolated between the middles of the SLNR bins, as it can double across one.
        """
        calls, edges, layouts = self.calls, self.survey.slnr_edges, self.calls.layouts
        pa = np.ones(len(calls.kind))
        if isinstance(self.mapped, MappedModel):
            areas = self.mapped.reach(layouts, np.arange(len(layouts)), limit_m=range_m).area_km2
            knots = np.r_[edges[0], (edges[:-1] + edges[1:]) / 2]
            for layout, by_bin in enumerate(np.log(areas / self.survey.area_km2(layouts, range_m)[:, None])):
                own = (calls.layout == layout) & np.isfinite(calls.slnr_db)
                lowest = 1.5 * by_bin[0] - 0.5 * by_bin[min(1, len(by_bin) - 1)]
                pa[own] = np.exp(np.interp(calls.slnr_db[own], knots, np.r_[lowest, by_bin]))
        return pa


def fit_types(
    site: str, survey: Survey, table: pd.DataFrame, noise: NoiseRecord | None = None
) -> Iterator[FittedSite]:
    """Fit each type of call by itself, or all calls together if they have none or the settings say so."""
    table = in_order(table)
    typed = survey.settings.by_type and "call_type" in table and len(table)
    number, types = pd.factorize(table["call_type"], sort=True) if typed else (np.zeros(len(table)), [""])
    calls = {
        name: survey.measure(table[number == at] if len(types) > 1 else table, noise and noise.of_type(name))
        for at, name in enumerate(types)
    }
    heard_ns = {name: own.time_ns[own.kind > NO_POSITION] for name, own in calls.items()}
    all_ns = np.sort(np.concatenate(list(heard_ns.values())), kind="stable")
    for call_type, own in calls.items():
        doubtful, untyped_ns = lapsed(own), heard_ns.get("", all_ns[:0]) if call_type else all_ns[:0]
        mapped: MappedModel | NoFitError
        try:
            model = saved_model(site, call_type, survey) or _model(survey, own, doubtful)
            mapped = _mapped(survey, own := own.above(model.floor), model)
        except NoFitError as reason:
            mapped = reason
        yield FittedSite(site, call_type, survey, own, doubtful, all_ns, untyped_ns, mapped)


def _mapped(survey: Survey, calls: ClassifiedCalls, model: Model) -> MappedModel:
    theta = np.array(model.theta)
    likelihood = Likelihood(survey, calls, model.key, model.noise_db, _MAP_PERIODS)
    fit = JointFit(likelihood, Prior(theta, np.zeros_like(theta)), theta, np.array(model.unevenness))
    fit.run()
    return MappedModel(model, fit)


def _model(survey: Survey, calls: ClassifiedCalls, doubtful: np.ndarray, floor: int = 0) -> Model:
    """Fit to the calls that are not ``doubtful`` if they are enough, as a stopped sensor distorts the fit."""
    settings, usable = survey.settings, (calls.kind >= 0) & (calls.cell >= 0)
    calls = calls.take(usable & ~doubtful if np.sum(usable & ~doubtful) >= settings.min_calls else usable)
    if len(calls.kind) < settings.min_calls:
        raise NoFitError(f"fewer than {settings.min_calls} calls to fit to")
    if np.count_nonzero(np.bincount(calls.cell)) < 4:
        raise NoFitError("the fit is not identified: the calls come from fewer than 4 places")
    if settings.limiting_sensor > (most := min(RANKS, calls.layouts.sum(1).max())):
        raise NoFitError(f"limiting_sensor is {settings.limiting_sensor}, but at most {most} sensors work")
    noise_db, prior = float(calls.hour_db.mean()), fitting.prior(survey)
    likelihood = Likelihood(survey, calls, settings.key, noise_db, _MODEL_PERIODS)
    fit = JointFit(likelihood, prior, fitting.start(likelihood, prior))
    if not (step := fit.run()).gain < 5:
        raise NoFitError("the fit did not converge")
    model = Model(
        key=settings.key,
        slnr_edges_db=survey.slnr_edges.tolist(),
        max_range_m=settings.max_range_m,
        theta=fit.theta.tolist(),
        covariance=step.covariance.tolist(),
        calls=np.bincount(calls.kind, minlength=survey.bins).tolist(),
        noise_db=noise_db,
        unevenness=fit.spreads[0].tolist(),
    )
    # False fixes are faint, and lie where no call so faint is heard. So their bins misfit, and are left out.
    mapped, faint = MappedModel(model, fit), np.cumsum(model.calls) <= FAINT_SHARE * len(calls.kind)
    if settings.key == FLEXIBLE and not floor and (spoilt := np.flatnonzero(mapped.poor & faint)).size:
        floor = int(spoilt[-1]) + 1
        return _model(survey, calls.above(floor), np.zeros(len(calls.kind), bool), floor)
    found = Situations.of(mapped, calls)
    areas = found.areas_km2(survey, model)[0]
    own = areas[found.of_call, calls.kind]
    least = float(np.median(own)) / _MAX_WEIGHT_IN_SEASON * (settings.key == FLEXIBLE)
    parts = np.zeros_like(found.reach.area_km2)
    np.add.at(parts, (found.case[found.of_call], calls.kind), 1 / np.maximum(own, least))
    if not (cv := np.linalg.norm(np.tensordot(parts, found.reach.errors)) / parts.sum()) <= 0.5:
        raise NoFitError(f"the fit is not identified: it leaves the density uncertain by {cv:.0%}")
    if not least:
        return model
    chance = areas * (areas > least) * (np.arange(survey.bins) >= floor)
    sound = chance[found.of_call, calls.kind] > 0
    counts = cross_table(found.of_call[sound], calls.kind[sound], chance.shape)
    sources = fit_source_levels(survey, calls.source_level_db[sound], counts, found.noise_db, chance)
    return structs.replace(model, least_area_km2=least, sources=sources, floor=floor)

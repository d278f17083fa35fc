"""One site's calls, classified and fitted."""

from dataclasses import dataclass

import numpy as np

from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.model import Model, NoFitError
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.saved import model_or_reason, saved_model
from hydrowatch.whales.distance.sensors import Calls
from hydrowatch.whales.distance.survey import ClassifiedCalls, Survey
from hydrowatch.whales.distance.tally import Tally, counted, tally_calls, time_rows


@dataclass(frozen=True)
class FittedSite:
    name: str
    survey: Survey
    calls: ClassifiedCalls
    tally: Tally
    model: Model | NoFitError

    def densities(self, now_ns: int, factor: np.ndarray | None = None) -> Densities:
        """``factor`` is a further weight for each call, which is taken as exact."""
        if factor is None:
            return Densities(self.survey, self.tally, self.model, now_ns)
        rows = time_rows(self.survey, self.calls)
        order = np.argsort(rows["slot"], kind="stable")
        tally = self.tally._replace(by_time=rows[order])
        return Densities(self.survey, tally, self.model, now_ns, factor[counted(self.calls)][order])

    def pa(self, range_m: float) -> np.ndarray:
        """Return each call's Pa within a range of the sensors. It is 1 where there is no model or SLNR.

        Pa is interpolated between the middles of the SLNR bins, as it can double across one.
        """
        calls, edges, layouts = self.calls, self.survey.slnr_edges, self.calls.layouts
        pa = np.ones(len(calls.kind))
        if isinstance(self.model, Model):
            areas = self.model.reach(self.survey, layouts, range_m).area_km2
            knots = np.r_[edges[0], (edges[:-1] + edges[1:]) / 2]
            for layout, by_bin in enumerate(np.log(areas / self.survey.area_km2(layouts, range_m)[:, None])):
                own = (calls.layout == layout) & np.isfinite(calls.slnr_db)
                lowest = 1.5 * by_bin[0] - 0.5 * by_bin[min(1, len(by_bin) - 1)]
                pa[own] = np.exp(np.interp(calls.slnr_db[own], knots, np.r_[lowest, by_bin]))
        return pa


def fit_site(name: str, survey: Survey, calls: Calls, noise: NoiseRecord | None = None) -> FittedSite:
    measured = survey.measure(calls, noise)
    tally = tally_calls(survey, measured)
    return FittedSite(
        name, survey, measured, tally, saved_model(name, survey) or model_or_reason(survey, tally)
    )

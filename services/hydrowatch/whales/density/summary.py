"""Summaries of a fitted model, by SLNR bin and by noise."""

import numpy as np
import pandas as pd

from hydrowatch.whales.distance.joint import LayoutView
from hydrowatch.whales.distance.model import LEVELS_DB, Model, RangeCounts
from hydrowatch.whales.distance.site import FittedSite


def main_layout(site: FittedSite) -> np.ndarray:
    """Return the layout of sensors that localized the most calls, as a set of one."""
    rows = site.tally.by_place
    return site.tally.layouts[[np.bincount(rows["layout"], rows["calls"], 1).argmax()]]


def bins_table(site: FittedSite, model: Model) -> pd.DataFrame:
    """Describe each SLNR bin. Pa is given for the main layout, and ``p`` comes from a chi-square test."""
    survey, layout, at = site.survey, main_layout(site), model.parameters
    reach = model.reach(survey, layout)
    pa = reach.area_km2[0] / LayoutView(survey.cells, layout[0], survey.settings.max_range_m).area_km2.sum()
    sigma, b = np.exp([at.log_scale, at.log_steepness])
    sigma_cv, b_cv = np.sqrt(np.diag(model.covariance)[: 2 * survey.bins]).reshape(2, -1)
    faint = reach.area_km2[0] < model.least_area_km2
    return pd.DataFrame(
        {
            "slnr_db": survey.slnr_edges[:-1],
            "calls": np.bincount(site.calls.kind[site.calls.kind >= 0], minlength=survey.bins),
            "sigma_m": sigma.round(),
            "sigma_se": (sigma * sigma_cv).round(),
            "b": b.round(2),
            "b_se": (b * b_cv).round(2),
            "pa": pa.round(5),
            "pa_se": (pa * np.linalg.norm(reach.errors[0], axis=1)).round(5),
            "p": np.round([test.p_value for test in RangeCounts.of(model, survey, site.tally).goodness()], 4),
            "fit": np.select([faint, model.poor], ["faint", "poor"], ""),
        }
    )


def counted_by_noise(site: FittedSite, model: Model) -> pd.Series:
    """Return the share of all calls that the weights restore under the main layout, by the noise level."""
    return pd.Series(model.weights(site.survey, model.reach(site.survey, main_layout(site)))[1][0], LEVELS_DB)

"""Summaries of a fitted model, by SLNR bin and by noise."""

import numpy as np
import pandas as pd

from hydrowatch.whales.distance.model import MappedModel
from hydrowatch.whales.distance.site import FittedSite
from hydrowatch.whales.distance.weights import LEVELS_DB, counted_by_noise


def main_layout(site: FittedSite) -> np.ndarray:
    """Return the layout of sensors that localized the most calls, as a set of one."""
    return site.calls.layouts[[np.bincount(site.calls.layout[site.calls.kind >= 0], minlength=1).argmax()]]


def bins_table(site: FittedSite, mapped: MappedModel) -> pd.DataFrame:
    """Describe each SLNR bin. Pa is for the main layout and mean map, and ``p`` from a chi-square test."""
    survey, layout, model = site.survey, main_layout(site), mapped.model
    at, reach = model.parameters, mapped.reach(layout, np.zeros(1, int))
    pa = reach.area_km2[0] / survey.cells.area_within(layout[0], survey.settings.max_range_m).sum()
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
            "p": np.round([test.p_value for test in mapped.range_counts.goodness()], 4),
            "fit": np.select([faint, mapped.poor], ["faint", "poor"], ""),
        }
    )


def counted_share(site: FittedSite, mapped: MappedModel) -> pd.Series:
    """Return the share of all calls that the weights restore under the main layout, by the noise level."""
    return pd.Series(counted_by_noise(mapped, main_layout(site))[0], LEVELS_DB)

"""Summaries of a fitted model, by SLNR bin and by range."""

import numpy as np
import pandas as pd

from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.model import Model, main_layout
from hydrowatch.whales.distance.survey import Survey


def bins_table(survey: Survey, model: Model, counts: np.ndarray) -> pd.DataFrame:
    """Describe each SLNR bin. Pa is given for the main layout, and ``p`` comes from a chi-square test."""
    pa, slopes = (values[main_layout(counts)] for values in model.pa(survey))
    values = np.exp(model.parameters())
    errors = values * np.sqrt(np.diag(model.covariance)).reshape(values.shape)
    fixed = KEYS[model.key].shape
    return pd.DataFrame(
        {
            "slnr_db": survey.slnr_edges[:-1],
            "calls": counts[0].sum((0, 2)),
            "sigma_m": values[0].round(),
            "sigma_se": errors[0].round(),
            "b": fixed or values[1].round(2),
            "b_se": 0.0 if fixed else errors[1].round(2),
            "pa": pa.round(5),
            "pa_se": (pa * np.sqrt(np.einsum("kp,pq,kq->k", slopes, model.covariance, slopes))).round(5),
            "p": np.round([test.p_value for test in model.goodness(survey, counts)], 4),
            "fit": np.select([model.blind, model.poor], ["blind", "poor"], ""),
        }
    )


def fit_surfaces(survey: Survey, model: Model, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Compare the calls with the model, in titled arrays of (SLNR bins, range bins)."""
    rings = survey.rings[model.rank - 1]
    observed, expected = counts[model.rank - 1].sum(0), model.expected(survey, counts)
    g = model.g(rings.nodes.mean(1))
    area = rings.weights[main_layout(counts)].sum(1)
    with np.errstate(invalid="ignore"):
        scale = observed.sum(1, keepdims=True) * np.diff(rings.edges / 1000)
        return {
            "Observed f(r | SLNR), per km": observed / scale,
            "Modelled f(r | SLNR), per km": expected / scale,
            "Empirical g(r)": g * observed / expected,
            "Modelled g(r)": g,
            "Pa within each range": np.cumsum(g * area, 1) / np.cumsum(area),
        }

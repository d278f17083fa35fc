"""A fitted model as a table, one row per SLNR bin."""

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

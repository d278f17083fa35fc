"""What each call adds to a density, and in which noise the array counts as deaf."""

from dataclasses import dataclass

import numpy as np

from hydrowatch.whales.distance.model import LEVELS_DB, Model, NoFitError
from hydrowatch.whales.distance.survey import OUT_OF_RANGE, UNDER_FLOOR, UNKNOWN_DB, Survey

_LEAST_COUNTED = 0.25
"""A call is never taken to show that a smaller share than this of its kind was counted."""
_FORM_CV, _UNSEEN_CV, _NOISE_EFFECT_CV = 0.02, 0.2, 0.7
"""These allow for a wrong form of the model, and for error in two corrections, as shares of their size."""
_FIT_ERROR_FACTOR = 1.5
"""The penalties pull the fit toward an even density, and its covariance does not hold all of that error."""
_LAYOUT_CV = 0.2
"""The model carries over less well to fewer or more sensors. This is the error per share of them."""
_DEAF_OVER_QUIET_DB = 15
"""Without a model of source levels, the array is deaf this far above the lower quartile of its noise."""


@dataclass(frozen=True)
class Weights:
    """The arrays have a value for each row of a tally by time."""

    per_call: np.ndarray
    """The calls per km² that each call stands for. It is 0 for those that are not weighted."""
    unseen: np.ndarray
    """The share of that weight which stands for calls too faint to be counted."""
    doubts: list[np.ndarray | float]
    """Each is a relative standard error of the weights, which all calls make together."""
    deaf_from_db: np.ndarray
    """For each layout, the level of the noise record from which it is deaf."""
    usual: np.ndarray
    """For each layout, the mean weight of the site's calls."""
    errors: np.ndarray
    """The change in a log weight under each independent error of the fit: (layouts × bins, errors)."""


def weigh(
    survey: Survey, layouts: np.ndarray, rows: np.ndarray, spans: np.ndarray, model: Model | NoFitError
) -> Weights:
    """Without a model, the calls within the near range are taken to be complete."""
    layout, step, ambient = rows["layout"], rows["step"], spans["ambient"][spans["layout"] >= 0]
    quiet_db = np.quantile(ambient, 0.25) if len(ambient) else np.inf
    deaf_from_db, unseen = np.full(len(layouts), quiet_db + _DEAF_OVER_QUIET_DB), np.zeros(len(rows))
    if not isinstance(model, Model):
        usual = 1 / survey.area_km2(layouts, survey.near_range_m)
        per_call = usual[layout] * (rows["near"] & (step > OUT_OF_RANGE))
        return Weights(per_call, unseen, [], deaf_from_db, usual, np.zeros((len(layouts) * survey.bins, 0)))
    reach = model.reach(survey, layouts)
    table, counted = model.weights(survey, reach)
    level, kind = rows["noise"] - UNKNOWN_DB, step.clip(0, survey.bins - 1)
    counted_with_call = np.maximum(counted, _LEAST_COUNTED)[layout, level]
    per_call = table[layout, level, kind] * (step > UNDER_FLOOR) / counted_with_call
    per_call /= 1 + np.array(model.strays or [0.0] * survey.bins)[kind]
    unseen = (1 - counted_with_call) * (step >= 0)
    if model.sources:
        hears = counted >= 1 - survey.settings.max_masked_share
        deaf_from_db = LEVELS_DB[0] + np.cumprod(hears, axis=1).sum(1) - _offset_db(rows, per_call)
    deaf_from_db = np.where(layouts.sum(1) < model.sensors_needed, -np.inf, deaf_from_db)
    usual = model.plain_weights(reach) @ model.calls / sum(model.calls)
    doubts = [float(np.hypot(_FORM_CV, model.squared_blur)), _UNSEEN_CV * unseen]
    sensors = layouts.sum(1)
    usual_sensors = sensors[np.bincount(layout, rows["calls"], 1).argmax()]
    doubts.append(_LAYOUT_CV * np.abs(sensors / usual_sensors - 1)[layout])
    if effect := model.noise_effect:
        error = np.hypot(effect.error, _NOISE_EFFECT_CV * effect.slope)
        doubts.append(
            error * reach.by_scale[layout, kind] * model.noise_excess_db()[level, kind] * (step >= 0)
        )
    return Weights(
        per_call,
        unseen,
        doubts,
        deaf_from_db,
        usual,
        _FIT_ERROR_FACTOR * reach.errors.reshape(reach.area_km2.size, -1),
    )


def _offset_db(rows: np.ndarray, per_call: np.ndarray) -> float:
    """Return by how much the calls' noise exceeds the record's, which may be for another bandwidth."""
    both = (per_call > 0) & (rows["ambient"] != UNKNOWN_DB)
    if not both.any():
        return 0.0
    return float(
        np.average((rows["noise"] - rows["ambient"])[both], weights=(rows["calls"] * per_call)[both])
    )

"""What each call adds to a density, and in which noise the array counts as deaf."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hydrowatch.whales.distance.likelihood import cross_table
from hydrowatch.whales.distance.model import MappedModel, Model, Reach
from hydrowatch.whales.distance.survey import ClassifiedCalls, Survey

_MAX_WEIGHT = 2.5
"""A call weighs at most so many times as much as the mean call in its noise."""
_RIM = 0.15
"""The calls in this outer share of Rmax show how many stray in from beyond it."""
LEVELS_DB = np.arange(-100, 401)


class Situations(NamedTuple):
    """The combinations of a map, a layout and a noise in which calls were heard."""

    of_call: np.ndarray
    reach: Reach
    """It has a case for each map and layout."""
    case: np.ndarray
    noise_db: np.ndarray

    @classmethod
    def of(cls, mapped: MappedModel, calls: ClassifiedCalls) -> "Situations":
        """The calls must all be in an SLNR bin."""
        case, cases = pd.factorize(mapped.periods.at(calls.time_ns) * len(calls.layouts) + calls.layout)
        level, levels = pd.factorize(calls.hour_db)
        of_call, keys = pd.factorize(level * len(cases) + case)
        period, layout = np.divmod(cases, len(calls.layouts))
        reach = mapped.reach(calls.layouts, layout, period)
        return cls(of_call, reach, keys % max(len(cases), 1), levels[keys // max(len(cases), 1)])

    def areas_km2(self, survey: Survey, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Return each bin's effective area in each situation, and the derivative of its log by gamma."""
        louder = (self.noise_db[:, None] - model.noise_db) / survey.settings.slnr_bin_db
        position = np.clip(np.arange(survey.bins) + model.parameters.gamma * louder, 0, survey.bins - 1)
        log_area, below = np.log(self.reach.area_km2 + 1e-6), position.astype(int)
        at = self.case[:, None], below
        slope = np.diff(log_area, append=log_area[:, -1:])[at]
        return np.exp(log_area[at] + slope * (position - below)), slope * louder

    def limited(self, survey: Survey, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Return those areas as they are used, and the share of all calls that each bin restores.

        The rest are under the SLNR floor, or so faint that their weight is limited. Without source levels,
        the shares are unknown, and equal.
        """
        areas = self.areas_km2(survey, model)[0]
        if not model.sources:
            return areas, np.full(areas.shape, 1 / survey.bins)
        shares = model.sources.shares(survey, self.noise_db)
        least = np.maximum((areas * shares).sum(1, keepdims=True) / _MAX_WEIGHT, model.least_area_km2)
        shares[:, : model.floor] = 0
        return np.maximum(areas, least), np.minimum(areas / least, 1) * shares


def counted_by_noise(mapped: MappedModel, layouts: np.ndarray) -> np.ndarray:
    """Return the share of all calls that the weights restore, by layout and level of ``LEVELS_DB``."""
    reach, found = mapped.reach(layouts, np.arange(len(layouts))), []
    for case in range(len(layouts)):
        levels = Situations(np.arange(0), reach, np.full(len(LEVELS_DB), case), LEVELS_DB)
        found.append(levels.limited(mapped.survey, mapped.model)[1].sum(1))
    return np.array(found)


class Weights(NamedTuple):
    per_call: np.ndarray
    """The calls per km² that each call stands for. It is 0 for those that are in no SLNR bin."""
    unseen: np.ndarray
    """The share of that weight which stands for calls too faint to be counted."""
    situation: np.ndarray
    """Each call's row of ``errors``."""
    errors: np.ndarray
    """The change in the log of the weights in each draw of the fit's errors: (situations, draws)."""


def weigh(mapped: MappedModel, calls: ClassifiedCalls) -> Weights:
    survey, model, rated = mapped.survey, mapped.model, calls.take(calls.kind >= 0)
    found = Situations.of(mapped, rated)
    areas, shares = found.limited(survey, model)
    # Limit the weights in very loud noise. A window of such calls is masked, and gives only a lower bound.
    counted = np.maximum(shares.sum(1), (1 - survey.settings.max_masked_share) / 2 + 1e-6)
    table = 1 / areas / counted[:, None] / (1 + strays(survey, rated))
    per_call = table[found.of_call, rated.kind]
    # Where it can be, the error is that of the calls to be expected, so that chance decides no status.
    mix = shares if model.sources else table * cross_table(found.of_call, rated.kind, table.shape)
    mix = mix / mix.sum(1, keepdims=True)
    errors = (mix[:, None] @ found.reach.errors[found.case])[:, 0]
    errors += np.outer((mix * found.areas_km2(survey, model)[1]).sum(1), mapped.theta_errors[-1])

    def for_all(values: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(calls.kind), values.dtype)
        whole[calls.kind >= 0] = values
        return whole

    unseen = 1 - counted[found.of_call]
    return Weights(for_all(per_call), for_all(unseen), for_all(found.of_call), errors)


def strays(survey: Survey, calls: ClassifiedCalls) -> np.ndarray:
    """Return the net share of each bin's calls that errors of position bring in across Rmax.

    Outside an array, it is the inverse of the range that has an even error. With a relative error s at Rmax,
    and n calls per metre of range there, the excess is 1.5 s² n Rmax. That is 3 s² of an evenly heard disc.
    """
    in_rim = (calls.range_m > (1 - _RIM) * survey.settings.max_range_m) & (calls.blur > 0)
    squares = np.bincount(calls.kind[in_rim], np.minimum(calls.blur[in_rim], 0.5) ** 2, survey.bins)
    return 1.5 / _RIM * squares / np.bincount(calls.kind, minlength=survey.bins).clip(1)

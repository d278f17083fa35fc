"""Three hydrophones cannot fix a call, but the order and delays of its arrivals give its direction."""

from typing import NamedTuple

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.whales.locator.arrivals import SPEED_ERROR

_AZIMUTHS = np.radians(np.arange(360))
_RANGES, _FARTHEST_M = 12, 300_000
_LEVEL_ERROR_DB = 1.0
_MAX_MISFIT, _MAX_ERROR_DEG = 16.0, 20.0


class Direction(NamedTuple):
    radians: float
    """The direction is clockwise from the y axis, from the middle of the sensors to the call."""
    error_deg: float
    place: complex
    """This place lies in that direction at a likely range, which is no more than a guess."""


def direction(
    places: np.ndarray,
    below_call_m: np.ndarray,
    times: np.ndarray,
    errors: np.ndarray,
    levels_db: np.ndarray,
    settings: Settings,
) -> Direction | None:
    """Average the direction over all places, each weighted by how well it fits the times and levels.

    A plane wave would put a whale 7 km from a 2 km triplet up to 2° off, so near places are tried too.
    There is no direction if the times fit no place, or fit two directions, as for sensors on a line.
    """
    speed, centre = settings.locator.sound_speed_m_s, places.mean()
    radius = np.abs(places - centre).max()
    distances = np.geomspace(1.5 * radius + 1, max(_FARTHEST_M, 10 * radius), _RANGES)
    trials = centre + distances[:, None] * 1j * np.exp(-1j * _AZIMUTHS)
    ranges = np.hypot(np.abs(trials - places[:, None, None]), below_call_m[:, None, None])

    weights = 1 / (errors**2 + (SPEED_ERROR * radius / speed) ** 2)
    late = times[:, None, None] - ranges / speed
    misfit = np.tensordot(weights, (late - np.average(late, 0, weights)) ** 2, 1)
    if not misfit.min() < _MAX_MISFIT:
        return None
    likelihood = np.exp(-misfit / 2)
    if np.isfinite(levels_db).all():
        # Interference can move one level by several decibels, so this distribution has heavy tails.
        sources = levels_db[:, None, None] + settings.calls.transmission_loss_db(ranges)
        likelihood *= (1 + 3 * sources.var(axis=0) / (2 * _LEVEL_ERROR_DB**2)) ** -2
    likelihood /= likelihood.sum()
    mean = likelihood.sum(axis=0) @ np.exp(1j * _AZIMUTHS)
    error_deg = float(np.degrees(np.sqrt(-2 * np.log(min(abs(mean), 1)))))
    if error_deg > _MAX_ERROR_DEG:
        return None
    distance = np.exp(likelihood.sum(axis=1) @ np.log(distances))
    return Direction(float(np.angle(mean)), error_deg, centre + distance * 1j * np.conj(mean) / abs(mean))

"""These rules decide when an episode begins, changes and ends."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri, stdtrit

from hydrowatch.noise.forecaster.deviations import RecentDeviations
from hydrowatch.noise.forecaster.kernel import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.records import Episode

LOOKBACK_WEEKS = 13
"""How far back the onset of a new episode is looked for."""

_TESTS_PER_Z2 = 0.42
"""In simulation, trying every onset at threshold z equals this many times z² independent tests a week."""
_WEEKS_PER_DEGREE = 2
"""Fitted parameters are uncertain, so scores follow Student's t, the more so in a young series."""
_ENDED = 5
"""Twice the log-likelihood ratio by which "it is over" must beat "it goes on"."""
_GONE_U = 1.5
_FADE_WEEKS, _FADED_U, _FADED_SHARE = 4, 1.0, 0.3
_STAGES_WEEKS = 2
_NEW_EVENT_DB = 3


class Thresholds(NamedTuple):
    """A shift counts if it is at least this many standard uncertainties, and this many decibels."""

    u: float
    db: float


class Ending(NamedTuple):
    episode: Episode
    end: int
    """The first week that is not part of it."""
    overtaken: bool = False
    """A larger shift in the same direction takes over from there."""


def threshold(false_alerts_per_year: float, training_weeks: int) -> float:
    chance = weekly = false_alerts_per_year / WEEKS_PER_YEAR
    for _ in range(4):
        chance = weekly / (_TESTS_PER_Z2 * ndtri(chance / 2) ** 2)
    return -float(stdtrit(training_weeks / _WEEKS_PER_DEGREE, chance / 2))


def detect(latest: RecentDeviations, earliest: int, rule: Thresholds) -> Episode | None:
    """Return the likeliest step that began in week ``earliest`` or later, if it passes the thresholds."""
    now = int(latest.weeks[-1])
    sizes, us = latest.steps()
    recent = latest.weeks >= max(earliest, now - LOOKBACK_WEEKS + 1)
    scores = np.abs(sizes) / us * (recent & (np.abs(sizes) >= rule.db))
    if not scores[best := scores.argmax()] > rule.u:
        return None
    onset = int(latest.weeks[best])
    return Episode(onset, onset, now, now, float(sizes[best]), float(us[best]))


def follow(episode: Episode, latest: RecentDeviations, rule: Thresholds) -> Episode | Ending:
    """Update or end an open episode after one more week. Its onset stays as it was announced."""
    latest = latest.without(episode.onset, episode.level_from)
    weeks, sign = latest.weeks, np.sign(episode.shift_db)
    first = int(np.searchsorted(weeks, episode.level_from))
    ends = np.flatnonzero(weeks > max(episode.raised, episode.level_from))
    shift_db, u_db = latest.step(episode.level_from)
    going_on = sign * shift_db / u_db
    pulses, pulse_us = latest.pulses(first, ends)
    best = (sign * pulses / pulse_us).argmax()
    over, end = sign * pulses[best] / pulse_us[best], ends[best]
    if going_on < _GONE_U or max(over, 0) ** 2 - going_on**2 > _ENDED:
        if over > 0:
            episode = replace(episode, shift_db=float(pulses[best]), shift_u_db=float(pulse_us[best]))
        return Ending(replace(episode, last=int(weeks[end - 1])), int(weeks[end]))
    if len(ends) >= _FADE_WEEKS:
        # A sharp onset stays significant for ever, even after the level has crept back.
        end = ends[-_FADE_WEEKS]
        left_db, left_u_db = latest.without(episode.onset, weeks[end]).step(weeks[end])
        if sign * left_db < max(_FADED_U * left_u_db, _FADED_SHARE * abs(episode.shift_db)):
            return Ending(replace(episode, last=int(weeks[end - 1])), int(weeks[end]))
    staged = _next_stage(episode, latest, first, rule)
    return staged or replace(episode, last=int(weeks[-1]), shift_db=shift_db, shift_u_db=u_db)


def _next_stage(
    episode: Episode, latest: RecentDeviations, first: int, rule: Thresholds
) -> Episode | Ending | None:
    """Look for a further step within an episode, and return what that step makes of the episode."""
    weeks, sign = latest.weeks, np.sign(episode.shift_db)
    extras, us = latest.second_steps(first)
    scores = np.abs(extras) / us * (np.abs(extras) >= rule.db)
    if not scores[best := scores.argmax()] > rule.u:
        return None
    change = int(weeks[first + 1 + best])
    apart = change > max(episode.raised, episode.onset + _STAGES_WEEKS)
    if apart and sign * extras[best] > max(_NEW_EVENT_DB, abs(episode.shift_db)):
        return Ending(replace(episode, last=int(weeks[first + best])), change, overtaken=True)
    shift_db, u_db = latest.without(episode.onset, change).step(change)
    if sign * shift_db / u_db < _GONE_U:
        return Ending(replace(episode, last=int(weeks[first + best])), change)
    return replace(episode, level_from=change, last=int(weeks[-1]), shift_db=shift_db, shift_u_db=u_db)

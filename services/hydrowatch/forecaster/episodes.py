"""When an episode begins, changes and ends."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from hydrowatch.forecaster.evidence import Evidence
from hydrowatch.forecaster.kernel import WEEKS_PER_YEAR
from hydrowatch.forecaster.records import Episode

LOOKBACK_WEEKS = 13
"""How far back the onset of a new episode is looked for."""

_TESTS_PER_WEEK = 1.8
"""Trying every onset each week errs as often as this many independent tests would, in simulation."""
_WEEKS_PER_DEGREE = 2
"""Fitted parameters are uncertain, so scores follow Student's t, the more so in a young series."""
_ENDED = 5
"""Twice the log-likelihood ratio by which "it is over" must beat "it goes on"."""
_FADED_U = 1.5
_STAGES_WEEKS = 3
_NEW_EVENT_DB = 3


class Rule(NamedTuple):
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
    chance = false_alerts_per_year / WEEKS_PER_YEAR / _TESTS_PER_WEEK
    return -float(stdtrit(training_weeks / _WEEKS_PER_DEGREE, chance / 2))


def detect(evidence: Evidence, earliest: int, rule: Rule) -> Episode | None:
    """The likeliest step that began in week ``earliest`` or later, if it counts."""
    now = int(evidence.weeks[-1])
    sizes, us = evidence.steps()
    recent = evidence.weeks >= max(earliest, now - LOOKBACK_WEEKS + 1)
    scores = np.abs(sizes) / us * (recent & (np.abs(sizes) >= rule.db))
    if not scores[best := scores.argmax()] > rule.u:
        return None
    onset = int(evidence.weeks[best])
    return Episode(onset, onset, now, now, float(sizes[best]), float(us[best]))


def follow(episode: Episode, evidence: Evidence, rule: Rule) -> Episode | Ending:
    """An open episode in the light of one more week."""
    evidence = evidence.without(episode.onset, episode.level_from)
    weeks, sign = evidence.weeks, np.sign(episode.shift_db)
    now, staged = int(weeks[-1]), episode.level_from > episode.onset
    onsets = np.flatnonzero(weeks == episode.level_from if staged else weeks <= episode.raised)
    ends = np.flatnonzero(weeks > max(episode.raised, episode.level_from))

    def measured(first: int, shift_db: float, u_db: float, last: int) -> Episode:
        start = int(weeks[first])
        onset = episode.onset if staged else start
        return replace(
            episode,
            onset=onset,
            level_from=start,
            last=last,
            shift_db=float(shift_db),
            shift_u_db=float(u_db),
        )

    sizes, us = evidence.steps()
    scores = sign * sizes / us
    first = int(onsets[scores[onsets].argmax()])
    pulses, pulse_us = evidence.pulses(onsets, ends)
    pulse_scores = sign * pulses / pulse_us
    best = np.unravel_index(pulse_scores.argmax(), pulses.shape)
    if scores[first] < _FADED_U or max(pulse_scores[best], 0) ** 2 - scores[first] ** 2 > _ENDED:
        if pulse_scores[best] <= 0:
            return Ending(episode, now)
        end = ends[best[1]]
        return Ending(
            measured(onsets[best[0]], pulses[best], pulse_us[best], int(weeks[end - 1])), int(weeks[end])
        )

    extras, extra_us = evidence.second_steps(first)
    extra_scores = np.abs(extras) / extra_us * (np.abs(extras) >= rule.db)
    if extra_scores.max() <= rule.u:
        return measured(first, sizes[first], us[first], now)
    extra_db, change = extras[extra_scores.argmax()], int(weeks[first + 1 + extra_scores.argmax()])
    if (
        change - episode.onset >= _STAGES_WEEKS
        and change > episode.raised
        and sign * extra_db > _NEW_EVENT_DB
    ):
        return Ending(replace(episode, last=min(episode.last, change - 1)), change, overtaken=True)
    onset = min(episode.onset, int(weeks[first]))
    level = evidence.without(onset, change)
    shift_db, u_db = (float(values[np.searchsorted(level.weeks, change)]) for values in level.steps())
    if sign * shift_db / u_db < _FADED_U:
        return Ending(episode, max(change, episode.raised + 1))
    return replace(episode, onset=onset, level_from=change, last=now, shift_db=shift_db, shift_u_db=u_db)

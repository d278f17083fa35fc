"""These rules decide how an open episode changes, and when it ends."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hydrowatch.noise.forecaster.detection import STEP_WEEKS, Rule, drift_onsets, drifting
from hydrowatch.noise.forecaster.deviations import RecentDeviations
from hydrowatch.noise.forecaster.effects import ramps, steps
from hydrowatch.noise.forecaster.records import Episode

_CLEARLY = 5
"""Twice the log-likelihood ratio by which a new account of an episode must beat the present one."""
_GONE_U = 1.5
_FADE_WEEKS, _FADED_U, _FADED_SHARE = 4, 1.0, 0.3
_STAGES_WEEKS = 2
_NEW_EVENT_DB = 3
_LEVEL_WEEKS = 4
"""A drift has stopped only once the level has held for this long."""


class Ending(NamedTuple):
    episode: Episode
    end: int
    """The first week that is not part of it."""
    overtaken: bool = False
    """A larger shift in the same direction takes over from there."""


def follow(
    episode: Episode, latest: RecentDeviations, drifts_from: int | None, rule: Rule, last_chance: bool
) -> Episode | Ending:
    """Update or end an open episode after one more week. Its onset stays as it was announced.

    With ``last_chance`` it is about to be accepted, so it counts as a drift unless it is clearly none.
    """
    if episode.drift_db_per_year is not None:
        return _follow_drift(episode, latest, drifts_from, rule)
    outcome = _follow_shift(episode, latest, rule)
    if drifts_from is None or (isinstance(outcome, Ending) and not outcome.overtaken):
        return outcome
    onset, going_on = _likeliest_drift(episode, latest, drifts_from)
    change = outcome.end if isinstance(outcome, Ending) else outcome.level_from
    held = max(_likeliest_stop(episode, latest, onset)[1], _as_stages(episode, latest, change))
    if going_on > _GONE_U and going_on**2 - held**2 > (-1 if last_chance else _CLEARLY / 2):
        return drifting(episode, latest, onset)
    return outcome


def _likeliest_drift(episode: Episode, latest: RecentDeviations, earliest: int | None) -> tuple[int, float]:
    """Return the onset and score of the drift that best explains the episode."""
    onsets = drift_onsets(latest.weeks, episode.start if earliest is None else earliest)
    onsets = onsets[onsets <= episode.raised]
    if episode.drift_from is not None:
        onsets = np.append(onsets, episode.drift_from)
    if not len(onsets):
        return episode.onset, 0
    scores = np.sign(episode.shift_db) * latest.fit(ramps(latest.weeks, onsets)).scores
    return int(onsets[scores.argmax()]), float(scores.max())


def _likeliest_stop(episode: Episode, latest: RecentDeviations, onset: int) -> tuple[int, float]:
    """Return the first level week and the score of the best drift that has stopped. A step is one too."""
    weeks = latest.weeks
    ends = weeks[weeks > max(onset, episode.onset)][:-_LEVEL_WEEKS]
    if not len(ends):
        return episode.onset, 0
    shapes = np.vstack([ramps(weeks, [onset], ends), ramps(weeks, [episode.onset], ends)])
    scores = np.sign(episode.shift_db) * latest.fit(shapes).scores
    return int(ends[scores.argmax() % len(ends)]) - 1, max(float(scores.max()), 0)


def _as_stages(episode: Episode, latest: RecentDeviations, change: int) -> float:
    """Return the score of a step at the onset and another at ``change``, less the price of the second."""
    first, second = steps(latest.weeks, [episode.onset, change])
    (one,), (other,) = latest.fit(first[None]).scores, latest.beside(first).fit(second[None]).scores
    return float(np.sqrt(one**2 + max(other**2 - _CLEARLY, 0)))


def _follow_drift(
    episode: Episode, latest: RecentDeviations, drifts_from: int | None, rule: Rule
) -> Episode | Ending:
    weeks, sign, now = latest.weeks, np.sign(episode.shift_db), int(latest.weeks[-1])
    onset, going_on = _likeliest_drift(episode, latest, drifts_from)
    jumps = weeks[weeks > max(episode.raised, now - STEP_WEEKS)]
    if jump := _jump(latest.beside(ramps(weeks, [onset])[0]), jumps, rule):
        week, size_db = jump
        undone = -sign * size_db > max(_NEW_EVENT_DB, abs(episode.shift_db) / 3)
        if undone or sign * size_db > max(_NEW_EVENT_DB, abs(episode.shift_db)):
            return Ending(replace(episode, last=int(weeks[weeks < week][-1])), week, overtaken=not undone)
    if going_on < _GONE_U:
        return Ending(episode, now)
    stop, held = _likeliest_stop(episode, latest, onset)
    if held**2 - going_on**2 > _CLEARLY:
        level = replace(episode, level_from=stop, drift_from=onset, drift_db_per_year=None)
        outcome = _follow_shift(level, latest, rule)
        return outcome._replace(episode=replace(episode, last=outcome.episode.last)) if isinstance(outcome, Ending) else outcome
    return drifting(episode, latest, onset)


def _follow_shift(episode: Episode, latest: RecentDeviations, rule: Rule) -> Episode | Ending:
    latest = latest.without(episode.start, episode.level_from)
    weeks, sign = latest.weeks, np.sign(episode.shift_db)
    level = steps(weeks, [episode.level_from])
    ends = weeks[weeks > max(episode.raised, episode.level_from)]

    def ending(episode: Episode, end: int, overtaken: bool = False) -> Ending:
        return Ending(replace(episode, last=int(weeks[weeks < end].max(initial=episode.onset))), end, overtaken)

    (shift_db,), (u_db,) = latest.fit(level)
    going_on, pulses = sign * shift_db / u_db, latest.fit(level - steps(weeks, ends))
    best = (sign * pulses.scores).argmax()
    over = sign * pulses.scores[best]
    if going_on < _GONE_U or max(over, 0) ** 2 - going_on**2 > _CLEARLY:
        if over > 0:
            episode = replace(episode, shift_db=float(pulses.sizes[best]), shift_u_db=float(pulses.us[best]))
        return ending(episode, int(ends[best]))
    if len(ends) >= _FADE_WEEKS:
        # A sharp onset stays significant for ever, even after the level has crept back.
        left_db, left_u_db = _level(latest, episode.start, end := int(ends[-_FADE_WEEKS]))
        if sign * left_db < max(_FADED_U * left_u_db, _FADED_SHARE * abs(episode.shift_db)):
            return ending(episode, end)
    if jump := _jump(latest.beside(level[0]), weeks[weeks > episode.level_from], rule):
        change, size_db = jump
        apart = change > max(episode.raised, episode.onset + _STAGES_WEEKS)
        if apart and sign * size_db > max(_NEW_EVENT_DB, abs(episode.shift_db)):
            return ending(episode, change, overtaken=True)
        shift_db, u_db = _level(latest, episode.start, change)
        if sign * shift_db / u_db < _GONE_U:
            return ending(episode, change)
        episode = replace(episode, level_from=change)
    return replace(episode, last=int(weeks[-1]), shift_db=float(shift_db), shift_u_db=float(u_db))


def _level(latest: RecentDeviations, start: int, week: int) -> tuple[float, float]:
    """Return how far the weeks from ``week`` on lie from what those before ``start`` predict, and its u."""
    latest = latest.without(start, week)
    (size_db,), (u_db,) = latest.fit(steps(latest.weeks, [week]))
    return float(size_db), float(u_db)


def _jump(latest: RecentDeviations, onsets: np.ndarray, rule: Rule) -> tuple[int, float] | None:
    """Return the week and size of the likeliest step at one of these onsets, if it passes the rule."""
    shapes = steps(latest.weeks, onsets)
    if not rule.passing(latest, shapes, rule.step_u).any():
        return None
    fits = latest.fit(shapes)
    best = np.abs(fits.scores).argmax()
    return int(onsets[best]), float(fits.sizes[best])

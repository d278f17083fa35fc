"""These rules decide how an open episode changes, and when it ends."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hydrowatch.noise.forecaster import tails
from hydrowatch.noise.forecaster.detection import Rule, drift_onsets, drifting
from hydrowatch.noise.forecaster.deviations import RecentDeviations
from hydrowatch.noise.forecaster.effects import ramps, steps
from hydrowatch.noise.forecaster.kernel import Array, Indices
from hydrowatch.noise.forecaster.records import Episode

_CLEARLY = 5
"""Twice the log-likelihood ratio by which a new account of an episode must beat the present one."""
_ONE_WEEK_PRICE = 4
"""One normal week after several shifted ones may be a stray week, so it must be clearer by this much."""
_GONE_U, _MOVING_U, _LEFT_U = 1.5, 2, 2
_FADE_WEEKS, _FADED_U, _FADED_SHARE = 4, 1.0, 0.3
_STAGES_WEEKS, _SUDDEN_WEEKS = 2, 3
_NEW_EVENT_DB = 3
_LEVEL_WEEKS = 4
"""A drift has stopped only once the level has held for these weeks, and for as long as it had moved."""
_STOP_ONSETS = 7
_UNDONE_SHARE, _UNMISTAKABLE = 0.7, 1.8
"""A jump back ends a drift if it undoes this share, or is this many times the threshold in one week."""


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

    With ``last_chance`` it is about to be accepted, so less evidence makes it a drift.
    """
    if episode.drift_db_per_year is not None:
        return _follow_drift(episode, latest, drifts_from, rule)
    outcome = _follow_shift(episode, latest, rule)
    if drifts_from is None:
        return outcome
    onset, going_on = _likeliest_drift(episode, latest, drifts_from)
    change = outcome.end if isinstance(outcome, Ending) else outcome.level_from
    lead = going_on**2 - _score_as_shift(episode, latest, change) ** 2
    if isinstance(outcome, Ending) and not outcome.overtaken:
        # A few loud weeks can hide a loss that goes on, so the shift's end must beat that account too.
        hidden = going_on > _MOVING_U and lead > -_CLEARLY
        return drifting(episode, latest, onset) if hidden else outcome
    better = lead > (0 if last_chance else _CLEARLY / 2)
    moving = last_chance and _still_moving(episode, latest, _shape(episode, latest), episode.level_from)
    if going_on > _GONE_U and (better or moving) and _stop(episode, latest, onset, _CLEARLY / 2) is None:
        return drifting(episode, latest, onset)
    doubtful = last_chance and going_on > rule.drift_u and lead > -2 * _CLEARLY
    if doubtful and isinstance(outcome, Episode):
        # The level may still be moving, so only the later half of its weeks count as level.
        level_from = int(latest.weeks[latest.weeks >= (outcome.level_from + outcome.last) // 2][0])
        return replace(outcome, drift_from=outcome.start, level_from=level_from)
    return outcome


def _follow_drift(
    episode: Episode, latest: RecentDeviations, drifts_from: int | None, rule: Rule
) -> Episode | Ending:
    weeks, sign, now = latest.weeks, np.sign(episode.shift_db), int(latest.weeks[-1])
    onset, going_on = _likeliest_drift(episode, latest, drifts_from)
    sudden = weeks[weeks > episode.raised][-_SUDDEN_WEEKS:]
    on_top = latest.beside(ramps(weeks, [onset])[0])
    if jump := _jump(on_top, sudden, rule):
        week, size_db = jump
        unmistakable = -sign * on_top.scores()[-1] > _UNMISTAKABLE * rule.step_u
        undone = -sign * size_db > (_NEW_EVENT_DB if unmistakable else _UNDONE_SHARE * abs(episode.shift_db))
        if undone or sign * size_db > max(_NEW_EVENT_DB, abs(episode.shift_db)):
            return Ending(replace(episode, last=int(weeks[weeks < week][-1])), week, overtaken=not undone)
    if going_on < _GONE_U:
        return Ending(episode, now)
    # The first few weeks of a series are too little to say what level is normal in another season.
    has_normal = episode.start > latest.first_after_normal
    if has_normal and (end := _faded(episode, latest, weeks[weeks > episode.raised])):
        return Ending(replace(episode, last=int(weeks[weeks < end][-1])), end)
    if (stop := _stop(episode, latest, onset, _CLEARLY)) is None:
        return drifting(episode, latest, onset)
    onset, level_from = stop
    level = replace(episode, level_from=level_from, drift_from=onset, drift_db_per_year=None)
    outcome = _follow_shift(level, latest, rule)
    if isinstance(outcome, Ending):
        return outcome._replace(episode=replace(episode, level_from=level_from, last=outcome.episode.last))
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


def _stop(episode: Episode, latest: RecentDeviations, onset: int, lead: float) -> tuple[int, int] | None:
    """Return the weeks in which a drift began and levelled off, if that beats its going on by ``lead``."""
    weeks, sign = latest.weeks, np.sign(episode.shift_db)
    starts = np.linspace(min(onset, episode.onset), episode.raised, _STOP_ONSETS).round().astype(np.intp)
    starts, ends = np.array(np.meshgrid(np.unique(starts), weeks[:-_LEVEL_WEEKS])).reshape(2, -1)
    possible = (ends > np.maximum(starts, episode.onset)) & (weeks[-1] - ends >= ends - onset)
    starts, ends = starts[possible], ends[possible]
    shapes = np.vstack([ramps(weeks, starts, ends), ramps(weeks, [onset])])
    scores = np.maximum(sign * latest.fit(shapes).scores, 0)
    best = scores.argmax()
    if scores[best] ** 2 - scores[-1] ** 2 <= lead or _still_moving(
        episode, latest, shapes[best], ends[best]
    ):
        return None
    return int(starts[best]), int(weeks[weeks < ends[best]].max(initial=episode.onset))


def _still_moving(episode: Episode, latest: RecentDeviations, shape: Array, week: int) -> bool:
    """Say whether the level goes on moving away after ``week``, on top of a shape that is level there."""
    (score,) = latest.beside(shape).fit(ramps(latest.weeks, [week])).scores
    return bool(np.sign(episode.shift_db) * score > _MOVING_U)


def _shape(episode: Episode, latest: RecentDeviations) -> Array:
    if episode.drift_from is None:
        return steps(latest.weeks, [episode.onset]).ravel()
    return ramps(latest.weeks, [episode.drift_from], episode.level_from + 1).ravel()


def _score_as_shift(episode: Episode, latest: RecentDeviations, change: int) -> float:
    """Return the score of the episode as it was, with a step at ``change``, less the price of that step."""
    shape = _shape(episode, latest)
    (one,), (other,) = (
        latest.fit(shape[None]).scores,
        latest.beside(shape).fit(steps(latest.weeks, [change])).scores,
    )
    return float(np.sqrt(one**2 + max(other**2 - _CLEARLY, 0)))


def _follow_shift(episode: Episode, latest: RecentDeviations, rule: Rule) -> Episode | Ending:
    latest = latest.since_normal(episode.start, episode.level_from)
    weeks, sign = latest.weeks, np.sign(episode.shift_db)
    level = steps(weeks, [episode.level_from])
    ends = weeks[weeks > max(episode.raised, episode.level_from)]

    def ending(episode: Episode, end: int, overtaken: bool = False) -> Ending:
        return Ending(
            replace(episode, last=int(weeks[weeks < end].max(initial=episode.onset))), end, overtaken
        )

    (shift_db,), (u_db,) = latest.fit(level)
    going_on, pulses = sign * shift_db / u_db, latest.fit(level - steps(weeks, ends))
    best = (sign * pulses.scores).argmax()
    over = sign * pulses.scores[best]
    lead = max(over, 0) ** 2 - going_on**2
    if lead > 0 and ends[best] == weeks[-1] and episode.last > episode.onset:
        lead = tails.as_normal(np.sqrt(lead), rule.tail_weight) ** 2 - _ONE_WEEK_PRICE
    if lead > _CLEARLY:
        left_db, left_u_db = _level(latest, episode.start, end := int(ends[best]))
        if sign * left_db > max(
            _LEFT_U * left_u_db, _FADED_SHARE * abs(episode.shift_db)
        ):  # only part way back
            return replace(
                episode, level_from=end, last=int(weeks[-1]), shift_db=left_db, shift_u_db=left_u_db
            )
    if going_on < _GONE_U or lead > _CLEARLY:
        if over > 0:
            episode = replace(episode, shift_db=float(pulses.sizes[best]), shift_u_db=float(pulses.us[best]))
        return ending(episode, int(ends[best]))
    if back := _faded(episode, latest, ends):
        return ending(episode, back)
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


def _faded(episode: Episode, latest: RecentDeviations, ends: Indices) -> int | None:
    """Return the week from which the level has crept back. A sharp onset stays significant even then."""
    if len(ends) < _FADE_WEEKS:
        return None
    left_db, left_u_db = _level(latest, episode.start, end := int(ends[-_FADE_WEEKS]))
    size_db = abs(episode.shift_db)
    least_db = max(_FADED_U * left_u_db, _FADED_SHARE * size_db)
    if episode.young:
        # In a season not yet seen, u soon outgrows any shift, which is no sign that the shift is over.
        least_db = min(_FADED_SHARE * size_db, size_db - _GONE_U * left_u_db)
    return end if np.sign(episode.shift_db) * left_db < least_db else None


def _level(latest: RecentDeviations, start: int, week: int) -> tuple[float, float]:
    """Return how far the weeks from ``week`` on lie from what those before ``start`` predict, and its u."""
    latest = latest.since_normal(start, week)
    (size_db,), (u_db,) = latest.fit(steps(latest.weeks, [week]))
    return float(size_db), float(u_db)


def _jump(latest: RecentDeviations, onsets: Indices, rule: Rule) -> tuple[int, float] | None:
    """Return the week and size of the likeliest step at one of these onsets, if it passes the rule."""
    shapes = steps(latest.weeks, onsets)
    if not rule.passes(latest, shapes, rule.step_u):
        return None
    fits = latest.fit(shapes)
    best = np.abs(fits.scores).argmax()
    return int(onsets[best]), float(fits.sizes[best])

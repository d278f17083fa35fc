"""What becomes of an episode's weeks when it ends or is accepted.

They are left out of the baseline, so that the event is not expected again a year later. The exception is
an episode at a time of year that has not been seen before: it may be the season, so its weeks are learned.
"""

from msgspec.structs import replace

from hydrowatch.noise.forecaster.effects import FOR_EVER
from hydrowatch.noise.forecaster.records import SENSOR_CHANGE_DB, Episode, SeriesState

_MARGINAL_U = 5
"""If the kernel never saw weaker episodes, each false alert would make it surer, and another likelier."""
_ECHO_WEEKS = range(52 - 4, 52 + 9)
"""An episode that begins this many weeks after a supposed season did, and undoes it, is its absence."""


def end(state: SeriesState, episode: Episode, end: int, learned: bool) -> SeriesState:
    """Close an episode before week ``end``. With ``learned``, the baseline keeps its weeks."""
    state = replace(state, episode=None, settled=end)
    if episode.start == episode.last:
        # As an outlier, it still counts towards the weight of the tails.
        return replace(state, outliers=(*state.outliers, episode.start))
    if not learned:
        span, marginal = (episode.start, end), abs(episode.shift_db) < _MARGINAL_U * episode.shift_u_db
        return replace(state, past=(*state.past, span), marginal=state.marginal + (span,) * marginal)
    if episode.drift_from is not None:
        return replace(state, ramps=(*state.ramps, (episode.drift_from, min(end, episode.level_from + 1))))
    supposed = (episode.start, end, episode.shift_db)
    return replace(state, supposed_seasons=(*state.supposed_seasons, supposed), refit_in=0, search_in=0)


def accept(state: SeriesState, episode: Episode, now: int) -> SeriesState:
    """Make an episode the new normal: a shift as a free step, and a drift as a free rate."""
    large = episode.drift_db_per_year is None and abs(episode.shift_db) >= SENSOR_CHANGE_DB
    return replace(
        _with_free_shape(state, episode),
        refit_in=0,
        search_in=0,
        new_sensors=state.new_sensors + (episode.level_from,) * large,
        settled=now + 1,
        episode=None,
    )


def for_training(state: SeriesState, episode: Episode, now: int, learned: bool) -> SeriesState:
    """Return a state under which an open episode cannot bend the kernel."""
    if learned:
        return _with_free_shape(state, episode)
    return replace(state, past=(*state.past, (episode.start, now + 1)))


def _with_free_shape(state: SeriesState, episode: Episode) -> SeriesState:
    if episode.drift_from is None:
        past = (episode.start, episode.level_from)
        return replace(state, past=(*state.past, past), steps=(*state.steps, episode.level_from))
    end = episode.level_from + 1 if episode.drift_db_per_year is None else FOR_EVER
    steps = state.steps + (episode.level_from,) * (episode.drift_db_per_year is None)
    return replace(state, ramps=(*state.ramps, (episode.drift_from, end)), steps=steps)


def not_a_season(state: SeriesState, episode: Episode) -> SeriesState | None:
    """If a new episode is only last year's supposed season staying away, leave that season out after all."""
    for supposed in state.supposed_seasons:
        first, end, shift_db = supposed
        if episode.onset - first in _ECHO_WEEKS and 0.3 < -episode.shift_db / shift_db < 1.6:
            others = tuple(other for other in state.supposed_seasons if other != supposed)
            past = (*state.past, (first, end))
            return replace(state, supposed_seasons=others, past=past, refit_in=0, search_in=0)
    return None


def drifts_from(state: SeriesState) -> int:
    """Return the first week in which a new drift can begin, so that no change is announced twice."""
    ends = [end for _, end in state.past] + [end for _, end, _ in state.supposed_seasons]
    return max([0, *ends, *(min(end, state.settled) for _, end in state.ramps)])

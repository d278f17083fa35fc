"""What becomes of an episode's weeks when it ends or is accepted.

They are left out of the baseline, so that the event is not expected again a year later. The exception is
an episode at a time of year that has not been seen before: it may be the season, so its weeks are learned.
"""

from msgspec.structs import replace

from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.effects import FOR_EVER
from hydrowatch.noise.forecaster.records import SENSOR_CHANGE_DB, Episode, SeriesState

_MARGINAL_U = 5
"""If the kernel never saw weaker episodes, each false alert would make it surer, and another likelier."""
_EDGE_WEEKS = 4
"""A young series cannot place the edges of a gradual episode better than this."""
_LASTING_WEEKS = 13
"""A young episode that lasted this long may be a step, which the season has only come to hide."""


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
    steps = state.steps + (episode.onset,) * (end - episode.onset >= _LASTING_WEEKS)
    return replace(
        state, supposed_seasons=(*state.supposed_seasons, supposed), steps=steps, refit_in=0, search_in=0
    )


def accept(state: SeriesState, episode: Episode, now: int, learned: bool) -> SeriesState:
    """Make an episode the new normal: a shift as a free step, and a drift as a free rate."""
    large = episode.drift_db_per_year is None and abs(episode.shift_db) >= SENSOR_CHANGE_DB
    if episode.drift_from is not None and episode.drift_db_per_year is None and not learned:
        # Just when a drift stopped is uncertain, so the new normal rests on the later of its level weeks.
        level_from = (episode.level_from + now) // 2
        episode = replace(episode, onset=episode.start, level_from=level_from, drift_from=None)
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
    """If a new episode may be last year's supposed season staying away, leave that season out after all.

    A real change at that time of year is then found a week later, against the corrected baseline.
    """
    then = episode.onset - round(WEEKS_PER_YEAR)
    near = [span for span in state.supposed_seasons if span[0] - 2 * _EDGE_WEEKS <= then < span[1]]
    if not any(shift_db * episode.shift_db < 0 for *_, shift_db in near):
        return None
    return replace(
        state,
        supposed_seasons=tuple(span for span in state.supposed_seasons if span not in near),
        past=(*state.past, *((first - _EDGE_WEEKS, end + _EDGE_WEEKS) for first, end, _ in near)),
        refit_in=0,
        search_in=0,
    )


def drifts_from(state: SeriesState) -> int:
    """Return the first week in which a new drift can begin, so that no change is announced twice."""
    ends = [end for _, end in state.past] + [end for _, end, _ in state.supposed_seasons]
    return max([0, *ends, *(min(end, state.settled) for _, end in state.ramps)])

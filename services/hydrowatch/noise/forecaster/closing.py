"""What becomes of an episode's weeks when it ends or is accepted.

They are left out of the baseline, so that the event is not expected again a year later. The exception is
an episode at a time of year that has not been seen before: it may be the season, so its weeks are learned,
and count in the forecasts once that time of year comes near again.
"""

from msgspec.structs import replace

from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.episodes.engine import LATEST_WEEKS, Episode
from hydrowatch.noise.forecaster.effects import FOR_EVER
from hydrowatch.noise.forecaster.records import SeriesState

_MARGINAL_U = 5
"""The kernel is fitted to weaker episodes too, or each false alert would make the next one likelier."""
_NEXT_SEASON_WEEKS = 44
"""A season may come back this soon after it began."""


def end(state: SeriesState, episode: Episode, end: int, learned: bool) -> SeriesState:
    """Close an episode before week ``end``. With ``learned``, the baseline keeps its weeks."""
    state = replace(state, episode=None, settled=end)
    if episode.start == episode.last:
        # As an outlier, it still counts towards the weight of the tails.
        return replace(state, outliers=(*state.outliers, episode.start))
    if not learned:
        span, marginal = (episode.start, end), abs(episode.size_db) < _MARGINAL_U * episode.u_db
        return replace(state, past=(*state.past, span), marginal=state.marginal + (span,) * marginal)
    if episode.gradual:
        return replace(state, ramps=(*state.ramps, (episode.start, end)))
    supposed = (*state.supposed_seasons, (episode.start, end, episode.sign))
    return replace(state, supposed_seasons=supposed, refit_in=0)


def accept(state: SeriesState, episode: Episode, now: int) -> SeriesState:
    """Make an episode the new normal."""
    return replace(_with_free_level(state, episode), refit_in=0, settled=now + 1, episode=None)


def for_training(state: SeriesState, episode: Episode, now: int, learned: bool) -> SeriesState:
    """Return a state under which an open episode cannot bend the kernel."""
    if learned:
        return _with_free_level(state, episode)
    return replace(state, past=(*state.past, (episode.start, now + 1)))


def _with_free_level(state: SeriesState, episode: Episode) -> SeriesState:
    """Give the episode's latest stage a free level, and rate if it drifts. Leave out earlier stages."""
    first = episode.level_from
    if episode.drifting:
        first = max(change.week for change in episode.changes if change.ramp)
    steps = {first, episode.level_from}
    return replace(
        state,
        past=(*state.past, (episode.start, first)),
        steps=(*state.steps, *sorted(steps)),
        ramps=state.ramps + ((first, FOR_EVER),) * episode.drifting,
    )


def hidden(state: SeriesState, now: int) -> list[tuple[int, int]]:
    """Return the spans of weeks that the forecast of week ``now`` does not rest on.

    A supposed season says nothing of the months after it, which would seem to fall short of its level.
    """
    waiting = [(first, end) for first, end, _ in state.supposed_seasons if now < first + _NEXT_SEASON_WEEKS]
    return [*state.past, *waiting, *((week, week + 1) for week in state.outliers)]


def not_a_season(state: SeriesState, episode: Episode) -> SeriesState | None:
    """If a new episode may be last year's supposed season staying away, leave that season out after all.

    A real change at that time of year is then found a week or two later, against the corrected baseline.
    """
    edge, year = LATEST_WEEKS, round(WEEKS_PER_YEAR)
    near = [s for s in state.supposed_seasons if s[0] + _NEXT_SEASON_WEEKS <= episode.onset < s[1] + year]
    if all(sign == episode.sign for *_, sign in near):
        return None
    return replace(
        state,
        supposed_seasons=tuple(span for span in state.supposed_seasons if span not in near),
        past=(*state.past, *((first - edge, end + edge) for first, end, _ in near)),
        refit_in=0,
    )

"""Finds and follows episodes in a series of deviations, by penalised likelihood.

A *change* is a step or a ramp that begins in some week. It is believed if it raises twice the log-likelihood
by more than one penalty, which follows from the allowed rate of false alerts. The first such change raises an
episode. Each later week, the episode is segmented anew, and ends if its level is back at normal.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import ndtri, stdtrit

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.episodes.deviations import (
    FREE_DB,
    Deviations,
    Indices,
    as_normal,
    ramps,
    regress,
    steps,
)

STEP_WEEKS, RAMP_WEEKS = 13, 104
"""How far back the onsets of steps and of ramps are looked for."""
HALF_YEAR_WEEKS = 26
"""A slope is not known well before an episode is this old."""
LATEST_WEEKS = 4
"""An episode's present level is that of this many weeks."""

_SHORTEST_RAMP_WEEKS = 8
_STEP_TESTS, _RAMP_TESTS = 0.6, 0.12
"""From simulation: at a penalty p, a week's onsets hold this many times p independent chances to err."""
_SMALL_U_PER_DB = 2.0
"""A change needs so many more standard uncertainties for each dB that it is below ``Rule.small_db``."""
_MARGIN = 3
"""Twice the log-likelihood by which one account must beat another that has as many changes."""
_SURE_U = 1.5
"""A level or a slope within this many standard uncertainties of zero counts as none."""
_FADED_SHARE = 0.3
"""An episode is over when only this share of its level is left."""
_NEW_EVENT_DB = 3
"""A further step must be this large to count as another event."""
_MOST_CHANGES = 8


class Rule(NamedTuple):
    penalty: float
    """Twice the log-likelihood ratio that a step needs."""
    ramp_penalty: float
    """The same for a ramp that raises an episode. Ramps resemble each other more, and so need less."""
    min_db: float
    tail_weight: float
    """One over the degrees of freedom of the single weeks' Student distribution."""
    small_db: float = 0
    """Changes below this size need more evidence, the more so the smaller they are."""

    @classmethod
    def of(
        cls,
        settings: ForecasterSettings,
        tail_weight: float,
        weeks: float,
        share: float = 1,
        small_db: float = 0,
    ) -> Self:
        """The rule may raise this ``share`` of the false alerts that the settings allow.

        The covariance was learned from ``weeks``. They say little of its slow part, on which a ramp's score
        rests, so that score follows Student's t.
        """
        rate = share * settings.false_alerts_per_year
        penalties = _penalty(rate, _STEP_TESTS, np.inf), _penalty(rate, _RAMP_TESTS, weeks / 4)
        return cls(*penalties, settings.min_shift_db, tail_weight, small_db)

    def needed(self, ramp: np.ndarray, size_db: Floats) -> Floats:
        """Return twice the log-likelihood ratio that changes of these kinds and sizes need."""
        scores = self._scores(ramp) + _SMALL_U_PER_DB * np.maximum(self.small_db - size_db, 0)
        return np.where(size_db < self.min_db, np.inf, scores**2)

    def least_db(self, ramp: np.ndarray, u_db: Floats) -> Floats:
        """Return the smallest fitted changes that pass, given their standard uncertainties."""
        small_db = (
            u_db * (self._scores(ramp) + _SMALL_U_PER_DB * self.small_db) / (1 + _SMALL_U_PER_DB * u_db)
        )
        return np.maximum(np.maximum(self._scores(ramp) * u_db, small_db), self.min_db)

    def _scores(self, ramp: np.ndarray) -> Floats:
        return np.sqrt(np.where(ramp, self.ramp_penalty, self.penalty))


class Change(NamedTuple):
    week: int
    ramp: bool


class Episode(Struct, frozen=True, array_like=True, gc=False):
    """A run of weeks away from the normal level. Its sign, onset and week of raising never change."""

    sign: int
    onset: int
    raised: int
    last: int
    """The latest week that belongs to it."""
    changes: tuple[Change, ...] = ()
    """The steps and ramps that explain its weeks best, oldest first."""
    size_db: float = 0
    """The level that those changes have reached."""
    u_db: float = 0
    drifting: bool = False
    """The level is still moving away from normal."""

    @property
    def start(self) -> int:
        """A drift may turn out to have begun before the onset that was announced."""
        return min(self.onset, self.changes[0].week)

    @property
    def level_from(self) -> int:
        """The week in which its present level or slope began."""
        return self.changes[-1].week

    @property
    def gradual(self) -> bool:
        return any(change.ramp for change in self.changes)

    def has_lasted(self, weeks: Indices, settings: ForecasterSettings) -> bool:
        """Say whether it has been level for long enough to be accepted. ``weeks`` are those with a level."""
        since = max(self.level_from if self.gradual else self.changes[0].week, self.raised - STEP_WEEKS)
        held = np.count_nonzero((weeks >= since) & (weeks <= self.last))
        return not self.drifting and bool(held >= settings.accept_after_weeks)


class Over(NamedTuple):
    episode: Episode
    end: int
    """The first week that is not part of it."""
    overtaken: bool = False
    """A larger shift in the same direction takes over from there."""


def detect(latest: Deviations, steps_from: int, ramps_from: int | None, rule: Rule) -> Episode | None:
    """Raise an episode if a change passes the rule. Steps and ramps begin no earlier than the given weeks."""
    weeks, now = latest.weeks, int(latest.weeks[-1])
    onsets, ramp, shapes = _candidates(weeks, max(steps_from, now - STEP_WEEKS + 1), ramps_from, now, every=3)
    fits = latest.fit(shapes)
    sizes, us = fits.sizes * shapes[:, -1], fits.us * shapes[:, -1]
    gains, needed = fits.scores**2, rule.needed(ramp, np.abs(sizes))
    passing = np.flatnonzero(gains > needed)
    if not any(latest.evidence(shapes[i], rule.tail_weight) > needed[i] for i in passing):
        return None
    # Whichever change passed, the episode begins with the likeliest one. A ramp must beat a step clearly.
    best = np.argmax((gains - _MARGIN * ramp) * np.isfinite(needed))
    change = Change(int(onsets[best]), bool(ramp[best]))
    size_db, u_db = float(sizes[best]), float(us[best])
    return Episode(int(np.sign(size_db)), change.week, now, now, (change,), size_db, u_db, change.ramp)


def suspect_weeks(series: Deviations, earliest: int, rule: Rule) -> set[int]:
    """Return the weeks in which ``detect`` may raise an episode, given the series up to each.

    The whitener is triangular, so one pass gives the fits up to every week.
    """
    _, ramp, shapes = _candidates(series.weeks, earliest, earliest, earliest)
    white = shapes @ series.whitener.T
    pulls, information = np.cumsum([white * (series.whitener @ series.values), white**2], axis=2)
    sizes = np.abs(pulls) * shapes / np.maximum(information, FREE_DB**-2)
    passing = sizes * np.abs(pulls) > rule.needed(ramp[:, None], sizes) * np.maximum(shapes, FREE_DB**-2)
    return set(series.weeks[passing.any(axis=0)].tolist())


def follow(episode: Episode, latest: Deviations, ramps_from: int | None, rule: Rule) -> Episode | Over:
    """Update or end an open episode after one more week. Without ``ramps_from``, no ramp is tried."""
    weeks, sign = latest.weeks, episode.sign
    updated, levels_db, change_db = _explain(episode, latest, ramps_from, rule)

    def over(end: int, overtaken: bool = False) -> Over:
        return Over(replace(episode, last=int(weeks[weeks < end].max(initial=episode.onset))), end, overtaken)

    gone = sign * updated.size_db < max(_SURE_U * updated.u_db, _FADED_SHARE * abs(episode.size_db))
    *earlier, (week, is_ramp) = updated.changes
    if earlier and not is_ramp and week > episode.raised:
        if gone and sign * change_db < 0:
            return over(week)
        # A step within a week takes two weeks to show in full, so the first ones belong together.
        largest_db = (sign * levels_db[weeks < week]).max()
        if week > episode.onset + 2 and sign * change_db > max(_NEW_EVENT_DB, 2 * largest_db):
            return over(week, overtaken=True)
    ends = weeks[weeks > episode.raised][-LATEST_WEEKS:]
    if len(ends) == LATEST_WEEKS and _faded(updated, latest, int(ends[0]), young=ramps_from is None):
        return over(int(ends[0]))
    if gone:
        pulses = latest.fit(steps(weeks, [episode.onset]) - steps(weeks, ends))
        return over(int(ends[np.argmax(sign * pulses.scores)]))
    return updated


def _explain(
    episode: Episode, latest: Deviations, ramps_from: int | None, rule: Rule
) -> tuple[Episode, Floats, float]:
    """Segment the weeks anew. Return the episode, each week's fitted level, and the last change's size."""
    now = int(latest.weeks[-1])
    onsets, ramp, shapes = _candidates(latest.weeks, episode.onset, ramps_from, episode.raised)
    white, errors = shapes @ latest.whitener.T, latest.whitener @ latest.values
    # The kind of change that the episode has now is favoured, so that its pattern does not flap.
    first = np.argmax(regress(white, errors).scores ** 2 - _MARGIN * (ramp != episode.gradual))
    # Whether an old episode is accepted turns on its slope, so a change of slope then needs less evidence.
    prices = np.where(ramp & (now - episode.onset >= HALF_YEAR_WEEKS), 2 * _MARGIN, rule.penalty)
    chosen = _segment(white, errors, int(first), prices, onsets == now, rule.tail_weight)
    chosen = chosen[np.argsort(onsets[chosen])]
    covariance = np.linalg.inv(_gram(white[chosen]))
    sizes = covariance @ white[chosen] @ errors

    def total(weights: Floats) -> tuple[float, float]:
        return float(weights @ sizes), float(np.sqrt(weights @ covariance @ weights))

    (size_db, u_db), (slope, slope_u) = total(shapes[chosen, -1]), total(ramp[chosen])
    changes = tuple(map(Change, onsets[chosen].tolist(), ramp[chosen].tolist()))
    drifting = episode.sign * slope > _SURE_U * slope_u
    episode = replace(episode, last=now, changes=changes, size_db=size_db, u_db=u_db, drifting=drifting)
    return episode, sizes @ shapes[chosen], float(sizes[-1])


@lru_cache(maxsize=4096)
def _penalty(false_alerts_per_year: float, tests: float, dof: float) -> float:
    """Solve for the penalty p at which ``tests`` times p two-sided tests a week err at the given rate."""
    chance = weekly = false_alerts_per_year / WEEKS_PER_YEAR
    for _ in range(4):
        chance = min(weekly / (tests * ndtri(chance / 2) ** 2), 0.1)
    return float(stdtrit(dof, chance / 2) ** 2)


def _candidates(
    weeks: Indices, steps_from: int, ramps_from: int | None, raised: int, every: int = 1
) -> tuple[Indices, np.ndarray, Floats]:
    """Return the changes to try: their onsets, whether each is a ramp, and their shapes.

    Ramps begin at most ``RAMP_WEEKS`` before week ``raised``, and only in one week of ``every``.
    """
    sudden, slow = weeks[weeks >= steps_from], weeks[-_SHORTEST_RAMP_WEEKS::-every]
    slow = slow[:0] if ramps_from is None else slow[slow >= max(ramps_from, raised - RAMP_WEEKS)]
    onsets = np.concatenate([sudden, slow])
    return (
        onsets,
        np.arange(len(onsets)) >= len(sudden),
        np.vstack([steps(weeks, sudden), ramps(weeks, slow)]),
    )


def _segment(
    shapes: Floats, errors: Floats, first: int, prices: Floats, single: np.ndarray, tail_weight: float
) -> Indices:
    """Choose among whitened shapes by forward selection, and choose each earlier one again after each step.

    The search starts from the best pair, or from shape ``first`` if no pair beats one shape. A shape is added
    if it raises twice the log-likelihood by more than its entry in ``prices``. The shapes marked ``single``
    rest on one week, which may be a stray one.
    """

    def best(beside: list[int]) -> tuple[int, float]:
        basis = shapes[beside]
        scores = regress(shapes - shapes @ basis.T @ np.linalg.solve(_gram(basis), basis), errors).scores
        scores[beside] = 0
        scores[single] = as_normal(scores[single], tail_weight)
        gains = scores**2 - prices
        return int(gains.argmax()), float(gains.max())

    # A ramp that levels off is two changes that each fit badly alone, so all pairs are tried.
    gram, pulls = shapes @ shapes.T, shapes @ errors
    own = gram.diagonal() + FREE_DB**-2
    seconds = (pulls - gram * (pulls / own)[:, None]) ** 2 / (own - gram**2 / own[:, None])
    pairs = (pulls**2 / own)[:, None] + seconds * ~single - prices
    pair = np.unravel_index(pairs.argmax(), pairs.shape)
    chosen = [*map(int, pair)] if pairs.max() > (pulls**2 / own).max() else [first]
    while (found := best(chosen))[1] > 0 and len(chosen) < _MOST_CHANGES:
        chosen.append(found[0])
        for _ in chosen:
            chosen = [*chosen[1:], best(chosen[1:])[0]]
    return np.array(chosen)


def _gram(shapes: Floats) -> Floats:
    """Return the shapes' inner products, kept invertible where two of them are alike."""
    return shapes @ shapes.T + np.eye(len(shapes)) * FREE_DB**-4


def _faded(episode: Episode, latest: Deviations, week: int, young: bool) -> bool:
    """Say whether the weeks from ``week`` on are back at what those before the episode predict.

    A sharp onset stays significant even when the level has crept back. The prediction of a ``young`` series
    soon grows too unsure to tell, so there the level must be clearly lower than it was.
    """
    since = latest.without(episode.start, week)
    (left_db,), (u_db,) = since.fit(steps(since.weeks, [week]))
    size_db = abs(episode.size_db)
    if young:
        return bool(episode.sign * left_db < min(_FADED_SHARE * size_db, size_db - _SURE_U * u_db))
    return bool(episode.sign * left_db < np.clip(u_db, _FADED_SHARE * size_db, size_db / 2))

"""The tests that raise an alert: for a step and for a drift, each of unknown onset."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri, stdtrit

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.deviations import RecentDeviations
from hydrowatch.noise.forecaster.effects import ramps, steps
from hydrowatch.noise.forecaster.kernel import Array, Indices
from hydrowatch.noise.forecaster.records import Episode, Margins

STEP_WEEKS, DRIFT_WEEKS = 13, 104
"""How far back the onsets of steps and of drifts are looked for."""
MARGIN_STEP_WEEKS, MARGIN_DRIFT_WEEKS = 4, 52
"""Margins are the changes that would have been found within these times."""

_DRIFT_AGES = np.array([DRIFT_WEEKS, 88, 74, 62, 52, 43, 36, 30, 26, 21, 17, 14, 11, 9])
_RAMP_WEEKS = 7
"""A gradual change may also level off. Recent ones are tried with this length."""
_STEP_SHARE, _DRIFT_SHARE = 0.55, 0.39
"""The shares of the false alerts. Early warnings have the rest."""
_STEP_TESTS, _DRIFT_TESTS = 0.135, 0.03
"""In simulation, trying every onset at threshold z equals this many times z² independent tests a week."""
_SMALL_DB, _SMALL_U_PER_DB = 1.2, 2.0
"""Chance mostly brings small changes, which also matter least. So those need more evidence."""
_DRIFT_LEAD = 2
"""Twice the log-likelihood ratio by which a drift must beat a step for a new change to be called one."""
_ONE_WEEK_U = 0.3
"""A single week needs this much more. A real step gets another chance a week later."""
_YOUNG_RATE = 3.2
"""A young series may raise this many times the false alerts, or it would find little."""


class Rule(NamedTuple):
    """A change counts if it reaches so many standard uncertainties, and so many decibels."""

    step_u: float
    drift_u: float
    db: float
    tail_weight: float

    @classmethod
    def of(
        cls, settings: ForecasterSettings, training_weeks: int, tail_weight: float, marginal: int
    ) -> "Rule":
        """A series with more ``marginal`` alerts than chance allows needs more evidence for the next."""
        rate = settings.false_alerts_per_year
        by_chance = rate * training_weeks / WEEKS_PER_YEAR
        rate *= max(min((1 + by_chance) / (1 + marginal), 1), 0.5) ** 2
        if training_weeks < settings.learning_weeks:
            rate *= _YOUNG_RATE
        # Fitted parameters are uncertain, so scores follow Student's t, the more so in a short series.
        return cls(
            _threshold(_STEP_SHARE * rate, _STEP_TESTS, 8 + training_weeks / 2),
            _threshold(_DRIFT_SHARE * rate, _DRIFT_TESTS, 8 + training_weeks / 6),
            settings.min_shift_db,
            tail_weight,
        )

    def passes(self, latest: RecentDeviations, shapes: Array, needed_u: float) -> bool:
        """Say whether any of the shapes shows a change."""
        fits = latest.fit(shapes)
        sizes = np.abs(fits.sizes * shapes[:, -1])
        needed = np.where(
            sizes < self.db, np.inf, needed_u + _SMALL_U_PER_DB * np.maximum(_SMALL_DB - sizes, 0)
        )
        needed += _ONE_WEEK_U * (np.count_nonzero(shapes, axis=1) == 1)
        if not (np.abs(fits.scores) > needed).any():
            return False
        return bool((latest.evidence(shapes, self.tail_weight) > needed).any())

    def least_db(self, u_db: Array, needed_u: Array) -> Array:
        """Return the smallest fitted change that passes, given its standard uncertainty."""
        small_db = u_db * (needed_u + _SMALL_U_PER_DB * _SMALL_DB) / (1 + _SMALL_U_PER_DB * u_db)
        return np.maximum(np.maximum(needed_u * u_db, small_db), self.db)


@lru_cache(maxsize=4096)
def _threshold(false_alerts_per_year: float, tests_per_z2: float, dof: float) -> float:
    chance = weekly = false_alerts_per_year / WEEKS_PER_YEAR
    for _ in range(4):
        chance = min(weekly / (tests_per_z2 * ndtri(chance / 2) ** 2), 0.1)
    return -float(stdtrit(dof, chance / 2))


def detect(latest: RecentDeviations, steps_from: int, drifts_from: int | None, rule: Rule) -> Episode | None:
    """Return the likeliest change that passes the rule. It began no earlier than the given weeks."""
    weeks, now = latest.weeks, int(latest.weeks[-1])
    onsets = weeks[weeks >= max(steps_from, now - STEP_WEEKS + 1)]
    starts = weeks[:0] if drifts_from is None else drift_onsets(weeks, drifts_from)
    step_shapes, drift_shapes = steps(weeks, onsets), ramps(weeks, starts)
    recent = starts[starts >= now - 2 * _RAMP_WEEKS]
    gradual = np.vstack([drift_shapes, ramps(weeks, recent, recent + _RAMP_WEEKS)])
    if not (rule.passes(latest, step_shapes, rule.step_u) or rule.passes(latest, gradual, rule.drift_u)):
        return None
    fits, drifts = latest.fit(step_shapes), latest.fit(drift_shapes).scores ** 2
    scores = fits.scores**2 * (np.abs(fits.sizes) >= rule.db)
    if drifts.max(initial=0) > (scores.max() + _DRIFT_LEAD if scores.any() else 0):
        onset = int(starts[drifts.argmax()])
        return drifting(Episode(onset, onset, now, now, 0, 0), latest, onset)
    onset = int(onsets[best := scores.argmax()])
    return Episode(onset, onset, now, now, float(fits.sizes[best]), float(fits.us[best]))


def drift_onsets(weeks: Indices, earliest: int) -> Indices:
    """Return weeks in which a drift may have begun. The further back they lie, the fewer are needed."""
    at = np.unique(np.searchsorted(weeks, np.maximum(weeks[-1] + 1 - _DRIFT_AGES, earliest)))
    return weeks[at[at <= len(weeks) - _RAMP_WEEKS]]


def drifting(episode: Episode, latest: RecentDeviations, onset: int) -> Episode:
    """Describe the episode as a drift from ``onset`` that goes on. Its size is how far the level has got."""
    shape, now = ramps(latest.weeks, [onset]), int(latest.weeks[-1])
    (rate,), (u,) = latest.fit(shape)
    return replace(
        episode,
        level_from=now,
        last=now,
        shift_db=float(rate * shape[0, -1]),
        shift_u_db=float(u * shape[0, -1]),
        drift_from=onset,
        drift_db_per_year=float(rate),
        young=False,
    )


def margins(latest: RecentDeviations, rule: Rule, drifts: bool) -> Margins:
    """Find how large a change, added to the real weeks, would have had to be to pass the rule by now.

    A fitted size grows by just what is added, so this needs no second run.
    """
    weeks = latest.weeks
    onsets = weeks[-1] + 1 - np.array([MARGIN_STEP_WEEKS, MARGIN_DRIFT_WEEKS])
    shapes = np.vstack([steps(weeks, onsets[:1]), ramps(weeks, onsets[1:])])
    fits = latest.fit(shapes)
    needed = rule.least_db(fits.us * shapes[:, -1], np.array([rule.step_u, rule.drift_u])) / shapes[:, -1]
    step, drift = np.round([needed - fits.sizes, needed + fits.sizes], 2).T.tolist()
    return Margins(tuple(step), tuple(drift) if drifts else None)

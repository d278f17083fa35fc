"""The engine alone, on deviations of known covariance. Each test asserts a rate over many seeds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.noise.episodes import engine
from hydrowatch.noise.episodes.deviations import Deviations, ramps, steps
from tests.noise.forecaster.series import SEED

RULE = engine.Rule.of(ForecasterSettings(false_alerts_per_year=0.01), 0.01, np.inf)
BEFORE = 20
K = np.arange(1, 61)


def covariance(weeks):
    return 0.09 * np.eye(len(weeks)) + 0.09 * np.exp(-np.abs(weeks[:, None] - weeks) / 3)


def drawn(change_db, seed):
    weeks = np.arange(-BEFORE, len(change_db))
    noise = np.linalg.cholesky(covariance(weeks)) @ np.random.default_rng([SEED, seed]).normal(
        size=len(weeks)
    )
    return Deviations.of(weeks, noise + np.r_[np.zeros(BEFORE), change_db], covariance(weeks))


def episodes(series):
    """Return each episode as it ended, or as it stands in the last week."""
    found, episode, settled = [], None, -BEFORE
    for now in range(series.weeks[-1] + 1):
        latest = series.without(now + 1, 10**6)
        if episode and isinstance(episode := engine.follow(episode, latest, settled, RULE), engine.Over):
            found.append(episode.episode)
            episode, settled = None, episode.end
        if not episode:
            latest = latest.without(found[0].onset, settled) if found else latest
            episode = engine.detect(latest, settled, settled, RULE)
    return found + [episode] * bool(episode)


def test_sizes_are_those_of_generalised_least_squares():
    series = drawn(np.ones(9), 0).without(-8, -5)
    shapes = np.vstack([steps(series.weeks, [0, 8]), ramps(series.weeks, [-3])])
    weighted = shapes @ np.linalg.inv(covariance(series.weeks))
    information = (weighted * shapes).sum(axis=1)
    assert_allclose(
        series.fit(shapes), [weighted @ series.values / information, information**-0.5], rtol=1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_suspect_weeks_include_all_that_raise_an_episode(seed):
    series = drawn(np.random.default_rng([SEED, seed]).choice([0, 0.8, -2], 4).repeat(10) + K[:40] / 15, seed)
    raising = {now for now in range(40) if engine.detect(series.without(now + 1, 99), 0, 0, RULE)}
    assert raising
    assert raising <= engine.suspect_weeks(series, 0, RULE)


@pytest.mark.parametrize(
    ("change_db", "holds"),
    [
        (0 * K[:30], lambda *found: not found),
        (4.0 * (K[:6] == 1), lambda one: (one.onset, one.last) == (0, 0)),
        (3.0 * (K[:26] <= 20), lambda one: (one.onset, one.last, one.drifting) == (0, 19, False)),
        (np.maximum(4 - K[:30] / 5, 0), lambda one: one.onset == 0 and 10 < one.last < 24),
        (K[:40] / 8, lambda one: one.drifting and one.last == 39 and 4 < abs(one.size_db) < 6),
        (np.minimum(K[:50] / 4, 4), lambda one: not one.drifting and one.last == 49),
        (K[:34] / 6 * (K[:34] <= 30), lambda one: one.drifting and one.last == 29),
        (3 + 12.0 * (K[:12] > 8), lambda small, large: (small.last, large.onset) == (7, 8)),
        (
            3 - 8.0 * (K[:12] > 8),
            lambda first, then: (first.last, then.onset) == (7, 8) and then.sign != first.sign,
        ),
    ],
    ids=["nothing", "one week", "shift", "fading", "drift", "levelled", "repaired", "overtaken", "reversed"],
)
def test_each_kind_of_change_is_followed_in_four_of_five_draws(change_db, holds):
    trials = [episodes(drawn((-1) ** seed * change_db, seed)) for seed in range(25)]
    assert sum(len(found) == holds.__code__.co_argcount and holds(*found) for found in trials) >= 20


@pytest.mark.parametrize("small_db", [0, 1.2])
def test_the_least_change_is_the_one_that_just_passes(small_db):
    rule, us, ramp = RULE._replace(small_db=small_db), np.array([0.01, 0.15, 0.2, 2]), np.arange(4) == 2
    for factor in (0.99, 1.01):
        sizes = factor * rule.least_db(ramp, us)
        assert list((sizes / us) ** 2 > rule.needed(ramp, sizes)) == [factor > 1] * 4

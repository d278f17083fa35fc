"""Echoes are left out, and calls that only look like echoes are kept."""

import numpy as np
import pytest

from hydrowatch.simulate.song import FinScene
from hydrowatch.whales.locator.arrivals import ARRIVAL
from hydrowatch.whales.locator.echoes import repeating
from tests.whales.locator.deep_water import SCENES, SQUARE, true_and_ghost


@pytest.mark.parametrize(
    "name", ["sloping seabed", "single calls", "doublets, 3,000 m", "directional sensors"]
)
def test_deep_water_gives_the_calls_and_no_ghosts(name):
    scene = FinScene(900 if name == "single calls" else 400, seed=5, places=SQUARE, **SCENES[name])
    right, ghosts = true_and_ghost(scene)
    assert right >= 0.9 * len(scene.calls) > 15
    assert ghosts <= 0.05 * right


def test_two_singers_and_their_echoes_are_not_mixed_into_ghosts():
    scene = FinScene(900, seed=8, places=SQUARE, **SCENES["two singers"])
    right, ghosts = true_and_ghost(scene)
    assert right >= 0.85 * len(scene.calls)
    assert ghosts <= 0.05 * right


def arrivals(seconds, levels_db):
    table = np.zeros(len(seconds), ARRIVAL)
    table["time_ns"], table["rms_db"], table["bearing_deg"] = np.multiply(seconds, 1e9), levels_db, np.nan
    table["duration_s"], table["low_hz"], table["high_hz"] = 0.6, 17, 25
    return table


@pytest.mark.parametrize("seed", range(3))
def test_one_sensor_tells_a_repeating_delay_from_a_regular_song_and_from_chance(seed):
    rng = np.random.default_rng(seed)
    song, levels = np.cumsum(rng.normal(13, 0.3, 40)), rng.normal(120, 2, 40)
    echoes = song + np.linspace(2.4, 2.2, 40) + rng.normal(0, 0.03, 40)
    marked = repeating(arrivals(np.r_[song, echoes], np.r_[levels, rng.normal(levels - 7, 1)]))
    assert list(marked) == [False] * 40 + [True] * 40
    assert repeating(arrivals(np.cumsum(rng.normal(5, 0.03, 200)), rng.normal(120, 2, 200))).mean() < 0.02
    assert repeating(arrivals(rng.uniform(0, 3000, 600), rng.normal(120, 6, 600))).mean() < 0.01

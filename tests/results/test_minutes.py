"""Sampling and the figures made from it must not mislead."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from hydrowatch.core.times import DAY, MINUTE, parse
from hydrowatch.figures import spectra as plots
from hydrowatch.results.fleet import read_channels
from hydrowatch.results.minutes import MOST, read_minutes
from hydrowatch.results.reader import Reader
from hydrowatch.results.spectra import spectral_percentiles
from hydrowatch.results.store.database import Database
from tests.web.stored import minute, packed, store, weeks

START = parse("2024-01-01")


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "a.db", create=True) as database:
        yield database


def test_a_few_minutes_are_all_read_however_far_apart(database):
    times = [START + day * DAY + i * MINUTE for day in range(0, 700, 7) for i in range(10)]
    store(database, [minute("A", time_ns) for time_ns in times])
    found = read_minutes(Reader(database), "A", "levels")
    assert (found.step, found.times_ns.tolist()) == (1, times)


def test_a_sample_does_not_beat_with_a_cycle_and_keeps_gaps_and_lone_minutes(database):
    """Every tenth minute is loud, and the sample takes one minute in ten."""
    lone, count = 7003, 10 * MOST
    kept = [i for i in range(count) if not 5000 <= i < 9000 or i == lone]
    store(database, [minute("A", START + i * MINUTE, 90 if i % 10 == 0 else 80) for i in kept])
    found = read_minutes(Reader(database), "A", "levels")
    places = (found.times_ns - START) // MINUTE
    assert found.step == 10
    assert sorted(places // 10) == sorted({i // 10 for i in kept})
    assert lone in places
    assert np.mean(found.levels("10-40") == 90) == pytest.approx(0.1, abs=0.02)


def test_work_does_not_grow_with_history(database):
    """Counted in steps of SQLite's virtual machine."""

    def work(days):
        store(database, [minute("A", START + i * MINUTE) for i in range(days * 1440)])
        store(database, weeks("A", 10 * days))
        steps = []
        with database.transaction() as connection:  # the pool's only one
            connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        done = [0]
        for read in (
            lambda: read_channels(Reader(database), 21),
            lambda: read_channels(Reader(database), 21, channel="A"),
            lambda: read_minutes(Reader(database), "A", "levels"),
        ):
            read()
            done.append(len(steps))
        return np.diff(done)

    short, long = work(7), work(35)
    assert short.all()
    assert (long < 1.5 * short).all(), (short, long)


def test_percentiles_are_numpys():
    spectra = np.random.default_rng(0).normal(80, 5, (501, 30)).astype(np.float32)
    spectra[::3, 20:] = np.nan
    expected = np.nanpercentile(spectra, [1, 10, 50, 99], axis=0, method="inverted_cdf")
    np.testing.assert_array_equal(spectral_percentiles(spectra, [1, 10, 50, 99]), expected)


def test_a_tone_is_drawn_at_its_time_frequency_and_level_and_bad_minutes_are_blank(database):
    tone = packed([60] * 19 + [95] + [60] * 80)
    spectra = {0: packed([60] * 100), 1: tone, 3: tone, 4: packed([60] * 100)}
    qualities = {3: "clipped"}
    store(
        database,
        [
            minute("A", START + i * MINUTE, spectrum=s, quality=qualities.get(i, "ok"))
            for i, s in spectra.items()
        ],
    )
    found = read_minutes(Reader(database), "A", "spectrum")

    def at(image, x, y):
        (left, right, bottom, top), (rows, columns) = image.get_extent(), image.get_array().shape
        cell = int((y - bottom) / (top - bottom) * rows), int((x - left) / (right - left) * columns)
        return np.ma.filled(image.get_array(), np.nan)[cell]

    image = plots.spectrogram(Figure().add_subplot(), found)
    drawn = [
        [at(image, (START + (i + 0.5) * MINUTE) / DAY, np.log10(hz)) for i in range(5)] for hz in (19, 20)
    ]
    np.testing.assert_allclose(drawn, [[60, 60, np.nan, np.nan, 60], [60, 95, np.nan, np.nan, 60]], atol=1e-3)
    image = plots.spectral_density(Figure().add_subplot(), found)
    shares = [at(image, np.log10(20), level) * 0.5 for level in (60.1, 95.1)]
    np.testing.assert_allclose(shares, [200 / 3, 100 / 3])

"""Decidecades of a simulated sea with a tone just beside a band's edge, against the definition."""

import numpy as np
import pytest
from msgspec.structs import replace

import hydrowatch
from hydrowatch.core.names import band_around
from hydrowatch.results.store.database import Database
from tests.sources.audio.recordings import oracle, replay, sea, write
from tests.web.stored import store

CENTRES_HZ = (10, 20, 50, 250, 630)
TONE = 0.003 * np.sin(2 * np.pi * 18.2 * np.arange(120 * 2000) / 2000)
SAMPLES = sea(120, swell=0) + TONE


@pytest.fixture(scope="module")
def minutes(tmp_path_factory):
    return replay(write(tmp_path_factory.mktemp("tone"), SAMPLES))[0]


def exported(minutes, folder, **options):
    with Database(folder / "a.db", create=True) as database, hydrowatch.open(folder / "a.db") as results:
        store(database, minutes)
        return results.decidecades(band=CENTRES_HZ, **options)


def errors_db(table):
    exact = np.column_stack([oracle(SAMPLES, 2000, band_around(hz)[1:]) for hz in CENTRES_HZ])
    return np.abs(table.spsdl_db - exact.ravel())


def test_each_is_exact(minutes, tmp_path):
    table = exported(minutes, tmp_path)
    assert errors_db(table).max() < 0.2
    assert set(table["flags"]) == {""}


def test_in_older_minutes_those_that_the_spectrum_cannot_settle_are_marked(minutes, tmp_path):
    minutes = [replace(minute, decidecades=None) for minute in minutes]
    table = exported(minutes, tmp_path)
    assert table["flags"].tolist() == ["approximate", "approximate", "approximate", "", ""] * 2
    assert errors_db(table).max() > 1
    assert errors_db(table)[table["flags"] == ""].max() < 0.2
    assert exported(minutes, tmp_path, period="day").approximate_minutes.tolist() == [2, 2, 2, 0, 0]

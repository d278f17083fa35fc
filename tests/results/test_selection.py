"""An export holds what was asked for, and says what it cannot hold."""

import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import hydrowatch
import hydrowatch.cli.events
from hydrowatch.cli.app import app
from hydrowatch.cli.export import export
from hydrowatch.core.messages.detections import CallCount, Detectability
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import MINUTE, WEEK, parse
from hydrowatch.results.prune import prune_weeks
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from tests.web.stored import minute, packed, store

START = parse("2024-03-04")


@pytest.fixture
def db(tmp_path):
    """Two channels have two weeks of minutes, and one of them an imported week at 63 Hz before those."""
    imported = WeeklyLevels(channel="BAY", band="56.2-70.8", week_ns=START - WEEK, status="imported", p10=60)
    with Database(tmp_path / "a.db", create=True) as database:
        for channel, level in (("BAY", 70), ("bay", 90)):
            times_ns = [START + week * WEEK + i * MINUTE for week in range(2) for i in range(3)]
            store(database, [minute(channel, at, level, spectrum=packed([level] * 100)) for at in times_ns])
        store(database, [imported])
    return str(tmp_path / "a.db")


def test_imported_weeks_of_a_decidecade_hide_no_measured_ones(db):
    with hydrowatch.open(db) as results:
        weeks = results.weekly(band=63)
    assert weeks["channel"].tolist() == ["BAY"] * 3 + ["bay"] * 2
    assert weeks["minutes"].tolist()[1:] == [3] * 4


def test_channels_that_differ_in_letter_case_are_not_averaged(db):
    with hydrowatch.open(db) as results:
        assert results.decidecades(band=63, period="year")["mean_spsdl_db"].tolist() == [70, 90]


def test_spectra_keep_to_the_band(db, tmp_path):
    for name in ("a.csv", "a.nc"):
        export("spectra", tmp_path / name, db, band=["63"])
    found = xr.load_dataset(tmp_path / "a.nc", decode_timedelta=False)
    assert found.frequency.values.tolist() == list(range(57, 71))
    assert pd.read_csv(tmp_path / "a.csv")["frequency_hz"].unique().tolist() == list(range(57, 71))


def test_a_band_that_no_series_has_is_named(db, tmp_path, capsys):
    export("forecast", tmp_path / "a.csv", db, band=["125"])
    assert "No series has the band 112-141. The bands are 56.2-70.8." in capsys.readouterr().err


def test_a_table_without_its_pruned_minutes_says_so(db, tmp_path, capsys):
    with Reader.open(db) as reader:
        assert list(prune_weeks(reader, START + WEEK, None))
    export("decidecades", tmp_path / "a.csv", db)
    assert "BAY before 2024-03-11 were pruned" in capsys.readouterr().err
    export("decidecades", tmp_path / "a.csv", db, start="2024-03-11")
    assert not capsys.readouterr().err


def test_calls_that_were_all_faint_are_not_corrected_to_none(db):
    sensor, where = {"site": "north", "sensor": "A", "call_type": ""}, {"time_ns": START, "channel": "A"}
    block = CallCount(**sensor, **where, coverage=1, noise_level_db=80, calls=2, confirmed=2)
    curve = {"reference_noise_db": 80, "first_db": 80, "shares": [1], "clear_calls": 0}
    with Database(db) as database:
        store(database, [block, Detectability(**sensor, **curve)])
    with hydrowatch.open(db) as results:
        (rate,) = results.rates().itertuples()
    assert (rate.rate_per_hour, rate.status) == (24, "few-calls")
    assert pd.isna(rate.corrected_per_hour)


def test_an_event_in_pruned_time_says_what_it_cannot_revise(db):
    with Reader.open(db) as reader:
        assert list(prune_weeks(reader, START + WEEK, None))
    for day, pruned in (("2024-03-04", True), ("2024-03-11", False)):
        said = CliRunner().invoke(app, ["events", "add", "BAY", "exclude", "--from", day, "--db", db]).output
        assert "Logged" in said
        assert ("before 2024-03-11 were pruned" in said) == pruned

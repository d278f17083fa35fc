"""Statistics by period of simulated minutes, pruned hours and imported rows, against pandas."""

import h5py
import numpy as np
import pandas as pd
import pytest

import hydrowatch
from hydrowatch.cli.export import export
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.times import DAY, HOUR, MINUTE, WEEK, parse
from hydrowatch.results.prune import prune_weeks
from hydrowatch.results.reader import Reader
from hydrowatch.results.record import read_record
from hydrowatch.results.store.database import Database
from tests.web.stored import minute, packed, store

START = parse("2024-03-25")
WIDTH_DB = 10 * np.log10(10**1.85 - 10**1.75)
RANDOM = np.random.default_rng(1)
MINUTES = pd.Series(RANDOM.gumbel(75, 4, 3024).round(2), START + np.arange(3024) * 10 * MINUTE)
"""Every tenth minute of three weeks, of which the first lies in March."""
HOURS = pd.Series(RANDOM.gumbel(80, 2, 336).round(2), START - WEEK + np.arange(336) * HOUR)
"""The imported hours of the week before those, and of their first week."""
METADATA = {
    **{"Email": "a@example.org", "Institution": 1234, "Contact": "Søren", "CountryCode": "DK"},
    **{"StationCode": "12", "HydrophoneType": "H", "HydrophoneSerialNumber": "007", "RecorderType": "JASCO"},
    **{"RecorderSerialNumber": "8", "MeasurementHeight": 2.5, "MeasurementPurpose": "RD"},
}


@pytest.fixture
def db(tmp_path):
    """The spectrum is flat at 60 dB, so only the exact decidecades can give the right levels."""
    with Database(tmp_path / "a.db", create=True) as database:
        flat = {"spectrum": packed([60] * 100)}
        store(
            database,
            [minute("A", at, db, decidecades=packed([db] * 9), **flat) for at, db in MINUTES.items()],
        )
        for week in (HOURS.iloc[:168], HOURS.iloc[168:]):
            rows = {"offsets": np.arange(0, 168 * 3600, 3600, "<u4").tobytes(), "levels": packed(week.values)}
            rows |= {"time_ns": int(week.index[0]), "step_s": 3600, "origin": "table", "id": "a"}
            store(database, [ImportedLevels(channel="A", band="56.2-70.8", **rows)])
    return tmp_path / "a.db"


def mean_db(levels):
    return 10 * np.log10(np.mean(10 ** (levels / 10)))


def prune(db, weeks):
    with Reader.open(db) as reader:
        assert len(list(prune_weeks(reader, START + weeks * WEEK, None))) == weeks


def test_imported_hours_count_by_their_minutes_where_nothing_was_measured(db):
    with hydrowatch.open(db) as results:
        table = results.decidecades(band=63, period="quarter", above=90, min_coverage=0)
    in_march = MINUTES.index < START + WEEK
    quarters = pd.concat([HOURS.iloc[:168].repeat(60), MINUTES[in_march]]), MINUTES[~in_march]
    assert table.quarter.astype(str).tolist() == ["2024-01-01", "2024-04-01"]
    assert table.source.tolist() == ["imported measured", "measured"]
    assert table.averaging.tolist() == ["1min 1h", "1min"]
    for row, levels in zip(table.itertuples(), quarters, strict=True):
        assert (row.minutes, row.coverage) == (len(levels), round(len(levels) / 91 / 1440, 4))
        assert row.mean_band_level_db == pytest.approx(mean_db(levels) + WIDTH_DB, abs=0.002)
        assert row.p90_band_level_db == pytest.approx(levels.quantile(0.9) + WIDTH_DB, abs=0.002)
        assert row.share_above == pytest.approx((levels + WIDTH_DB > 90).mean(), abs=1e-6)


def test_pruning_keeps_means_and_coverage_and_says_what_it_changes(db, tmp_path, capsys):
    with hydrowatch.open(db) as results:
        before = results.weekly(band=[63, "10-40"], period="month", min_coverage=0)
        prune(db, 2)
        after = results.weekly(band=[63, "10-40"], period="month", min_coverage=0)
    columns = ["mean_db", "minutes", "coverage", "approximate_minutes"]
    np.testing.assert_allclose(after[columns].astype(float), before[columns].astype(float), atol=0.002)
    march = MINUTES[MINUTES.index < START + WEEK]
    hourly = march.groupby(march.index // HOUR).agg(mean_db)
    assert (after.averaging[0], after.p50[0]) == ("1h", pytest.approx(hourly.median(), abs=0.01))
    export("decidecades", tmp_path / "a.csv", str(db), above=90.0)
    assert "averages over 1min and 1h" in capsys.readouterr().err


def test_hours_that_were_summarized_without_means_are_read_from_their_minutes(db):
    with Database(db) as database, database.transaction() as connection:
        connection.exec_driver_sql("UPDATE summaries SET means = NULL")
    with Reader.open(db) as reader:
        record = read_record(reader.select([], ["10-40"], None, None), "A", hourly=True)
        hours = [rows for rows in record if rows.band == "10-40"]
    assert sum(rows.minutes.sum() for rows in hours) == len(MINUTES)
    power = sum(rows.minutes @ 10 ** (rows.db / 10) for rows in hours) / len(MINUTES)
    assert 10 * np.log10(power) == pytest.approx(mean_db(MINUTES), abs=0.002)


def test_excluded_time_is_not_filled_from_pruned_hours_or_imports(db):
    prune(db, 1)
    with Database(db) as database, hydrowatch.open(db) as results:
        store(database, [Event.of("A", "exclude", START - DAY, START + DAY + MINUTE)])
        weeks = results.decidecades(band=63, period="week")
    assert weeks.minutes.tolist() == [6 * 1440, 6 * 144 - 6, 1008, 1008]


def test_the_ices_file_has_band_levels_at_nominal_centres(db, tmp_path):
    with hydrowatch.open(db) as results:
        assert results.ices(tmp_path / "a.h5", METADATA, start="2024-03-25") == len(MINUTES)
    with h5py.File(tmp_path / "a.h5") as file:
        assert (len(file["FileInformation"]), len(file["Metadata"])) == (8, 15)
        assert file["FileInformation/Contact"].asstr()[()] == "Søren"
        assert file["FileInformation/EndDate"][()] == b"2024-04-14T23:51:00Z"
        assert file["Metadata/FrequencyIndex"][:].tolist() == [10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80]
        assert [file["Metadata"][name][()] for name in ("AveragingTime", "MeasurementHeight")] == [60, 2.5]
        assert file["Data/DateTime"][1] == b"2024-03-25T00:10:00Z"
        levels = file["Data/LeqMeasurementsOfChannel1"][:, 8]
    np.testing.assert_allclose(levels, MINUTES + WIDTH_DB, atol=0.006)


def test_ices_names_all_that_is_wrong_at_once(db, tmp_path):
    wrong = {"MeasurementPurpose": "HMON", "MeasurementHeight": "-3", "Email": " ", "Depth": 3}
    with hydrowatch.open(db) as results:
        with pytest.raises(hydrowatch.HydrowatchError) as refusal:
            results.ices(tmp_path / "a.h5", METADATA | wrong | {"CountryCode": "Denmark"})
        with pytest.raises(hydrowatch.HydrowatchError, match=r"60 s from 2024-03-25.*3600 s from 2024-03-18"):
            results.ices(tmp_path / "a.h5", METADATA)
    assert {line.split()[0].strip(":") for line in str(refusal.value).splitlines()[1:]} == {
        *("Email", "MeasurementSetup", "RigDesign", "CalibrationProcedure", "CalibrationDateTime"),
        *("MeasurementHeight", "Depth", "CountryCode"),
    }
    assert not (tmp_path / "a.h5").exists()

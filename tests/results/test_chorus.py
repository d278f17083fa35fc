"""Chorus indices and imported spectra, against pandas on the real MARS spectra, and on drawn ones."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hydrowatch
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import DAY, HOUR, parse
from hydrowatch.results.minutes import extent, read_spectra
from hydrowatch.results.reader import Reader
from tests.runtime.archive.simulated import run
from tests.web.stored import minute, packed, store

MONDAY = parse("2024-01-01")
HZ = np.arange(1, 101)


def test_mars_shows_each_autumn_and_no_step_at_its_new_sensor(data, tmp_path):
    file, db = data / "series/MARS_daily_spectrum_5-55Hz.csv", tmp_path / "a.db"
    run("import", "levels", file, "--as", "MARS", "--band", "10-40", "--db", db)
    with hydrowatch.open(db) as results:
        found = results.chorus().pivot(index="date", columns="chorus", values="index_db")
    days = pd.read_csv(file, index_col="date", parse_dates=True)
    for name, song, sides in [("fin", (20, 21), (12, 34)), ("blue-pacific", (42, 43), (37, 50))]:
        own, beside = (days[[f"f{hz}" for hz in pair]] for pair in (song, sides))
        expected = 10 * np.log10((10 ** (own / 10)).mean(axis=1)) - beside.mean(axis=1)
        np.testing.assert_allclose(index := found[name], expected, atol=0.02)
        for year in range(2016, 2024):
            autumn, summer = index[f"{year}-09" : f"{year}-11"], index[f"{year}-05" : f"{year}-06"]
            assert autumn.median() > summer.median() + 1.5
        assert abs(index["2017-06-14":"2017-06-27"].median() - index["2017-05-30":"2017-06-12"].median()) < 1
    assert found["blue-antarctic"].groupby(found.index.month).median().max() < 1.5  # None sings there.


def test_measured_days_resist_a_ship_and_take_a_users_band(tmp_path):
    song = 80 + 6.0 * np.isin(HZ, (20, 21)) + 4.0 * (HZ == 80)
    hours = [minute("A", MONDAY + hour * HOUR, spectrum=packed(song)) for hour in range(1, 30)]
    with Reader.open(db := tmp_path / "a.db", create=True) as reader:
        store(reader.database, [minute("A", MONDAY, spectrum=packed(120 + 0 * song)), *hours])
    with hydrowatch.open(db) as results:
        found = results.chorus("a", bands={"fish": {"hz": [80, 80], "beside_hz": [70, 90]}})
        with pytest.raises(InputError, match="lie between"):
            results.chorus(bands={"fish": {"hz": [80, 95], "beside_hz": [70, 90]}})
        with pytest.raises(InputError, match="no minutes of B, and no imported spectra"):
            results.chorus("B")
        assert results.chorus(start="2025-01-01").empty
    assert found.groupby("chorus").index_db.agg(list).to_dict() == {
        "blue-antarctic": [0, 0],
        "blue-pacific": [0, 0],
        "fin": [6, 6],
        "fish": [4, 4],
    }


def test_a_decidecade_table_is_kept_as_spectra_until_it_is_taken_back(tmp_path):
    centres_hz, db = 10 ** (np.arange(10, 21) / 10), tmp_path / "a.db"
    levels = 80 + 10 * np.log10(0.23077 * centres_hz) + 5 * (np.arange(10, 21) == 13)
    times = pd.date_range("2024-01-01", periods=72, freq="h", name="time")
    pd.DataFrame([levels] * 72, times, [f"TOL_{hz:.3g}" for hz in centres_hz]).to_csv(tmp_path / "t.csv")
    run("import", "levels", tmp_path / "t.csv", "--as", "A", "--band", "63", "--db", db)
    run("events", "add", "A", "exclude", "--from", "2024-01-02", "--to", "2024-01-03", "--db", db)
    run("export", "chorus", "-o", tmp_path / "chorus.csv", "--db", db)
    fin = pd.read_csv(tmp_path / "chorus.csv").query("chorus == 'fin'")
    assert fin.iloc[:, 2:].to_numpy().tolist() == [[f"2024-01-0{day}", 5, 24, "decidecade"] for day in (1, 3)]
    with Reader.open(db) as reader:
        assert extent(reader, "A") == (MONDAY, MONDAY + 3 * DAY)
        for days, steps, minutes in ((1, 1440, 1440), (30, 48, 2880), (90, 2, 2880)):
            found = read_spectra(reader.between(MONDAY, MONDAY + days * DAY), "A", "mean")
            assert (len(found.times_ns), found.usable.sum()) == (steps, minutes)
            expected = np.where(HZ < 9, np.nan, 80 + 5 * ((HZ >= 18) & (HZ <= 22)))
            np.testing.assert_allclose(found.values[-1, :100], expected, atol=0.01)
        run("import", "undo", "--db", db)
        assert extent(reader, "A") is None


def test_pbps_minutes_are_kept_as_their_mean_power(data, tmp_path):
    file = data / "audio/pbp/MARS-20150910T000000Z-2kHz.nc"
    run("import", "levels", file, "--as", "A", "--db", tmp_path / "a.db")
    with Reader.open(tmp_path / "a.db") as reader:
        start_ns = parse("2015-09-10")
        (found,) = read_spectra(reader.between(start_ns, start_ns + 7 * DAY), "A", "mean").values
    with xr.open_dataset(file, decode_times=False) as given:
        power = 10 ** (
            given["psd"][given["effort"] >= 30].sel(frequency=np.arange(10, 400)).astype(float) / 10
        )
    np.testing.assert_allclose(found[9:399], 10 * np.log10(power.mean("time")), atol=0.01)

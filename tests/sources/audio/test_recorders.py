"""The recorders table, calibration curves, and what is exported of a recorder."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from obspy import read_inventory

import hydrowatch
from hydrowatch.core import spectra
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.names import band_around, channel_name
from hydrowatch.core.times import MINUTE
from hydrowatch.sources.audio.curves import read_curve
from hydrowatch.sources.audio.recorders import read_recorders
from tests.sources.audio.recordings import START, invoke, levels, oracle, replay, sea, stored, write

SAMPLES = sea(180)
EXPECTED = oracle(sea(180, swell=0), 2000, (10, 100))
TABLE = """files,channel,sensitivity,full_scale_v,start,end,clock_offset_s,latitude,longitude,depth_m
spring,BAY,-170,,2021-06-10T03:01,,,36.7128,-122.186,891
summer/*.wav,BAY,curve.csv,2,,2021-06-11T01:02,7200,36.72,-122.19,880
"""


@pytest.fixture
def table(tmp_path):
    write(tmp_path / "spring", SAMPLES)
    write(tmp_path / "summer", SAMPLES, at_s=86_400)
    (tmp_path / "curve.csv").write_text("Frequency (Hz),Sensitivity (dB re 1V/uPa)\n5,-163.98\n500,-163.98\n")
    (tmp_path / "recorders.csv").write_text(TABLE)
    return tmp_path / "recorders.csv"


def test_each_row_is_a_deployment_with_its_own_calibration_dates_clock_and_place(table, tmp_path):
    said = invoke("replay", "--recorders", table, "--db", tmp_path / "a.db")
    minutes = stored(tmp_path / "a.db")
    assert [(minute.time_ns - START) // MINUTE for minute in minutes] == [1, 2, 1320, 1321]
    np.testing.assert_allclose(levels(minutes), EXPECTED[[1, 2, 0, 1]], atol=0.06)
    assert "1-10" not in minutes[2].levels
    assert "5-500 Hz only" in said
    (week,) = [week for week in stored(tmp_path / "a.db", WeeklyLevels) if week.band == "10-100"]
    assert [name.partition(":")[0] for name in week.calibrations] == ["deployment"] * 2

    (tmp_path / "more.yaml").write_text("title: Monterey Bay\nproduct_version: 1.10\n")
    options = ("--attribute", tmp_path / "more.yaml", "--attribute", "license=CC-BY-4.0")
    invoke("export", "spectra", "--db", tmp_path / "a.db", "-o", tmp_path / "{date}.nc", *options)
    spring, summer = (
        xr.load_dataset(tmp_path / f"2021061{day}.nc", decode_timedelta=False) for day in (0, 1)
    )
    assert (spring.geospatial_bounds, spring.geospatial_vertical_max) == ("POINT (36.7128 -122.186)", 891)
    assert (spring.title, spring.product_version, spring.license) == ("Monterey Bay", "1.10", "CC-BY-4.0")
    assert (spring.quality_flag == 1).all()
    assert summer.geospatial_lat_min == 36.72
    assert summer.quality_flag.sel(frequency=[3, 100, 600], method="nearest")[0].values.tolist() == [4, 1, 4]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("-170", "170"), "line 2: the sensitivity 170"),
        (("depth_m", "gain_db"), "'gain_db' is not known"),
        (("spring,BAY", "spring,Bay"), "spell them alike"),
        (("36.72,", ","), "line 3: a position needs both"),
        (("summer/*.wav", "*.wav"), "two rows of the recorders table"),
        (("summer/*.wav", "autumn"), "no row of the recorders table"),
    ],
)
def test_a_faulty_table_is_explained(table, tmp_path, change, cause):
    table.write_text(TABLE.replace(*change))
    with pytest.raises(InputError, match=cause):
        replay(tmp_path, "--recorders", table)


@pytest.mark.parametrize(
    "name", ["NRS11_H5R6_sensitivity_hms5kHz.nc", "icListen1689_sensitivity_hms256kHz.csv"]
)
def test_published_curves_are_divided_out(data, tmp_path, name):
    file = data / "audio/calibration" / name
    curve = xr.load_dataset(file) if name.endswith(".nc") else pd.read_csv(file)
    write(tmp_path / "a", sea(60, 5000), 5000)
    (flat,), _ = replay(tmp_path / "a")
    (curved,), _ = replay(tmp_path / "a", "--as", "XX.REC..HDH", "--sensitivity", file)
    before, after = spectra.unpack([flat.spectrum, curved.spectrum])
    expected = -170 - np.interp(spectra.band_centres_hz(len(after)), curve.frequency, curve.sensitivity)
    np.testing.assert_allclose((after - before)[9:], expected[9:], atol=0.1)


def test_decidecades_come_from_the_spectrum_with_their_means_by_year(tmp_path):
    samples = sea(180, swell=0) * np.repeat([1, 1, 10], 120_000)
    write(tmp_path / "a", samples)
    replay(tmp_path / "a")
    with hydrowatch.open(tmp_path / "a.db") as results:
        every = results.decidecades()
        assert every["centre_hz"].unique()[[0, -1]].tolist() == [10, 630.96]
        years = results.decidecades(band=[125, 63], period="year", min_coverage=0)
        for (_, year), nominal in zip(years.iterrows(), (63, 125), strict=True):
            name, low_hz, high_hz = band_around(nominal)
            densities = np.ravel([oracle(one, 2000, (low_hz, high_hz)) for one in np.split(samples, 3)])
            band_levels = densities + 10 * np.log10(high_hz - low_hz)
            np.testing.assert_allclose(results.levels(band=nominal)["spsdl_db"], densities, atol=0.1)
            np.testing.assert_allclose(every[every["band"] == name]["band_level_db"], band_levels, atol=0.1)
            assert (year["year"], year["minutes"]) == (pd.Timestamp("2021-01-01"), 3)
            mean_db = 10 * np.log10(np.mean(10 ** (band_levels / 10)))
            assert year["mean_band_level_db"] == pytest.approx(mean_db, abs=0.1)
            assert year["p50_band_level_db"] == pytest.approx(np.median(band_levels), abs=0.1)
        (week,) = results.weekly(band="63 Hz", min_coverage=0).itertuples()
        assert (week.band, week.week, week.minutes) == ("56.2-70.8", pd.Timestamp("2021-06-07"), 3)
        with pytest.raises(InputError, match="no decidecade has that centre"):
            results.levels(band=70)
    invoke(
        "export",
        "decidecades",
        "--band",
        63,
        "--period",
        "year",
        "--db",
        tmp_path / "a.db",
        "-o",
        tmp_path / "y.csv",
    )
    (thin,) = pd.read_csv(tmp_path / "y.csv").itertuples()
    assert (thin.mean_band_level_db, thin.coverage) == (years["mean_band_level_db"][0], 0)
    assert np.isnan(thin.p50_band_level_db)


def test_netcdf_of_miniseed_carries_the_inventory_s_position(data, tmp_path):
    file, inventory = (data / f"waveforms/XX.MARS.FDH.{suffix}" for suffix in ("mseed", "xml"))
    invoke("replay", file, "--inventory", inventory, "--db", tmp_path / "a.db")
    invoke("export", "spectra", "--db", tmp_path / "a.db", "-o", tmp_path / "a.nc")
    place = read_inventory(inventory)[0][0][0]
    found = xr.load_dataset(tmp_path / "a.nc", decode_timedelta=False)
    assert found.geospatial_bounds == f"POINT ({place.latitude} {place.longitude})"


@pytest.mark.parametrize(
    "text",
    [
        "Frequency,Analog Sensitivity,Digital Sensitivity\n10,-176.5,-48\n2000,-170,-42\n",
        "Model 5\nFreq [kHz];RVS (dBV re 1 µPa)\n0,01;-176,5\n2;-170\n",
        "10,-176.5\r2000,-170\r",
        "10;-176,5\r\n2000;-170\r\n",
        "  10   -176.5\n2000   -170\n",
        "Hydrophone 5\n# 20 C, 1 m\n10,-176.5\n2000,-170\n",
        "Frequency,Sensitivity\nkHz,dB\n0.01,-176.5\n2,-170\n",
        "f/Hz,M/dB\n10,-176.5\n2000,-170\n",
        "10;G:-176.5\n2000;G:-170\n",
    ],
)
def test_curves_as_makers_supply_them(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_curve("a.csv", 1, tmp_path) == ((10, 2000), (-176.5, -170))


def test_a_real_curve_without_headings(data):
    hz, db = read_curve("SN130.csv", 1, data / "audio/calibration")
    assert (len(hz), hz[0], db[0]) == (176, 5000, -181.3976475)


@pytest.mark.parametrize(
    ("given", "text", "cause"),
    [
        ("a.csv", "1,-176\n200,-170\n", "Hz or kHz"),
        ("a.csv", "Up to 600 kHz\n1,-176\n600,-170\n", "no column named"),
        ("a.csv", "# Hz, dB re 1 V/Pa\n1,-56\n600,-50\n", "no column named"),
        ("a.csv", "1,-176\n2000,x\n", "line 2: sensitivity 'x'"),
        ("-56 dB re 1 V/Pa", "", "neither a number in dB re 1 V/µPa"),
    ],
)
def test_a_sensitivity_in_doubt_is_refused(tmp_path, given, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_curve(given, 1, tmp_path)


def test_cells_follow_the_rules_of_all_tables_and_invisible_characters_make_no_channel(tmp_path):
    (tmp_path / "a.csv").write_text(
        "files,channel,sensitivity,full_scale_v,time_pattern,latitude,longitude\n"
        "a, BAY 1, -170 dB re 1 V/µPa, 10 V, NA, 36.5°N, -122°\nb,\u2060BAY\u00a01\u200b,-190,NA,NA,NA,NA\n"
    )
    found = [(r.channel, r.curve[1], r.time_pattern, r.latitude) for r in read_recorders(tmp_path / "a.csv")]
    assert found == [("BAY 1", (-190,), "", 36.5), ("BAY 1", (-190,), "", None)]
    assert channel_name("xx.bay\u200d..hdh\ufeff") == "XX.BAY..HDH"

"""Levels as MANTA, Triton, PAMGuide and SanctSound write them. Any library's warning fails a test."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.tables.test_import import imported  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning", "error::RuntimeWarning")


@pytest.fixture
def levels(imported):  # noqa: F811
    def of_band(source, band):
        found = imported(source, "--as", "C").query("band == @band")
        return dict(zip(found.time.dt.strftime("%F %H:%M"), found.spsdl_db, strict=True))

    return of_band


@pytest.mark.parametrize(
    ("name", "at_10_hz", "start"),
    [
        ("MANTAExampleSmall1", 12, "2020-04-07 00:00"),
        ("MANTAExampleSmall2", 11, "2020-01-01 00:00"),
        ("PSDSmall", 11, "2022-04-25 12:00"),
    ],
)
def test_real_tables_give_the_mean_power_of_their_bins(data, levels, name, at_10_hz, start):
    bins = np.loadtxt(
        file := data / f"levels/{name}.csv", delimiter=",", skiprows=1, usecols=range(at_10_hz, at_10_hz + 31)
    )
    found = levels(file, "10-40")
    assert next(iter(found)) == start
    expected = 10 * np.log10(np.trapezoid(10 ** (bins / 10)) / 30)
    np.testing.assert_allclose(list(found.values()), expected, atol=0.006)


def manta(date):
    rows = [[f"{date} 0:00", 0, *range(60)]]
    rows += [[f"{date} 0:0{m}", seconds, *[80 + m] * 60] for m, seconds in enumerate([60, 5, 60, 60])]
    return "\n".join(",".join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    ("date", "name", "day"),
    [
        ("4/7/2020", "A_20200407_MinRes", "2020-04-07"),
        ("04/07/2020", "A_2020-07-04", "2020-07-04"),
        ("4/17/2020", "A", "2020-04-17"),
        ("4/7/2020", "A", "2020-04-07"),
    ],
)
def test_manta_after_excel_has_its_date_and_a_short_minute_is_left_out(levels, tmp_path, date, name, day):
    (file := tmp_path / f"{name}.csv").write_text(manta(date))
    assert levels(file, "10-40") == {f"{day} 00:00": 80, f"{day} 00:02": 82, f"{day} 00:03": 83}


def test_manta_with_a_date_that_nothing_settles_is_refused(imported):  # noqa: F811
    assert "could have its day or its month first" in imported(manta("04/07/2020"), "--as", "C", ok=False)


def test_one_minute_of_manta_from_10_hz_with_a_silent_bin(levels):
    rows = [["2020-04-07", 0, *range(10, 80)], ["2020-04-07", 60, "-Inf", *[80] * 69]]
    assert levels("\n".join(",".join(map(str, row)) for row in rows), "40-70") == {"2020-04-07 00:00": 80}


def test_tritons_padding_and_sanctsounds_kilohertz(levels):
    table = "yyyy-mm-ddTHH:MM:SSZ, TOL_1.25k\u200b, BB_20-1.02k\n"
    table += "2019-01-01T00:00:00.000Z, 90.0, NaN\n2019-01-01T01:00:00.000Z, NaN, 95.0\n"
    assert levels(table, "1120-1410") == {"2019-01-01 00:00": 65.37}
    assert levels(table, "20-1020") == {"2019-01-01 01:00": 65}


def test_a_spectrum_whose_headings_take_over_128_kb(levels):
    header = ",".join(["yyyy-mm-ddTHH:MM:SSZ", *(f"PSD_{hz}{' ' * 300}" for hz in range(20, 500))])
    rows = [f"2019-01-01T0{hour}:00:00Z" + ", 70" * 480 for hour in (0, 1)]
    assert set(levels("\n".join([header, *rows]), "40-70").values()) == {70}


@pytest.mark.parametrize(("start", "second"), [(738308.5, 1 / 86_400), (1622548800, 1)], ids=["MATLAB", "R"])
def test_pamguides_overlapping_windows_are_averaged_in_power(levels, start, second):
    rows = [f"{start + n / 2 * second:.15g},{(90, 80)[n % 2]},70" for n in range(240)]
    found = levels("\n".join(["1213,63.0957344480193,79.4328234724281", *rows]), "56.2-70.8")
    assert list(found) == ["2021-06-01 12:00", "2021-06-01 12:01"]
    assert list(found.values()) == pytest.approx([10 * np.log10(5.5e8 / 14.56)] * 2, abs=0.006)


@pytest.mark.parametrize("code", [1223, 1113, 2213, 1212])
def test_pamguide_tables_that_are_no_dated_levels_in_water_are_refused(imported, code):  # noqa: F811
    assert f"PAMGuide's code {code}" in imported(f"{code},63,80\n738308.5,90,90\n", "--as", "C", ok=False)


@pytest.mark.parametrize(
    ("hz", "band", "level"),
    [(range(20, 200), "40-70", 90), ([50, 63, 80], "56.2-70.8", 78.37), ([63, 31.5], "22.4-44.7", 76.52)],
    ids=["PSD", "TOL", "OL"],
)
def test_sanctsounds_netcdf(levels, tmp_path, hz, band, level):
    values = ("time", "frequency"), np.full((2, len(hz)), 90.0), {"units": "dB"}
    axes = {"time": pd.date_range("2019-01-01", periods=2, freq="h"), "frequency": list(hz)}
    xr.Dataset({"sound_pressure_levels": values}, axes).to_netcdf(tmp_path / "a.nc")
    assert levels(tmp_path / "a.nc", band) == {"2019-01-01 00:00": level, "2019-01-01 01:00": level}

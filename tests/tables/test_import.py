"""``import levels``, against pandas on real tables, and against the definition on pbp's real spectra."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import hydrowatch
from hydrowatch.core import times
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.names import Band, band_around
from hydrowatch.sources.imported.levels import read_levels
from hydrowatch.tables.imported.rows import Choices
from tests.noise.percentiles.test_percentiles import LEVELS, MONDAY, minutes
from tests.runtime.archive.simulated import run
from tests.support import Bench

CHOICES = Choices([Band("10-40", 10, 40)], 0.5, channel="C")


def weeks_of(messages):
    bench = Bench("percentiles")
    bench.feed(messages)
    return bench.latest(WeeklyLevels)


@pytest.fixture
def imported(tmp_path):
    """Import a table's text or a file, and return the levels, or else the error."""

    def do(source, *options, ok=True):
        if isinstance(source, str):
            (tmp_path / "table.csv").write_text(source)
            source = tmp_path / "table.csv"
        text = run("import", "levels", source, *options, "--db", tmp_path / "a.db", ok=ok)
        if not ok:
            return text
        with hydrowatch.open(tmp_path / "a.db") as results:
            return results.levels()

    return do


@pytest.mark.parametrize("site", ["NRS11", "OC02"])
def test_weekly_p10_of_noaas_tables_equals_that_of_pandas(data, site):
    file = data / f"series/{site}_hourly.csv"
    found = {(w.band, w.week_ns): w for w in weeks_of(read_levels(file, CHOICES, [], 1))}
    table = pd.read_csv(file, parse_dates=["UTC"]).drop_duplicates("UTC").set_index("UTC").filter(like="TOL")
    weekly = table.resample("W-MON", closed="left", label="left")
    p10, hours = weekly.quantile(0.1), weekly.count()
    for heading in table:
        centre_hz = 10 ** (round(10 * np.log10(float(heading[4:]))) / 10)
        expected = p10[heading][hours[heading] >= 84] - 10 * np.log10(0.23077 * centre_hz)
        ours = [found[band_around(centre_hz).name, monday.value].p10 for monday in expected.index]
        np.testing.assert_allclose(ours, expected, atol=0.006)
    assert all(week.p10 is None for week in found.values() if week.spread < 0.5)
    assert {tuple(week.calibrations) for week in found.values()} == {("imported:table/3600s",)}


def test_a_backtest_follows_with_no_script_between(data, imported, tmp_path):
    levels = imported(data / "series/NRS11_hourly.csv", "--as", "NRS11", "--band", "63")
    assert set(levels.band) == {"56.2-70.8"}
    run("backtest", "--db", tmp_path / "a.db", "--from", "2021-01-01", "-o", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/forecast.csv").expected_db.notna().sum() > 20


def test_pbps_spectra_give_the_levels_of_the_definition(data, imported):
    levels = imported(data / "audio/pbp/MARS-20150910T000000Z-2kHz.nc", "--as", "xx.mars..fdh")
    expected = pd.read_csv(data / "waveforms/expected_levels.csv", parse_dates=["time"])
    both = levels.merge(expected, on=["channel", "time", "band"])
    assert len(both) == len(levels) == 40  # Its last minute has 0.6 s, and 1-10 Hz would hold leakage.
    assert (both.spsdl_db_x - both.spsdl_db_y).abs().max() < 0.3


def test_flags_effort_and_dates_of_a_soundcoop_file(imported, tmp_path):
    grid = ("time", "frequency")
    flags = np.ones((4, 50), "i1")
    flags[1, 20], flags[3, 45] = 4, 4
    file = xr.Dataset(
        {
            "psd": (grid, np.full((4, 50), 71.0)),
            "quality_flag": (grid, flags),
            "effort": ("time", [60, 60, 5, 60]),
        },
        {"time": pd.date_range("2021-03-01", periods=4, freq="min"), "frequency": np.arange(10.0, 60)},
        {"time_coverage_resolution": "P60S"},
    )
    file.to_netcdf(tmp_path / "day.nc")
    levels = imported(tmp_path / "day.nc", "--as", "C")
    assert list(zip(levels.time.dt.minute, levels.band, levels.spsdl_db, strict=True)) == [
        (0, "10-40", 71),
        (3, "10-40", 71),
    ]


@pytest.mark.parametrize(
    ("heading", "options", "band", "level"),
    [
        ("TOL_63", (), "56.2-70.8", 78.37),
        ("OL_31.5", (), "22.4-44.7", 76.52),
        ("BB_20-1020", (), "20-1020", 60),
        ("BB_20.1020", (), "20-1020", 60),
        ("1 kHz (dB re 1 µPa)", (), "891-1120", 66.37),
        ("10-40 Hz (dB re 1 µPa²/Hz)", (), "10-40", 90),
        ("63", ("--kind", "band-level"), "56.2-70.8", 78.37),
        ("63", ("--kind", "density"), "56.2-70.8", 90),
    ],
)
def test_headings(imported, heading, options, band, level):
    table = f"yyyy-mm-ddTHH:MM:SSZ,{heading}\n2020-01-06T00:00:00.000Z,90\n2020-01-06T01:00:00.000Z,NaN\n"
    (row,) = imported(table, "--as", "C", *options).itertuples()
    assert (row.band, row.spsdl_db, row.calibration) == (band, level, "imported:table/3600s")


def test_a_spectrum_is_averaged_in_power_and_its_edge_bins_count_half(imported):
    levels = ["100" if hz == 10 else "60" for hz in range(5, 56)]
    table = f"date,{','.join(f'f{hz}' for hz in range(5, 56))}\n2020-01-06,{','.join(levels)}\n"
    (row,) = imported(table, "--as", "C", "--step", "1d").itertuples()
    assert row.spsdl_db == pytest.approx(10 * np.log10((0.5e10 + 29.5e6) / 30), abs=0.005)


def test_a_column_of_densities_outranks_the_name_of_its_band(imported):
    levels = imported("time,band,spsdl_db\n2020-01-06,TOL_63,80\n2020-01-07,TOL_63,81\n", "--as", "C")
    assert levels.spsdl_db.tolist() == [80, 81]


def test_a_long_table_and_its_export_come_back_the_same(imported, tmp_path):
    rows = [
        f"{site},2020-01-06 0{h}:00,TOL_{hz},{80 + h}"
        for site in "AB"
        for h in (0, 1, 1, 5)
        for hz in (63, 125)
    ]
    levels = imported("\n".join(["station,UTC,band,value", *rows]), "--origin", "NOAA 2020")
    assert len(levels) == 12
    run("export", "levels", "--db", tmp_path / "a.db", "--channel", "*", "-o", tmp_path / "out.csv")
    (tmp_path / "a.db").unlink()
    pd.testing.assert_frame_equal(imported(tmp_path / "out.csv"), levels)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("time,63\n2020-01-06,80\n2020-01-07,80", "--kind"),
        ("time,band,level\n2020-01-06,10-40,80\n2020-01-07,10-40,80", "--kind"),
        ("time,freq,spl\n2020-01-06,63,80\n2020-01-06,125,80\n2020-01-07,250,80", "octaves or decidecades"),
        ("time,TOL_63\n2020-01-06,80", "--step"),
        ("time,TOL_63\n2020-01-06,80\n2020-01-13,80", "import weekly"),
        ("time,TOL_63\n2020-01-06,80\n2020-01-07,80\n2020-01-06,81", "lines 2 and 4"),
        ("time,TOL_63\n2020-01-06,-999\n2020-01-07,80", "line 2"),
        ("time,TOL_70\n2020-01-06,80\n2020-01-07,80", "no standard centre"),
        ("time,site,TOL_63\n2020-01-06,A,80\n2020-01-07,B,80", "2 channels"),
        ("time,PSD_10,PSD_20,PSD_40\n2020-01-06,1,1,1\n2020-01-07,1,1,1", "do not cover"),
        ("time,wind\n2020-01-06,3", "no levels were found"),
    ],
)
def test_what_is_unclear_is_refused(imported, table, words):
    assert words in imported(table, "--as", "C", ok=False)


def hourly(hours, levels, revision, step_s=3600):
    return ImportedLevels(
        channel="C", time_ns=MONDAY, band="10-40", id=f"{step_s} {hash(tuple(hours))}", step_s=step_s,
        origin="o", offsets=(np.array(hours) * step_s).astype("<u4").tobytes(), revision=revision,
        levels=np.rint(np.multiply(levels, 100)).astype("<i2").tobytes(),
    )  # fmt: skip


@given(
    st.lists(st.tuples(st.integers(0, 160), st.integers(1, 168), st.integers(1, 3)), max_size=5), st.randoms()
)
def test_files_may_come_in_any_order_overlap_or_repeat(cuts, random):
    expected, messages = {}, []
    for revision, (first, count, stride) in enumerate([(0, 100, 1), *cuts], 1):
        hours = list(range(first, 168, stride))[:count]
        messages.append(hourly(hours, levels := LEVELS[revision * 200 :][: len(hours)], revision))
        expected |= dict(zip(hours, levels, strict=True))
    bench = Bench("percentiles")
    for message in random.sample(messages * 2, 2 * len(messages)):
        bench.feed([message])
        bench.restart()
    (week,) = bench.latest(WeeklyLevels)
    assert week.minutes == 60 * len(expected)
    assert week.p10 == pytest.approx(np.percentile(list(expected.values()), 10), abs=0.006)


def test_minutes_replace_the_hours_that_they_cover_and_count_by_their_length():
    (week,) = weeks_of([hourly(range(168), [80] * 168, 1), hourly(range(600), [60] * 600, 2, 60)])
    assert (week.minutes, week.p5, week.p10) == (10_080, 60, 80)
    assert week.calibrations == ["imported:o/60s", "imported:o/3600s"]


def test_a_measured_week_stands_and_notes_the_imported_p10():
    (week,) = weeks_of([hourly(range(168), [70] * 168, 1), *minutes(LEVELS)])
    assert (week.status, week.imported_p10, week.imported_from) == ("final", 70, "imported:o/3600s")


def test_a_few_imported_hours_do_not_hide_the_week_that_is_being_measured():
    bench = Bench("percentiles")
    bench.feed([hourly(range(5), [70] * 5, 1), *minutes(LEVELS[:100], 400)])
    assert [week.status for week in bench.latest(WeeklyLevels)] == ["provisional"]


def test_the_operators_log_takes_imported_rows_out():
    bench = Bench("percentiles")
    bench.feed([hourly(range(168), [50] * 48 + [70] * 120, 1)])
    bench.feed([Event.of("C", "exclude", MONDAY, MONDAY + 2 * times.DAY)])
    bench.finish()
    assert [(week.p10, week.minutes) for week in bench.latest(WeeklyLevels)] == [(70, 120 * 60)]


@pytest.mark.parametrize(("overlap", "shift_db", "alerts"), [(0, 0, 0), (3, 0, 0), (3, -3, 1)])
def test_going_live_raises_no_alert_but_an_overlap_lets_a_real_shift_show(overlap, shift_db, alerts):
    """The simulated import reads 3 dB high. The sea changes, if at all, in the week after it ends."""
    sea = 80 + np.random.default_rng(3).normal(0, 0.3, 118)
    sea[110:] += shift_db
    history = [
        structs.replace(hourly(range(168), [level + 3] * 168, 1), time_ns=MONDAY + week * times.WEEK)
        for week, level in enumerate(sea[:110])
    ]
    measured = [minutes([sea[week]] * 10_080, week * 10_080) for week in range(110 - overlap, 118)]
    forecaster = Bench("forecaster")
    forecaster.feed(weeks_of([*history, *(minute for week in measured for minute in week)]))
    forecaster.finish()
    rows = [row for row in forecaster.latest(Forecast) if row.week_ns >= MONDAY + 110 * times.WEEK]
    assert sum(row.status == "scored" for row in rows) >= 6
    assert any(row.alert for row in rows) == bool(alerts)

"""``import weather``, and the wind column of a table of levels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.times import HOUR, parse
from hydrowatch.results.reader import Reader
from hydrowatch.sources.weather import read_wind, wind_messages
from tests.runtime.archive.simulated import run

MONDAY = parse("2024-01-01")
NDBC = """\
#YY  MM DD hh mm WDIR WSPD GST  WVHT
#yr  mo dy hr mn degT m/s  m/s     m
2024 01 01 00 10 310  4.0  5.1 99.00
2024 01 01 00 50 310  6.0  7.1  2.10
2024 01 01 01 50 999 99.0 99.0  2.10
2024 01 01 02 50 320  7.5  9.0    MM
2024 01 01 03 50  MM   MM   MM    MM
"""


def hours_of(weeks):
    return {
        (week.week_ns - MONDAY) // HOUR + hour: speed
        for week in sorted(weeks, key=lambda week: week.revision)
        for hour, speed in enumerate(week.speeds_m_s)
        if speed is not None
    }


def stored(db, channel):
    with Reader.open(db) as reader:
        return hours_of(reader.read(Wind, channel=channel))


@pytest.mark.parametrize(
    "text",
    [
        NDBC,
        NDBC.replace("\n", "\r\n") * 2,
        "YYYY MM DD hh WD WSPD GST\n2024 01 01 00 310 5.0 6\n2024 01 01 01 9 99.0 9\n2024 01 01 02 320 7.5 9",
        "time,wind_m_s\n2024-01-01T02:00Z,7.5\n2024-01-01T00:00Z,5\n2024-01-01T01:00Z,-999\n",
        "Time;Wind speed (m/s)\n2024-01-01T01:00+01:00;5,0\n2024-01-01T01:00Z;\n2024-01-01T02:00Z;7,5",
    ],
)
def test_each_form_gives_the_same_hourly_means(tmp_path, text):
    (path := tmp_path / "wind.txt").write_text(text)
    assert hours_of(wind_messages("A", [read_wind(path, [])])) == {0: 5, 2: 7.5}


def test_a_reading_every_six_hours_stands_for_them_and_not_for_a_gap(tmp_path):
    rows = [f"2024-01-0{day} {hour:02}:00,{day}" for day in (1, 3) for hour in (0, 6, 12, 18)]
    (path := tmp_path / "wind.csv").write_text("\n".join(["time,wind_m_s", *rows]))
    expected = dict.fromkeys(range(24), 1) | dict.fromkeys(range(48, 72), 3)
    assert hours_of(wind_messages("A", [read_wind(path, [])])) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,wind (knots)\n2024-01-01,12\n", "no column named wind_m_s"),
        ("time,wind_m_s\n2024-01-01,999\n", "no usable wind speed"),
        ("time,wind_m_s\n2024-01-01,calm\n", "line 2"),
        ("time,buoy,wind_m_s\n2024-01-01,A,3\n2024-01-01,B,9\n", "line 3: a second speed"),
        (NDBC + "2024 01 01 04 50 31", "line 8 has 6 values"),
        (NDBC.replace("7.5", "x"), "line 6"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    (path := tmp_path / "wind.txt").write_text(text)
    with pytest.raises(InputError, match=rf"wind\.txt.*{cause}"):
        read_wind(path, [])


@given(st.integers(-200, 400), st.integers(0, 400))
def test_a_removal_takes_just_its_hours(first, count):
    week = Wind(channel="A", week_ns=MONDAY, speeds_m_s=[5.0] * 168)
    left = week.without(MONDAY + first * HOUR, MONDAY + (first + count) * HOUR) or week
    assert set(hours_of([] if left.deleted else [left])) == set(range(168)) - set(range(first, first + count))


def test_wind_goes_to_a_sites_hydrophones_and_can_be_taken_back(tmp_path):
    db, weekly, buoy = tmp_path / "a.db", tmp_path / "weekly.csv", tmp_path / "46026.txt"
    rows = (
        f"{name},10-40,2024-01-01,80,{site}" for name, site in (("A", "Bay"), ("B", "Bay"), ("C", "Cape"))
    )
    weekly.write_text("\n".join(["channel,band,week,p10,site", *rows]))
    buoy.write_text(NDBC)
    run("import", "weekly", weekly, "--db", db)
    assert "for A, B." in run("import", "weather", buoy, "--as", "bay", "--db", db)
    assert [stored(db, name) for name in "ABC"] == [{0: 5, 2: 7.5}, {0: 5, 2: 7.5}, {}]
    run("import", "undo", "--db", db)
    assert stored(db, "A") == {}


def test_a_table_of_levels_brings_its_wind_and_a_bad_cell_keeps_no_level_out(tmp_path):
    times = pd.date_range("2024-01-01", periods=4, freq="h")
    table = pd.DataFrame({"UTC": times, "TOL_500": np.full(4, 80), "windMag": [3.25, "MM", -999, 8]})
    table.to_csv(tmp_path / "hourly.csv", index=False)
    said = run("import", "levels", tmp_path / "hourly.csv", "--as", "A", "--db", tmp_path / "a.db")
    assert "4 levels" in said
    assert "not used" not in said
    assert stored(tmp_path / "a.db", "A") == {0: 3.25, 3: 8}

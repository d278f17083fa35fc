"""Raven tables over several sound files, and sites as they are typed."""

import pandas as pd
import pytest

from hydrowatch.core import config, times
from hydrowatch.core.errors import InputError
from hydrowatch.core.stamps import time_in_name
from hydrowatch.whales.distance.calls import by_site, read_calls
from hydrowatch.whales.distance.sensors import read_sensors
from hydrowatch.whales.locator.files import DetectionFile

# A recorder keeps one hour a day, and Raven has joined three such files.
TRUE = pd.to_datetime(["2021-08-23 06:00:10", "2021-08-24 06:00:20", "2021-08-25 06:00:30"], utc=True)
JOINED = pd.DataFrame(
    {
        "Selection": [1, 2, 3],
        "View": "Spectrogram 1",
        "Begin Time (s)": [10, 3620, 7230],
        "Begin File": [f"rec_202108{day}_060000.wav" for day in (23, 24, 25)],
        "File Offset (s)": [10, 20, 30],
        **{"x_m": 1, "y_m": 2, "source_level_db": 150, "noise_level_db": 80, "sensor": "A"},
    }
)
UNDATED = JOINED.assign(**{"Begin File": ["a.wav", "b.wav", "c.wav"]})
RUNNING = ["2021/8/23 6:00:10.0", "2021/8/23 7:00:20.0", "2021/8/23 8:00:30.0"]


def read(folder, table, start=None):
    table.to_csv(folder / "raven.txt", sep="\t", index=False)
    (folder / "sensors.csv").write_text("sensor,x_m,y_m\nA,0,0")
    start_ns, settings = start and times.parse(start), config.load(calls_sensors=str(folder / "sensors.csv"))
    found = read_calls(folder / "raven.txt", start_ns)["time_ns"].tolist()
    assert DetectionFile(folder / "raven.txt", settings, start_ns).table["time_ns"].tolist() == found
    return pd.to_datetime(found, utc=True)


@pytest.mark.parametrize(
    ("table", "start"),
    [
        (JOINED, None),
        (JOINED, "2021-08-23T06:00"),
        (JOINED.assign(**{"Begin Time (s)": [10, 20, 30]}), "2021-08-23T06:00"),
        (JOINED.drop(columns="Begin Time (s)"), None),
        (JOINED.assign(**{"Begin Date Time": RUNNING}), None),
        (UNDATED.assign(**{"Begin Date Time": TRUE}), "2021-08-23T06:00"),
        (UNDATED.assign(**{"Begin Date": TRUE.strftime("%d.%m.%Y"), "Begin Clock Time": TRUE.time}), None),
        (pd.concat([JOINED.assign(View="Waveform 1", x_m=None, sensor=None), JOINED]), None),
    ],
)
def test_selections_in_several_files_keep_their_days(tmp_path, table, start):
    assert list(read(tmp_path, table, start)) == list(TRUE)


def test_the_start_corrects_a_local_clock_in_all_files(tmp_path):
    assert list(read(tmp_path, JOINED, "2021-08-23T06:00+02:00")) == list(TRUE - pd.Timedelta(hours=2))


@pytest.mark.parametrize(
    ("table", "start", "cause"),
    [
        (UNDATED, "2021-08-23", "several sound files"),
        (JOINED.drop(columns="Begin File"), "2021-08-23", "several sound files"),
        (JOINED.drop(columns="File Offset (s)"), "2021-08-23", "several sound files"),
        (JOINED[1:], "2021-08-23T06:00", "first sound file has no selection"),
        (UNDATED[:1], None, "--start"),
    ],
)
def test_times_that_cannot_be_known_are_refused(tmp_path, table, start, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, table, start)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("MARS-20150910T000000Z-2kHz.wav", "2015-09-10"),
        (r"E:\20190915_120000\AMAR173.4.20190916T061248Z.wav", "2019-09-16T06:12:48"),
        ("20190101.210610033655.flac", "2021-06-10T03:36:55"),
        ("67416073.201010103655.wav", "2020-10-10T10:36:55"),
        ("a/2020-01-01_12-34-56.250.wav", "2020-01-01T12:34:56.25"),
        ("NRS11_20201301_123456.wav", None),
    ],
)
def test_times_in_file_names(name, time):
    assert time_in_name(name) == (time and times.parse(time))


def sensors(folder, *sites):
    rows = [f"S{n},{n}000,0,{site}" for n, site in enumerate(sites)]
    (folder / "sensors.csv").write_text("\n".join(["sensor,x_m,y_m,site", *rows]), "utf-8")
    return read_sensors(folder / "sensors.csv")


@pytest.mark.parametrize("typed", ["North.", "Nroth", "Nort", "No rth"])
def test_a_mistyped_site_is_refused(tmp_path, typed):
    with pytest.raises(InputError, match=f"line 2: the site '{typed}' looks like a mistyped 'North'"):
        sensors(tmp_path, typed, "North", "North")


def test_a_stray_full_stop_in_a_calls_site_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3: the site 'North\.' looks like a mistyped 'North'"):
        read(tmp_path, JOINED.assign(site=["North", "North.", "North"]))


def test_sites_that_only_look_different_are_one_and_neighbours_stay_apart(tmp_path):
    assert len(sensors(tmp_path, "Ré", "Re\u0301", "\uff32É")) == 1
    assert len(sensors(tmp_path, "Site 1", "Site 1", "Site 11", "Wake N", "Wake N", "Wake S")) == 4


def test_a_site_without_calls_is_named(tmp_path, caplog):
    calls = pd.DataFrame({"site": ["North"], "x_m": 0.0})
    assert len(list(by_site(calls, sensors(tmp_path, "N", "North", "North")))) == 1
    assert "'N' has no calls, so its sensors are not used: S0" in caplog.text

import re

import pandas as pd
import pytest

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.core.stamps import start_time_ns

TIME = times.parse("2021-06-10T03:36:55")


@pytest.mark.parametrize(
    "name",
    [
        "MARS-20210610T033655Z-2kHz.wav",
        "NRS11_20210610_033655.flac",
        "67416073.210610033655.wav",
        "SanctSound_MB01_01_671399971_210610033655.flac",
        "SanctSound_MB01_01_671399971_20210610T033655Z.flac",
        "AMAR173.4.20210610T033655Z.wav",
        "ICLISTENHF1251_20210610T033655.000Z.wav",
        "20210610_033655.WAV",
        "SM3M_0+1_20210610$033655.wav",
        "channelA_2021-06-10_03-36-55.wav",
        "OO-HYEA2--YDH-2021-06-10T03:36:55.000000Z.wav",
        "rec_20210610033655.wav",
        "rec_20210610T053655+0200.wav",
        "rec_20210609T203655-0700.wav",
        "rec_20210610_033655-0001.wav",
        "rec_20210610_033655-1.wav",
        "rec_20210610_033655_+12dB.wav",
        "2021_06_10_05_36_55_000000+0200.wav",
        "2021_06_09_20_36_55_000000-0700.wav",
        "5001.210610023655_-0100.wav",
        "20210610T053655+02.wav",
        "20210610T090655+05_30.wav",
        "20210609_203655-07:00.wav",
        "20210609_203655 (UTC\N{MINUS SIGN}7).wav",
        "20210610_053655_ch1_+0200.wav",
        "20210610_090655+05\ua78930.wav",
        "20210610T053655%2B02%3A00.wav",
        "20210609_203655[\N{EN DASH}0700].wav",
        "20210609_203655_UTC_-7.wav",
        "20210610_033655_+12_dB.wav",
        "20210610_033655-0000.wav",
        "GMT+2_20210610_053655.wav",
        "20200101_000000/20190101_20210610_033655.wav",
    ],
)
def test_the_spellings_of_recorders(name):
    assert start_time_ns(name) == TIME


@pytest.mark.parametrize(
    "name", ["site_210610_033655.wav", "10-06-2021 03.36.55.wav", "a_20210610T033655_20210610T034155.wav"]
)
def test_an_ambiguous_name_is_refused_with_a_pattern_that_reads_it(name):
    with pytest.raises(InputError, match="--time-pattern") as refusal:
        start_time_ns(name)
    assert start_time_ns(name, re.search("example '(.*)'", str(refusal.value))[1]) == TIME


def test_patterns():
    assert start_time_ns("/a/2021/161/h033655.wav", "%Y/%j/h%H%M%S") == TIME
    assert start_time_ns("10Jun21 033655.wav", "%d%b%y %H%M%S") == TIME
    with pytest.raises(InputError, match="no time that is spelled"):
        start_time_ns("a_211310_033655.wav", "%y%m%d_%H%M%S")
    with pytest.raises(InputError, match="the date and the hour"):
        start_time_ns("a_210610.wav", "%y%m%d")


def test_every_start_of_sanctsounds_2019_and_2020_is_read():
    for start in pd.date_range("2019", "2021", freq="611min", tz="UTC"):
        for serial in (671399971, 5421):
            assert start_time_ns(f"SanctSound_MB01_01_{serial}_{start:%y%m%d%H%M%S}.flac") == start.value
    with pytest.raises(InputError, match="only one way"):
        start_time_ns("site_123_200105120000.wav")


@pytest.mark.parametrize("name", ["bay_20210610_033655-0700.wav", "20210610T033655-07.wav"])
def test_an_offset_that_could_be_a_running_number_is_refused_with_a_pattern_for_each(name):
    with pytest.raises(InputError, match="UTC offset or a running number") as refusal:
        start_time_ns(name)
    patterns = re.findall("'(.*?)'", str(refusal.value))
    assert [start_time_ns(name, pattern) for pattern in patterns] == [TIME + 7 * times.HOUR, TIME]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("210610_053655+0200.wav", "%y%m%d_%H%M%S"),
        ("210610_053655.000+02.wav", "%y%m%d_%H%M%S*.wav"),
        ("a_20210609T203655-0700_20210609T204155-0700.wav", "a_%Y%m%dT%H%M%S*."),
        ("2021_06_09_20_36_55_000000-0700.wav", "%Y_%m_%d_%H_%M_%S"),
        ("210610_090655+05_30.wav", "%y%m%d_%H%M%S%z"),
        ("210610_033655Z.wav", "%y%m%d_%H%M%S%z"),
    ],
)
def test_no_pattern_passes_over_an_offset(name, pattern):
    assert start_time_ns(name, pattern) == TIME


@pytest.mark.parametrize("zone", ["p0200", "_UTCplus2", "+02h", "+020000", "_ch1_+02", "_ch1_CEST", "_SAST"])
def test_a_zone_in_another_spelling_needs_a_clock_offset(zone):
    with pytest.raises(InputError, match="seems to have the zone"):
        start_time_ns(name := f"20210610_053655{zone}.wav")
    assert start_time_ns(name, clock_offset_s=7200) == TIME


def test_a_zone_counts_once_whoever_gives_it():
    assert start_time_ns("20210610T053655+02.wav", clock_offset_s=7200) == TIME
    assert start_time_ns("20210610T053658+02.wav", clock_offset_s=3) == TIME
    assert start_time_ns("2021_06_09_20_36_55_PDT.wav", clock_offset_s=-7 * 3600) == TIME
    for logged in ("2021-06-10T03:36:55", "10/06/2021 03:36:55", "6/10/2021 3:36:55 AM"):
        for offset_s in (0, 7200):
            assert start_time_ns("5001.210610053655.wav", "", offset_s, logged) == TIME
    with pytest.raises(InputError, match="the zone PDT"):
        start_time_ns("2021_06_09_20_36_55_PDT.wav")
    with pytest.raises(InputError, match="7200 s ahead of UTC, and the clock offset 3600 s"):
        start_time_ns("20210610T053655+02.wav", clock_offset_s=3600)
    with pytest.raises(InputError, match="no zone reconciles"):
        start_time_ns("5001.210610053655.wav", logged="2021-06-12T03:36:55")

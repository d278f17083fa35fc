import re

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
        "rec_20210610_033655-0100.wav",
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

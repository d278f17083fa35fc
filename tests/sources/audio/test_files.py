"""Files as recorders leave them."""

import struct

import numpy as np
import pytest
import soundfile

from hydrowatch.core.errors import InputError
from hydrowatch.core.times import MINUTE
from tests.sources.audio.recordings import (
    START,
    invoke,
    levels,
    oracle,
    replay,
    sea,
    stored,
    write,
    write_cut,
)

SAMPLES = sea(180)
EXPECTED = oracle(sea(180, swell=0), 2000, (10, 100))


def check(minutes, count=3):
    assert [minute.coverage for minute in minutes[:count]] == [1] * count
    np.testing.assert_allclose(levels(minutes[:count]), EXPECTED[:count], atol=0.06)


@pytest.mark.parametrize(
    "options",
    [
        {"subtype": "PCM_16"},
        {"subtype": "PCM_32", "format": "WAVEX"},
        {"subtype": "FLOAT"},
        {"subtype": "DOUBLE"},
        {"subtype": "PCM_24", "format": "RF64"},
        {"subtype": "PCM_24", "endian": "BIG"},
        {"subtype": "PCM_16", "suffix": "flac"},
        {"subtype": "PCM_24", "suffix": "FLAC"},
    ],
    ids=str,
)
def test_each_track_in_every_encoding(tmp_path, options):
    write(tmp_path / "a", np.c_[SAMPLES, SAMPLES / 2, SAMPLES * 2], **options)
    names = ("--as", "A", "--as", "B", "--as", "C")
    minutes, said = replay(
        tmp_path / "a", *names, "--sensitivity=-170", "--sensitivity=-176.02", "--sensitivity=-163.98"
    )
    assert "warning" not in said
    for first in (0, 3, 6):
        check(minutes[first:])


def test_the_first_of_several_tracks_is_taken_with_a_warning(tmp_path):
    write(tmp_path / "a", np.c_[SAMPLES, SAMPLES * 2])
    minutes, said = replay(tmp_path / "a")
    check(minutes)
    assert "has 2 tracks" in said
    np.testing.assert_allclose(levels(replay(tmp_path / "a", "--track", 2)[0]), EXPECTED + 6.02, atol=0.06)


def test_encodings_may_change_from_file_to_file(tmp_path):
    write(tmp_path / "a", SAMPLES[:150_000], subtype="PCM_16", suffix="flac")
    write(tmp_path / "a", SAMPLES[150_000:], at_s=75)
    check(replay(tmp_path / "a")[0])


@pytest.mark.parametrize("stated", [0, 60_000, 10**9, 2**32 - 1])
def test_a_wav_file_that_was_never_closed(tmp_path, stated):
    file = write(tmp_path / "a", SAMPLES)
    data = bytearray(file.read_bytes()[: -40 * 6000 - 1])
    data[4:8], data[40:44] = struct.pack("<I", min(stated + 36, 2**32 - 1)), struct.pack("<I", stated)
    file.write_bytes(data)
    minutes, said = replay(tmp_path / "a")
    check(minutes, 2)
    assert minutes[2].coverage == 0.333
    assert "cut short" in said or stated == 2**32 - 1


def test_notes_after_the_samples_are_not_sound(tmp_path):
    file = write(tmp_path / "a", SAMPLES)
    file.write_bytes(file.read_bytes() + b"guan" + struct.pack("<I", 6000) + b"x" * 6000)
    assert len(replay(tmp_path / "a")[0]) == 3


def test_an_8_bit_file_with_a_stale_length(tmp_path):
    loud = 100 * sea(180, swell=0)
    file = write(tmp_path / "a", loud, subtype="PCM_U8")
    expected = oracle(soundfile.read(file)[0], 2000, (10, 100))
    data = file.read_bytes()
    file.write_bytes(data[:40] + struct.pack("<I", 15_000) + data[44:])
    np.testing.assert_allclose(levels(replay(tmp_path / "a")[0]), expected, atol=0.06)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("junk", [np.random.default_rng(0).bytes(60), b"\0", b"battery 3.9 V\n"], ids=len)
def test_bytes_after_a_closed_file_are_not_sound(tmp_path, subtype, junk):
    file = write(tmp_path / "a", SAMPLES, subtype=subtype)
    file.write_bytes(file.read_bytes() + (junk * 500_000)[:500_000])
    minutes, said = replay(tmp_path / "a")
    check(minutes)
    assert len(minutes) == 3
    assert "500,000 bytes after its stated end" in said


@pytest.mark.parametrize(("kind", "header_bytes"), [("WAV", 0), ("WAV", 44), ("W64", 44)])
def test_other_sound_after_a_closed_file_is_not_its_own(tmp_path, kind, header_bytes):
    other = write(tmp_path / "b", SAMPLES * (1.5 if header_bytes else 1)).read_bytes()
    file = write(tmp_path / "a", SAMPLES, format=kind)
    file.write_bytes(file.read_bytes() + other[header_bytes:])
    minutes, said = replay(tmp_path / "a")
    assert len(minutes) == 3
    assert "bytes after its stated end" in said


@pytest.mark.parametrize("name", ["20210610_053000.WAV", "corrected_20210610_030000.wav"])
def test_an_audiomoths_header_gives_the_zone_of_the_name_that_it_wrote(tmp_path, name):
    (tmp_path / "a").mkdir()
    with soundfile.SoundFile(tmp_path / "a" / name, "w", 2000, 1) as sound:
        sound.comment = "Recorded at 05:30:00 10/06/2021 (UTC+2:30) by AudioMoth 24F319055FDF2F5B"
        sound.write(SAMPLES)
    assert replay(tmp_path / "a")[0][0].time_ns == START


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_rf64_file_that_states_exabytes(tmp_path):
    file = write(tmp_path / "a", SAMPLES, format="RF64")
    data = file.read_bytes()
    file.write_bytes(data[:28] + struct.pack("<Q", 2**62) + data[36:])
    check(replay(tmp_path / "a")[0])


@pytest.mark.parametrize("stated", [1, 4096 * 30, len(SAMPLES) - 100])
def test_a_flac_file_that_understates_its_length(tmp_path, stated):
    file = write(tmp_path / "a", SAMPLES, suffix="flac")
    data = file.read_bytes()
    file.write_bytes(data[:22] + struct.pack(">I", stated) + data[26:])
    minutes, said = replay(tmp_path / "a")
    check(minutes)
    assert "never closed" in said


@pytest.mark.parametrize("name", ["20210610_040000T.WAV", "renamed_20210610_040000.wav"])
def test_a_triggered_audiomoth_file_is_refused(tmp_path, name):
    write(tmp_path / "a", SAMPLES)
    quiet = np.r_[[1, -1] * 16, np.zeros(224)]
    soundfile.write(tmp_path / "a" / name, np.r_[quiet, SAMPLES * 2**15].astype("i2"), 2000)
    minutes, said = replay(tmp_path / "a")
    assert len(minutes) == 3
    assert f"{name}: it is an AudioMoth's triggered recording" in said


def test_a_soundtraps_log_gives_utc_and_a_file_without_one_is_not_guessed_at(tmp_path):
    write(tmp_path / "a", SAMPLES).rename(tmp_path / "a/5001.210610050000.wav")
    (tmp_path / "a/5001.210610050000.log.xml").write_text(
        '<ST><PROC_EVENT><WavFileHandler SamplingStartTimeLocal="2021-06-10T05:00:00"/></PROC_EVENT>'
        '<PROC_EVENT><WavFileHandler SamplingStartTimeUTC="2021-06-10T03:00:00"/></PROC_EVENT></ST>'
    )
    write(tmp_path / "a", SAMPLES).rename(tmp_path / "a/5001.210610050300.wav")
    with pytest.raises(InputError, match=r"050300.wav: it has no \.log\.xml"):
        replay(tmp_path / "a")
    assert [minute.time_ns for minute in stored(tmp_path / "a.db")] == [START + i * MINUTE for i in range(3)]
    minutes, _ = replay(tmp_path / "a", "--clock-offset", 7200)
    assert [minute.time_ns for minute in minutes] == [START + i * MINUTE for i in range(6)]


@pytest.mark.parametrize("length_known", [True, False])
def test_a_flac_file_that_is_cut_short(tmp_path, length_known):
    file = write(tmp_path / "a", SAMPLES, suffix="flac")
    data = bytearray(file.read_bytes()[: int(0.8 * file.stat().st_size)])
    if not length_known:
        data[22:26] = bytes(4)
    file.write_bytes(data)
    minutes, said = replay(tmp_path / "a")
    check(minutes, 2)
    assert 0.3 < minutes[2].coverage < 0.45
    assert "cut short" in said


def test_damage_within_a_flac_file_costs_seconds(tmp_path):
    file = write(tmp_path / "a", SAMPLES, suffix="flac")
    data = bytearray(file.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 500] = bytes(500)
    file.write_bytes(data)
    minutes, said = replay(tmp_path / "a")
    assert "damaged at 2021-06-10T03:01" in said
    assert 0.8 < minutes[1].coverage < 1
    np.testing.assert_allclose(levels(minutes), EXPECTED, atol=0.1)


def test_a_duty_cycle_with_calibration_tones(tmp_path):
    rate, clean = 8000, sea(60, 8000, swell=0)
    seconds = np.arange(round(2.6 * rate)) / rate
    tones = 0.3 * np.sin(2 * np.pi * 1000 * seconds * (1 + seconds // 1))
    for cycle in range(3):
        write(tmp_path / "a", clean + np.r_[tones, np.zeros(len(clean) - len(tones))], rate, 600 * cycle)
    for options, coverage in (((), 0.95), (("--skip", 6), 0.9)):
        minutes, said = replay(tmp_path / "a", *options)
        assert [minute.time_ns for minute in minutes] == [START + 10 * MINUTE * i for i in range(3)]
        assert minutes[0].coverage == pytest.approx(coverage, abs=0.01)
        np.testing.assert_allclose(levels(minutes), oracle(clean, rate, (10, 100))[0], atol=0.1)
        assert ("calibration tone" in said) == (not options)
    assert replay(tmp_path / "a", "--skip", 0)[0][0].coverage == 1


def test_a_lasting_tone_is_sound(tmp_path):
    write(tmp_path / "a", SAMPLES + 0.3 * np.sin(2 * np.pi * 440.3 * np.arange(len(SAMPLES)) / 2000))
    check(replay(tmp_path / "a")[0])


def test_half_a_second_lost_between_files_adds_no_click(tmp_path):
    samples = sea(180, swell=0.7)
    write(tmp_path / "a", samples[: 88 * 2000 - 1000])
    write(tmp_path / "a", samples[88 * 2000 :], at_s=88)
    minutes, _ = replay(tmp_path / "a")
    assert minutes[1].flags == "gap"
    assert minutes[1].levels["10-100"] == pytest.approx(EXPECTED[1], abs=0.1)


def test_a_drifting_clock_stays_within_a_second_of_the_names(tmp_path):
    """Each file of a minute holds 60.3 s."""
    samples = sea(603)
    for number, part in enumerate(np.split(samples, 10)):
        write(tmp_path / "a", part, at_s=60 * number)
    minutes, _ = replay(tmp_path / "a")
    assert [minute.quality for minute in minutes[:10]] == ["ok"] * 10
    assert all(minute.coverage < 0.02 for minute in minutes[10:])


def test_a_file_that_is_there_twice_counts_once(tmp_path):
    write_cut(tmp_path / "a", SAMPLES, [70.4])
    write_cut(tmp_path / "a/copy", SAMPLES, [70.4])
    minutes, said = replay(tmp_path / "a")
    check(minutes)
    assert "overlap in time" in said


def test_bad_files_are_named_and_the_rest_is_read(tmp_path):
    write(tmp_path / "a", SAMPLES)
    (tmp_path / "a/rec_20210610_040000.wav").write_bytes(b"")
    (tmp_path / "a/rec_20210610_050000.wav").write_text("not sound")
    (tmp_path / "a/log.xml").write_text("<log/>")
    minutes, said = replay(tmp_path / "a")
    check(minutes)
    assert "040000.wav: cannot be read as WAV or FLAC: it is empty" in said
    assert "050000.wav: cannot be read" in said
    write(tmp_path / "b", SAMPLES).rename(tmp_path / "b/210610_030000.wav")
    write(tmp_path / "b", SAMPLES)
    with pytest.raises(InputError, match=r"210610_030000.wav: its name gives no start time"):
        replay(tmp_path / "b")
    check(stored(tmp_path / "b.db"))


def test_a_growing_archive_is_read_where_it_is_new(tmp_path):
    write(tmp_path / "a", SAMPLES, at_s=-7200)
    write(tmp_path / "a", SAMPLES[:141_000])
    replay(tmp_path / "a")
    assert "Read " not in replay(tmp_path / "a")[1]
    write(tmp_path / "a", SAMPLES[141_000:], at_s=70.5)
    minutes, said = replay(tmp_path / "a")
    assert "Read 1 file" in said
    check(minutes[3:])
    corrected, _ = replay(tmp_path / "a", "--full-scale", 2)
    np.testing.assert_allclose(levels(corrected), levels(minutes) + 6.02, atol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "--as CHANNEL --sensitivity DB"),
        (("--as", "A"), "its sensitivity"),
        (("--as", "A", "--sensitivity", 176), "write -176"),
        (("--as", "A", "--sensitivity", "curve.csv"), "neither a number"),
        (("--as", "A", "--sensitivity", -170, "--track", 2), "no track 2"),
    ],
)
def test_wrong_options_are_explained(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        invoke("replay", write(tmp_path, SAMPLES[:9000]), *options, "--db", tmp_path / "a.db")

"""``clip`` finds the sound of replayed files again, with the level that was stored for it."""

import numpy as np
import pytest

from hydrowatch.core.times import HOUR, MINUTE, SECOND, iso
from tests.runtime.archive.simulated import CHANNELS, MIDNIGHT, Archive, rows, run
from tests.runtime.sound.clips import clip, differences, level, refusal
from tests.sources.audio import recordings as audio
from tests.sources.audio.test_watch import watch


def test_miniseed_across_two_day_files_and_once_they_are_gone(tmp_path):
    archive, db = Archive(tmp_path), tmp_path / "plain.db"
    (minute,) = (row for row in archive.rows if (row.channel, row.time_ns) == (CHANNELS[0], MIDNIGHT))
    assert differences(db, minute) == pytest.approx([0] * 5, abs=0.05)
    assert "No replayed or watched file" in refusal(db, CHANNELS[0], MIDNIGHT + HOUR)

    archive.files[0].unlink()
    said = clip(db, CHANNELS[0].lower(), MIDNIGHT - MINUTE, "--to", iso(MIDNIGHT + MINUTE))[2]
    assert f"{archive.files[0]} is out of reach: it is no longer there" in said
    assert "out of reach" in refusal(db, CHANNELS[0], MIDNIGHT - 5 * MINUTE)
    archive.xml.unlink()
    assert "not calibrated" in clip(db, CHANNELS[1], MIDNIGHT)[2]


def test_audio_is_cut_at_the_right_sample_of_the_right_track_across_files(tmp_path):
    tracks = np.c_[audio.sea(240, seed=1), audio.sea(240, seed=2)]
    audio.write_cut(tmp_path / "in", tracks, [100], suffix="flac")
    minutes, _ = audio.replay(tmp_path / "in", "--track", 2, "--clock-offset", 3600)
    db, start_ns = tmp_path / "in.db", audio.START - HOUR
    assert differences(db, minutes[1]) == pytest.approx([0] * 5, abs=0.05)
    samples, rate, _ = clip(db, audio.CHANNEL, start_ns + 90 * SECOND)
    error = samples - tracks[90 * rate : 150 * rate, 1] * 10 ** (-audio.SENSITIVITY / 20)
    assert error.std() < 1e-3 * np.diff(samples).std()
    assert "may last 16,777 s at most" in refusal(
        db, audio.CHANNEL, start_ns, "--to", iso(start_ns + 9 * HOUR)
    )


def test_a_file_that_was_overwritten_since_it_was_measured_is_played_with_a_warning(tmp_path):
    audio.write(tmp_path / "in", audio.sea(120, seed=1))
    audio.replay(tmp_path / "in")
    assert "written again" not in clip(tmp_path / "in.db", audio.CHANNEL, audio.START)[2]
    audio.write(tmp_path / "in", audio.sea(120, seed=2))
    assert "written again" in clip(tmp_path / "in.db", audio.CHANNEL, audio.START)[2]


def test_a_corrected_calibration_and_clock_are_heard(tmp_path):
    audio.write(tmp_path / "in", audio.sea(180))
    for sensitivity in (-170, -164):
        audio.replay(tmp_path / "in", "--as", audio.CHANNEL, "--sensitivity", sensitivity)
    assert level(*clip(tmp_path / "in.db", audio.CHANNEL, audio.START)[:2], "10-100") == pytest.approx(
        79, abs=0.2
    )
    audio.replay(tmp_path / "in", "--clock-offset", 3600)
    assert clip(tmp_path / "in.db", audio.CHANNEL, audio.START - HOUR)
    assert "no sound" in refusal(tmp_path / "in.db", audio.CHANNEL, audio.START)


def test_a_watched_file_is_heard(tmp_path):
    audio.write(tmp_path / "in", audio.sea(180))
    watch(tmp_path / "in", audio_channels=[audio.CHANNEL], audio_sensitivity=[audio.SENSITIVITY])
    db = tmp_path / "in-live.db"
    assert differences(db, rows(db)[1]) == pytest.approx([0] * 5, abs=0.05)


@pytest.mark.parametrize("form", ["miniSEED", "WAV"])
def test_real_sound_from_monterey_bay_has_its_stored_levels(data, tmp_path, form):
    options = {
        "miniSEED": [data / "waveforms/XX.MARS.FDH.mseed", "--inventory", data / "waveforms/XX.MARS.FDH.xml"],
        "WAV": [*data.glob("audio/MARS-*.wav"), "--as", "MARS", "--sensitivity", -168.8, "--full-scale", 3],
    }
    run("replay", *options[form], "--db", tmp_path / "a.db")
    found = [differences(tmp_path / "a.db", minute) for minute in rows(tmp_path / "a.db")[1:9]]
    assert np.abs(found).max() < 0.05

"""Levels and spectra from audio, against their definition, published values and pbp."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

from hydrowatch.core import spectra
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.names import band_around
from tests.sources.audio.recordings import (
    CHANNEL,
    SENSITIVITY,
    START,
    density_db,
    levels,
    oracle,
    replay,
    sea,
    stored,
    write,
    write_cut,
)  # fmt: skip

MARS = ("--as", "XX.MARS..FDH", "--sensitivity", -168.8, "--full-scale", 3)


def in_band(minutes, *edges_hz):
    found = spectra.unpack([minute.spectrum for minute in minutes])
    return spectra.regroup(found, spectra.band_edges_hz(found.shape[1]), np.array(edges_hz))[:, 0]


@pytest.fixture(scope="module")
def mars(data):
    return soundfile.read(data / "audio/MARS-20150910T000000Z-2kHz.wav")[0]


@pytest.mark.parametrize("cuts_s", [[], [13.37, 97.9, 98.4 + 1, 240.0005, 419.99, 540.5]])
def test_mars_whole_or_cut_gives_the_expected_levels(data, mars, tmp_path, cuts_s):
    write_cut(tmp_path / "a", mars, cuts_s)
    minutes, _ = replay(tmp_path / "a", *MARS)
    assert [(m.quality, m.coverage, m.flags) for m in minutes[:10]] == [("ok", 1, "")] * 10
    expected = pd.read_csv(data / "waveforms/expected_levels.csv").query("channel == 'XX.MARS..FDH'")
    for band, rows in expected.query("band != '1-10'").groupby("band"):
        np.testing.assert_allclose(levels(minutes[:10], band), rows.iloc[:, -1], atol=0.1)


@pytest.mark.parametrize(
    ("file", "options", "full_scale_db", "top_hz"),
    [
        ("MARS-20150910T000000Z-2kHz.wav", MARS, 178.342, 630),
        # pbp's minutes start with the file.
        (
            "soundtrap/67416073.210610033655.flac",
            ("--as", "ST", "--sensitivity", -172.8, "--clock-offset", 55),
            172.8,
            2500,
        ),
    ],
)
def test_decidecades_agree_with_pbp(data, tmp_path, file, options, full_scale_db, top_hz):
    minutes, _ = replay(data / "audio" / file, *options, db=tmp_path / "a.db")
    minutes = [minute for minute in minutes if minute.coverage == 1]
    theirs = xr.load_dataset(data / "audio/pbp" / f"{file.split('/')[-1].rpartition('.')[0]}.nc")
    psd = theirs.psd.values[: len(minutes), 1:]
    assert len(minutes) >= 5
    samples, rate = soundfile.read(data / "audio" / file)
    errors_db = []
    for index in range(13, round(10 * np.log10(top_hz)) + 1):
        _, *edges_hz = band_around(10 ** (index / 10))
        ours = in_band(minutes, *edges_hz)
        pbp = spectra.regroup(psd, spectra.band_edges_hz(psd.shape[1]), np.array(edges_hz))[:, 0]
        assert abs((ours - pbp).mean()) < 0.15, edges_hz
        assert abs(ours - pbp).max() < 0.3 or index < 19, edges_hz
        if index < 19:  # In these narrow bands, pbp's windows of a second blur the edges.
            errors_db.append([ours, pbp] - (oracle(samples, rate, edges_hz) + SENSITIVITY + full_scale_db))
    ours_db, pbp_db = np.sqrt(np.mean(np.square(errors_db), axis=(0, 2)))
    assert ours_db < min(0.15, 0.7 * pbp_db)


@pytest.mark.parametrize(("rate", "subtype"), [(8000, "PCM_32"), (44_100, "FLOAT"), (96_000, "PCM_24")])
def test_the_whole_spectrum_follows_the_definition(tmp_path, rate, subtype):
    samples = sea(60, rate, swell=0)
    swell = 0.5 * np.sin(np.arange(len(samples)) * (2 * np.pi * 0.17 / rate))
    (tmp_path / "a.toml").write_text('[levels]\nbands = ["1-10", "10-100", "100-3000"]')
    write(tmp_path / "a", samples + swell + 0.2, rate, subtype=subtype)
    minutes, _ = replay(tmp_path / "a", "--config", tmp_path / "a.toml")
    for band, within_db in {"1-10": 0.3, "10-100": 0.1, "100-3000": 0.05}.items():
        expected = oracle(samples, rate, [*map(float, band.split("-"))])
        np.testing.assert_allclose(levels(minutes, band), expected, atol=within_db)
    (found,) = spectra.unpack([minutes[0].spectrum])
    hz = spectra.band_centres_hz(len(found))
    assert hz[-1] > 0.4 * rate
    errors_db = found - density_db(hz)
    assert abs(errors_db[10:]).max() < 2.5
    assert abs(errors_db[-200:].mean()) < 0.05
    assert abs(errors_db[434:634].mean()) < 0.15


def test_a_pulse_has_the_same_level_wherever_it_falls(tmp_path):
    rate, offsets_s = 8000, np.linspace(20, 21, 7)
    samples = sea(60 * len(offsets_s), rate, swell=0)
    pulse = 0.9 * np.hanning(160) * np.sin(np.arange(160) * 2 * np.pi * 2000 / rate)
    for minute, offset_s in enumerate(offsets_s):
        samples[round((60 * minute + offset_s) * rate) :][:160] += pulse
    write(tmp_path / "a", samples, rate)
    minutes, _ = replay(tmp_path / "a")
    np.testing.assert_allclose(in_band(minutes, 1800, 2200), oracle(samples, rate, (1800, 2200)), atol=0.05)


def test_a_loud_high_tone_is_not_folded_into_the_low_bands(tmp_path):
    rate = 16_000
    samples = sea(60, rate, swell=0)
    write(tmp_path / "a", samples + 0.9 * np.sin(np.arange(len(samples)) * 2 * np.pi * 1950.3 / rate), rate)
    minutes, _ = replay(tmp_path / "a")
    np.testing.assert_allclose(levels(minutes, "40-70"), oracle(samples, rate, (40, 70)), atol=0.1)
    np.testing.assert_allclose(in_band(minutes, 3000, 4000), oracle(samples, rate, (3000, 4000)), atol=0.1)


def test_low_sound_in_16_fast_bits_is_not_taken_for_a_stuck_recorder(tmp_path):
    samples = sea(60, swell=0)
    write(tmp_path / "a", resample_poly(samples, 24, 1), 48_000, subtype="PCM_16")
    minutes, _ = replay(tmp_path / "a")
    assert (minutes[0].quality, minutes[0].coverage) == ("ok", 1)
    np.testing.assert_allclose(levels(minutes), oracle(samples, 2000, (10, 100)), atol=0.1)


@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.integers(2000, 355_000), max_size=6, unique_by=lambda sample: sample // 2000))
def test_files_cut_anywhere_give_the_minutes_of_the_whole(tmp_path_factory, cuts):
    folder, samples = tmp_path_factory.mktemp("cut"), sea(180)
    write(folder / "whole", samples)
    write_cut(folder / "cut", samples, sorted(cut / 2000 for cut in cuts))
    whole, cut = ([(m.levels, m.spectrum, m.flags) for m in replay(folder / n)[0]] for n in ("whole", "cut"))
    assert cut == whole


@pytest.mark.parametrize("rate", [2000, 16_000])
def test_the_detector_finds_the_blue_whale_calls_at_mars(mars, tmp_path, rate):
    # The calls lie 20 s before and 30 s after the full hour, at which one job ends and the next begins.
    samples, start_s = resample_poly(mars[360 * 2000 :], rate, 2000), 3600 - 160
    for first_s in range(0, 240, 80):
        write(tmp_path / "a", samples[first_s * rate : (first_s + 80) * rate], rate, start_s + first_s)
    (tmp_path / "a.toml").write_text('[detector.sites.bay]\npreset = "blue"\nsensors.M = ["XX.MARS..FDH"]')
    replay(tmp_path / "a", *MARS, "--config", tmp_path / "a.toml")
    calls = [call for block in stored(tmp_path / "a.db", Detections) for call in block.calls]
    assert len(calls) == 2
    for call, middle_s, hz in zip(calls, (499.5, 547.5), (82, 43), strict=True):
        first_s = (call.time_ns - START) / 1e9 - start_s
        assert 360 + first_s + call.duration_s / 2 == pytest.approx(middle_s, abs=2.5)
        assert call.low_hz < hz < call.high_hz
        heard = mars[round((360 + first_s) * 2000) :][: round(call.duration_s * 2000)]
        hz_of = np.fft.rfftfreq(len(heard), 1 / 2000)
        inside = np.fft.rfft(heard)[(hz_of >= call.low_hz) & (hz_of <= call.high_hz)]
        level_db = 10 * np.log10(2 * np.sum(abs(inside) ** 2) / len(heard) ** 2 * 9) + 168.8
        assert call.background_db + call.snr_db == pytest.approx(level_db, abs=1)


def test_the_detector_does_not_search_a_clipped_minute(tmp_path):
    samples = sea(300, 8000)
    samples[130 * 8000 : 131 * 8000] = (samples[130 * 8000 : 131 * 8000] * 1000).clip(-1, 1)
    write(tmp_path / "a", samples, 8000)
    (tmp_path / "a.toml").write_text(f'[detector.sites.bay]\nsensors.M = ["{CHANNEL}"]')
    minutes, _ = replay(tmp_path / "a", "--config", tmp_path / "a.toml")
    assert [minute.quality for minute in minutes] == ["ok", "ok", "clipped", "ok", "ok"]
    (block,) = stored(tmp_path / "a.db", Detections)
    assert 0.75 < block.coverage < 0.8
    assert not block.calls

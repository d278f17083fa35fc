"""The pulses and tones that a minute carries, in sounds whose levels are known by construction."""

import numpy as np
import pytest
from scipy import signal

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.times import LATEST
from hydrowatch.noise.levels.minutes import measure, screen_segments
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.pulses import PULSE
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Segment
from hydrowatch.waveform.tones import TONE
from tests.whales.chain import add, noise, shot

CHANNEL, START = "XX.A..EDH", 1_700_000_040 * 10**9


def minutes_of(pressure, rate, channel=CHANNEL, start_ns=START):
    """Measure samples in µPa."""
    settings = LevelsSettings()
    responses = Responses([], settings, {channel: [Epoch(0, LATEST, quantity="pressure", scale=1)]})
    screened = screen_segments(channel, [Segment(start_ns, rate, pressure)], responses, settings)
    return [minute.result for minute in measure(channel, screened, settings).minutes.values()]


@pytest.mark.parametrize("rate", [500, 4000])
@pytest.mark.parametrize(("sel_db", "period"), [(95, 13), (140, 13), (125, 1.5)])
def test_a_pulse_has_its_time_band_and_exposure(rate, sel_db, period):
    samples, starts = noise(60, rate=rate), np.arange(3, 57, period)
    for number, start in enumerate(starts):
        add(samples, shot(sel_db, number, rate), start, rate)
    (minute,) = minutes_of(samples, rate)
    found = np.frombuffer(minute.pulses, PULSE)
    assert found["start_s"] == pytest.approx(starts, abs=0.7)
    assert np.median(found["low_hz"]) == pytest.approx(18, abs=12)
    assert 130 < np.median(found["high_hz"]) < 230, "the shot is 3 dB down at 140 Hz and 15 dB at 210"
    assert 10 * np.log10(np.mean(10 ** (found["sel_db"] / 10))) == pytest.approx(sel_db, abs=0.7)


@pytest.mark.parametrize(("rate", "hz"), [(250, 50), (250, 12.5), (250, 98.73), (4000, 120.02), (4000, 1000)])
def test_a_tone_has_its_frequency_and_level(rate, hz):
    sine = np.sqrt(2) * 10 ** (80 / 20) * np.sin(2 * np.pi * hz * np.arange(60 * rate) / rate)
    (minute,) = minutes_of(noise(60, rate=rate) + sine, rate)
    (found,) = np.frombuffer(minute.tones, TONE)
    assert found["hz"] == pytest.approx(hz, abs=0.02 if hz < 434 else 2)
    assert found["level_db"] == pytest.approx(80, abs=0.3)
    assert minute.pulses == b""


@pytest.mark.parametrize("level_db", [85, 105, 125])
def test_song_and_chorus_are_neither(level_db):
    time, gain = np.arange(600 * 250) / 250, 10 ** (level_db / 20)
    fin = signal.chirp(time % 13, 27, 1, 16) * np.sin(np.pi * time) ** 2 * (time % 13 < 1)
    blue = np.sin(2 * np.pi * 43 * time) * np.sin(np.pi * (time % 50) / 16) ** 2 * (time % 50 < 16)
    band = signal.butter(4, (26, 27), "bandpass", fs=250, output="sos")
    chorus = signal.sosfilt(band, np.random.default_rng(0).normal(0, 3, len(time)))
    for sound in (fin, blue, chorus):
        minutes = minutes_of(noise(600, rate=250) + gain * sound, 250)
        assert sum(len(minute.pulses) for minute in minutes) <= PULSE.itemsize, "one stray makes no train"
        assert sum(bool(minute.tones) for minute in minutes) <= 1


def test_a_part_of_a_minute_is_not_searched():
    whole, part = minutes_of(noise(100, rate=250), 250)
    assert (whole.pulses, whole.tones, part.pulses, part.tones) == (b"", b"", None, None)

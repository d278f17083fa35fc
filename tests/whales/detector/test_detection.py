"""Calls, noise samples, bearings and airguns in sounds whose levels are known by construction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.whales.chain import RATE, START, add, noise, recording, search, seconds, shot, sweep


@pytest.mark.parametrize("rate", [250, 500, 1000, 8000])
@pytest.mark.parametrize("level_db", [90, 130])
def test_a_call_is_measured_whatever_its_strength_and_the_sample_rate(rate, level_db):
    samples = add(noise(60, rate=rate), sweep(level_db, rate=rate), 30, rate)
    samples += 1e7 + 3e6 * np.sin(2 * np.pi * 0.2 * np.arange(len(samples)) / rate)
    (call,) = search(samples, rate=rate).calls
    assert (seconds(call), call.duration_s) == pytest.approx((30.075, 1.35), abs=0.06)
    assert (call.low_hz, call.high_hz) == pytest.approx((62, 98), abs=2)
    assert (call.rms_db, call.sel_db) == pytest.approx((level_db, level_db + 10 * np.log10(1.5)), abs=0.4)
    assert call.psd_db == pytest.approx(level_db - 10 * np.log10(1.5 / 0.256), abs=1.5)
    assert call.background_db == pytest.approx(60 + 10 * np.log10(36), abs=0.6)


def test_levels_of_weak_calls_and_their_noise_are_unbiased():
    samples, times = noise(600), np.arange(20, 580, 7) + np.random.default_rng(0).uniform(0, 1.5, 80)
    for time in times:
        add(samples, sweep(85.5), time)
    found = search(samples)
    assert len(found.calls) >= 76
    assert not found.pulses
    assert np.mean([call.rms_db for call in found.calls]) == pytest.approx(85.5, abs=0.2)
    noises = [
        call.noise_db - 10 * np.log10(call.high_hz - call.low_hz) for call in found.calls if call.noise_db
    ]
    assert len(noises) > 65
    assert np.mean(noises) == pytest.approx(60, abs=0.25)


def test_threshold_and_band_are_settings():
    samples = add(add(noise(), sweep(81), 100), sweep(100, 175, 195), 200)
    assert not search(samples).calls
    assert [
        round(seconds(call)) for call in search(samples, threshold_db=5).calls if call.duration_s > 1
    ] == [100]
    assert [round(seconds(call)) for call in search(samples, high_hz=200).calls] == [200]


def test_noise_tones_and_steps_of_noise_are_no_calls():
    samples = noise(1800, seed=3)
    samples[700 * RATE :] *= 10**0.5
    samples += 1e5 * np.sin(2 * np.pi * 50 * np.arange(len(samples)) / RATE)
    for preset in ("bowhead", "fin", "blue"):
        assert search(samples, preset)[:2] == ([], [])


def test_the_noise_sample_is_taken_three_seconds_before_and_rejected_if_its_halves_differ():
    def noise_db(first_half_db, second_half_db):
        samples = noise(seed=5)
        for start, change_db in ((97, first_half_db), (97.75, second_half_db)):
            samples[int(start * RATE) : int((start + 0.75) * RATE)] *= 10 ** (change_db / 20)
        (call,) = search(add(samples, sweep(100), 100)).calls
        return call.noise_db

    assert noise_db(-6, -6) == pytest.approx(noise_db(0, 0) - 6, abs=0.3)
    assert noise_db(0, -6) is None
    assert noise_db(-6, 0) is None


def test_a_long_call_has_its_noise_sample_clear_of_itself():
    (call,) = search(add(noise(seed=1), sweep(100, 40, 48, 18), 150), "blue").calls
    assert call.noise_db == pytest.approx(60 + 10 * np.log10(call.high_hz - call.low_hz), abs=1)


def test_harmonics_are_one_call():
    samples = add(add(noise(), sweep(105, 44, 42, 15), 150), sweep(95, 88, 84, 15), 150)
    (call,) = search(samples, "blue").calls
    assert call.high_hz < 46


def test_a_gap_or_zeros_are_no_call_and_lower_the_coverage():
    samples = add(noise() + 1e6, sweep(95), 200)
    samples[100 * RATE : 130 * RATE] = 0
    found = search(samples)
    assert [round(seconds(call)) for call in found.calls] == [200]
    assert found.coverage == pytest.approx(0.9, abs=0.005)


@given(st.floats(0, 360), st.floats(0, 360), st.sampled_from([90, -90, 70]), st.integers(-900_000, 900_000))
def test_bearings_hold_for_any_orientation_and_sample_phase(bearing, azimuth, between, lag_ns):
    time = np.arange(40 * RATE) / RATE

    def wave(lag):
        at = time + lag - 20
        return 1e5 * np.sin(2 * np.pi * (110 * at + 15 * at**2)) * ((at > 0) & (at < 1.5))

    velocity = [
        recording(
            noise(40, seed=seed) - np.cos(np.radians(bearing - axis)) * wave(lag / 1e9),
            RATE,
            axis,
            START + lag,
        )
        for seed, axis, lag in ((1, azimuth, 0), (2, azimuth + between, lag_ns))
    ]
    (call,) = search(noise(40) + wave(0), velocity=velocity).calls
    assert abs((call.bearing_deg - bearing + 180) % 360 - 180) < min(2, 4 * call.bearing_error_deg)
    assert not call.partial


def survey(sel_db, period, seed=0):
    times = 10 + np.cumsum(np.random.default_rng(seed).normal(period, 0.02 * period, int(270 / period)))
    samples = noise(seed=seed)
    for number, time in enumerate(times):
        add(samples, shot(sel_db, number), time)
    return samples, times


def total_db(pulses):
    return 10 * np.log10(sum(10 ** (pulse.sel_db / 10) for pulse in pulses))


@pytest.mark.parametrize("preset", ["bowhead", "fin", "blue"])
@pytest.mark.parametrize(("sel_db", "period"), [(92, 10), (110, 7), (110, 24), (150, 15)])
def test_airguns_are_counted_as_exposure_and_never_as_calls(preset, sel_db, period):
    samples, times = survey(sel_db, period)
    found = search(samples, preset)
    assert not found.calls
    assert len(found.pulses) == len(times)
    assert total_db(found.pulses) == pytest.approx(sel_db + 10 * np.log10(len(times)), abs=0.4)


@pytest.mark.parametrize("sel_db", range(76, 92, 2))
def test_airguns_at_the_edge_of_hearing_are_no_calls(sel_db):
    assert not search(survey(sel_db, 12, seed=sel_db)[0]).calls


def test_calls_on_top_of_shots_keep_their_level_and_add_no_exposure():
    samples, times = survey(100, 10)
    for time, level_db in ((times[5] - 0.6, 95), (times[15] - 0.6, 125), (times[20] + 4, 95)):
        add(samples, sweep(level_db, seconds=2), time)
    found = search(samples)
    assert [call.rms_db for call in found.calls] == pytest.approx([95, 125, 95], abs=0.7)
    assert [call.partial for call in found.calls] == [True, True, False]
    assert total_db(found.pulses) == pytest.approx(100 + 10 * np.log10(len(times)), abs=0.3)


def test_fin_whale_song_is_regular_but_no_survey():
    samples = noise()
    for time in range(20, 280, 13):
        add(samples, sweep(115, 25, 17, 1) * np.hanning(RATE), time)
    found = search(samples, "fin")
    assert (len(found.calls), found.pulses) == (20, [])


def test_pulses_of_random_times_and_levels_are_no_survey():
    for seed in range(5):
        samples = noise(seed=seed)
        for number, (time, db) in enumerate(
            np.random.default_rng(seed).uniform((5, 80), (295, 110), (40, 2))
        ):
            add(samples, shot(db, number), time)
        assert not search(samples).pulses


@pytest.mark.parametrize("preset", ["bowhead", "fin"])
def test_pile_driving_is_exposure_and_leaves_no_impossible_noise(preset):
    samples, times = noise(), np.arange(1, 298, 1.5)
    for number, time in enumerate(times):
        add(samples, shot(125, number), time)
    found = search(samples, preset)
    assert len(found.pulses) == pytest.approx(len(times), abs=2)
    assert total_db(found.pulses) == pytest.approx(125 + 10 * np.log10(len(times)), abs=0.4)
    assert not found.calls
    assert all(db < 80 if found.coverage else db is None for db in found.noise_levels_db.values())


def test_shots_that_shallow_water_draws_out_are_exposure_but_a_whales_sweeps_are_not():
    for jitter, count in ((0.02, 22), (0.25, 0)):
        samples = noise()
        for time in np.cumsum(np.random.default_rng(0).normal(12, 12 * jitter, 22)):
            add(samples, sweep(105, 140, 30, 1.2) * np.hanning(600), time)
        assert len(search(samples).pulses) == count

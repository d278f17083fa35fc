"""Faults in the stream: the level of what is left must stay right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrowatch.core import times
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from tests.noise.levels.ocean import (
    CHANNEL,
    START,
    column,
    content,
    levels_bench,
    minutes_of,
    noise,
    oracle,
    packets,
    records_of,
    run,
)

COUNTS = noise(5)
RECORDS = records_of(COUNTS)


def assert_unbiased(minutes, counts=COUNTS, keep=None):
    for band, levels in oracle(counts, keep=keep).items():
        np.testing.assert_allclose(
            column(minutes, band), levels, atol=0.35 if band == "1-10" else 0.1, err_msg=band
        )


@given(seed=st.integers(0, 9999), batch=st.sampled_from([1, 7, 1000]), shuffle=st.booleans())
@settings(max_examples=12)
def test_order_repeats_batches_and_restarts_change_nothing(seed, batch, shuffle):
    rng = np.random.default_rng(seed)
    whole = records_of(COUNTS[:20_000]) + records_of(COUNTS[23_000:], 23_000)
    mixed = whole + whole[::3] + records_of(COUNTS[30_100:50_000], 30_100, length=4096, version=3)
    mixed = [mixed[i] for i in rng.permutation(len(mixed))] if shuffle else mixed
    bench = levels_bench()
    for i in range(0, len(mixed), batch):
        bench.feed(packets(mixed[i : i + batch]))
        if rng.random() < 0.05:
            bench.wait(100)
            bench.restart()
    bench.finish()
    assert content(minutes_of(bench)) == content(minutes_of(run(whole)))
    assert [minute.coverage for minute in minutes_of(bench)] == [1, 0.8, 1, 1, 1]


@pytest.mark.parametrize("fill", ["gap", 0, 12_345_678, "hold"])
@pytest.mark.parametrize(("start", "length"), [(20_000, 2500), (14_998, 700), (33_333, 12)])
def test_missing_and_filled_stretches_are_left_out(fill, start, length):
    counts, keep = COUNTS.copy(), np.ones(len(COUNTS), bool)
    keep[start : start + length] = False
    if fill == "gap":
        records = records_of(counts[:start]) + records_of(counts[start + length :], start + length)
    else:
        counts[~keep] = counts[start - 1] if fill == "hold" else fill
        records = records_of(counts)
    minutes = minutes_of(run(records))
    assert {minute.quality for minute in minutes} == {"ok"}
    np.testing.assert_allclose([m.coverage for m in minutes], keep.reshape(5, -1).mean(axis=1), atol=0.001)
    assert_unbiased(minutes, keep=keep)


def test_single_zeros_in_place_of_samples_are_left_out():
    counts = COUNTS + 1e6
    counts[[5000, 20_000, 20_001, 35_000, 35_010]] = 0
    assert_unbiased(minutes_of(run(records_of(counts))))


@pytest.mark.parametrize("flat", [False, True])
def test_many_gaps_leave_even_the_lowest_band_unbiased(flat):
    """The flat sensor gets 70 dB of microseism, and takes nothing off it."""
    counts, gain = noise(30, seed=3), station.gain
    if flat:
        spectrum = np.fft.rfft(ocean_noise(1800, 80, np.random.default_rng(3), microseism_db=70))
        spectrum[1:] *= station.SENSITIVITY * 1e-6 / gain(np.arange(1, len(spectrum)) / 1800)
        counts, gain = np.rint(np.fft.irfft(spectrum)), lambda hz: station.SENSITIVITY * 1e-6
    records = [record for i, record in enumerate(records_of(counts)) if i % 8]
    minutes = minutes_of(run(records, station.channel_epoch(CHANNEL, flat=flat)))
    for band, levels in oracle(counts, gain).items():
        assert abs((column(minutes, band) - levels).mean()) < 0.15, band


def test_a_flipped_bit_costs_one_record_until_a_good_copy_comes():
    damaged = bytearray(RECORDS[80])
    damaged[201] ^= 0x10
    bench = run([*RECORDS[:80], bytes(damaged), *RECORDS[81:]])
    (hit,) = [minute for minute in minutes_of(bench) if minute.flags]
    assert "damaged" in hit.flags
    assert 0.96 < hit.coverage < 0.99
    assert_unbiased(minutes_of(bench))
    assert bench.latest(StreamHealth)[0].counts["damaged"] == 1
    assert CHANNEL in bench.latest(DeadLetter)[0].origin
    bench.restart()
    bench.feed(packets([RECORDS[80]]))
    assert content(minutes_of(bench)) == content(minutes_of(run(RECORDS)))


def test_unusable_minutes_keep_their_reason():
    counts = COUNTS.copy()
    counts[:15_000] = 7
    counts[15_000:30_000] = np.minimum(counts[15_000:30_000], np.percentile(counts[15_000:30_000], 95))
    records = [bytearray(record) for record in records_of(counts[:30_000])]
    for minute, offset, bit in ((2, 36, 0x01), (3, 38, 0x80)):
        flagged = [bytearray(r) for r in records_of(counts[15_000 * minute :][:15_000], 15_000 * minute)]
        flagged[5][offset] |= bit
        records += flagged
    minutes = minutes_of(run(records + records_of(counts[60_000:65_000], 60_000)))
    assert [minute.quality for minute in minutes] == ["dead", "clipped", "calibration", "ok", "low-coverage"]
    assert minutes[3].flags == "timing"


def test_one_long_excursion_at_the_rail_is_clipping():
    swell = 3e5 * np.exp(-(((np.arange(15_000) - 7000) / 500) ** 2))
    (minute,) = minutes_of(run(records_of(np.minimum(COUNTS[:15_000] + swell, 200_000))))
    assert minute.quality == "clipped"


@pytest.mark.parametrize("together", [True, False])
def test_real_samples_replace_a_zero_fill(together):
    filled = COUNTS.copy()
    filled[18_000:40_000] = 0
    first, later = records_of(filled), records_of(COUNTS[17_500:40_500], 17_500)
    bench = run(first + later if together else first)
    bench.restart()
    bench.feed(packets([] if together else later))
    bench.finish()
    assert content(minutes_of(bench)) == content(minutes_of(run(RECORDS)))


def test_time_stamps_cut_to_10_ms_make_no_gaps():
    parts = [(at * 4 // 10 * 10**7, COUNTS[at : at + 206]) for at in range(0, len(COUNTS), 206)]
    records = [r for ns, part in parts for r in station.miniseed(CHANNEL, START + ns, 250, part, 1024)]
    minutes = minutes_of(run(records))
    assert {minute.coverage for minute in minutes} == {1}
    assert_unbiased(minutes)


def test_a_damaged_record_length_swallows_no_other_record():
    damaged = bytearray(RECORDS[10])
    damaged[54] ^= 4
    assert content(minutes_of(run([*RECORDS[:10], damaged, *RECORDS[11:]]))) == content(
        minutes_of(run(RECORDS))
    )


def test_a_quiet_sensor_with_few_bits_is_not_taken_for_dead():
    counts = np.random.default_rng(4).normal(0, 1.5, 150_000)
    assert {(m.quality, m.coverage) for m in minutes_of(run(records_of(counts)))} == {("ok", 1)}


@pytest.mark.parametrize("year", ["1970", "2099"])
def test_stray_records_are_set_aside(year):
    stray = station.miniseed(CHANNEL, times.parse(f"{year}-01-01T00:00:10"), 250, COUNTS[:200])
    bench = levels_bench()
    for packet in packets([*RECORDS[:30], *stray, *RECORDS[30:]]):
        bench.feed([packet])
    bench.finish()
    assert content([m for m in bench.results if m.topic == "levels.minute"]) == content(
        minutes_of(run(RECORDS))
    )
    assert bench.latest(StreamHealth)[0].counts == {"records": len(RECORDS), "stray": 1, "minutes": 5}
    assert year in bench.latest(DeadLetter)[0].reason


@pytest.mark.parametrize(("true_rate", "stated_rate"), [(250.0125, 250), (249.999390244, 249.999390244)])
def test_a_clock_that_drifts_makes_no_gaps(true_rate, stated_rate):
    records = [
        record
        for at in range(0, len(COUNTS), 200)
        for record in station.miniseed(
            CHANNEL, START + round(at * 1e5 / true_rate / 10) * 10**5, stated_rate, COUNTS[at : at + 200]
        )
    ]
    bench = run(records)
    assert {minute.coverage for minute in minutes_of(bench)} == {1}
    assert not {"gaps", "overlaps"} & set(bench.latest(StreamHealth)[0].counts)
    assert_unbiased(minutes_of(bench))


def test_a_leap_second_makes_no_step():
    """After midnight the clock is a second behind the samples."""
    minutes = minutes_of(run(records_of(COUNTS[:45_400]) + records_of(COUNTS[45_400:], 45_150)))
    # The later run starts 0.6 s after midnight, and the last minute lacks its last second.
    assert [minute.coverage for minute in minutes] == [1, 1, 1, 0.99, 0.983]
    assert_unbiased(minutes)


def test_two_dashes_are_an_empty_location_code():
    records = [record[:13] + b"--" + record[15:] for record in RECORDS]
    assert content(minutes_of(run(records, station.channel_epoch("XX.SIM.--.EDH")))) == content(
        minutes_of(run(RECORDS))
    )


@given(seed=st.integers(0, 2**32), version=st.integers(2, 3))
@settings(max_examples=150)
def test_mutated_packets_never_crash_and_spare_the_other_minutes(seed, version):
    rng = np.random.default_rng(seed)
    records = records_of(COUNTS[:30_000], version=version)
    victim = bytearray(records[10])
    for _ in range(rng.integers(1, 6)):
        victim[rng.integers(64 if rng.random() < 0.8 else len(victim))] ^= 1 << rng.integers(8)
    bench = levels_bench()
    bench.feed(packets([*records[:10], bytes(victim[: rng.integers(1, 4000)]), *records[11:]]))
    bench.finish()
    assert not [letter.reason for letter in bench.latest(DeadLetter) if "internal" in letter.reason]
    (second,) = [minute for minute in minutes_of(bench) if minute.time_ns == START + times.MINUTE]
    assert second.quality == "ok"
    assert second.levels["10-100"] == pytest.approx(80, abs=0.3)

"""Simulated 64 kHz traces of 4 ms, as OOI's, whose time stamps jitter."""

import numpy as np
import pytest

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.times import SECOND, parse
from hydrowatch.noise.levels.minutes import measure_records
from hydrowatch.simulate import station
from hydrowatch.waveform.copies import find_runs, join
from hydrowatch.waveform.records import scan, with_samples
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Segment, Series

RATE, START, CHANNEL = 64_000, parse("2020-01-01"), "OO.A..YDH"
SOUND = 1e5 * np.sin(np.arange(RATE) / 100) + np.random.default_rng(0).normal(0, 100, RATE)


def traces(samples, jitter_s, size=256, start_ns=START):
    firsts = np.arange(0, len(samples), size)
    errors_s = np.random.default_rng(1).uniform(-jitter_s, jitter_s, len(firsts))
    starts_ns = start_ns + np.rint((firsts / RATE + errors_s) * 1e6).astype(int) * 1000
    return [Segment(int(at), RATE, samples[i : i + size]) for at, i in zip(starts_ns, firsts, strict=True)]


def test_a_minute_of_them_has_its_level():
    counts = np.random.default_rng(2).normal(
        0, (1e8 * RATE / 2) ** 0.5 * station.SENSITIVITY * 1e-6, 61 * RATE
    )
    pieces = traces(counts, 0.001, start_ns=START - SECOND // 2)
    data = b"".join(r for p in pieces for r in station.miniseed(CHANNEL, p.start_ns, RATE, p.samples, 1024))
    responses = Responses(
        [station.inventory([station.channel_epoch(CHANNEL, RATE, flat=True)])], LevelsSettings()
    )
    runs = find_runs(table := with_samples(scan(data)))
    found, _ = measure_records(CHANNEL, data, table, np.array([START]), responses, LevelsSettings())
    minute = found.minutes[START].result
    assert (minute.quality, minute.coverage, len(runs)) == ("sensitivity-only", 1, 1)
    assert minute.levels["10-100"] == pytest.approx(80, abs=0.25)


def test_each_sample_counts_once_though_every_trace_is_there_twice():
    (whole,) = join(Series.of(2 * traces(SOUND, 0.001))).segments()
    np.testing.assert_array_equal(whole.samples, SOUND)


def test_a_lost_trace_that_would_click_is_a_gap():
    pieces = traces(SOUND, 0.001)
    del pieces[100]
    assert [len(part.samples) for part in join(Series.of(pieces)).segments()] == [25_600, RATE - 25_856]


@pytest.mark.parametrize("later_ns", [0, 1_500_000])
def test_two_copies_that_differ_are_not_woven_into_one(later_ns):
    quiet, loud = np.random.default_rng(3).normal(0, [[1], [3]], (2, RATE))
    (whole,) = join(Series.of(traces(quiet, 0) + traces(loud, 0, start_ns=START + later_ns))).segments()
    np.testing.assert_array_equal(whole.samples, quiet)

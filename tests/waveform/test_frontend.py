"""The levels and the detector take the same view of every kind of bad waveform."""

import io
import pickle

import numpy as np
import obspy
import pytest

from hydrowatch.core import config, times
from hydrowatch.core.messages.corrections import Removal, SensorRemoval
from hydrowatch.core.messages.detections import Detections, SensorPacket
from hydrowatch.core.messages.levels import USABLE
from hydrowatch.core.messages.stream import Packet, StreamHealth
from hydrowatch.core.service import Context
from hydrowatch.noise.levels.job import measure_stretch
from hydrowatch.simulate import station
from hydrowatch.waveform.responses import Responses
from tests.noise.levels.ocean import CHANNEL, column, content, minutes_of
from tests.support import NOW, Bench
from tests.whales import chain

RATE, BLOCK_NS = 500, chain.START
GAIN = station.SENSITIVITY * 1e-6
CALL_DB = 125


def sea(level_db=80, seed=0, rate=RATE):
    """Nine minutes in counts, around one block. A call lies 30 s into the block's third minute."""
    sound = chain.add(chain.noise(540, level_db, seed, rate), chain.sweep(CALL_DB, rate=rate), 270, rate)
    return np.rint(sound * GAIN + 5000)


SEA, LOUD = sea(), sea(100, seed=1)


def written(counts, at_s=0.0, quality="D", length=512, dtype=np.int32, rate=RATE):
    start = obspy.UTCDateTime(ns=BLOCK_NS) - 120 + at_s
    codes = dict(zip(("network", "station", "location", "channel"), CHANNEL.split("."), strict=True))
    header = codes | {"sampling_rate": rate, "starttime": start, "mseed": {"dataquality": quality}}
    obspy.Trace(counts.astype(dtype), header).write(out := io.BytesIO(), "MSEED", reclen=length)
    return out.getvalue()


def filled(how, dtype=np.int32, then=lambda x: x):
    """The 24 s around the call are lost and filled."""
    counts, lost = SEA.copy(), slice(258 * RATE, 282 * RATE)
    counts[lost] = np.linspace(-30_000.0, 9000.3, 24 * RATE) if how == "line" else how
    counts = then(counts.astype(dtype))
    return written(counts, dtype=np.float32 if dtype is np.float32 else counts.dtype)


def detrended(counts):
    return counts - np.linspace(4000.1, 6100.7, len(counts))


def calibrating():
    data = bytearray(written(SEA, dtype=np.float32))
    data[512 * (len(data) // 1024) + 36] |= 1
    return bytes(data)


def response(unit="count", **options):
    name, channel = station.channel_epoch(CHANNEL, RATE, flat=True, **options)
    channel.response.instrument_sensitivity.output_units = unit
    return name, channel


def benches(epoch=None, live=False):
    settings = config.load(detector_sites={"s": {"sensors": {"A": [CHANNEL]}}})
    responses = Responses([station.inventory([epoch or response()])], settings.levels)
    context = Context(settings, live=live, responses=responses)
    return Bench("levels", context), Bench("detector", context)


def give(both, *batches, replayed=False):
    levels, detector = both
    for data in batches:
        levels.feed([Packet(channel=CHANNEL, data=data, replayed=replayed)])
        detector.feed([SensorPacket(sensor="s/A", data=data, replayed=replayed)])
    levels.finish()
    detector.finish()
    minutes = [m for m in minutes_of(levels) if 0 <= m.time_ns - BLOCK_NS < 5 * times.MINUTE]
    return minutes, [block for block in detector.latest(Detections) if block.start_ns == BLOCK_NS]


FINE = "sensitivity-only"
WAVEFORMS = {  # the records, their response, and the quality, flags and coverage of the call's minute
    "clean": (lambda: written(SEA), None, FINE, "", 1),
    "repeated": (lambda: written(SEA) + written(SEA[9000:], 18, length=4096), None, FINE, "", 1),
    "gap": (lambda: written(SEA[: 258 * RATE]) + written(SEA[282 * RATE :], 282), None, FINE, "gap", 0.6),
    "zeros": (lambda: filled(0), None, FINE, "flat", 0.6),
    "not a number": (lambda: filled(np.nan, np.float64), None, FINE, "flat", 0.6),
    "line in counts": (lambda: filled("line"), None, FINE, "flat", 0.6),
    "line in float32": (lambda: filled("line", np.float32), None, FINE, "flat", 0.6),
    "line, detrended": (lambda: filled("line", then=detrended), None, FINE, "flat", 0.6),
    "zeros, detrended": (lambda: filled(0, np.float32, detrended), None, FINE, "flat", 0.6),
    "clipped": (lambda: written(SEA.clip(3500, 6500)), None, "clipped", "clipped", 1),
    "calibration": (calibrating, None, "calibration", "calibration", 1),
    "dead": (lambda: written(SEA * 0 + 7), None, "dead", "flat", 0),
    "in pascals": (lambda: written(SEA / 1800, dtype=np.float32), None, "impossible", "impossible", 1),
    "per µPa": (lambda: written(SEA), response(sensitivity=GAIN), "impossible", "impossible", 1),
    "ends in volts": (lambda: written(SEA), response("V"), "no-response", "no-response", 0),
    "no epoch": (
        lambda: written(SEA),
        response(end_ns=times.parse("2000-01-01")),
        "no-response",
        "no-response",
        0,
    ),
    "corrected copy": (lambda: written(LOUD) + written(SEA, 0.1, "Q"), None, FINE, "overlap", 1),
    "shifted copy": (lambda: written(SEA) + written(SEA[7:], 0.1), None, FINE, "overlap", 1),
    "later copy": (
        lambda: written(SEA, length=4096) + written(LOUD, 0.1, length=4096),
        None,
        FINE,
        "overlap",
        1,
    ),
    "copy with equal times": (
        lambda: written(LOUD, dtype=np.float32) + written(SEA, dtype=np.float32),
        None,
        FINE,
        "overlap",
        1,
    ),
}


@pytest.mark.parametrize("kind", WAVEFORMS)
def test_the_detector_and_the_levels_agree(kind):
    records, epoch, quality, flags, coverage = WAVEFORMS[kind]
    both = benches(epoch)
    minutes, (block,) = give(both, records())
    assert (minutes[2].quality, minutes[2].flags) == (quality, flags)
    assert minutes[2].coverage == pytest.approx(coverage, abs=0.002)
    usable = [minute for minute in minutes if minute.quality in USABLE]
    assert block.coverage == pytest.approx(sum(minute.coverage for minute in usable) / 5, abs=0.01)
    np.testing.assert_allclose(column(usable, "10-40"), 80, atol=0.5)
    heard = [CALL_DB] if quality in USABLE and coverage == 1 else []
    assert [call.rms_db for call in block.calls] == pytest.approx(heard, abs=0.5)
    problem = both[0].latest(StreamHealth)[0].problem
    assert block.problem == (problem and f"{CHANNEL}: {problem}")
    assert bool(problem) == (quality in ("impossible", "no-response"))


def test_neither_takes_records_from_1970():
    both = benches()
    give(both, written(SEA, 3000 - BLOCK_NS / 1e9))
    assert minutes_of(both[0]) == both[1].latest(Detections) == []


def test_the_detector_searches_above_128_khz():
    rate = 144_000
    counts = chain.add(chain.noise(50, 80, rate=rate), chain.sweep(CALL_DB, rate=rate), 25, rate) * GAIN
    _, (block,) = give(benches(), written(counts, 200, length=4096, rate=rate))
    assert [call.rms_db for call in block.calls] == pytest.approx([CALL_DB], abs=0.5)


def in_parts(data, size=512 * 40):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("why", ["began earlier", "higher quality"])
def test_one_copy_holds_whichever_comes_first(why, backwards, live):
    winner = written(SEA) if why == "began earlier" else written(SEA, 0.1, "Q")
    loser = written(LOUD, 0.1) if why == "began earlier" else written(LOUD)
    first, second = (loser, winner) if backwards else (winner, loser)
    minutes, (block,) = give(benches(live=live), *in_parts(first), *in_parts(second))
    together, (expected,) = give(benches(), winner + loser)
    assert content(minutes) == content(together)
    assert {minute.flags for minute in minutes} == {"overlap"}
    np.testing.assert_allclose(column(minutes, "10-40"), 80, atol=0.5)
    assert block.calls == expected.calls
    assert block.calls[0].snr_db > 20


def test_a_minute_in_which_one_copy_ends_is_not_a_blend():
    for end_s, level_db in ((255, 100), (285, 80)):
        minutes, _ = give(benches(), written(SEA[: end_s * RATE]) + written(LOUD, 0.1))
        np.testing.assert_allclose(column(minutes, "10-40"), [80, 80, level_db, 100, 100], atol=0.5)


@pytest.mark.parametrize("seconds", [540, 330])
def test_a_corrected_copy_holds_once_the_earlier_one_is_removed(seconds):
    both, count = benches(), seconds * RATE
    give(both, written(LOUD[:count]))
    span = {
        "channel": CHANNEL,
        "start_ns": BLOCK_NS - 2 * times.MINUTE,
        "end_ns": BLOCK_NS + 7 * times.MINUTE,
    }
    both[0].feed([Removal(**span)])
    both[1].feed([SensorRemoval(sensor="s/A", **span)])
    minutes, (block,) = give(both, corrected := written(SEA[:count], 0.1))
    clean, (expected,) = give(benches(), corrected)
    assert (content(minutes), block.calls) == (content(clean), expected.calls)


def test_a_replay_corrects_a_live_feed_unless_its_quality_is_lower():
    both = benches(live=True)
    give(both, written(LOUD))
    clean, (expected,) = give(benches(), corrected := written(SEA, 0.1))
    for data in (corrected, written(LOUD, quality="R")):
        minutes, (block,) = give(both, data, replayed=True)
        assert ([m.levels for m in minutes], block.calls) == ([m.levels for m in clean], expected.calls)


def test_the_job_travels_as_a_pickle_and_gives_what_the_service_would():
    data = written(SEA[1000 : 200 * RATE], 2) + written(SEA[210 * RATE :], 210)
    served, taker = benches()[0], benches()[0]
    for part in in_parts(data, 512 * 150):
        packets = [Packet(channel=CHANNEL, data=part)]
        job = measure_stretch, CHANNEL, packets, taker.context.responses, taker.context.settings.levels, NOW
        work, *arguments = pickle.loads(pickle.dumps(job))
        taker.feed([pickle.loads(pickle.dumps(work(*arguments)))])
    served.feed([Packet(channel=CHANNEL, data=data)])
    for bench in (served, taker):
        bench.finish()
    assert content(minutes_of(taker)) == content(minutes_of(served))
    assert taker.latest(StreamHealth)[0].counts == served.latest(StreamHealth)[0].counts

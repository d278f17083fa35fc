"""Records that come after the space for incomplete minutes has run out."""

from hydrowatch.core.messages.stream import Packet, StreamHealth, Unused
from hydrowatch.core.times import MINUTE
from hydrowatch.results.fleet import Channel
from hydrowatch.waveform import records
from tests.noise.levels.ocean import (
    CHANNEL,
    START,
    content,
    levels_bench,
    minutes_of,
    noise,
    packets,
    records_of,
    run,
)

RECORDS = records_of(noise(12))


def first_and_late(missing_s):
    """Hold back the records that start within so many seconds from each minute's fifth."""
    into_s = [(records.scan(record)["start_ns"][0] - START) % MINUTE / 1e9 for record in RECORDS]
    late = [record for record, s in zip(RECORDS, into_s, strict=True) if 5 <= s < 5 + missing_s]
    return [record for record in RECORDS if record not in late], late


def fed(bench, *deliveries):
    for delivery in deliveries:
        bench.feed(packets(delivery))
        bench.wait(61)
        bench.restart()
    return bench


def held_bytes(bench):
    return sum(len(value) for (_, name), value in bench.stored.items() if name.startswith("shelf/"))


def test_a_minute_that_late_data_makes_usable_is_kept_past_the_limit():
    first, late = first_and_late(35)
    bench = fed(levels_bench(live=True, keep_mb=0.001), first)
    assert {minute.quality for minute in minutes_of(bench)} == {"low-coverage"}
    fed(bench, late)
    assert content(minutes_of(bench)) == content(minutes_of(run(RECORDS)))
    assert (bench.latest(StreamHealth)[0].unused, held_bytes(bench)) == (None, 0)


def test_nearly_whole_minutes_take_little_room_and_their_unused_data_is_reported_until_a_replay():
    first, late = first_and_late(2)
    bench = fed(levels_bench(live=True, keep_mb=0.4), first)
    assert 0 < held_bytes(bench) < 101_000 < len(b"".join(first))
    fed(bench, late)
    gappy = [minute.time_ns for minute in minutes_of(bench) if "gap" in minute.flags]
    assert 0 < len(gappy) < 12
    (health,) = bench.latest(StreamHealth)
    assert health.unused == Unused(len(gappy), gappy[0], gappy[-1] + MINUTE)
    assert "hydrowatch replay --again" in Channel(CHANNEL, 0, bench.now, health).unused_advice

    bench.feed([Packet(channel=CHANNEL, data=b"".join(RECORDS), replayed=True)])
    assert content(minutes_of(bench)) == content(minutes_of(run(RECORDS)))
    assert bench.latest(StreamHealth)[0].unused is None


def test_a_repeat_of_whole_minutes_is_not_unused_data():
    bench = fed(levels_bench(live=True, keep_mb=0.001), RECORDS, RECORDS[40:90])
    assert bench.latest(StreamHealth)[0].unused is None


def test_minutes_from_a_clock_that_is_ahead_do_not_count_and_give_way_to_the_true_ones():
    bench = levels_bench(live=True)
    bench.now = START - 60 * MINUTE
    fed(bench, records_of(10 * noise(5, 1)))
    assert {minute.quality for minute in minutes_of(bench)} == {"clock"}
    bench.now = START + 13 * MINUTE
    assert content(minutes_of(fed(bench, RECORDS))) == content(minutes_of(run(RECORDS)))

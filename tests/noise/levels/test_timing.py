"""When minutes and silence alerts are published."""

from hydrowatch.core import times
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.waveform import records
from tests.noise.levels.ocean import CHANNEL, START, levels_bench, minutes_of, noise, packets, records_of

RECORDS = records_of(noise(3))


def test_a_minute_is_published_by_the_packet_that_completes_it():
    bench = levels_bench(live=True)
    for packet in packets(RECORDS):
        end_ns = records.scan(packet.data)["end_ns"][0]
        bench.feed([packet])
        assert len(minutes_of(bench)) == (end_ns - START) // times.MINUTE


def test_an_incomplete_minute_waits_and_is_revised_by_a_late_packet():
    bench = levels_bench(live=True)
    bench.feed(packets(RECORDS[:10] + RECORDS[11:]))
    bench.wait(59)
    assert [minute.time_ns for minute in minutes_of(bench)] == [
        START + times.MINUTE,
        START + 2 * times.MINUTE,
    ]
    bench.wait(1)
    first = minutes_of(bench)[0]
    assert first.coverage < 0.99
    bench.wait(90 * 86_400)
    bench.restart()
    (revised,) = [result for result in bench.feed(packets([RECORDS[10]])) if isinstance(result, MinuteLevels)]
    assert (revised.time_ns, revised.coverage) == (START, 1)
    assert revised.revision > first.revision
    bench.restart()
    assert not [name for _, name in bench.stored if name.startswith("shelf/")]


def test_silence_raises_one_alert_that_survives_a_restart_and_clears():
    bench = levels_bench(live=True)
    bench.feed(packets(RECORDS[:50]))
    bench.wait(899)
    assert bench.latest(Alert) == []
    bench.wait(1)
    bench.restart()
    bench.wait(1000)
    bench.feed(packets(RECORDS[50:]))
    raised, cleared = (result for result in bench.results if isinstance(result, Alert))
    assert (raised.kind, raised.status, cleared.status, cleared.id) == (
        "instrument",
        "raised",
        "cleared",
        raised.id,
    )


def test_a_channel_of_one_record_is_not_missed():
    bench = levels_bench(live=True)
    bench.feed(packets(RECORDS[:1]))
    bench.wait(10_000)
    assert bench.latest(Alert) == []


def test_the_end_of_a_replay_is_no_silence():
    bench = levels_bench(live=True)
    bench.feed([Packet(channel=CHANNEL, data=b"".join(RECORDS), replayed=True)])
    bench.wait(10_000)
    assert len(minutes_of(bench)) == 3
    assert bench.latest(Alert) == []

"""One partition's worker, step by step, at the moments that a drill only hits by luck."""

import time

import pytest
from kafka import KafkaAdminClient

from hydrowatch.core import times
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.runtime import pace
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.kafka.checkpoint_log import FencedError
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.fetcher import Fetcher
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.runtime.kafka.recorder import RecorderPartition
from hydrowatch.runtime.kafka.service_partition import ServicePartition
from hydrowatch.runtime.probe import Probe
from tests.runtime import scenario
from tests.runtime.harness import read_topics

CHANNEL = "XX.ONE..HDH"


@pytest.fixture
def settings(on_bus, tmp_path):
    inventory = scenario.write_inventory(tmp_path, [CHANNEL])
    found = load(
        **on_bus | {"kafka_partitions": 1, "kafka_session_s": 1800},
        inventory=inventory,
        db=str(tmp_path / "a.db"),
        levels_silence_s=0.01,
    )
    deliver(found, [Packet(channel=CHANNEL, data=data) for data in scenario.recording(CHANNEL, 2)])
    return found


@pytest.fixture
def bus(settings):
    with connect(settings.kafka) as connected:
        yield connected


def take_partition(bus, settings):
    """A recorder with an empty database answers it, if it asks."""
    partition = ServicePartition(bus, "levels", 0, Probe("levels"), Context(settings, live=True))
    with Database(settings.db, create=True) as database:
        while partition.obstacle:
            feed(bus, RecorderPartition(bus, 0, Probe("recorder"), database, stall_s=300))
            feed(bus, partition)
    return partition


def feed(bus, partition):
    partition.handle(Fetcher(bus).fetch(partition.to_read, 10))


def published(settings, kind):
    return [wire.decode(kind, record.value) for record in read_topics(settings, [kind.topic])]


def test_a_worker_that_lost_its_partition_raises_no_alert(bus, settings):
    sleeper = take_partition(bus, settings)
    feed(bus, sleeper)
    sleeper.checkpoint()
    ends = bus.ends(sleeper.watched)
    take_partition(bus, settings)
    time.sleep(0.05)
    with pytest.raises(FencedError):
        sleeper.observe(ends, caught_up=True)
    assert published(settings, Alert) == []


def test_an_alert_that_a_crash_kept_back_is_published_by_the_successor(bus, settings, monkeypatch):
    doomed = take_partition(bus, settings)
    feed(bus, doomed)
    time.sleep(0.05)
    send = Publisher.send
    with monkeypatch.context() as patch:
        patch.setattr(Publisher, "send", lambda self, m: 1 / 0 if isinstance(m, Alert) else send(self, m))
        with pytest.raises(ZeroDivisionError):
            doomed.observe(bus.ends(doomed.watched), caught_up=True)
    assert published(settings, Alert) == []
    take_partition(bus, settings)
    assert [(alert.pattern, alert.status) for alert in published(settings, Alert)] == [("silence", "raised")]


def test_a_successor_outranks_a_predecessor_whose_clock_ran_ahead(bus, settings, monkeypatch):
    ahead_ns = time.time_ns() + times.HOUR
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: ahead_ns)
        feed(bus, take_partition(bus, settings))  # and it crashes before its next checkpoint
    successor = take_partition(bus, settings)
    feed(bus, successor)
    successor.checkpoint()
    first, _, again, _ = published(settings, MinuteLevels)
    assert first.time_ns == again.time_ns
    assert again.revision > first.revision > ahead_ns // 1000


def test_more_partitions_are_refused_rather_than_parting_channels_from_their_state(bus, settings):
    take_partition(bus, settings)
    bus.admin.create_partitions({bus.topics.name("dead.letters"): 2})
    time.sleep(0.5)
    with connect(settings.kafka) as widened, pytest.raises(InputError, match="had 1 partitions"):
        take_partition(widened, settings)


@pytest.mark.parametrize("made_with", [1, 7])
def test_a_topic_that_a_feeder_made_first_is_read_in_full(on_bus, made_with):
    kafka = load(**on_bus).kafka
    admin = KafkaAdminClient(bootstrap_servers=kafka.servers)
    admin.create_topics(
        {f"{kafka.prefix}seed.packets": {"num_partitions": made_with}}, wait_for_metadata=True
    )
    admin.close()
    with connect(kafka) as bus:
        by_worker = [bus.topics.partitions("seed.packets", number) for number in range(3)]
    assert all(by_worker)
    assert sorted(place.partition for places in by_worker for place in places) == list(
        range(max(3, made_with))
    )


def test_ticks_rest_during_a_backlog_and_after_a_restart_or_a_freeze(monkeypatch):
    class Clock:
        now = 0
        monotonic = time = staticmethod(lambda: Clock.now)

    def ticks(runner, seconds, caught_up=True):
        return [now for now in seconds if not setattr(Clock, "now", now) and runner.tick_due(caught_up)]

    monkeypatch.setattr(pace, "time", Clock)
    assert ticks(pace.Pace(load(), resumed=False), [0]) == [0]
    runner = pace.Pace(load(), resumed=True)
    assert ticks(runner, range(33)) == [30, 31, 32]
    assert ticks(runner, range(33, 40), caught_up=False) == []
    assert ticks(runner, [40, *range(1000, 1032)]) == [40, 1030, 1031]

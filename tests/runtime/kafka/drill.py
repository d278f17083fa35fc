"""The whole pipeline on Kafka, fed by SeedLink a slice at a time, with faults in between."""

import shutil
import signal
import time
from collections import defaultdict
from contextlib import contextmanager

from hydrowatch.core.messages import wire
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from tests.runtime import scenario
from tests.runtime.harness import Cluster, read_topics, until
from tests.sources.seedlink_server import SeedLinkServer

CHAIN = ("ingest", "levels", "percentiles", "forecaster", "recorder")


def _sliced(items, count):
    return (items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count))


def _imports_and_events(database):
    imported = [week for week in database.read(WeeklyLevels) if not week.daily_minutes]
    return len(imported) + len(database.read(Event))


class Drill:
    def __init__(self, cluster, server, packets, others, expected, slices):
        self.cluster, self.server, self.expected = cluster, server, expected
        self._slices, self._delivered = slices, 0
        self._alerts_before_loss = []
        self._packets, self._others = _sliced(packets, slices), _sliced(others, slices)

    def feed(self, *, bus_is_up=True):
        """The next slice of the recordings and of the other input."""
        self.server.add(packet.data for packet in next(self._packets, []))
        if bus_is_up and (others := next(self._others, [])):
            deliver(self.cluster.settings, others)
            self._delivered += len(others)

    def kill(self, service, after_s):
        """Once it is at work. The replacement has nothing of its predecessor's on disk."""
        self._at_work(service)
        self.feed()
        time.sleep(after_s)
        self.cluster[service].kill()
        return self.cluster.start(service)

    def join_and_leave(self, service):
        first = self._at_work(service)
        taken = first.said().count("took partition")
        second = self.cluster.start(service).wait_for("took partition")
        self.feed()
        time.sleep(1)
        second.stop()
        self.cluster.processes[service].append(first)
        first.wait_for("took partition", taken + 1)

    def freeze(self, service):
        """It sleeps through its replacement's work with input in hand, and then wakes."""
        sleeper = self._at_work(service)
        self.feed()
        time.sleep(0.1)
        sleeper.popen.send_signal(signal.SIGSTOP)
        width = self.cluster.settings.kafka.partitions
        successor = self.cluster.start(service).wait_for("took partition", width)
        self.feed()
        time.sleep(2)
        taken = sleeper.said().count("took partition")
        sleeper.popen.send_signal(signal.SIGCONT)
        self.feed()
        sleeper.wait_for("took partition", taken + 1)
        successor.stop()
        self.cluster.processes[service].append(sleeper)

    def stop_database(self, postgres):
        recorder = self._at_work("recorder")
        complaints = recorder.said().count("Trying again")
        postgres.stop()
        try:
            self.feed()
            recorder.wait_for("Trying again", complaints + 1)
        finally:
            postgres.start()

    def restart_broker(self, broker, down_s=0):
        self.feed()
        broker.kill()
        try:
            self.feed(bus_is_up=False)
            time.sleep(down_s)
        finally:
            broker.start()

    def empty_broker(self, broker, earlier=None):
        """The broker comes back without its data, or with an earlier copy, while packets are on their way.

        Imports, and channels that have no minute yet, are known only to the bus, so those are waited for.
        """
        settings = self.cluster.settings
        channels = {minute.channel for minute in self.expected["minutes"]}
        while channels - {row.channel for row in scenario.rows(settings.db, [MinuteLevels])["minutes"]}:
            self.feed()
            time.sleep(2)
        with Database(settings.db) as database:
            until(lambda: _imports_and_events(database) >= self._delivered)
        self.feed(bus_is_up=False)
        broker.kill()
        shutil.rmtree(broker.folder / "data")
        if earlier:
            earlier.rename(broker.folder / "data")
        self.feed(bus_is_up=False)
        restored = self.cluster["percentiles"].said().count("is restored")
        broker.start()
        self._alerts_before_loss += scenario.rows(settings.db, [Alert])["alerts"]  # They are not sent again.
        self.cluster["percentiles"].wait_for("is restored", restored + 1)

    def roll_broker_back(self, broker):
        broker.kill()
        earlier = shutil.copytree(broker.folder / "data", broker.folder / "earlier")
        broker.start()
        db = self.cluster.settings.db
        count = len(scenario.rows(db, [MinuteLevels])["minutes"])
        self.feed()
        self.feed()
        until(lambda: len(scenario.rows(db, [MinuteLevels])["minutes"]) > count + 10, every_s=1)
        self.empty_broker(broker, earlier)

    def _at_work(self, service):
        return self.cluster[service].wait_for("connected" if service == "ingest" else "took partition")

    def check(self, timeout_s=120):
        """Feed what is left. The stored rows must become the clean run's, and stay so."""
        for _ in range(self._slices):
            self.feed()
        settings = self.cluster.settings
        scenario.await_rows(settings.db, self.expected, timeout_s)
        time.sleep(2)
        scenario.await_rows(settings.db, self.expected, timeout_s)
        with Database(settings.db) as database:
            assert database.read(DeadLetter) == []
        ids = defaultdict(set)
        on_bus = [wire.decode(Alert, record.value) for record in read_topics(settings, [Alert.topic])]
        for alert in self._alerts_before_loss + on_bus:
            ids[alert.channel, alert.band, alert.pattern, alert.direction, alert.onset_ns].add(alert.id)
        assert all(len(found) == 1 for found in ids.values())
        assert {alert.id for alert in self.expected["alerts"]} <= set().union(*ids.values())


@contextmanager
def drill(folder, packets, others, slices, services=CHAIN, **settings):
    with (
        SeedLinkServer(4) as server,
        Cluster(folder, ingest_seedlink=server.address, levels_wait_s=3, **settings) as cluster,
    ):
        for service in services:
            cluster.start(service)
        expected = scenario.clean_run(cluster.settings, others + packets, folder)
        assert all(expected[table] for table in ("minutes", "weekly", "forecasts", "alerts", "incidents"))
        for service in services:
            cluster[service].wait_for(": ready")
        until(lambda: server.sessions)
        running = Drill(cluster, server, packets, others, expected, slices)
        running.feed()
        # The recordings are old, so a station must have been seen once to be asked for by time.
        until(lambda: len(read_topics(cluster.settings, ["seed.packets"])) >= len(packets) // slices)
        yield running

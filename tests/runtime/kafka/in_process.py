"""Every service on a real broker, driven by the test's own thread, which is far cheaper than processes."""

import time
from contextlib import contextmanager
from functools import partial

from hydrowatch.core.service import Context
from hydrowatch.results.store import restoring
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.fetcher import Fetcher
from hydrowatch.runtime.kafka.recorder import RecorderPartition, bind
from hydrowatch.runtime.kafka.service_partition import ServicePartition
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.registry import SERVICES
from tests.runtime.harness import until


class Services:
    """The topics must have one partition."""

    def __init__(self, bus, context, names):
        self.bus, self._fetcher = bus, Fetcher(bus)
        self.partitions = {name: ServicePartition(bus, name, 0, Probe(name), context) for name in names}

    def add_recorder(self, database):
        bind(database, self.bus.settings.prefix)
        self.partitions["recorder"] = RecorderPartition(self.bus, 0, Probe("recorder"), database, stall_s=300)

    def settle(self, quiet_s=0.0, finishing=False):
        """Work until all input has been read, and none has come for so long.

        With ``finishing``, the services then publish what a pause in their input would bring out.
        """
        for name in SERVICES if finishing else ():
            self.settle()
            self.partitions[name]._emit(0, self.partitions[name]._host.finish(time.time_ns()))
            self.partitions[name].checkpoint()
        worked_at = time.monotonic()
        while True:
            if sum(map(self._turn, self.partitions.values())):
                worked_at = time.monotonic()
            elif time.monotonic() >= worked_at + quiet_s:
                return
            else:
                time.sleep(0.3)

    def _turn(self, partition):
        ends = self.bus.ends(partition.watched)
        if unread := {place: at for place, at in partition.to_read.items() if at != ends[place]}:
            partition.handle(self._fetcher.fetch(unread, 10))
        else:
            partition.observe(ends, caught_up=True)
        partition.checkpoint()
        return bool(unread)


@contextmanager
def services(settings, names=SERVICES, *, recorder=True):
    with connect(settings.kafka) as bus, Database(settings.db, create=True) as database:
        # A service cannot wait for a recorder on its own thread, so old minutes are read directly.
        context = Context(settings, live=True, stored=partial(restoring.read, database))
        started = Services(bus, context, names)
        if recorder:
            started.add_recorder(database)
        yield started
        for partition in started.partitions.values():
            partition.close()


def lose_topics(settings):
    def names():
        return [name for name in bus.admin.list_topics() if name.startswith(settings.kafka.prefix)]

    with connect(settings.kafka) as bus:
        bus.admin.delete_topics(names())
        until(lambda: not names())

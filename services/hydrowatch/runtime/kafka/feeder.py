"""One live source on the bus. Its position is saved only for what the bus has acknowledged."""

import logging
import time
from contextlib import closing
from hashlib import sha256
from itertools import pairwise
from typing import Any

from kafka import TopicPartition

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.state import Changes
from hydrowatch.core.times import DAY, HOUR, MINUTE
from hydrowatch.runtime.host import OWN_KEY
from hydrowatch.runtime.intake import Intake
from hydrowatch.runtime.kafka import restore
from hydrowatch.runtime.kafka.checkpoint_log import RECLAIM_S, CheckpointLog, FencedError
from hydrowatch.runtime.kafka.client import Bus, connect
from hydrowatch.runtime.kafka.fetcher import Fetcher
from hydrowatch.runtime.kafka.membership import Membership
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.runtime.kafka.topics import SOURCE
from hydrowatch.runtime.supervisor import LoopStatus
from hydrowatch.sources.contract import Source
from hydrowatch.sources.seedlink import REFETCH, SeedLinkSource

log = logging.getLogger(__name__)

_CHECKPOINT_S = 1
_UNRESTORED = (OWN_KEY, "unrestored")


class Feeder:
    """Publishes one source. If several processes have the same source, all but one stand by."""

    def __init__(self, settings: Settings, source: Source) -> None:
        self._settings, self._source = settings, source
        self._name = SOURCE + sha256(source.name.encode()).hexdigest()[:12]
        self._intake: Intake | None = None
        self._saved: dict[str, bytes | None] = {}
        """The positions that the intake began from or has moved to, and that the bus has acknowledged."""

    def run(self, status: LoopStatus) -> None:
        with connect(self._settings.kafka) as bus:
            topic = bus.topics.state(self._name, partitions=1)
            group = Membership(bus, self._name, topic)
            while not status.stop.wait(0.1):
                status.probe.beat()
                if not group.numbers():
                    status.ready()
                else:
                    try:
                        with closing(
                            CheckpointLog(bus, TopicPartition(topic, 0), status.probe.beat)
                        ) as checkpoints:
                            self._feed(bus, checkpoints, group, status)
                    except FencedError as error:
                        log.warning("%s: %s", status.name, error)
                        status.stop.wait(RECLAIM_S)
                    self._close_intake()

    def _close_intake(self) -> None:
        if self._intake:
            self._intake.close()
            self._intake = None

    def _feed(self, bus: Bus, checkpoints: CheckpointLog, group: Membership, status: LoopStatus) -> None:
        saved = checkpoints.values(OWN_KEY)
        if any(saved.get(name) != at for name, at in self._saved.items()):
            self._close_intake()  # The bus may have lost what this process gave it.
        if not saved and isinstance(self._source, SeedLinkSource):
            checkpoints.commit({_UNRESTORED: b""})
        stored = _StoredMinutes(bus, self._name) if checkpoints.read(*_UNRESTORED) is not None else None
        # After an outage the intake still holds what the bus never acknowledged.
        if not self._intake:
            self._intake, self._saved = Intake([self._source], saved), dict(saved)
        intake = self._intake
        intake.rewind()
        status.probe.measure_lag(status.name, intake.lag)
        publisher, saved_at, leaving, again = Publisher(bus), time.monotonic(), False, False
        while not leaving:
            status.probe.beat()
            messages = intake.take()
            publisher.publish(messages)
            status.probe.seen(len(messages), messages)
            if stored and (refetch := stored.poll()) is not None:
                checkpoints.commit({_UNRESTORED: None} | refetch)
                stored, again = None, bool(refetch)
            status.ready(unless=intake.problem)
            leaving = again or status.stop.is_set() or not group.numbers()
            if leaving or intake.checkpoint_urgent or time.monotonic() > saved_at + _CHECKPOINT_S:
                publisher.flush()
                if positions := intake.positions():
                    checkpoints.commit({(OWN_KEY, name): at for name, at in positions.items()})
                    self._saved |= positions
                else:
                    checkpoints.verify()
                bus.topics.refresh()
                intake.saved()
                saved_at = time.monotonic()


class _StoredMinutes:
    """Asks the recorder where each channel's minutes end, so that the rest can be fetched from SeedLink."""

    def __init__(self, bus: Bus, name: str) -> None:
        wanted = Stored(MinuteLevels.topic, without=("spectrum",), latest_ns=DAY)
        self._name, self._request = name, restore.Request(bus, name, [wanted], None)
        self._fetcher, self._offset = Fetcher(bus), self._request.offset
        self._refetch_ns: dict[str, int] = {}

    def poll(self) -> Changes | None:
        """Return the positions that ask for each channel again, once the recorder has answered in full."""
        for fetched in self._fetcher.fetch({self._request.place: self._offset}, 0.001).values():
            self._offset = fetched.next_offset
            for part in filter(self._request.is_answered_by, restore.parts_for(self._name, fetched)):
                if part.step == "rows" and (minutes := restore.rows_of(part)):
                    self._refetch_ns.setdefault(part.rows_key, _whole_until(minutes) - HOUR)
                elif part.step == "end":
                    return {(OWN_KEY, REFETCH + key): b"%d" % at for key, at in self._refetch_ns.items()}
        return None


def _whole_until(minutes: list[Any]) -> int:
    """Return the time of the first minute that lacks data, or is followed by none."""
    for minute, following in pairwise(minutes):
        if minute.coverage < 1 or following.time_ns > minute.time_ns + MINUTE:
            return int(minute.time_ns)
    return int(minutes[-1].time_ns)

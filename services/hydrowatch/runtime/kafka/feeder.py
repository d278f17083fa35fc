"""One live source on the bus. Its position is saved only for what the bus has acknowledged."""

import logging
import time
from contextlib import closing
from hashlib import sha256

from kafka import TopicPartition

from hydrowatch.core.config import Settings
from hydrowatch.runtime.host import OWN_KEY
from hydrowatch.runtime.intake import Intake
from hydrowatch.runtime.kafka.checkpoint_log import RECLAIM_S, CheckpointLog, FencedError
from hydrowatch.runtime.kafka.client import Bus, connect
from hydrowatch.runtime.kafka.membership import Membership
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.runtime.kafka.topics import SOURCE
from hydrowatch.runtime.supervisor import LoopStatus
from hydrowatch.sources.contract import Source

log = logging.getLogger(__name__)

_CHECKPOINT_S = 1


class Feeder:
    """Publishes one source. If several processes have the same source, all but one stand by."""

    def __init__(self, settings: Settings, source: Source) -> None:
        self._settings, self._source = settings, source
        self._name = SOURCE + sha256(source.name.encode()).hexdigest()[:12]
        self._intake: Intake | None = None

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
                    if self._intake:
                        self._intake.close()
                        self._intake = None

    def _feed(self, bus: Bus, checkpoints: CheckpointLog, group: Membership, status: LoopStatus) -> None:
        # After an outage the intake still holds what the bus never acknowledged.
        intake = self._intake = self._intake or Intake([self._source], checkpoints.values(OWN_KEY))
        intake.rewind()
        status.probe.measure_lag(status.name, intake.lag)
        publisher, saved_at, leaving = Publisher(bus), time.monotonic(), False
        while not leaving:
            status.probe.beat()
            messages = intake.take()
            publisher.publish(messages)
            status.probe.seen(len(messages), messages)
            status.ready(unless=intake.problem)
            leaving = status.stop.is_set() or not group.numbers()
            if leaving or intake.checkpoint_urgent or time.monotonic() > saved_at + _CHECKPOINT_S:
                publisher.flush()
                if positions := intake.positions():
                    checkpoints.commit({(OWN_KEY, name): at for name, at in positions.items()})
                else:
                    checkpoints.verify()
                intake.saved()
                saved_at = time.monotonic()

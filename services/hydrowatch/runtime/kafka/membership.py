"""Which partitions this worker should have, as its consumer group sees it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from threading import Event, Thread

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from hydrowatch.runtime.kafka.client import Bus


class Membership(ConsumerRebalanceListener):
    """A group member that reads no messages, and is only told which partition numbers it has.

    It has a thread of its own, so slow work never costs the worker its place, and a rebalance never stops the
    partitions that stay. A wrong assignment cannot spoil results, because the checkpoint log lets only one
    worker save.
    """

    def __init__(self, bus: Bus, service: str, topic: str) -> None:
        self._numbers: frozenset[int] = frozenset()
        self._offsets: Mapping[TopicPartition, int] = {}
        self._failure: Exception | None = None
        self._stop = Event()
        session_ms = int(1000 * bus.settings.session_s)
        self._consumer = bus.consumer(
            group_id=bus.topics.name(service),
            partition_assignment_strategy=[CooperativeStickyAssignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
            retry_backoff_ms=250,
        )
        self._consumer.subscribe([topic], listener=self)
        self._thread = Thread(target=self._attend, name="group", daemon=True)
        self._thread.start()
        bus.cleanup.callback(self._leave)

    def numbers(self) -> frozenset[int]:
        if self._failure:
            raise self._failure
        return self._numbers

    def show(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Commit offsets for whoever watches lag. No worker resumes from them, so they may expire."""
        self._offsets = offsets

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._numbers |= {partition.partition for partition in assigned}

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._numbers -= {partition.partition for partition in revoked}

    on_partitions_lost = on_partitions_revoked

    def _attend(self) -> None:
        shown: Mapping[TopicPartition, int] = {}
        try:
            while not self._stop.is_set():
                self._consumer.poll(timeout_ms=1000)
                if (offsets := self._offsets) != shown:
                    with suppress(errors.KafkaError):
                        commits = {place: OffsetAndMetadata(at, "", -1) for place, at in offsets.items()}
                        self._consumer.commit(commits, timeout_ms=1000)
                        shown = offsets
        except Exception as error:
            self._failure = error

    def _leave(self) -> None:
        self._stop.set()
        self._thread.join(3)


def has_workers(bus: Bus, service: str) -> bool:
    """Tell whether a service is known to have a running worker, however busy that is."""
    name = bus.topics.name(service)
    with suppress(errors.BrokerResponseError):
        return bool(bus.admin.describe_groups([name])[name]["members"])
    return False

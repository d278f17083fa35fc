"""What a worker needs of the work on one Kafka partition, be it a service's or the recorder's."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

import msgspec
from kafka import TopicPartition

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.checkpoints import RestorePart
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.runtime.kafka import restore
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.fetcher import Fetched
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.runtime.probe import Probe

Fetches = Mapping[TopicPartition, Fetched]


class Partition(ABC):
    """The work of one partition number, across all the topics that a service reads."""

    def __init__(self, bus: Bus, topics: Iterable[str], number: int | None, probe: Probe) -> None:
        """With None for a ``number``, it reads every partition."""
        self._bus, self._number, self._probe = bus, number, probe
        self._publisher = Publisher(bus)
        self.restore_place = restore.place_of(bus, number or 0)
        self.topics = {place: topic for topic in topics for place in bus.topics.partitions(topic, number)}
        self.topics[self.restore_place] = RestorePart.topic
        self.offsets: dict[TopicPartition, int] = {}
        """The next offset to read in each topic."""
        self.watched: list[TopicPartition] = list(self.topics)
        """The partitions whose ends ``observe`` needs."""
        self.obstacle: str | None = None
        """Why the input has to wait, if it has to."""

    @property
    def to_read(self) -> Mapping[TopicPartition, int]:
        return self.offsets

    @abstractmethod
    def handle(self, records: Fetches) -> None: ...

    def observe(self, ends: Mapping[TopicPartition, int], caught_up: bool) -> None:  # noqa: B027
        """The worker calls this about once a second while the bus answers, with the latest end offsets."""

    def checkpoint(self, *, if_due: bool = False) -> bool:
        return False

    def close(self) -> None:  # noqa: B027
        pass

    def _name(self, place: TopicPartition) -> str:
        return f"{self._bus.topics.identity(self.topics[place])} {place.partition}"

    def _resume(self, saved: Mapping[str, int]) -> None:
        starts = self._bus.starts(list(self.topics))
        self.offsets = {place: saved.get(self._name(place), starts[place]) for place in self.topics}


def reject(service: str, message: Message, reason: str) -> DeadLetter:
    origin = f"{message.topic} {message.key}"
    return DeadLetter.of(service, origin, reason, msgspec.json.encode(message), time.time_ns())

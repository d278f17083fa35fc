"""The topics: their names, partitions and retention."""

import logging
import time
from functools import lru_cache
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.partitioner import murmur2

from hydrowatch.core.config.live import KafkaSettings
from hydrowatch.core.messages import TOPICS, RawMessage
from hydrowatch.core.messages.checkpoints import StatePart
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.messages.stretches import MeasuredStretch

log = logging.getLogger(__name__)

SOURCE = "ingest."
"""The name of each live source's consumer group and state topic starts with this."""
_DAY_MS = 86_400_000


class Topics:
    """Creates what is missing. All topics share one layout, so a key has the same partition in each.

    Methods take a topic without its prefix. The number of partitions is that of the dead-letter
    topic, which no feeder will have created by accident.
    """

    def __init__(self, admin: KafkaAdminClient, settings: KafkaSettings) -> None:
        self._admin, self._settings = admin, settings
        self._found: dict[str, dict[str, Any]] = {}
        self._leaders: dict[TopicPartition, int] = {}
        self._identities: dict[str, str] = {}
        self._describe()
        self._create([DeadLetter.topic], settings.partitions)
        self.width = self.size(DeadLetter.topic)
        topics = [topic for topic in TOPICS if topic != StatePart.topic]
        self._create(topics, self.width)
        if narrow := {self.name(topic): self.width for topic in topics if self.size(topic) < self.width}:
            log.warning("widening %s to %d partitions", ", ".join(narrow), self.width)
            admin.create_partitions(narrow, raise_errors=False)
            self._await(topics, self.width)

    def name(self, topic: str) -> str:
        return self._settings.prefix + topic

    def size(self, topic: str) -> int:
        return len(self._found[topic]["partitions"]) if topic in self._found else 0

    def identity(self, topic: str) -> str:
        """Return a name that changes when the topic is made anew, so that saved offsets no longer apply."""
        return f"{topic} {self._found[topic].get('topic_id')}"

    def leader(self, place: TopicPartition) -> int:
        """Return the broker that leads a partition, or -1 if it has none."""
        return self._leaders.get(place, -1)

    def refresh(self) -> None:
        """Look the leaders up again. Raise if a topic has gone, or has been made anew."""
        self._describe()
        for topic, identity in self._identities.items():
            if topic not in self._found or self.identity(topic) != identity:
                raise errors.UnknownTopicOrPartitionError(f"{self.name(topic)} and what it held are lost")

    def existing(self) -> list[str]:
        return list(self._found)

    def home(self, key: str) -> int:
        """Return the number of the partition that a key belongs to."""
        return _hash(key) % self.width

    def partitions(self, topic: str, home: int | None = None) -> list[TopicPartition]:
        """Return all partitions, or those of one worker, which has several if the topic was made wider."""
        numbers = range(self.size(topic)) if home is None else range(home, self.size(topic), self.width)
        return [TopicPartition(self.name(topic), number) for number in numbers]

    def state(self, owner: str, partitions: int | None = None) -> str:
        """Return the full name of a service's or source's state topic, which is created if need be."""
        topic = f"{StatePart.topic}.{owner}"
        self._create([topic], partitions or self.width)
        return self.name(topic)

    def _describe(self) -> None:
        prefix = self._settings.prefix
        self._found = {
            topic["name"].removeprefix(prefix): topic
            for topic in self._admin.describe_topics()
            if topic["name"].startswith(prefix)
        }
        self._leaders = {
            TopicPartition(topic["name"], partition["partition_index"]): partition["leader_id"]
            for topic in self._found.values()
            for partition in topic["partitions"]
        }

    def _create(self, topics: list[str], partitions: int) -> None:
        if missing := [topic for topic in topics if topic not in self._found]:
            replicas = self._settings.replicas or min(3, len(self._admin.describe_cluster()["brokers"]))
            layout = {"num_partitions": partitions, "replication_factor": replicas}
            safety = {"min.insync.replicas": str(max(1, replicas - 1))}
            wanted = {self.name(t): layout | {"configs": self._policy(t) | safety} for t in missing}
            for answer in self._admin.create_topics(wanted, raise_errors=False)["topics"]:
                if answer["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                    raise errors.for_code(answer["error_code"])(f"cannot create {answer['name']}")
            self._await(missing, 1)
        self._identities = {topic: self.identity(topic) for topic in topics} | self._identities

    def _await(self, topics: list[str], partitions: int) -> None:
        for _ in range(100):
            self._describe()
            if all(self.size(topic) >= partitions for topic in topics):
                return
            time.sleep(0.1)
        raise errors.KafkaTimeoutError(f"the partitions of {', '.join(topics)} did not appear")

    def _policy(self, topic: str) -> dict[str, str]:
        kind = TOPICS.get(topic, StatePart)
        if kind is StatePart:  # its writer trims it: see checkpoint_log.py
            forever = {"retention.ms": "-1", "retention.bytes": "-1"}
            return {"cleanup.policy": "delete", "segment.bytes": str(64 << 20)} | forever
        if kind.identity == (kind.key_field,):  # only a key's latest message matters
            return {"cleanup.policy": "compact", "segment.ms": str(_DAY_MS // 24)}
        is_input = issubclass(kind, RawMessage | MeasuredStretch)
        days = self._settings.packet_days if is_input else self._settings.result_days
        return {"cleanup.policy": "delete", "retention.ms": str(int(days * _DAY_MS))}


@lru_cache(maxsize=100_000)
def _hash(key: str) -> int:
    """Hash a key as Kafka's Java client and kafka-python do by default."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF)

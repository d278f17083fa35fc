"""Sends messages to Kafka, bounds what is unsent, and checks every acknowledgement."""

from collections.abc import Iterable
from typing import Any

from kafka import TopicPartition

from hydrowatch.core.messages import Message, RawMessage, wire
from hydrowatch.runtime.kafka.client import TIMEOUT_S, Bus

REPLAY_HEADER = "hydrowatch-replay"
"""This header labels raw input that is not live. Its value is ``last`` where the key's input ends."""
LAST = b"last"

_MOST_UNSENT_BYTES = 8 << 20
_OVERHEAD_BYTES = 500


class Publisher:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._futures: list[Any] = []
        self._unsent_bytes = 0

    def publish(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.send(message)

    def send(self, message: Message, *, last: bool = False) -> None:
        topics = self._bus.topics
        replayed = isinstance(message, RawMessage) and message.replayed
        headers = [(REPLAY_HEADER, LAST if last else b"")] if replayed else []
        self.send_to(TopicPartition(topics.name(message.topic), topics.home(message.key)), message, headers)

    def send_to(
        self, place: TopicPartition, message: Message, headers: list[tuple[str, bytes]] | None = None
    ) -> Any:
        """Send to one partition, and return the future of the record's offset."""
        value = wire.encode(message)
        future = self._bus.producer.send(place.topic, value, message.key.encode(), headers, place.partition)
        self._futures.append(future)
        self._unsent_bytes += len(value) + _OVERHEAD_BYTES
        if self._unsent_bytes > _MOST_UNSENT_BYTES:
            self.flush()
        return future

    def flush(self) -> None:
        """Wait until the bus has all that was sent, or raise. kafka-python's own ``flush`` hides failures."""
        for future in self._futures:
            future.get(timeout=3 * TIMEOUT_S)
        self._futures, self._unsent_bytes = [], 0

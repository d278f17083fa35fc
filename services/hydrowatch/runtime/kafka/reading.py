"""From Kafka records to messages, whatever a feeder put in them and wherever it put them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, RawMessage, wire
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.runtime.kafka.fetcher import Fetched
from hydrowatch.runtime.kafka.publisher import LAST, REPLAY_HEADER

_LONGEST_KEY = 200


@dataclass
class Reading:
    messages: list[Message] = field(default_factory=list)
    rejects: list[DeadLetter] = field(default_factory=list)
    ended: set[str] = field(default_factory=set)
    """The keys whose replayed input ends here."""
    size_bytes: int = 0


def read(service: str, kind: type[Message], place: TopicPartition, fetched: Fetched) -> Reading:
    """Decode one partition's records. Keys are taken from the content, as a feeder's may be wrong."""
    reading, records, prefix = Reading(), fetched.records, f"{place.topic}-{place.partition}@"
    for offset, reason, batch in fetched.refused:
        reading.rejects.append(DeadLetter.of(service, f"{prefix}{offset}", reason, batch, time.time_ns()))
    values = [record.value or b"" for record in records]
    reading.size_bytes = sum(map(len, values))
    if kind is Packet:
        from hydrowatch.sources.split import sole_channels

        channels = sole_channels(values)
    else:
        channels = [None] * len(values)
    for record, value, channel in zip(records, values, channels, strict=True):
        origin = f"{prefix}{record.offset}"
        if channel and not record.headers and len(value) <= wire.MAX_BYTES:
            reading.messages.append(Packet(channel=channel, data=value, origin=origin))
            continue
        try:
            reading.messages += _unpack(kind, record, channel, origin, dict(record.headers), reading.ended)
        except InputError as error:
            reading.rejects.append(DeadLetter.of(service, origin, str(error), value, time.time_ns()))
    return reading


def _unpack(
    kind: type[Message],
    record: Any,
    channel: str | None,
    origin: str,
    headers: Mapping[str, bytes],
    ended: set[str],
) -> Sequence[Message]:
    key = channel or (record.key or b"").decode(errors="replace")
    message = wire.decode(kind, record.value, key)
    if not isinstance(message, RawMessage):
        # From outside, without a revision: its time on the bus ranks it, alike for every reader.
        message.revision = message.revision or 1000 * min(max(record.timestamp, 1), 2**53)
        return [message]

    message.origin, message.replayed = origin, REPLAY_HEADER in headers
    messages: Sequence[RawMessage] = [message]
    if isinstance(message, Packet) and not channel:
        from hydrowatch.sources.split import by_content

        messages = by_content(message)
    elif not 0 < len(key) <= _LONGEST_KEY:
        raise InputError(f"the message needs its {kind.key_field} as its key")
    if headers.get(REPLAY_HEADER) == LAST:
        ended.update(part.key for part in messages)
    return messages

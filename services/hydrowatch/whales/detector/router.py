"""Sends the packets of each sensor's channels to one detector, whichever partitions they came in."""

from collections.abc import Sequence
from typing import Any

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.corrections import Removal, SensorRemoval
from hydrowatch.core.messages.detections import SensorPacket
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context, Service
from hydrowatch.core.state import State


def route(channel: str, packets: Sequence[Packet], settings: Settings) -> list[Message]:
    """Return a channel's packets under the key of each sensor that uses the channel."""
    return [
        SensorPacket(sensor=sensor, data=packet.data, origin=packet.origin, replayed=packet.replayed)
        for sensor in settings.detector.channels.get(channel_name(channel), [])
        for packet in packets
    ]


class Router(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._sensors = context.settings.detector.channels.get(channel_name(key), [])

    def handle(self, messages: Sequence[Any], now_ns: int) -> list[Message]:
        if not self._sensors:
            return []
        if not isinstance(messages[0], Removal):
            return route(self.key, messages, self.context.settings)
        return [
            SensorRemoval(sensor=sensor, channel=self.key, start_ns=removal.start_ns, end_ns=removal.end_ns)
            for removal in messages
            if not removal.keep_detections
            for sensor in self._sensors
        ]

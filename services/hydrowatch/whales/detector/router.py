"""Sends the packets of each sensor's channels to one detector, whichever partitions they came in."""

from collections.abc import Sequence

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.detections import SensorPacket
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context, Service, State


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
        self._is_used = channel_name(key) in context.settings.detector.channels

    def handle(self, messages: Sequence[Packet], now_ns: int) -> list[Message]:
        return route(self.key, messages, self.context.settings) if self._is_used else []

    def save(self) -> None:
        """There is nothing to remember."""

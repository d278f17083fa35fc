"""Sends the packets of each sensor's channels to one detector, whichever partitions they came in."""

from collections.abc import Sequence

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.detections import SensorPacket
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context, Service, State


class Router(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._sensors = context.settings.detector.channels.get(channel_name(key), [])

    def handle(self, messages: Sequence[Packet], now_ns: int) -> list[Message]:
        return [
            SensorPacket(sensor=sensor, data=packet.data, origin=packet.origin, replayed=packet.replayed)
            for sensor in self._sensors
            for packet in messages
        ]

    def save(self) -> None:
        """There is nothing to remember."""

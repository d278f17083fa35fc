"""Every message type, once. Topics, JSON Schemas and database tables all derive from these."""

from collections.abc import Iterator

from hydrowatch.core.messages import (
    alerts,
    baselines,
    calls,
    checkpoints,
    corrections,
    detections,
    imported,
    incidents,
    levels,
    recordings,
    review,
    stream,
    stretches,
    weather,
)
from hydrowatch.core.messages.base import Message, RawMessage

__all__ = ["TOPICS", "Message", "RawMessage"]


def _types() -> Iterator[type[Message]]:
    for module in (
        stream,
        stretches,
        levels,
        imported,
        weather,
        corrections,
        baselines,
        alerts,
        incidents,
        detections,
        recordings,
        review,
        calls,
        checkpoints,
    ):
        for kind in vars(module).values():
            if isinstance(kind, type) and issubclass(kind, Message) and hasattr(kind, "topic"):
                yield kind


TOPICS: dict[str, type[Message]] = {kind.topic: kind for kind in _types()}

"""Services' saved state, as it travels on the bus."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.messages.base import Message, Name


class StatePart(Message, kw_only=True):
    """A piece of a checkpoint on ``state.<service>``, or a worker's claim to that partition."""

    topic = "state"
    key_field = "writer"

    writer: Name
    epoch: Annotated[int, Meta(ge=0)] | None = None
    """The offset of the writer's claim. Null in the claim itself."""
    part: Annotated[int, Meta(ge=0)] = 0
    parts: Annotated[int, Meta(ge=0)] = 0
    data: bytes = b""
    """Joined in order, the parts are a MessagePack list of ``[key, name, value]``. Nil deletes."""

"""What all messages share."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1, description="Nanoseconds since 1970, UTC")]
Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class Message(Struct, kw_only=True):
    """One type per topic. Subclasses repeat ``kw_only=True``."""

    topic: ClassVar[str]
    key_field: ClassVar[str] = "channel"
    """The field that partitions the topic and selects a service's instance."""
    table: ClassVar[str | None] = None
    """Where the recorder stores it, one column per field."""
    identity: ClassVar[tuple[str, ...]] = ()
    """The fields that form its stable id, and its table's primary key."""

    version: Literal[1] = 1
    revision: Annotated[
        int, Meta(ge=0, le=2**63 - 1, description="Of two messages with one identity, the higher holds")
    ] = 0

    @property
    def key(self) -> str:
        key: str = getattr(self, self.key_field)
        return key


class RawMessage(Message, kw_only=True):
    """Travels as its bare ``data``, with the key beside it, instead of as JSON."""

    data: bytes
    origin: str = ""
    """The file, or the topic, partition and offset, for error reports."""
    replayed: bool = False
    """From an archive, on a live runner: it tells nothing of latency or silence."""

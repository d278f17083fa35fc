"""What all messages share."""

from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from hydrowatch.core.times import WEEK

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
    time_field: ClassVar[str | None] = None
    """The field that dates a row, for a kind whose rows grow in number with time."""
    page_ns: ClassVar[int] = 16 * WEEK
    """A runner saves its copy of such rows in pages of this length."""
    fact: ClassVar[bool] = False
    """It is given to the services, and not made by them. ``rename`` carries a channel's facts."""

    version: Literal[1] = 1
    revision: Annotated[
        int, Meta(ge=0, le=2**63 - 1, description="Of two messages with one identity, the higher holds")
    ] = 0

    @property
    def key(self) -> str:
        key: str = getattr(self, self.key_field)
        return key

    @property
    def identifier(self) -> tuple[Any, ...]:
        """The values of its ``identity`` fields."""
        return tuple([getattr(self, name) for name in self.identity])

    @property
    def dated_ns(self) -> int:
        """The value of its ``time_field``, or 0."""
        return getattr(self, self.time_field) if self.time_field else 0

    @property
    def is_withdrawn(self) -> bool:
        return getattr(self, "status", None) == "withdrawn" or getattr(self, "retracted", False)

    def withdrawn(self) -> Self:
        """Return the message that takes this one back."""
        if hasattr(self, "retracted"):
            return replace(self, retracted=True)
        return replace(self, status="withdrawn")

    def without(self, start_ns: int, end_ns: int) -> Self | None:
        """Return the message that takes a span out of this fact, or None if the fact stays as it is."""
        return self.withdrawn() if start_ns <= self.dated_ns < end_ns else None

    def renamed(self, channel: str) -> Self:
        """Return this fact as another channel's."""
        return replace(self, channel=channel)


class Deletable(Message, kw_only=True):
    """A row that leaves its table when it is taken back."""

    deleted: bool = False
    """True deletes the row with this identity. The other fields are those that it had."""

    @property
    def is_withdrawn(self) -> bool:
        return self.deleted

    def withdrawn(self) -> Self:
        return replace(self, deleted=True)


class RawMessage(Message, kw_only=True):
    """Travels as its bare ``data``, with the key beside it, instead of as JSON."""

    data: bytes
    origin: str = ""
    """The file, or the topic, partition and offset, for error reports."""
    replayed: bool = False
    """From an archive, on a live runner: it tells nothing of latency or silence."""

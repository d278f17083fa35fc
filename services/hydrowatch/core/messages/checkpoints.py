"""Services' saved state, as it travels on the bus, and the stored results that restore it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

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


class Stored(Struct, frozen=True):
    """The stored rows of one topic, as a service needs them to rebuild its state."""

    topic: str
    without: tuple[str, ...] = ()
    """The columns that it does not need. Their fields must have defaults."""
    key: tuple[str, ...] = ()
    """The columns that form the service's key when joined by a slash, if that is not the topic's key."""
    latest_ns: int = 0
    """If set, only the rows whose ``time_ns`` is this close to their key's latest are wanted."""
    only: tuple[str, int, int] | None = None
    """If set, only this key's rows are wanted, with their time from this start to before this end."""


class RestorePart(Message, kw_only=True):
    """A worker's request for stored rows, or a part of the recorder's answer."""

    topic = "restore"
    key_field = "to"

    to: Name
    """The service that is to read it."""
    step: Literal["request", "begin", "rows", "end", "lost"]
    """With ``lost`` the recorder tells a service to ask, because the broker has lost messages."""
    request: str = ""
    answer: str = ""
    """This and ``request`` are random ids."""
    sender: str = ""
    wanted: list[Stored] = []
    partition: Annotated[int, Meta(ge=0)] | None = None
    """The partition whose keys are wanted. Null asks for all keys."""
    after_storing: bool = False
    """The sender has published results, so the recorder must store what is on the bus before it answers."""
    keys: int = 0
    """In ``begin``, the number of keys that will follow."""
    rows_topic: str = ""
    rows_key: str = ""
    rows: bytes = b""
    """A MessagePack list of rows, compressed with zlib."""

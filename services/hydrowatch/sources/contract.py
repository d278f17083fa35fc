"""The contract between a live source and the runner that reads it."""

from collections.abc import Iterator, Mapping
from threading import Event
from typing import NamedTuple, Protocol

from hydrowatch.core.messages import Message, RawMessage

_OVERHEAD_BYTES = 500


class Batch(NamedTuple):
    messages: list[Message]
    positions: dict[str, bytes | None]
    """Where the source resumes once these messages, and all before them, are safe. None forgets."""

    @property
    def size_bytes(self) -> int:
        return _OVERHEAD_BYTES + sum(len(m.data) for m in self.messages if isinstance(m, RawMessage))


class Source(Protocol):
    name: str

    def batches(self, positions: Mapping[str, bytes], stop: Event) -> Iterator[Batch]:
        """Input from the saved positions on. A source outlasts the faults of what it reads."""

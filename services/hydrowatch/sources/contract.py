"""The contract between a live source and the runner that reads it."""

from collections.abc import Iterator, Mapping
from threading import Event
from typing import NamedTuple, Protocol

from hydrowatch.core.messages import Message, RawMessage

_OVERHEAD_BYTES = 500


class Batch(NamedTuple):
    messages: list[Message]
    positions: dict[str, bytes | None]
    """The source resumes here once these messages and all before them are safe. None deletes a position."""

    @property
    def size_bytes(self) -> int:
        return _OVERHEAD_BYTES + sum(len(m.data) for m in self.messages if isinstance(m, RawMessage))


class Source(Protocol):
    name: str
    problem: str | None
    """Why the source can give nothing just now. The process is unready meanwhile, and shows this text."""

    def unread(self) -> int:
        """Estimate how many messages the source has yet to give."""

    def batches(self, positions: Mapping[str, bytes], stop: Event) -> Iterator[Batch]:
        """Yield input from the saved positions on. A source keeps trying when what it reads fails."""

"""The contract between a service and its runners."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import StoreError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.levels import MinuteLevels

T = TypeVar("T")

Changes = dict[tuple[str, str], bytes | None]
"""State written since the last checkpoint, by (key, name). ``None`` deletes."""


class SavedState(Protocol):
    """A service's state as of its last checkpoint, wherever the runner keeps it."""

    def keys(self) -> Iterable[str]: ...

    def read(self, key: str, name: str) -> bytes | None: ...


class State:
    """One key's named values. They are read on demand, so history need not fit in memory."""

    def __init__(self, key: str, saved: SavedState, changes: Changes) -> None:
        self._key, self._saved, self._changes = key, saved, changes

    def get(self, name: str, kind: type[T]) -> T | None:
        slot = (self._key, name)
        data = self._changes[slot] if slot in self._changes else self._saved.read(*slot)
        try:
            return None if data is None else msgspec.msgpack.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise StoreError(f"the saved state {name!r} of {self._key} is damaged: {error}") from None

    def put(self, name: str, value: object) -> None:
        """Store anything that MessagePack can hold: structs, containers, numbers, text, bytes."""
        self._changes[self._key, name] = msgspec.msgpack.encode(value)

    def delete(self, name: str) -> None:
        self._changes[self._key, name] = None


@dataclass
class Context:
    """What a runner lends to its services."""

    settings: Settings
    live: bool = False
    """False in a replay or backtest: silence means nothing there, and input can be read again."""
    map: Callable[..., Iterable[Any]] = map
    """Maps pure functions in order, on several threads if the runner has them."""
    responses: object = None
    """The instrument responses, which ``waveform.responses.responses_of`` reads on first use. A live runner
    assigns a new object when the files change."""
    stored_minutes: Callable[[str, int, int], Sequence[MinuteLevels]] | None = None
    """Reads a channel's stored minutes from a start to an end, without their spectra, or raises
    ``StoreError``. With it, services need no state for old weeks."""


class Service(ABC):
    """Messages in, messages out, for one key (a channel or a site).

    A service knows nothing of Kafka, SQL or the wall clock. Its final results depend on which
    messages came, not on how they were batched or repeated, and where two messages have the same
    identity the one with the higher revision holds. The constructor restores from ``state``.
    """

    def __init__(self, key: str, state: State, context: Context) -> None:
        self.key, self.state, self.context = key, state, context

    @abstractmethod
    def handle(self, messages: Sequence[Any], now_ns: int) -> list[Message]:
        """Take a batch of this key's input, which the runner received at ``now_ns``."""

    def tick(self, now_ns: int) -> list[Message]:
        """Time has passed. Live runners call this about once a second while they have no backlog."""
        return []

    def finish(self, now_ns: int) -> list[Message]:
        """A replay's input has ended: publish what was waiting. More input may come another day."""
        return []

    def restore(self, rows: Sequence[Any], now_ns: int) -> list[Message]:
        """Take stored rows in place of lost state. Each batch is of one topic that the registry names.

        ``finish`` follows the last batch. Only then is anything published: the last result of each identity.
        """
        return self.handle(rows, now_ns)

    def withdraw(self, rows: Sequence[Any]) -> list[Message]:
        """Take back these stored results of its own, which the restored input has not led to again."""
        return []

    @abstractmethod
    def save(self) -> None:
        """Put what has changed in memory into ``state``. Called before each checkpoint."""

"""The contract between a service and its runners."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.rows import Complete, ReadStored, Rows
from hydrowatch.core.state import State

Results = Sequence[Message | Complete]


@dataclass
class Context:
    """What a runner lends to its services."""

    settings: Settings
    live: bool = False
    """False in a replay or backtest: silence means nothing there, and input can be read again."""
    map: Callable[[list[Callable[["Context"], Any]]], Iterable[Any]] | None = None
    """Has a replay's workers call pure functions, each with a context, and yields the results in order."""
    responses: object = None
    """The instrument responses, which ``waveform.responses.responses_of`` reads on first use. A live runner
    assigns a new object when the files change."""
    stored: ReadStored | None = None
    """Reads stored rows. With it, a service can drop its state of old weeks and read them when needed."""


class Service(ABC):
    """Messages in, messages out, for one key (a channel or a site).

    A service knows nothing of Kafka, SQL or the wall clock. Its final results depend on which messages came,
    not on how they were batched or repeated. So the runner can drop its state at any time, and rebuild it by
    giving the stored input to ``handle`` again.

    The registry names the topics that the runner keeps in ``rows``. Of those, ``handle`` gets only the rows
    that have changed or were withdrawn. It also names the results that the runner compares with the ones
    published before, so a service may return a result that has not changed.
    """

    def __init__(self, key: str, state: State, context: Context) -> None:
        self.key, self.state, self.context = key, state, context
        self.rows = Rows(state, context.stored)

    @abstractmethod
    def handle(self, messages: Sequence[Any], now_ns: int) -> Results:
        """Take a batch of this key's input, which the runner received at ``now_ns``."""

    def tick(self, now_ns: int) -> Results:
        """Time has passed. Live runners call this about once a second while they have no backlog."""
        return []

    def finish(self, now_ns: int) -> Results:
        """A replay's input has ended: publish what was waiting. More input may come another day."""
        return []

    def owns(self, row: Any) -> bool:
        """Tell whether a stored result is this service's, where others write to its table too."""
        return True

    def save(self) -> None:  # noqa: B027
        """Put what has changed in memory into ``state``. Called before each checkpoint."""

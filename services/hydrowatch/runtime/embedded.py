"""The embedded runner: every service in one process, with results and state in one database."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from hydrowatch.messages import Message
from hydrowatch.runtime.host import Host
from hydrowatch.runtime.registry import SERVICES
from hydrowatch.service import Context
from hydrowatch.store import state
from hydrowatch.store.database import Database
from hydrowatch.store.recorder import record


class Pipeline:
    """Passes messages down the services. Nothing is stored until ``flush`` or ``commit``."""

    def __init__(self, database: Database, context: Context, clock: Callable[[], int] = time.time_ns) -> None:
        self.database, self._context, self._clock = database, context, clock
        self._hosts: dict[str, Host] = {}
        self._unstored: list[Message] = []

    def push(self, messages: Iterable[Message]) -> list[Message]:
        """Feed input, and return all that it led to."""
        return self._pass(list(messages))

    def tick(self) -> list[Message]:
        return self._pass([], lambda name, now_ns: self._host(name).tick(now_ns))

    def finish(self) -> list[Message]:
        return self._pass(
            [], lambda name, now_ns: self._hosts[name].finish(now_ns) if name in self._hosts else []
        )

    def flush(self) -> None:
        """Store results ahead of a checkpoint. After a crash they are computed and stored again."""
        with self.database.transaction() as connection:
            record(connection, self._unstored)
        self._unstored = []

    def commit(self, positions: Mapping[str, bytes | None] | None = None) -> None:
        """Store results, state and the sources' positions in one transaction."""
        with self.database.transaction() as connection:
            record(connection, self._unstored)
            for name, host in self._hosts.items():
                state.write(connection, name, host.checkpoint())
            state.write(
                connection, "ingest", {("positions", name): at for name, at in (positions or {}).items()}
            )
        self._unstored = []
        for host in self._hosts.values():
            host.saved()

    def position(self, name: str) -> bytes | None:
        return state.StoredState(self.database, "ingest").read("positions", name)

    def _host(self, name: str) -> Host:
        if name not in self._hosts:
            self._hosts[name] = Host(
                name, self._context, state.StoredState(self.database, name), self._clock()
            )
        return self._hosts[name]

    def _pass(
        self, messages: list[Message], event: Callable[[str, int], Sequence[Message]] | None = None
    ) -> list[Message]:
        now_ns, given = self._clock(), len(messages)
        for message in messages:
            message.revision = message.revision or now_ns // 1000
        for name, entry in SERVICES.items():
            if batch := [message for message in messages if message.topic in entry.topics]:
                messages += self._host(name).handle(batch, now_ns)
            if event:
                messages += event(name, now_ns)
        self._unstored += [message for message in messages if message.table]
        return messages[given:]


@contextmanager
def open_pipeline(context: Context) -> Iterator[Pipeline]:
    """The pipeline on ``settings.db``, which is created if need be and takes one pipeline at a time."""
    with Database(context.settings.db, create=True) as database, database.sole_writer():
        yield Pipeline(database, context)

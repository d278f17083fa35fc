"""The embedded runner: every service in one process, with results and state in one database."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from sqlalchemy import select

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.service import Context
from hydrowatch.results.store import restoring, state
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record
from hydrowatch.results.store.schema import state as table
from hydrowatch.runtime.embedded import inbox, judging
from hydrowatch.runtime.host import Host
from hydrowatch.runtime.registry import FLEET, SERVICES

_SOURCES, _POSITIONS = "ingest", "positions"


def stamp_input(messages: list[Message], now_ns: int) -> list[Message]:
    """Give input from outside the time of its arrival as its revision, so later input ranks higher."""
    for message in messages:
        message.revision = message.revision or now_ns // 1000
    return messages


class Pipeline:
    """Passes messages down the services. Nothing is stored until ``flush`` or ``commit``.

    Given only some ``services``, it leaves what the others read in their inboxes when it commits.
    """

    def __init__(
        self,
        database: Database,
        context: Context,
        clock: Callable[[], int] = time.time_ns,
        services: Collection[str] = SERVICES,
    ) -> None:
        self.database, self._context, self._clock = database, context, clock
        state.refuse_if_on_bus(database)
        context.stored = self._read_stored
        self._services = {name: set(SERVICES[name].topics) for name in SERVICES if name in services}
        self._others = [name for name in SERVICES if name not in services]
        self._topics_of_others = {topic for name in self._others for topic in SERVICES[name].topics}
        self._hosts: dict[str, Host] = {}
        self._unstored: list[Message] = []
        self._for_others: list[Message] = []
        self._taken: set[inbox.Slot] = set()
        self._settings_to_save = (
            judging.to_save(database, context.settings) if "incidents" in services else {}
        )

    def push(self, messages: Iterable[Message]) -> list[Message]:
        """Feed input, and return all that it led to."""
        return self._pass(list(messages))

    def catch_up(self) -> Iterator[list[Message]]:
        """Rebuild the keys whose state is lost, or rests on other settings. Each is committed and yielded."""
        for name in self._services:
            for made in self._host(name).catch_up(self._clock()):
                yield made + self.push(made)
                self.commit()

    def drain(self) -> list[Message]:
        """Feed the services what waits in their inboxes. The next commit empties those."""
        results: list[Message] = []
        for slot in inbox.waiting(self.database):
            if slot[0] in self._services and slot not in self._taken:
                made = self._host(slot[0]).handle(inbox.read(self.database, slot), self._clock())
                results += made + self.push(made)
                self._taken.add(slot)
        return results

    def tick(self) -> list[Message]:
        return self._pass([], lambda name, now_ns: self._host(name).tick(now_ns))

    def finish(self, only: Collection[str] = ()) -> list[Message]:
        """End a replay's input, for all services or ``only`` for some."""
        rebuilt = [] if only else [m for made in self.catch_up() for m in made if not m.time_field]
        return rebuilt + self._pass(
            [], lambda name, now_ns: self._host(name).finish(now_ns) if name in (only or SERVICES) else []
        )

    @property
    def awaited(self) -> bool:
        """Whether another thread or process is waiting for the next commit."""
        return bool(self._taken or self._for_others)

    def flush(self) -> None:
        """Store results ahead of a checkpoint. After a crash they are computed and stored again."""
        if self._unstored:
            with self.database.writing() as connection:
                record(connection, self._unstored)
            self._unstored = []

    def commit(self, positions: Mapping[str, bytes | None] | None = None) -> None:
        """Store results, state and the sources' positions in one transaction."""
        changes = {name: host.checkpoint() for name, host in self._hosts.items()}
        changes[judging.OWNER] = self._settings_to_save
        changes[_SOURCES] = {(_POSITIONS, name): at for name, at in (positions or {}).items()}
        with self.database.writing() as connection:
            record(connection, self._unstored)
            for name, changed in changes.items():
                state.write(connection, name, changed)
            inbox.remove(connection, self._taken)
            inbox.post(connection, self._others, self._for_others)
        self._unstored, self._for_others, self._taken = [], [], set()
        self._settings_to_save = {}
        for host in self._hosts.values():
            host.saved()

    def positions(self) -> dict[str, bytes]:
        return saved_values(self.database, _SOURCES, _POSITIONS)

    def _read_stored(self, stored: Stored) -> list[Message]:
        """A service may read what it was given in an earlier pass, so that is stored first."""
        self.flush()
        return restoring.read(self.database, stored)

    def _host(self, name: str) -> Host:
        if name not in self._hosts:
            entry, saved = SERVICES[name], state.StoredState(self.database, name)
            stored = restoring.DatabaseInput(
                self.database, entry.stored, FLEET if entry.whole_fleet else None
            )
            self._hosts[name] = Host(name, self._context, saved, self._clock(), stored)
        return self._hosts[name]

    def _pass(
        self, messages: list[Message], event: Callable[[str, int], Sequence[Message]] | None = None
    ) -> list[Message]:
        now_ns, given = self._clock(), len(messages)
        stamp_input(messages, now_ns)
        present = {message.topic for message in messages}
        for name, topics in self._services.items():
            made: list[Message] = []
            if not present.isdisjoint(topics):
                made += self._host(name).handle([m for m in messages if m.topic in topics], now_ns)
            if event:
                made += event(name, now_ns)
            if made:
                messages += made
                present.update(message.topic for message in made)
        self._unstored += [message for message in messages if message.table]
        if self._others:
            self._for_others += [message for message in messages if message.topic in self._topics_of_others]
        return messages[given:]


def saved_values(database: Database, service: str, key: str) -> dict[str, bytes]:
    """One key's saved state, by name."""
    query = select(table.c.name, table.c.value).filter_by(service=service, key=key)
    return {row.name: row.value for row in database.rows(query)}


@contextmanager
def open_pipeline(context: Context) -> Iterator[Pipeline]:
    """Open the pipeline on ``settings.db``, creating it if need be. A database takes one at a time."""
    with Database(context.settings.db, create=True) as database, database.sole_writer():
        yield Pipeline(database, context)

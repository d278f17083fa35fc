"""One service at work on one key. Here its results are compared with those before, and withdrawn."""

import logging
from copy import copy
from functools import cached_property
from itertools import groupby

import msgspec
from msgspec.structs import replace

from hydrowatch.core.errors import InputError, StoreError
from hydrowatch.core.messages import Message, RawMessage
from hydrowatch.core.messages.corrections import Removal, RemovedMinutes
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.rows import Complete, Rows
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.state import State
from hydrowatch.runtime.registry import SERVICES, service_class

log = logging.getLogger(__name__)


class Instance:
    """Gives a service its new or changed input, and confines a failure to the message that caused it."""

    def __init__(self, name: str, key: str, state: State, context: Context) -> None:
        self._name, self._key, self._state, self._context = name, key, state, context
        self._entry, self._rows = SERVICES[name], Rows(state, context.stored)
        self._failing = ""

    @cached_property
    def service(self) -> Service:
        return service_class(self._name)(self._key, self._state, self._context)

    def handle(self, batch: list[Message], now_ns: int) -> list[Message]:
        """A removal gets a batch of its own, between the input before it and the input after it."""
        if all(isinstance(message, RawMessage) for message in batch):  # The usual case must stay cheap.
            return self._deliver(batch, now_ns)
        runs = groupby(self._news(batch), lambda message: isinstance(message, Removal))
        return [result for _, run in runs for result in self._deliver(list(run), now_ns)]

    def tell(self, event: str, now_ns: int) -> list[Message]:
        """Call the service's ``tick`` or ``finish``."""
        try:
            return self._compare(getattr(self.service, event)(now_ns))
        except (StoreError, MemoryError):
            raise
        except Exception as error:
            if self._failing == repr(error):  # ticks come every second
                return []
            self._failing = repr(error)
            return [self._failure(f"{event} {self._key}", error, b"", now_ns)]

    def save(self) -> None:
        if "service" in vars(self):
            self.service.save()

    def _news(self, batch: list[Message]) -> list[Message]:
        """Leave out repeated and outdated rows, and the minutes that a removal has made void."""
        if not (kept := self._entry.kept):
            return batch
        news = self._rows.put(message for message in batch if message.topic in kept)
        others = [message for message in batch if message.topic not in kept]
        if others and RemovedMinutes.topic in kept:
            for removal in self._rows.read(RemovedMinutes, self._key):
                others = [m for m in others if not (type(m) is MinuteLevels and removal.voids(m))]
        return news + others

    def _deliver(self, batch: list[Message], now_ns: int) -> list[Message]:
        """A batch that fails is halved until the faulty message is found."""
        try:
            return self._compare(self.service.handle(batch, now_ns))
        except (StoreError, MemoryError):
            raise
        except Exception as error:
            if half := len(batch) // 2:
                return self._deliver(batch[:half], now_ns) + self._deliver(batch[half:], now_ns)
            (message,) = batch
            if isinstance(message, RawMessage):
                return [self._failure(message.origin or self._key, error, message.data, now_ns)]
            origin = f"{message.topic} {self._key}"
            return [self._failure(origin, error, msgspec.json.encode(message), now_ns)]

    def _compare(self, results: Results) -> list[Message]:
        """Return what is to be published. Compared results are copied, as the host sets their revisions."""
        published: list[Message] = []
        for result in results:
            if isinstance(result, Complete):
                published += map(copy, self._rows.complete(result))
            elif result.topic in self._entry.results:
                published += map(copy, self._rows.put([result]))
            else:
                published.append(result)
        return published

    def _failure(self, origin: str, error: Exception, payload: bytes, now_ns: int) -> DeadLetter:
        if isinstance(error, InputError):
            return DeadLetter.of(self._name, origin, str(error), payload, now_ns)
        log.error("%s failed on %s", self._name, origin, exc_info=error)
        return DeadLetter.of(self._name, origin, f"internal error: {error!r}", payload, now_ns)


class Rebuild:
    """Drops a key's state, and makes it and the key's results again from the stored rows, as a replay would.

    Nothing is published before the end, as results from a part of the rows would spoil the stored ones.
    """

    def __init__(self, name: str, key: str, state: State, context: Context) -> None:
        state.clear()
        (replaying := copy(context)).live = False
        self.key, self._entry, self._rows = key, SERVICES[name], Rows(state)
        self._instance = Instance(name, key, state, replaying)
        self._stored: dict[object, Message] = {}
        self._made: dict[object, Message] = {}

    def take(self, rows: list[Message], now_ns: int) -> None:
        """Take the next stored rows, which are all of one topic."""
        if rows[0].topic in self._entry.results:
            own = (row for row in rows if not row.is_withdrawn and self._instance.service.owns(row))
            self._stored |= {(row.topic, row.identifier): replace(row, revision=0) for row in own}
        if rows[0].topic in self._entry.fed:
            self._keep(self._instance.handle(rows, now_ns))

    def finish(self, now_ns: int) -> list[Message]:
        """Return the results that differ from the stored ones, and withdraw those not made again."""
        if self._made or "service" in vars(self._instance):
            self._keep(self._instance.tell("finish", now_ns))
            self._instance.save()
        made = {name: row for name, row in self._made.items() if not row.is_withdrawn}
        stale = [row for name, row in self._stored.items() if name not in made]
        if any(isinstance(row, DeadLetter) for row in made.values()):
            self._rows.put(stale)  # After a failure, a result that is missing may hold all the same.
            stale = []
        changed = [row for name, row in made.items() if row != self._stored.get(name)]
        return [row.withdrawn() for row in stale] + changed

    def _keep(self, results: list[Message]) -> None:
        self._made |= {(row.topic, row.identifier): row for row in results}

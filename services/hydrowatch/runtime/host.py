"""The part of a runner that both runners share: one service's instances, state and revisions."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from copy import copy

import msgspec

from hydrowatch.core.errors import InputError, StoreError
from hydrowatch.core.messages import Message, RawMessage
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Changes, Context, SavedState, Service, State
from hydrowatch.runtime.registry import SERVICES, service_class

log = logging.getLogger(__name__)

OWN_KEY = ""
"""The key under which a runner saves its own state. No message has it."""
_FLEET = "fleet"
"""The one key of a service that takes the messages of all keys."""
UNFINISHED = "unfinished"
"""The keys that a replay has fed and not yet finished. If it is cut short, the next one finishes them."""
_UNSAVED_BATCHES = 2**20
"""A host cannot have stamped this many batches since its last checkpoint."""
_PROVISIONAL_US = 2**50
"""Provisional revisions count from this much earlier, about 36 years, so they are below all others."""


class Host:
    """Runs one service for all keys of a database or of a Kafka partition.

    Revisions count up by batch from the microsecond at which the host started. So whatever a host
    publishes supersedes all that its predecessor did, even if that one wakes up and goes on.
    """

    def __init__(self, name: str, context: Context, saved: SavedState, now_ns: int) -> None:
        self.name, self._context, self._saved = name, context, saved
        self._kind, self._whole_fleet = service_class(name), SERVICES[name].whole_fleet
        self.provisional = False
        """The state may have been lost, so results must not replace any that were made with it."""
        self._changes: Changes = {}
        self._instances: dict[str, Service] = {}
        self._failing: dict[str, str] = {}
        self._dormant = set(saved.keys()) - {OWN_KEY}
        self._own = State(OWN_KEY, saved, self._changes)
        self._unfinished = self._own.get(UNFINISHED, set[str]) or set()
        self._revision = max(now_ns // 1000, (self._own.get("revision", int) or 0) + _UNSAVED_BATCHES)

    def handle(self, messages: Iterable[Message], now_ns: int) -> list[Message]:
        batches: dict[str, list[Message]] = defaultdict(list)
        for message in messages:
            batches[_FLEET if self._whole_fleet else message.key].append(message)
        if not self._context.live:
            self._unfinished.update(batches)
        results = []
        for key, batch in batches.items():
            results += self._deliver(key, batch, now_ns)
        return self._stamp(results)

    def tick(self, now_ns: int) -> list[Message]:
        """Tell every key, also those only known from saved state, that time has passed."""
        dormant, self._dormant = sorted(self._dormant), set()
        return self._tell([*self._instances, *dormant], "tick", now_ns)

    def wake(self) -> None:
        """Have the next ``finish`` tell also the keys that are only known from saved state."""
        self._unfinished |= self._dormant

    def finish(self, now_ns: int, keys: Iterable[str] | None = None) -> list[Message]:
        """Tell these keys that their input has ended. By default, tell all keys that had any input."""
        if keys is None:
            keys = [*self._instances, *sorted(self._unfinished - self._instances.keys())]
            self._unfinished = set()
            self._own.delete(UNFINISHED)
        return self._tell(list(keys), "finish", now_ns)

    def checkpoint(self) -> Changes:
        """Return the state to save with the input's position. Call ``saved`` once that has succeeded."""
        for instance in self._instances.values():
            instance.save()
        if self._unfinished and not self._context.live:
            self._own.put(UNFINISHED, self._unfinished)
        if self._changes:
            self.reserve()
        return dict(self._changes)

    def reserve(self) -> None:
        """Save the revision with the next checkpoint, so successors outrank it whatever their clocks say."""
        self._own.put("revision", self._revision)

    def saved(self) -> None:
        self._changes.clear()

    def _instance(self, key: str) -> Service:
        if key not in self._instances:
            state = State(key, self._saved, self._changes)
            self._instances[key] = self._kind(key, state, self._context)
            self._dormant.discard(key)
        return self._instances[key]

    def _deliver(self, key: str, batch: list[Message], now_ns: int) -> list[Message]:
        """Hand a batch to its key's instance. One that fails is halved until the faulty message is found."""
        try:
            return self._feed(self._instance(key), batch, now_ns)
        except (StoreError, MemoryError):
            raise
        except Exception as error:
            if half := len(batch) // 2:
                return self._deliver(key, batch[:half], now_ns) + self._deliver(key, batch[half:], now_ns)
            (message,) = batch
            if isinstance(message, RawMessage):
                return [self._failure(message.origin or key, error, message.data, now_ns)]
            return [self._failure(f"{message.topic} {key}", error, msgspec.json.encode(message), now_ns)]

    def _feed(self, instance: Service, batch: list[Message], now_ns: int) -> list[Message]:
        return instance.handle(batch, now_ns)

    def _tell(self, keys: list[str], event: str, now_ns: int) -> list[Message]:
        results: list[Message] = []
        for key in keys:
            try:
                results += getattr(self._instance(key), event)(now_ns)
            except (StoreError, MemoryError):
                raise
            except Exception as error:
                if self._failing.get(key) != repr(error):  # ticks come every second
                    self._failing[key] = repr(error)
                    results.append(self._failure(f"{event} {key}", error, b"", now_ns))
        return self._stamp(results)

    def _failure(self, origin: str, error: Exception, payload: bytes, now_ns: int) -> DeadLetter:
        if isinstance(error, InputError):
            return DeadLetter.of(self.name, origin, str(error), payload, now_ns)
        log.error("%s failed on %s", self.name, origin, exc_info=error)
        return DeadLetter.of(self.name, origin, f"internal error: {error!r}", payload, now_ns)

    def _stamp(self, results: list[Message]) -> list[Message]:
        """Give the results of one batch the next revision. Among equal revisions the later message holds."""
        if results:
            self._revision += 1
            for result in results:
                result.revision = self._revision - _PROVISIONAL_US * self.provisional
        return results


class RestoringHost(Host):
    """Builds a service's state from stored rows, one key after another, as a replay would."""

    def __init__(self, name: str, context: Context, saved: SavedState, now_ns: int) -> None:
        (replaying := copy(context)).live = False
        super().__init__(name, replaying, saved, now_ns)
        self._key = OWN_KEY
        self._results: dict[object, Message] = {}
        self._own_topics = {stored.topic for stored in SERVICES[name].stored if stored.own}
        self._stored_results: list[Message] = []

    def restore(self, key: str, rows: list[Message], now_ns: int) -> list[Message]:
        """Take a key's next rows. If it is a new key, return the results of the one before."""
        key = _FLEET if self._whole_fleet else key
        finished = self.finish_key(now_ns) if key != self._key else []
        self._key = key
        self._revision = max([self._revision, *(row.revision for row in rows if row.revision < 2**62)])
        if rows and rows[0].topic in self._own_topics:
            self._stored_results += rows
        elif rows:
            self._keep(self._deliver(key, rows, now_ns))
        return finished

    def finish_key(self, now_ns: int) -> list[Message]:
        """Results are held back until here, as those from a part of the rows would spoil the stored ones."""
        if self._key in self._instances:
            self._keep(self._tell([self._key], "finish", now_ns))
            instance = self._instances.pop(self._key)
            # After a failure, a result that is missing may hold all the same.
            if not any(isinstance(result, DeadLetter) for result in self._results.values()):
                stale = [row for row in self._stored_results if _identity(row) not in self._results]
                self._keep(instance.withdraw(stale))
            instance.save()
        results, self._results, self._stored_results = list(self._results.values()), {}, []
        return self._stamp(results)

    def _feed(self, instance: Service, batch: list[Message], now_ns: int) -> list[Message]:
        return instance.restore(batch, now_ns)

    def _keep(self, results: list[Message]) -> None:
        for result in results:
            self._results[_identity(result) if result.identity else len(self._results)] = result


def _identity(result: Message) -> tuple[object, ...]:
    return result.topic, *(getattr(result, name) for name in result.identity)

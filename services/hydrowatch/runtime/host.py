"""The part of a runner that both runners share: one service's instances, state and revisions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Protocol

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.service import Context
from hydrowatch.core.state import Changes, SavedState, State
from hydrowatch.runtime.instance import Instance, Rebuild
from hydrowatch.runtime.registry import FLEET, SERVICES

OWN_KEY = ""
"""The key under which a runner saves its own state. No message has it."""
UNFINISHED = "unfinished"
"""The keys that a replay has fed and not yet finished. If it is cut short, the next one finishes them."""
_BASIS = "basis"
"""Names the version and the settings that a key's state rests on, or under ``OWN_KEY`` that of all keys."""
_UNSAVED_BATCHES = 2**20
"""A host cannot have stamped this many batches since its last checkpoint."""
_PROVISIONAL_US = 2**50
"""Provisional revisions count from this much earlier, about 36 years, so they are below all others."""


class StoredInput(Protocol):
    """The rows from which a service is rebuilt, for a runner that has the database at hand."""

    def keys(self) -> Iterable[str]: ...

    def rows(self, key: str) -> Iterator[list[Message]]: ...


class Host:
    """Runs one service for all keys of a database or of a Kafka partition.

    Revisions count up by batch from the microsecond at which the host started. So whatever a host
    publishes supersedes all that its predecessor did, even if that one wakes up and goes on.
    """

    def __init__(
        self, name: str, context: Context, saved: SavedState, now_ns: int, stored: StoredInput | None = None
    ) -> None:
        """With ``stored``, a key whose state is missing or outdated is rebuilt before it gets any input."""
        self.name, self._context, self._saved, self._stored = name, context, saved, stored
        self._entry, self._basis = SERVICES[name], SERVICES[name].basis(context.settings)
        self.provisional = False
        """The state may have been lost, so results must not replace any that were made with it."""
        self._changes: Changes = {}
        self._instances: dict[str, Instance] = {}
        self._rebuild: Rebuild | None = None
        self._has_ticked = False
        self._own = State(OWN_KEY, saved, self._changes)
        self._unfinished = self._own.get(UNFINISHED, set[str]) or set()
        self._revision = max(now_ns // 1000, (self._own.get("revision", int) or 0) + _UNSAVED_BATCHES)

    def handle(self, messages: Iterable[Message], now_ns: int) -> list[Message]:
        batches: dict[str, list[Message]] = defaultdict(list)
        for message in messages:
            batches[FLEET if self._entry.whole_fleet else message.key].append(message)
        if not self._context.live:
            self._unfinished.update(batches)
        results = []
        for key, batch in batches.items():
            results += self._open(key, now_ns) + self._instances[key].handle(batch, now_ns)
        return self._stamp(results)

    def tick(self, now_ns: int) -> list[Message]:
        """Tell every key, also those only known from saved state, that time has passed."""
        dormant = set() if self._has_ticked else set(self._saved.keys()) - {OWN_KEY}
        self._has_ticked = True
        dormant = {key for key in dormant if not self._stored or self._serves(key)}
        return self._tell([*self._instances, *sorted(dormant - self._instances.keys())], "tick", now_ns)

    def finish(self, now_ns: int, keys: Iterable[str] | None = None) -> list[Message]:
        """Tell these keys that their input has ended. By default, tell all keys that had any input."""
        if keys is None:
            keys, self._unfinished = sorted(self._unfinished | self._instances.keys()), set()
            self._own.delete(UNFINISHED)
        return self._tell(keys, "finish", now_ns)

    @property
    def is_outdated(self) -> bool:
        """Whether some key's state may be missing, or rest on another version or other settings."""
        return bool(self._basis) and self._own.get(_BASIS, str) != self._basis

    def catch_up(self, now_ns: int) -> Iterator[list[Message]]:
        """Rebuild each key that needs it, and yield its results. The caller may save between two keys."""
        if self._stored and self.is_outdated:
            for key in sorted({*self._stored.keys(), *self._saved.keys()} - {OWN_KEY}):
                if key not in self._instances and self._serves(key) and self._needs_rebuild(key):
                    yield self._stamp(self._rebuild_from(self._stored, key, now_ns))
            self.mark_current()

    def mark_current(self) -> None:
        self._own.put(_BASIS, self._basis)

    def rebuild(self, key: str, rows: list[Message], now_ns: int) -> list[Message]:
        """Take a key's next stored rows. If it is a new key, return the results of the one before."""
        key = FLEET if self._entry.whole_fleet else key
        finished = self.end_rebuild(now_ns) if self._rebuild and self._rebuild.key != key else []
        self._take(key, rows, now_ns)
        return finished

    def end_rebuild(self, now_ns: int) -> list[Message]:
        return self._stamp(self._end_rebuild(now_ns))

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

    def _open(self, key: str, now_ns: int) -> list[Message]:
        """Make the key's instance if it has none, and return the results of any rebuild that it needs."""
        results = []
        if key not in self._instances:
            if self._stored and self._needs_rebuild(key):
                results = self._rebuild_from(self._stored, key, now_ns)
            self._instances[key] = Instance(self.name, key, self._state(key), self._context)
        return results

    def _state(self, key: str) -> State:
        return State(key, self._saved, self._changes)

    def _needs_rebuild(self, key: str) -> bool:
        state = self._state(key)
        if (basis := state.get(_BASIS, str)) is None and state.is_empty():
            return bool(self._entry.stored)
        return bool(self._basis) and basis != self._basis and (basis is None or self._serves(key))

    def _serves(self, key: str) -> bool:
        return self._entry.serves(self._context.settings, key)

    def _rebuild_from(self, stored: StoredInput, key: str, now_ns: int) -> list[Message]:
        self._take(key, [], now_ns)
        for rows in stored.rows(key):
            self._take(key, rows, now_ns)
        return self._end_rebuild(now_ns)

    def _take(self, key: str, rows: list[Message], now_ns: int) -> None:
        self._rebuild = self._rebuild or Rebuild(self.name, key, self._state(key), self._context)
        if rows:
            self._revision = max([self._revision, *(row.revision for row in rows if row.revision < 2**62)])
            self._rebuild.take(rows, now_ns)

    def _end_rebuild(self, now_ns: int) -> list[Message]:
        rebuild, self._rebuild = self._rebuild, None
        if not rebuild:
            return []
        results = rebuild.finish(now_ns)
        self._state(rebuild.key).put(_BASIS, self._basis)
        return results

    def _tell(self, keys: Iterable[str], event: str, now_ns: int) -> list[Message]:
        results = []
        for key in keys:
            results += self._open(key, now_ns) + self._instances[key].tell(event, now_ns)
        return self._stamp(results)

    def _stamp(self, results: list[Message]) -> list[Message]:
        """Give the results of one batch the next revision. Among equal revisions the later message holds."""
        self._revision += bool(results)
        for result in results:
            self._revision += type(result) is RemovedMinutes  # It must outrank the minutes before it.
            result.revision = self._revision - _PROVISIONAL_US * self.provisional
        return results

"""The recorder's watch over the other services, so that one that is dead or stuck shows in the database."""

import time
from contextlib import suppress

import msgspec
from kafka.errors import BrokerResponseError

from hydrowatch.core.times import SECOND
from hydrowatch.results.store import state
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import RECORDER, STALLED
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.registry import SERVICES

_WAITING = (STALLED[0], "waiting")
_Waiting = dict[str, dict[str, int]]
"""For each service, the positions at which it has unread input, and when each was first seen."""
_CHECKS_PER_STALL = 20


class StallWatch:
    """A service has stalled when it has input in some partition, and has read none of it for ``stall_s``.

    Workers commit their offsets to their consumer groups. A service that was never run has none.
    """

    def __init__(self, bus: Bus, database: Database, stall_s: float) -> None:
        self._bus, self._database, self._stall_s, self._due_at = bus, database, stall_s, 0.0
        saved = state.StoredState(database, RECORDER).read(*_WAITING)
        self._waiting = msgspec.msgpack.decode(saved, type=_Waiting) if saved else {}

    def check(self) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at, now_ns = time.monotonic() + self._stall_s / _CHECKS_PER_STALL, time.time_ns()
        with suppress(BrokerResponseError):  # The groups' coordinator is moving.
            self._waiting = {
                name: {position: self._waiting.get(name, {}).get(position, now_ns) for position in positions}
                for name in SERVICES
                if (positions := self._unread(name))
            }
            oldest = {name: min(waiting.values()) for name, waiting in self._waiting.items()}
            stalled = {name: at for name, at in oldest.items() if now_ns - at >= self._stall_s * SECOND}
            values = {_WAITING: self._waiting, STALLED: stalled}
            with self._database.transaction() as connection:
                state.write(connection, RECORDER, {k: msgspec.msgpack.encode(v) for k, v in values.items()})

    def _unread(self, service: str) -> list[str]:
        topics = self._bus.topics
        places = [place for topic in SERVICES[service].topics for place in topics.partitions(topic)]
        (committed,) = self._bus.admin.list_group_offsets(topics.name(service)).values()
        ends = self._bus.ends(places) if committed else {}
        return [
            f"{place.topic}-{place.partition}@{at.offset}"
            for place, at in committed.items()
            if 0 <= at.offset < ends.get(place, 0)
        ]

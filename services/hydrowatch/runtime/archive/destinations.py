"""Where a replay's results go: to services of its own, or to those of a ``run`` that is up."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import time_ns

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.levels import MinuteLevels, Placement
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.core.messages.stretches import FinishedMinute, MeasuredStretch
from hydrowatch.core.service import Context
from hydrowatch.core.state import Changes
from hydrowatch.results.store import restoring, state
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.archive import memory
from hydrowatch.runtime.deliver import await_taken
from hydrowatch.runtime.embedded import inbox
from hydrowatch.runtime.embedded.pipeline import Pipeline, stamp_input
from hydrowatch.runtime.host import Host
from hydrowatch.runtime.registry import SERVICES

log = logging.getLogger(__name__)

_OWN_LEVELS = "archive levels"
_MOST_POSTED_MINUTES, _MOST_POSTED_BYTES = 10_000, 2**23
_PATIENCE_S = 60


class OwnServices:
    def __init__(self, database: Database, context: Context) -> None:
        self._database, self._pipeline = database, Pipeline(database, context)
        self.full = False

    def push(self, messages: list[Message]) -> list[Message]:
        return self._pipeline.push(messages)

    def commit(self, remembered: Changes) -> None:
        """Store the results first, so that a job is never remembered without them."""
        self._pipeline.commit()
        with self._database.transaction() as connection:
            state.write(connection, memory.SERVICE, remembered)

    def finish(self, remembered: Changes) -> list[Message]:
        results = self._pipeline.drain() + self._pipeline.finish()
        self.commit(remembered)
        return results


class RunningServices:
    """Posts finished minutes to the inbox of the process that writes to the database.

    The minutes are finished here, by a levels service with state of its own, because that process may lack
    the archive's responses. It still decides whether a minute replaces one that it has measured.
    """

    def __init__(self, database: Database, context: Context) -> None:
        self._database, self._settings = database, context.settings
        context.stored = partial(restoring.read, database)
        self._levels = Host("levels", context, state.StoredState(database, _OWN_LEVELS), time_ns())
        self._begun: set[str] = set()
        self._unposted: list[Message] = []
        self._minutes = self._bytes = 0
        self._posted: list[inbox.Slot] = []

    @property
    def full(self) -> bool:
        """The live services must never be kept from their own input for long."""
        return self._minutes >= _MOST_POSTED_MINUTES or self._bytes >= _MOST_POSTED_BYTES

    def push(self, messages: list[Message]) -> list[Message]:
        measurable = [message for message in messages if isinstance(message, Packet | MeasuredStretch)]
        others = [message for message in messages if not isinstance(message, Packet | MeasuredStretch)]
        self._unposted += stamp_input(others, time_ns())
        self._bytes += sum(len(getattr(message, "data", b"")) for message in others)
        finished = {
            id(minute.result): minute
            for stretch in measurable
            if isinstance(stretch, MeasuredStretch)
            for minute in stretch.minutes
        }
        return self._forward(self._levels.handle(measurable, time_ns()), finished)

    def commit(self, remembered: Changes) -> None:
        self._wait()
        with self._database.transaction() as connection:
            record(connection, self._unposted)
            self._posted = inbox.post(connection, SERVICES, self._unposted)
            state.write(connection, _OWN_LEVELS, self._levels.checkpoint())
            state.write(connection, memory.SERVICE, remembered)
        self._levels.saved()
        self._unposted, self._minutes, self._bytes = [], 0, 0

    def finish(self, remembered: Changes) -> list[Message]:
        results = self._forward(self._levels.finish(time_ns()), {})
        self.commit(remembered)
        self._wait()
        return results

    def _forward(self, results: list[Message], finished: dict[int, FinishedMinute]) -> list[Message]:
        minutes = defaultdict(list)
        for result in results:
            if isinstance(result, MinuteLevels):
                minute = finished.get(id(result)) or FinishedMinute(result, whole=result.coverage == 1)
                minutes[result.channel].append(minute)
                self._minutes += 1
            elif isinstance(result, DeadLetter | Placement):
                self._unposted.append(result)
        for channel, own in minutes.items():
            first = channel not in self._begun
            self._unposted.append(
                MeasuredStretch(channel=channel, minutes=own, replayed=True, begins_replay=first)
            )
        self._begun.update(minutes)
        return results

    def _wait(self) -> None:
        while await_taken(self._database, self._settings, self._posted, _PATIENCE_S).route == "queued":
            log.warning("waiting for the process that writes to %s to take the minutes", self._database.name)


Destination = OwnServices | RunningServices


@contextmanager
def open_destination(database: Database, context: Context) -> Iterator[Destination]:
    with ExitStack() as stack:
        stack.enter_context(database.sole_replay())
        try:
            stack.enter_context(database.sole_writer())
        except WriterBusyError:
            state.refuse_if_on_bus(database)
            log.info("%s is in use, so the minutes go to the services that are running", database.name)
            destination: Destination = RunningServices(database, context)
        else:
            destination = OwnServices(database, context)
        yield destination

"""Where a replay's results go: to services of its own, to those of a ``run`` that is up, or onto the bus."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import time_ns
from typing import TYPE_CHECKING

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.corrections import Removal, RemovedMinutes
from hydrowatch.core.messages.incidents import Position
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.core.messages.stretches import FinishedMinute, MeasuredStretch
from hydrowatch.core.service import Context
from hydrowatch.results.reader import Reader
from hydrowatch.results.store import restoring, state
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.deliver import await_taken
from hydrowatch.runtime.embedded import inbox
from hydrowatch.runtime.embedded.pipeline import Pipeline, stamp_input
from hydrowatch.runtime.host import OWN_KEY, Host
from hydrowatch.runtime.registry import SERVICES

if TYPE_CHECKING:
    from hydrowatch.runtime.kafka.publisher import Publisher
    from hydrowatch.sources.audio.recorders import Recorder

log = logging.getLogger(__name__)

_OWN_LEVELS = "archive levels"
_BEGAN = (OWN_KEY, "began")
"""When the last replay beside a ``run`` began. Its state knows nothing of later removals."""
_MOST_POSTED_MINUTES, _MOST_POSTED_BYTES = 10_000, 2**23
_PATIENCE_S = 60


class Destination(ABC):
    full = False
    """It must be committed before it takes more."""

    @abstractmethod
    def push(self, messages: list[Message]) -> list[Message]:
        """Take input, and return the results that are known of it so far."""

    @abstractmethod
    def commit(self) -> None:
        """Make safe all that was pushed. A file's row is never stored ahead of its minutes."""

    def finish(self) -> list[Message]:
        """End the input, commit, and return the last results."""
        self.commit()
        return []

    def is_incomplete(self, channel: str, minute_ns: int) -> bool:
        """Tell whether a minute is stored with samples missing."""
        return False

    def stale_positions(self, recorders: Collection["Recorder"]) -> list[Message]:
        """Take back the positions of their channels' deployments that these recorders have corrected."""
        return []


class _InDatabase(Destination):
    _database: Database

    def is_incomplete(self, channel: str, minute_ns: int) -> bool:
        stored = Reader(self._database).read(MinuteLevels, channel=channel, time_ns=minute_ns)
        return any(minute.coverage < 1 for minute in stored)

    def stale_positions(self, recorders: Collection["Recorder"]) -> list[Message]:
        reader, channels = Reader(self._database), sorted({one.channel for one in recorders})
        weeks = reader.rows(WeeklyLevels, ["channel", "calibrations"], channel=channels)
        placed = {(week.channel, name): True for week in weeks for name in week.calibrations or ()}
        placed |= {(one.channel, one.calibration): one.latitude is not None for one in recorders}
        return [
            one.withdrawn()
            for one in reader.read(Position, channel=channels)
            if one.calibration.startswith("deployment:") and not placed.get((one.channel, one.calibration))
        ]


class OwnServices(_InDatabase):
    def __init__(self, database: Database, context: Context) -> None:
        self._database, self._pipeline = database, Pipeline(database, context)

    def push(self, messages: list[Message]) -> list[Message]:
        return self._pipeline.push(messages)

    def commit(self) -> None:
        self._pipeline.commit()

    def finish(self) -> list[Message]:
        return self._pipeline.drain() + self._pipeline.finish() + super().finish()


class RunningServices(_InDatabase):
    """Posts finished minutes to the inbox of the process that writes to the database.

    The minutes are finished here, by a levels service with state of its own, because that process may lack
    the archive's responses. It still decides whether a minute replaces one that it has measured.
    """

    def __init__(self, database: Database, context: Context) -> None:
        self._database, self._settings = database, context.settings
        context.stored = partial(restoring.read, database)
        saved, self._began_ns = state.StoredState(database, _OWN_LEVELS), time_ns()
        self._levels = Host("levels", context, saved, self._began_ns)
        since_ns = int(saved.read(*_BEGAN) or 0)
        missed = [one for one in database.read(RemovedMinutes) if one.removed_ns > since_ns]
        self._levels.handle(
            [Removal(channel=one.channel, start_ns=one.start_ns, end_ns=one.end_ns) for one in missed],
            time_ns(),
        )
        self._unposted: list[Message] = []
        self._minutes = self._bytes = 0
        self._posted: list[inbox.Slot] = []

    @property
    def full(self) -> bool:  # type: ignore[override]
        """The live services must never be kept from their own input for long."""
        return self._minutes >= _MOST_POSTED_MINUTES or self._bytes >= _MOST_POSTED_BYTES

    def push(self, messages: list[Message]) -> list[Message]:
        measurable = [message for message in messages if message.topic in SERVICES["levels"].topics]
        others = [message for message in messages if not isinstance(message, Packet | MeasuredStretch)]
        self._unposted += stamp_input(others, time_ns())
        self._bytes += sum(len(getattr(message, "data", b"")) for message in others)
        finished = {
            id(minute.result): minute
            for stretch in measurable
            if isinstance(stretch, MeasuredStretch)
            for minute in stretch.minutes
        }
        results = self._forward(self._levels.handle(measurable, time_ns()), finished)
        if any(isinstance(message, Removal) for message in messages):
            self.commit()  # It must be carried out before the corrected input comes.
        return results

    def commit(self) -> None:
        self._wait()
        with self._database.transaction() as connection:
            record(connection, self._unposted)
            self._posted = inbox.post(connection, SERVICES, self._unposted)
            state.write(connection, _OWN_LEVELS, self._levels.checkpoint() | {_BEGAN: b"%d" % self._began_ns})
        self._levels.saved()
        self._unposted, self._minutes, self._bytes = [], 0, 0

    def finish(self) -> list[Message]:
        results = self._forward(self._levels.finish(time_ns()), {})
        self.commit()
        self._wait()
        return results

    def _forward(self, results: list[Message], finished: dict[int, FinishedMinute]) -> list[Message]:
        minutes = defaultdict(list)
        for result in results:
            if isinstance(result, MinuteLevels):
                minute = finished.get(id(result)) or FinishedMinute(result, whole=result.coverage == 1)
                minutes[result.channel].append(minute)
                self._minutes += 1
            elif isinstance(result, DeadLetter | Position):
                self._unposted.append(result)
        self._unposted += [
            MeasuredStretch(channel=c, minutes=own, replayed=True) for c, own in minutes.items()
        ]
        return results

    def _wait(self) -> None:
        while await_taken(self._database, self._settings, self._posted, _PATIENCE_S).route == "queued":
            log.warning("waiting for the process that writes to %s to take the minutes", self._database.name)


class OnBus(Destination):
    def __init__(self, publisher: "Publisher") -> None:
        self._publisher = publisher

    def push(self, messages: list[Message]) -> list[Message]:
        removes = any(isinstance(message, Removal) for message in messages)
        if removes or any(isinstance(message, RecordedFile) for message in messages):
            self.commit()
        self._publisher.publish(stamp_input(messages, time_ns()))
        if removes:  # it must be on the bus before the corrected input
            self.commit()
        return []

    def commit(self) -> None:
        self._publisher.flush()


@contextmanager
def open_destination(context: Context) -> Iterator[Destination]:
    with ExitStack() as stack:
        if context.settings.kafka.servers:
            from hydrowatch.runtime.kafka.client import connect
            from hydrowatch.runtime.kafka.publisher import Publisher

            yield OnBus(Publisher(stack.enter_context(connect(context.settings.kafka))))
            return
        database = stack.enter_context(Database(context.settings.db, create=True))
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

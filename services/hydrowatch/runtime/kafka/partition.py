"""The work of one Kafka partition: its input offsets, its state and its results."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from kafka import TopicPartition
from sqlalchemy.exc import DataError

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.host import OWN_KEY, Host
from hydrowatch.runtime.kafka import recorder_offsets
from hydrowatch.runtime.kafka.checkpoint_log import CheckpointLog
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.runtime.kafka.reading import read
from hydrowatch.runtime.pace import Pace, alerts_in
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.registry import SERVICES

log = logging.getLogger(__name__)

RECORDER = "recorder"
Records = Mapping[TopicPartition, Sequence[Any]]

_PROGRESS = (OWN_KEY, "mark")


class Partition(ABC):
    """The work of one partition number, across all the topics that a service reads."""

    def __init__(self, bus: Bus, topics: Iterable[str], number: int, probe: Probe) -> None:
        self._bus, self._number, self._probe = bus, number, probe
        self._publisher = Publisher(bus)
        self.topics = {place: topic for topic in topics for place in bus.topics.partitions(topic, number)}
        self.offsets: dict[TopicPartition, int] = {}
        """The next offset to read in each topic, where that is known."""
        self.watched: list[TopicPartition] = list(self.topics)
        """The partitions whose ends ``observe`` needs."""

    @abstractmethod
    def handle(self, records: Records) -> None: ...

    def observe(self, ends: Mapping[TopicPartition, int], caught_up: bool) -> None:  # noqa: B027
        """The worker calls this about once a second while the bus answers, with the latest end offsets."""

    def checkpoint(self, *, if_due: bool = False) -> bool:
        return False

    def close(self) -> None:  # noqa: B027
        pass

    def _name(self, place: TopicPartition) -> str:
        return f"{self._bus.topics.identity(self.topics[place])} {place.partition}"

    def _resume(self, saved: Mapping[str, int]) -> None:
        self.offsets = {place: saved[name] for place in self.topics if (name := self._name(place)) in saved}


class _Progress(msgspec.Struct):
    """What a checkpoint holds beside the service's state. ``width`` is the number of partitions."""

    width: int
    offsets: dict[str, int] = {}
    outbox: list[Alert] = []
    """Alerts that are published only after this checkpoint has been saved."""


class ServicePartition(Partition):
    """Publishes results, waits until the bus has them, and only then saves state and offsets."""

    def __init__(self, bus: Bus, service: str, number: int, probe: Probe, context: Context) -> None:
        super().__init__(bus, SERVICES[service].topics, number, probe)
        self._service, now_ns = service, time.time_ns()
        self._state = TopicPartition(bus.topics.state(service), number)
        self._checkpoints = CheckpointLog(bus, self._state, probe.beat)
        self.watched.append(self._state)
        saved = self._checkpoints.read(*_PROGRESS)
        self._progress = (
            msgspec.msgpack.decode(saved, type=_Progress) if saved else _Progress(bus.topics.width)
        )
        if self._progress.width != bus.topics.width:
            raise InputError(
                f"the topics had {self._progress.width} partitions and now have {bus.topics.width}, "
                f"which parts channels from their state: replay into a new prefix instead"
            )
        self._resume(self._progress.offsets)
        self._host = Host(service, context, self._checkpoints, now_ns)
        self._pace = Pace(context.settings, resumed=bool(self._progress.offsets))
        self._held_alerts: list[Any] = []
        self._send(self._progress.outbox)
        self._host.reserve()
        self.checkpoint()

    def handle(self, records: Records) -> None:
        home = self._bus.topics.home
        mine: list[Message] = []
        rejects: list[Message] = []
        ended: set[str] = set()
        for place, batch in records.items():
            topic = self.topics[place]
            reading = read(self._service, TOPICS[topic], batch)
            strays = {key for key in {m.key for m in reading.messages} if home(key) != self._number}
            mine += [m for m in reading.messages if m.key not in strays] if strays else reading.messages
            ended |= reading.ended - strays
            if self._service == _first_reader(topic):  # once is enough for all of a topic's readers
                rejects += reading.rejects
                if strays:
                    self._send(m for m in reading.messages if m.key in strays)
            self._pace.took(reading.size_bytes)
            self.offsets[place] = batch[-1].offset + 1
        now_ns = time.time_ns()
        results = rejects + self._host.handle(mine, now_ns) + self._host.finish(now_ns, sorted(ended))
        self._emit(sum(map(len, records.values())), results)

    def observe(self, ends: Mapping[TopicPartition, int], caught_up: bool) -> None:
        self._checkpoints.verify(ends[self._state])
        if self._pace.tick_due(caught_up):
            self._emit(0, self._host.tick(time.time_ns()))

    def checkpoint(self, *, if_due: bool = False) -> bool:
        if if_due and not self._pace.checkpoint_due():
            return False
        self._publisher.flush()
        changes = self._host.checkpoint()
        offsets = {self._name(place): at for place, at in self.offsets.items()}
        progress = _Progress(self._progress.width, offsets, self._held_alerts)
        if changes or progress != self._progress:
            self._checkpoints.commit(changes | {_PROGRESS: msgspec.msgpack.encode(progress)})
            self._host.saved()
            self._progress, self._held_alerts = progress, []
            self._send(progress.outbox)
            self._publisher.flush()
        self._pace.saved()
        return True

    def close(self) -> None:
        self._checkpoints.close()

    def _emit(self, inputs: int, results: list[Message]) -> None:
        self._probe.seen(inputs, results)
        self._held_alerts = alerts_in(results)
        self._send(result for result in results if not isinstance(result, Alert))
        if self._held_alerts:
            self.checkpoint()

    def _send(self, messages: Iterable[Message]) -> None:
        for message in messages:
            try:
                self._publisher.send(message)
            except InputError as error:
                log.error("%s: a message for %s cannot be sent: %s", self._service, message.key, error)
                self._publisher.send(_reject(self._service, message, str(error)))


class RecorderPartition(Partition):
    """Stores results, with its offsets in the same transaction, so a restored database is filled in."""

    def __init__(self, bus: Bus, number: int, probe: Probe, database: Database) -> None:
        super().__init__(bus, [topic for topic, kind in TOPICS.items() if kind.table], number, probe)
        self._database = database
        self._resume(recorder_offsets.read_offsets(database))

    def handle(self, records: Records) -> None:
        readings = [read(RECORDER, TOPICS[self.topics[place]], batch) for place, batch in records.items()]
        offsets = {place: batch[-1].offset + 1 for place, batch in records.items()}
        with self._database.transaction() as connection:
            rejects = [letter for reading in readings for letter in reading.rejects]
            rejects += _store(connection, [message for reading in readings for message in reading.messages])
            self._publisher.publish(rejects)
            self._publisher.flush()
            recorder_offsets.write_offsets(
                connection, {self._name(place): at for place, at in offsets.items()}
            )
        self.offsets |= offsets
        self._probe.seen(sum(map(len, records.values())), rejects)


def _store(connection: Any, messages: list[Message]) -> list[DeadLetter]:
    """Store the messages. Those that the database refuses, as for a NUL, become dead letters."""
    savepoint = connection.begin_nested() if connection.dialect.name != "sqlite" else None
    try:
        record(connection, messages)
    except (DataError, OverflowError) as error:
        if savepoint:
            savepoint.rollback()
        if half := len(messages) // 2:
            return _store(connection, messages[:half]) + _store(connection, messages[half:])
        return [_reject(RECORDER, messages[0], f"cannot be stored: {getattr(error, 'orig', error)}")]
    if savepoint:
        savepoint.commit()
    return []


def _reject(service: str, message: Message, reason: str) -> DeadLetter:
    origin = f"{message.topic} {message.key}"
    return DeadLetter.of(service, origin, reason, msgspec.json.encode(message), time.time_ns())


def _first_reader(topic: str) -> str:
    return next(name for name, entry in SERVICES.items() if topic in entry.topics)

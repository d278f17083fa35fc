"""The recorder on Kafka: it stores results, and gives them back to services that have lost their state."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext

from kafka import TopicPartition
from sqlalchemy import Connection
from sqlalchemy.exc import DataError, IntegrityError

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.core.messages.checkpoints import RestorePart
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.results.store import schema, state
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record
from hydrowatch.results.store.state import RECORDER, bus_prefix
from hydrowatch.runtime.embedded.pipeline import saved_values
from hydrowatch.runtime.kafka import restore
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.partition import Fetches, Partition, reject
from hydrowatch.runtime.kafka.reading import read
from hydrowatch.runtime.kafka.stall_watch import StallWatch
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.registry import SERVICES

log = logging.getLogger(__name__)


def bind(database: Database, prefix: str) -> None:
    """Tie the database to one topic prefix, so that a backtest cannot write over live results.

    A database that ``run`` has filled can be tied once ``run`` has stopped.
    """
    if bus_prefix(database) is None:
        row = {"service": RECORDER, "key": "bus", "name": "prefix", "value": prefix.encode()}
        with database.sole_writer(), database.transaction() as connection:
            try:
                connection.execute(schema.state.insert(), row)
            except IntegrityError:  # another recorder was quicker
                connection.rollback()
    if (bound := bus_prefix(database)) != prefix:
        raise InputError(
            f"{database.name} holds the results of the topics {bound}*: "
            f"give those of {prefix}* a database of their own"
        )


class RecorderPartition(Partition):
    """Stores results, with its offsets in the same transaction, so a restored database is filled in."""

    def __init__(self, bus: Bus, number: int, probe: Probe, database: Database, stall_s: float) -> None:
        super().__init__(bus, [topic for topic, kind in TOPICS.items() if kind.table], number, probe)
        self._database = database
        self._stall_watch = StallWatch(bus, database, stall_s) if number == 0 else None
        self._result_places = [place for place in self.topics if place != self.restore_place]
        self._requests: dict[str, tuple[RestorePart, dict[TopicPartition, int]]] = {}
        """Each sender's latest request, with the offsets up to which results must be stored first."""
        self._resume({name: int(at) for name, at in saved_values(database, RECORDER, "offsets").items()})

    def handle(self, records: Fetches) -> None:
        results = dict(records)
        if requests := results.pop(self.restore_place, None):
            for request in restore.parts_for(RECORDER, requests):
                ends = self._bus.ends(self._result_places) if request.after_storing else {}
                self._requests[request.sender] = request, ends
        self._answer()
        if any(fetched.rolled_back for fetched in records.values()):
            self._announce_loss()
        readings = [read(RECORDER, TOPICS[self.topics[at]], at, fetched) for at, fetched in results.items()]
        offsets = {place: fetched.next_offset for place, fetched in records.items()}
        with self._database.transaction() as connection:
            rejects = [letter for reading in readings for letter in reading.rejects]
            rejects += _store(connection, [message for reading in readings for message in reading.messages])
            self._publisher.publish(rejects)
            self._publisher.flush()
            # A successor must find the requests that are still open.
            done = [place for place in offsets if not (self._requests and place == self.restore_place)]
            saved = {("offsets", self._name(place)): b"%d" % offsets[place] for place in done}
            state.write(connection, RECORDER, dict(saved))
        self.offsets |= offsets
        self._probe.seen(sum(len(fetched.records) for fetched in results.values()), rejects)
        self._answer()

    def observe(self, ends: Mapping[TopicPartition, int], caught_up: bool) -> None:
        if self._stall_watch:
            self._stall_watch.check()

    def _answer(self) -> None:
        for request, ends in list(self._requests.values()):
            if any(self.offsets[place] < end for place, end in ends.items()):
                continue
            del self._requests[request.sender]
            try:
                restore.answer(self._bus, self._database, request, self._probe.beat)
            except (KeyError, TypeError, InputError) as error:
                log.error("%s cannot be restored: %r", request.sender, error)
                self._publisher.send(reject(RECORDER, request, f"cannot be answered: {error!r}"))

    def _announce_loss(self) -> None:
        """The database holds results that the bus no longer has, so the services' state may lack them too."""
        for service in (name for name, entry in SERVICES.items() if entry.stored):
            self._publisher.send_to(self.restore_place, RestorePart(to=service, step="lost"))


def _store(connection: Connection, messages: list[Message]) -> list[DeadLetter]:
    """Store the messages. Those that the database refuses, as for a NUL, become dead letters."""
    try:
        with nullcontext() if connection.dialect.name == "sqlite" else connection.begin_nested():
            record(connection, messages)
    except (DataError, OverflowError) as error:
        if half := len(messages) // 2:
            return _store(connection, messages[:half]) + _store(connection, messages[half:])
        return [reject(RECORDER, messages[0], f"cannot be stored: {getattr(error, 'orig', error)}")]
    return []

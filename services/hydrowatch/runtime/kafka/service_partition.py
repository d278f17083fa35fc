"""A service's work on one Kafka partition: its input, its checkpoints, and restoring its state."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

import msgspec
from kafka import TopicPartition

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.checkpoints import RestorePart
from hydrowatch.core.messages.corrections import Removal
from hydrowatch.core.service import Context
from hydrowatch.results.store.migrations.saved_state import facts_in_state
from hydrowatch.results.store.state import RECORDER
from hydrowatch.runtime.host import OWN_KEY, Host
from hydrowatch.runtime.kafka import restore
from hydrowatch.runtime.kafka.checkpoint_log import CheckpointLog
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.fetcher import Fetched
from hydrowatch.runtime.kafka.membership import has_workers
from hydrowatch.runtime.kafka.partition import Fetches, Partition, reject
from hydrowatch.runtime.kafka.reading import read
from hydrowatch.runtime.pace import Pace, alerts_in
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.registry import SERVICES

log = logging.getLogger(__name__)

_PROGRESS = (OWN_KEY, "mark")


class _Progress(msgspec.Struct):
    """What a checkpoint holds beside the service's state. ``width`` is the number of partitions."""

    width: int
    offsets: dict[str, int] = {}
    outbox: list[Alert] = []
    """Alerts that are published only after this checkpoint has been saved."""
    provisional: bool = False
    """The recorder has yet to confirm that this state lacks nothing that the database holds."""


class ServicePartition(Partition):
    """Publishes results, waits until the bus has them, and only then saves state and offsets.

    Without state it first asks the recorder for stored results. If no answer comes in time it works on, with
    revisions that replace no stored result. Rows that come later replace its state, and it rereads its input.
    """

    def __init__(self, bus: Bus, service: str, number: int, probe: Probe, context: Context) -> None:
        entry = SERVICES[service]
        super().__init__(bus, entry.topics, None if entry.whole_fleet else number, probe)
        self._service, self._context = service, context
        self._state = TopicPartition(state_topic(bus, service), number)
        self._checkpoints = CheckpointLog(bus, self._state, probe.beat)
        self.watched.append(self._state)
        saved = self._checkpoints.read(*_PROGRESS)
        self._progress = _Progress(bus.topics.width, provisional=bool(SERVICES[service].stored))
        if saved:
            self._progress = msgspec.msgpack.decode(saved, type=_Progress)
        if self._progress.width != bus.topics.width:
            raise InputError(
                f"the topics had {self._progress.width} partitions and now have {bus.topics.width}, "
                f"which parts channels from their state: replay into a new prefix instead"
            )
        self._resume(self._progress.offsets)
        self._request: restore.Request | None = None
        self._recorder_answers = False
        self._held_alerts: list[Any] = []
        self._send(self._progress.outbox)
        self._host = Host(service, context, self._checkpoints, time.time_ns())
        self._pace = Pace(context.settings, resumed=bool(saved))
        self._rebuilding = False
        self._outdated = bool(saved) and self._host.is_outdated
        """The state rests on another version or other settings, so no input is read before the rebuild."""
        if self._outdated:
            self._send(facts_in_state(service, self._checkpoints))
        elif not saved:
            self._host.mark_current()
        if self._progress.provisional or self._outdated:
            self._ask(has_published=bool(saved))
        self._host.reserve()
        self.checkpoint()

    @property
    def to_read(self) -> Mapping[TopicPartition, int]:
        place = self.restore_place
        return {place: self.offsets[place]} if self.obstacle else self.offsets

    def handle(self, records: Fetches) -> None:
        records = dict(records)
        if fetched := records.pop(self.restore_place, None):
            self.offsets[self.restore_place] = fetched.next_offset
            for part in restore.parts_for(self._service, fetched):
                self._follow_recorder(part)
                records = {}  # They are fetched again, if their offsets still hold.
        if records:
            self._compute(records)
        if any(fetched.expired and TOPICS[self.topics[at]].table for at, fetched in records.items()):
            self._ask_again()  # The recorder may have stored what expired here.

    def observe(self, ends: Mapping[TopicPartition, int], caught_up: bool) -> None:
        self._checkpoints.verify(ends[self._state])
        if self.obstacle and self._request and not (self._recorder_answers or self._outdated):
            waited_s = time.monotonic() - self._request.sent_at
            if waited_s > self._bus.settings.session_s and not has_workers(self._bus, RECORDER):
                self.obstacle = None
                log.warning(
                    "%s: partition %d has no saved state, and no recorder answers. Until one does, "
                    "its results are provisional, and replace none that are stored",
                    self._service,
                    self._state.partition,
                )
        elif not self.obstacle and self._pace.tick_due(caught_up):
            self._emit(0, self._host.tick(time.time_ns()))

    def checkpoint(self, *, if_due: bool = False) -> bool:
        if if_due and not self._pace.checkpoint_due():
            return False
        self._publisher.flush()
        changes = self._host.checkpoint()
        offsets = {self._name(place): at for place, at in self.offsets.items()}
        progress = _Progress(self._progress.width, offsets, self._held_alerts, self._request is not None)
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

    def _compute(self, records: Fetches) -> None:
        home = self._bus.topics.home
        mine: list[Message] = []
        rejects: list[Message] = []
        ended: set[str] = set()
        for place, fetched in (records := self._in_turn(records)).items():
            topic = self.topics[place]
            reading = read(self._service, TOPICS[topic], place, fetched)
            strays = {
                key for key in {m.key for m in reading.messages} if self._number not in (None, home(key))
            }
            mine += [m for m in reading.messages if m.key not in strays] if strays else reading.messages
            ended |= reading.ended - strays
            if self._service == _first_reader(topic):  # once is enough for all of a topic's readers
                rejects += reading.rejects
                if strays:
                    self._send(m for m in reading.messages if m.key in strays)
            self._pace.took(reading.size_bytes)
            self.offsets[place] = fetched.next_offset
        now_ns = time.time_ns()
        results = rejects + self._host.handle(mine, now_ns) + self._host.finish(now_ns, sorted(ended))
        self._emit(sum(len(fetched.records) for fetched in records.values()), results)

    def _in_turn(self, records: Fetches) -> Fetches:
        """Return the records to read now, so that a removal keeps its place among the other topics' input.

        The rest are fetched again. A removal that is older than the packets on the bus is passed over, as
        the corrected input that followed it may have expired.
        """
        places = [p for p in records if issubclass(TOPICS[self.topics[p]], Removal) and records[p].records]
        if not places:
            return records
        fetched = records[places[0]]
        given_ms = fetched.records[0].timestamp
        earlier = {}
        for place, other in records.items():
            if place not in places and (
                own := list(takewhile(lambda r: r.timestamp < given_ms, other.records))
            ):
                earlier[place] = replace(other, records=own, next_offset=own[-1].offset + 1)
        is_old = given_ms < 1000 * (time.time() - 86_400 * self._bus.settings.packet_days)
        first = Fetched(fetched.records[0].offset + 1, [] if is_old else fetched.records[:1])
        return earlier or {places[0]: first}

    def _ask(self, *, has_published: bool = True) -> None:
        self._publisher.flush()
        wanted = SERVICES[self._service].stored
        self._request = restore.Request(
            self._bus, self._service, wanted, self._number, after_storing=has_published
        )
        self.offsets[self.restore_place] = self._request.offset
        self._host.provisional, self.obstacle = True, "asking the recorder for stored results"

    def _ask_again(self) -> None:
        if not self._request:
            self._ask()
            self.checkpoint()

    def _follow_recorder(self, part: RestorePart) -> None:
        if part.step == "lost":
            self._ask_again()
        if not self._request or not self._request.is_answered_by(part):
            return
        now_ns = time.time_ns()
        self._recorder_answers = part.step != "end"
        if part.step == "begin" and part.keys and not self.obstacle:
            self._ask()  # This answer lacks the provisional results, some of which may have to be withdrawn.
        elif part.step == "begin" and (part.keys or self._outdated):
            self.obstacle, self._rebuilding = "restoring its state from the database", True
            self._checkpoints.clear(but=OWN_KEY)
            self._host = Host(self._service, self._context, self._checkpoints, now_ns)
            self.offsets |= self._bus.starts([place for place in self.topics if place != self.restore_place])
        elif part.step == "rows" and self._rebuilding:
            self._probe.beat()
            self._pace.took(len(part.rows))
            self._emit(0, self._host.rebuild(part.rows_key, restore.rows_of(part), now_ns))
        elif part.step == "end":
            if self._rebuilding:
                self._emit(0, self._host.end_rebuild(now_ns))
                self._host.mark_current()
                self._rebuilding = self._outdated = False
                self._pace = Pace(self._context.settings, resumed=True)
                log.warning(
                    "%s: partition %d is restored from the database", self._service, self._state.partition
                )
            self._request, self._host.provisional, self.obstacle = None, False, None
            self._host.reserve()
            self.checkpoint()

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
                self._publisher.send(reject(self._service, message, str(error)))


def state_topic(bus: Bus, service: str) -> str:
    """Return the topic of a service's state. Its partitions are what the service's workers share out."""
    return bus.topics.state(service, 1 if SERVICES[service].whole_fleet else None)


def _first_reader(topic: str) -> str:
    return next(name for name, entry in SERVICES.items() if topic in entry.topics)

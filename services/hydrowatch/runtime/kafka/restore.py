"""Restoring lost state: a worker asks on the topic ``restore``, and the recorder answers from its database.

A worker cannot tell a new bus from one that has lost its data, so every partition without state asks.
"""

import logging
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

import msgspec
from kafka import TopicPartition
from kafka.errors import KafkaError

from hydrowatch.core.errors import InputError, StoreError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.messages.checkpoints import RestorePart, Stored
from hydrowatch.results.store import restoring
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import RECORDER
from hydrowatch.runtime.kafka.checkpoint_log import PART_BYTES
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.fetcher import Fetched
from hydrowatch.runtime.kafka.publisher import Publisher

log = logging.getLogger(__name__)


class Request:
    """One request for stored rows. It is sent when it is made."""

    def __init__(
        self,
        bus: Bus,
        sender: str,
        wanted: Sequence[Stored],
        number: int | None,
        *,
        after_storing: bool = False,
    ) -> None:
        """``number`` is the partition whose keys are wanted, or None for all keys."""
        self.place, self.sent_at = place_of(bus, number or 0), time.monotonic()
        self._id, self._answer = uuid4().hex, ""
        request = RestorePart(
            to=RECORDER,
            step="request",
            sender=sender,
            request=self._id,
            wanted=list(wanted),
            partition=number,
            after_storing=after_storing,
        )
        publisher = Publisher(bus)
        future = publisher.send_to(self.place, request)
        publisher.flush()
        self.offset: int = future.get().offset

    def is_answered_by(self, part: RestorePart) -> bool:
        """A recorder that fails starts its answer again. Only the answer that began last counts."""
        if part.request == self._id and part.step == "begin":
            self._answer = part.answer
        return part.request == self._id and part.answer == self._answer


def place_of(bus: Bus, number: int) -> TopicPartition:
    return TopicPartition(bus.topics.name(RestorePart.topic), number)


def parts_for(name: str, fetched: Fetched) -> Iterator[RestorePart]:
    return _parts(name, fetched.records)


def _parts(name: str, records: Iterable[Any]) -> Iterator[RestorePart]:
    for record in records:
        if record.key == name.encode():
            with suppress(InputError):  # not one of ours
                yield wire.decode(RestorePart, record.value)


def rows_of(part: RestorePart) -> list[Message]:
    return restoring.messages(part.rows_topic, msgspec.msgpack.decode(zlib.decompress(part.rows)))


def ask_for_rows(bus: Bus, service: str, beat: Callable[[], None], stored: Stored) -> list[Message]:
    """This is ``Context.stored`` on the bus. It waits for the recorder's answer."""
    assert stored.only
    sender, key, rows = f"{service} rows", stored.only[0], list[Message]()
    try:
        request = Request(bus, sender, [stored], bus.topics.home(key))
        bus.reader.assign([request.place])
        bus.reader.seek(request.place, request.offset)
        while time.monotonic() < request.sent_at + bus.settings.session_s:
            beat()
            parts = _parts(sender, bus.reader.poll(timeout_ms=500).get(request.place, []))
            for part in filter(request.is_answered_by, parts):
                if part.step == "begin":
                    rows.clear()
                elif part.step == "rows":
                    rows += rows_of(part)
                else:
                    return rows
    except KafkaError as error:  # The service's host would take any other error for a fault of the input.
        raise StoreError(f"the stored {stored.topic} of {key} cannot be asked for: {error!r}") from None
    raise StoreError(f"late input of {key} needs its stored {stored.topic}, and no recorder answers")


def answer(bus: Bus, database: Database, request: RestorePart, beat: Callable[[], None]) -> None:
    """Send the rows that were asked for, key by key."""
    publisher, place = Publisher(bus), place_of(bus, request.partition or 0)
    reply = RestorePart(to=request.sender, step="begin", request=request.request, answer=uuid4().hex)
    wanted = [(stored, set(restoring.keys(database, stored))) for stored in request.wanted]
    keys = {key for _, found in wanted for key in found if request.partition in (None, bus.topics.home(key))}
    if keys and not any(stored.only for stored in request.wanted):
        log.info("restoring %d of the keys of %s from %s", len(keys), request.sender, database.name)
    publisher.send_to(place, msgspec.structs.replace(reply, keys=len(keys)))
    for key in sorted(keys):
        for stored, found in wanted:
            for rows in _packed(restoring.rows(database, stored, key) if key in found else []):
                beat()
                fields = {"step": "rows", "rows_topic": stored.topic, "rows_key": key, "rows": rows}
                publisher.send_to(place, msgspec.structs.replace(reply, **fields))
    publisher.send_to(place, msgspec.structs.replace(reply, step="end"))
    publisher.flush()


def _packed(rows: Iterable[dict[str, object]]) -> Iterator[bytes]:
    """Yield the rows in runs that fit a message."""
    run: list[msgspec.Raw] = []
    size = 0
    for row in map(msgspec.msgpack.encode, rows):
        if run and size + len(row) > PART_BYTES:
            yield zlib.compress(msgspec.msgpack.encode(run), 1)
            run, size = [], 0
        run.append(msgspec.Raw(row))
        size += len(row)
    if run:
        yield zlib.compress(msgspec.msgpack.encode(run), 1)

"""How commands reach the services, however those are run."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Literal, NamedTuple, TypeVar

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.processes import default_count
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.archive.workers import local_workers
from hydrowatch.runtime.embedded import inbox, judging
from hydrowatch.runtime.embedded.pipeline import Pipeline, stamp_input
from hydrowatch.runtime.registry import SERVICES

M = TypeVar("M", bound=Message)

_BATCH_BYTES = 2**21
"""Services take this much at a time, which bounds memory and keeps them near their live input."""


class Delivery(NamedTuple):
    route: Literal["stored", "queued", "published"]
    """``queued`` means that the messages are in the database, and its writer has not yet taken them."""
    results: list[Message]
    """What the messages led to, if this process did the work. Long input is processed in batches, and
    rows with a ``time_field`` are returned only for the last one."""


def deliver(
    settings: Settings, messages: Iterable[Message], wait_s: float = 10, *, as_last_judged: bool = False
) -> Delivery:
    """Give input to the services: on the bus if one is set, else to ``run`` if it is up, else here.

    With ``as_last_judged``, settings that are not given are those by which the history was last judged.
    """
    batches = _batches(messages)
    if settings.kafka.servers:
        _publish(settings, batches)
        return Delivery("published", [])
    with Database(settings.db, create=True) as database:
        settings = judging.as_last_judged(database, settings) if as_last_judged else settings
        with ExitStack() as stack:
            try:
                stack.enter_context(database.sole_writer())
            except WriterBusyError:
                return _post(database, settings, batches, wait_s)
            return _process(database, settings, batches)


def await_taken(database: Database, settings: Settings, entries: list[inbox.Slot], wait_s: float) -> Delivery:
    """Wait until the database's writer has taken these inbox entries. If it stops, take them here."""
    deadline = time.monotonic() + wait_s
    while set(entries).intersection(inbox.waiting(database)):
        if time.monotonic() > deadline:
            return Delivery("queued", [])
        time.sleep(0.1)
        with suppress(WriterBusyError), database.sole_writer():
            return _process(database, settings, [])
    return Delivery("stored", [])


def subscribe(
    settings: Settings, kind: type[M], *, from_start: bool = False, follow: bool = True
) -> Iterator[M]:
    """Yield the messages of one topic so far and, with ``follow``, to come. This joins no consumer group."""
    from hydrowatch.runtime.kafka.client import connect
    from hydrowatch.runtime.kafka.fetcher import Fetcher

    with connect(settings.kafka) as bus:
        fetcher, places = Fetcher(bus), bus.topics.partitions(kind.topic)
        ends = bus.ends(places)
        offsets = bus.starts(places) if from_start else dict(ends)
        while follow or any(offsets[place] < ends[place] for place in places):
            for place, fetched in fetcher.fetch(offsets, 1).items():
                offsets[place] = fetched.next_offset
                for item in fetched.records:
                    try:
                        message = wire.decode(kind, item.value, (item.key or b"").decode(errors="replace"))
                    except InputError:
                        continue  # the recorder makes a dead letter of it
                    yield message


def _batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    batch, size = [], 0
    for message in messages:
        batch.append(message)
        if (size := size + len(msgspec.msgpack.encode(message))) > _BATCH_BYTES:
            yield stamp_input(batch, time.time_ns())
            batch, size = [], 0
    yield stamp_input(batch, time.time_ns())


def _process(database: Database, settings: Settings, batches: Iterable[list[Message]]) -> Delivery:
    context = Context(settings)
    with closing(local_workers(context, default_count())):
        pipeline = Pipeline(database, context)
        results = pipeline.drain()
        for number, batch in enumerate(batches):
            if number:
                results += pipeline.finish(["forecaster"])
                results = [result for result in results if not result.time_field]
                pipeline.commit()
            results += pipeline.push(batch)
        results += pipeline.finish()
        pipeline.commit()
    return Delivery("stored", results)


def _post(
    database: Database, settings: Settings, batches: Iterable[list[Message]], wait_s: float
) -> Delivery:
    delivery = Delivery("stored", [])
    for batch in batches:
        with database.transaction() as connection:
            record(connection, batch)
            entries = inbox.post(connection, SERVICES, batch)
        delivery = await_taken(database, settings, entries, wait_s if delivery.route == "stored" else 0)
    return delivery


def _publish(settings: Settings, batches: Iterable[list[Message]]) -> None:
    from hydrowatch.runtime.kafka.client import connect
    from hydrowatch.runtime.kafka.publisher import Publisher

    with connect(settings.kafka) as bus:
        publisher = Publisher(bus)
        publisher.publish(message for batch in batches for message in batch)
        publisher.flush()

"""How commands reach the services, however those are run."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.embedded import inbox, judging
from hydrowatch.runtime.embedded.pipeline import Pipeline, stamp_input
from hydrowatch.runtime.registry import SERVICES

M = TypeVar("M", bound=Message)


class Delivery(NamedTuple):
    route: Literal["stored", "queued", "published"]
    """``queued`` means that the messages are in the database, and its writer has not yet taken them."""
    results: list[Message]
    """What the messages led to, if this process did the work."""


def deliver(
    settings: Settings, messages: Iterable[Message], wait_s: float = 10, *, as_last_judged: bool = False
) -> Delivery:
    """Give input to the services: on the bus if one is set, else to ``run`` if it is up, else here.

    With ``as_last_judged``, settings that are not given are those by which the stored weeks were judged.
    """
    batch = stamp_input(list(messages), time.time_ns())
    if settings.kafka.servers:
        _publish(settings, batch)
        return Delivery("published", [])
    with Database(settings.db, create=True) as database:
        settings = judging.as_last_judged(database, settings) if as_last_judged else settings
        with suppress(WriterBusyError):
            return _process(database, settings, batch)
        with database.transaction() as connection:
            record(connection, batch)
            entries = inbox.post(connection, SERVICES, batch)
        return await_taken(database, settings, entries, wait_s)


def await_taken(database: Database, settings: Settings, entries: list[inbox.Slot], wait_s: float) -> Delivery:
    """Wait until the database's writer has taken these inbox entries. If it stops, take them here."""
    deadline = time.monotonic() + wait_s
    while set(entries).intersection(inbox.waiting(database)):
        if time.monotonic() > deadline:
            return Delivery("queued", [])
        time.sleep(0.1)
        with suppress(WriterBusyError):
            return _process(database, settings, [])
    return Delivery("stored", [])


def subscribe(settings: Settings, kind: type[M], *, from_start: bool = False) -> Iterator[M]:
    """Yield the messages of one topic as they come, without end. This joins no consumer group."""
    from hydrowatch.runtime.kafka.client import connect
    from hydrowatch.runtime.kafka.fetcher import Fetcher

    with connect(settings.kafka) as bus:
        fetcher, places = Fetcher(bus), bus.topics.partitions(kind.topic)
        offsets = bus.starts(places) if from_start else bus.ends(places)
        while True:
            for place, fetched in fetcher.fetch(offsets, 1).items():
                offsets[place] = fetched.next_offset
                for item in fetched.records:
                    try:
                        message = wire.decode(kind, item.value, (item.key or b"").decode(errors="replace"))
                    except InputError:
                        continue  # the recorder makes a dead letter of it
                    yield message


def _process(database: Database, settings: Settings, batch: list[Message]) -> Delivery:
    with database.sole_writer():
        pipeline = Pipeline(database, Context(settings))
        results = pipeline.drain() + pipeline.push(batch) + pipeline.finish()
        pipeline.commit()
    return Delivery("stored", results)


def _publish(settings: Settings, batch: list[Message]) -> None:
    from hydrowatch.runtime.kafka.client import connect
    from hydrowatch.runtime.kafka.publisher import Publisher

    with connect(settings.kafka) as bus:
        publisher = Publisher(bus)
        publisher.publish(batch)
        publisher.flush()

"""Finds the facts that releases up to 0.2.0 kept only in a service's state, in a database or on Kafka."""

from collections.abc import Iterator

import msgspec

from hydrowatch.core.messages.levels import ImportedWeek
from hydrowatch.core.state import SavedState


def facts_in_state(service: str, saved: SavedState) -> Iterator[ImportedWeek]:
    for key in saved.keys() if service == "percentiles" else ():
        for name in (name for name in saved.names(key) if name.startswith("imported/")):
            yield from weeks_in_page(saved.read(key, name) or b"")


def weeks_in_page(page: bytes) -> list[ImportedWeek]:
    return msgspec.msgpack.decode(page, type=list[ImportedWeek])

"""Following alerts or incidents as they change, in the database or on the bus."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

import msgspec

from hydrowatch.cli.app import open_results
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Incident

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

News = TypeVar("News", Alert, Incident)

POLL_S = 1


def changes(settings: Settings, kind: type[News], follow: bool) -> Iterator[News]:
    """Yield the stored rows, oldest first, and with ``follow`` each change. The bus gives changes only."""
    if follow and settings.kafka.servers:
        from hydrowatch.runtime.deliver import subscribe

        yield from _without_repeats(subscribe(settings, kind), [])
        return

    with open_results(settings.db) as reader:
        everything = reader.including_withdrawn()  # whoever follows an alert is told of its withdrawal
        revisions, rows = _revisions(everything, kind), reader.read(kind)
        yield from _in_order(rows)
        if follow:
            yield from _without_repeats(_polled(everything, kind, revisions), rows)


def _revisions(reader: "Reader", kind: type[News]) -> set[tuple[str, int]]:
    return {(row.id, row.revision) for row in reader.rows(kind, ("id", "revision"))}


def _polled(reader: "Reader", kind: type[News], revisions: set[tuple[str, int]]) -> Iterator[News]:
    while True:
        time.sleep(POLL_S)
        latest = _revisions(reader, kind)
        yield from _in_order([row for name, _ in latest - revisions for row in reader.read(kind, id=name)])
        revisions = latest


def _without_repeats(rows: Iterator[News], known: list[News]) -> Iterator[News]:
    """Leave out what a restarted service repeats, and what is stale."""
    latest = {row.id: row for row in known}
    for row in rows:
        before = latest.get(row.id)
        if before is None or row.revision >= before.revision:
            latest[row.id] = row
            if before is None or msgspec.structs.replace(before, revision=row.revision) != row:
                yield row


def _in_order(rows: list[News]) -> list[News]:
    return sorted(rows, key=lambda row: (row.raised_ns, row.channel, row.band))

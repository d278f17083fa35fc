"""Reads which files have been measured, and which time has been removed, from the database or the bus."""

from typing import TypeVar

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import subscribe
from hydrowatch.sources.recordings import StoredRecordings

M = TypeVar("M", bound=Message)


def stored_recordings(settings: Settings) -> StoredRecordings:
    if settings.kafka.servers:
        return _on_bus(settings, RecordedFile), _on_bus(settings, RemovedMinutes)
    with Database(settings.db, create=True) as database:
        return database.read(RecordedFile), database.read(RemovedMinutes)


def _on_bus(settings: Settings, kind: type[M]) -> list[M]:
    latest = {row.identifier: row for row in subscribe(settings, kind, from_start=True, follow=False)}
    return [row for row in latest.values() if not row.is_withdrawn]

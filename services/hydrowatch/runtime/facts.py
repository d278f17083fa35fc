"""Adds imports, and takes facts back or moves them. The services then revise all that followed from them.

Each function returns messages for ``deliver``. A row is taken back under its own revision, so the same
row can be given again later.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.core.messages.alerts import FEED_PATTERNS, Alert
from hydrowatch.core.messages.corrections import Import, PrunedWeek, Removal, RemovedMinutes
from hydrowatch.core.messages.incidents import Position
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.core.messages.stretches import FinishedMinute, MeasuredStretch, Run
from hydrowatch.core.times import LATEST, MINUTE, iso_date
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.deliver import Delivery, deliver

_IMPORTED_KINDS = [kind for kind in TOPICS.values() if "import_id" in kind.__struct_fields__]
"""The kinds of row that imports bring."""
REMOVABLE: list[type[Message]] = [
    PrunedWeek,
    *(k for k in _IMPORTED_KINDS if "channel" in k.__struct_fields__),
]
"""The kinds of row that ``remove`` takes back, beside what was measured."""
_STRETCH_MINUTES = 100
"""So many minutes fit in one message with their spectra."""


def deliver_import(
    settings: Settings, kind: str, files: Iterable[Path | str], rows: Iterable[Any], **options: Any
) -> Delivery:
    """Deliver rows as one import, which ``import list`` shows and ``import undo`` takes back.

    ``options`` are those of ``deliver``.
    """
    now_ns = time.time_ns()
    name = f"{iso_date(now_ns).replace('-', '')}-{token_hex(3)}"
    entry = Import(id=name, kind=kind, files=[Path(file).name for file in files], imported_ns=now_ns)
    marked = (replace(row, import_id=name) if type(row) in _IMPORTED_KINDS else row for row in rows)
    return deliver(settings, chain([entry], marked), **options)


def imported_keys(reader: Reader) -> dict[str, set[str]]:
    """Return the channels or sites that still have rows of each import, by its id."""
    found: dict[str, set[str]] = {}
    for kind in _IMPORTED_KINDS:
        for row in reader.database.rows(reader.query(kind, ["import_id", kind.key_field]).distinct()):
            found.setdefault(row.import_id, set()).add(getattr(row, kind.key_field))
    return found


def undoing(reader: Reader, entry: Import) -> Iterator[Message]:
    """Take back an import's rows. The entry goes last, so that an undo that is cut short can be repeated."""
    keys = imported_keys(reader)
    for key in sorted(keys.pop(entry.id, ())):
        for kind in _IMPORTED_KINDS:
            rows = reader.read(kind, import_id=entry.id, **{kind.key_field: key})
            yield from (row.withdrawn() for row in rows)
        if not any(key in others for others in keys.values()) and not reader.count(StreamHealth, channel=key):
            yield from _descriptions(reader, key)
    yield entry.withdrawn()


def removing(reader: Reader, channel: str, start_ns: int = 0, end_ns: int = LATEST) -> Iterator[Message]:
    """Take back what was measured or imported in a span. The operator's log and accepts stay."""
    yield Removal(channel=channel, start_ns=start_ns, end_ns=end_ns)
    for kind in REMOVABLE:
        yield from filter(None, (row.without(start_ns, end_ns) for row in reader.read(kind, channel=channel)))
    if (start_ns, end_ns) == (0, LATEST):
        yield from _descriptions(reader, channel)


def renaming(reader: Reader, old: str, new: str) -> Iterator[Message]:
    """Give a channel's facts again under a new name, and only then take them back under the old."""
    facts = [kind for kind in TOPICS.values() if kind.fact and "channel" in kind.__struct_fields__]
    removals, now_ns = reader.read(RemovedMinutes, channel=old), time.time_ns()
    for row in (row for kind in facts for row in reader.read(kind, channel=old)):
        if isinstance(row, PrunedWeek):
            row = replace(row, hour_minutes=row.still_needed(removals), pruned_ns=now_ns)
        yield row.renamed(new)
    yield from _stretches(reader, old, new)
    yield Removal(channel=old, keep_detections=True)
    for row in (row for kind in facts for row in reader.read(kind, channel=old)):
        if row.identifier != row.renamed(new).identifier:  # Otherwise the new row has replaced it.
            yield row.withdrawn()
    yield from (row.withdrawn() for row in reader.read(Alert, channel=old, pattern=FEED_PATTERNS))


def _descriptions(reader: Reader, channel: str) -> list[Message]:
    """Take back what is said of a channel that has no data left."""
    alerts = reader.read(Alert, channel=channel, pattern=FEED_PATTERNS)
    return [row.withdrawn() for row in (*reader.read(Position, channel=channel), *alerts)]


def _stretches(reader: Reader, old: str, new: str) -> Iterator[MeasuredStretch]:
    """Pass the minutes through the levels service, so that it knows them under their new name."""
    times_ns: Sequence[int] = [at for (at,) in reader.rows(MinuteLevels, ["time_ns"], channel=old)]
    for first in range(0, len(times_ns), _STRETCH_MINUTES):
        own = times_ns[first : first + _STRETCH_MINUTES]
        minutes = reader.between(own[0], own[-1] + 1).read(MinuteLevels, channel=old)
        finished = [FinishedMinute(minute.renamed(new), whole=minute.coverage == 1) for minute in minutes]
        yield MeasuredStretch(channel=new, minutes=finished, replayed=True)
    for health in reader.read(StreamHealth, channel=old) if times_ns else ():
        last = [Run(times_ns[-1], times_ns[-1] + MINUTE)]
        yield MeasuredStretch(channel=new, runs=last, rate_hz=health.rate_hz, replayed=True)

"""What the notifier leaves in the database about recipients that keep failing."""

import time

import msgspec
import sqlalchemy as sql

from hydrowatch.core.times import MINUTE
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import state

NOTIFIER, FAILING = "notifier", "failing"
_STALE_NS = 10 * MINUTE
"""A failing recipient is tried every minute, so an older report is of an address that is no longer in use."""


class Failing(msgspec.Struct):
    tried_ns: int
    sentence: str


def read_failing(reader: Reader) -> list[str]:
    """Return a sentence on each recipient that keeps failing."""
    rows = reader.database.rows(sql.select(state.c.value).filter_by(service=NOTIFIER, name=FAILING))
    reports = [one for row in rows for one in msgspec.msgpack.decode(row.value, type=list[Failing])]
    return sorted(report.sentence for report in reports if report.tried_ns > time.time_ns() - _STALE_NS)

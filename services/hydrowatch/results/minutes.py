"""A channel's minutes over any span, in bounded time: all of them, or an even sample."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.times import MINUTE
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES

MOST = 2016
"""Minutes that one view reads: all of a day, or one in five of a week."""
NO_LEVEL = np.iinfo(np.int16).min

_TABLE = TABLES[MinuteLevels]

# From each step, the first minute at or after a point that looks random, or else the last one
# before it. So a step is empty only if it has no data, and no cycle of the sea or of a duty
# schedule can beat with the steps. The point depends on the step alone: a view does not flicker.
_SAMPLE = """
WITH RECURSIVE steps(n) AS (
  SELECT CAST(:first AS BIGINT) UNION ALL SELECT n + 1 FROM steps WHERE n < :last
), points AS (
  SELECT n * :step_ns AS start_ns,
         n * :step_ns + (n % 65521) * (n % 65521) * 7919 % 65521 * :step / 65521 * 60000000000 AS point_ns
  FROM steps
)
SELECT coalesce(
  (SELECT min(time_ns) FROM minutes
   WHERE channel = :channel AND time_ns >= point_ns AND time_ns < start_ns + :step_ns),
  (SELECT max(time_ns) FROM minutes WHERE channel = :channel AND time_ns >= start_ns AND time_ns < point_ns)
) AS time_ns FROM points
"""


@dataclass
class Minutes:
    start_ns: int
    end_ns: int
    step: int
    """Each row stands for a step of this many minutes. At 1, they are all there."""
    rows: list[sql.Row]

    @cached_property
    def times_ns(self) -> NDArray[np.int64]:
        return np.array([row.time_ns for row in self.rows], np.int64)

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        return np.array([row.quality in USABLE for row in self.rows], bool)

    def levels(self, band: str) -> NDArray[np.float64]:
        """NaN where a minute is unusable or lacks the band."""
        return np.where(self.usable, [row.levels.get(band, np.nan) for row in self.rows], np.nan)

    @cached_property
    def spectra(self) -> NDArray[np.float32]:
        """(minutes, frequencies) in dB, NaN where a minute is unusable."""
        return np.where(self.usable[:, None], decibels([row.spectrum for row in self.rows]), np.nan)


def decibels(spectra: list[bytes]) -> NDArray[np.float32]:
    """Stored spectra as (minutes, frequencies from 1 Hz up), with NaN past the end of shorter ones."""
    width = max(map(len, spectra), default=0) // 2
    stored = np.full((len(spectra), width), NO_LEVEL, np.int16)
    for row, spectrum in zip(stored, spectra, strict=True):
        row[: len(spectrum) // 2] = np.frombuffer(spectrum, "<i2", len(spectrum) // 2)
    return np.where(stored == NO_LEVEL, np.float32("nan"), stored / np.float32(100))


def extent(database: Database, channel: str, start_ns: int, end_ns: int) -> tuple[int, int] | None:
    """The start of the first minute and the end of the last one in a span, if it has any."""
    inside = (_TABLE.c.channel == channel, _TABLE.c.time_ns >= start_ns, _TABLE.c.time_ns < end_ns)
    ends = [
        sql.select(f(_TABLE.c.time_ns)).where(*inside).scalar_subquery() for f in (sql.func.min, sql.func.max)
    ]
    first, last = tuple(database.rows(sql.select(*ends))[0])
    return None if first is None else (first, last + MINUTE)


def read_minutes(database: Database, channel: str, start_ns: int, end_ns: int, field: str) -> Minutes:
    """With their quality and one more ``field``. The span shrinks to the part that has minutes."""
    start_ns, end_ns = extent(database, channel, start_ns, end_ns) or (start_ns, start_ns)
    time_ns = _TABLE.c.time_ns
    query = sql.select(time_ns, _TABLE.c.quality, _TABLE.c[field]).filter_by(channel=channel)
    whole = query.where(time_ns >= start_ns, time_ns < end_ns).order_by(time_ns)
    if not database.rows(whole.with_only_columns(time_ns).offset(MOST).limit(1)):
        return Minutes(start_ns, end_ns, 1, database.rows(whole))
    step = ceil((end_ns - start_ns) / MINUTE / MOST)
    step_ns = step * MINUTE
    sample = sql.text(_SAMPLE).bindparams(
        sql.bindparam("step_ns", step_ns, sql.BigInteger),
        channel=channel,
        first=start_ns // step_ns,
        last=(end_ns - 1) // step_ns,
        step=step,
    )
    # By these times alone: given the span as well, SQLite would walk through all of it.
    chosen = [at for (at,) in database.rows(sample) if at is not None and start_ns <= at < end_ns]
    return Minutes(start_ns, end_ns, step, database.rows(query.where(time_ns.in_(chosen)).order_by(time_ns)))

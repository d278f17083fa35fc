"""Queries on minutes. A view of any span takes bounded time, because it reads a sample of a long one."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.spectra import band_count, unpack
from hydrowatch.core.times import MINUTE
from hydrowatch.results.reader import Reader, Row
from hydrowatch.results.store.schema import TABLES

MOST = 2016
"""The most minutes that one view reads: all of a day, or one in five of a week."""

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
    """Each row stands for this many minutes. At 1, no minute is left out."""
    rows: list[Row]

    @cached_property
    def times_ns(self) -> NDArray[np.int64]:
        return np.array([row.time_ns for row in self.rows], np.int64)

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        return np.array([row.quality in USABLE for row in self.rows], bool)

    def levels(self, band: str) -> NDArray[np.float64]:
        """Return the levels in a band, with NaN where a minute is unusable or lacks it."""
        return np.where(self.usable, [row.levels.get(band, np.nan) for row in self.rows], np.nan)

    @cached_property
    def spectra(self) -> NDArray[np.float32]:
        """(minutes, hybrid millidecade bands) in dB, NaN where a minute is unusable."""
        return np.where(self.usable[:, None], unpack([row.spectrum for row in self.rows]), np.nan)


def extent(reader: Reader, channel: str) -> tuple[int, int] | None:
    """Return the start of the first selected minute and the end of the last, if there is any."""
    times = reader.query(MinuteLevels, ["time_ns"], channel=channel)
    ends = [
        times.with_only_columns(f(_TABLE.c.time_ns)).scalar_subquery() for f in (sql.func.min, sql.func.max)
    ]
    first, last = tuple(reader.database.rows(sql.select(*ends))[0])
    return None if first is None else (first, last + MINUTE)


def spectrum_widths(reader: Reader, channels: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each selected minute's time, and the bands in the widest of these channels' spectra."""
    query = reader.query(MinuteLevels, ["time_ns"], channel=channels)
    rows = reader.database.rows(query.add_columns(sql.func.length(_TABLE.c.spectrum)).distinct())
    times_ns, sizes = np.array([tuple(row) for row in rows], np.int64).reshape(-1, 2).T
    (times_ns, minute), (sizes, kind) = (np.unique(a, return_inverse=True) for a in (times_ns, sizes))
    widths = np.zeros(len(times_ns), np.int64)
    np.maximum.at(widths, minute, np.array([band_count(size) for size in sizes.tolist()], np.int64)[kind])
    return times_ns, widths


def read_minutes(reader: Reader, channel: str, field: str) -> Minutes:
    """Read the minutes' quality and one more ``field``. The span shrinks to the part that has minutes."""
    start_ns, end_ns = extent(reader, channel) or (reader.start_ns, reader.start_ns)
    fields, times = ("time_ns", "quality", field), reader.query(MinuteLevels, ["time_ns"], channel=channel)
    if not reader.database.rows(times.offset(MOST).limit(1)):
        return Minutes(start_ns, end_ns, 1, reader.rows(MinuteLevels, fields, channel=channel))
    step = ceil((end_ns - start_ns) / MINUTE / MOST)
    step_ns = step * MINUTE
    sample = sql.text(_SAMPLE).bindparams(
        sql.bindparam("step_ns", step_ns, sql.BigInteger),
        channel=channel,
        first=start_ns // step_ns,
        last=(end_ns - 1) // step_ns,
        step=step,
    )
    chosen = [at for (at,) in reader.database.rows(sample) if at is not None and start_ns <= at < end_ns]
    # The span is dropped from the query, because SQLite would walk through all of it.
    rows = reader.between().rows(MinuteLevels, fields, channel=channel, time_ns=chosen)
    return Minutes(start_ns, end_ns, step, rows)

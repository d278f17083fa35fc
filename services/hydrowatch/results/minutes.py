"""Queries on minutes. A view of any span takes bounded time, because it reads a sample of a long one."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.times import MINUTE
from hydrowatch.results.reader import Reader, Row
from hydrowatch.results.store.schema import TABLES

MOST = 2016
"""The most minutes that one view reads: all of a day, or one in five of a week."""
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
        """(minutes, frequencies) in dB, NaN where a minute is unusable."""
        return np.where(self.usable[:, None], decibels([row.spectrum for row in self.rows]), np.nan)


def decibels(spectra: list[bytes]) -> NDArray[np.float32]:
    """Unpack stored spectra as (minutes, frequencies from 1 Hz up), with NaN past the end of shorter ones."""
    width = max(map(len, spectra), default=0) // 2
    stored = np.full((len(spectra), width), NO_LEVEL, np.int16)
    for row, spectrum in zip(stored, spectra, strict=True):
        row[: len(spectrum) // 2] = np.frombuffer(spectrum, "<i2", len(spectrum) // 2)
    return np.where(stored == NO_LEVEL, np.float32("nan"), stored / np.float32(100))


def extent(reader: Reader, channel: str) -> tuple[int, int] | None:
    """Return the start of the first selected minute and the end of the last, if there is any."""
    times = reader.query(MinuteLevels, ["time_ns"], channel=channel)
    ends = [
        times.with_only_columns(f(_TABLE.c.time_ns)).scalar_subquery() for f in (sql.func.min, sql.func.max)
    ]
    first, last = tuple(reader.database.rows(sql.select(*ends))[0])
    return None if first is None else (first, last + MINUTE)


def spectrum_sizes(reader: Reader, channels: list[str]) -> list[Row]:
    """Return each selected minute's time, and the bytes in the longest of these channels' spectra."""
    times = reader.query(MinuteLevels, ["time_ns"], channel=channels).group_by("time_ns").order_by("time_ns")
    return reader.database.rows(times.add_columns(sql.func.max(sql.func.length(_TABLE.c.spectrum))))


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

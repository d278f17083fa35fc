"""Moves old minutes from the database to files, one week of one channel at a time."""

import glob
import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sql

from hydrowatch.core.messages.corrections import PrunedWeek, RemovedMinutes
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.times import HOUR, WEEK, iso_date, week_start
from hydrowatch.results.export.levels import minute_frames
from hydrowatch.results.export.netcdf import write_spectra
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.recorder import record
from hydrowatch.results.store.schema import TABLES
from hydrowatch.tables import write_table

_MINUTES = TABLES[MinuteLevels]


def prune_weeks(reader: Reader, end_ns: int, folder: Path | None) -> Iterator[tuple[str, int]]:
    """Prune the weeks that end by ``end_ns``, and yield each one's channel and number of minutes.

    A channel's latest week stays, because its newest minutes have no summary yet.
    """
    with reader.database.sole_replay():
        for channel in reader.keys(MinuteLevels):
            own = replace(reader, patterns=[glob.escape(channel)])
            _, newest_ns = own.span(MinuteLevels) or (0, 0)
            start_ns, stop_ns = 0, max(week_start(min(end_ns, newest_ns)), 0)
            while span := own.between(start_ns, stop_ns).span(MinuteLevels):
                start_ns = week_start(span[0]) + WEEK
                yield channel, _prune_week(own.between(start_ns - WEEK, start_ns), channel, folder)


def _prune_week(week: Reader, channel: str, folder: Path | None) -> int:
    """Delete only the rows that were there before the export, as running services may store more."""
    before = [row._asdict() for row in week.rows(MinuteLevels, ["channel", "time_ns", "revision"])]
    if folder:
        _export(week, folder / quote(channel, safe="").replace(".", "%2E", channel.startswith(".")))
    same = [_MINUTES.c[name] == sql.bindparam(name) for name in before[0]]
    pruned = _pruned_week(week, channel, [row["time_ns"] for row in before])
    with week.database.transaction() as connection:
        record(connection, [pruned])
        connection.execute(sql.delete(_MINUTES).where(*same), before)
    return len(before)


def _pruned_week(week: Reader, channel: str, times_ns: list[int]) -> PrunedWeek:
    """Note what the week's percentiles rest on, which includes any minutes that were pruned before."""
    counts, now_ns = Counter((time_ns - week.start_ns) // HOUR for time_ns in times_ns), time.time_ns()
    for earlier in week.read(PrunedWeek, channel=channel):
        counts |= Counter(
            dict(enumerate(earlier.still_needed(week.between().read(RemovedMinutes, channel=channel))))
        )
    return PrunedWeek(
        channel=channel,
        week_ns=week.start_ns,
        pruned_ns=now_ns,
        hour_minutes=[counts[hour] for hour in range(WEEK // HOUR)],
        weeks=[row for row in week.read(WeeklyLevels, channel=channel) if row.is_measured],
        revision=now_ns // 1000,
    )


def _export(week: Reader, folder: Path) -> None:
    """Write the week's levels and spectra through to the disk. No earlier export is overwritten."""
    stems = (iso_date(week.start_ns) + f"_{number}" * (number > 1) for number in count(1))
    stem = next(stem for stem in stems if not any(folder.glob(f"{stem}.*")))
    write_table(minute_frames(week, unusable=True), folder / f"{stem}.parquet")
    if week.count(MinuteLevels) > week.count(MinuteLevels, spectrum=b""):
        write_spectra(week, folder / f"{stem}.nc")
    for path in (*folder.glob(f"{stem}.*"), folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)

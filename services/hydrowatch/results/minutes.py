"""Queries on minutes. A long period is read from summaries, so that every minute counts and few are read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from hydrowatch.core import spans
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.spans import Span
from hydrowatch.core.spectra import Spectra, band_count, unpack
from hydrowatch.core.times import DAY, HOUR, MINUTE
from hydrowatch.results.hours import by_step, imported_extent, imported_hours, widened
from hydrowatch.results.level_counts import LevelCounts
from hydrowatch.results.reader import EXCLUDED, Reader
from hydrowatch.results.record import clear_of, imported_rows, span_edges
from hydrowatch.results.store.schema import TABLES, summaries
from hydrowatch.results.summary import BLOCK, MINUTE_FIELDS, STATISTICS, MinuteArrays, Summary

IMPORTED = "imported"
"""The quality of the minutes that an imported row stands for."""
WITH_LEVEL = (*USABLE, IMPORTED)
_LONGEST = {MINUTE: 2 * DAY, HOUR: 62 * DAY}
"""The longest period that is read in minutes, and in hours. Longer ones are read in days."""
_TABLE = TABLES[MinuteLevels]
_ALWAYS = ("time_ns", "minutes", "qualities")


@dataclass
class Steps:
    """The minutes, hours or days of a period that have any minute. Those at its ends are cut to it."""

    start_ns: int
    end_ns: int
    step_ns: int
    times_ns: NDArray[np.int64]
    qualities: list[dict[str, int]]
    values: NDArray[Any]
    """A row for each step, with NaN where none of its minutes is usable."""

    @property
    def usable(self) -> NDArray[np.int64]:
        return np.array([sum(own.get(name, 0) for name in WITH_LEVEL) for own in self.qualities], np.int64)


def read_levels(reader: Reader, channel: str, band: str) -> Steps:
    """The values are a band's ``STATISTICS``, and then the time of the loudest minute.

    Imported rows fill the steps in which no minute was measured.
    """
    found, parts = _measured_levels(reader, channel, band), []
    step_ns, left_out = found.step_ns, span_edges(reader.left_out(channel))
    for _, rows in imported_rows(replace(_from_day_before(reader), bands=[band]), channel):
        rows, piece_ns = rows.where(clear_of(left_out, rows)), min(rows.step_ns, step_ns)
        times_ns = np.add.outer(rows.starts_ns, np.arange(0, rows.step_ns, piece_ns))
        pieces = np.broadcast_arrays(times_ns // MINUTE, rows.db[:, None], piece_ns // MINUTE)
        parts.append(np.column_stack([column.ravel() for column in pieces]))
    table = np.vstack([np.zeros((0, 3)), *parts])
    table = table[(table[:, 0] >= reader.start_ns // MINUTE) & (table[:, 0] < reader.end_ns // MINUTE)]
    table = table[table[:, 0].argsort()]
    steps, firsts = np.unique(table[:, 0].astype(np.int64) * MINUTE // step_ns, return_index=True)
    groups = [own.T for own in np.split(table, firsts)[1:]]
    values = [[*np.percentile(db, [0, 10, 50, 90, 100]), at[db.argmax()] * MINUTE] for at, db, _ in groups]
    minutes = np.array([counts.sum() for *_, counts in groups], np.int64)
    return _filled(found, [(steps * step_ns, minutes, np.reshape(values, (-1, found.values.shape[1])))])


def _measured_levels(reader: Reader, channel: str, band: str) -> Steps:
    absent = [np.nan] * (len(STATISTICS) + 1)
    if minutes := _few_minutes(reader, channel, spectra=False):
        levels = minutes.levels[:, minutes.bands.index(band)] if band in minutes.bands else np.nan
        columns = np.broadcast_arrays(*[levels] * len(STATISTICS), minutes.times_ns)
        return _of_minutes(reader, minutes, np.column_stack(columns))
    step_ns, found = _summaries(reader, channel, "levels")
    values = np.array([summary.levels.get(band, absent) for summary in found]).reshape(-1, len(absent))
    return _of_summaries(reader, step_ns, found, values)


def read_spectra(reader: Reader, channel: str, statistic: Literal["mean", "max"]) -> Steps:
    """The values are the mean or the highest level in each hybrid millidecade band.

    Imported spectra fill the steps in which no minute was measured.
    """
    found = measured_spectra(reader, channel, statistic)
    pages = _from_day_before(reader).parts(imported_extent(reader, channel))
    return _filled(found, (by_step(imported_hours(p, channel), found.step_ns, statistic) for p in pages))


def _from_day_before(reader: Reader) -> Reader:
    """An imported row may have begun up to a day before the period."""
    return reader.between(max(reader.start_ns - DAY, 0) // DAY * DAY, reader.end_ns)


def _filled(found: Steps, imported: Iterable[tuple[NDArray[Any], ...]]) -> Steps:
    """Add the steps that ``found`` lacks. Each part of ``imported`` has starts, minutes and values."""
    parts = [(found.times_ns, found.qualities, found.values)]
    for times_ns, minutes, values in imported:
        inside = (times_ns + found.step_ns > found.start_ns) & (times_ns < found.end_ns)
        new = inside & ~np.isin(times_ns, found.times_ns)
        parts.append((times_ns[new], [{IMPORTED: count} for count in minutes[new].tolist()], values[new]))
    if len(parts) > 1:
        times_ns, bands = np.concatenate([part[0] for part in parts]), max(part[2].shape[1] for part in parts)
        order, qualities = times_ns.argsort(), [counts for part in parts for counts in part[1]]
        found.times_ns, found.qualities = times_ns[order], [qualities[at] for at in order]
        found.values = np.vstack([widened(part[2], bands) for part in parts])[order]
    return found


def measured_spectra(
    reader: Reader, channel: str, statistic: Literal["mean", "max"], step_ns: int = 0
) -> Steps:
    """Read as ``read_spectra`` does, without imports. ``step_ns`` can ask for hours or days."""
    if not step_ns and (minutes := _few_minutes(reader, channel, spectra=True)):
        return _of_minutes(reader, minutes, minutes.spectra)
    field = f"{statistic}_spectrum"
    step_ns, found = _summaries(reader, channel, field, step_ns)
    return _of_summaries(reader, step_ns, found, unpack([getattr(summary, field) for summary in found]))


def read_distribution(reader: Reader, channel: str) -> tuple[LevelCounts, Spectra | None]:
    """Count the levels of all the period's minutes. If these are few, return their spectra too."""
    if minutes := _few_minutes(reader, channel, spectra=True):
        return LevelCounts.of(minutes.spectra), minutes.spectra
    start_ns, end_ns = reader.start_ns, reader.end_ns
    blocks = _stored(reader.between(start_ns, end_ns - BLOCK + 1), channel, BLOCK, "level_counts")
    left_out = spans.union(reader.left_out(channel))
    blocks = [one for one in blocks if not spans.intersection([(one.time_ns, one.time_ns + BLOCK)], left_out)]
    rest = spans.difference([(start_ns, end_ns)], spans.union((b.time_ns, b.time_ns + BLOCK) for b in blocks))
    days = [
        day for part in rest for day in _summaries(reader.between(*part), channel, "level_counts", DAY)[1]
    ]
    return LevelCounts.total(
        [LevelCounts.unpack(part.level_counts) for part in blocks + days if part.level_counts]
    ), None


def extent(reader: Reader, channel: str) -> Span | None:
    """Return the start and end of a channel's minutes, pruned ones included, and its imported spectra."""
    known = [span for span in (_kept(reader, channel), imported_extent(reader, channel)) if span]
    if not known:
        return None
    query = sql.select(sql.func.min(summaries.c.time_ns)).filter_by(channel=channel, span_ns=HOUR)
    first_ns, first_hour_ns = min(span[0] for span in known), reader.database.rows(query)[0][0]
    pruned = first_hour_ns and first_hour_ns + HOUR <= first_ns
    return first_hour_ns if pruned else first_ns, max(span[1] for span in known)


def pruned_before(reader: Reader, channel: str) -> int | None:
    """Return the time of a channel's first stored minute, if earlier ones of the period were pruned."""
    first_ns, _ = _kept(reader, channel) or (0, 0)
    before = reader.between(reader.start_ns // HOUR * HOUR, min(reader.end_ns, first_ns // HOUR * HOUR))
    return first_ns if _stored(before, channel, HOUR) else None


def spectrum_widths(reader: Reader, channels: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each selected minute's time, and the bands in the widest of these channels' spectra."""
    query = reader.query(MinuteLevels, ["time_ns"], channel=channels)
    rows = reader.database.rows(query.add_columns(sql.func.length(_TABLE.c.spectrum)).distinct())
    times_ns, sizes = np.array([tuple(row) for row in rows], np.int64).reshape(-1, 2).T
    (times_ns, minute), (sizes, kind) = (np.unique(a, return_inverse=True) for a in (times_ns, sizes))
    widths = np.zeros(len(times_ns), np.int64)
    np.maximum.at(widths, minute, np.array([band_count(size) for size in sizes.tolist()], np.int64)[kind])
    return times_ns, widths


def _kept(reader: Reader, channel: str) -> Span | None:
    """Return the start of a channel's first stored minute and the end of its last."""
    span = reader.between().span(MinuteLevels, channel=channel)
    return span and (span[0], span[1] + MINUTE)


def _minutes(reader: Reader, channel: str, spectra: bool) -> MinuteArrays:
    return MinuteArrays(reader.rows(MinuteLevels, MINUTE_FIELDS[: 3 + spectra], channel=channel))


def _few_minutes(reader: Reader, channel: str, spectra: bool) -> MinuteArrays | None:
    """Return the minutes, unless the period is long or some of its minutes were pruned."""
    if reader.end_ns - reader.start_ns > _LONGEST[MINUTE]:
        return None
    return None if pruned_before(reader, channel) else _minutes(reader, channel, spectra)


def _summaries(reader: Reader, channel: str, field: str, step_ns: int = 0) -> tuple[int, list[Summary]]:
    """Read the closed steps as they are stored, and the newest one from its minutes."""
    start_ns, end_ns = reader.start_ns, reader.end_ns
    step_ns = step_ns or (HOUR if end_ns - start_ns <= _LONGEST[HOUR] else DAY)
    open_ns = ((_kept(reader, channel) or (0, 1))[1] - 1) // step_ns * step_ns
    left_out, found = spans.union(reader.left_out(channel)), list[Summary]()

    def anew(first_ns: int, last_ns: int) -> Iterator[Summary]:
        part = reader.between(max(first_ns, start_ns), min(last_ns, end_ns))
        return _minutes(part, channel, field != "levels").summaries(step_ns)

    for one in _stored(
        reader.between(start_ns // step_ns * step_ns, min(end_ns, open_ns)), channel, step_ns, field
    ):
        step = one.time_ns, one.time_ns + step_ns
        excluded = left_out and spans.intersection([step], left_out)
        cut = step[0] < start_ns or step[1] > end_ns or excluded not in ([], [step])
        # A step whose minutes were pruned cannot be cut, so it counts or is excluded whole.
        if cut and reader.between(*step).count(MinuteLevels, channel=channel) >= one.minutes:
            found += anew(*step)
        else:
            found.append(
                Summary(step_ns, step[0], one.minutes, {EXCLUDED: one.minutes}, {}) if excluded else one
            )
    return step_ns, [*found, *anew(open_ns, end_ns)]


def _stored(reader: Reader, channel: str, span_ns: int, *fields: str) -> list[Any]:
    """Return rows with these fields of a ``Summary``, for those that start within the period."""
    query = sql.select(*summaries.c[(*_ALWAYS, *fields)]).filter_by(channel=channel, span_ns=span_ns)
    query = query.where(summaries.c.time_ns >= reader.start_ns, summaries.c.time_ns < reader.end_ns)
    return reader.database.rows(query.order_by("time_ns"))


def _of_minutes(reader: Reader, minutes: MinuteArrays, values: NDArray[Any]) -> Steps:
    qualities = [{quality: 1} for quality in minutes.qualities]
    return Steps(reader.start_ns, reader.end_ns, MINUTE, minutes.times_ns, qualities, values)


def _of_summaries(reader: Reader, step_ns: int, found: list[Summary], values: NDArray[Any]) -> Steps:
    times_ns = np.array([summary.time_ns for summary in found], np.int64)
    return Steps(reader.start_ns, reader.end_ns, step_ns, times_ns, [s.qualities for s in found], values)

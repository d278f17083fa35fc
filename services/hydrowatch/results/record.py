"""All the levels that are known of a channel: its minutes, its pruned hours, and what was imported."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from hydrowatch.core import spans
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.spectra import DECIDECADES, Floats, pack_each
from hydrowatch.core.times import HOUR, MINUTE, SECOND, week_start
from hydrowatch.noise.percentiles.imported import standing_rows
from hydrowatch.results.decidecades import decidecade_levels
from hydrowatch.results.hours import imported_extent, imported_hours, lengths_ns
from hydrowatch.results.reader import EXCLUDED, Reader
from hydrowatch.results.store.schema import TABLES, summaries
from hydrowatch.results.summary import MINUTE_FIELDS

UNUSABLE = "unusable"
"""The minutes that were recorded and cannot be used come as a band of this name."""
_PAGE = 2000

Integers = NDArray[np.int64]


class LevelRows(NamedTuple):
    """Rows of one band that have the same source and length."""

    band: str
    source: Literal["measured", "imported"]
    step_ns: int
    starts_ns: Integers
    db: Floats
    """Each row's mean density."""
    minutes: Integers
    """The usable minutes behind each row."""
    approximate: NDArray[np.bool_]

    def where(self, kept: NDArray[np.bool_]) -> "LevelRows":
        return LevelRows(
            *self[:3], self.starts_ns[kept], self.db[kept], self.minutes[kept], self.approximate[kept]
        )

    def runs(self) -> Integers:
        """Return the start and the end of each unbroken run of rows."""
        ends_ns = self.starts_ns + self.step_ns
        firsts = self.starts_ns != np.r_[-1, ends_ns][:-1]
        return np.column_stack([self.starts_ns[firsts], ends_ns[np.roll(firsts, -1)]])

    def by_hour(self) -> "LevelRows":
        """Average the power of shorter rows within each hour."""
        if self.step_ns >= HOUR:
            return self
        hours, hour = np.unique(self.starts_ns // HOUR, return_inverse=True)
        minutes = np.bincount(hour, self.minutes).astype(np.int64)
        db = 10 * np.log10(np.bincount(hour, self.minutes * 10 ** (self.db / 10)) / minutes)
        return LevelRows(*self[:2], HOUR, hours * HOUR, db, minutes, np.bincount(hour, self.approximate) > 0)


def read_record(
    reader: Reader, channel: str, hourly: bool = False, spectra: bool = True
) -> Iterator[LevelRows]:
    """Yield the usable rows that start in the selection. No time counts twice, and none that is excluded.

    An hour whose minutes were pruned is one row. With ``hourly`` every hour is, which is far quicker.
    An imported row counts only where nothing was measured. With ``spectra``, imported spectra give the
    selected decidecades for the time that is then left.
    """
    left_out = reader.left_out(channel)
    taken: dict[str, list[Any]] = defaultdict(lambda: [left_out])
    imported = (part for _, part in imported_rows(reader, channel))
    derived = _of_imported_spectra(reader, channel) if spectra else ()
    for source in (_measured(reader, channel, left_out, hourly), imported, derived):
        covered = {band: span_edges(*parts) for band, parts in taken.items()}
        for part in source:
            if part.source == "imported":
                part = part.where(clear_of(covered.get(part.band, span_edges(left_out)), part))
            taken[part.band].append(part.runs())
            yield part.by_hour() if hourly and part.band != UNUSABLE else part


def imported_rows(reader: Reader, channel: str) -> Iterator[tuple[str, LevelRows]]:
    """Yield the imported rows that stand and start in the selection, week by week, with their calibration."""
    weeks = reader.between(max(0, week_start(reader.start_ns)), reader.end_ns)
    span = weeks.span(ImportedLevels, channel=channel)
    for page in weeks.parts(span and (span[0], span[1] + 1)):
        for _, own in groupby(page.read(ImportedLevels, channel=channel), attrgetter("time_ns", "band")):
            for message, offsets_s, steps in standing_rows(own):
                starts_ns, step_ns = message.time_ns + offsets_s * SECOND, message.step_s * SECOND
                minutes, exact = np.full(len(steps), round(step_ns / MINUTE)), np.zeros(len(steps), bool)
                part = LevelRows(message.band, "imported", step_ns, starts_ns, steps / 100, minutes, exact)
                yield (
                    message.calibration,
                    part.where((starts_ns >= reader.start_ns) & (starts_ns < reader.end_ns)),
                )


def _of_imported_spectra(reader: Reader, channel: str) -> Iterator[LevelRows]:
    bands = [band for band in reader.bands if band in DECIDECADES]
    for page in reader.parts(imported_extent(reader, channel)) if bands else ():
        hours = imported_hours(page, channel)
        steps_ns = np.where(hours.coarse, 0, lengths_ns(hours.minutes))  # A table's decidecades have rows.
        for step_ns in np.unique(steps_ns[steps_ns > 0]).tolist():
            starts_ns, minutes, spectra, _ = (column[steps_ns == step_ns] for column in hours)
            levels, rough = decidecade_levels(pack_each(spectra), [None] * len(spectra), bands)
            for band, db, approximate in zip(bands, levels.T, rough.T, strict=True):
                yield LevelRows(band, "imported", step_ns, starts_ns, db, minutes, approximate).where(
                    ~np.isnan(db)
                )


def span_edges(*parts: Any) -> Integers:
    """Return the starts and the ends of these lists of spans, as two columns that are each in order."""
    return np.sort(np.vstack([np.array(part, np.int64).reshape(-1, 2) for part in parts]), axis=0)


def clear_of(covered: Integers, rows: LevelRows) -> NDArray[np.bool_]:
    """Tell which rows touch no span. ``covered`` comes from ``span_edges``."""
    begun = covered[:, 0].searchsorted(rows.starts_ns + rows.step_ns)
    return np.asarray(begun == covered[:, 1].searchsorted(rows.starts_ns, "right"))


def _measured(reader: Reader, channel: str, left_out: list[spans.Span], hourly: bool) -> Iterator[LevelRows]:
    """Read whole hours from their summaries where that is needed or allowed, and all else from minutes."""
    minutes, hours = TABLES[MinuteLevels].c, summaries.c
    stored = sql.select(sql.func.count()).where(
        minutes.channel == channel, minutes.time_ns >= hours.time_ns, minutes.time_ns < hours.time_ns + HOUR
    )
    # An hour from before 0.3.0 has no means by band, and its spectrum gives only the decidecades.
    from_spectrum = bool(reader.bands) and all(band in DECIDECADES for band in reader.bands)
    has_bands = sql.true() if from_spectrum else hours.means.is_not(None)
    query = sql.select(*hours["time_ns", "qualities", "means", "mean_spectrum"]).where(
        hours.channel == channel,
        hours.span_ns == HOUR,
        hours.time_ns.between(reader.start_ns, reader.end_ns - HOUR),
        *((hours.time_ns >= end) | (hours.time_ns + HOUR <= start) for start, end in left_out),
        (has_bands if hourly else sql.false()) | (hours.minutes > stored.scalar_subquery()),
    )
    whole: list[spans.Span] = []
    rows: list[tuple[Any, ...]]
    with reader.database.transaction() as connection:
        for page in connection.execute(query.execution_options(yield_per=_PAGE)).partitions():
            whole += [(row.time_ns, row.time_ns + HOUR) for row in page]
            rows = [(at, sum(q.get(n, 0) for n in USABLE), db or {}, psd, None) for at, q, db, psd in page]
            yield from _by_band(rows, HOUR, reader.bands)
    for span in spans.difference([(reader.start_ns, reader.end_ns)], spans.union(whole)):
        for page in reader.between(*span).pages(MinuteLevels, MINUTE_FIELDS, _PAGE, channel=channel):
            rows = [(at, quality in USABLE, *more) for at, quality, *more in page if quality != EXCLUDED]
            yield from _by_band(rows, MINUTE, reader.bands) if rows else ()


def _by_band(rows: Sequence[tuple[Any, ...]], step_ns: int, bands: Sequence[str]) -> Iterator[LevelRows]:
    """Each row has its start, its usable minutes, its levels by band, its spectrum and its decidecades."""
    starts, counts, levels, spectra, exact = zip(*rows, strict=True)
    starts_ns, minutes = np.array(starts, np.int64), np.array(counts, np.int64)
    named = set().union(*levels)
    decidecades = [band for band in bands if band in DECIDECADES]
    derived, rough = decidecade_levels(spectra, exact, decidecades) if decidecades else (np.empty(0),) * 2
    for band in (*dict.fromkeys(bands or named), UNUSABLE):
        db = (
            np.array([own.get(band) for own in levels], float)
            if band in named
            else np.full(len(rows), np.nan)
        )
        missing = np.isnan(db)
        approximate = np.zeros(len(rows), bool)
        if band in decidecades:
            at = missing, decidecades.index(band)
            db[missing], approximate[missing] = derived[at], rough[at]
        part = LevelRows(band, "measured", step_ns, starts_ns, db, minutes, approximate)
        yield part.where(minutes == 0 if band == UNUSABLE else (minutes > 0) & ~np.isnan(db))

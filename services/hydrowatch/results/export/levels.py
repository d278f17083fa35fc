"""Minute levels, and their percentiles and means by day, week, month, quarter or year."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from math import isnan
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import SiteMember
from hydrowatch.core.messages.levels import PERCENTILES, USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.core.names import band_edges, matches
from hydrowatch.core.spectra import DECIDECADES
from hydrowatch.core.times import week_number
from hydrowatch.results.decidecades import APPROXIMATE, decidecade_levels
from hydrowatch.results.periods import Period, summarize, whole_periods
from hydrowatch.results.reader import EXCLUDED, Reader, Row
from hydrowatch.results.record import Integers, LevelRows, clear_of, imported_rows, read_record, span_edges
from hydrowatch.tables.levels import FIELDS, levels_frame

_MINUTES_A_PAGE, _SPECTRA_A_PAGE, _WEEKS_A_PAGE = 50_000, 2000, 13
_LEVELS = ["p10", *(f"p{p}" for p in PERCENTILES if p != 10)]
_SUMMARY = dict.fromkeys(_LEVELS, "float64") | {"minutes": "Int64", "coverage": "float64"}
_OF_PERIODS = {"mean_db": "float64", "approximate_minutes": "int64", "source": "str", "averaging": "str"}
_OF_WEEKS = {
    "status": "str",
    "provisional_p10": "float64",
    "spread": "float64",
    "reason": "str",
    "site": "str",
}


def level_frames(reader: Reader, unusable: bool = False) -> Iterator[pd.DataFrame]:
    """Yield the levels table in parts: the measured minutes, and after them the rows that were imported."""
    yield from minute_frames(reader, unusable, channels := reader.keys(MinuteLevels, ImportedLevels))
    for channel in channels:
        left_out = span_edges(reader.left_out(channel))
        known = (one for one in imported_rows(reader, channel) if len(one[1].db))
        for _, page in groupby(known, lambda one: week_number(one[1].starts_ns[0]) // _WEEKS_A_PAGE):
            frame = _imported_frame(channel, sorted(page, key=lambda one: band_edges(one[1].band)), left_out)
            yield frame if unusable else frame[frame["quality"] != EXCLUDED]


def _imported_frame(channel: str, parts: list[tuple[str, LevelRows]], left_out: Integers) -> pd.DataFrame:
    # Each part's first row is built as a minute's would be, so that the two kinds have the same columns.
    firsts = levels_frame(
        [(channel, 0, {rows.band: 0}, np.nan, "imported", "", name) for name, rows in parts]
    )
    frame = firsts.loc[firsts.index.repeat([len(rows.db) for _, rows in parts])].reset_index(drop=True)
    frame["time"] = pd.to_datetime(np.concatenate([rows.starts_ns for _, rows in parts]), unit="ns", utc=True)
    frame["spsdl_db"] = np.concatenate([rows.db for _, rows in parts])
    frame.loc[~np.concatenate([clear_of(left_out, rows) for _, rows in parts]), "quality"] = EXCLUDED
    return frame.sort_values("time", kind="stable")


def minute_frames(reader: Reader, unusable: bool, channels: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
    """Yield measured minutes in parts. The first is empty, so that a table without rows has a header."""
    channels, wanted = (
        channels or reader.keys(MinuteLevels),
        dict[str, Any]() if unusable else {"quality": USABLE},
    )
    names = list(dict.fromkeys(band for band in reader.bands if band in DECIDECADES))
    fields, size = (
        ((*FIELDS, "spectrum", "decidecades"), _SPECTRA_A_PAGE) if names else (FIELDS, _MINUTES_A_PAGE)
    )
    yield levels_frame([])
    for channel in channels:
        for page in reader.pages(MinuteLevels, fields, size, channel=channel, **wanted):
            frame = _with_decidecades(page, names) if names else levels_frame(page)
            yield frame[frame["band"].isin([*reader.bands, ""])] if reader.bands else frame


def _with_decidecades(page: Sequence[Row], names: list[str]) -> pd.DataFrame:
    """A decidecade that was not measured as a band of its own comes from the spectrum."""
    levels, rough = decidecade_levels(
        [row.spectrum for row in page], [row.decidecades for row in page], names
    )
    rough &= [[name not in row.levels for name in names] for row in page]
    derived = ({n: db for n, db in zip(names, own, strict=True) if not isnan(db)} for own in levels.tolist())
    rows = [
        (*row[:2], more | row.levels, *row[3 : len(FIELDS)]) for row, more in zip(page, derived, strict=True)
    ]
    frame = levels_frame(rows)
    minute, band = pd.factorize(frame["time"])[0], pd.Index(names).get_indexer(frame["band"])
    marked = rough[minute, band] & (band >= 0)
    frame.loc[marked, "flags"] = (frame["flags"][marked] + f" {APPROXIMATE}").str.strip()
    return frame


def percentiles_frame(reader: Reader, period: Period, min_coverage: float) -> pd.DataFrame:
    """Weeks are stored, but for those of a decidecade that has no baseline."""
    if period != "week":
        return periods_frame(reader, period, min_coverage)
    sites = {
        one.channel: one.site for one in Reader(reader.database).read(SiteMember) if one.source != "alone"
    }
    weeks = [
        structs.asdict(week) | {"week": week.week_ns, "site": sites.get(week.channel, week.site)}
        for week in reader.read(WeeklyLevels)
    ]
    stored = {(week["channel"], week["band"], week["week"]) for week in weeks}
    measured = {(w["channel"], w["band"]) for w in weeks if w["status"] in ("final", "provisional")}
    for channel in replace(reader, patterns=()).keys(MinuteLevels):
        others = [band for band in reader.bands if band in DECIDECADES and (channel, band) not in measured]
        if others and matches(channel, reader.patterns or "*"):
            record = read_record(whole_periods(replace(reader, bands=others), period), channel)
            derived = (row | {"channel": channel} for row in summarize(record, period, min_coverage))
            weeks += [row for row in derived if (channel, row["band"], row["week"]) not in stored]
    weeks.sort(key=itemgetter("channel", "band", "week"))
    return _frame(weeks, "week", _SUMMARY | _OF_WEEKS)


def periods_frame(
    reader: Reader, period: Period, min_coverage: float, above_db: Mapping[str, float] = {}
) -> pd.DataFrame:
    """Return each period that starts within the selection, whole. ``above_db`` has a density by band."""
    rows = [
        row | {"channel": channel}
        for channel in reader.keys(MinuteLevels, ImportedLevels)
        for row in summarize(
            read_record(whole_periods(reader, period), channel), period, min_coverage, above_db
        )
    ]
    return _frame(rows, period, _SUMMARY | _OF_PERIODS | ({"share_above": "float64"} if above_db else {}))


def _frame(rows: list[dict[str, Any]], period: str, types: dict[str, str]) -> pd.DataFrame:
    types = {"channel": "str", "band": "str", period: "int64"} | types
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    return frame.assign(**{period: pd.to_datetime(frame[period], unit="ns").dt.date})

"""Minute levels, and their percentiles and means by day, week, month, quarter or year."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from operator import itemgetter
from typing import Any

import pandas as pd
from msgspec import structs

from hydrowatch.core.messages.incidents import SiteMember
from hydrowatch.core.messages.levels import PERCENTILES, USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.core.names import matches
from hydrowatch.core.spectra import DECIDECADES
from hydrowatch.results.decidecades import APPROXIMATE, decidecade_levels
from hydrowatch.results.periods import Period, summarize, whole_periods
from hydrowatch.results.reader import Reader, Row
from hydrowatch.results.record import channels_with_levels, read_record
from hydrowatch.tables.levels import FIELDS, levels_frame

_SPECTRA_A_PAGE = 2000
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


def minute_frames(reader: Reader, unusable: bool = False) -> Iterator[pd.DataFrame]:
    """Yield the levels table in parts. The first is empty, so that a table without rows has a header."""
    channels, wanted = reader.keys(MinuteLevels), dict[str, Any]() if unusable else {"quality": USABLE}
    yield levels_frame([])
    for channel in channels:
        yield from _channel_frames(reader, channel, wanted)


def _channel_frames(reader: Reader, channel: str, wanted: dict[str, Any]) -> Iterator[pd.DataFrame]:
    if names := list(dict.fromkeys(band for band in reader.bands if band in DECIDECADES)):
        fields = (*FIELDS, "spectrum", "decidecades")
        pages = reader.pages(MinuteLevels, fields, _SPECTRA_A_PAGE, channel=channel, **wanted)
        frames = (_with_decidecades(page, names) for page in pages)
    else:
        frames = (
            levels_frame(page) for page in reader.pages(MinuteLevels, FIELDS, channel=channel, **wanted)
        )
    for frame in frames:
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
        for channel in channels_with_levels(reader)
        for row in summarize(
            read_record(whole_periods(reader, period), channel), period, min_coverage, above_db
        )
    ]
    return _frame(rows, period, _SUMMARY | _OF_PERIODS | ({"share_above": "float64"} if above_db else {}))


def _frame(rows: list[dict[str, Any]], period: str, types: dict[str, str]) -> pd.DataFrame:
    types = {"channel": "str", "band": "str", period: "int64"} | types
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    return frame.assign(**{period: pd.to_datetime(frame[period], unit="ns").dt.date})

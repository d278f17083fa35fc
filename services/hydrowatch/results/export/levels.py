"""Minute levels, and their percentiles and means by day, week, month or year."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isnan, log10
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages.incidents import SiteMember
from hydrowatch.core.messages.levels import PERCENTILES, USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.core.names import matches
from hydrowatch.core.spectra import DECIDECADES
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.sketch import Sketch, to_steps
from hydrowatch.results.decidecades import APPROXIMATE, decidecade_levels
from hydrowatch.results.reader import EXCLUDED, Reader, Row
from hydrowatch.tables.levels import FIELDS, levels_frame

Period = Literal["day", "week", "month", "year"]

_UNITS = {"day": "datetime64[D]", "month": "datetime64[M]", "year": "datetime64[Y]"}
_SPECTRA_A_PAGE = 2000
_LEVELS = ["p10", *(f"p{p}" for p in PERCENTILES if p != 10)]
_SUMMARY = dict.fromkeys(_LEVELS, "float64") | {"minutes": "Int64", "coverage": "float64"}
_UNUSABLE = "unusable"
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
        return summarize_minutes(reader, period, min_coverage)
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
            derived = _summaries(replace(reader, bands=others), channel, period, min_coverage)
            weeks += [row for row in derived if (channel, row["band"], row["week"]) not in stored]
    weeks.sort(key=itemgetter("channel", "band", "week"))
    return _frame(weeks, "week", _SUMMARY | _OF_WEEKS)


def summarize_minutes(reader: Reader, period: Period, min_coverage: float) -> pd.DataFrame:
    """Return each period that starts within the selection, whole, from the stored minutes."""
    channels = reader.keys(MinuteLevels)
    rows = [row for channel in channels for row in _summaries(reader, channel, period, min_coverage)]
    return _frame(rows, period, _SUMMARY | {"mean_db": "float64", "approximate_minutes": "int64"})


def _summaries(reader: Reader, channel: str, period: Period, min_coverage: float) -> Iterator[dict[str, Any]]:
    """Yield one channel's percentiles by band and period, under the rules that weeks follow."""
    reader = reader.between(*(_next_start(time_ns, period) for time_ns in (reader.start_ns, reader.end_ns)))
    sketches: dict[tuple[str, int], Sketch] = defaultdict(Sketch)
    minutes_ns: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
    power: dict[tuple[str, int], float] = defaultdict(float)
    approximate: dict[tuple[str, int], int] = defaultdict(int)
    for frame in _channel_frames(reader, channel, {}):
        moments = frame["time"].to_numpy("datetime64[ns]")
        frame = frame.assign(
            at=moments.astype("int64"),
            start=_starts_ns(moments.astype("int64"), period),
            band=frame["band"].where(frame["quality"].isin(USABLE), _UNUSABLE),
        )
        counted = frame[(frame["band"] != "") & (frame["quality"] != EXCLUDED)]
        for slot, part in counted.groupby(["band", "start"]):
            minutes_ns[slot].append(part["at"].unique())
            if slot[0] != _UNUSABLE:
                sketches[slot].add(to_steps(part["spsdl_db"].to_numpy()))
                power[slot] += float((10 ** (part["spsdl_db"].to_numpy() / 10)).sum())
                approximate[slot] += part["flags"].str.endswith(APPROXIMATE).sum()
    for (band, start_ns), sketch in sorted(sketches.items()):
        period_ns = _next_start(start_ns + 1, period) - start_ns
        usable, unusable = (
            np.concatenate(minutes_ns[name, start_ns] or [np.zeros(0)]) for name in (band, _UNUSABLE)
        )
        spread = coverage.spread(usable, times.MINUTE, period_ns, unusable)
        summary = coverage.summarize(sketch, spread, period_ns, min_coverage)
        # The mean is that of the squared pressure. It is given for any period, beside its coverage.
        summary["mean_db"] = round(10 * log10(power[band, start_ns] / len(sketch)), 3)
        summary["approximate_minutes"] = approximate[band, start_ns]
        yield {"channel": channel, "band": band, period: start_ns} | summary


def _starts_ns(times_ns: np.ndarray, period: Period) -> np.ndarray:
    if period == "week":
        return times_ns - (times_ns - times.FIRST_MONDAY) % times.WEEK
    return times_ns.astype("datetime64[ns]").astype(_UNITS[period]).astype("datetime64[ns]").astype("int64")


def _next_start(time_ns: int, period: Period) -> int:
    if period == "week":
        return min(times.week_start(time_ns - 1) + times.WEEK, times.LATEST)
    following = np.datetime64(time_ns - 1, "ns").astype(_UNITS[period]) + 1
    return min(int(following.astype("datetime64[s]").astype("int64")) * times.SECOND, times.LATEST)


def _frame(rows: list[dict[str, Any]], period: str, types: dict[str, str]) -> pd.DataFrame:
    types = {"channel": "str", "band": "str", period: "int64"} | types
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    return frame.assign(**{period: pd.to_datetime(frame[period], unit="ns").dt.date})

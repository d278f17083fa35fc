"""Levels from a table. A wide one has a column for each band, and a long one has a row for each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.imported import IMPORTED
from hydrowatch.core.messages.levels import USABLE
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import SECOND
from hydrowatch.tables.columns import Column, heading_key
from hydrowatch.tables.imported.bands import Parts, mean_density
from hydrowatch.tables.imported.headings import Kind, Meaning, interpret, kind_of_unit, read_heading
from hydrowatch.tables.imported.layouts import with_headings
from hydrowatch.tables.imported.rows import Choices, FileLevels, channel_of, spectrum_weights
from hydrowatch.tables.read import read_table

_TIMES = ("utc", "datetime", "timestamp", "yyyy-mm-ddTHH:MM:SSZ", "start_time", "start", "date", "day")
TIME = Column("time", "time", aliases=_TIMES)
WIND = Column(
    "wind_m_s", "text", required=False, aliases=("wind_speed_m_s", "windMag", "WSPD", "wind_speed", "wind")
)
_COLUMNS = [
    TIME,
    WIND,
    Column("channel", "text", required=False, aliases=("hydrophone", "sensor", "station", "site")),
    Column(
        "band", "text", required=False, aliases=("band_hz", "frequency_hz", "freq_hz", "frequency", "freq")
    ),
    Column("quality", "text", required=False),
    Column("effort_s", required=False, low=0),
    Column("origin", "text", required=False, aliases=("calibration", "deployment")),
]
_LONG_LEVEL = re.compile(r"(spsdl|psd|density|bandlevel|tol|spl|level|value|)(?:db(?=db|$))?(?:in)?(db.*)?")
_KIND_OF_NAME: dict[str, Kind] = {"bandlevel": "band-level", "tol": "band-level", "spl": "band-level"}
_KIND_OF_NAME |= dict.fromkeys(("spsdl", "psd", "density"), "density")
_EXPORTED_ORIGIN = re.compile(rf"{IMPORTED}(.+)/(\d+)s")
_GOOD = (*USABLE, "imported", "good", "1", "2", "")


def read_rows(path: Path, choices: Choices, notes: list[str]) -> list[FileLevels]:
    ignored: dict[str, None] = {}

    def further(heading: str) -> Column | None:
        if read_heading(heading) or (heading_key(heading) and _LONG_LEVEL.fullmatch(heading_key(heading))):
            is_density = re.search(r"(?i)psd|hmd|spsdl|density|/ ?hz", heading)
            return Column(heading, required=False, low=-300, high=300, unit="density" if is_density else "db")
        ignored[heading] = None
        return None

    frame = read_table(path, _COLUMNS, further, lambda text: with_headings(text, path.name))
    try:
        rows = list(table_series(frame, choices, notes, ignored))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if names := [name for name in ignored if name and name not in ("coverage", "flags")]:
        notes.append(f"These columns are not used: {', '.join(names)[:300]}.")
    return rows


def table_series(
    frame: pd.DataFrame, choices: Choices, notes: list[str], ignored: dict[str, None]
) -> Iterator[FileLevels]:
    if frame.empty:
        raise InputError("the table has no rows")
    if "quality" in frame and not (good := frame["quality"].str.lower().isin(_GOOD)).all():
        qualities = ", ".join(frame["quality"][~good].unique()[:10])
        notes.append(f"Rows whose quality is {qualities} are left out.")
        frame = frame[good]
    if "effort_s" in frame and (short := frame["effort_s"] < 60 * choices.min_coverage).any():
        notes.append(f"Rows that rest on less than {60 * choices.min_coverage:g} s are left out.")
        frame = frame[~short]
    frame = frame.assign(time=frame["time"].astype("int64"), origin=frame.get("origin", ""))
    frame = frame.assign(channel=frame.get("channel", "")).rename(columns={"time": "time_ns"})
    frame["channel"] = frame["channel"].map({text: channel_name(text) for text in frame["channel"].unique()})
    names = [name for name in frame if name not in ("time_ns", *(column.name for column in _COLUMNS))]
    level, stated = _long_level(names) if "band" in frame else (None, None)
    if level:
        frame = frame[frame[level].notna()]
        headings = [read_heading(text) or _no_band(text, frame) for text in frame["band"].unique()]
    else:
        headings = [heading for name in names if (heading := read_heading(name))]
    if not headings:
        raise InputError(
            "no levels were found. A wide table has headings such as TOL_63, BB_10-40 or PSD_20, "
            "and a long one has the columns band and spsdl_db"
        )
    meaning = interpret(headings, choices.kind, stated)
    used = {level, *meaning.bands, *meaning.bins_hz}
    ignored |= dict.fromkeys(name for name in names if name not in used)
    count = frame["channel"].nunique()
    if count > 1 and len(unnamed := frame.index[frame["channel"] == ""]):
        raise InputError(f"line {unnamed[0]} names no channel")
    for (own, origin), part in frame.groupby(["channel", "origin"], sort=False):
        wide = _widen(part, level) if level else part.reset_index().set_index(["time_ns", "line"])
        exported, channel = _EXPORTED_ORIGIN.fullmatch(origin), channel_of(own, count, choices)
        if choices.keeper and WIND.name in part:
            choices.keeper.add_wind(channel, part.set_index("time_ns")[WIND.name])
        wide = wide.reindex(columns=[*meaning.bands, *meaning.bins_hz])
        yield FileLevels(
            channel,
            exported[1] if exported else origin or "table",
            _densities(channel, wide, meaning, choices, notes),
            int(exported[2])
            if exported
            else 60
            if "effort_s" in part and part["effort_s"].max() == 60
            else None,
        )


def _long_level(names: list[str]) -> tuple[str | None, Kind | None]:
    """Find a long table's column of levels, and what its heading says that they are."""
    found: dict[str, Kind | None] = {}
    for name in names:
        if match := _LONG_LEVEL.fullmatch(heading_key(name)):
            found[name] = kind_of_unit(match[2] or "") or _KIND_OF_NAME.get(match[1])
    best = [name for name, kind in found.items() if kind == "density"] or list(found)
    if len(best) > 1:
        raise InputError(f"both {best[0]!r} and {best[1]!r} could hold the levels: remove one")
    return (best[0], found[best[0]]) if best else (None, None)


def _no_band(text: str, frame: pd.DataFrame) -> NoReturn:
    line = frame.index[frame["band"] == text][0]
    raise InputError(f"{text!r} on line {line} is not a band: write 10-40, TOL_63 or a frequency in hertz")


def _widen(long: pd.DataFrame, level: str) -> pd.DataFrame:
    """Give each band a column. A band that is there twice for a time gives that time a second row."""
    copy = long.groupby(["time_ns", "band"], sort=False).cumcount()
    long = long.assign(line=long.index.to_series().groupby([long["time_ns"], copy]).transform("first"))
    return long.reset_index(drop=True).pivot(index=["time_ns", "line"], columns="band", values=level)


def _densities(
    channel: str, wide: pd.DataFrame, meaning: Meaning, choices: Choices, notes: list[str]
) -> pd.DataFrame:
    levels: dict[str, pd.Series] = {}
    for heading, band in meaning.bands.items():
        width_db = 10 * np.log10(band.high_hz - band.low_hz) if heading in meaning.band_levels else 0
        _add(levels, band.name, wide[heading] - width_db)
    if choices.keeper:
        choices.keeper.add_bands(channel, pd.DataFrame(levels, wide.index))
    if choices.bands:
        own = {band.name: band for band in meaning.bands.values()}
        others = [band for band in choices.bands if band.name not in own]
        parts = Parts(*np.array([band[1:] for band in own.values()]).reshape(-1, 2).T)
        given = np.column_stack(list(levels.values())) if own else np.empty((len(wide), 0))
        levels = {band.name: levels[band.name] for band in choices.bands if band.name in own}
        for name, weights in ({} if meaning.bins_hz else parts.weights(others)).items():
            notes.append(f"Band {name} is an estimate: a band that its edge cuts is shared out by width.")
            levels[name] = mean_density(given, weights)
        if not meaning.bins_hz and (absent := [band.name for band in others if band.name not in levels]):
            notes.append(f"Bands {', '.join(absent)} are left out, as the table's bands do not make them up.")
    if meaning.bins_hz:
        bins: dict[float, pd.Series] = {}
        for heading, centre_hz in sorted(meaning.bins_hz.items(), key=lambda item: item[1]):
            _add(bins, centre_hz, wide[heading])
        spectra, parts = np.column_stack(list(bins.values())), Parts.of_bins(np.array(list(bins)))
        if choices.keeper:
            choices.keeper.add_spectra(channel, parts, pd.DataFrame(spectra, wide.index))
        for name, weights in spectrum_weights(parts, choices, notes).items():
            levels.setdefault(name, mean_density(spectra, weights))
    return _by_second(pd.DataFrame(levels, wide.index))


def _by_second(levels: pd.DataFrame) -> pd.DataFrame:
    """Average in power the rows of one second, such as PAMGuide's overlapping windows."""
    times_ns, lines = (levels.index.get_level_values(name).to_numpy() for name in ("time_ns", "line"))
    if len(gaps_ns := np.diff(np.unique(times_ns))) == 0 or np.median(gaps_ns) > 0.9 * SECOND:
        return levels
    seconds, firsts = np.unique(times_ns // SECOND, return_index=True)
    index = pd.MultiIndex.from_arrays([seconds * SECOND, lines[firsts]], names=levels.index.names)
    return (10 * np.log10((10 ** (levels / 10)).groupby(times_ns // SECOND).mean())).set_axis(index)


def _add(columns: dict, key: str | float, values: pd.Series) -> None:
    """Tables that were joined may spell one band in two ways, each on rows of its own."""
    if key in columns and (columns[key].notna() & values.notna()).any():
        raise InputError(f"{columns[key].name!r} and {values.name!r} name the same band: remove one")
    columns[key] = columns[key].fillna(values) if key in columns else values

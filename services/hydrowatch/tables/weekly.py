"""Weekly history from a file."""

import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import PERCENTILES, ImportedWeek
from hydrowatch.core.names import band_edges, band_name, channel_name
from hydrowatch.tables.columns import Column
from hydrowatch.tables.read import read_table

log = logging.getLogger(__name__)

_WEEK_MINUTES = 7 * 24 * 60
_DUTY_CYCLE_WEEKS = 4
_SERIES_WEEK = ["channel", "band", "week"]
_COLUMNS = [
    Column("channel", "text"),
    Column("band", "text", aliases=("band_hz",)),
    Column("week", "week", aliases=("week_start",)),
    *(
        Column(f"p{rank}", required=rank == 10, blanks=True, unit="density", low=-300, high=300)
        for rank in PERCENTILES
    ),
    Column("minutes", required=False, low=0, high=_WEEK_MINUTES),
    Column("coverage", required=False, low=0, high=1),
    Column("spread", required=False, low=0, high=1),
    Column("site", "text", required=False),
]


class WeeklyTable:
    """The weeks that have a P10, by series and time. Repeated rows count once."""

    def __init__(self, path: Path | str) -> None:
        self._path, self.frame = path, _read(path)
        self.channels = set(self.frame["channel"].unique())
        self.series = len(self.frame[["channel", "band"]].drop_duplicates())
        deque(self.weeks(), maxlen=0)  # A bad row is found before any is used.

    def weeks(self) -> Iterator[ImportedWeek]:
        names = self.frame.columns.tolist()
        for _, part in self.frame.groupby("channel"):
            for line, *values in part.astype(object).where(part.notna(), None).itertuples(name=None):
                try:
                    yield msgspec.convert(dict(zip(names, values, strict=True)), ImportedWeek)
                except msgspec.ValidationError as error:
                    raise InputError(f"{self._path}, line {line}: {str(error).replace('$.', '')}") from None


def read_weekly(path: Path | str) -> list[ImportedWeek]:
    return list(WeeklyTable(path).weeks())


def _read(path: Path | str) -> pd.DataFrame:
    frame = read_table(path, _COLUMNS)
    rows, frame = len(frame), frame[frame["p10"].notna()]
    if frame.empty:
        raise InputError(f"{path}: no row has a p10")
    if rows > len(frame):
        log.info("%s: %d of %d rows have no p10, and count as missing weeks", path, rows - len(frame), rows)
    frame = frame.assign(
        channel=frame["channel"].map({text: channel_name(text) for text in frame["channel"].unique()}),
        band=frame["band"].map(_band_names(path, frame["band"])),
        week=_weeks_ns(path, frame["week"]),
    )
    frame = frame.drop_duplicates([*_SERIES_WEEK, "p10"]).sort_values(_SERIES_WEEK)
    if len(clashes := frame[frame.duplicated(_SERIES_WEEK, keep=False)]):
        (first, second), (channel, band, week) = sorted(clashes.index[:2]), clashes[_SERIES_WEEK].iloc[0]
        raise InputError(
            f"{path}, lines {first} and {second}: duplicate week {pd.Timestamp(week):%Y-%m-%d} "
            f"of {channel} {band}, with two different values of p10"
        )
    if "minutes" in frame:
        frame["minutes"] = frame["minutes"].round().astype("Int64")
    frame = frame.assign(spread=_spreads(frame), site=_sites(path, frame))
    return frame.rename(columns={"week": "week_ns"}).assign(status="imported")


def _spreads(frame: pd.DataFrame) -> pd.Series:
    """Where a table states no spread, a series' usual coverage is taken for its recorder's duty cycle."""
    stated = frame.reindex(columns=["spread", "coverage", "minutes"]).astype(float)
    coverage = stated["coverage"].fillna(stated["minutes"] / _WEEK_MINUTES)
    series = coverage.groupby([frame["channel"], frame["band"]])
    usual = series.transform("median").where(series.transform("count") >= _DUTY_CYCLE_WEEKS)
    return stated["spread"].fillna((coverage / usual.where(usual <= 0.5)).clip(upper=1).round(4))


def _sites(path: Path | str, frame: pd.DataFrame) -> pd.Series:
    """Give each row its channel's site, which need be named in only one of them."""
    named = frame.reindex(columns=["channel", "site"]).replace("", None).dropna().drop_duplicates()
    if len(clashes := named[named.duplicated("channel", keep=False)]):
        (first, second), channel = sorted(clashes.index[:2]), clashes["channel"].iloc[0]
        raise InputError(f"{path}, lines {first} and {second}: {channel} is given two different sites")
    return frame["channel"].map(dict(named.to_numpy())).astype(object).fillna("")


def _band_names(path: Path | str, bands: pd.Series) -> dict[str, str]:
    names = {}
    for line, text in bands.drop_duplicates().items():
        try:
            names[text] = band_name(*band_edges(text))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return names


def _weeks_ns(path: Path | str, weeks: pd.Series) -> pd.Series:
    if len(stray := weeks[~weeks.dt.year.between(1970, 2200)]):
        raise InputError(
            f"{path}, line {stray.index[0]}: week {stray.iloc[0]:%Y-%m-%d} is outside 1970 to 2200"
        )
    return weeks.astype("int64")

"""Reading tables that may be Raven's selection tables, with a row for each view and times in seconds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hydrowatch.core.errors import InputError
from hydrowatch.core.stamps import time_in_name
from hydrowatch.tables.columns import CellError, Column
from hydrowatch.tables.dates import parse_times
from hydrowatch.tables.read import read_table

_TIME = Column("time", "time", required=False, aliases=("begin_date_time", "datetime", "timestamp"))
_RAVEN = (
    Column("view", "text", required=False),
    Column("begin_time_s", required=False, low=0, high=1e9),
    Column("end_time_s", required=False, low=0, high=1e9),
    Column("begin_date", "text", required=False),
    Column("begin_clock_time", "text", required=False),
    Column("begin_file", "text", required=False, aliases=("begin_path",)),
    Column("file_offset_s", required=False, low=0, high=1e9),
)
_ROUNDING = pd.Timedelta(seconds=1)


def read_selections(path: Path | str, columns: Sequence[Column], start_ns: int | None = None) -> pd.DataFrame:
    """Read a table of sounds like ``read_table``, with one row for each and a ``time`` if it gives any.

    ``columns`` must include ``id``, which is Raven's selection. ``start_ns`` is the start of the recording.
    """
    table = read_table(path, (_TIME, *columns, *_RAVEN))
    if "view" in table and "id" in table:
        table = _merge_views(table)
    if "duration_s" not in table and {"begin_time_s", "end_time_s"} <= set(table):
        table["duration_s"] = (table["end_time_s"] - table["begin_time_s"]).round(3).clip(lower=0)
    if (time := _times(path, table, start_ns)) is not None:
        if time.isna().any():
            raise InputError(f"{path}, line {time.isna().idxmax()}: time has no value")
        table["time"] = time.dt.as_unit("ns")
    return table.drop(columns=[column.name for column in _RAVEN], errors="ignore")


def _merge_views(table: pd.DataFrame) -> pd.DataFrame:
    """Raven gives a selection one row per view, and measurements may stand in either."""
    selection = [name for name in ("id", "begin_time_s") if name in table]
    texts = dict.fromkeys(table.select_dtypes("str"), "")
    rows = table.replace(texts, None)
    copy = rows.groupby([*selection, "view"], dropna=False).cumcount()
    merged = rows.assign(copy=copy).reset_index().groupby([*selection, "copy"], sort=False, dropna=False)
    return merged.first().reset_index().drop(columns="copy").set_index("line").fillna(texts)


def _times(path: Path | str, table: pd.DataFrame, start_ns: int | None) -> pd.Series | None:
    """Raven's Begin Time runs on from one sound file to the next, and knows nothing of gaps between them."""
    begin, offset = (
        pd.to_timedelta(table[name], unit="s") if name in table else None
        for name in ("begin_time_s", "file_offset_s")
    )
    clock, named = _clock(path, table), _from_names(table, offset)
    elapsed = offset if begin is None else begin
    if start_ns is not None and elapsed is not None:
        counted = pd.Timestamp(start_ns, tz="UTC") + elapsed
    elif clock is not None and begin is not None and not _varies(clock - begin):
        counted = clock
    elif clock is not None:
        return clock
    elif table.empty:
        return pd.Series([], table.index, "datetime64[ns, UTC]")
    else:
        counted = None
    several = "begin_file" in table and table["begin_file"].nunique() > 1
    several |= elapsed is not None and offset is not None and _varies(elapsed - offset)
    if not several:
        return named if counted is None else counted
    dated = clock if named is None else named
    if dated is None:
        raise InputError(
            f"{path}: the selections lie in several sound files, and Begin Time (s) leaves out any gaps "
            "between them: add Begin Date Time, or File Offset (s) and a Begin File whose names hold times"
        )
    if counted is None or counted is clock is dated:
        return dated
    # The clock that the user gives holds in the first file, and the files' own times say what follows.
    first = dated.idxmin()
    shift = counted[first] - dated[first]
    if abs(shift) <= _ROUNDING:
        return dated
    if offset is not None and elapsed is not None and elapsed[first] - offset[first] > _ROUNDING:
        if counted is clock:
            return dated
        raise InputError(
            f"{path}, line {first}: the first sound file has no selection, so --start cannot place the "
            "others: leave it out, and the files' own times are used"
        )
    return dated + shift


def _varies(spans: pd.Series) -> bool:
    return bool(spans.max() - spans.min() > _ROUNDING)


def _from_names(table: pd.DataFrame, offset: pd.Series | None) -> pd.Series | None:
    if offset is None or "begin_file" not in table:
        return None
    codes, names = pd.factorize(table["begin_file"])
    starts = [time_in_name(name) for name in names]
    if None in starts:
        return None
    return offset + pd.to_datetime(np.array(starts, np.int64)[codes], unit="ns", utc=True)


def _clock(path: Path | str, table: pd.DataFrame) -> pd.Series | None:
    if "time" in table or not {"begin_date", "begin_clock_time"} <= set(table):
        return table.get("time")
    written = table["begin_date"] + " " + table["begin_clock_time"]
    try:
        return parse_times({_TIME: pa.array(written, pa.string())})[_TIME].set_axis(table.index)
    except CellError as error:
        raise InputError(
            f"{path}, line {table.index[error.row]}: {written.iloc[error.row]!r} {error.cause}"
        ) from None

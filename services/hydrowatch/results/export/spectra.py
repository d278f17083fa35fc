"""Minute spectra as a long table, for Parquet and the text formats."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import sqlalchemy as sql

from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.results.minutes import decibels
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES

_PAGE_MINUTES = 1000


def spectra_frames(
    database: Database, channels: Sequence[str], start_ns: int, end_ns: int, unusable: bool = False
) -> Iterator[pd.DataFrame]:
    """A row for each minute and 1 Hz band, a page at a time. The first frame is empty, for the header."""
    columns = TABLES[MinuteLevels].c
    query = sql.select(*columns["time_ns", "spectrum", "coverage", "quality"]).where(columns.time_ns < end_ns)
    query = query if unusable else query.where(columns.quality.in_(USABLE))
    query = query.order_by(columns.time_ns).limit(_PAGE_MINUTES)
    yield _frame("", [])
    for channel in channels:
        from_ns = start_ns
        while rows := database.rows(query.where(columns.channel == channel, columns.time_ns >= from_ns)):
            yield _frame(channel, rows)
            from_ns = rows[-1].time_ns + 1


def _frame(channel: str, rows: Sequence[sql.Row]) -> pd.DataFrame:
    levels = decibels([row.spectrum for row in rows])
    minute, band = np.nonzero(~np.isnan(levels))
    return pd.DataFrame(
        {
            "channel": pd.array([channel], "str").repeat(len(minute)),
            "time": pd.to_datetime(
                np.array([row.time_ns for row in rows], "datetime64[ns]")[minute], utc=True
            ),
            "frequency_hz": band + 1,
            "psd_db": levels[minute, band].astype(float).round(2),
            "coverage": np.array([row.coverage for row in rows], float)[minute],
            "quality": pd.array([row.quality for row in rows], "str")[minute],
        }
    )

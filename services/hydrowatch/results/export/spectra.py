"""Minute spectra as a long table, for Parquet and the text formats."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.spectra import band_centres_hz, unpack
from hydrowatch.results.reader import Reader, Row

_PAGE_MINUTES = 1000


def spectra_frames(reader: Reader, unusable: bool = False) -> Iterator[pd.DataFrame]:
    """Yield a row for each minute and band, in parts. The first part is empty, for the header."""
    channels, wanted = reader.keys(MinuteLevels), dict[str, Any]() if unusable else {"quality": USABLE}
    fields = ("time_ns", "spectrum", "coverage", "quality")
    yield _frame("", [])
    for channel in channels:
        for rows in reader.pages(MinuteLevels, fields, _PAGE_MINUTES, channel=channel, **wanted):
            frame = _frame(channel, rows)
            yield frame[frame["frequency_hz"].between(*reader.span_hz)] if reader.bands else frame


def _frame(channel: str, rows: Sequence[Row]) -> pd.DataFrame:
    levels = unpack([row.spectrum for row in rows])
    minute, band = np.nonzero(~np.isnan(levels))
    return pd.DataFrame(
        {
            "channel": pd.array([channel], "str").repeat(len(minute)),
            "time": pd.to_datetime(
                np.array([row.time_ns for row in rows], "datetime64[ns]")[minute], utc=True
            ),
            "frequency_hz": band_centres_hz(levels.shape[1]).round(3)[band],
            "psd_db": levels[minute, band].astype(float).round(2),
            "coverage": np.array([row.coverage for row in rows], float)[minute],
            "quality": pd.array([row.quality for row in rows], "str")[minute],
        }
    )

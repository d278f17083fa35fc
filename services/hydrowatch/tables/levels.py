"""Minutes as the public levels table: a row per minute and band."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from hydrowatch.core.names import band_edges

FIELDS = ("channel", "time_ns", "levels", "coverage", "quality", "flags", "calibration")


def levels_frame(minutes: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """From tuples of ``FIELDS``. A minute without levels keeps one row, with band and level empty."""
    channel, time_ns, levels, coverage, *texts = zip(*minutes, strict=True) if minutes else [()] * len(FIELDS)
    # PostgreSQL reorders JSON keys.
    order = {bands: sorted(bands, key=band_edges) or [""] for bands in set(map(tuple, levels))}
    bands = [order[tuple(found)] for found in levels]
    minute = np.repeat(np.arange(len(bands)), np.fromiter(map(len, bands), np.int64))
    spsdl_db = [found.get(band, np.nan) for found, names in zip(levels, bands, strict=True) for band in names]
    return pd.DataFrame(
        {
            "channel": pd.array(channel, "str").take(minute),
            "time": pd.to_datetime(np.array(time_ns, np.int64)[minute], unit="ns", utc=True),
            "band": pd.array(list(chain.from_iterable(bands)), "str"),
            "spsdl_db": np.array(spsdl_db, np.float64),
            "coverage": np.array(coverage, np.float64)[minute],
        }
        | {name: pd.array(values, "str").take(minute) for name, values in zip(FIELDS[4:], texts, strict=True)}
    )

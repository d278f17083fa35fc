"""A call rate is the number of detections on one sensor per hour of effort. It is not a density."""

import numpy as np
import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import (
    BLOCK,
    LEAST_CLEAR_CALLS,
    LEAST_SHARE,
    NOISE_STEP_DB,
    Detectability,
    SensorEffort,
)
from hydrowatch.core.times import HOUR
from hydrowatch.results.reader import Reader

_FIELDS = {"site": "str", "sensor": "str", "time_ns": "int64", "coverage": "float64"}
_FIELDS |= {"noise_level_db": "float64", "calls": "int64", "clear_calls": "int64"}


def noise(reader: Reader) -> pd.DataFrame:
    """Return the record that ``--noise`` takes: a row for each block in which a sensor could help locate."""
    blocks = _blocks(reader, locating=True).dropna().sort_values(["site", "time_ns", "sensor"])
    blocks["time"] = pd.to_datetime(blocks["time_ns"], unit="ns", utc=True)
    return blocks[["time", "site", "sensor", "noise_level_db", "coverage"]].reset_index(drop=True)


def rates(reader: Reader, window: str = "1h", **equal: object) -> pd.DataFrame:
    """Return each sensor's raw and corrected rate, for every window in which it was searched."""
    try:
        windows = CallsSettings(window=window)
    except ValueError as error:
        raise InputError(str(error)) from None
    length, origin = windows.window_ns, windows.origin_ns
    if length % BLOCK:
        raise InputError(f"the window {window!r} of call rates must be a multiple of 5 minutes")
    blocks = _blocks(reader, **equal).query("coverage > 0").reset_index(drop=True)
    share, scale, reference, learned = np.full((4, len(blocks)), np.nan)
    rows, level = blocks.groupby(["site", "sensor"]).indices, blocks["noise_level_db"].to_numpy()
    for curve in reader.between().read(Detectability, **equal):
        own = rows.get((curve.site, curve.sensor), np.arange(0))
        own = own[np.isfinite(level[own])]
        step = np.floor((level[own] - curve.first_db) / NOISE_STEP_DB + 1e-3).astype(int)
        share[own] = np.take(curve.shares, step, mode="clip")
        scale[own], reference[own] = curve.calls_per_clear, curve.reference_noise_db
        learned[own] = curve.clear_calls
    hours = blocks["coverage"] * (BLOCK / HOUR)
    parts = blocks[["site", "sensor", "calls"]].assign(
        start=(blocks["time_ns"] - origin) // length * length + origin,
        hours=hours,
        rated_hours=hours * np.isfinite(share),
        equivalent_hours=hours * share,
        noise=hours * level * np.isfinite(share),
        scaled=blocks["clear_calls"] * scale,
        reference=reference,
        learned=learned,
    )
    groups = parts.groupby(["site", "sensor", "start"])
    sums = groups.sum().assign(**groups[["reference", "learned"]].max()).reset_index()
    status = np.select(
        [
            sums["rated_hours"] == 0,
            sums["equivalent_hours"] < LEAST_SHARE * sums["rated_hours"],
            sums["learned"] < LEAST_CLEAR_CALLS,
        ],
        ["uncorrected", "masked", "few-calls"],
        "ok",
    )
    # Calls that are all faint give no correction, and a rate of zero beside them would be false.
    corrected = (status != "masked") & ((sums["learned"] > 0) | (sums["calls"] == 0))
    return sums[["site", "sensor"]].assign(
        window_start=pd.to_datetime(sums["start"], unit="ns", utc=True),
        window_end=pd.to_datetime(sums["start"] + length, unit="ns", utc=True),
        effort_hours=sums["hours"].round(4),
        detections=sums["calls"],
        rate_per_hour=(sums["calls"] / sums["hours"]).round(3),
        corrected_per_hour=(sums["scaled"] / sums["equivalent_hours"]).where(corrected).round(3),
        status=pd.Series(status, dtype="str"),
        noise_level_db=(sums["noise"] / sums["rated_hours"]).round(2),
        reference_noise_db=sums["reference"],
        equivalent_hours=sums["equivalent_hours"].where(status != "uncorrected").round(4),
    )


def _blocks(reader: Reader, **equal: object) -> pd.DataFrame:
    rows = reader.rows(SensorEffort, list(_FIELDS), **equal)
    return pd.DataFrame(map(tuple, rows), columns=list(_FIELDS)).astype(_FIELDS)

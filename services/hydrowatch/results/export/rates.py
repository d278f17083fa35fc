"""A call rate is the number of one type's calls on one sensor per hour of effort. It is not a density."""

from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sql
from scipy.special import gammaincinv

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK, CallCount, SensorEffort
from hydrowatch.core.messages.review import FalseShare
from hydrowatch.core.times import DAY, HOUR, LATEST
from hydrowatch.results.reader import Reader
from hydrowatch.results.store import rates as queries
from hydrowatch.whales.review.shares import true_draws

SERIES = ["site", "sensor", "call_type"]
_WINDOW = [*SERIES, "window_start_ns"]
_NOISE = {"time_ns": "int64", "site": "str", "sensor": "str"}
_NOISE |= {"noise_level_db": "float64", "coverage": "float64", "call_types": "str"}
_TIMES = ("window_start_ns", "time_ns", "stretch_ns")
_WHOLE = (*_TIMES, "calls", "detections", "rejected", "confirmed", "unreviewed")


def noise(reader: Reader) -> pd.DataFrame:
    """Return the record that ``--noise`` takes: a row for each block in which a sensor could help locate."""
    rows = reader.rows(SensorEffort, list(_NOISE), locating=True)
    blocks = (
        pd.DataFrame(map(tuple, rows), columns=list(_NOISE)).astype(_NOISE).dropna(subset="noise_level_db")
    )
    blocks = blocks.sort_values(["site", "time_ns", "sensor"], ignore_index=True)
    return blocks.assign(time_ns=_utc(blocks["time_ns"])).rename(columns={"time_ns": "time"})


def rates(reader: Reader, window: str = "1h", **equal: str | None) -> pd.DataFrame:
    """Return the rates of each sensor and type, for the whole windows with effort that touch the period."""
    try:
        settings = CallsSettings(window=window)
    except ValueError as error:
        raise InputError(str(error)) from None
    if settings.window_ns % BLOCK:
        raise InputError(f"the window {window!r} of call rates must be a multiple of 5 minutes")
    sums = _windows(reader, settings.window_ns, settings.origin_ns, equal)
    calls, hours = sums["true_calls"], sums["effort_hours"]
    # The exact Poisson limits, and those of the false share, are joined as in Zou and Donner (2008).
    fewest = calls - np.hypot(calls - np.nan_to_num(gammaincinv(calls, 0.025)), calls - sums["fewest"])
    most = calls + np.hypot(gammaincinv(calls + 1, 0.975) - calls, sums["most"] - calls)
    corrected_hours = sums["equivalent_hours"].where(sums["corrected_per_hour"].notna())
    return sums[["site", "sensor"]].assign(
        window_start=_utc(sums["window_start_ns"]),
        window_end=_utc(sums["window_start_ns"] + settings.window_ns),
        effort_hours=hours.round(4),
        detections=sums["detections"],
        rate_per_hour=sums["rate_per_hour"].round(3),
        corrected_per_hour=sums["corrected_per_hour"].round(3),
        status=sums["status"],
        noise_level_db=sums["noise_level_db"].round(2),
        reference_noise_db=sums["reference_noise_db"],
        equivalent_hours=sums["equivalent_hours"].round(4),
        call_type=sums["call_type"],
        lower=(fewest.clip(lower=0) / hours).round(3),
        upper=(most / hours).round(3),
        corrected_lower=(fewest.clip(lower=0) / corrected_hours).round(3),
        corrected_upper=(most / corrected_hours).round(3),
        judged=sums["confirmed"] + sums["rejected"],
        rejected=sums["rejected"],
        false_share=(1 - calls / sums["detections"]).where(sums["unreviewed"] == 0).round(3),
    )


def presence(reader: Reader, **equal: str | None) -> pd.DataFrame:
    """Return, for each sensor, type and day with effort, whether it had calls and in how many hours."""
    days = _windows(reader, DAY, 0, equal)
    hours = _windows(_widened(reader, DAY, 0), HOUR, 0, equal)
    by_day = hours.assign(
        window_start_ns=hours["window_start_ns"] // DAY * DAY, heard=hours["true_calls"] >= 0.5
    )
    counts = days[_WINDOW].join(by_day.groupby(_WINDOW)["heard"].agg(["size", "sum"]), on=_WINDOW)
    certain = (days["confirmed"] > 0) | (days["fewest"] >= 0.5)
    return days[SERIES].assign(
        date=_utc(days["window_start_ns"]).dt.date,
        effort_hours=days["effort_hours"].round(4),
        hours_searched=counts["size"],
        hours_with_calls=counts["sum"],
        detections=days["detections"],
        present=pd.Series(np.select([certain, days["most"] < 0.5], ["yes", "no"], "unsure"), dtype="str"),
        status=days["status"].where(days["status"].isin(["masked", "unreviewed"]), "ok"),
    )


def counted_blocks(reader: Reader, **equal: str | None) -> pd.DataFrame:
    """Return each block's calls, where it has any and counts towards the rates, in order of time."""
    chosen, values = _chosen(reader, equal)
    blocks = queries.blocks(reader.database.engine.dialect.name, f"{chosen} AND c.calls > 0")
    return _frame(reader, f"SELECT site, sensor, call_type, time_ns, calls FROM ({blocks}) blocks", values)


def _windows(reader: Reader, length_ns: int, origin_ns: int, equal: dict[str, str | None]) -> pd.DataFrame:
    """Return each window's sums, with the ``fewest`` and the ``most`` true calls that the sample allows."""
    chosen, values = _chosen(_widened(reader, length_ns, origin_ns), equal)
    dialect = reader.database.engine.dialect.name
    start = f"time_ns - (time_ns + {-origin_ns % length_ns}) % {length_ns}"
    sums = _frame(reader, queries.windows(dialect, chosen, start), values)
    sums = sums.assign(fewest=sums["true_calls"], most=sums["true_calls"])
    stretches = reader.between().read(
        FalseShare, site=values["sites"], sensor=sums["sensor"].unique().tolist()
    )
    if not stretches:
        return sums
    parts = _frame(
        reader,
        f"SELECT site, sensor, call_type, {start} AS window_start_ns, stretch_ns, sum(unjudged) AS calls "
        f"FROM ({queries.blocks(dialect, chosen)}) blocks "
        "WHERE stretch_ns >= 0 AND unjudged > 0 GROUP BY 1, 2, 3, 4, 5",
        values,
    )
    numbered = pd.DataFrame(
        [(*row.identifier, at) for at, row in enumerate(stretches)], columns=[*SERIES, "stretch_ns", "place"]
    )
    parts = parts.merge(numbered).merge(sums[_WINDOW].reset_index(names="row"))
    rows, groups = np.unique(parts["row"], return_inverse=True)
    draws = true_draws(
        stretches, parts["place"].to_numpy(), parts["calls"].to_numpy(float), groups, len(rows)
    )
    known = (sums["confirmed"] + sums["unreviewed"]).to_numpy()[rows]
    fewest, most = known + np.quantile(draws, [0.025, 0.975], axis=1)
    sums.loc[rows, "fewest"] = np.minimum(fewest, sums["true_calls"][rows])
    sums.loc[rows, "most"] = np.maximum(most, sums["true_calls"][rows])
    return sums


def _widened(reader: Reader, length_ns: int, origin_ns: int) -> Reader:
    start_ns = reader.start_ns - (reader.start_ns - origin_ns) % length_ns
    return reader.between(
        max(0, start_ns), min(LATEST, reader.end_ns + (origin_ns - reader.end_ns) % length_ns)
    )


def _chosen(reader: Reader, equal: dict[str, str | None]) -> tuple[str, dict[str, Any]]:
    """Return the condition on ``call_counts c`` that makes the reader's selection, and its values."""
    given = {name: value for name in SERIES if (value := equal.get(name)) is not None}
    conditions = [
        "c.site IN :sites AND c.time_ns >= :start AND c.time_ns < :end",
        *(f"c.{n} = :{n}" for n in given),
    ]
    sites = [given["site"]] if "site" in given else reader.keys(CallCount)
    return " AND ".join(conditions), given | {"sites": sites, "start": reader.start_ns, "end": reader.end_ns}


def _frame(reader: Reader, query: str, values: dict[str, Any]) -> pd.DataFrame:
    statement = sql.text(f"{query} ORDER BY 1, 2, 3, 4").bindparams(
        sql.bindparam("sites", type_=sql.Text, expanding=True)
    )
    with reader.database.transaction() as connection:
        result = connection.execute(statement, values)
        frame = pd.DataFrame(map(tuple, result), columns=list(result.keys()))
    texts = (*SERIES, "status")
    return frame.astype({n: "str" if n in texts else "int64" if n in _WHOLE else "float64" for n in frame})


def _utc(times_ns: pd.Series) -> pd.Series:
    return pd.to_datetime(times_ns, unit="ns", utc=True)

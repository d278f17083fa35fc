"""Each exportable table by name."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import sqlalchemy as sql
from msgspec import json

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.calls import CallDensity, LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, AirgunExposure, Detections
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.results.export.selection import Selection
from hydrowatch.results.store.schema import TABLES

_PLAIN: dict[str, tuple[type[Message], str]] = {
    "baselines": (Baseline, "week_ns"),
    "calls": (LocalizedCall, "time_ns"),
    "exposure": (AirgunExposure, "time_ns"),
    "health": (StreamHealth, "data_end_ns"),
    "dead-letters": (DeadLetter, "time_ns"),
}
_DTYPES = {sql.BigInteger: "Int64", sql.Double: "float64", sql.Boolean: "boolean"}
_PAGE_ROWS = 100_000


def frames(table: str, selection: Selection) -> pd.DataFrame | Iterator[pd.DataFrame]:
    if table == "forecast":
        from hydrowatch.tables.results import forecast_frame

        return forecast_frame(selection.messages(Forecast, "week_ns"))
    if table == "alerts":
        from hydrowatch.tables.results import alerts_frame

        return alerts_frame(selection.messages(Alert, "raised_ns"))
    if table == "density":
        from hydrowatch.whales.density.table import density_table

        return density_table(selection.messages(CallDensity, "window_start_ns"))
    return _as_stored(selection, *_PLAIN[table])


def detections(selection: Selection, for_raven: bool) -> pd.DataFrame:
    """Raven's seconds count from the selection's start, or else from the first block."""
    from hydrowatch.whales.detector.export import detections_table, raven_table

    start_ns, end_ns = selection.start_ns, selection.end_ns
    blocks = replace(selection, start_ns=start_ns // BLOCK * BLOCK).messages(Detections, "start_ns")
    for block in blocks:
        block.calls = [call for call in block.calls if start_ns <= call.time_ns < end_ns]
        block.pulses = [pulse for pulse in block.pulses if start_ns <= pulse.time_ns < end_ns]
    return raven_table(blocks, start_ns or None) if for_raven else detections_table(blocks)


def _as_stored(selection: Selection, kind: type[Message], time_field: str) -> Iterator[pd.DataFrame]:
    """A column per field. Times lose their ``_ns``, and documents are written as JSON."""
    table = TABLES[kind]
    columns = [column for column in table.columns if column.name not in ("revision", "payload", "retracted")]
    conditions = selection.conditions(kind, time_field)
    conditions += [~table.c.retracted] if "retracted" in table.c else []
    conditions += [table.c.status != "withdrawn"] if "status" in table.c else []
    query = sql.select(*columns).where(*conditions).order_by(*table.primary_key)
    yield _frame(columns, [])
    with selection.database.transaction() as connection:
        for page in connection.execution_options(yield_per=_PAGE_ROWS).execute(query).partitions():
            yield _frame(columns, list(page))


def _frame(columns: list[sql.Column], rows: list[sql.Row]) -> pd.DataFrame:
    frame = {}
    for column, values in zip(columns, zip(*rows, strict=True) if rows else [()] * len(columns), strict=True):
        if isinstance(column.type, sql.JSON):
            values = tuple(json.encode(value, order="sorted").decode() for value in values)
        series = pd.Series(values, dtype=_DTYPES.get(type(column.type), "str"))
        if column.name.endswith("_ns"):
            series = pd.to_datetime(series, unit="ns", utc=True).astype("datetime64[ns, UTC]")
        frame[column.name.removesuffix("_ns")] = series
    return pd.DataFrame(frame)

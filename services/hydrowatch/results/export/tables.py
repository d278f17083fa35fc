"""The public tables other than levels and spectra."""

import time
from collections.abc import Iterator, Sequence

import pandas as pd
import sqlalchemy as sql
from msgspec import json

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.calls import CallBearing, CallDensity, LocalizedCall
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.results.export.rates import noise, presence
from hydrowatch.results.gaps import read_unfilled
from hydrowatch.results.incidents import read_incidents
from hydrowatch.results.reader import Reader, Row
from hydrowatch.results.store.schema import TABLES
from hydrowatch.tables.results import alerts_frame, forecast_frame, incidents_frame
from hydrowatch.whales.density.table import density_table

_AS_STORED: dict[str, type[Message]] = {
    "baselines": Baseline,
    "calls": LocalizedCall,
    "bearings": CallBearing,
    "exposure": AirgunExposure,
    "events": Event,
    "dead-letters": DeadLetter,
}
_DTYPES = {sql.BigInteger: "Int64", sql.Double: "float64", sql.Boolean: "boolean"}


def frames(table: str, reader: Reader) -> pd.DataFrame | Iterator[pd.DataFrame]:
    if table in _AS_STORED:
        return as_stored(reader, _AS_STORED[table])
    made = {
        "forecast": forecast,
        "trend": trend,
        "alerts": alerts,
        "incidents": incidents,
        "density": density,
        "noise": noise,
        "health": health,
        "presence": presence,
    }
    return made[table](reader)


def health(reader: Reader) -> Iterator[pd.DataFrame]:
    advice = {name: gaps.advice for name, gaps in read_unfilled(reader, time.time_ns()).items()}
    for frame in as_stored(reader, StreamHealth):
        yield frame.assign(unfilled=frame["channel"].map(advice).astype("str"))


def forecast(reader: Reader) -> pd.DataFrame:
    return forecast_frame(reader.read(Forecast))


def trend(reader: Reader) -> pd.DataFrame:
    from hydrowatch.results.trend import trends  # SciPy is slow to load

    return trends(reader)


def alerts(reader: Reader) -> pd.DataFrame:
    return alerts_frame(reader.read(Alert))


def incidents(reader: Reader) -> pd.DataFrame:
    from hydrowatch.results.explanation import explain

    found = {incident.id: incident for incident in read_incidents(reader)}
    frame = incidents_frame(found.values())
    sentences = [explain(reader, found[name]).sentence for name in frame["id"]]
    return frame.assign(explanation=pd.Series(sentences, dtype="str"))


def density(reader: Reader) -> pd.DataFrame:
    return density_table(reader.read(CallDensity))


def detections(reader: Reader, for_raven: bool) -> pd.DataFrame:
    from hydrowatch.results.detections import read_blocks, with_verdicts
    from hydrowatch.whales.detector.export import raven_table

    table = with_verdicts(reader, blocks := read_blocks(reader))
    if not for_raven:
        return table
    files = Reader(reader.database).read(RecordedFile, channel=sorted({block.channel for block in blocks}))
    return raven_table(table, blocks, reader.start_ns or None, files)


def as_stored(reader: Reader, kind: type[Message]) -> Iterator[pd.DataFrame]:
    """Give each field a column. Times lose their ``_ns``, and documents are written as JSON."""
    columns = [c for c in TABLES[kind].columns if c.name not in ("revision", "payload", "retracted")]
    yield _frame(columns, [])
    for page in reader.pages(kind, [column.name for column in columns]):
        yield _frame(columns, page)


def _frame(columns: list[sql.Column], rows: Sequence[Row]) -> pd.DataFrame:
    frame = {}
    for column, values in zip(columns, zip(*rows, strict=True) if rows else [()] * len(columns), strict=True):
        if isinstance(column.type, sql.JSON):
            values = tuple(json.encode(value, order="sorted").decode() for value in values)
        series = pd.Series(values, dtype=_DTYPES.get(type(column.type), "str"))
        if column.name.endswith("_ns"):
            series = pd.to_datetime(series, unit="ns", utc=True).astype("datetime64[ns, UTC]")
        frame[column.name.removesuffix("_ns")] = series
    return pd.DataFrame(frame)

"""Messages as public tables, with a column for each field. Times lose their ``_ns``."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import pandas as pd
import sqlalchemy as sql
from msgspec import json

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import TABLES

_DTYPES = {sql.BigInteger: "Int64", sql.Double: "float64", sql.Boolean: "boolean"}


def forecast_frame(forecasts: Iterable[Forecast]) -> pd.DataFrame:
    """Make a row for each week that has been observed or forecast, by series and time."""
    fields = "channel band week_ns observed_db expected_db u_db alert status model wind_db"
    known = (row for row in forecasts if row.observed_db is not None or row.expected_db is not None)
    frame = _in_order(Forecast, known, fields, Forecast.identity)
    return frame.assign(week=frame["week"].dt.date).round(4)


def alerts_frame(alerts: Iterable[Alert]) -> pd.DataFrame:
    """Make a row for each episode, in the order in which they were raised."""
    fields = (
        "id channel band kind direction onset_ns raised_ns cleared_ns shift_db shift_u_db pattern status "
        "model summary incident drift_db_per_year accepted_ns last_ns mean_db peak_db"
    )
    return _in_order(Alert, alerts, fields, ("raised_ns", "channel", "band", "id"))


def incidents_frame(incidents: Iterable[Incident]) -> pd.DataFrame:
    """Make a row for each incident, in the order in which they were raised. Lists are joined by spaces."""
    fields = (
        "id site kind direction onset_ns raised_ns cleared_ns accepted_ns shift_db shift_u_db "
        "drift_db_per_year pattern status channels bands alerts summary last_ns mean_db peak_db"
    )
    frame = _in_order(Incident, incidents, fields, ("raised_ns", "site", "id"))
    for name in ("channels", "bands", "alerts"):
        frame[name] = frame[name].map(json.decode).map(" ".join).astype("str")
    return frame


def as_stored(reader: Reader, kind: type[Message]) -> Iterator[pd.DataFrame]:
    """Yield all public fields of the stored rows, in parts. The first is empty, for the header."""
    fields = [c.name for c in TABLES[kind].columns if c.name not in ("revision", "payload", "retracted")]
    yield _frame(kind, fields, [])
    for page in reader.pages(kind, fields):
        yield _frame(kind, fields, page)


def _in_order(
    kind: type[Message], messages: Iterable[Message], fields: str, by: Sequence[str]
) -> pd.DataFrame:
    rows = map(attrgetter(*fields.split()), sorted(messages, key=attrgetter(*by)))
    return _frame(kind, fields.split(), list(rows))


def _frame(kind: type[Message], fields: list[str], rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Lists and other documents are written as JSON."""
    frame = {}
    for name, values in zip(fields, zip(*rows, strict=True) if rows else [()] * len(fields), strict=True):
        if isinstance(stored_as := TABLES[kind].c[name].type, sql.JSON):
            values = tuple(json.encode(value, order="sorted").decode() for value in values)
        series = pd.Series(values, dtype=_DTYPES.get(type(stored_as), "str"))
        if name.endswith("_ns"):
            series = pd.to_datetime(series, unit="ns", utc=True).astype("datetime64[ns, UTC]")
        frame[name.removesuffix("_ns")] = series
    return pd.DataFrame(frame)

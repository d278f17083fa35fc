"""Forecasts, alerts and incidents as their public tables."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import pandas as pd

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Incident


def forecast_frame(forecasts: Iterable[Forecast]) -> pd.DataFrame:
    """Make a row for each week that has been observed or forecast, by series and time."""
    rows = sorted(
        (row for row in forecasts if row.observed_db is not None or row.expected_db is not None),
        key=attrgetter(*Forecast.identity),
    )
    return pd.DataFrame(
        {
            **_columns(rows, "str", "channel", "band"),
            "week": _times(rows, "week_ns").dt.date,
            **_columns(rows, "float64", "observed_db", "expected_db", "u_db"),
            **_columns(rows, "str", "alert", "status", "model"),
            **_columns(rows, "float64", "wind_db"),
        }
    ).round(4)


def alerts_frame(alerts: Iterable[Alert]) -> pd.DataFrame:
    """Make a row for each episode, in the order in which they were raised."""
    rows = sorted(alerts, key=attrgetter("raised_ns", "channel", "band", "id"))
    return pd.DataFrame(
        {
            **_columns(rows, "str", "id", "channel", "band", "kind", "direction"),
            **{name: _times(rows, f"{name}_ns") for name in ("onset", "raised", "cleared")},
            **_columns(rows, "float64", "shift_db", "shift_u_db"),
            **_columns(rows, "str", "pattern", "status", "model", "summary", "incident"),
            **_columns(rows, "float64", "drift_db_per_year"),
            "accepted": _times(rows, "accepted_ns"),
            "last": _times(rows, "last_ns"),
            **_columns(rows, "float64", "mean_db", "peak_db"),
        }
    )


def incidents_frame(incidents: Iterable[Incident]) -> pd.DataFrame:
    """Make a row for each incident, in the order in which they were raised. Lists are joined by spaces."""
    rows = sorted(incidents, key=attrgetter("raised_ns", "site", "id"))
    return pd.DataFrame(
        {
            **_columns(rows, "str", "id", "site", "kind", "direction"),
            **{name: _times(rows, f"{name}_ns") for name in ("onset", "raised", "cleared", "accepted")},
            **_columns(rows, "float64", "shift_db", "shift_u_db", "drift_db_per_year"),
            **_columns(rows, "str", "pattern", "status"),
            **{
                name: pd.Series([" ".join(getattr(row, name)) for row in rows], dtype="str")
                for name in ("channels", "bands", "alerts")
            },
            **_columns(rows, "str", "summary"),
            "last": _times(rows, "last_ns"),
            **_columns(rows, "float64", "mean_db", "peak_db"),
        }
    )


def _columns(rows: Sequence[Message], dtype: str, *fields: str) -> dict[str, pd.Series]:
    return {field: pd.Series([getattr(row, field) for row in rows], dtype=dtype) for field in fields}


def _times(rows: Sequence[Message], field: str) -> pd.Series:
    return pd.to_datetime(_columns(rows, "Int64", field)[field], unit="ns", utc=True)

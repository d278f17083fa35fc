"""What a data endpoint is asked, and what it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from hydrowatch.figures.chart import Chart
from hydrowatch.results.reader import Reader


class Asked(NamedTuple):
    """The period, and what the address chooses. Each field is empty where the address does not name it."""

    reader: Reader
    """It is limited to the period that is shown."""
    channel: str
    band: str
    site: str
    sensor: str
    call_type: str
    incident: str
    show: str


class Figure(NamedTuple):
    """An endpoint's answer. If it has no chart, its caption says why, or else the page leaves it out."""

    chart: Chart | None = None
    caption: str = ""
    table: Callable[[], pd.DataFrame] = pd.DataFrame
    """Makes the values that are shown, for a download."""


def utc(times_ns: ArrayLike) -> Any:
    return pd.to_datetime(times_ns, unit="ns", utc=True)

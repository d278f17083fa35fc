"""What a data endpoint is asked, and what it answers."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from hydrowatch.core.names import band_edges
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
    incident: str
    show: str
    hz: str
    """The frequencies that are shown, such as ``10-40``."""
    pixels: str
    """How wide the plot is on the viewer's screen."""

    @property
    def span_hz(self) -> tuple[float, float]:
        return band_edges(self.hz) if self.hz else (0, inf)

    @property
    def columns(self) -> int:
        """How many cells an image may have from left to right."""
        return min(max(int(self.pixels[:5]), 100), 2000) if self.pixels.isdecimal() else 750


class Figure(NamedTuple):
    """Without a chart, the caption says why. Without either, the page leaves the figure out."""

    chart: Chart | None = None
    caption: str = ""
    table: Callable[[], pd.DataFrame] = pd.DataFrame
    """Makes the values that are shown, for a download."""


def utc(times_ns: ArrayLike) -> Any:
    return pd.to_datetime(times_ns, unit="ns", utc=True)

"""The one style of all figures, and their rendering as SVG to go inside a page."""

from collections.abc import Callable
from io import StringIO
from math import ceil
from threading import Lock
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from hydrowatch.core.times import DAY

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
INK, GREY = "#1c2430", "#7b8594"
LEVEL_UNIT = "dB re 1 µPa²/Hz"

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, PURPLE, SKY]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "date.converter": "concise",
    "font.size": 9,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "hydrowatch",  # the same figure gives the same bytes
    "text.parse_math": False,  # a "$" in a user's name for something stays a "$"
    "timezone": "UTC",
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_drawing = Lock()  # matplotlib's style is global, and the page draws from several threads


def days(times_ns: ArrayLike) -> NDArray[np.float64]:
    """Convert times to days since 1970, which is how matplotlib counts time."""
    return np.asarray(times_ns) / DAY


def legend(axes: Axes) -> None:
    """Put the legend above the axes, and shrink the axes if it needs several rows."""
    labels = axes.get_legend_handles_labels()[1]
    width, height = np.divide(axes.figure.bbox.size, axes.figure.dpi)
    rows = ceil(sum(0.36 + 0.07 * len(label) for label in labels) / (width - 0.3))
    x, y, across, up = axes.get_position().bounds
    axes.set_position((x, y, across, up - 0.19 * (rows - 1) / height))
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=ceil(len(labels) / rows),
        borderaxespad=0,
        columnspacing=0.9,
        handlelength=1.5,
        handletextpad=0.4,
    )


def time_axis(axes: Axes, start_ns: int, end_ns: int) -> None:
    locator = dates.AutoDateLocator(minticks=2, maxticks=max(5, int(axes.figure.bbox.width / 90)))
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    axes.set_xlim(start_ns / DAY, end_ns / DAY)


def svg(
    draw: Callable[[Figure], object], label: str, size: tuple[float, float] = (9, 3), *, fit: bool = True
) -> Markup:
    """Let ``draw`` fill a figure of ``size`` inches. ``label`` describes it to screen readers.

    Fitting the margins to the labels doubles the cost: with ``fit`` off, ``draw`` sets them itself.
    """
    out = StringIO()
    with _drawing, matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=size, layout="constrained" if fit else None)
        draw(figure)
        figure.savefig(out, format="svg", metadata=_NO_METADATA)
    return Markup('<svg role="img" aria-label="{}"').format(label) + Markup(
        out.getvalue().split("<svg", 1)[1]
    )

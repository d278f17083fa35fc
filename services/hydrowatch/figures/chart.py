"""The one style of all figures. A chart is built as Plotly's JSON, and ``static/charts.js`` draws it.

Plotly's Python classes are not used, because checking every value would cost more than the queries.
"""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from hydrowatch.core.times import DAY, to_datetime

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
INK, GREY = "#1c2430", "#7b8594"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
LEVEL_UNIT = "dB re 1 µPa²/Hz"

_AXIS = {"gridcolor": "#e6e9ee", "linecolor": GREY, "zeroline": False, "automargin": True}
_TICKS = [  # from minutes up, each label names its day or has its year below it
    {"dtickrange": [None, 999], "value": "%H:%M:%S.%L"},
    {"dtickrange": [999, 59_000], "value": "%H:%M:%S"},
    {"dtickrange": [59_000, 86_399_000], "value": "%H:%M<br>%Y-%m-%d"},
    {"dtickrange": [86_399_000, "M1"], "value": "%e %b<br>%Y"},
    {"dtickrange": ["M1", "M6"], "value": "%b<br>%Y"},
]

Spec = dict[str, Any]


@cache
def script() -> str:
    """Return the JavaScript that defines ``drawChart``: Plotly's, from its Python package, and ours."""
    from plotly.offline import get_plotlyjs

    return f"{get_plotlyjs()}\n{(files('hydrowatch.figures') / 'static' / 'charts.js').read_text('utf-8')}"


def time_axis(start_ns: int, end_ns: int, *, days: bool = False) -> Spec:
    """An axis in UTC. Times on it are given as nanoseconds. With ``days``, hovering omits the clock."""
    hover = "%Y-%m-%d" if days else "%Y-%m-%d %H:%M"
    span = [start_ns // 10**6, end_ns // 10**6]
    return {"type": "date", "range": span, "hoverformat": hover, "tickformatstops": _TICKS, "tickangle": 0}


def frequency_axis(low_hz: float, high_hz: float) -> Spec:
    """A logarithmic axis whose labels stay apart over any number of decades."""
    steps = (1, 2, 5) if high_hz < 300 * low_hz else (1,)
    ticks = [step * 10**power for power in range(7) for step in steps]
    labels = [f"{tick // 1000}k" if tick >= 1000 else str(tick) for tick in ticks]
    span = np.log10([low_hz, high_hz]).tolist()
    return axis("Hz", type="log", range=span, tickvals=ticks, ticktext=labels, hoverformat=",.5~r")


def axis(title: str, **options: Any) -> Spec:
    return {"title": {"text": text(title), "standoff": 6}, **options}


def text(words: str) -> str:
    """Plotly reads tags and formulas in its labels, so all that comes from users passes through here."""
    return escape(words, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def faint(color: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},{opacity})"


@dataclass
class Chart:
    """One pair of axes. NaN leaves a gap. Keywords of the methods go to Plotly as they are."""

    x: Spec
    y: Spec
    height: int = 300
    traces: list[Spec] = field(default_factory=list)
    shapes: list[Spec] = field(default_factory=list)
    layout: Spec = field(default_factory=dict)

    def line(
        self, x: ArrayLike, y: ArrayLike, name: str, color: str, dash: str = "solid", **more: Any
    ) -> None:
        line = {"color": color, "width": 1.5, "dash": dash} | more.pop("line", {})
        self.add("scatter", x, y, name, mode="lines", line=line, **more)

    def dots(self, x: ArrayLike, y: ArrayLike, name: str, color: str, size: float = 5, **more: Any) -> None:
        known = np.isfinite(np.asarray(y, float))
        if known.any():
            marker = {"color": color, "size": size} | more.pop("marker", {})
            more = {key: np.asarray(v)[known].tolist() if key == "text" else v for key, v in more.items()}
            x, y = np.asarray(x)[known], np.asarray(y, float)[known]
            self.add("scatter", x, y, name, mode="markers", marker=marker, **more)

    def band(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str, color: str, opacity: float
    ) -> None:
        """Shades between two curves, as one outline for each unbroken run."""
        x, low, high = (np.asarray(values, float) for values in (x, low, high))
        edges = np.flatnonzero(np.diff(np.r_[False, np.isfinite(low + high), False]))
        runs = [slice(first, stop) for first, stop in edges.reshape(-1, 2)]
        if runs:
            across = np.concatenate([np.r_[x[run], x[run][::-1], np.nan] for run in runs])
            up = np.concatenate([np.r_[low[run], high[run][::-1], np.nan] for run in runs])
            fill = {"fill": "toself", "fillcolor": faint(color, opacity), "hoverinfo": "skip"}
            self.add("scatter", across, up, name, mode="none", **fill)

    def steps(
        self,
        starts: ArrayLike,
        ends: ArrayLike,
        values: ArrayLike,
        name: str,
        color: str,
        dash: str = "solid",
    ) -> None:
        """Draws one value for each window of time. ``describe`` gives the windows their hover."""
        if np.isfinite(np.asarray(values, float)).any():
            at, flat = steps(starts, ends, values)
            self.line(at, flat, name, color, dash, hoverinfo="skip")

    def describe(self, starts: ArrayLike, ends: ArrayLike, labels: Sequence[str]) -> None:
        """Hovering anywhere over a window of time shows its dates and its label, which may have lines."""
        starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        words = [
            text(f"{_window(start_ns, end_ns)}\n{label}").replace("\n", "<br>")
            for start_ns, end_ns, label in zip(starts.tolist(), ends.tolist(), labels, strict=True)
        ]
        # Each window is an unseen bar of the plot's full height.
        bars = {"offset": 0, "width": (ends - starts) // 10**6, "opacity": 0, "yaxis": "y3"}
        hover = {"hovertext": words, "hoverinfo": "text", "hoverlabel": {"bgcolor": "#fff", "align": "left"}}
        self.add("bar", starts, np.ones(len(starts)), "", **bars, **hover)
        self.layout["yaxis3"] = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}

    def image(self, x: ArrayLike, y: ArrayLike, values: ArrayLike, unit: str, **more: Any) -> None:
        """``values`` is (y, x). ``x`` and ``y`` hold the cells' middles, or else their edges."""
        cells = np.asarray(values, "<f4")
        z = {
            "dtype": "f4",
            "bdata": b64encode(cells.tobytes()).decode(),
            "shape": "{},{}".format(*cells.shape),
        }
        bar = {"title": {"text": text(unit), "side": "right"}, "thickness": 10, "outlinewidth": 0, "xpad": 4}
        usual = {"colorscale": "Viridis", "colorbar": bar, "hoverongaps": False}
        usual["hovertemplate"] = f"%{{x}}<br>%{{y}}<br>%{{z:.2f}} {text(unit)}<extra></extra>"
        self.add("heatmap", x, y, "", z=z, **usual | more)

    def strip(self, starts: ArrayLike, ends: ArrayLike, labels: list[str], name: str, color: str) -> None:
        """Marks spans in a row of its own under the plot, where the shortest still shows."""
        if labels:
            row = sum(trace.get("yaxis") == "y2" for trace in self.traces)
            x = np.column_stack([starts, ends, np.full(len(labels), np.nan)]).ravel()
            style = {"line": {"color": color, "width": 6}, "marker": {"symbol": "line-ns", "size": 5}}
            style["marker"]["line"] = {"color": color, "width": 2}
            hover = {"text": [text(label) for label in labels for _ in range(3)], "hoverinfo": "text"}
            self.add(
                "scatter", x, np.full(len(x), row), name, mode="lines+markers", yaxis="y2", **style, **hover
            )

    def mark_windows(self, starts: ArrayLike, ends: ArrayLike, name: str, color: str) -> None:
        """Marks windows in a strip, joining those that touch."""
        firsts, lasts = np.setdiff1d(starts, ends), np.setdiff1d(ends, starts)
        self.strip(firsts, lasts, [name] * len(firsts), name, color)

    def mark_no_effort(self, starts: ArrayLike, ends: ArrayLike, start_ns: int, end_ns: int) -> None:
        """Marks the parts of a period that lie outside these windows, which are in time order."""
        firsts, lasts = np.r_[start_ns, ends], np.r_[starts, end_ns]
        self.mark_windows(firsts[firsts < lasts], lasts[firsts < lasts], "no effort", GREY)

    def shade(self, start: float, end: float, color: str, name: str = "") -> None:
        """Tints the plot between two values of x. The legend has each ``name`` once."""
        x0, x1 = self._across([start, end])
        look: Spec = {"fillcolor": faint(color, 0.14), "line": {"width": 0}, "layer": "below"}
        listed = any(shape.get("name") == text(name) for shape in self.shapes)
        look |= {"name": text(name), "legendgroup": text(name), "showlegend": bool(name) and not listed}
        self.shapes.append({"type": "rect", "x0": x0, "x1": x1, "yref": "paper", "y0": 0, "y1": 1, **look})

    def rule(self, color: str = GREY, *, x: float | None = None, y: float | None = None) -> None:
        """A dashed line across the plot, at a value of x or of y."""
        at, along, value = ("y", "x", y) if x is None else ("x", "y", self._across([x])[0])
        ends = {f"{at}0": value, f"{at}1": value, f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1}
        self.shapes.append({"type": "line", "line": {"color": color, "width": 1, "dash": "dash"}, **ends})

    def add(self, kind: str, x: ArrayLike, y: ArrayLike, name: str, **more: Any) -> None:
        """A trace without a name stays out of the legend."""
        trace = {"type": kind, "x": self._across(x), "y": np.asarray(y, float).tolist(), "name": text(name)}
        self.traces.append(trace | {"showlegend": bool(name)} | more)

    def json(self) -> bytes:
        """Return the figure as ``drawChart`` takes it. NaN becomes null."""
        layout: Spec = {
            "height": self.height,
            "margin": {"l": 52, "r": 12, "t": 8, "b": 30},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
            "showlegend": any(part.get("showlegend") for part in self.traces + self.shapes),
            "hovermode": "closest",
            "xaxis": _AXIS | self.x,
            "yaxis": _AXIS | {"hoverformat": ".2f"} | self.y,
            "shapes": self.shapes,
        }
        if rows := sum(trace.get("yaxis") == "y2" for trace in self.traces):
            share = 12 * rows / (self.height - 80)
            layout["xaxis"]["anchor"], layout["yaxis"]["domain"] = "y2", [share + 0.01, 1]
            layout["yaxis2"] = {"domain": [0, share], "range": [-0.6, rows - 0.4], "visible": False}
            layout["yaxis2"]["fixedrange"] = True
        figure = {"data": self.traces, "layout": layout | self.layout}
        return msgspec.json.encode(figure, enc_hook=lambda value: np.asarray(value).tolist())

    def _across(self, x: ArrayLike) -> list[float]:
        values = np.asarray(x, float)
        across: list[float] = (np.round(values / 1e6) if self.x.get("type") == "date" else values).tolist()
        return across


def _window(start_ns: int, end_ns: int) -> str:
    """Name a window by its first and last day, or else by the minutes at which it starts and ends."""
    if start_ns % DAY == end_ns % DAY == 0:
        return " to ".join(dict.fromkeys(f"{to_datetime(at):%Y-%m-%d}" for at in (start_ns, end_ns - DAY)))
    start, end = to_datetime(start_ns), to_datetime(end_ns)
    return f"{start:%Y-%m-%d %H:%M} to {end:{'%H:%M' if end_ns - start_ns < DAY else '%Y-%m-%d %H:%M'}} UTC"


def steps(starts: ArrayLike, ends: ArrayLike, *columns: ArrayLike) -> list[np.ndarray]:
    """x and each column as flat steps over their periods, with a gap wherever two do not touch."""
    starts, ends = np.asarray(starts), np.asarray(ends)
    kept = np.ones((len(starts), 3), bool)
    kept[:, 2] = np.r_[starts[1:] != ends[:-1], False][: len(starts)]
    gap = np.full(len(starts), np.nan)
    values = [np.asarray(column, float) for column in columns]
    return [
        np.column_stack([starts, ends, ends])[kept],
        *(np.column_stack([v, v, gap])[kept] for v in values),
    ]

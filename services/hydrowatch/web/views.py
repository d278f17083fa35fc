"""The page's views that have figures. Each function reads, draws, and returns its template's values."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.messages.levels import USABLE, WeeklyLevels
from hydrowatch.core.times import DAY, HOUR, LATEST, WEEK, iso
from hydrowatch.figures import levels as plots
from hydrowatch.figures import spectra
from hydrowatch.figures.baseline import draw_forecast_errors, draw_forecasts
from hydrowatch.figures.figure import LEVEL_UNIT, legend, svg, time_axis
from hydrowatch.results.fleet import Channel
from hydrowatch.results.minutes import Minutes, extent, read_minutes
from hydrowatch.results.reader import Reader

if TYPE_CHECKING:
    from hydrowatch.web.page import Choice

_WEEK_SPANS = {"year": 53 * WEEK, "3 years": 157 * WEEK, "all": LATEST}
_MINUTE_SPANS = {"hour": HOUR, "day": DAY, "week": WEEK, "month": 31 * DAY, "year": 366 * DAY, "all": LATEST}
_MOST_WINDOWS = 400

Values = dict[str, Any]


def baseline(reader: Reader, channel: Channel, band: str, choice: "Choice") -> Values:
    span = choice.span if choice.span in _WEEK_SPANS else "3 years"
    series = {"channel": channel.name, "band": band}
    last_ns = channel.weeks[band].week_ns if band in channel.weeks else 0
    recent = reader.between(max(0, last_ns - _WEEK_SPANS[span]) + 1)
    forecasts, alerts = recent.read(Forecast, **series), reader.read(Alert, **series)
    weeks = [week for week in recent.read(WeeklyLevels, **series) if week.p50 is not None]
    coming = reader.between(last_ns + 1).read(WeeklyLevels, status="provisional", **series)
    figures = {}

    def with_open_week(axes: Axes, rows: list[Forecast]) -> None:
        draw_forecasts(axes, rows, alerts)
        if coming:
            plots.open_days(axes, coming[-1])

    def weekly(
        label: str, height: float, draw: Callable[..., None], rows: list[Any], *more: object
    ) -> Markup:
        def fill(axes: Axes) -> None:
            draw(axes, rows, *more)
            end_ns = max(row.week_ns for row in [*rows, *coming]) + 2 * WEEK
            time_axis(axes, rows[0].week_ns - WEEK, end_ns)
            for line in axes.lines:
                line.set_markersize(6.5 if len(rows) < (60 if choice.narrow else 200) else 4)
            legend(axes)

        return _figure(fill, label, choice, height)

    if forecasts:
        figures["level"] = weekly("Weekly P10", 3.2, with_open_week, forecasts)
        if any(forecast.status == "scored" for forecast in forecasts):
            figures["deviations"] = weekly("Deviations", 2.7, draw_forecast_errors, forecasts, alerts)
    if weeks:
        figures["percentiles"] = weekly("Percentiles", 2.8, plots.weekly_percentiles, weeks)
    past = sorted((alert for alert in alerts if alert.cleared_ns), key=lambda alert: -alert.raised_ns)
    return {"spans": _WEEK_SPANS, "span": span, "figures": figures, "past": past}


def minutes(reader: Reader, channel: Channel, band: str, choice: "Choice") -> Values:
    found, values = _minutes(reader, channel, choice, "levels", "day")
    if found.rows:
        values["figure"] = _figure(
            lambda axes: plots.minute_levels(axes, found, band), "Minute levels", choice
        )
        values["unusable"] = Counter(row.quality for row in found.rows if row.quality not in USABLE)
        values["has_band"] = not np.isnan(found.levels(band)).all()
    return values


def spectrum(reader: Reader, channel: Channel, band: str, choice: "Choice") -> Values:
    found, values = _minutes(reader, channel, choice, "spectrum", "month")
    if not np.isnan(found.spectra).all():
        values["spectrogram"] = _figure(
            lambda axes: spectra.spectrogram(axes, found), "Spectrogram", choice, 3.4, LEVEL_UNIT
        )
        values["density"] = _figure(
            lambda axes: spectra.spectral_density(axes, found),
            "Spectral density",
            choice,
            3.8,
            "% of minutes per dB",
        )
    return values


def calls(reader: Reader, site: str, choice: "Choice") -> Values:
    reader = reader.between(0, choice.until_ns or LATEST)
    windows = reader.last(CallDensity, _MOST_WINDOWS + 1, site=site)
    beyond, windows = windows[:-_MOST_WINDOWS], windows[-_MOST_WINDOWS:]
    values: Values = {"windows": windows, "earlier": iso(windows[0].window_start_ns) if beyond else None}
    if windows:
        top = max(window.density or 0 for window in windows)
        area_km2 = values["area_km2"] = 1 if top >= 0.1 else 1000 if top >= 1e-4 else 1_000_000
        values["figure"] = _figure(
            lambda axes: plots.call_density(axes, windows, area_km2), "Call density", choice, 3.3
        )
    return values | _airguns(reader, site, choice)


def _airguns(reader: Reader, site: str, choice: "Choice") -> Values:
    """Draw the week up to the site's last selected exposure, if that week holds any pulse."""
    end_ns = max((last.time_ns + 1 for last in reader.last(AirgunExposure, 1, site=site)), default=0)
    series = reader.between(end_ns - WEEK, end_ns).read(AirgunExposure, site=site)
    if not any(exposure.pulses for exposure in series):
        return {}
    return {
        "airguns": _figure(lambda axes: plots.airgun_exposure(axes, series), "Airgun exposure", choice, 2.4)
    }


def _minutes(
    reader: Reader, channel: Channel, choice: "Choice", field: str, usual: str
) -> tuple[Minutes, Values]:
    """Read the chosen span, up to the last minute before the chosen time. Its links step over gaps."""
    span = choice.span if choice.span in _MINUTE_SPANS else usual
    first_ns, last_ns = extent(reader, channel.name) or (0, 0)
    _, end_ns = extent(reader.between(0, choice.until_ns or LATEST), channel.name) or (0, 0)
    start_ns = max(0, end_ns - _MINUTE_SPANS[span])
    found = read_minutes(reader.between(start_ns, end_ns), channel.name, field)
    later = extent(reader.between(end_ns), channel.name)
    next_ns = later[0] + _MINUTE_SPANS[span] if later else LATEST
    return found, {
        "spans": _MINUTE_SPANS,
        "span": span,
        "minutes": found,
        "earlier": iso(start_ns) if first_ns < start_ns else None,
        "has_later": bool(later),
        "later": iso(next_ns) if next_ns < last_ns else None,
    }


def _figure(
    draw: Callable[[Axes], Any], label: str, choice: "Choice", height: float = 2.9, scale: str = ""
) -> Markup:
    """Draw with fixed margins, so that stacked figures line up. ``scale`` labels a colour bar."""
    width = 3.9 if choice.narrow else 10.4
    left, right, bottom, top = 0.62, 0.16 if choice.narrow or not scale else 0.85, 0.45, 0.3
    below = 0.55 if scale and choice.narrow else 0
    height += below - 0.3 * choice.narrow

    def place(figure: Figure, x: float, y: float, across: float, up: float) -> Axes:
        return figure.add_axes((x / width, y / height, across / width, up / height))

    def fill(figure: Figure) -> None:
        across, up = width - left - right, height - bottom - below - top
        drawn = draw(place(figure, left, bottom + below, across, up))
        if scale:
            beside = (width - right + 0.12, bottom, 0.12, up)
            bar = place(figure, *((left, 0.42, across, 0.1) if choice.narrow else beside))
            way: Any = "horizontal" if choice.narrow else "vertical"
            figure.colorbar(
                drawn, bar, orientation=way, label=scale, extend="both" if drawn.norm.vmin else "max"
            )

    return svg(fill, label, (width, height), fit=False)

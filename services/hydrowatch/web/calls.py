"""The Calls view: a site's density, and one sensor's rates and detections."""

from math import ceil
from typing import Any, NamedTuple

import flask

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.detections import BLOCK, AirgunExposure, CallCount, SensorEffort
from hydrowatch.figures.density_series import is_partial
from hydrowatch.results import detections
from hydrowatch.results.reader import Reader
from hydrowatch.web.address import argument, shown_period
from hydrowatch.web.data.calls import read_windows

_WINDOWS_A_PAGE, _CALLS_A_PAGE = 50, 6
_MOST_WINDOWS = 2000
"""With more windows of density than this, the view opens on its last month."""


class Paging(NamedTuple):
    """One page of a list that starts with the newest. The address gives its number as ``name``."""

    name: str
    size: int
    total: int

    @property
    def pages(self) -> int:
        return ceil(self.total / self.size)

    @property
    def page(self) -> int:
        return max(1, min(flask.request.args.get(self.name, 1, int), self.pages))

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size


def calls_view(reader: Reader) -> str:
    searched: list[SensorEffort | CallCount] = [*reader.newest(SensorEffort), *reader.newest(CallCount)]
    sites = sorted({*reader.keys(CallDensity), *reader.keys(AirgunExposure), *(b.site for b in searched)})
    if not sites and not argument("site"):
        return flask.render_template("calls.html", sites=sites)
    site = argument("site") or sites[0]
    if site not in sites:
        raise InputError(f"There is no site {site}. The sites with calls are: {', '.join(sites) or 'none'}.")
    sensors = sorted({block.sensor for block in searched if block.site == site})
    sensor = argument("sensor") or next(iter(sensors), "")
    if sensor and sensor not in sensors:
        raise InputError(f"{site} has no sensor {sensor}.")
    windows_stored = reader.count(CallDensity, site=site)
    period = shown_period(
        "month" if windows_stored > _MOST_WINDOWS else "all", _time_with_calls(reader, site)
    )
    shown = reader.between(period.start_ns, period.end_ns)
    table, area_km2 = read_windows(shown, site)
    of_windows = Paging("page", _WINDOWS_A_PAGE, len(table))
    windows = table.assign(partial=is_partial(table))[::-1][of_windows.offset :][:_WINDOWS_A_PAGE]

    which: dict[str, Any] = {"site": site, "sensor": sensor, "call_type": argument("call_type") or None}
    of_calls = Paging("calls_page", _CALLS_A_PAGE, detections.latest(shown, 0, **which)[1])
    calls, _ = detections.latest(shown, _CALLS_A_PAGE, of_calls.offset, **which)
    return flask.render_template(
        "calls.html",
        sites=sites,
        sensors=sensors,
        call_types=detections.call_types(reader, site=site, sensor=sensor),
        period=period,
        windows=windows.to_dict("records"),
        of_windows=of_windows,
        windows_outside=windows_stored - len(table),
        area_km2=area_km2,
        density_types=sorted(set(table["call_type"])) or [""],
        calls=calls[::-1].to_dict("records"),
        of_calls=of_calls,
        **which,
    )


def _time_with_calls(reader: Reader, site: str) -> tuple[int, int]:
    """Return the start and end of the time that was searched at a site, or else of its density's windows."""
    for kind in (CallCount, SensorEffort, AirgunExposure):
        if span := reader.span(kind, site=site):
            return span[0], span[1] + BLOCK
    (last,) = reader.last(CallDensity, 1, site=site)
    return (reader.span(CallDensity, site=site) or (0, 0))[0], last.window_end_ns

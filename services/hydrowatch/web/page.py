"""The built-in page: read-only, drawn on the server, and needing nothing from elsewhere."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import flask

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.times import LATEST, iso_date, parse, to_datetime
from hydrowatch.figures.report import number
from hydrowatch.results.fleet import read_channels
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.probe import Probe
from hydrowatch.web import verdicts

_MOST_ROWS, _MOST_ALERTS = 200, 1000
_TROUBLE_FIRST = {"fault": 0, "ocean": 1, "good": 2, "quiet": 2}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def blueprint(settings: Settings, reader: Callable[[], Reader], probe: Probe) -> flask.Blueprint:
    page = flask.Blueprint("page", __name__, static_folder="static", template_folder="templates")
    history_days, asked = settings.http.history_days, flask.request

    @page.get("/")
    def fleet() -> str:
        channels = read_channels(reader(), history_days)
        answers = {
            "Ocean": verdicts.of_ocean(channels),
            "Instruments": verdicts.of_instruments(channels),
            "Pipeline": verdicts.of_pipeline(
                channels, probe.obstacle, settings.levels.silence_s, time.time_ns()
            ),
        }
        wanted = asked.args.get("q", "").strip().casefold()
        rows = [(c, verdicts.of_channel(c)) for c in channels if wanted in c.name.casefold()]
        rows.sort(key=lambda row: _TROUBLE_FIRST[row[1].tone])
        alerts = sorted((a for channel, _ in rows for a in channel.alerts), key=lambda a: -a.raised_ns)
        return flask.render_template(
            "fleet.html",
            verdicts=answers,
            rows=rows,
            alerts=alerts,
            most=_MOST_ROWS,
            fleet_size=len(channels),
        )

    @page.get("/alerts")
    def alerts() -> str:
        found = reader().last(Alert, _MOST_ALERTS, cleared_ns=None)
        found += [alert for alert in reader().last(Alert, _MOST_ALERTS) if alert.cleared_ns]
        return flask.render_template("alerts.html", alerts=found[::-1], total=reader().count(Alert))

    @page.get("/station/<any(baseline, minutes, spectrum):tab>")
    def station(tab: str) -> str:
        from hydrowatch.web import views  # matplotlib is not loaded until someone looks

        name = _name("channel")
        channels = read_channels(reader(), history_days, channel=name)
        if not channels:
            raise InputError(f"There is no channel {name}.")
        (channel,) = channels
        bands = channel.bands or list(settings.levels.edges())
        alerted = [band for band in bands if any(alert.band == band for alert in channel.alerts)]
        band = _name("band") or next(iter(alerted), "10-40" if "10-40" in bands else bands[0])
        values = getattr(views, tab)(reader(), channel, band, _choice())
        verdict = verdicts.of_channel(channel)
        return flask.render_template(
            f"{tab}.html", tab=tab, channel=channel, verdict=verdict, band=band, bands=bands, **values
        )

    @page.get("/calls")
    def calls() -> str:
        from hydrowatch.web import views

        sites = [window.site for window in reader().newest(CallDensity)]
        site = _name("site") or next(iter(sites), "")
        return flask.render_template(
            "calls.html", sites=sites, site=site, **views.calls(reader(), site, _choice())
        )

    @page.errorhandler(HydrowatchError)
    def trouble(error: HydrowatchError) -> tuple[str, int]:
        code = 404 if isinstance(error, InputError) else 503
        return flask.render_template("error.html", error=error), code

    @page.context_processor
    def helpers() -> dict[str, Any]:
        now_ns = time.time_ns()
        return {
            "refresh_s": settings.http.refresh_s,
            "narrow": _choice().narrow,
            "now_ns": now_ns,
            "ago": lambda time_ns: f"{verdicts.duration(now_ns - time_ns)} ago",
            "here": _here,
        }

    @page.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = _POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-cache"
        return response

    page.add_app_template_filter(number)
    page.add_app_template_filter(iso_date, "date")
    page.add_app_template_filter(lambda time_ns: f"{to_datetime(time_ns):%Y-%m-%d %H:%M}", "minute")
    return page


class Choice(NamedTuple):
    """What the viewer has picked, besides the channel and band."""

    span: str | None
    until_ns: int | None
    narrow: bool
    """The screen is a phone's. Figures are then drawn narrow, as shrinking them would shrink their text."""


def _choice() -> Choice:
    asked = flask.request
    until = asked.args.get("until", type=lambda text: max(0, min(parse(text), LATEST // 2)))
    return Choice(asked.args.get("span"), until, asked.cookies.get("hydrowatch-narrow") == "1")


def _name(argument: str) -> str:
    return flask.request.args.get(argument, "").replace("\0", "")


def _here(tab: str | None = None, **changes: str | None) -> str:
    """Return this view's address with some choices changed. ``None`` drops a choice."""
    kept = {name: flask.request.args.get(name) for name in ("channel", "band", "site", "span", "until")}
    chosen: dict[str, Any] = (flask.request.view_args or {}) | kept | changes | ({"tab": tab} if tab else {})
    return flask.url_for(flask.request.endpoint or "", **chosen)

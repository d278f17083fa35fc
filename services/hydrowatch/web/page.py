"""The built-in page: its addresses and headers. It is read-only, and needs nothing from elsewhere."""

import re
import time
from collections.abc import Callable
from typing import Any

import flask
import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS
from hydrowatch.core.times import duration, iso_date, to_datetime
from hydrowatch.figures import chart
from hydrowatch.figures.report import number
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.probe import Probe
from hydrowatch.web.address import SUBJECTS, AddressError, argument, here, read_period
from hydrowatch.web.listening import SPEEDS, Listening, RestrictedError
from hydrowatch.web.views import Views

_VIEWS = {
    "fleet": "/",
    "alerts": "/alerts",
    "calls": "/calls",
    "listen": "/listen",
    "incident": "/incident/<name>",
    "station": "/station/<any(baseline, minutes, spectrum):tab>",
    "channel": "/station",
}
_STATUS = {AddressError: 400, RestrictedError: 403, InputError: 404, HydrowatchError: 503}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; media-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


def blueprint(settings: Settings, reader: Callable[[], Reader], probe: Probe) -> flask.Blueprint:
    page = flask.Blueprint("page", __name__, static_folder="static", template_folder="templates")

    def view(**parts: str) -> Any:
        name = (flask.request.endpoint or "").removeprefix("page.")
        answer = getattr(Views(settings, reader(), probe), name)(**parts)
        return (answer, 400) if "mistake" in flask.g else answer

    for name, path in _VIEWS.items():
        page.add_url_rule(path, name, view)

    @page.get("/data/<name>.<any(json, csv):form>")
    def data(name: str, form: str) -> flask.Response:
        from hydrowatch.tables.write import csv_bytes  # pandas is not loaded until someone looks
        from hydrowatch.web.data import FIGURES, Asked

        if name not in FIGURES:
            raise InputError(f"There is no figure {name}.")
        period = read_period()
        figure = FIGURES[name](Asked(reader().between(*period[:2]), *map(argument, Asked._fields[1:])))
        if form == "csv":
            headers = {"Content-Disposition": f'attachment; filename="{_file_name(name)}.csv"'}
            return flask.Response(csv_bytes(figure.table()), mimetype="text/csv", headers=headers)
        answer = {"chart": figure.chart and msgspec.Raw(figure.chart.json()), "caption": figure.caption}
        return flask.Response(msgspec.json.encode(answer), mimetype="application/json")

    listening = Listening(settings)

    @page.get("/data/sound.json")
    def closeup() -> flask.Response:
        return flask.Response(msgspec.json.encode(listening.closeup(reader())), mimetype="application/json")

    @page.get("/sound.wav")
    def sound() -> flask.Response:
        response = listening.wav(reader())
        response.headers["Content-Disposition"] = f'inline; filename="{_file_name("sound")}.wav"'
        return response

    @page.get("/charts.js")
    def charts() -> Any:
        response = flask.Response(chart.script(), mimetype="text/javascript")
        response.add_etag()
        return response.make_conditional(flask.request)

    @page.errorhandler(HydrowatchError)
    def trouble(error: HydrowatchError) -> tuple[str, int]:
        code = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
        return flask.render_template("error.html", error=error), code

    dress(page, settings)
    page.add_app_template_filter(number)
    page.add_app_template_filter(lambda value: f"{value:+z.1f}".replace("-", "−"), "signed")
    page.add_app_template_filter(iso_date, "date")
    page.add_app_template_filter(lambda time_ns: f"{to_datetime(time_ns):%Y-%m-%d %H:%M}", "minute")
    return page


def dress(page: flask.Blueprint, settings: Settings) -> None:
    """Give views the values that all templates use, and the headers that protect them."""

    @page.context_processor
    def helpers() -> dict[str, Any]:
        now_ns = time.time_ns()
        return {
            "refresh_s": settings.http.refresh_s,
            "now_ns": now_ns,
            "ago": lambda time_ns: f"{duration(now_ns - time_ns)} ago",
            "here": here,
            "subjects": SUBJECTS,
            "speeds": SPEEDS,
            "acute_patterns": ACUTE_PATTERNS,
        }

    @page.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = _POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"  # no other site may play the sound
        response.headers["Cache-Control"] = "no-cache"
        return response


def _file_name(figure: str) -> str:
    """Name a download by what it shows and when, in characters that every file system takes."""
    words = [figure, *map(argument, (*SUBJECTS, "incident", "call", "from", "until"))]
    return "_".join(re.sub(r"[^A-Za-z0-9._-]", "", word.replace("/", "_"))[:60] for word in words if word)

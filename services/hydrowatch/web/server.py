"""The HTTP listener of a process: probes and metrics, and the page where there is a database."""

import errno
import logging
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import flask
import prometheus_client
from waitress import create_server, wasyncore

from hydrowatch.core.config import Settings
from hydrowatch.core.config.monitor import HttpSettings
from hydrowatch.core.errors import InputError
from hydrowatch.runtime.probe import Probe

log = logging.getLogger(__name__)

PAGE_PORT = 8470
PORTS = {
    "ingest": 8471,
    "levels": 8472,
    "percentiles": 8473,
    "forecaster": 8474,
    "detector": 8475,
    "locator": 8476,
    "calls": 8477,
    "recorder": 8478,
    "router": 8479,
    "notifier": 8480,
}


@contextmanager
def monitored(
    service: str, settings: Settings, *, results: bool = False, more: Sequence[flask.Blueprint] = ()
) -> Iterator[Probe]:
    """Serve ``/healthz``, ``/readyz`` and ``/metrics`` from background threads.

    With ``results``, also the page and the gauges that are read from ``settings.db``. That
    database need not exist or be reachable yet. ``more`` holds further views.
    """
    probe = Probe(service, settings.http.stall_s)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.http, PORTS.get(service, PAGE_PORT)))
        host, port = listener.getsockname()[:2]
        app = _app(probe, settings.http)
        if results:
            _add_results(app, probe, settings, stack)
        for blueprint in more:
            app.register_blueprint(blueprint)
        stack.enter_context(_serving(app, listener))
        probe.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        if service != "page":
            log.info("%s: %s at %s", service, "page and metrics" if results else "metrics", probe.url)
        yield probe


def serve_page(settings: Settings, *more: flask.Blueprint, path: str = "") -> None:
    """Show the results in ``settings.db`` until the user interrupts. The printed address ends in ``path``."""
    with monitored("page", settings, results=True, more=more) as probe, suppress(KeyboardInterrupt):
        probe.ready()
        print(f"The page is at {probe.url}{path} (Ctrl-C stops it)", flush=True)
        while True:
            probe.beat()
            time.sleep(1)


def _add_results(app: flask.Flask, probe: Probe, settings: Settings, stack: ExitStack) -> None:
    from hydrowatch.results.reader import Reader
    from hydrowatch.web import gauges, page

    # The database is opened on first use, so that a process can answer its probes before it exists.
    reader = cache(lambda: stack.enter_context(Reader.open(settings.db)))
    probe.registry.register(gauges.StoredGauges(reader, settings.http))
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.register_blueprint(page.blueprint(settings, reader, probe))


def _app(probe: Probe, http: HttpSettings) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    prometheus_client.disable_created_metrics()

    def answer(obstacle: str | None) -> flask.Response:
        return flask.Response(f"{obstacle or 'ok'}\n", 503 if obstacle else 200, mimetype="text/plain")

    @app.before_request
    def check_name() -> tuple[flask.Response, int] | None:
        """Refuse unknown host names: a web site can point a name of its own at this address, and read it."""
        name = urlsplit(f"//{flask.request.host}").hostname or ""
        with suppress(ValueError):
            ip_address(name)
            return None
        if "." not in name or name in map(str.lower, (http.host, *http.names)):
            return None
        return answer("to reach hydrowatch by this host name, add it to the setting http.names"), 400

    @app.get("/healthz")
    def live() -> flask.Response:
        return answer(None if probe.alive else "stalled")

    @app.get("/readyz")
    def ready() -> flask.Response:
        return answer(probe.obstacle if probe.alive else "stalled")

    @app.get("/metrics")
    def metrics() -> Any:
        return prometheus_client.make_wsgi_app(probe.registry)

    return app


def _listen(http: HttpSettings, usual_port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    port = usual_port if http.port is None else http.port
    try:
        return socket.create_server((http.host, port), family=family)
    except OSError as error:
        if http.port is None and error.errno == errno.EADDRINUSE:
            return socket.create_server((http.host, 0), family=family)
        raise InputError(f"cannot listen on {http.host} port {port}: {error.strerror}") from None


@contextmanager
def _serving(app: flask.Flask, listener: socket.socket) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    sockets: dict[int, Any] = {}
    # More threads than a browser opens connections, so that plots never keep a probe waiting.
    server = create_server(
        app,
        map=sockets,
        sockets=[listener],
        threads=12,
        max_request_body_size=1024,
        asyncore_use_poll=True,
        clear_untrusted_proxy_headers=False,  # nothing trusts them, but they tell that a request is not local
    )
    thread = threading.Thread(target=server.run, name="http", daemon=True)
    pulled = threading.Event()

    def close() -> None:
        pulled.wait()  # A loop that is awake already would close the trigger before it has been written to.
        wasyncore.close_all(sockets)

    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown(timeout=2)
        server.trigger.pull_trigger(close)
        pulled.set()
        thread.join(2)

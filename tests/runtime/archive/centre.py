"""A stand-in in front of the real dataselect server. It adds a station service, and faults on demand."""

import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from urllib.parse import parse_qsl, urlsplit

import requests


class Centre(ThreadingHTTPServer):
    """``fault`` gets each waveform query, and returns a status, a word of ``_Handler``, or None."""

    def __init__(self, dataselect, station_xml):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dataselect, self.station_xml = dataselect, station_xml
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda query: None
        self.queries, self.open, self.most_open, self.lock = [], 0, 0, Lock()

    def fail_in_turn(self, *faults):
        waiting = list(faults)
        self.fault = lambda query: waiting.pop(0) if waiting else None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        centre = self.server
        if "/station/" in self.path:
            return self._reply(200, centre.station_xml)
        query = dict(parse_qsl(urlsplit(self.path).query))
        with centre.lock:
            centre.queries.append(query)
            centre.open += 1
            centre.most_open = max(centre.most_open, centre.open)
        fault = centre.fault(query)
        real = requests.get(centre.dataselect + self.path, timeout=60)
        with centre.lock:
            centre.open -= 1
        if fault == "silence":
            return time.sleep(3)
        if isinstance(fault, int):
            return self._reply(fault, b"")
        half = real.content[: len(real.content) // 2 + 100]
        if fault == "broken":  # The connection ends before the promised length.
            return self._reply(200, half, len(real.content))
        bodies = {None: real.content, "short": half, "empty": b"", "page": b"<html>Maintenance</html>" * 40}
        return self._reply(200 if fault else real.status_code, bodies[fault])

    def _reply(self, status, body, length=None):
        with suppress(ConnectionError):  # The client may have been killed.
            self.send_response(status)
            self.send_header("Content-Length", length or len(body))
            self.send_header("Retry-After", 0)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(dataselect, station_xml):
    with Centre(dataselect, station_xml) as centre:
        Thread(target=centre.serve_forever, args=(0.05,), daemon=True).start()
        yield centre
        centre.shutdown()

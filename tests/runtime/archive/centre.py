"""A stand-in in front of the real dataselect server. It adds a station service, and faults on demand."""

import time
from contextlib import contextmanager, suppress
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from urllib.parse import parse_qsl, urlsplit

import requests
from requests.utils import parse_dict_header

USER, PASSWORD, TOKEN = "duty", "S3CRET", b"-----BEGIN PGP MESSAGE-----\nS3CRET\n"


class Centre(ThreadingHTTPServer):
    """``fault`` gets each waveform query, and returns a status, a word of ``_Handler``, or None."""

    def __init__(self, dataselect, station_xml):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dataselect, self.station_xml = dataselect, station_xml
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda query: None
        self.queries, self.open, self.most_open, self.lock = [], 0, 0, Lock()
        self.times = []
        self.restricted = set()
        """The stations that need the login."""
        self.takes_logins = True
        self.spelling = str.upper
        """How it spells station codes. It matches them exactly."""

    def fail_in_turn(self, *faults):
        waiting = list(faults)
        self.fault = lambda query: waiting.pop(0) if waiting else None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        centre = self.server
        centre.times.append(time.monotonic())
        if not self.path.startswith("/fdsnws/"):
            return self._reply(404, b"")
        query = dict(parse_qsl(urlsplit(self.path).query))
        if (station := query.get("station", "")) != centre.spelling(station):
            return self._reply(204, b"")
        if "/station/" in self.path:
            return self._reply(200, centre.station_xml)
        if self.path.endswith("/version"):
            return self._reply(200, b"1.1.0")
        if "/queryauth" in self.path:
            if not centre.takes_logins:
                return self._reply(404, b"")
            if not self._is_logged_in():
                return self._reply(401, b"")
        elif station in centre.restricted:
            return self._reply(403, b"")
        self.path = self.path.replace("queryauth", "query").replace(f"={station}&", f"={station.upper()}&")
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

    def do_POST(self):
        token = self.rfile.read(int(self.headers["Content-Length"]))
        self._reply(*((200, f"{USER}:{PASSWORD}".encode()) if token == TOKEN else (400, b"bad: " + token)))

    def _is_logged_in(self):
        """Digest authentication, after RFC 2617."""
        given = parse_dict_header(self.headers.get("Authorization", "").removeprefix("Digest "))

        def digest(*parts):
            return md5(":".join(map(str, parts)).encode()).hexdigest()

        exchange = ("once", given.get("nc"), given.get("cnonce"), "auth", digest("GET", self.path))
        return given.get("response") == digest(digest(USER, "FDSN", PASSWORD), *exchange)

    def _reply(self, status, body, length=None):
        with suppress(ConnectionError):  # The client may have been killed.
            self.send_response(status)
            self.send_header("Content-Length", length or len(body))
            self.send_header("Retry-After", 0)
            self.send_header("WWW-Authenticate", 'Digest realm="FDSN", nonce="once", qop="auth"')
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

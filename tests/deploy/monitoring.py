"""Real Prometheus and Alertmanager on loopback, with the shipped rules and routes and faster clocks."""

import json
import re
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

import yaml

from deploy.local.broker import free_port
from tests.support import ROOT, missing

DEPLOY = ROOT / "deploy"
EVALUATION_S = 3


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not installed")


def until(check, what, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := check():
                return found
        time.sleep(0.2)
    raise AssertionError(f"waited in vain for {what}")


class Daemon:
    """A process that can be stopped and started again on the same port and folder."""

    def __init__(self, command, address, log, ready="/-/ready", env=None):
        self.address, self._command, self._log, self._ready, self._env = address, command, log, ready, env

    def __enter__(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._env)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    def wait(self):
        def answers():
            assert self.process.poll() is None, self._log.read_text()
            return self.get(self._ready)

        until(answers, f"{self._command} to start")
        return self

    def get(self, path, **query):
        with urlopen(f"http://{self.address}{path}?{urlencode(query)}", timeout=30) as response:
            return response.read().decode()

    def query(self, expression, **span):
        answer = self.get("/api/v1/query_range" if span else "/api/v1/query", query=expression, **span)
        return json.loads(answer)["data"]["result"]


def _shipped(name):
    """Its file, with a second for each of the waits."""
    text = (DEPLOY / name / f"{name}.yml").read_text("utf-8")
    return yaml.safe_load(re.sub(r"((?:scrape|group)_interval|group_wait): \w+", r"\1: 1s", text))


def _flags(name):
    """Those that Compose gives it about rules and clustering."""
    command = yaml.safe_load((DEPLOY / "compose/compose.yml").read_text("utf-8"))["services"][name]["command"]
    return [flag for flag in command if flag.startswith(("--rules.", "--cluster."))]


def prometheus(folder, urls, alertmanager=None):
    settings, address = _shipped("prometheus"), f"127.0.0.1:{free_port()}"
    settings["global"]["evaluation_interval"] = f"{EVALUATION_S}s"
    settings["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in settings["rule_files"]]
    settings["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager] * bool(
        alertmanager
    )
    (job,) = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [urlsplit(url).netloc for url in urls]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        f"--web.listen-address={address}",
        *_flags("prometheus"),
    ]
    return Daemon(command, address, folder / "prometheus.log")


def alertmanager(folder, webhook_url):
    settings, address = _shipped("alertmanager"), f"127.0.0.1:{free_port()}"
    for receiver in settings["receivers"]:
        receiver["webhook_configs"] = [{"url": webhook_url, "send_resolved": True}]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(settings))
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--config.file={folder / 'alertmanager.yml'}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address={address}",
        *_flags("alertmanager"),
    ]
    return Daemon(command, address, folder / "alertmanager.log")


class Inbox(list):
    """Each alert of each notification, as its labels and annotations with ``status`` and ``receiver``."""

    def having(self, **fields):
        return [alert for alert in self if fields.items() <= alert.items()]

    def expect(self, seconds=120, **fields):
        return until(lambda: self.having(**fields), f"a notification of {fields}", seconds)[0]


@contextmanager
def webhook():
    inbox = Inbox()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            note = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            for alert in note["alerts"]:
                state = {"status": alert["status"], "receiver": note["receiver"]}
                inbox.append(alert["labels"] | alert["annotations"] | state)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", inbox
        finally:
            server.shutdown()

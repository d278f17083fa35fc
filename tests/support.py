"""Helpers for all tests."""

import os
import subprocess
import sys
from copy import copy
from pathlib import Path

import pytest

from hydrowatch.core.config import Settings
from hydrowatch.core.service import Context
from hydrowatch.runtime.host import Host
from hydrowatch.runtime.registry import SERVICES

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
NOW = 1_780_000_000 * 10**9


def missing(what):
    """Skip for want of a server or data, which in CI is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def command(*args):
    return [sys.executable, "-m", "hydrowatch", *map(str, args)]


def hydrowatch(*args, ok=True, **options):
    """Run the command as a user would, and check that it succeeds, or fails without a traceback."""
    done = subprocess.run(command(*args), capture_output=True, text=True, timeout=300, **options)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Bench:
    """One service on state held in memory, with a clock that the test moves."""

    def __init__(self, name, context=None):
        self.name, self.context, self.now = name, context or Context(Settings()), NOW
        self.stored, self.given, self.results = {}, [], []
        self.host = Host(name, self.context, self, self.now)

    def keys(self):
        return {key for key, _ in self.stored}

    def names(self, key):
        return [name for its_key, name in self.stored if its_key == key]

    def read(self, key, name):
        return self.stored.get((key, name))

    def feed(self, messages):
        self.given += (messages := list(messages))
        return self._keep(self.host.handle(messages, self.now))

    def wait(self, seconds):
        self.now += int(seconds * 1e9)
        return self._keep(self.host.tick(self.now))

    def finish(self):
        return self._keep(self.host.finish(self.now))

    def restart(self):
        """Checkpoint, and carry on from the saved state alone."""
        merged = self.stored | self.host.checkpoint()
        self.stored = {slot: value for slot, value in merged.items() if value is not None}
        self.host = Host(self.name, self.context, self, self.now)

    def rebuild(self):
        """Lose the state, and rebuild it from what a database would hold of the input and the results."""
        self.stored, entry, rows = {}, SERVICES[self.name], {}
        self.host = Host(self.name, self.context, self, self.now)
        for row in sorted((m for m in self.given + self.results if m.table), key=lambda m: m.revision):
            rows["" if entry.whole_fleet else row.key, row.topic, row.identifier] = row
        order = [stored.topic for stored in entry.stored]
        slots = sorted((key, order.index(topic), name) for key, topic, name in rows if topic in order)
        found = [rows[key, order[place], name] for key, place, name in slots]
        made = [result for row in found for result in self.host.rebuild(row.key, [copy(row)], self.now)]
        return self._keep(made + self.host.end_rebuild(self.now))

    def latest(self, kind):
        """What the recorder would hold of one message type, in the order of identity."""
        rows = {tuple(getattr(m, f) for f in kind.identity): m for m in self.results if type(m) is kind}
        return [rows[identity] for identity in sorted(rows) if not getattr(rows[identity], "deleted", False)]

    def _keep(self, results):
        self.results += results
        return results

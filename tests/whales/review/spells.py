"""A simulated hydrophone whose false detections come in spells, and an analyst who judges a sample."""

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.messages.detections import BLOCK, Detection, Detections, Search
from hydrowatch.core.messages.review import Verdict
from hydrowatch.core.times import DAY
from hydrowatch.results import detections
from hydrowatch.results.export.rates import rates
from hydrowatch.results.reader import Reader
from tests.web.stored import store
from tests.whales.chain import lone_locator

START = 19_700 * DAY
CALL = Detection(time_ns=0, duration_s=1, low_hz=18, high_hz=25, call_type="20-hz", margin_db=10)


def block(number, seconds, false_seconds=(), **changes):
    """A block with calls at these times. A false one is marked by a score of 0, which nothing reads."""
    start_ns = START + number * BLOCK
    calls = [
        replace(CALL, time_ns=start_ns + int(at * 1000) * 10**6, score=score)
        for times, score in ((seconds, 1), (false_seconds, 0))
        for at in times
    ]
    return Detections(
        **{"site": "lone", "sensor": "A", "channel": "XX.A..EDH", "start_ns": start_ns, "coverage": 1.0}
        | {"searched": {"20-hz": Search(1.0, 80.0)}, "calls": sorted(calls, key=lambda call: call.time_ns)}
        | changes
    )


def season(seed, days=4, spells=5, bouts=False):
    """Whales call 20 times an hour. 30% of the detections are false, in a twentieth of the time or in all."""
    rng, count = np.random.default_rng(seed), days * 288
    true = rng.poisson(
        20 / 12 * (np.repeat(rng.gamma(0.7, 1 / 0.7, count // 24), 24) if bouts else np.ones(count))
    )
    knocking = np.zeros(count) if spells else np.ones(count)
    for start in rng.integers(0, count, spells):
        knocking[start:][: 1 + int(rng.exponential(count / 20 / spells))] += rng.uniform(0.5, 1.5)
    false = rng.poisson(knocking / knocking.sum() * true.sum() * 3 / 7)
    return [
        block(n, *(rng.uniform(0, 300, k) for k in pair))
        for n, pair in enumerate(zip(true, false, strict=True))
    ]


class Station:
    """The locator and a database, with input stored as a runner would."""

    def __init__(self, path):
        self.reader, self._locator, self._revision = Reader.open(path, create=True), lone_locator(), 0

    def give(self, messages):
        self._revision += 1
        messages = [replace(message, revision=self._revision) for message in messages]
        store(self.reader.database, messages + self._locator.feed(messages) + self._locator.finish())
        self._locator.restart()

    def review(self, size=200, seed=0, **period):
        drawn = detections.sample(self.reader.between(**period), size, seed)
        self.give(
            Verdict.of(row.id, "true" if row.score else "false", (row.sample_start_ns, row.sample_end_ns))
            for row in drawn.itertuples()
        )
        return drawn

    def rates(self, window="1h"):
        return rates(self.reader, window)


def against_truth(station, blocks, window):
    """Return the rates beside the true ones."""
    found = station.rates(window)
    true = np.array([sum(call.score for call in one.calls) for one in blocks])
    places = found["window_start"].astype("int64").searchsorted([one.start_ns for one in blocks], "right") - 1
    truth = np.bincount(places, true) / found["effort_hours"]
    return found.assign(
        truth=truth,
        close=(found["rate_per_hour"] - truth).abs() <= 0.1 * truth,
        covered=truth.between(found["lower"], found["upper"]),
    )

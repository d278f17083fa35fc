"""What a runner reports about itself, for the liveness and readiness checks and for /metrics."""

import collections
import time
from collections.abc import Callable, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from hydrowatch.core.messages import TOPICS, Message
from hydrowatch.core.messages.levels import USABLE, MinuteLevels, Quality
from hydrowatch.core.messages.stream import DeadLetter

_UNUSABLE = [quality for quality in get_args(Quality) if quality not in USABLE]


class Probe:
    """A process's state and metrics. Every method is cheap enough for each turn of the runner's loop.

    Label values come from fixed lists, never from input.
    """

    def __init__(self, service: str, stall_s: float = 300) -> None:
        self.service, self.url = service, ""
        self.obstacle: str | None = "starting"
        self.registry = CollectorRegistry(auto_describe=False)
        self._stall_s, self._beat = stall_s, time.monotonic()
        ProcessCollector(registry=self.registry)

        self._gauge("ready", "1 while the service can do its work.").set_function(lambda: not self.obstacle)
        self._gauge("heartbeat_age_seconds", "Since its loop last turned.").set_function(self._idle_s)
        self._lags: dict[str, Callable[[], int]] = {}
        self._gauge("lag_messages", "Input that waits for this worker.").set_function(self._lag)
        self._expired = self._counter("expired_messages", "Input that Kafka deleted unread.").labels(service)
        self._inputs = self._counter("inputs", "Messages taken in.").labels(service)
        self._results = self._counter("results", "Messages given out.", "topic")
        self._rejects = self._counter("rejects", "Dead letters and unusable minutes.", "reason")
        # Prometheus cannot see the first increase of a counter that did not start at zero.
        for reason in ("bad-input", "internal-error", *_UNUSABLE):
            self._rejects.labels(service, reason)
        for topic in TOPICS:
            self._results.labels(service, topic)

    def beat(self) -> None:
        """Note that the loop has turned. Call this also while waiting for a server: a restart is no help."""
        self._beat = time.monotonic()

    def ready(self) -> None:
        self.obstacle = None

    def waiting(self, reason: str) -> None:
        """Note that the service cannot work now. ``/readyz`` shows the reason, so it must hold no secret."""
        self.obstacle = reason

    def measure_lag(self, loop: str, count: Callable[[], int]) -> None:
        """Have a loop's waiting input counted at each scrape, so that it shows while the loop is stuck."""
        self._lags[loop] = count

    def expired(self, messages: int) -> None:
        self._expired.inc(messages)

    def seen(self, inputs: int, results: Sequence[Message] = ()) -> None:
        """Count a finished batch, in which ``inputs`` messages came in and led to ``results``."""
        self._inputs.inc(inputs)
        for topic, count in collections.Counter(result.topic for result in results).items():
            self._results.labels(self.service, topic).inc(count)
        for reason, count in collections.Counter(filter(None, map(_reject_reason, results))).items():
            self._rejects.labels(self.service, reason).inc(count)

    @property
    def alive(self) -> bool:
        return self._idle_s() < self._stall_s

    def _lag(self) -> int:
        return sum(count() for count in list(self._lags.values()))

    def _idle_s(self) -> float:
        return time.monotonic() - self._beat

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"hydrowatch_{name}", meaning, ["service"], registry=self.registry).labels(self.service)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hydrowatch_{name}", meaning, ["service", *labels], registry=self.registry)


def _reject_reason(result: Message) -> str | None:
    if isinstance(result, DeadLetter):
        return "internal-error" if result.reason.startswith("internal error") else "bad-input"
    if isinstance(result, MinuteLevels) and result.quality not in USABLE:
        return result.quality
    return None

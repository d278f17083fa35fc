"""The notifier's threads. Each address has one, and each recipient a queue, so none holds up another.

The notifier reads the database and not the bus, so it works the same beside ``run`` and on Kafka, and it
can tell that either has stopped. A message is saved before it is sent and forgotten after it was taken.
So none is lost, and a crash between those two steps repeats one.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread

import msgspec
from prometheus_client import Gauge

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError, StoreError
from hydrowatch.core.times import DAY, WEEK, iso
from hydrowatch.results.fleet import read_feeds, read_stalled
from hydrowatch.results.notifications import FAILING, NOTIFIER, Failing
from hydrowatch.results.reader import Reader
from hydrowatch.results.store import state
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.results.verdicts import of_pipeline
from hydrowatch.runtime.notifier.addresses import Address, DeliveryError, addresses
from hydrowatch.runtime.notifier.news import Newsdesk, Outbox, next_message
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.supervisor import LoopStatus, supervise

log = logging.getLogger(__name__)

_OUTBOX = "outbox"
_QUERY_S = 60
_POLL_S, _LONGEST_RETRY_S, _LONGEST_GRACE_S = 2.0, 60, 120
_SHOWN_AFTER_FAILURES = 3


@dataclass
class _Trouble:
    """One recipient's failures since it last took a message."""

    since_ns: int
    failures: int = 0
    cause: str = ""
    tried_ns: int = 0
    pause_s: float = 0
    retry_at: float = 0


class Courier:
    """Keeps one address informed. ``obstacle`` tells why this process's own pipeline cannot work."""

    def __init__(
        self, address: Address, settings: Settings, page_url: str, obstacle: Callable[[], str | None]
    ) -> None:
        self.address, self._settings, self._obstacle = address, settings, obstacle
        self._page_url, self._desk = page_url, Newsdesk(address.kinds, page_url)
        self.outbox = Outbox(time.time_ns())
        self._saved: bytes | None = None
        """The outbox as the database has it. None until it has been read from there."""
        self._grace_s = min(_LONGEST_GRACE_S, settings.http.stall_s, 2 * settings.levels.silence_s)
        self._saved_failing: bytes | None = None
        self._worked_at = time.monotonic()
        self._store_problem: str | None = None
        self._troubles: dict[int, _Trouble] = {}

    @property
    def problem(self) -> str | None:
        return self._store_problem or next((trouble.cause for trouble in list(self._troubles.values())), None)

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                with (
                    Reader.open(self._settings.db) as reader,
                    reader.database.sole_notifier(self.address.digest),
                ):
                    reader.database.limit_queries(_QUERY_S)
                    self._load(reader.database)
                    while not stop.is_set():
                        self.turn(reader)
                        stop.wait(_POLL_S)
            except WriterBusyError:  # Another notifier does the work, and this one stands by.
                self.outbox, self._saved, self._store_problem = Outbox(time.time_ns()), None, None
                self._worked_at, self._troubles = time.monotonic(), {}
            except Exception as error:
                self._carry_on_without_database(error)
            stop.wait(_POLL_S)

    def turn(self, reader: Reader) -> None:
        """Look for news, and deliver what is waiting."""
        channels = read_feeds(reader, self._settings.http.history_days)
        self._desk.follow_results(self.outbox, reader, channels)
        pipeline = of_pipeline(channels, self._obstacle(), read_stalled(reader))
        self._watch_pipeline(pipeline.reason if pipeline.state in ("blocked", "stalled") else None)
        # The notifier's own writes may fail while results still read, and news must go out all the same.
        self._save(reader.database)
        self._deliver(lambda: self._save(reader.database))

    def _carry_on_without_database(self, error: Exception) -> None:
        problem = f"Results cannot be read: {error}"
        if problem != self._store_problem and not isinstance(error, HydrowatchError):
            log.error("the notifier failed", exc_info=error)
        self._store_problem = problem
        self._watch_pipeline(problem)
        self._deliver()

    def _watch_pipeline(self, stall: str | None) -> None:
        """A restart or a short outage is no stall."""
        if not stall:
            self._worked_at = time.monotonic()
        if not stall or time.monotonic() - self._worked_at >= self._grace_s:
            self._desk.follow_pipeline(self.outbox, stall, time.time_ns())

    def _deliver(self, after_attempt: Callable[[], None] = lambda: None) -> None:
        """Send each recipient its queue, up to its first failure."""
        outbox, places = self.outbox, range(len(self.address.recipients))
        for place in places if outbox.waiting else ():
            outbox.queues.setdefault(place, []).extend(outbox.waiting)
        outbox.waiting = []
        for place in sorted(places, key=lambda place: place in self._troubles):
            while outbox.queues.get(place) and self._is_due(place):
                self._send(place)
                after_attempt()

    def _is_due(self, place: int) -> bool:
        return place not in self._troubles or self._troubles[place].retry_at <= time.monotonic()

    def _send(self, place: int) -> None:
        recipient, queue = self.address.recipients[place], self.outbox.queues[place]
        notice, settled = next_message(queue, self._page_url)
        try:
            recipient.send(notice)
        except DeliveryError as error:
            trouble = self._troubles.setdefault(place, _Trouble(time.time_ns()))
            if str(error) != trouble.cause:
                log.warning("%s. Trying again until it does", error)
            pause_s = min(2 * trouble.pause_s or _POLL_S, _LONGEST_RETRY_S)
            trouble.pause_s, trouble.retry_at = pause_s, time.monotonic() + pause_s
            trouble.cause, trouble.tried_ns = str(error), time.time_ns()
            trouble.failures += 1
        else:
            log.info("sent to %s: %s", recipient.label, notice.title)
            del queue[:settled]
            self._troubles.pop(place, None)

    def _load(self, database: Database) -> None:
        """Take up the saved outbox, with what this process has added while it could not read that."""
        if self._saved is None:
            self._saved = state.StoredState(database, NOTIFIER).read(self.address.digest, _OUTBOX) or b""
            if self._saved:
                own, self.outbox = self.outbox, msgspec.msgpack.decode(self._saved, type=Outbox)
                for place, queue in own.queues.items():
                    self.outbox.queues.setdefault(place, []).extend(queue)
                self.outbox.stalled |= own.stalled

    def _save(self, database: Database) -> None:
        outbox, self._store_problem = self.outbox, None
        # Ended alerts are looked for a week back, so that the outbox need not remember them for ever.
        outbox.since_ns = max(outbox.since_ns, time.time_ns() // DAY * DAY - WEEK)
        failing = [
            Failing(one.tried_ns, f"Since {iso(one.since_ns)}, {one.cause}.")
            for one in self._troubles.values()
            if one.failures >= _SHOWN_AFTER_FAILURES
        ]
        encoded, report = msgspec.msgpack.encode(outbox), msgspec.msgpack.encode(failing)
        if (encoded, report) != (self._saved, self._saved_failing):
            changes = {(self.address.digest, _OUTBOX): encoded, (self.address.digest, FAILING): report}
            try:
                with database.transaction() as connection:
                    state.write(connection, NOTIFIER, dict(changes))
                self._saved, self._saved_failing = encoded, report
            except StoreError as error:
                self._store_problem = str(error)


@contextmanager
def notifying(
    settings: Settings, probe: Probe, page_url: str, *, own_pipeline: bool
) -> Iterator[list[Courier]]:
    """Notify in the background. With ``own_pipeline``, a probe that stays unready is a stall."""

    def obstacle() -> str | None:
        return (probe.obstacle if probe.alive else "its loop stands still") if own_pipeline else None

    page_url = (settings.notify.page_url or page_url).rstrip("/")
    couriers = [Courier(address, settings, page_url, obstacle) for address in addresses(settings.notify)]
    waiting = Gauge(
        "hydrowatch_notifications_waiting", "Messages not yet delivered.", registry=probe.registry
    )
    waiting.set_function(lambda: sum(courier.outbox.undelivered for courier in couriers))
    stop = Event()
    threads = [Thread(target=courier.run, args=(stop,), name=NOTIFIER, daemon=True) for courier in couriers]
    for thread in threads:
        thread.start()
    log.info("notifying %s", ", ".join(courier.address.label for courier in couriers))
    try:
        yield couriers
    finally:
        stop.set()
        for thread in threads:
            thread.join(5)


def serve(settings: Settings, probe: Probe, page_url: str) -> None:
    """Run the notifier as a process of its own, which is ready while it can read, save and deliver."""
    with notifying(settings, probe, page_url, own_pipeline=False) as couriers:

        def report(status: LoopStatus) -> None:
            while not status.stop.wait(0.5):
                probe.beat()
                status.ready(unless=next((courier.problem for courier in couriers if courier.problem), None))

        supervise({NOTIFIER: report}, probe, patience_s=0)

"""The notifier's threads. Each address has one, so an address that is down holds up no other.

The notifier reads the database and not the bus, so it works the same beside ``run`` and on Kafka, and it
can tell that either has stopped. A message is saved before it is sent and forgotten after it was taken.
So none is lost, and a crash between those two steps repeats one.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

import msgspec
from prometheus_client import Gauge

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError, StoreError
from hydrowatch.core.times import DAY, WEEK
from hydrowatch.results.fleet import read_feeds, read_stalled
from hydrowatch.results.reader import Reader
from hydrowatch.results.store import state
from hydrowatch.results.store.database import Database, WriterBusyError
from hydrowatch.results.verdicts import of_pipeline
from hydrowatch.runtime.notifier.addresses import Address, DeliveryError, addresses
from hydrowatch.runtime.notifier.news import Newsdesk, Outbox
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.supervisor import LoopStatus, supervise

log = logging.getLogger(__name__)

_SERVICE, _OUTBOX = "notifier", "outbox"
_QUERY_S = 60
_POLL_S, _LONGEST_RETRY_S, _LONGEST_GRACE_S = 2.0, 60, 120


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
        self._worked_at, self._retry_at, self._retry_s = time.monotonic(), 0.0, _POLL_S
        self._store_problem: str | None = None
        self._send_problem: str | None = None

    @property
    def problem(self) -> str | None:
        return self._store_problem or self._send_problem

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
                self._worked_at = time.monotonic()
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
        while self._deliver():
            self._save(reader.database)

    def _carry_on_without_database(self, error: Exception) -> None:
        problem = f"Results cannot be read: {error}"
        if problem != self._store_problem and not isinstance(error, HydrowatchError):
            log.error("the notifier failed", exc_info=error)
        self._store_problem = problem
        self._watch_pipeline(problem)
        while self._deliver():
            pass

    def _watch_pipeline(self, stall: str | None) -> None:
        """A restart or a short outage is no stall."""
        if not stall:
            self._worked_at = time.monotonic()
        if not stall or time.monotonic() - self._worked_at >= self._grace_s:
            self._desk.follow_pipeline(self.outbox, stall, time.time_ns())

    def _deliver(self) -> bool:
        if not self.outbox.waiting or time.monotonic() < self._retry_at:
            return False
        notice, settled = self.outbox.next_message(self._page_url)
        try:
            self.address.send(notice)
        except DeliveryError as error:
            if str(error) != self._send_problem:
                log.warning("%s. Trying again until it does", error)
            self._send_problem, self._retry_at = str(error), time.monotonic() + self._retry_s
            self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
            return False
        log.info("sent to %s: %s", self.address.label, notice.title)
        del self.outbox.waiting[:settled]
        self._send_problem, self._retry_s = None, _POLL_S
        return True

    def _load(self, database: Database) -> None:
        """Take up the saved outbox, with what this process has added while it could not read that."""
        if self._saved is None:
            self._saved = state.StoredState(database, _SERVICE).read(self.address.digest, _OUTBOX) or b""
            if self._saved:
                own, self.outbox = self.outbox, msgspec.msgpack.decode(self._saved, type=Outbox)
                self.outbox.waiting += own.waiting
                self.outbox.stalled |= own.stalled

    def _save(self, database: Database) -> None:
        outbox, self._store_problem = self.outbox, None
        # Ended alerts are looked for a week back, so that the outbox need not remember them for ever.
        outbox.since_ns = max(outbox.since_ns, time.time_ns() // DAY * DAY - WEEK)
        if (encoded := msgspec.msgpack.encode(outbox)) != self._saved:
            try:
                with database.transaction() as connection:
                    state.write(connection, _SERVICE, {(self.address.digest, _OUTBOX): encoded})
                self._saved = encoded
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
    waiting.set_function(lambda: sum(len(courier.outbox.waiting) for courier in couriers))
    stop = Event()
    threads = [Thread(target=courier.run, args=(stop,), name=_SERVICE, daemon=True) for courier in couriers]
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

        supervise({_SERVICE: report}, probe, patience_s=0)

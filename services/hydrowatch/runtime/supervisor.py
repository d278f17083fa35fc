"""Keeps a live process's loops going through outages, and stops them on a signal."""

import gc
import logging
import signal
import time
from collections.abc import Callable, Mapping
from threading import Event, Thread

from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.runtime.probe import Probe

log = logging.getLogger(__name__)

_RETRY_S = 1
_REMIND_S = 60
_STOP_S = 20
_STARTING = "starting"


class LoopStatus:
    """Lets one loop report whether it can work, and tells it when to stop."""

    def __init__(self, name: str, probe: Probe, stop: Event, obstacles: dict[str, str]) -> None:
        self.name, self.probe, self.stop = name, probe, stop
        self.has_worked = self.can_save = self._failed = False
        self._obstacles = obstacles
        self._told: tuple[str, float] = ("", 0)
        obstacles[name] = _STARTING

    def ready(self, unless: str | None = None) -> None:
        """Note that the loop works. ``unless`` names what it waits for, if it still cannot do its job."""
        self.has_worked = self.can_save = True
        if unless:
            return self._wait(unless, logging.INFO if self._obstacles.get(self.name) == _STARTING else None)
        if self._obstacles.pop(self.name, None):
            log.info("%s: %s", self.name, "working again" if self._failed else "ready")
            self._failed, self._told = False, ("", 0)
        if not self._obstacles:
            self.probe.ready()

    def blocked(self, reason: str) -> None:
        """Note that the loop has failed, and will start over."""
        self._failed, self.can_save = True, False
        self.probe.beat()
        self._wait(f"{reason.rstrip('.')}. Trying again")

    def _wait(self, reason: str, level: int | None = None) -> None:
        self._obstacles[self.name] = reason
        self.probe.waiting("; ".join(dict.fromkeys(list(self._obstacles.values()))))
        told, when = self._told
        if reason != told or time.monotonic() > when + _REMIND_S:
            log.log(level or logging.WARNING, "%s: %s", self.name, reason.removeprefix(f"{self.name}: "))
            self._told = reason, time.monotonic()


def supervise(loops: Mapping[str, Callable[[LoopStatus], None]], probe: Probe, patience_s: float) -> None:
    """Run each loop on a thread until SIGINT or SIGTERM, or until one fails for good.

    A loop that the bus or the database has failed starts over from its last checkpoint. That is
    also the way back from a crash, so there is one path to get right. A loop that has never worked
    gives up after ``patience_s``, as its settings are more likely at fault than its servers.
    """
    stop, signals = Event(), list[int]()
    obstacles: dict[str, str] = {}
    failures: list[BaseException] = []

    def persist(loop: Callable[[LoopStatus], None], status: LoopStatus) -> None:
        deadline = time.monotonic() + patience_s
        while not stop.is_set():
            try:
                return loop(status)
            except BaseException as error:
                passing = isinstance(error, HydrowatchError) and not isinstance(error, InputError)
                if stop.is_set() or not passing or not (status.has_worked or time.monotonic() < deadline):
                    failures.append(error)
                    return stop.set()
                status.blocked(str(error))
            stop.wait(_RETRY_S)

    statuses = [LoopStatus(name, probe, stop, obstacles) for name in loops]
    threads = [Thread(target=persist, args=(loops[s.name], s), name=s.name, daemon=True) for s in statuses]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    # A backlog makes objects by the hundred thousand and frees them all. Searching them for cycles is waste.
    gc.set_threshold(200_000)
    for thread in threads:
        thread.start()
    while not signals and not stop.wait(0.1):
        pass
    stop.set()

    deadline = time.monotonic() + (_STOP_S if any(status.can_save for status in statuses) else _RETRY_S)
    while any(t.is_alive() for t in threads) and time.monotonic() < deadline and len(signals) < 2:
        time.sleep(0.05)
    if failures:
        raise failures[0]
    if not all(status.can_save for status in statuses) or any(thread.is_alive() for thread in threads):
        log.warning("stopped without a last checkpoint: the next start repeats the work since the one before")
    else:
        log.info("stopped, with all work saved")

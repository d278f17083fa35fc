"""``hydrowatch run``: every service in one process, live, with no broker."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import StoreError
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.embedded.pipeline import Pipeline
from hydrowatch.runtime.intake import Intake
from hydrowatch.runtime.inventory import InventoryWatch, reads_waveforms
from hydrowatch.runtime.pace import Pace, alerts_in
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.registry import SERVICES
from hydrowatch.runtime.sound.kept import KeptSound
from hydrowatch.runtime.supervisor import LoopStatus, supervise
from hydrowatch.sources.contract import Source

_INBOX_S = 0.25


def run(settings: Settings, sources: Sequence[Source], probe: Probe) -> None:
    """Run until stopped. The services that take waveforms share one thread.

    Each service that fits models has a thread of its own, and is fed through its inbox.
    """
    runner = _Runner(settings, sources)
    loops: dict[str, Callable[[LoopStatus], None]] = {"stream": runner.stream}
    loops |= {name: partial(runner.fit_models, name) for name in SERVICES if name not in runner.streaming}
    supervise(loops, probe, patience_s=0)


class _Runner:
    def __init__(self, settings: Settings, sources: Sequence[Source]) -> None:
        self._settings, self._sources = settings, sources
        self._context = Context(settings, live=True)
        self._inventory = InventoryWatch(self._context)
        self._intake: Intake | None = None
        self._database: Database | None = None
        """The database, while the stream is its sole writer."""
        self._resumed = False
        self.streaming = [name for name in SERVICES if reads_waveforms(name) or name == "percentiles"]

    def stream(self, status: LoopStatus) -> None:
        try:
            with Database(self._settings.db, create=True) as database, database.sole_writer():
                self._stream(Pipeline(database, self._context, services=self.streaming), status)
        finally:
            self._database = None

    def _stream(self, pipeline: Pipeline, status: LoopStatus) -> None:
        positions = pipeline.positions()
        self._resumed = bool(positions)
        pace = Pace(self._settings, resumed=self._resumed)
        # After an outage the intake still holds what the database never took.
        intake = self._intake = self._intake or Intake(self._sources, positions)
        intake.rewind()
        status.probe.measure_lag(status.name, intake.lag)
        pipeline.commit({"started": b"%d" % time.time_ns()})  # fails now if the database takes no writes
        for _ in pipeline.catch_up():
            status.probe.beat()
        status.ready(unless=intake.problem)
        self._database = pipeline.database
        sound = KeptSound(self._settings, pipeline.database)
        drained_at, leaving = 0.0, False
        while not leaving:
            status.probe.beat()
            leaving = status.stop.is_set()
            self._inventory.apply()
            messages = intake.take()
            sound.add(messages)
            results = pipeline.push(messages)
            if time.monotonic() > drained_at + _INBOX_S:
                results += pipeline.drain()
                drained_at = time.monotonic()
            if pace.tick_due(caught_up=not intake.backlog):
                results += pipeline.tick()
            status.probe.seen(len(messages), results + [m for m in messages if m.table])
            awaited = pipeline.awaited and pace.unsaved_s() > 1
            if leaving or awaited or intake.checkpoint_urgent or pace.checkpoint_due() or alerts_in(results):
                sound.save()
                pipeline.commit(intake.positions())
                intake.saved()
                pace.saved()
            else:
                pipeline.flush()
            status.ready(unless=intake.problem)

    def fit_models(self, service: str, status: LoopStatus) -> None:
        while not (database := self._database):
            if status.stop.wait(_INBOX_S):
                return
        status.has_worked = True  # the stream has shown the settings to be right
        pipeline = Pipeline(database, Context(self._settings, live=True), services=[service])
        for results in pipeline.catch_up():
            status.probe.seen(0, results)
            if status.stop.is_set():
                return
        pace = Pace(self._settings, resumed=self._resumed)
        while not status.stop.wait(_INBOX_S):
            if self._database is not database:
                raise StoreError("waiting for the database")
            results = pipeline.drain()
            if pace.tick_due(caught_up=True):
                results += pipeline.tick()
            status.probe.seen(0, results)
            if results or pipeline.awaited or pace.checkpoint_due():
                pipeline.commit()
                pace.saved()
            status.ready()

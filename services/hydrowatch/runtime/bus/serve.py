"""``hydrowatch serve``: one service, the recorder or the live sources, on the bus."""

from collections.abc import Callable
from functools import partial

from hydrowatch.config import Settings
from hydrowatch.messages.stream import DeadLetter
from hydrowatch.monitor.probe import Probe
from hydrowatch.runtime.bus import marks
from hydrowatch.runtime.bus.client import connect
from hydrowatch.runtime.bus.feeder import Feeder
from hydrowatch.runtime.bus.membership import Membership
from hydrowatch.runtime.bus.shares import RECORDER, RecorderShare, ServiceShare
from hydrowatch.runtime.bus.worker import Worker
from hydrowatch.runtime.inventory import InventoryWatch, reads_waveforms
from hydrowatch.runtime.registry import SERVICES, service_class
from hydrowatch.runtime.supervisor import Duty, supervise
from hydrowatch.service import Context
from hydrowatch.store.database import Database

INGEST = "ingest"
NAMES = (INGEST, *SERVICES, RECORDER)


def serve(name: str, settings: Settings, probe: Probe) -> None:
    loops: dict[str, Callable[[Duty], None]]
    if name == INGEST:
        from hydrowatch.ingest.sources import sources

        loops = {source.name: Feeder(settings, source).run for source in sources(settings)}
    elif name == RECORDER:
        loops = {name: partial(_record, settings)}
    else:
        service_class(name)  # imported before joining, so that the group does not wait for it
        context = Context(settings, live=True)
        inventory = InventoryWatch(context) if reads_waveforms(name) else None
        loops = {name: partial(_compute, context, inventory)}
    supervise(loops, probe, settings.kafka.connect_s)


def _compute(context: Context, inventory: InventoryWatch | None, duty: Duty) -> None:
    with connect(context.settings.kafka) as bus:
        group = Membership(bus, duty.name, bus.topics.state(duty.name))
        worker = Worker(bus, duty, group, lambda n: ServiceShare(bus, duty.name, n, duty.probe, context))
        worker.run(inventory.apply) if inventory else worker.run()


def _record(settings: Settings, duty: Duty) -> None:
    with Database(settings.db, create=True) as database:
        marks.bind(database, settings.kafka.prefix)
        with connect(settings.kafka) as bus:
            group = Membership(bus, RECORDER, bus.topics.name(DeadLetter.topic))
            Worker(bus, duty, group, lambda n: RecorderShare(bus, n, duty.probe, database)).run()

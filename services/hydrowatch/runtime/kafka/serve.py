"""``hydrowatch serve``: one service, the recorder or the live sources, on the bus."""

from collections.abc import Callable
from copy import copy
from functools import partial

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import RECORDER
from hydrowatch.runtime.inventory import InventoryWatch, reads_waveforms
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.feeder import Feeder
from hydrowatch.runtime.kafka.membership import Membership
from hydrowatch.runtime.kafka.recorder import RecorderPartition, bind
from hydrowatch.runtime.kafka.restore import ask_for_rows
from hydrowatch.runtime.kafka.service_partition import ServicePartition, state_topic
from hydrowatch.runtime.kafka.sound import keep_sound
from hydrowatch.runtime.kafka.worker import Worker
from hydrowatch.runtime.probe import Probe
from hydrowatch.runtime.registry import SERVICES, service_class
from hydrowatch.runtime.supervisor import LoopStatus, supervise

INGEST = "ingest"
NAMES = (INGEST, *(name for name, entry in SERVICES.items() if not entry.served_with), RECORDER)


def serve(name: str, settings: Settings, probe: Probe) -> None:
    loops: dict[str, Callable[[LoopStatus], None]]
    if name == INGEST:
        from hydrowatch.runtime.intake import sources

        loops = {source.name: Feeder(settings, source).run for source in sources(settings)}
    elif name == RECORDER:
        loops = {name: partial(_record, settings)}
        if settings.sound.keep_gb:
            loops["sound"] = partial(keep_sound, settings)
    else:
        names = [name, *(other for other, entry in SERVICES.items() if entry.served_with == name)]
        for each in names:
            service_class(each)  # imported before joining, so that the group does not wait for it
        context = Context(settings, live=True)
        inventory = InventoryWatch(context) if reads_waveforms(name) else None
        loops = dict.fromkeys(names, partial(_compute, context, inventory))
    supervise(loops, probe, settings.kafka.connect_s)


def _compute(context: Context, inventory: InventoryWatch | None, status: LoopStatus) -> None:
    with connect(context.settings.kafka) as bus:
        context = context if inventory else copy(context)  # Services that share a process have a bus each.
        context.stored = partial(ask_for_rows, bus, status.name, status.probe.beat)
        group = Membership(bus, status.name, state_topic(bus, status.name))
        worker = Worker(
            bus, status, group, lambda n: ServicePartition(bus, status.name, n, status.probe, context)
        )
        worker.run(inventory.apply) if inventory else worker.run()


def _record(settings: Settings, status: LoopStatus) -> None:
    with Database(settings.db, create=True) as database:
        bind(database, settings.kafka.prefix)
        with connect(settings.kafka) as bus:
            group = Membership(bus, RECORDER, bus.topics.name(DeadLetter.topic))
            stall_s = settings.http.stall_s
            Worker(
                bus, status, group, lambda n: RecorderPartition(bus, n, status.probe, database, stall_s)
            ).run()

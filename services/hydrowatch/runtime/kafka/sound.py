"""On Kafka, each recorder keeps the live packets for its own page to play."""

import json
from contextlib import suppress

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.stream import Packet
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.fetcher import Fetcher
from hydrowatch.runtime.kafka.reading import read
from hydrowatch.runtime.sound.kept import KeptSound
from hydrowatch.runtime.supervisor import LoopStatus
from hydrowatch.tables.files import replacing

_PAUSE_S = 2
_BACKLOG_BYTES = 2**20


def keep_sound(settings: Settings, status: LoopStatus) -> None:
    """The offsets lie in the folder of the sound, so an empty folder is filled with what the bus has."""
    with Database(settings.db, create=True) as database, connect(settings.kafka) as bus:
        kept, fetcher = KeptSound(settings, database), Fetcher(bus)
        places = bus.topics.partitions(Packet.topic)
        names = {place: f"{bus.topics.identity(Packet.topic)} {place.partition}" for place in places}
        file, saved = kept.folder / "offsets.json", {}
        with suppress(OSError, ValueError):
            saved = json.loads(file.read_bytes())
        offsets = {place: saved.get(names[place], start) for place, start in bus.starts(places).items()}
        while not status.stop.is_set():
            size = 0
            for place, fetched in fetcher.fetch(offsets, 0.5).items():
                reading = read(status.name, Packet, place, fetched)
                kept.add(reading.messages)
                offsets[place], size = fetched.next_offset, size + reading.size_bytes
            kept.save()
            if size and kept.folder.is_dir():
                with suppress(OSError), replacing(file) as draft:  # saving has reported the cause
                    draft.write_text(json.dumps({names[place]: at for place, at in offsets.items()}))
            status.ready()
            if size < _BACKLOG_BYTES:
                status.stop.wait(_PAUSE_S)
                bus.topics.refresh()

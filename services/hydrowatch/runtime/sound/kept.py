"""A live feed's last days, kept as plain miniSEED in files of ten minutes.

They lie in a folder and not in the database, as recordings are often restricted where their levels are not.
When a file is due to go, any minute in it that raised an acute alert moves from ``recent/`` to ``alerts/``.
"""

import json
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Alert
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import DAY, MINUTE, SECOND, to_datetime
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.tables.files import replacing
from hydrowatch.waveform import records
from hydrowatch.waveform.responses import is_url

log = logging.getLogger(__name__)

_FILE_NS = 10 * MINUTE
_SPARE = 0.05
"""This share of the allowed space is freed at a time, so that the folder need not be listed at each write."""


class KeptSound:
    """The folder that belongs to one database. One process writes it, and any may read it."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._reader = settings, Reader(database)
        state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "hydrowatch"
        beside = database.path or state / quote(database.name.rpartition("@")[2], safe="")
        self.folder = Path(settings.sound.folder or f"{beside}-sound").absolute()
        self._waiting: dict[str, list[bytes]] = defaultdict(list)
        self._room_bytes, self._listed_ns, self._failure = 0.0, 0, ""

    def files(self, channel: str, start_ns: int, end_ns: int) -> list[Path]:
        """Return the files that may hold a time. A record lies in the file of its first sample."""
        numbers = range(start_ns // _FILE_NS - 1, end_ns // _FILE_NS + 1)
        paths = [
            _path(self.folder, part, channel, number) for part in ("recent", "alerts") for number in numbers
        ]
        return [path for path in paths if path.is_file()]

    def inventory(self) -> list[str]:
        """Return the inventory that the feed was last run with, or else any StationXML in the folder."""
        with suppress(FileNotFoundError):
            return list(json.loads((self.folder / "inventory.json").read_bytes()))
        return [str(path) for path in self.folder.glob("*.xml")]

    def add(self, messages: Iterable[Message]) -> None:
        """Hold the live packets among these until ``save``."""
        for message in messages if self._settings.sound.keep_gb else ():
            if isinstance(message, Packet) and not message.replayed:
                self._waiting[message.channel].append(message.data)

    def save(self) -> None:
        """Write what was added. A full or read-only disk costs the sound, and stops nothing else."""
        waiting, self._waiting = self._waiting, defaultdict(list)
        for channel, packets in waiting.items():
            with self._logging_failure():
                self.write(channel, b"".join(packets))
        with self._logging_failure():
            self._make_room(0)

    def write(self, channel: str, data: bytes) -> None:
        """Add a channel's miniSEED records to its files."""
        table, parts = records.scan(data), defaultdict(list)
        columns = (table[name].tolist() for name in ("offset", "length", "start_ns", "flags"))
        for offset, length, start_ns, flags in zip(*columns, strict=True):  # a few rows, too few for NumPy
            if flags < records.JUNK:
                parts[start_ns // _FILE_NS].append(data[offset : offset + length])
        for number, own in parts.items():
            if self._make_room(size := sum(map(len, own))):
                _append(_path(self.folder, "recent", channel, number), b"".join(own))
                self._room_bytes -= size

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._failure != (cause := error.strerror or str(error)):
                log.warning("sound cannot be kept in %s: %s. See sound.folder", self.folder, cause)
            self._failure = cause

    def _make_room(self, size: int) -> bool:
        """Delete the files that are too old or take too much space, and tell whether ``size`` bytes fit."""
        now_ns, sound = time.time_ns(), self._settings.sound
        if size > self._room_bytes or now_ns > self._listed_ns + _FILE_NS:
            if size:
                self._note_inventory()
            files = sorted(
                ((p.stat(), p) for p in self.folder.glob("recent/*/*")), key=lambda f: f[0].st_mtime
            )
            limit = sound.keep_gb * 1e9
            room = limit - sum(status.st_size for status, _ in files)
            for status, path in files:
                if room >= size + _SPARE * limit and now_ns - status.st_mtime_ns < sound.keep_days * DAY:
                    break
                self._discard(path)
                room += status.st_size
            self._room_bytes, self._listed_ns = room if size else 0, now_ns
        return size <= self._room_bytes

    def _discard(self, path: Path) -> None:
        data = path.read_bytes()
        table = records.with_samples(records.scan(data))
        if len(table):
            around = self._reader.between(int(table["start_ns"][0]), int(table["end_ns"].max()) + 2 * MINUTE)
            wanted = np.zeros(len(table), bool)
            for alert in around.read(Alert, channel=unquote(path.parent.name), pattern=ACUTE_PATTERNS):
                start_ns, end_ns = alert.raised_ns - MINUTE - SECOND, alert.raised_ns + SECOND
                wanted |= (table["end_ns"] > start_ns) & (table["start_ns"] < end_ns)
            if wanted.any():
                _append(self.folder.joinpath("alerts", *path.parts[-2:]), records.gather(data, table[wanted]))
        path.unlink()

    def _note_inventory(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if paths := [
            path if is_url(path) else str(Path(path).absolute()) for path in self._settings.inventory
        ]:
            with replacing(self.folder / "inventory.json") as draft:
                draft.write_text(json.dumps(paths))


@lru_cache(maxsize=10_000)
def _path(folder: Path, part: str, channel: str, number: int) -> Path:
    name = re.sub(r"^\.", "%2E", quote(channel, safe=""))  # no channel's name leads out of the folder
    return folder / part / name / f"{to_datetime(number * _FILE_NS):%Y%m%dT%H%M}.mseed"


def _append(path: Path, data: bytes) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)

"""A folder in which miniSEED and audio files appear, grow and get corrected."""

import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.sources.audio.recorders import recorders_of
from hydrowatch.sources.contract import Batch
from hydrowatch.sources.folder_reader import FolderReader, printable
from hydrowatch.sources.recordings import StoredRecordings


class WatchedFolder:
    """Finds new data by polling, because change notifications miss writes to network file systems."""

    def __init__(
        self, folder: Path, settings: Settings, stored: Callable[[], StoredRecordings] = lambda: ([], [])
    ) -> None:
        """``stored`` reads the recordings that have been measured, here or by a replay."""
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder to watch")
        recorders_of(settings.audio)  # a table that cannot be read is an error now, and is only logged later
        self._folder, self._settings, self._stored = folder.resolve(), settings, stored
        self.name = f"folder {printable(self._folder)}"
        self.problem: str | None = None
        # Saved state holds raw records, which must not come round again.
        self._own = {f"{Path(settings.db).resolve()}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")}
        self._device = folder.stat().st_dev
        self._unread: dict[str, int] = {}

    def unread(self) -> int:
        return sum(list(self._unread.values()))

    def batches(self, positions: Mapping[str, bytes], stop: Event) -> Iterator[Batch]:
        reader = FolderReader(self._folder, positions, self._settings, self._stored)
        self._unread = reader.unread
        while not stop.is_set():
            began = time.monotonic()
            files = dict(sorted(self._files(str(self._folder), set(), reader)))
            self.problem = self._absence(bool(files))
            batches = reader.look(files) if files else ()  # an empty folder may be a lost mount
            pause_s = max(self._settings.ingest.scan_s, 10 * (time.monotonic() - began))
            yield from batches
            stop.wait(pause_s)

    def _absence(self, has_files: bool) -> str | None:
        """Return the reason if the folder is gone, or is an empty mount point that has lost its disk."""
        try:
            device = self._folder.stat().st_dev
            os.scandir(self._folder).close()
        except OSError as error:
            return f"the watched {self.name}: {error.strerror}"
        if has_files:
            self._device = device
        return None if device == self._device else f"the watched {self.name} is no longer mounted"

    def _files(
        self, folder: str, entered: set[tuple[int, int]], reader: FolderReader
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yield the files but for hidden ones, as copy tools write to those and then rename them."""
        entries = []
        with reader.trying(folder):
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) not in entered:  # by another link
                entered.add((status.st_dev, status.st_ino))
                entries = [e for e in os.scandir(folder) if e.name[0] != "." and e.path not in self._own]
        for entry in entries:
            with suppress(OSError):  # gone since
                if stat.S_ISREG((status := entry.stat()).st_mode):
                    yield entry.path, status
                elif stat.S_ISDIR(status.st_mode):
                    yield from self._files(entry.path, entered, reader)

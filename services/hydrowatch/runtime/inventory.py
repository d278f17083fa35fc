"""Takes up changed instrument responses while the services run."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

from hydrowatch.core.errors import HydrowatchError
from hydrowatch.core.messages import TOPICS, RawMessage
from hydrowatch.core.service import Context
from hydrowatch.runtime.registry import SERVICES

log = logging.getLogger(__name__)

_FETCH_EVERY_S = 3600
"""An inventory at a URL is fetched again this often."""


def reads_waveforms(service: str) -> bool:
    return any(issubclass(TOPICS[topic], RawMessage) for topic in SERVICES[service].topics)


def _responses(context: Context) -> object:
    from hydrowatch.waveform.responses import responses_of

    return responses_of(context)


class InventoryWatch:
    """Rereads a changed inventory on a thread of its own, as a large one takes seconds.

    An inventory that cannot be read is an error at the start, and is only logged later.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen = self._look()
        self._latest = _responses(context)
        if not context.settings.inventory and not context.settings.audio.given:
            log.warning("no --inventory: packets are kept, but give no levels until their response is known")
        Thread(target=self._follow, name="inventory", daemon=True).start()

    def apply(self) -> None:
        """Put the latest responses in force. Call this between batches, so that each batch uses one set."""
        self._context.responses = self._latest

    def _follow(self) -> None:
        settings = self._context.settings
        while True:
            time.sleep(settings.ingest.scan_s)
            if (found := self._look()) != self._seen:
                self._seen = found
                try:
                    self._latest = _responses(Context(settings))
                    log.info("the inventory has changed, and is taken up")
                except (HydrowatchError, OSError) as error:
                    log.error("%s. The responses read before stay in force", error)

    def _look(self) -> dict[Path, tuple[int, ...]]:
        from hydrowatch.waveform.responses import inventory_files, is_url

        found: dict[Path, tuple[int, ...]] = {}
        if any(map(is_url, self._context.settings.inventory)):
            found[Path()] = (int(time.monotonic() // _FETCH_EVERY_S),)
        with suppress(OSError):  # a file that is missing makes this look differ too
            for file in inventory_files(self._context.settings.inventory):
                status = file.stat()
                found[file] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return found

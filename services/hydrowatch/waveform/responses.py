"""Finds the response of a channel at a given time, in any number of inventories."""

import io
import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from hydrowatch.core import storage, times
from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.download import WEB, download, without_secrets
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import Position
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.units import parse_unit

log = logging.getLogger(__name__)

_OTHER = (".csv", ".tsv", ".md", ".toml", ".json", ".pdf", ".png", ".mseed")
_INVENTORY_NAME = re.compile(r"xml|resp|seed|dataless|dless", re.IGNORECASE)
_NOT_IN_WATER = ("DF", "DO", "DI", "DD", "DU")
"""SEED's codes for infrasound and for barometers outside, inside, down a hole and underground."""


class EpochSpan(NamedTuple):
    """The time for which an epoch is used. Where epochs overlap, that is less than the epoch's own."""

    start_ns: int
    end_ns: int
    epoch: Epoch


def is_url(path: str | Path) -> bool:
    return str(path).startswith(WEB + storage.BUCKETS)


def inventory_files(paths: Iterable[str | Path]) -> list[Path]:
    """List the named files on disk, and those in named folders other than hidden ones, notes and tables."""
    files = []
    for path in (Path(path) for path in paths if not is_url(path)):
        inside = [
            file
            for file in sorted(path.rglob("[!.]*"))
            if file.is_file() and file.suffix.lower() not in _OTHER
        ]
        files += inside if path.is_dir() else [path]
    return files


class Responses:
    def __init__(
        self,
        inventories: Iterable[Any],
        settings: LevelsSettings,
        stated: Mapping[str, list[Epoch]] | None = None,
    ) -> None:
        """Take ObsPy inventories, and the ``stated`` epochs of hydrophones that are calibrated without one.

        A channel's responses are evaluated when it is first asked for.
        """
        self._settings, self._stated = settings, stated or {}
        self._channels: dict[str, list[Any]] = defaultdict(list)
        self.spellings: dict[str, str] = {}
        """Each channel's name in the inventory's own letter case."""
        self._timelines: dict[str, list[EpochSpan]] = {}
        for network in (network for inventory in inventories for network in inventory):
            for station in network:
                for channel in station:
                    spelt = f"{network.code}.{station.code}.{channel.location_code.strip()}.{channel.code}"
                    name = channel_name(spelt)
                    self.spellings[name] = spelt
                    self._channels[name].append(channel)

    @classmethod
    def read(
        cls, paths: Iterable[str | Path], settings: LevelsSettings, archive: ArchiveSettings | None = None
    ) -> Self:
        """Read files, folders and URLs. Other files in a folder, such as a licence, are passed over."""
        found = [
            inventory for path in paths for inventory in _inventories(str(path), archive or ArchiveSettings())
        ]
        return cls([inventory for inventory in found if inventory is not None], settings)

    def channels(self) -> list[str]:
        return sorted(self._channels)

    def is_hydrophone(self, channel: str) -> bool:
        """Decide by the settings' patterns if there are any, else by SEED code or a pressure input unit."""
        if channel in self._stated:
            return True
        if self._settings.channels:
            return any(fnmatchcase(channel, pattern.upper()) for pattern in self._settings.channels)
        code = channel.rpartition(".")[2].replace("_", "")
        if code.endswith("DH"):
            return True
        stated = [c.response.instrument_sensitivity for c in self._channels.get(channel, ()) if c.response]
        units = [parse_unit(sensitivity.input_units) for sensitivity in stated if sensitivity]
        return not code.endswith(_NOT_IN_WATER) and any(unit and unit[0] == "pressure" for unit in units)

    def described(self, channel: str) -> list[Any]:
        """Return ObsPy's channel objects, for metadata other than the response."""
        return self._channels.get(channel, [])

    def positions(self, channels: Iterable[str]) -> list[Position]:
        """Return where each of these channels lay in each epoch, as far as the inventories say."""
        return [
            Position(
                channel=name,
                calibration="" if epoch.problem else epoch.id,
                time_ns=epoch.start_ns,
                latitude=epoch.position[0],
                longitude=epoch.position[1],
                depth_m=epoch.position[2],
            )
            for name in channels
            for epoch in self.epochs(name, 0, times.LATEST)
            if epoch.position
        ]

    def periods(self, channel: str, start_ns: int, end_ns: int) -> list[EpochSpan]:
        """Return periods that cover the time exactly. The epoch of an unusable one has a ``problem``."""
        if channel not in self._timelines:
            self._timelines.setdefault(channel, self._timeline(channel))  # threads must share one
        return [
            period
            for period in self._timelines[channel]
            if period.start_ns < end_ns and period.end_ns > start_ns
        ]

    def epochs(self, channel: str, start_ns: int, end_ns: int) -> list[Epoch]:
        return [period.epoch for period in self.periods(channel, start_ns, end_ns)]

    def _timeline(self, channel: str) -> list[EpochSpan]:
        epochs = [Epoch.of(found, self._settings.response_conflict) for found in self.described(channel)]
        epochs = self._stated.get(channel, epochs)
        edges = sorted({0, times.LATEST, *(e.start_ns for e in epochs), *(max(e.end_ns, 0) for e in epochs)})
        timeline: list[EpochSpan] = []
        for start_ns, end_ns in pairwise(edges):
            current = [epoch for epoch in epochs if epoch.start_ns <= start_ns < epoch.end_ns]
            if current:
                epoch = _choose(current, start_ns, end_ns)
            elif epochs:
                epoch = Epoch(
                    start_ns, end_ns, "no response: none of its epochs in the inventory covers this time"
                )
            else:
                epoch = Epoch(start_ns, end_ns, "no response: it is not in the inventory")
            if timeline and timeline[-1].epoch is epoch:
                start_ns = timeline.pop().start_ns
            timeline.append(EpochSpan(start_ns, end_ns, epoch))
        return timeline


def responses_of(context: Context) -> Responses:
    """Return the responses in force for a runner's services, which are read on first use."""
    if not isinstance(context.responses, Responses):
        settings = context.settings
        context.responses = Responses.read(settings.inventory, settings.levels, settings.archive)
    return context.responses


def _choose(epochs: list[Epoch], start_ns: int, end_ns: int) -> Epoch:
    """Choose among overlapping epochs, which must agree: one with a full response, then the newest."""
    described = [epoch for epoch in epochs if epoch.quantity] or epochs
    best = min(described, key=lambda epoch: (not epoch.problem, epoch.sensitivity_only, -epoch.start_ns))
    if best.problem or all(other is best or best.agrees_with(other) for other in described):
        return best
    starts = " and ".join(times.iso(epoch.start_ns) for epoch in described)
    return Epoch(start_ns, end_ns, f"its overlapping epochs, from {starts}, disagree on the response")


def _inventories(path: str, archive: ArchiveSettings) -> Iterator[Any]:
    if path.startswith(WEB):
        if (body := download(path, archive)) is None:
            raise InputError(f"{without_secrets(path)}: the server has no metadata for this request")
        yield parse_inventory(io.BytesIO(body), without_secrets(path))
        return
    if is_url(path):
        listed = storage.find([path], archive.anonymous)
        files = [file for file in listed if file.url == path or not file.name.lower().endswith(_OTHER)]
    else:
        files = [storage.File.local(file) for file in inventory_files([path])]
    for file in files:
        required = Path(file.label) == Path(path) or bool(_INVENTORY_NAME.search(file.name))
        try:
            with file.open() as stream:
                content = io.BytesIO(stream.read())
        except OSError as error:
            raise InputError(f"{file}: {error.strerror or error}") from None
        yield parse_inventory(content, file.label, required)


def parse_inventory(stream: IO[bytes], name: str, required: bool = True) -> Any:
    """Return the ObsPy inventory in a stream, or None if it is of no known format and not required."""
    from obspy import read_inventory

    try:
        with warnings.catch_warnings(action="ignore"):
            return read_inventory(stream)
    except Exception as error:  # each of ObsPy's readers raises its own kinds
        unknown_format = isinstance(error, TypeError)
        if unknown_format and not required:
            log.info("%s is not an inventory, and is passed over", name)
            return None
        cause = "" if unknown_format else f" ({error})"
        raise InputError(f"{name}: cannot be read as StationXML, RESP or dataless SEED{cause}") from None

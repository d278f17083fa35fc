"""Which response holds for a channel at a time, from any number of inventories."""

import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from hydrowatch.core import times
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.units import parse_unit

log = logging.getLogger(__name__)

_OTHER = (".csv", ".tsv", ".md", ".toml", ".json", ".pdf", ".png", ".mseed")
_INVENTORY_NAME = re.compile(r"xml|resp|seed|dataless|dless", re.IGNORECASE)
_NOT_IN_WATER = ("DF", "DO", "DI", "DD", "DU")
"""SEED's codes for infrasound and for barometers outside, inside, down a hole and underground."""


class Period(NamedTuple):
    start_ns: int
    end_ns: int
    epoch: Epoch


def inventory_files(paths: Iterable[str | Path]) -> list[Path]:
    """List the named files, and the files in named folders other than hidden ones, notes and tables."""
    files = []
    for path in map(Path, paths):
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
        self._timelines: dict[str, list[Period]] = {}
        for network in (network for inventory in inventories for network in inventory):
            for station in network:
                for channel in station:
                    name = channel_name(
                        f"{network.code}.{station.code}.{channel.location_code}.{channel.code}"
                    )
                    self._channels[name].append(channel)

    @classmethod
    def read(cls, paths: Iterable[str | Path], settings: LevelsSettings) -> Self:
        """Read files and folders. In a folder, a file of another kind, such as a licence, is passed over."""
        named = [Path(path) for path in paths]
        found = [
            _read(file, required=file in named or bool(_INVENTORY_NAME.search(file.name)))
            for file in inventory_files(named)
        ]
        return cls([inventory for inventory in found if inventory is not None], settings)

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

    def periods(self, channel: str, start_ns: int, end_ns: int) -> list[Period]:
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

    def _timeline(self, channel: str) -> list[Period]:
        epochs = [Epoch.of(found, self._settings.response_conflict) for found in self.described(channel)]
        epochs = self._stated.get(channel, epochs)
        edges = sorted({0, times.LATEST, *(e.start_ns for e in epochs), *(max(e.end_ns, 0) for e in epochs)})
        timeline: list[Period] = []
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
            timeline.append(Period(start_ns, end_ns, epoch))
        return timeline


def responses_of(context: Context) -> Responses:
    """Return the responses in force for a runner's services, which are read on first use."""
    if not isinstance(context.responses, Responses):
        context.responses = Responses.read(context.settings.inventory, context.settings.levels)
    return context.responses


def _choose(epochs: list[Epoch], start_ns: int, end_ns: int) -> Epoch:
    """Choose among overlapping epochs, which must agree: one with a full response, then the newest."""
    described = [epoch for epoch in epochs if epoch.quantity] or epochs
    best = min(described, key=lambda epoch: (not epoch.problem, epoch.sensitivity_only, -epoch.start_ns))
    if best.problem or all(other is best or best.agrees_with(other) for other in described):
        return best
    starts = " and ".join(times.iso(epoch.start_ns) for epoch in described)
    return Epoch(start_ns, end_ns, f"its overlapping epochs, from {starts}, disagree on the response")


def _read(file: Path, required: bool) -> Any:
    """Return the ObsPy inventory in a file, or None if it is of no known format and not required."""
    from obspy import read_inventory

    try:
        # An open file, as ObsPy would take a name for a glob pattern or a URL.
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            return read_inventory(stream)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}") from None
    except Exception as error:  # each of ObsPy's readers raises its own kinds
        unknown_format = isinstance(error, TypeError)
        if unknown_format and not required:
            log.info("%s is not an inventory, and is passed over", file)
            return None
        cause = "" if unknown_format else f" ({error})"
        raise InputError(f"{file}: cannot be read as StationXML, RESP or dataless SEED{cause}") from None

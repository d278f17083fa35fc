"""The locator service turns a site's detections into calls, bearings and each sensor's effort."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import CallBearing, LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, Detections
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import LATEST
from hydrowatch.waveform.responses import responses_of
from hydrowatch.whales.backlog import Backlog
from hydrowatch.whales.distance.sensors import Array, find_site, read_sensors
from hydrowatch.whales.locator.block import block_results
from hydrowatch.whales.locator.detectability import BlockCalls, DetectabilityLearner
from hydrowatch.whales.locator.site import Site

Call = TypeVar("Call", LocalizedCall, CallBearing)
BySensor = dict[str, Detections]
"""This maps each sensor to its detections in one block."""

_BLOCKS_PER_TICK = 100


class Locator(Service):
    """A block's calls follow from the detections of that block and its two neighbours alone. They are
    worked out when every sensor has sent all three or after a wait, and again whenever one changes."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings = context.settings
        self._backlog = Backlog(state, settings.locator.wait_s, settings.detector.keep_days)
        site = settings.detector.sites.get(key)
        self._sensors = site.sensors if site else {}
        reference_db = site.reference_noise_db if site else None
        self._learner = DetectabilityLearner(key, state, settings.calls.spreading_db, reference_db)

    def handle(self, messages: Sequence[Detections], now_ns: int) -> list[Message]:
        blocks: dict[int, BySensor] = {}
        for message in messages:
            heard = self._block_detections(message.start_ns // BLOCK, blocks)
            if message.sensor not in heard or message.revision >= heard[message.sensor].revision:
                heard[message.sensor] = message
        touched = sorted({block + step for block in blocks for step in (-1, 0, 1)})
        for block, heard in blocks.items():
            self.state.put(f"heard/{block}", heard)
        for block in touched:
            self._backlog.touch(block, now_ns)
        return self._locate_blocks(
            [block for block in touched if self._is_complete(block, blocks)], now_ns, blocks
        )

    def tick(self, now_ns: int) -> list[Message]:
        for block in self._backlog.expire(now_ns):
            self.state.delete(f"heard/{block}")
        return self._locate_blocks(self._backlog.overdue(now_ns)[:_BLOCKS_PER_TICK], now_ns, {})

    def finish(self, now_ns: int) -> list[Message]:
        return self._locate_blocks(sorted(self._backlog.waiting), now_ns, {})

    def withdraw(self, rows: Sequence[LocalizedCall | CallBearing]) -> list[Message]:
        """Calls that came from a table, or from a time without detections, are not this service's."""
        return [
            replace(row, retracted=True)
            for row in rows
            if isinstance(self._site, Site)
            and not row.retracted
            and (isinstance(row, CallBearing) or row.sensors)
            and any(self._block_detections(row.time_ns // BLOCK + step, {}) for step in (0, 1))
        ]

    def save(self) -> None:
        self._backlog.save()

    @cached_property
    def _site(self) -> Site | str | None:
        """Return the site, or the reason why it lacks positions, or None if it has no use for them."""
        settings = self.context.settings
        hydrophones = all(len(channels) == 1 for channels in self._sensors.values())
        if len(self._sensors) == 1 or (hydrophones and len(self._sensors) == 2):
            return None
        problem = f"the site {self.key} has no positions: set calls.sensors to the table of sensors"
        try:
            array = settings.calls.sensors and find_site(read_sensors(settings.calls.sensors), self.key)[1]
        except (InputError, OSError) as error:
            array, problem = "", str(error)
        if not array:
            described = self._array_from_inventory() if hydrophones and len(self._sensors) == 3 else None
            return Site(self.key, described, settings) if described else problem
        known = {name.lower() for name in array.names}
        if unknown := [name for name in self._sensors if name.lower() not in known]:
            return f"{settings.calls.sensors} lacks the sensors {', '.join(unknown)} of the site {self.key}"
        return Site(self.key, array, settings)

    def _array_from_inventory(self) -> Array | None:
        """Return the sensors as the inventory places them, or None unless each has a place of its own."""
        rows = {
            (
                name,
                (float(epoch.latitude), float(epoch.longitude)),
                epoch.start_date.ns if epoch.start_date else -LATEST,
                min(epoch.end_date.ns, LATEST) if epoch.end_date else LATEST,
                max(0.0, -float(epoch.elevation), float(epoch.depth)),
            )
            for name, channels in self._sensors.items()
            for epoch in responses_of(self.context).described(channel_name(channels[0]))
        }
        if min(len({row[field] for row in rows}) for field in (0, 1)) < len(self._sensors):
            return None
        names, lat_lon, start_ns, end_ns, depth_m = zip(*sorted(rows), strict=True)
        return Array(names, None, lat_lon, start_ns, end_ns, depth_m)

    def _block_detections(self, block: int, blocks: dict[int, BySensor]) -> BySensor:
        if block not in blocks:
            blocks[block] = self.state.get(f"heard/{block}", BySensor) or {}
        return blocks[block]

    def _is_complete(self, block: int, blocks: dict[int, BySensor]) -> bool:
        """A sensor outside its working periods is not waited for."""
        expected = list(self._sensors)
        if isinstance(site := self._site, Site):
            middle_ns = block * BLOCK + BLOCK // 2
            expected = [
                name for name in expected or site.layout.array.names if site.is_deployed(name, middle_ns)
            ]
        return all(
            name in self._block_detections(block + step, blocks) for step in (1, 0, -1) for name in expected
        )

    def _locate_blocks(self, due: list[int], now_ns: int, blocks: dict[int, BySensor]) -> list[Message]:
        site, worked = self._site if isinstance(self._site, Site) else None, {}
        for block in due:
            blocks.pop(block - 2, None)
            around = [
                heard
                for step in (-1, 0, 1)
                for heard in self._block_detections(block + step, blocks).values()
            ]
            if blocks[block]:
                worked[block] = block_results(site, block * BLOCK, around, self._sensors)
        # The state changes only now, so that a failure above leaves it as it was.
        results: list[Message] = []
        parts: dict[str, dict[int, BlockCalls | None]] = {}
        for block, found in worked.items():
            results.append(found.exposure)
            if site:
                results += self._replace(f"calls/{block}", list[LocalizedCall], found.calls)
                results += self._replace(f"bearings/{block}", list[CallBearing], found.bearings)
            for effort, part in found.efforts:
                results.append(effort)
                parts.setdefault(effort.sensor, {})[block] = part
        results += filter(None, (self._learner.update(sensor, own) for sensor, own in parts.items()))
        for block in due:
            del self._backlog.waiting[block]
        if results and isinstance(self._site, str):
            results.append(DeadLetter.of("locator", self.key, self._site, b"", now_ns))
            del self._site  # the positions may have come by the next block
        # A call that moved from one block to the next is retracted by one, and then published by the other.
        return sorted(results, key=lambda result: not getattr(result, "retracted", False))

    def _replace(self, name: str, kind: type[list[Call]], calls: list[Call]) -> list[Call]:
        """Keep a block's calls, and return them with retractions of the earlier ones that no longer hold.

        Calls are published again even if unchanged, so that a replay fills a store that lost them.
        """
        old, kept = self.state.get(name, kind) or [], {(call.time_ns, call.id) for call in calls}
        if calls:
            self.state.put(name, calls)
        elif old:
            self.state.delete(name)
        return [replace(call, retracted=True) for call in old if (call.time_ns, call.id) not in kept] + calls

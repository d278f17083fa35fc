"""The locator service turns detections into localized calls. Each site has one instance."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, AirgunExposure, Detections
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import SECOND
from hydrowatch.whales.backlog import Backlog
from hydrowatch.whales.distance.sensors import find_site, read_sensors
from hydrowatch.whales.locator.arrivals import ARRIVAL, MEASURES, Arrivals
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.matching import max_delay_s
from hydrowatch.whales.locator.site import Site, first_arrival_ns

BySensor = dict[str, Detections]
"""This maps each sensor to its detections in one block."""

_CONTEXT = 40 * SECOND
_BLOCKS_PER_TICK = 100


class Locator(Service):
    """A block's calls follow from the detections of that block and its two neighbours alone. They are
    worked out when every sensor has sent all three or after a wait, and again whenever one changes."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings = context.settings
        self._backlog = Backlog(state, settings.locator.wait_s, settings.detector.keep_days)
        self._sensors = list(settings.detector.sites[key].sensors) if key in settings.detector.sites else []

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

    def save(self) -> None:
        self._backlog.save()

    @cached_property
    def _site(self) -> Site | str | None:
        """Return the site, or the reason why its calls cannot be located, or None for a single sensor."""
        settings = self.context.settings
        if len(self._sensors) == 1:
            return None
        if not settings.calls.sensors:
            return f"the site {self.key} has no positions: set calls.sensors to the table of sensors"
        try:
            array = find_site(read_sensors(settings.calls.sensors), self.key)[1]
        except (InputError, OSError) as error:
            return str(error)
        known = {name.lower() for name in array.names}
        if unknown := [name for name in self._sensors if name.lower() not in known]:
            return f"{settings.calls.sensors} lacks the sensors {', '.join(unknown)} of the site {self.key}"
        return Site(self.key, array, settings)

    def _block_detections(self, block: int, blocks: dict[int, BySensor]) -> BySensor:
        if block not in blocks:
            blocks[block] = self.state.get(f"heard/{block}", BySensor) or {}
        return blocks[block]

    def _is_complete(self, block: int, blocks: dict[int, BySensor]) -> bool:
        """A sensor outside its working periods is not waited for."""
        expected = self._sensors
        if isinstance(self._site, Site):
            expected = expected or self._site.layout.array.names
            rows = self._site.layout.rows(expected, np.full(len(expected), block * BLOCK + BLOCK // 2))
            expected = [name for name, row in zip(expected, rows, strict=True) if row >= 0]
        return all(
            name in self._block_detections(block + step, blocks) for step in (1, 0, -1) for name in expected
        )

    def _locate_blocks(self, due: list[int], now_ns: int, blocks: dict[int, BySensor]) -> list[Message]:
        results: list[Message] = []
        published: dict[str, list[LocalizedCall]] = {}
        for block in due:
            blocks.pop(block - 2, None)
            around = [
                heard
                for step in (-1, 0, 1)
                for heard in self._block_detections(block + step, blocks).values()
            ]
            if not blocks[block]:
                continue
            exposure = Exposure((d.sensor, pulse.time_ns, pulse.sel_db) for d in around for pulse in d.pulses)
            results.append(self._exposure(block * BLOCK, around, exposure))
            if isinstance(self._site, Site):
                calls = published[f"calls/{block}"] = _calls(self._site, block * BLOCK, around, exposure)
                results += _changes(self.state.get(f"calls/{block}", list[LocalizedCall]) or [], calls)
        for name, calls in published.items():
            if calls:
                self.state.put(name, calls)
            else:
                self.state.delete(name)
        for block in due:
            del self._backlog.waiting[block]
        if results and isinstance(self._site, str):
            results.append(DeadLetter.of("locator", self.key, self._site, b"", now_ns))
        # A call that moved from one block to the next is retracted by one, and then published by the other.
        return sorted(results, key=lambda result: not getattr(result, "retracted", False))

    def _exposure(self, time_ns: int, around: list[Detections], exposure: Exposure) -> AirgunExposure:
        coverage: dict[str, float] = {}
        for heard in sorted(around, key=lambda heard: heard.sensor):
            if heard.start_ns <= time_ns:
                coverage[heard.sensor] = coverage.get(heard.sensor, 0) + heard.coverage / 2
        sensor = max(coverage, key=lambda name: (exposure.at(name, time_ns)[1] or -np.inf, coverage[name]))
        pulses, csel_db = exposure.at(sensor, time_ns)
        return AirgunExposure(
            site=self.key,
            time_ns=time_ns,
            pulses=pulses,
            csel_db=csel_db,
            sensor=sensor if pulses else None,
            coverage=round(coverage[sensor], 4),
        )


def _calls(site: Site, start_ns: int, around: list[Detections], exposure: Exposure) -> list[LocalizedCall]:
    """Return the calls that reach their first sensor in this block."""
    margin = _CONTEXT + int(max_delay_s(site.layout, site.settings) * SECOND)
    found = [
        (heard.sensor, call)
        for heard in around
        for call in heard.calls
        if start_ns - margin <= call.time_ns < start_ns + BLOCK + margin
    ]
    found.sort(key=lambda pair: (pair[1].time_ns, pair[0]))
    table = np.zeros(len(found), ARRIVAL)
    for name in ("time_ns", *MEASURES):
        table[name] = np.array([getattr(call, name) for _, call in found], table[name].dtype)
    table["row"] = site.layout.rows((sensor for sensor, _ in found), table["time_ns"])
    known = np.flatnonzero(table["row"] >= 0)
    arrivals = Arrivals(table[known], [found[at][1].clip for at in known])
    calls = [
        site.call(fix, arrivals, exposure)
        for fix in site.fixes(arrivals)
        if start_ns <= first_arrival_ns(fix, arrivals) < start_ns + BLOCK
    ]
    return sorted(calls, key=lambda call: (call.time_ns, call.id))


def _changes(old: list[LocalizedCall], new: list[LocalizedCall]) -> Iterable[LocalizedCall]:
    """Calls are published again even if unchanged, so that a replay fills a store that lost them."""
    kept = {(call.time_ns, call.id) for call in new}
    return [replace(call, retracted=True) for call in old if (call.time_ns, call.id) not in kept] + new

"""The locator service turns a site's detections into calls, bearings and each sensor's effort."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import CallBearing, LocalizedCall
from hydrowatch.core.messages.detections import (
    BLOCK,
    AirgunExposure,
    CallCount,
    Detectability,
    Detections,
    ExcludedTime,
    ImportedDetections,
    SensorEffort,
)
from hydrowatch.core.messages.review import FalseShare, Verdict
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.names import channel_name
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.state import State
from hydrowatch.core.times import LATEST
from hydrowatch.waveform.responses import responses_of
from hydrowatch.whales.backlog import BlockBacklog
from hydrowatch.whales.distance.sensors import SensorArray, find_site, read_sensors
from hydrowatch.whales.locator.arrivals import Plane
from hydrowatch.whales.locator.block import BlockResults
from hydrowatch.whales.locator.detectability import DetectabilityLearner
from hydrowatch.whales.review.imported import standing
from hydrowatch.whales.review.shares import Trial, false_shares

BySensor = dict[str, Detections]
"""This maps each sensor to its detections in one block."""

_BLOCKS_PER_TICK = 100


class Locator(Service):
    """A block's calls follow from the detections of that block and its two neighbours alone. They are
    worked out when every sensor has sent all three or after a wait, and again whenever one changes."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings = context.settings
        self._backlog = BlockBacklog(state, settings.locator.wait_s, settings.detector.keep_days)
        site = settings.detector.sites.get(key)
        self._sensors = site.sensors if site else {}
        reference_db = site.reference_db if site else lambda call_type: None
        self._excluded = self.rows.read(ExcludedTime, key)
        self._trials = state.get("trials", dict[int, list[Trial]]) or {}
        self._learner = DetectabilityLearner(key, state, settings.calls.spreading_db, reference_db)

    def handle(self, messages: Sequence[Message], now_ns: int) -> Results:
        """Nothing more is waited for in a block that an import, a verdict or the log has changed."""
        touched: dict[int, bool] = {}
        self._excluded = self.rows.read(ExcludedTime, self.key)
        for message in messages:
            changed: Sequence[Message] = [message]
            if isinstance(message, ExcludedTime):
                changed = self.rows.read(SensorEffort, self.key, message.start_ns - BLOCK + 1, message.end_ns)
            for block in {row.dated_ns // BLOCK + step for row in changed for step in (-1, 0, 1)}:
                touched[block] = touched.get(block, False) or not isinstance(message, Detections)
        for block in touched:
            self._backlog.touch(block, now_ns)
        blocks: dict[int, BySensor] = {}
        due = [block for block in sorted(touched) if touched[block] or self._is_complete(block, blocks)]
        return self._locate_blocks(due, now_ns, blocks)

    def tick(self, now_ns: int) -> Results:
        for block in self._backlog.expire(now_ns):
            if self._block_detections(block, {}):
                self.rows.evict(Detections, self.key, block * BLOCK, (block + 1) * BLOCK)
        return self._locate_blocks(self._backlog.overdue(now_ns)[:_BLOCKS_PER_TICK], now_ns, {})

    def finish(self, now_ns: int) -> Results:
        return self._locate_blocks(sorted(self._backlog.waiting), now_ns, {})

    def owns(self, row: Message) -> bool:
        """Calls that came from a table or another program are not this service's."""
        return not isinstance(row, LocalizedCall) or row.block_ns is not None

    def save(self) -> None:
        self._backlog.save()

    @cached_property
    def _site(self) -> Plane | str | None:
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
            return Plane(self.key, described, settings) if described else problem
        known = {name.lower() for name in array.names}
        if unknown := [name for name in self._sensors if name.lower() not in known]:
            return f"{settings.calls.sensors} lacks the sensors {', '.join(unknown)} of the site {self.key}"
        return Plane(self.key, array, settings)

    def _array_from_inventory(self) -> SensorArray | None:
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
        return SensorArray(names, None, lat_lon, start_ns, end_ns, depth_m)

    def _block_detections(self, block: int, blocks: dict[int, BySensor]) -> BySensor:
        """A block that touches its sensor's excluded time counts as not searched."""
        if block not in blocks:
            span = self.key, block * BLOCK, (block + 1) * BLOCK
            found = standing(self.rows.read(Detections, *span), self.rows.read(ImportedDetections, *span))
            blocks[block] = {heard.sensor: heard for heard in found}
            for row in self._excluded:
                if (
                    row.start_ns < span[2]
                    and row.end_ns > span[1]
                    and (heard := blocks[block].get(row.sensor))
                ):
                    blocks[block][row.sensor] = replace(heard, coverage=0.0, searched={}, calls=[], pulses=[])
        return blocks[block]

    def _is_complete(self, block: int, blocks: dict[int, BySensor]) -> bool:
        """A sensor outside its working periods is not waited for."""
        expected = list(self._sensors)
        if isinstance(site := self._site, Plane):
            names = np.array(expected or site.array.names)
            expected = names[site.rows(names, block * BLOCK + BLOCK // 2) >= 0].tolist()
        return all(
            name in self._block_detections(block + step, blocks) for step in (1, 0, -1) for name in expected
        )

    def _locate_blocks(self, due: list[int], now_ns: int, blocks: dict[int, BySensor]) -> Results:
        if not due:
            return []
        site, worked = self._site if isinstance(self._site, Plane) else None, {}
        for block in due:
            blocks.pop(block - 2, None)
            near = [self._block_detections(block + step, blocks) for step in (-1, 0, 1)]
            around = [heard for by_sensor in near for heard in by_sensor.values()]
            if blocks[block]:
                verdicts = self.rows.read(Verdict, self.key, (block - 1) * BLOCK, (block + 3) * BLOCK)
                worked[block] = BlockResults(site, block * BLOCK, around, verdicts, self._sensors)
        # The state changes only now, so that a failure above leaves it as it was.
        results = self._complete(due, worked)
        for block in due:
            del self._backlog.waiting[block]
        several = any(sum(isinstance(m, SensorEffort) for m in one.messages) > 1 for one in worked.values())
        if isinstance(self._site, str) and worked and (self._sensors or several):
            problem = DeadLetter.of("locator", self.key, self._site, b"", now_ns)
            del self._site  # the positions may have come by the next block
            return [*results, problem]
        return results

    def _false_shares(self, due: list[int], worked: dict[int, BlockResults]) -> list[Complete]:
        """Keep the blocks' trials, and fit those sensors and types again whose trials have changed."""
        changed: set[Trial] = set()
        for block in due:
            old, new = self._trials.pop(block, []), worked[block].trials if block in worked else []
            self._trials |= {block: new} if new else {}
            changed |= set(old) ^ set(new)
        if not (series := {trial[:2] for trial in changed}):
            return []
        self.state.put("trials", self._trials)
        trials = (trial for own in self._trials.values() for trial in own if trial[:2] in series)
        shares = list(false_shares(self.key, trials))
        return [Complete(FalseShare, self.key, shares, where=lambda row: row.identifier[1:3] in series)]

    def _complete(self, due: list[int], worked: dict[int, BlockResults]) -> list[Complete]:
        """Return all results of the due blocks. Those that were not worked on have no detections."""
        starts_ns = {block * BLOCK for block in due}
        span = (min(due) - 1) * BLOCK, (max(due) + 1) * BLOCK  # A call may be made in the block before.
        made = [message for one in worked.values() for message in one.messages]
        counts = [*self.rows.read(CallCount, self.key, *span), *(m for m in made if isinstance(m, CallCount))]
        curves = {
            series: self._learner.update(
                *series,
                {block: worked[block].parts.get(series) if block in worked else None for block in due},
            )
            for series in sorted({(count.sensor, count.call_type) for count in counts})
        }

        def is_due(row: Any) -> bool:
            return getattr(row, "block_ns", row.time_ns) in starts_ns

        kinds: list[type[Message]] = [AirgunExposure, SensorEffort, CallCount]
        if isinstance(self._site, Plane):  # Without positions, the calls that were located before stay.
            kinds += [LocalizedCall, CallBearing]
        learned = [curve for curve in curves.values() if curve]
        return [
            *(
                Complete(kind, self.key, [m for m in made if type(m) is kind], *span, is_due)
                for kind in kinds
            ),
            Complete(Detectability, self.key, learned, where=lambda curve: curve.identifier[1:] in curves),
            *self._false_shares(due, worked),
        ]

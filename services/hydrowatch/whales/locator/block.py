"""These functions work out one block's results at a site, from its detections and its two neighbours'."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import (
    BLOCK,
    AirgunExposure,
    CallCount,
    Detection,
    Detections,
    SensorEffort,
)
from hydrowatch.core.messages.review import Verdict, detection_id
from hydrowatch.core.times import SECOND
from hydrowatch.whales.locator import echoes
from hydrowatch.whales.locator.arrivals import ARRIVAL, MEASURES, Arrivals, Plane
from hydrowatch.whales.locator.detectability import BlockCalls
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.fixes import Fix
from hydrowatch.whales.locator.matching import Matcher
from hydrowatch.whales.review.imported import searches
from hydrowatch.whales.review.matching import judged
from hydrowatch.whales.review.shares import Trial

_CONTEXT = 40 * SECOND


class _Heard(NamedTuple):
    sensor: str
    call: Detection
    verdict: Verdict | None

    def is_judged(self, verdict: str) -> bool:
        return self.verdict is not None and self.verdict.verdict == verdict

    def trials(self, sensor: str, call_type: str, time_ns: int, weight: float) -> list[Trial]:
        """Return its verdict as a trial, if it is of a random sample."""
        if not self.verdict or self.verdict.sample_start_ns is None or self.verdict.sample_end_ns is None:
            return []
        sample = self.verdict.sample_start_ns, self.verdict.sample_end_ns
        return [Trial(sensor, call_type, time_ns, self.is_judged("false"), weight, sample)]


class BlockResults:
    """A call belongs to the block in which it reaches its first sensor. Without a ``plane`` there is none.

    ``channels`` are those of each sensor in the site's settings.
    """

    def __init__(
        self,
        plane: Plane | None,
        start_ns: int,
        around: list[Detections],
        verdicts: list[Verdict],
        channels: Mapping[str, Sequence[str]],
    ) -> None:
        around, holding = sorted(around, key=lambda block: block.sensor), judged(around, verdicts)
        found = [
            _Heard(b.sensor, call, holding.get(detection_id(b.site, b.sensor, call)) if holding else None)
            for b in around
            for call in b.calls
        ]
        self._start_ns, self._found = start_ns, sorted(found, key=lambda one: (one.call.time_ns, one.sensor))
        self._exposure = Exposure((b.sensor, p.time_ns, p.sel_db) for b in around for p in b.pulses)
        self.messages: list[Message] = [_exposure(start_ns, around, self._exposure)]
        self.trials: list[Trial] = []
        self.parts: dict[tuple[str, str], BlockCalls] = {}
        """What the block adds to the correction for noise, by sensor and call type."""

        sensors, table = np.array([one.sensor for one in self._found], str), np.zeros(len(found), ARRIVAL)
        for name in ("time_ns", *MEASURES):
            table[name] = np.array([getattr(one.call, name) for one in self._found], table[name].dtype)
        table["low_hz"][unknown_band := table["high_hz"] == 0] = np.nan
        table["high_hz"][unknown_band] = np.nan
        table["row"] = plane.rows(sensors, table["time_ns"]) if plane else np.unique_inverse(sensors)[1]
        self._table, self._is_echo = table, echoes.repeating(table)
        if plane:
            self._locate(plane)

        own, middle_ns = [block for block in around if block.start_ns == start_ns], start_ns + BLOCK // 2
        deployed = [block for block in own if not plane or plane.rows([block.sensor], middle_ns)[0] >= 0]
        self.messages += (_effort(block, deployed, channels, bool(plane)) for block in own)
        counted = (start_ns <= table["time_ns"]) & (table["time_ns"] < start_ns + BLOCK) & ~self._is_echo
        for block in deployed:
            self._count(
                block, [self._found[at] for at in np.flatnonzero(counted & (sensors == block.sensor))]
            )

    def _locate(self, plane: Plane) -> None:
        margin_ns, times_ns = (
            _CONTEXT + int(plane.max_delay_s * SECOND),
            self._table["time_ns"] - self._start_ns,
        )
        near = (-margin_ns <= times_ns) & (times_ns < BLOCK + margin_ns) & (self._table["row"] >= 0)
        made = list(self._fixes(plane, near))
        # A sample of detections meets a fix more often the more sensors it has. The weight makes up for that.
        for fix, members in made:
            call_type = members[0].call.call_type if plane.settings.calls.by_type else ""
            for one in members:
                self.trials += one.trials("", call_type, fix.first_arrival_ns, 1 / len(members))
        if any(one.is_judged("false") for _, members in made for one in members):
            made = list(self._fixes(plane, near & [not one.is_judged("false") for one in self._found]))
        for fix, members in made:
            self.messages.append(message := fix.message(self._exposure))
            message.block_ns = self._start_ns
            if isinstance(message, LocalizedCall):
                message.confirmed = any(one.is_judged("true") for one in members)

    def _fixes(self, plane: Plane, used: np.ndarray) -> Iterator[tuple[Fix, list[_Heard]]]:
        """Yield the block's fixes from the ``used`` detections, and mark the echoes that they show."""
        heard = [self._found[at] for at in np.flatnonzero(used)]
        call_types, clips = [one.call.call_type for one in heard], [one.call.clip for one in heard]
        matcher = Matcher(Arrivals(plane, self._table[used], call_types, clips), self._is_echo[used])
        for fix in matcher.fixes():
            if 0 <= fix.first_arrival_ns - self._start_ns < BLOCK:
                yield fix, [heard[at] for at in fix.members]
        self._is_echo[used] = matcher.is_echo

    def _count(self, block: Detections, calls: list[_Heard]) -> None:
        """Add a sensor's counts of each type. ``calls`` holds no echoes."""
        searched = searches(block)

        def counted_as(call: Detection) -> str:
            return call.call_type if call.call_type in searched else ""

        for name, search in searched.items():
            own = [one for one in calls if counted_as(one.call) == name]
            margins_db = [one.call.margin_db or 0.0 for one in own if not one.is_judged("false")]
            count = CallCount(
                site=block.site,
                sensor=block.sensor,
                call_type=name,
                time_ns=block.start_ns,
                channel=block.channel,
                coverage=search.coverage,
                noise_level_db=search.noise_level_db,
                calls=len(own),
                echoes=sum(counted_as(call) == name for call in block.calls) - len(own),
                confirmed=sum(one.is_judged("true") for one in own),
                rejected=len(own) - len(margins_db),
            )
            self.messages.append(count)
            self.trials += (t for one in own for t in one.trials(block.sensor, name, one.call.time_ns, 1.0))
            if (noise_db := search.noise_level_db) is not None:
                self.parts[block.sensor, name] = BlockCalls.of(noise_db, search.coverage, margins_db)


def _effort(
    block: Detections, deployed: list[Detections], channels: Mapping[str, Sequence[str]], placed: bool
) -> SensorEffort:
    """A sensor's effort holds for the types that it could help to locate in all of its time."""
    effort = SensorEffort(site=block.site, sensor=block.sensor, time_ns=block.start_ns, coverage=0.0)
    if block in deployed:
        whole = [name for name, search in searches(block).items() if search.coverage >= block.coverage]
        located = [name for name in whole if placed and block in _locating(deployed, name, channels)]
        effort.coverage, effort.noise_level_db = block.coverage, block.noise_level_db
        effort.locating, effort.call_types = bool(located), "" if "" in located else ";".join(sorted(located))
    return effort


def _locating(
    deployed: list[Detections], call_type: str, channels: Mapping[str, Sequence[str]]
) -> list[Detections]:
    """Return the sensors' blocks that could have had a part in a fix: of four times, or of two bearings."""
    working = [block for block in deployed if searches(block).keys() & {call_type, ""}]
    directional = [
        block
        for block in working
        if any(call.bearing_deg is not None for call in block.calls)
        or (not block.calls and len(channels.get(block.sensor, ())) != 1)
    ]
    return working if len(working) >= 4 else directional if len(directional) >= 2 else []


def _exposure(time_ns: int, around: list[Detections], exposure: Exposure) -> AirgunExposure:
    coverage: dict[str, float] = {}
    for heard in around:
        if heard.start_ns <= time_ns:
            # Dense pulses leave no time to search for calls, but they were found themselves.
            share = max(
                heard.coverage, min(sum(pulse.duration_s for pulse in heard.pulses) * SECOND / BLOCK, 1)
            )
            coverage[heard.sensor] = coverage.get(heard.sensor, 0) + share / 2
    sensor = max(coverage, key=lambda name: (exposure.at(name, time_ns)[1] or -np.inf, coverage[name]))
    pulses, csel_db = exposure.at(sensor, time_ns)
    return AirgunExposure(
        site=around[0].site,
        time_ns=time_ns,
        pulses=pulses,
        csel_db=csel_db,
        sensor=sensor if pulses else None,
        coverage=round(coverage[sensor], 4),
    )

"""These functions work out one block's results at a site, from its detections and its two neighbours'."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hydrowatch.core.messages.calls import CallBearing, LocalizedCall
from hydrowatch.core.messages.detections import (
    BLOCK,
    CLEAR_MARGIN_DB,
    AirgunExposure,
    CallCount,
    Detection,
    Detections,
    SensorEffort,
)
from hydrowatch.core.messages.review import Verdict, detection_id
from hydrowatch.core.times import SECOND
from hydrowatch.whales.locator import echoes
from hydrowatch.whales.locator.arrivals import ARRIVAL, MEASURES, Arrivals
from hydrowatch.whales.locator.detectability import BlockCalls
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.fixes import Fix
from hydrowatch.whales.locator.matching import Matcher, max_delay_s
from hydrowatch.whales.locator.site import Site, first_arrival_ns
from hydrowatch.whales.review.imported import searches
from hydrowatch.whales.review.matching import judged
from hydrowatch.whales.review.shares import Trial

_CONTEXT = 40 * SECOND


class BlockResults(NamedTuple):
    calls: list[LocalizedCall]
    """These are the calls that reach their first sensor in the block, as are the bearings."""
    bearings: list[CallBearing]
    exposure: AirgunExposure
    efforts: list[SensorEffort]
    counts: list[tuple[CallCount, BlockCalls | None]]
    trials: list[Trial]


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


def block_results(
    site: Site | None,
    start_ns: int,
    around: list[Detections],
    verdicts: list[Verdict],
    channels: Mapping[str, Sequence[str]],
) -> BlockResults:
    """Without a site, which holds the positions, there are no calls or bearings."""
    around, holding = sorted(around, key=lambda heard: heard.sensor), judged(around, verdicts)
    found = [
        _Heard(
            block.sensor, call, holding.get(detection_id(block.site, block.sensor, call)) if holding else None
        )
        for block in around
        for call in block.calls
    ]
    found.sort(key=lambda one: (one.call.time_ns, one.sensor))
    sensors, table = np.array([one.sensor for one in found], str), np.zeros(len(found), ARRIVAL)
    for name in ("time_ns", *MEASURES):
        table[name] = np.array([getattr(one.call, name) for one in found], table[name].dtype)
    table["low_hz"][unknown_band := table["high_hz"] == 0] = np.nan
    table["high_hz"][unknown_band] = np.nan
    table["row"] = site.layout.rows(sensors, table["time_ns"]) if site else np.unique_inverse(sensors)[1]
    is_echo = echoes.repeating(table)
    exposure = Exposure(
        (heard.sensor, pulse.time_ns, pulse.sel_db) for heard in around for pulse in heard.pulses
    )
    results = BlockResults([], [], _exposure(start_ns, around, exposure), [], [], [])
    if site:
        _locate(site, start_ns, found, table, is_echo, exposure, results)

    own = [heard for heard in around if heard.start_ns == start_ns]
    deployed = [heard for heard in own if not site or site.is_deployed(heard.sensor, start_ns + BLOCK // 2)]
    locating = _locating([heard for heard in deployed if heard.coverage], channels) if site else []
    inside = (start_ns <= table["time_ns"]) & (table["time_ns"] < start_ns + BLOCK)
    for heard in own:
        if heard in deployed:
            calls = [found[at] for at in np.flatnonzero(inside & ~is_echo & (sensors == heard.sensor))]
            _count(heard, calls, heard.sensor in locating, results)
        else:
            results.efforts.append(
                SensorEffort(site=heard.site, sensor=heard.sensor, time_ns=start_ns, coverage=0.0)
            )
    return results


def _locate(
    site: Site,
    start_ns: int,
    found: list[_Heard],
    table: np.ndarray,
    is_echo: np.ndarray,
    exposure: Exposure,
    results: BlockResults,
) -> None:
    """Add the block's fixes to the results, and mark the echoes that they show in ``is_echo``."""

    def fixes(used: np.ndarray) -> Iterator[tuple[Fix, Arrivals, list[_Heard]]]:
        calls = [found[at].call for at in used]
        arrivals = Arrivals(table[used], [call.clip for call in calls], [call.call_type for call in calls])
        matcher = Matcher(arrivals, site.layout, site.settings, is_echo[used])
        for fix in matcher.fixes():
            if start_ns <= first_arrival_ns(fix, arrivals) < start_ns + BLOCK:
                yield fix, arrivals, [found[at] for at in used[fix.members]]
        is_echo[used] = matcher.is_echo

    margin = _CONTEXT + int(max_delay_s(site.layout, site.settings) * SECOND)
    near = (start_ns - margin <= table["time_ns"]) & (table["time_ns"] < start_ns + BLOCK + margin)
    near &= table["row"] >= 0
    made = list(fixes(np.flatnonzero(near)))
    # A sample of detections meets a fix more often the more sensors it has. The weight makes up for that.
    for fix, arrivals, members in made:
        for one in members:
            time_ns = first_arrival_ns(fix, arrivals)
            results.trials.extend(one.trials("", members[0].call.call_type, time_ns, 1 / len(members)))
    if any(one.is_judged("false") for *_, members in made for one in members):
        made = list(fixes(np.flatnonzero(near & [not one.is_judged("false") for one in found])))
    for fix, arrivals, members in made:
        if fix.direction:
            results.bearings.append(site.bearing(fix, arrivals))
        else:
            results.calls.append(site.call(fix, arrivals, exposure))
            results.calls[-1].confirmed = any(one.is_judged("true") for one in members) or None


def _locating(working: list[Detections], channels: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the sensors that could have had a part in a fix, which takes four times or two bearings."""
    if len(working) >= 4:
        return [heard.sensor for heard in working]
    directional = [
        heard.sensor
        for heard in working
        if any(call.bearing_deg is not None for call in heard.calls)
        or (not heard.calls and len(channels.get(heard.sensor, ())) != 1)
    ]
    return directional if len(directional) >= 2 else []


def _count(heard: Detections, calls: list[_Heard], locating: bool, results: BlockResults) -> None:
    """Add a sensor's effort, and its counts of each type, to the results. ``calls`` holds no echoes."""

    def margins(some: list[_Heard]) -> list[float]:
        return [one.call.margin_db or 0.0 for one in some if not one.is_judged("false")]

    results.efforts.append(
        SensorEffort(
            site=heard.site,
            sensor=heard.sensor,
            time_ns=heard.start_ns,
            coverage=heard.coverage,
            noise_level_db=heard.noise_level_db,
            locating=locating,
            calls=len(margins(calls)),
            clear_calls=sum(margin >= CLEAR_MARGIN_DB for margin in margins(calls)),
        )
    )
    searched = searches(heard)

    def counted_as(call: Detection) -> str:
        return call.call_type if call.call_type in searched else ""

    for name, search in searched.items():
        own, noise_db = [one for one in calls if counted_as(one.call) == name], search.noise_level_db
        count = CallCount(
            site=heard.site,
            sensor=heard.sensor,
            call_type=name,
            time_ns=heard.start_ns,
            channel=heard.channel,
            coverage=search.coverage,
            noise_level_db=noise_db,
            calls=len(own),
            echoes=sum(counted_as(call) == name for call in heard.calls) - len(own),
            confirmed=sum(one.is_judged("true") for one in own),
            rejected=sum(one.is_judged("false") for one in own),
        )
        results.counts.append(
            (count, None if noise_db is None else BlockCalls.of(noise_db, search.coverage, margins(own)))
        )
        results.trials.extend(t for one in own for t in one.trials(heard.sensor, name, one.call.time_ns, 1.0))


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

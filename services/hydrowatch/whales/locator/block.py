"""These functions work out one block's results at a site, from its detections and its two neighbours'."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hydrowatch.core.messages.calls import CallBearing, LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, AirgunExposure, Detection, Detections, SensorEffort
from hydrowatch.core.times import SECOND
from hydrowatch.whales.locator import echoes
from hydrowatch.whales.locator.arrivals import ARRIVAL, MEASURES, Arrivals
from hydrowatch.whales.locator.detectability import BlockCalls
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.matching import Matcher, max_delay_s
from hydrowatch.whales.locator.site import Site, first_arrival_ns

_CONTEXT = 40 * SECOND


class BlockResults(NamedTuple):
    calls: list[LocalizedCall]
    """These are the calls that reach their first sensor in the block, as are the bearings."""
    bearings: list[CallBearing]
    exposure: AirgunExposure
    efforts: list[tuple[SensorEffort, BlockCalls | None]]


def block_results(
    site: Site | None, start_ns: int, around: list[Detections], channels: Mapping[str, Sequence[str]]
) -> BlockResults:
    """Without a site, which holds the positions, there are no calls or bearings."""
    around = sorted(around, key=lambda heard: heard.sensor)
    own = [heard for heard in around if heard.start_ns == start_ns]
    found = [(heard.sensor, call) for heard in around for call in heard.calls]
    found.sort(key=lambda pair: (pair[1].time_ns, pair[0]))
    sensors, table = np.array([sensor for sensor, _ in found], str), np.zeros(len(found), ARRIVAL)
    for name in ("time_ns", *MEASURES):
        table[name] = np.array([getattr(call, name) for _, call in found], table[name].dtype)
    table["row"] = site.layout.rows(sensors, table["time_ns"]) if site else np.unique_inverse(sensors)[1]
    is_echo = echoes.repeating(table)
    exposure = Exposure(
        (heard.sensor, pulse.time_ns, pulse.sel_db) for heard in around for pulse in heard.pulses
    )
    inside = (start_ns <= table["time_ns"]) & (table["time_ns"] < start_ns + BLOCK)

    calls, bearings = [], []
    if site:
        margin = _CONTEXT + int(max_delay_s(site.layout, site.settings) * SECOND)
        near = (start_ns - margin <= table["time_ns"]) & (table["time_ns"] < start_ns + BLOCK + margin)
        used = np.flatnonzero(near & (table["row"] >= 0))
        heard_calls = [found[at][1] for at in used]
        arrivals = Arrivals(table[used], [c.clip for c in heard_calls], [c.call_type for c in heard_calls])
        matcher = Matcher(arrivals, site.layout, site.settings, is_echo[used])
        for fix in matcher.fixes():
            if start_ns <= first_arrival_ns(fix, arrivals) < start_ns + BLOCK:
                if fix.direction:
                    bearings.append(site.bearing(fix, arrivals))
                else:
                    calls.append(site.call(fix, arrivals, exposure))
        is_echo[used] = matcher.is_echo

    deployed = [heard for heard in own if not site or site.is_deployed(heard.sensor, start_ns + BLOCK // 2)]
    locating = _locating([heard for heard in deployed if heard.coverage], channels) if site else []
    efforts = [
        _effort(
            heard,
            [found[at][1] for at in np.flatnonzero(inside & ~is_echo & (sensors == heard.sensor))],
            heard.sensor in locating,
        )
        if heard in deployed
        else (SensorEffort(site=heard.site, sensor=heard.sensor, time_ns=start_ns, coverage=0.0), None)
        for heard in own
    ]
    return BlockResults(
        sorted(calls, key=lambda call: (call.time_ns, call.id)),
        sorted(bearings, key=lambda call: (call.time_ns, call.id)),
        _exposure(start_ns, around, exposure),
        efforts,
    )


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


def _effort(
    heard: Detections, calls: list[Detection], locating: bool
) -> tuple[SensorEffort, BlockCalls | None]:
    margins = [call.margin_db or 0.0 for call in calls]
    part = (
        None if heard.noise_level_db is None else BlockCalls.of(heard.noise_level_db, heard.coverage, margins)
    )
    effort = SensorEffort(
        site=heard.site,
        sensor=heard.sensor,
        time_ns=heard.start_ns,
        coverage=heard.coverage,
        noise_level_db=heard.noise_level_db,
        locating=locating,
        calls=len(calls),
        clear_calls=len(part.margins) if part else 0,
    )
    return effort, part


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

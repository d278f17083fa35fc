"""Measuring many minutes of records at once, block by block."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec import structs

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.core.times import MINUTE
from hydrowatch.noise.levels import timeline
from hydrowatch.noise.levels.estimator import PASSBAND
from hydrowatch.noise.levels.intake import take_in
from hydrowatch.noise.levels.minutes import Integers, blocks, keep_best, measure, nominal_rate
from hydrowatch.waveform import records
from hydrowatch.waveform.records import DAMAGED, Records
from hydrowatch.waveform.segments import by_rate, stitch


class MeasuredPacket(Packet, kw_only=True):
    """With the results of the minutes that it holds whole and faultless. It never leaves the process."""

    minutes: dict[int, MinuteLevels]


class Measured(NamedTuple):
    minutes: dict[int, MinuteLevels]
    damaged: Records
    problem: str | None
    """Why the last uncalibrated minute among them is so."""


def measure_records(
    channel: str, data: bytes, table: Records, minutes_ns: Integers, context: Context
) -> Measured:
    minutes: dict[int, MinuteLevels] = {}
    damaged, problem = [], None
    for rows in by_rate(table) if len(minutes_ns) else []:
        rate_hz = nominal_rate(float(rows["rate_hz"][0]))
        firsts, stops, _ = timeline.locate(rows, minutes_ns)
        for block in blocks((stops > firsts).nonzero()[0], rate_hz):
            inside, block_ns = rows[firsts[block[0]] : stops[block[-1]]], minutes_ns[block]
            series, hit = stitch(data, inside), None
            if (lost := inside["flags"] & DAMAGED > 0).any():
                damaged.append(inside[lost])
                hit = np.isin(block_ns, timeline.minutes_touched(damaged[-1]))
            found, cause = measure(
                channel, series, rate_hz, block_ns, context.responses, context.settings.levels, hit
            )
            keep_best(minutes, found)
            problem = cause or problem
    return Measured(minutes, np.unique(np.concatenate(damaged)) if damaged else table[:0], problem)


def fast_enough(table: Records, settings: LevelsSettings) -> Records:
    """The rows whose sample rate admits some band."""
    return records.where(table, table["rate_hz"] >= _slowest_hz(settings))


@cache
def _slowest_hz(settings: LevelsSettings) -> float:
    return min(high_hz for _, high_hz in settings.edges().values()) / PASSBAND


def measure_ahead(packets: list[Packet], context: Context, now_ns: int) -> list[Packet]:
    """The stateless bulk of the work on one channel's packets, for a runner with threads to spare."""
    *others, last = packets
    if not context.responses.is_hydrophone(last.channel):
        return packets
    data, table, _, _ = take_in(last.channel, packets, now_ns)
    minutes = measure_faultless(last.channel, data, fast_enough(table, context.settings.levels), context)
    return [*others, MeasuredPacket(**structs.asdict(last), minutes=minutes)]


def measure_faultless(channel: str, data: bytes, table: Records, context: Context) -> dict[int, MinuteLevels]:
    """The minutes that these records give whole and without fault: no other record can improve them."""
    minutes_ns = np.array(timeline.minutes_touched(table), np.int64)
    found = measure_records(channel, data, table, minutes_ns[timeline.locate(table, minutes_ns)[2]], context)
    return {time_ns: minute for time_ns, minute in found.minutes.items() if minute.flags in ("", "timing")}


def beside(table: Records, minutes_ns: Iterable[int]) -> Records:
    """The rows that reach into any other minute."""
    done = np.fromiter(minutes_ns, np.int64) // MINUTE
    first, last = table["start_ns"] // MINUTE, table["end_ns"] // MINUTE
    return records.where(table, ~(np.isin(first, done) & np.isin(last, done)) | (last - first > 1))

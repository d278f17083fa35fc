"""Measuring many minutes of records at once, block by block, on as many threads as the runner lends."""

from typing import NamedTuple

import numpy as np

from hydrowatch.levels import timeline
from hydrowatch.levels.minutes import Integers, blocks, keep_best, measure, nominal_rate
from hydrowatch.messages.levels import MinuteLevels
from hydrowatch.service import Context
from hydrowatch.waveform.records import DAMAGED, Records
from hydrowatch.waveform.segments import by_rate, stitch


class Measured(NamedTuple):
    minutes: dict[int, MinuteLevels]
    damaged: Records
    problem: str | None
    """Why the last uncalibrated minute among them is so."""


def measure_records(
    channel: str, data: bytes, table: Records, minutes_ns: Integers, context: Context
) -> Measured:
    minutes: dict[int, MinuteLevels] = {}
    responses, damaged, problem = context.responses, [], None

    def work(job: tuple[Records, float, Integers]) -> tuple[Records, list[MinuteLevels], str | None]:
        rows, rate_hz, block_ns = job
        series = stitch(data, rows)
        lost = rows[rows["flags"] & DAMAGED > 0]
        hit = np.isin(block_ns, timeline.minutes_touched(lost)) if len(lost) else None
        return lost, *measure(channel, series, rate_hz, block_ns, responses, context.settings.levels, hit)

    jobs = []
    for rows in by_rate(table) if len(minutes_ns) else []:
        rate_hz = nominal_rate(float(rows["rate_hz"][0]))
        firsts, stops, _ = timeline.locate(rows, minutes_ns)
        for block in blocks((stops > firsts).nonzero()[0], rate_hz):
            jobs.append((rows[firsts[block[0]] : stops[block[-1]]], rate_hz, minutes_ns[block]))
    for lost, found, cause in (context.map if len(jobs) > 1 else map)(work, jobs):
        keep_best(minutes, found)
        damaged += [lost] * bool(len(lost))
        problem = cause or problem
    return Measured(minutes, np.unique(np.concatenate(damaged)) if damaged else table[:0], problem)

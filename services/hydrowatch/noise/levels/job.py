"""The pure job: from a stretch of one channel to its finished minutes.

It keeps no state, and its arguments and result can be pickled, so it runs in any thread or process.
"""

from collections.abc import Sequence

import numpy as np

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.messages.stretches import MeasuredStretch
from hydrowatch.core.times import MINUTE
from hydrowatch.noise.levels.minutes import bands_left_out, measure_records, slowest_rate_hz
from hydrowatch.waveform import copies, records, timeline
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.vetting import vet


def measure_stretch(
    channel: str,
    packets: Sequence[Packet],
    responses: Responses,
    settings: LevelsSettings,
    now_ns: int,
    headers: records.Records | None = None,
) -> MeasuredStretch:
    """Finish the minutes that these packets give whole, calibrated and in one copy, and leave the rest."""
    data, table, letters, rejects = vet(channel, packets, now_ns, headers)
    stretch = MeasuredStretch(
        channel=channel,
        records=len(table),
        rejects=rejects,
        letters=letters,
        replayed=all(packet.replayed for packet in packets),
    )
    if not len(table):
        stretch.skipped = not responses.is_hydrophone(channel)
        return stretch
    stretch.runs, stretch.rate_hz = copies.find_runs(table), float(table["rate_hz"][-1])
    if not responses.is_hydrophone(channel):
        stretch.skipped = True
        return stretch
    last_ns = int(table["start_ns"][-1])
    stretch.bands_left_out = bands_left_out(channel, stretch.rate_hz, last_ns, responses, settings)
    table = records.where(table, table["rate_hz"] >= slowest_rate_hz(settings))
    stretch.skipped = not len(table)

    touched = timeline.minutes_touched(table)
    minutes_ns = np.array(touched, np.int64)
    complete_ns = minutes_ns[timeline.locate(table, minutes_ns)[2]]
    (minutes, problems), _ = measure_records(channel, data, table, complete_ns, responses, settings)
    finished = {
        time_ns: minute
        for time_ns, minute in minutes.items()
        if minute.whole and time_ns not in problems and minute.result.flags in ("", "timing", "clipped")
    }
    stretch.minutes = list(finished.values())
    stretch.unfinished_ns = [time_ns for time_ns in touched if time_ns not in finished]
    if finished:
        wanted = np.array(stretch.unfinished_ns, np.int64) // MINUTE
        first, last = table["start_ns"] // MINUTE, table["end_ns"] // MINUTE
        table = records.where(table, wanted.searchsorted(last, "right") > wanted.searchsorted(first))
    stretch.leftover, stretch.leftover_began_ns = records.gather(data, table), copies.beginnings(table)
    return stretch

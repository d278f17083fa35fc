"""``hydrowatch.band_levels``: the service's levels, for ObsPy objects."""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.names import band_name, channel_name
from hydrowatch.core.times import MINUTE, SECOND, iso
from hydrowatch.noise.levels.intake import is_stray
from hydrowatch.noise.levels.minutes import blocks, keep_best, layout, measure, nominal_rate
from hydrowatch.noise.levels.timeline import minutes_touched
from hydrowatch.tables.levels import FIELDS, levels_frame
from hydrowatch.waveform.encodings import DECODED
from hydrowatch.waveform.records import RECORD, with_samples
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import by_rate, join


def band_levels(
    stream: Any,
    inventory: Any,
    bands: Iterable[str | tuple[float, float]] | None = None,
    *,
    unusable: bool = False,
) -> pd.DataFrame:
    """Calibrated 1-minute band levels of the hydrophones in an ObsPy stream or trace.

    Traces may overlap, repeat or be masked; other instruments are passed over. ``bands`` are written
    as ``"10-40"``. ``unusable`` also returns the minutes that stay out of percentiles. A hydrophone
    without a usable response gives a warning that names the cause, or ``InputError`` if that leaves
    no level at all.
    """
    settings = LevelsSettings() if bands is None else LevelsSettings(bands=tuple(map(_band, bands)))
    is_path = isinstance(inventory, str | Path)
    responses = Responses.read([inventory], settings) if is_path else Responses([inventory], settings)
    channels = defaultdict(list)
    for trace in [stream] if hasattr(stream, "stats") else stream:
        if responses.is_hydrophone(channel := channel_name(trace.id)):
            if any("remove_" in step or "simulate" in step for step in trace.stats.get("processing", [])):
                raise InputError(f"{channel}: its response has been removed already; give the raw counts")
            channels[channel].append(trace)
    minutes: list[MinuteLevels] = []
    problems: dict[str, None] = {}
    for channel, traces in sorted(channels.items()):
        best: dict[int, MinuteLevels] = {}
        for found, problem in _measure(channel, traces, responses, settings):
            keep_best(best, found)
            problems |= {f"{channel}: {problem}": None} if problem else {}
        minutes += [best[time_ns] for time_ns in sorted(best)]
    if problems and not any(minute.levels for minute in minutes):
        raise InputError("; ".join(problems))
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return levels_frame(
        [attrgetter(*FIELDS)(minute) for minute in minutes if unusable or minute.quality in USABLE]
    )


def _band(band: str | tuple[float, float]) -> str:
    return band if isinstance(band, str) else band_name(*band)


def _measure(
    channel: str, traces: list[Any], responses: Responses, settings: LevelsSettings
) -> Iterator[tuple[list[MinuteLevels], str | None]]:
    """Traces take the place of records, so that they are joined by the same rules."""
    traces = [
        part for trace in traces for part in (trace.split() if np.ma.isMaskedArray(trace.data) else [trace])
    ]
    table = np.zeros(len(traces), RECORD)
    table["offset"], table["encoding"] = np.arange(len(traces)), DECODED
    table["start_ns"] = [trace.stats.starttime.ns for trace in traces]
    table["count"] = [len(trace) for trace in traces]
    table["rate_hz"] = [trace.stats.sampling_rate for trace in traces]
    table = table[table["rate_hz"] > 0]
    table["end_ns"] = table["start_ns"] + np.rint(table["count"] * (SECOND / table["rate_hz"])).astype(
        np.int64
    )
    if (stray := is_stray(table, time.time_ns())).any():
        yield [], f"a trace dated {iso(table['start_ns'][stray][0])} is out of range, and set aside"
    for rows in by_rate(with_samples(table[~stray])):
        rate_hz = nominal_rate(float(rows["rate_hz"][0]))
        if not layout(settings, rate_hz).bands:
            yield [], f"no band fits below the anti-alias filter at {rate_hz:g} samples a second"
            continue
        for block_ns in blocks(np.array(minutes_touched(rows)), rate_hz):
            start_ns, end_ns = block_ns[0] - SECOND, block_ns[-1] + MINUTE + SECOND
            parts = rows[(rows["start_ns"] < end_ns) & (rows["end_ns"] > start_ns)]
            period_ns = SECOND / parts["rate_hz"]
            skip = np.maximum((start_ns - parts["start_ns"]) // period_ns, 0).astype(np.int64)
            stop = np.minimum((end_ns - parts["start_ns"]) // period_ns + 1, parts["count"]).astype(np.int64)
            parts["end_ns"] = parts["start_ns"] + np.rint(stop * period_ns).astype(np.int64)
            parts["start_ns"] += np.rint(skip * period_ns).astype(np.int64)
            parts["count"] = parts["length"] = stop - skip
            samples = [traces[i].data[a:b] for i, a, b in zip(parts["offset"], skip, stop, strict=True)]
            series = join(b"", parts, np.concatenate(samples, dtype=np.float64))
            yield measure(channel, series, rate_hz, block_ns, responses, settings)

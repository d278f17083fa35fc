"""``hydrowatch.band_levels``: the service's levels, for ObsPy objects."""

import math
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from numbers import Real
from operator import attrgetter
from os import PathLike
from typing import Any

import numpy as np
import obspy
import pandas as pd

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.names import band_name, channel_name
from hydrowatch.core.times import LATEST, iso
from hydrowatch.noise.levels.minutes import bands_left_out, measure, screen_segments, slowest_rate_hz
from hydrowatch.tables.levels import FIELDS, levels_frame
from hydrowatch.waveform import copies
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.records import QUALITY_CODES
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Segment, describe
from hydrowatch.waveform.vetting import is_stray


def band_levels(
    stream: Any,
    inventory: Any = None,
    bands: Iterable[str | tuple[float, float]] | None = None,
    *,
    sensitivity: float | None = None,
    full_scale: float = 1.0,
    unusable: bool = False,
) -> pd.DataFrame:
    """Return the calibrated 1-minute band levels of the hydrophones in an ObsPy stream or trace.

    Give an ``inventory`` (ObsPy's, or a path), or else a flat ``sensitivity`` in dB re 1 V/µPa, with
    ``full_scale`` the volts that a sample of 1 stands for. Traces may overlap, repeat or be masked.
    ``bands`` are written as ``"10-40"``. ``unusable`` also returns the minutes that stay out of percentiles.

    A warning names each trace and band that is left out, with the cause. If that leaves no level at all,
    the causes are raised as ``InputError``.
    """
    settings, channels = _settings(bands), defaultdict(list)
    for trace in _traces(stream):
        channels[channel_name(trace.id)].append(trace)
    if isinstance(inventory, Real) and sensitivity is None:
        inventory, sensitivity = None, float(inventory)
    responses = _responses(inventory, sensitivity, full_scale, channels, settings)
    minutes: list[MinuteLevels] = []
    notes: dict[str, None] = {}
    if others := sorted(channel for channel in channels if not responses.is_hydrophone(channel)):
        notes[f"left out, as neither its code nor its response is a hydrophone's: {', '.join(others)}"] = None
    for channel in sorted(channels.keys() - others):
        found, causes = _measure(channel, channels[channel], responses, settings)
        minutes += found
        notes |= {f"{channel}: {cause}": None for cause in causes}
    kept = [minute for minute in minutes if unusable or minute.quality in USABLE]
    if notes and not any(
        minute.levels and (unusable or minute.quality != "impossible") for minute in minutes
    ):
        raise InputError("; ".join(notes))
    if minutes and not kept:
        counts = ", ".join(f"{n} {quality}" for quality, n in Counter(m.quality for m in minutes).items())
        notes[f"no minute is usable ({counts}): unusable=True returns them"] = None
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return levels_frame([attrgetter(*FIELDS)(minute) for minute in kept])


def _settings(bands: Any) -> LevelsSettings:
    if bands is None:
        return LevelsSettings()
    try:
        listed = [bands] if isinstance(bands, str) else list(bands)
        if isinstance(bands, tuple) and len(bands) == 2 and all(isinstance(edge, Real) for edge in bands):
            listed = [bands]
        return LevelsSettings(
            bands=tuple(str(b) if isinstance(b, str | Real) else band_name(*b) for b in listed)
        )
    except TypeError:
        raise InputError(f'bands must be a list such as ["10-40", (40, 70)], and not {bands!r}') from None
    except ValueError as error:
        raise InputError(f"bands: {error}") from None


def _traces(stream: Any) -> list[Any]:
    listed = isinstance(stream, Iterable) and not isinstance(stream, obspy.Trace | str | np.ndarray)
    traces = list(stream) if listed else [stream]
    if not all(isinstance(trace, obspy.Trace) for trace in traces):
        raise InputError(
            f"give an ObsPy Stream or Trace, as obspy.read returns, and not {type(stream).__name__}"
        )
    return traces


def _responses(
    inventory: Any, sensitivity: Any, full_scale: Any, channels: Iterable[str], settings: LevelsSettings
) -> Responses:
    if (inventory is None) == (sensitivity is None):
        raise InputError("give either an inventory or a sensitivity in dB re 1 V/µPa")
    if isinstance(inventory, str | PathLike):
        return Responses.read([str(inventory)], settings)
    if isinstance(inventory, obspy.Inventory):
        return Responses([inventory], settings)
    if inventory is not None:
        raise InputError(
            f"the inventory must be an ObsPy Inventory or a path, and not {type(inventory).__name__}"
        )
    if not (isinstance(sensitivity, Real) and -300 < float(sensitivity) < 0):
        raise InputError(f"the sensitivity must be in dB re 1 V/µPa, such as -168.8, and not {sensitivity!r}")
    if not (isinstance(full_scale, Real) and 0 < float(full_scale) < math.inf):
        raise InputError(f"full_scale must be a positive number of volts, and not {full_scale!r}")
    flat = Epoch(0, LATEST, quantity="pressure", scale=10 ** (float(sensitivity) / 20) / float(full_scale))
    return Responses([], settings, {channel: [flat] for channel in channels})


def _measure(
    channel: str, traces: list[Any], responses: Responses, settings: LevelsSettings
) -> tuple[list[MinuteLevels], list[str]]:
    """Return a channel's minutes, and a sentence for whatever is left out."""
    segments = sorted(_segments(channel, traces), key=attrgetter("start_ns"))
    pieces, usable, notes = describe(segments), [], []
    copies.find_runs(pieces)
    for segment, stray, began_ns in zip(
        segments, is_stray(pieces, time.time_ns()), pieces["began_ns"].tolist(), strict=True
    ):
        if stray:
            notes.append(f"a trace dated {iso(segment.start_ns)} is out of range, and set aside")
        elif segment.rate_hz < slowest_rate_hz(settings):
            notes.append(f"no band fits below the anti-alias filter at {segment.rate_hz:g} samples a second")
        else:
            usable.append(segment._replace(began_ns=began_ns))
            left_out = bands_left_out(channel, segment.rate_hz, segment.start_ns, responses, settings)
            notes += [f"band {band} is left out: {reason}" for band, reason in left_out.items()]
    minutes, problems = measure(channel, screen_segments(channel, usable, responses, settings), settings)
    notes += problems.values() if segments else ["its traces are empty"]
    return [minutes[time_ns].result for time_ns in sorted(minutes)], notes


def _segments(channel: str, traces: list[Any]) -> Iterator[Segment]:
    for trace in traces:
        if any("remove_" in step or "simulate" in step for step in trace.stats.get("processing", [])):
            raise InputError(f"{channel}: its response has been removed already; give the raw counts")
        rank = QUALITY_CODES.find(trace.stats.get("mseed", {}).get("dataquality", "D").encode()) + 1
        for part in trace.copy().split() if np.ma.isMaskedArray(trace.data) else [trace]:
            if len(part) and part.stats.sampling_rate > 0:
                yield Segment(part.stats.starttime.ns, part.stats.sampling_rate, part.data, rank)

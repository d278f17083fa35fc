"""From one sensor's recordings to its calls and airgun pulses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hydrowatch.core.config.detector import CallType
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import Clip, Detection, Pulse
from hydrowatch.whales.detector.airguns import find_trains
from hydrowatch.whales.detector.bearings import Bearing, bearing
from hydrowatch.whales.detector.events import Event, find_events
from hydrowatch.whales.detector.levels import (
    NOISE_LEAD_S,
    MeasuredCall,
    decibels,
    measure,
    measure_pulses,
    noise_before,
)
from hydrowatch.whales.detector.recording import USABLE_BAND, Recording, overlapping
from hydrowatch.whales.detector.spectrogram import Spectrogram

_FLANK_ALLOWANCE = 10**-0.2
_MEDIAN_OF_NOISE = 0.693
_HARMONICS = np.array([2, 3, 4, 5, 3 / 2, 4 / 3, 5 / 3, 5 / 4])


class Findings(NamedTuple):
    calls: list[Detection]
    pulses: list[Pulse]
    coverage: float


def analyse(
    pressure: Recording,
    kind: CallType,
    start_ns: int,
    end_ns: int,
    velocity: Callable[[], Sequence[Recording]] = list,
) -> Findings:
    """Find what begins between the two times. The rest of the recording gives it context.

    ``velocity`` is asked for the two horizontal channels only if there is a call.
    """
    top_hz = min(max(1.3 * kind.high_hz, 100), USABLE_BAND * pressure.rate_hz)
    if top_hz < kind.low_hz + 6 / kind.frame_s:
        raise InputError(f"at {pressure.rate_hz:g} samples a second it has no band above {kind.low_hz:g} Hz")
    within = (start_ns - pressure.start_ns) / 1e9, (end_ns - pressure.start_ns) / 1e9
    spectrogram = Spectrogram(pressure, kind.frame_s, min(10, kind.low_hz / 2), top_hz)
    frames = slice(*np.searchsorted(spectrogram.times, within))
    searched = spectrogram.usable[frames] & np.isfinite(spectrogram.background[spectrogram.tiles[frames], 0])

    trains = find_trains(spectrogram)
    pulses = [
        pulse for train in trains for pulse in measure_pulses(pressure, train, spectrogram.gaps, within)
    ]
    shots = [
        (start, start + train.duration_s)
        for train in trains
        for start in (*train.starts.tolist(), *train.beyond.tolist())
    ]
    if shots:
        spectrogram.leave_out(shots)
    hidden = spectrogram.gaps + shots

    reach = kind.max_duration_s + 2 * kind.frame_s
    context = 2 * reach + NOISE_LEAD_S
    events = find_events(
        spectrogram, kind.smoothing, kind.threshold_db, (within[0] - context, within[1] + context)
    )
    measured = [
        measure(pressure, spectrogram, event, hidden)
        for event in events
        if within[0] - reach < event.end and event.start < within[1] + reach and _plausible(event, kind)
    ]
    calls = [call for call in measured if call and _is_call(call, kind, spectrogram)]
    own = [call for call in calls if within[0] <= call.start < within[1] and not _is_harmonic(call, calls)]
    channels = velocity() if own else []
    detections = []
    for call in own:
        others = [
            (e.start, e.end)
            for e in events
            if e.start < call.start < e.end + 2 * reach
            and e.low_hz < call.high_hz
            and e.high_hz > call.low_hz
        ]
        noise = noise_before(pressure, call, hidden + others)
        direction = bearing(call, pressure, channels, kind.frame_s, hidden) if channels else None
        detections.append(_detection(pressure, call, noise, direction))
    return Findings(
        sorted(detections, key=lambda call: (call.time_ns, call.low_hz)),
        sorted(pulses, key=lambda pulse: pulse.time_ns),
        round(float(searched.mean()), 4),
    )


def _plausible(event: Event, kind: CallType) -> bool:
    """Apply a loose test to the box, which spares most events their measurement."""
    duration = event.end - event.start
    return (
        kind.min_duration_s - kind.frame_s <= duration <= 1.5 * kind.max_duration_s + kind.frame_s
        and event.low_hz < kind.high_hz
        and event.high_hz > kind.low_hz
    )


def _is_call(call: MeasuredCall, kind: CallType, spectrogram: Spectrogram) -> bool:
    threshold, slack_hz = 10 ** (kind.threshold_db / 10), spectrogram.bin_hz / 2
    return (
        call.snr >= threshold
        and kind.min_duration_s <= call.end - call.start <= kind.max_duration_s
        and kind.low_hz - slack_hz <= call.low_hz
        and call.high_hz <= min(kind.high_hz + slack_hz, spectrogram.frequencies[-1] - slack_hz)
        and call.high_hz - call.low_hz <= kind.max_bandwidth_hz
        and call.snr >= threshold * _FLANK_ALLOWANCE * _flanks(call, spectrogram)
        and not overlapping(spectrogram.gaps, call.start, call.end)
    )


def _flanks(call: MeasuredCall, spectrogram: Spectrogram) -> float:
    """Return how far the bands on either side rose with a call, as they do in an earthquake."""
    near_hz = 2 * spectrogram.bin_hz + 0.1 * (call.high_hz - call.low_hz)
    far_hz = near_hz + max(6 * spectrogram.bin_hz, (call.high_hz - call.low_hz) / 2)
    bands = (call.low_hz - far_hz, call.low_hz - near_hz), (call.high_hz + near_hz, call.high_hz + far_hz)
    sides = [spectrogram.ratio(*spectrogram.box(call.start, call.end, *band)) for band in bands]
    rises = [
        float(np.sort(side, axis=None)[side.size // 2]) / _MEDIAN_OF_NOISE for side in sides if side.size
    ]
    return sum(rises) / len(rises) if rises else 1.0


def _is_harmonic(call: MeasuredCall, calls: Sequence[MeasuredCall]) -> bool:
    """Of the parts of one sound that run together at whole-number ratios, only the strongest counts."""
    for other in calls:
        shared = min(call.end, other.end) - max(call.start, other.start)
        if other.signal > call.signal and shared >= 0.6 * max(call.end - call.start, other.end - other.start):
            low, high = sorted((call.low_hz + call.high_hz, other.low_hz + other.high_hz))
            if np.abs(high / low / _HARMONICS - 1).min() < 0.04:
                return True
    return False


def _detection(
    pressure: Recording, call: MeasuredCall, noise: float | None, direction: Bearing | None
) -> Detection:
    duration = call.end - call.start
    return Detection(
        time_ns=pressure.time_ns(round(call.start, 3)),
        duration_s=round(duration, 3),
        low_hz=round(call.low_hz, 2),
        high_hz=round(call.high_hz, 2),
        rms_db=decibels(call.signal),
        sel_db=decibels(call.signal * duration / 0.9),
        psd_db=decibels(call.peak_density),
        snr_db=decibels(call.snr),
        background_db=decibels(call.background),
        noise_db=None if noise is None else decibels(noise),
        bearing_deg=round(direction.degrees, 2) if direction else None,
        bearing_error_deg=round(direction.error_deg, 2) if direction else None,
        partial=call.partial or bool(direction and direction.mixed),
        clip=None if direction else _clip(pressure, call),
    )


def _clip(pressure: Recording, call: MeasuredCall) -> Clip:
    cut = call.excerpt
    pairs = cut.spectrum.view(np.float64)
    return Clip(
        start_ns=pressure.time_ns(cut.start),
        length_s=cut.length_s,
        first_bin=round(cut.frequencies[0] * cut.length_s),
        spectrum=np.rint(pairs * (127 / np.abs(pairs).max())).astype(np.int8).tobytes(),
    )

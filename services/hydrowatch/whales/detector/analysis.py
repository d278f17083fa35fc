"""From one sensor's recordings to its calls and airgun pulses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hydrowatch.core.config.presets import CallType, Preset
from hydrowatch.core.messages.detections import CLEAR_MARGIN_DB, Detection, Pulse, Snippet
from hydrowatch.whales.detector import contours, splitting
from hydrowatch.whales.detector.airguns import find_trains
from hydrowatch.whales.detector.bearings import bearing
from hydrowatch.whales.detector.events import Candidate, find_events
from hydrowatch.whales.detector.levels import (
    NOISE_LEAD_S,
    PAD_HOPS,
    MeasuredCall,
    decibels,
    measure,
    measure_pulses,
    noise_before,
)
from hydrowatch.whales.detector.recording import USABLE_BAND, Interval, Recording, overlapping
from hydrowatch.whales.detector.spectrogram import Sonogram

_FLANK_ALLOWANCE = 10**-0.2
_PULSE_BLUR_DB = 0.6
"""Noise makes a short pulse seem longer and wider, so it is lost this much sooner than its level suggests.

Adding noise gave about 0.9 dB for simulated fin whale pulses, and 0.2 dB for real ones.
"""
_HARMONICS = np.array([2, 3, 4, 5, 3 / 2, 4 / 3, 5 / 3, 5 / 4])


class Findings(NamedTuple):
    calls: list[Detection]
    pulses: list[Pulse]
    coverage: float
    noise_levels_db: dict[str, float | None]
    """The noise that a typical call of each type met."""


class _Call(NamedTuple):
    sound: MeasuredCall
    kind: CallType
    score: float
    event: Candidate
    neighbours: list[Candidate]
    """These are all the events of the search that found it."""


def searchable(preset: Preset, rate_hz: float) -> tuple[Preset, str | None]:
    """Return the call types that a channel of this sample rate can show, and a sentence on the others."""
    kept = tuple(kind for kind in preset if kind.needs_hz <= USABLE_BAND * rate_hz)
    lost = {k.name: k.needs_hz for k in preset[::-1] if k.name not in {kind.name for kind in kept}}
    needs = [f"{name} calls need at least {np.ceil(hz / USABLE_BAND):g}" for name, hz in sorted(lost.items())]
    return kept, f"not searched at {rate_hz:.4g} samples a second: {', '.join(needs)}" if lost else None


def analyse(
    pressure: Recording,
    preset: Preset,
    start_ns: int,
    end_ns: int,
    velocity: Callable[[], Sequence[Recording]] = list,
) -> Findings:
    """Find the calls and pulses that begin between the two times. The rest of the recording is context.

    The types must be ``searchable``. ``velocity`` is asked for the horizontal channels if there is a call.
    """
    top_hz = min(max(100, *(1.3 * kind.high_hz for kind in preset)), USABLE_BAND * pressure.rate_hz)
    low_hz = min(kind.low_hz for kind in preset)
    within = (start_ns - pressure.start_ns) / 1e9, (end_ns - pressure.start_ns) / 1e9
    spectrograms = {
        frame_s: Sonogram(pressure, frame_s, min(10, low_hz / 2), top_hz)
        for frame_s in {kind.frame_s for kind in preset}
    }
    main, finest = spectrograms[preset[0].frame_s], spectrograms[min(spectrograms)]
    frames = slice(*np.searchsorted(main.times, within))
    recorded = main.usable[frames].copy()

    trains = find_trains(pressure, finest)
    pulses = [pulse for train in trains for pulse in measure_pulses(pressure, train, finest.gaps, within)]
    shots = [
        (start, start + train.duration_s)
        for train in trains
        for start in (*train.starts.tolist(), *train.beyond.tolist())
    ]
    for spectrogram in spectrograms.values() if shots else ():
        spectrogram.leave_out(shots)
    hidden = finest.gaps + shots
    # Between dense shots too little may be left to learn the background from, and so to find a call in.
    searched = recorded & np.isfinite(main.background[main.tiles[frames], 0])

    calls = _one_per_sound(_search(pressure, preset, spectrograms, within, hidden), preset)
    own = [call for call in calls if within[0] <= call.sound.start < within[1]]
    channels = velocity() if own else []
    firsts = {kind.name: kind for kind in reversed(preset)}
    return Findings(
        sorted(
            (_detection(pressure, call, channels, hidden) for call in own),
            key=lambda call: (call.time_ns, call.low_hz),
        ),
        sorted(pulses, key=lambda pulse: pulse.time_ns),
        round(float(searched.mean()), 4),
        {k.name: _noise_level_db(pressure, spectrograms[k.frame_s], k, within) for k in firsts.values()},
    )


def _search(
    pressure: Recording,
    preset: Preset,
    spectrograms: dict[float, Sonogram],
    within: Interval,
    hidden: list[Interval],
) -> Iterator[_Call]:
    """Yield the sounds that fit a call type. Types with the same spectrogram settings share one search."""
    searches: dict[tuple[float, tuple[int, int]], list[CallType]] = {}
    for kind in preset:
        searches.setdefault((kind.frame_s, kind.smoothing), []).append(kind)
    reach = max(kind.max_duration_s + kind.trail_s + 2 * kind.frame_s for kind in preset)
    context = within[0] - 2 * reach - NOISE_LEAD_S, within[1] + 2 * reach + NOISE_LEAD_S
    for (frame_s, smoothing), kinds in searches.items():
        spectrogram = spectrograms[frame_s]
        threshold_db = min(kind.threshold_db for kind in kinds)
        top_hz = max(max(1.3 * kind.high_hz, kind.high_hz + 15 / frame_s) for kind in kinds)
        events = find_events(spectrogram, smoothing, threshold_db, context, top_hz)
        for event in events:
            near = within[0] - reach < event.end and event.start < within[1] + reach
            if not (near and any(_plausible(event, kind) for kind in kinds)):
                continue
            for sound in _sounds(pressure, spectrogram, event, hidden, kinds[0].pulse):
                for kind in (kind for kind in kinds if _fits_limits(sound, kind, spectrogram)):
                    score = contours.score(sound, kind, pressure, spectrogram, hidden)
                    if score >= kind.min_score:
                        yield _Call(sound, kind, score, event, events)
                        break


def _sounds(
    pressure: Recording, spectrogram: Sonogram, event: Candidate, hidden: list[Interval], pulse: bool
) -> list[MeasuredCall]:
    """Measure an event, or each of its pulses if it is a pulse that runs into echoes or other pulses."""
    whole = measure(pressure, spectrogram, event, hidden)
    if whole is None:
        return []
    parts = (
        splitting.pulses(whole, event, PAD_HOPS * spectrogram.hop_s) if pulse and not whole.partial else []
    )
    sounds = [sound for part in parts if (sound := measure(pressure, spectrogram, part, hidden))]
    # Where two paths cancel at one frequency, a sweep breaks into pieces that each have part of its band.
    width_hz = whole.high_hz - whole.low_hz
    return sounds if any(sound.high_hz - sound.low_hz > 0.7 * width_hz for sound in sounds) else [whole]


def _noise_level_db(
    pressure: Recording, spectrogram: Sonogram, kind: CallType, within: Interval
) -> float | None:
    """Return the mean spectral level of the background in the type's band, over a typical call's width.

    A mean of decibels follows what decides the detection of calls anywhere in the band. A mean of power
    would follow the band's loudest line.
    """
    frames, bins = spectrogram.box(*within, kind.low_hz, kind.high_hz)
    logs = np.log(spectrogram.background[:, bins]).mean(axis=1)[spectrogram.tiles[frames]]
    times, total, count = spectrogram.times[frames], 0.0, 0
    for span, calibration in pressure.calibrations:
        own = logs[slice(*times.searchsorted(span))]
        own = own[own < np.inf] - np.log(spectrogram.squared_gain(calibration)[bins]).mean()
        total, count = total + own.sum(), count + len(own)
    width_hz = min(kind.max_bandwidth_hz, kind.high_hz - kind.low_hz) / 3
    return decibels(np.exp(total / count) * width_hz) if count else None


def _plausible(event: Candidate, kind: CallType) -> bool:
    """Apply a loose test to the box, which spares most events their measurement."""
    duration, longest = event.end - event.start, (3 if kind.pulse else 1.5) * kind.max_duration_s
    return (
        kind.min_duration_s - kind.frame_s <= duration <= longest + kind.frame_s
        and event.low_hz < kind.high_hz
        and event.high_hz > kind.low_hz
    )


def _fits_limits(call: MeasuredCall, kind: CallType, spectrogram: Sonogram) -> bool:
    threshold, slack_hz = 10 ** (kind.threshold_db / 10), spectrogram.bin_hz / 2
    width_hz = call.high_hz - call.low_hz
    return (
        call.snr >= threshold
        and kind.min_duration_s <= call.end - call.start <= kind.max_duration_s
        and kind.low_hz - slack_hz <= call.low_hz
        and call.high_hz <= min(kind.high_hz + slack_hz, spectrogram.frequencies[-1] - slack_hz)
        and width_hz <= kind.max_bandwidth_hz
        and call.snr >= threshold * _FLANK_ALLOWANCE * _flanks(call, spectrogram)
        and not overlapping(spectrogram.gaps, call.start, call.end)
    )


def _flanks(call: MeasuredCall, spectrogram: Sonogram) -> float:
    """Return how far the bands on either side rose with a call, as they do in an earthquake."""
    near_hz = 2 * spectrogram.bin_hz + 0.1 * (call.high_hz - call.low_hz)
    far_hz = near_hz + max(6 * spectrogram.bin_hz, (call.high_hz - call.low_hz) / 2)
    bands = (call.low_hz - far_hz, call.low_hz - near_hz), (call.high_hz + near_hz, call.high_hz + far_hz)
    rises = [rise for band in bands if (rise := spectrogram.rise(call.start, call.end, *band)) >= 0]
    return sum(rises) / len(rises) if rises else 1.0


def _one_per_sound(found: Iterable[_Call], preset: Preset) -> list[_Call]:
    """Leave out harmonics, and sounds that are part of a call of another type."""
    # A type with later units claims them first, whatever its place in the preset.
    calls = sorted(found, key=lambda call: (not call.kind.trail_s, preset.index(call.kind)))
    kept: list[_Call] = []
    starts = np.array([call.sound.start for call in calls])
    ends = np.array([call.sound.end for call in calls])
    for call in calls:
        meeting = (calls[at] for at in np.flatnonzero((starts < call.sound.end) & (ends > call.sound.start)))
        if not any(_is_harmonic(call.sound, other.sound) for other in meeting) and not any(
            other.kind is not call.kind and _is_part(call.sound, other) for other in kept
        ):
            kept.append(call)
    return kept


def _is_part(sound: MeasuredCall, other: _Call) -> bool:
    """A sound is part of a call if it meets it in time and band, is a later unit, or is an overtone."""
    call, kind = other.sound, other.kind
    if sound.end < call.start or sound.start > call.end + kind.trail_s:
        return False
    if kind.trail_s and sound.high_hz <= kind.high_hz and sound.low_hz >= kind.low_hz:
        return True
    overtone = kind.pulse and abs(sound.start + sound.end - call.start - call.end) < 2 * kind.frame_s
    return overtone or (
        sound.start < call.end and sound.low_hz < call.high_hz and sound.high_hz > call.low_hz
    )


def _is_harmonic(call: MeasuredCall, other: MeasuredCall) -> bool:
    """Of the parts of one sound that run together at whole-number ratios, only the strongest counts."""
    shared = min(call.end, other.end) - max(call.start, other.start)
    if other.signal <= call.signal or shared < 0.6 * max(call.end - call.start, other.end - other.start):
        return False
    low, high = sorted((call.low_hz + call.high_hz, other.low_hz + other.high_hz))
    return bool(np.abs(high / low / _HARMONICS - 1).min() < 0.04)


def _detection(
    pressure: Recording, found: _Call, velocity: Sequence[Recording], hidden: list[Interval]
) -> Detection:
    call, kind, score, _, neighbours = found
    duration = call.end - call.start
    before = [
        (e.start, e.end)
        for e in neighbours
        if e.start < call.start < e.end + 2 * kind.max_duration_s + 4 * kind.frame_s
        and e.low_hz < call.high_hz
        and e.high_hz > call.low_hz
    ]
    noise = noise_before(pressure, call, hidden + before)
    direction = bearing(call, pressure, velocity, kind.frame_s, hidden) if velocity else None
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
        call_type=kind.name,
        score=round(score, 3),
        margin_db=_margin_db(found),
        clip=None if direction else _clip(pressure, call),
    )


def _margin_db(found: _Call) -> float:
    """Return how much more noise the call would have been found in."""
    call, kind, _, event, _ = found
    margin = min(event.margin, (call.snr - 1) / (10 ** (kind.threshold_db / 10) - 1))
    well_clear = max(0.0, 1 - 10 ** (CLEAR_MARGIN_DB / 10) / margin)
    return round(decibels(margin) - _PULSE_BLUR_DB * kind.pulse * well_clear, 2)


def _clip(pressure: Recording, call: MeasuredCall) -> Snippet:
    cut = call.excerpt
    pairs = cut.spectrum.view(np.float64)
    return Snippet(
        start_ns=pressure.time_ns(cut.start),
        length_s=cut.length_s,
        first_bin=round(cut.frequencies[0] * cut.length_s),
        spectrum=np.rint(pairs * (127 / np.abs(pairs).max())).astype(np.int8).tobytes(),
    )

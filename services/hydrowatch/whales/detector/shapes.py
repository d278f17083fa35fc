"""These tests of a sound's shape tell whale calls from knocks, bursts of noise and their own echoes."""

from itertools import pairwise

import numpy as np
from scipy import fft

from hydrowatch.whales.detector.events import Event
from hydrowatch.whales.detector.excerpt import squared
from hydrowatch.whales.detector.levels import MeasuredCall

_PER_OCTAVE = 4
_SWEEP_RATES = 2 ** np.arange(-1, 3.01, 1 / _PER_OCTAVE)
"""Sweep rates are tried at these multiples of bandwidth over duration. Echoes make a sweep seem slower."""
_TONE_WIDTH_HZ, _TONE_SHARE = 1.0, 0.45
_PULSE_SMOOTHING_S = 0.25
_VALLEY, _WEAKER = 10**-0.7, 10**-0.2


def fall(sound: MeasuredCall) -> float:
    """Return how many times better the sound fits a falling sweep than the rising sweep of the same rate.

    Undoing a sweep of the right rate turns it into a tone, whose spectrum is sharp. Echoes become tones
    too, so they do no harm. A click or a burst of noise fits both directions alike, and gives about 1.
    """
    waveform = sound.excerpt.envelope()
    seconds = np.linspace(-0.5, 0.5, len(waveform), endpoint=False) * sound.excerpt.length_s
    rates = _SWEEP_RATES * (sound.high_hz - sound.low_hz) / (sound.end - sound.start)
    sweeps = np.empty((len(rates), len(seconds)), complex)
    sweeps[:_PER_OCTAVE] = np.exp(1j * np.pi * rates[:_PER_OCTAVE, None] * seconds**2)
    for i in range(_PER_OCTAVE, len(rates)):  # squaring doubles the rate, far more cheaply than exp
        sweeps[i] = sweeps[i - _PER_OCTAVE] ** 2
    falling, rising = (
        (squared(fft.fft(waveform * undo, 2 * len(waveform))) ** 2).sum(axis=1)
        for undo in (sweeps, sweeps.conj())
    )
    return float((falling / rising).max())


def has_tone(sound: MeasuredCall, band_hz: tuple[float, float]) -> bool:
    """Say whether one hertz within the band holds much of the energy, and does so for several seconds."""
    cut = sound.excerpt
    power = squared(cut.spectrum)
    near = np.abs(cut.frequencies[:, None] - cut.frequencies) <= _TONE_WIDTH_HZ / 2
    centres = (band_hz[0] <= cut.frequencies) & (cut.frequencies <= band_hz[1])
    envelope = squared(cut.envelope())
    sounding_s = envelope.sum() ** 2 / (envelope**2).sum() * cut.length_s / len(envelope)
    return bool((near[centres] @ power).max(initial=0) >= _TONE_SHARE * power.sum() and sounding_s >= 3)


def pulses(sound: MeasuredCall, event: Event, pad_s: float) -> list[Event]:
    """Cut an event at the deep valleys between its pulses, and drop pulses that follow a stronger one.

    The list is empty if the event is a single pulse. ``pad_s`` is what measuring will add at each end.
    """
    cut = sound.excerpt
    waveform = cut.envelope()
    step_s = cut.length_s / len(waveform)
    window = np.hanning(2 * max(1, round(_PULSE_SMOOTHING_S / step_s)) + 1)
    power = np.convolve(squared(waveform), window / window.sum())[len(window) // 2 :][: len(waveform)]
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    peaks: list[int] = []
    for top in tops[power[tops] > max(0.02 * power.max(), 4 * sound.background * step_s)].tolist():
        if not peaks or power[peaks[-1] : top].min() < _VALLEY * min(power[peaks[-1]], power[top]):
            peaks.append(top)
        elif power[top] > power[peaks[-1]]:
            peaks[-1] = top
    valleys = [cut.start + step_s * (a + int(power[a:b].argmin())) for a, b in pairwise(peaks)]
    if not valleys:
        return []
    edges = pairwise([event.start - pad_s, *valleys, event.end + pad_s])
    kept = power[peaks] >= _WEAKER * np.maximum.accumulate(power[peaks])
    return [
        event._replace(start=start + pad_s, end=end - pad_s, centre=(start + end) / 2)
        for (start, end), keep in zip(edges, kept, strict=True)
        if keep
    ]

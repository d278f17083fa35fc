"""The time, band and calibrated levels of a call, of the noise before it, and of airgun pulses."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hydrowatch.core.messages.detections import Pulse
from hydrowatch.whales.detector import kernels
from hydrowatch.whales.detector.airguns import Train
from hydrowatch.whales.detector.events import Candidate
from hydrowatch.whales.detector.excerpt import BandCut, energies, excerpt
from hydrowatch.whales.detector.recording import USABLE_BAND, Interval, Recording, overlapping
from hydrowatch.whales.detector.spectrogram import Sonogram

NOISE_LEAD_S = 3.0
UNSTEADY_DB = 3.0
EXPOSURE_BAND_HZ = 10.0, 450.0
PAD_HOPS = 1.5
"""An event is measured from so many hops before its first frame to as many after its last."""
_LEAST_BINS = 3
"""A call's band is at least as wide as the detector can resolve."""


class MeasuredCall(NamedTuple):
    """Mean squares are in µPa², times in seconds from the start of the recording."""

    start: float
    end: float
    low_hz: float
    high_hz: float
    signal: float
    background: float
    peak_density: float
    partial: bool
    excerpt: BandCut
    request: tuple[Interval, float, float]
    """The span and band of the excerpt, to cut other channels alike."""

    @property
    def snr(self) -> float:
        return 1 + 0.9 * self.signal / self.background


def decibels(power: float) -> float:
    return round(min(max(10 * math.log10(max(power, 1e-30)), -100), 400), 2)


def measure(
    recording: Recording, spectrogram: Sonogram, event: Candidate, hidden: Sequence[Interval]
) -> MeasuredCall | None:
    """Find the interval and band with the middle 90% of an event's energy, once the background is taken
    out. Neither then grows with the signal-to-noise ratio, as a threshold's box does."""
    pad_s, pad_hz = PAD_HOPS * spectrogram.hop_s, 1.5 * spectrogram.bin_hz
    span = event.start - pad_s, event.end + pad_s
    hidden = overlapping(hidden, *span)
    top_hz = min(event.high_hz + pad_hz, USABLE_BAND * recording.rate_hz)
    request = span, max(event.low_hz - pad_hz, spectrogram.bin_hz), top_hz
    cut = excerpt(recording, *request, hidden)
    if cut is None or (calibration := recording.calibration(span[0])) is None:
        return None
    gain = spectrogram.squared_gain(calibration)
    usual = spectrogram.background_at(event.centre) / gain
    noise = np.interp(cut.frequencies, spectrogram.frequencies, usual) / cut.length_s  # power in each bin

    waveform = cut.envelope()
    step_s = cut.length_s / len(waveform)
    weights = cut.weights[np.arange(len(waveform)) * len(cut.weights) // len(waveform)].astype(complex)
    seen_s = weights.real**2 * step_s
    energy, first, last = kernels.middle(waveform, seen_s * noise.sum())
    _, lowest, highest = kernels.middle(cut.spectrum, noise * seen_s.sum())
    visible = kernels.energy_between(weights, first, last) * step_s
    if not (energy > 0 and visible > 0 and highest > lowest):
        return None
    start, end = cut.start + first * step_s, cut.start + last * step_s
    widen = max(0, _LEAST_BINS * spectrogram.bin_hz * cut.length_s - (highest - lowest)) / 2
    lowest, highest = lowest - widen, highest + widen
    low_hz, high_hz = (max(0, float(cut.frequencies[0]) + at / cut.length_s) for at in (lowest, highest))
    inside = noise[max(0, round(lowest)) : round(highest) + 1]

    frames, bins = spectrogram.box(*span, event.low_hz, event.high_hz)
    return MeasuredCall(
        start,
        end,
        low_hz,
        high_hz,
        signal=0.9 * energy / visible,
        background=float(inside.sum()) / len(inside) * cut.length_s * (high_hz - low_hz),
        peak_density=float((spectrogram.power[frames, bins] / gain[bins]).max(initial=0)),
        partial=bool(hidden),
        excerpt=cut,
        request=request,
    )


def noise_before(recording: Recording, call: MeasuredCall, taken: Sequence[Interval]) -> float | None:
    """Return the mean square in the call's band and duration, from at least 3 s before it.

    None if its halves differ by over 3 dB, or if it meets one of the ``taken`` stretches.
    """
    duration = call.end - call.start
    start = call.start - max(NOISE_LEAD_S, 1.2 * duration + 1)
    if start < 0 or overlapping(taken, start, start + duration):
        return None
    pad_s = 1 / (call.high_hz - call.low_hz)
    cut = excerpt(recording, (start - pad_s, start + duration + pad_s), call.low_hz, call.high_hz)
    if cut is None:
        return None
    waveform = cut.envelope()
    edges = [(start + duration * half / 2 - cut.start) * len(waveform) / cut.length_s for half in range(3)]
    weaker, stronger = sorted(kernels.energy_between(waveform, *half) for half in pairwise(edges))
    if not stronger <= weaker * 10 ** (UNSTEADY_DB / 10):
        return None
    whole_bins_hz = len(cut.frequencies) / cut.length_s
    return (weaker + stronger) / duration * (call.high_hz - call.low_hz) / whole_bins_hz


def measure_pulses(
    recording: Recording, train: Train, gaps: Sequence[Interval], within: Interval
) -> list[Pulse]:
    """Return each shot's exposure, less that of the noise between the shots."""
    low_hz, high_hz = EXPOSURE_BAND_HZ[0], min(EXPOSURE_BAND_HZ[1], USABLE_BAND * recording.rate_hz)

    near = train.starts[(train.starts > within[0] - 35) & (train.starts < within[1] + 35)]
    if not len(near):
        return []
    pause = float(np.median(np.diff(train.starts))) - train.duration_s
    quiet_s = max(0.1, min(train.duration_s, pause / 3))
    shots, shot_s = energies(recording, near, train.duration_s, low_hz, high_hz)
    lulls, lull_s = energies(recording, near - 0.25 - quiet_s, quiet_s, low_hz, high_hz)
    whole = np.isfinite(shots + lulls)
    for start, end in gaps:
        whole &= (near + train.duration_s < start) | (near - 0.25 - quiet_s > end)
    if not whole.any():
        return []
    near = near[whole]
    exposures = shots[whole] - _running_median(lulls[whole]) * shot_s / lull_s
    # A close call on top of a distant shot would outweigh the whole survey.
    usual = _running_median(exposures)
    exposures = np.where(exposures > 2.5 * usual, usual, exposures)
    return [
        Pulse(
            time_ns=recording.time_ns(start),
            duration_s=round(train.duration_s, 3),
            low_hz=round(train.low_hz, 2),
            high_hz=round(train.high_hz, 2),
            sel_db=decibels(exposure),
        )
        for start, exposure in zip(near.tolist(), exposures.tolist(), strict=True)
        if within[0] <= start < within[1] and exposure > 0
    ]


def _running_median(values: np.ndarray) -> np.ndarray:
    return np.median(sliding_window_view(np.pad(values, 3, mode="reflect"), 7), axis=1)

"""Finds the shots of airguns and pile drivers in a recording, so that they are not taken for calls."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from hydrowatch.waveform import pulses
from hydrowatch.whales.detector import kernels
from hydrowatch.whales.detector.recording import USABLE_BAND, Recording, overlapping
from hydrowatch.whales.detector.spectrogram import Sonogram

_ROW_S, _OVERLAP_S = 60.0, 10.0
"""The recording is searched a minute at a time, and each pulse lies whole in one of these."""
_LEAST_EVIDENCE = 7.0
"""Four or five like shots give this much. A block's window holds no more of the slowest surveys."""
_FEWEST, _MISSES = 4, 3


class Train(NamedTuple):
    starts: np.ndarray
    """The time in seconds of every shot, including those that a call or noise hid."""
    beyond: np.ndarray
    """The times at which a few more would lie at either end, if a regular survey only faded from hearing."""
    duration_s: float
    low_hz: float
    high_hz: float


def find_trains(recording: Recording, spectrogram: Sonogram) -> list[Train]:
    """The whole search takes as long as that for calls, so it is left out where nothing hints at pulses."""
    size = _plan(recording.rate_hz)[0]
    hop, last = size - round(_OVERLAP_S * recording.rate_hz), max(len(recording.steps) - size, 0)
    # A spectrogram's frames are too long for dense strikes, but those show in any minute.
    if _raised_frames(spectrogram) < _FEWEST and len(_search(recording, np.array([last // 2]))[0]) < _FEWEST:
        return []
    found, swept = _search(recording, np.append(np.arange(0, last, hop), last))
    starts = found["start_s"].tolist()
    clear = np.array([not overlapping(spectrogram.gaps, start - 1, start + 1) for start in starts], bool)
    return [
        _train(train)
        for kind in (False, True)
        for train in pulses.find_trains(found[clear & (swept == kind)], _LEAST_EVIDENCE, kind)
    ]


def _raised_frames(spectrogram: Sonogram) -> int:
    """Count the frames in which a wide band stands five standard deviations above the background."""
    frames, hz = spectrogram.usable.nonzero()[0], spectrogram.frequencies
    ratio = kernels.normalise(spectrogram.power, spectrogram.background, spectrogram.tiles, frames, len(hz))
    bands = (hz[:, None] <= (70, 140, np.inf)).astype(np.float32)
    counts = bands.sum(axis=0)
    sums = np.minimum(ratio, 4, out=ratio) @ bands  # The cap keeps a narrow call from counting.
    return int((sums > counts + 5 * np.sqrt(2 * counts)).any(axis=1).sum())


def _search(recording: Recording, firsts: np.ndarray) -> tuple[pulses.Pulses, np.ndarray]:
    """Return the pulses of the minutes that begin at these samples, and which of them are sweeps."""
    rate = recording.rate_hz
    size, taper, first, scale = _plan(rate)
    spectra = fft.rfft(np.array([recording.cut(at, size) for at in firsts.tolist()]) * taper)
    rows, found, swept = pulses.find_pulses(spectra, first, scale, size / rate)
    found["start_s"] += firsts[rows] / rate
    own = np.maximum((firsts / rate + 1).searchsorted(found["start_s"]) - 1, 0) == rows
    return found[own], swept[own]


@lru_cache(maxsize=16)
def _plan(rate_hz: float) -> tuple[int, np.ndarray, int, np.ndarray]:
    """The shots are calibrated when they are measured, so their levels here are those of the raw steps."""
    size = fft.next_fast_len(round(_ROW_S * rate_hz), real=True)
    from_end_s = np.minimum(np.arange(size), np.arange(size)[::-1]) / rate_hz
    taper = (np.sin(np.pi / 2 * np.minimum(from_end_s / 0.3, 1)) ** 2).astype(np.float32)
    return size, taper, *pulses.band_scale(np.ones(int(USABLE_BAND * size)), size / rate_hz)


def _train(found: pulses.Pulses) -> Train:
    """Fill in the shots that a regular train lacks, and give all of them one span."""
    heard = found["start_s"].astype(float)
    intervals = np.diff(heard)
    period = float(np.median(intervals))
    starts, beyond = heard, np.empty(0)
    if np.median(np.abs(intervals - period)) < 0.1 + 0.05 * period:
        steps = np.rint(intervals / period).astype(int)
        steps[(steps < 1) | (steps > _MISSES + 1)] = 1
        between = (
            np.linspace(*ends, step, endpoint=False)
            for ends, step in zip(pairwise(heard), steps, strict=True)
        )
        further = period * np.arange(1, _MISSES + 1)
        starts, beyond = (
            np.concatenate([*between, heard[-1:]]),
            np.r_[heard[0] - further, heard[-1] + further],
        )
    duration_s = min(0.3 + 1.2 * float(np.quantile(found["duration_s"], 0.6)), period)
    low_hz, high_hz = (float(np.median(found[edge])) for edge in ("low_hz", "high_hz"))
    return Train(starts - 0.1, beyond - 0.1, duration_s, low_hz, high_hz)

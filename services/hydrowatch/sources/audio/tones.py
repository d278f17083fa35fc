"""Finds the calibration tones with which some recorders, such as SoundTraps, begin a file."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from hydrowatch.sources.audio.files import Counts

_STEP_S = 0.125
_BEGINS_S, _ENDS_S, _SEA_S = 1, 12, 3
"""The tones begin and end within these times, and then so much is compared with them."""
_LOWEST_HZ = 200
"""A lower tone may be a baleen whale's."""
_PURITY, _LOUDER = 0.9, 30


def tones_end_s(first_seconds: Callable[[float], Counts], rate_hz: int) -> float:
    """Return when the tones are over, or 0. They are pure, and 15 dB over all the sound that follows."""
    if not _survey(first_seconds(_BEGINS_S), rate_hz)[1].any():
        return 0
    power, pure = _survey(first_seconds(_ENDS_S + _SEA_S), rate_hz)
    sea = round(_SEA_S / _STEP_S)
    (tones,) = (pure & (power > _LOUDER * np.median(power[-sea:])))[:-sea].nonzero()
    return float(tones[-1] + 3) * _STEP_S if len(tones) and tones[0] < _BEGINS_S / _STEP_S else 0


def _survey(samples: Counts, rate_hz: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's power above the lowest frequency, and whether nearly all of it is in one tone."""
    size, lowest = max(1, round(_STEP_S * rate_hz)), round(_LOWEST_HZ * _STEP_S)
    steps = np.nan_to_num(samples[: len(samples) // size * size], posinf=0, neginf=0).reshape(-1, size)
    if not len(steps) or size // 2 < 4 * lowest:
        return np.zeros(len(steps)), np.zeros(len(steps), bool)
    power = np.abs(fft.rfft(steps * np.hanning(size).astype(np.float32))[:, lowest:]).astype(float) ** 2
    around_peak = np.abs(np.arange(power.shape[1]) - power.argmax(axis=1)[:, None]) <= 2
    total = power.sum(axis=1)
    return total, power.sum(axis=1, where=around_peak) > _PURITY * total

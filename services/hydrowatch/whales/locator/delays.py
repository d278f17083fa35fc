"""Arrival-time differences come from cross-correlating the clips of one call on several hydrophones."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from hydrowatch.core.messages.detections import Snippet

_LEAST_CORRELATION = 0.5


def lags(reference: Snippet, others: Sequence[Snippet | None]) -> np.ndarray:
    """Return the seconds by which each clip follows the reference, or NaN where they do not correlate."""
    return np.array([np.nan if other is None else _lag(reference, other) for other in others])


def _lag(a: Snippet, b: Snippet) -> float:
    """The lag is read at the peak of the correlation's envelope, as different paths change the phase."""
    if not (a.spectrum and b.spectrum):
        return np.nan
    low_hz = min(clip.first_bin / clip.length_s for clip in (a, b))
    high_hz = max((clip.first_bin + len(clip.spectrum) // 2) / clip.length_s for clip in (a, b))
    rate = 3 * (high_hz - low_hz)
    count = int(rate * (a.length_s + b.length_s)) + 2
    if count > 2**18:
        return np.nan
    count = fft.next_fast_len(count)
    first, second = (fft.fft(_waveform(clip, low_hz, rate), count, norm="ortho") for clip in (a, b))
    envelope = np.abs(fft.ifft(second * first.conj(), norm="forward"))
    peak = int(envelope.argmax())
    before, at, after = envelope[[peak - 1, peak, (peak + 1) % count]]
    if not at > _LEAST_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
        return np.nan
    shift = peak + (before - after) / min(before - 2 * at + after, -1e-30) / 2
    shift -= count * (peak > b.length_s * rate)
    return float((b.start_ns - a.start_ns) / 1e9 + shift / rate)


def _waveform(clip: Snippet, low_hz: float, rate: float) -> np.ndarray:
    """Return the clip as complex samples at ``rate``, shifted down in frequency by ``low_hz``."""
    spectrum = np.frombuffer(clip.spectrum, np.int8, len(clip.spectrum) // 2 * 2).astype(float).view(complex)
    fine = fft.ifft(spectrum, fft.next_fast_len(8 * len(spectrum) + 8))
    times = np.arange(0, clip.length_s, 1 / rate)
    samples = np.interp(times, np.arange(len(fine)) * (clip.length_s / len(fine)), fine)
    return samples * np.exp(2j * np.pi * (clip.first_bin / clip.length_s - low_hz) * times)

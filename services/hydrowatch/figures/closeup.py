"""The close-up spectrogram of a few seconds or minutes of sound."""

from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from hydrowatch.core.times import SECOND
from hydrowatch.figures.chart import LEVEL_UNIT, Chart, axis, time_axis
from hydrowatch.waveform.sound import Sound

_ROWS = 220
"""A close-up is drawn at least this many pixels high."""


def closeup_chart(
    sound: Sound, span_hz: tuple[float, float], pixels: int, call: tuple[int, int, float, float] | None
) -> Chart:
    """Draw the spectral density of Hann windows. Their length gives as many steps in time as in frequency.

    Where several windows or frequencies share a pixel, it shows the loudest. A box with some room to spare
    marks the start, end and band of a ``call``.
    """
    low_hz, high_hz = sound.within(span_hz)
    rate_hz = min(sound.rate_hz, ceil(2.4 * high_hz))
    samples = sound.filtered(0, high_hz, rate_hz) if rate_hz < sound.rate_hz else np.nan_to_num(sound.samples)
    length_s = len(sound.samples) / sound.rate_hz
    size = max(round(1.2 * np.sqrt(length_s / (high_hz - low_hz)) * rate_hz), 8)
    hop, window = max(size // 4, 1), np.hanning(size).astype(np.float32)
    frames = sliding_window_view(np.pad(samples, size // 2, "edge"), size)[::hop]
    padded = fft.next_fast_len(2 * size, real=True)
    hz = fft.rfftfreq(padded, 1 / rate_hz)
    rows = np.flatnonzero((hz >= low_hz) & (hz <= high_hz + hz[1]))
    groups = np.arange(0, len(rows), ceil(len(rows) / _ROWS))
    firsts = np.arange(0, len(frames), ceil(len(frames) / pixels))
    power = np.empty((len(firsts), len(groups)))
    for column, part in zip(power, np.split(frames, firsts[1:]), strict=True):
        spectra = fft.rfft((part - part.mean(axis=1, keepdims=True)) * window, padded)[:, rows]
        column[:] = np.maximum.reduceat(np.abs(spectra).max(axis=0), groups)
    levels = 20 * np.log10(power.clip(1e-6)) + 10 * np.log10(2 / rate_hz / (window @ window))
    levels[np.isnan(sound.samples.take(firsts * hop * sound.rate_hz // rate_hz, mode="clip"))] = np.nan

    across = time_axis(sound.start_ns, sound.start_ns + round(length_s * SECOND)) | {
        "hoverformat": "%H:%M:%S.%L"
    }
    chart = Chart(across, axis("Hz", range=[low_hz, high_hz], hoverformat=",.4~r"), 340)
    edges_ns = sound.start_ns + (np.r_[firsts, len(frames)] - 0.5) * hop * SECOND / rate_hz
    edges_hz = (rows[0] + np.r_[groups, len(rows)] - 0.5) * hz[1]
    # The lowest frequencies hold the swell, which would take all the colours.
    usual = levels[:, edges_hz[1:] > min(4 * rate_hz / size, edges_hz[-1] - hz[1])]
    low, high = np.nanpercentile(usual, [30, 99.9]) if np.isfinite(usual).any() else (0, 0)
    unit = "dB re 1 count²/Hz" if sound.uncalibrated else LEVEL_UNIT
    chart.image(edges_ns, edges_hz, levels.T, unit, zmin=low, zmax=max(high, low + 25))
    if call:
        room_ms, room_hz = 15 * length_s, 0.04 * (high_hz - low_hz)
        box = {
            "x0": call[0] / 1e6 - room_ms,
            "x1": call[1] / 1e6 + room_ms,
            "y0": call[2] - room_hz,
            "y1": min(call[3], high_hz) + room_hz,
        }
        chart.shapes.append({"type": "rect", "line": {"color": "#fff", "width": 1, "dash": "dot"}, **box})
    return chart

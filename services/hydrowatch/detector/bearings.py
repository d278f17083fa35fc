"""The direction of a call, from the flow of sound energy past a directional sensor."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from hydrowatch.detector.excerpt import Excerpt, excerpt, squared
from hydrowatch.detector.levels import Measured
from hydrowatch.detector.recording import Recording, Span, overlapping
from hydrowatch.detector.spectrogram import hann

_OVER_NOISE = 3.0


def bearing(
    call: Measured, pressure: Recording, velocity: Sequence[Recording], frame_s: float, hidden: Sequence[Span]
) -> tuple[float, float] | None:
    """Degrees from north towards the source, and the standard error. None if velocity is missing.

    Active intensity, Re(p v*), points away from the source. It is summed over those cells of a
    spectrogram where the call outweighs the noise, which keeps a ship elsewhere from pulling it.
    """
    cut = call.excerpt
    cuts, axes = [cut], []
    for channel in velocity:
        lag = (channel.start_ns - pressure.start_ns) / 1e9
        response = channel.calibration(call.start)
        if (
            response is None
            or response.azimuth_deg is None
            or overlapping(channel.gaps, call.start, call.end)
        ):
            return None
        other = excerpt(channel, *call.request, hidden)
        if other is None or len(other.spectrum) != len(cut.spectrum):
            return None
        cuts.append(other._replace(spectrum=other.spectrum * np.exp(-2j * np.pi * lag * other.frequencies)))
        axes.append(np.radians(response.azimuth_deg))
    directions = np.column_stack([np.sin(axes), np.cos(axes)])
    if abs(np.linalg.det(directions)) < 0.5:
        return None

    cells = _cells(cuts, frame_s)
    noise = call.background / (call.high_hz - call.low_hz)
    strong = squared(cells[0]) > _OVER_NOISE * noise
    p, (east, north) = cells[0][strong], np.linalg.solve(directions, cells[1:, strong])
    flow_east, flow_north = np.vdot(p, east).real, np.vdot(p, north).real
    flow = np.hypot(flow_east, flow_north)
    if not flow > 0:
        return None
    across = (east * flow_north - north * flow_east) / flow
    # Overlapping Hann cells share their noise: about four count as one.
    error = np.sqrt(4 * squared(p).sum() * squared(across).mean() / 2) / flow
    return float(np.degrees(np.arctan2(-flow_east, -flow_north)) % 360), float(min(np.degrees(error), 180))


def _cells(cuts: list[Excerpt], frame_s: float) -> np.ndarray:
    """Spectrograms of the excerpts, scaled so that a cell's square is a spectral density."""
    waveforms = np.array([cut.envelope()[1] for cut in cuts])
    step_s = cuts[0].length_s / waveforms.shape[1]
    hop = max(2, min(round(frame_s / step_s / 2), waveforms.shape[1] // 2))
    window = hann(2 * hop) / np.sqrt(0.75 * hop)
    return fft.fft(sliding_window_view(waveforms, 2 * hop, axis=1)[:, ::hop] * window).reshape(len(cuts), -1)

"""The direction of a call, from the flow of sound energy past a directional sensor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hydrowatch.whales.detector.excerpt import BandCut, excerpt, squared
from hydrowatch.whales.detector.levels import MeasuredCall
from hydrowatch.whales.detector.recording import Interval, Recording, overlapping
from hydrowatch.whales.detector.spectrogram import hann

_OVER_NOISE = 3.0
_MIXED_SHARE = 0.03
_SAME_WAY_RAD = np.radians(15)
_CANDIDATES = 20


class Bearing(NamedTuple):
    degrees: float
    """The direction to the source, clockwise from north."""
    error_deg: float
    mixed: bool
    """Part of the sound came from another direction."""


def bearing(
    call: MeasuredCall,
    pressure: Recording,
    velocity: Sequence[Recording],
    frame_s: float,
    hidden: Sequence[Interval],
) -> Bearing | None:
    """Return the direction of a call, or None if a velocity channel lacks it.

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
    p, (east, north) = cells[0], np.linalg.solve(directions, cells[1:])
    strong = squared(p) > _OVER_NOISE * call.background / (call.high_hz - call.low_hz)
    flows = (p.conj() * north).real + 1j * (p.conj() * east).real
    if not abs(flow := flows[strong].sum()) > 0:
        return None

    def across(flow: complex) -> np.ndarray:
        return squared(east * flow.real - north * flow.imag) / abs(flow) ** 2

    noise = across(flow)[~strong].mean() if not strong.all() else 0
    astray = (across(flow) - noise)[strong].sum() / (squared(east) + squared(north))[strong].sum()
    if mixed := bool(astray > _MIXED_SHARE):
        # Two calls overlap, and their sum would point between them. Follow the stronger.
        cells_by_flow = np.flatnonzero(strong)[np.argsort(-np.abs(flows[strong]))[:_CANDIDATES]]
        agree = (np.abs(np.angle(flows * flows[cells_by_flow, None].conj())) < _SAME_WAY_RAD) & strong
        strong = agree[np.argmax(agree @ np.abs(flows))]
        flow = flows[strong].sum()
    # Overlapping Hann cells share their noise: about four count as one.
    error = np.sqrt(4 * squared(p[strong]).sum() * across(flow)[strong].mean() / 2) / abs(flow)
    return Bearing(float(np.angle(-flow, deg=True) % 360), float(min(np.degrees(error), 180)), mixed)


def _cells(cuts: list[BandCut], frame_s: float) -> np.ndarray:
    """Return spectrograms of the excerpts, scaled so that a cell's square is a spectral density."""
    waveforms = np.array([cut.envelope() for cut in cuts])
    step_s = cuts[0].length_s / waveforms.shape[1]
    hop = max(2, min(round(frame_s / step_s / 2), waveforms.shape[1] // 2))
    window = hann(2 * hop) / np.sqrt(0.75 * hop)
    return np.fft.fft(sliding_window_view(waveforms, 2 * hop, axis=1)[:, ::hop] * window).reshape(
        len(cuts), -1
    )

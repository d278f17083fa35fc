"""From a series of samples to each minute's levels, spectrum, coverage and quality."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import kernel
from hydrowatch.core.config.levels import LOWEST_HZ, LevelsSettings
from hydrowatch.core.messages.levels import MinuteLevels, Quality
from hydrowatch.core.times import MINUTE
from hydrowatch.noise.levels import estimator
from hydrowatch.noise.levels.edges import FIT_S, Edge, edge
from hydrowatch.noise.levels.estimator import PASSBAND, whiten
from hydrowatch.noise.levels.screening import screen
from hydrowatch.waveform.records import CALIBRATION, CLIPPED, DAMAGED, TIMING
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Series

Integers = NDArray[np.int64]

GAP, FLAT, UNCALIBRATED, SENSITIVITY_ONLY = 16, 32, 64, 128
_FLAG_NAMES = {
    GAP: "gap",
    FLAT: "flat",
    DAMAGED: "damaged",
    CLIPPED: "clipped",
    CALIBRATION: "calibration",
    TIMING: "timing",
    UNCALIBRATED: "no-response",
}
_FLAG_TEXTS = [" ".join(name for bit, name in _FLAG_NAMES.items() if flags & bit) for flags in range(256)]
_NO_VALUE_DB = -327.68
_BLOCK_SAMPLES = 2**18
"""Minutes are measured in blocks that stay in the processor's cache."""


class Layout(NamedTuple):
    """What is measured at one sample rate: the bands, then the spectrum's 1 Hz bins."""

    bands: list[str]
    intervals_hz: tuple[tuple[float, float], ...]
    left_out: dict[str, str]


@lru_cache(maxsize=100)
def layout(settings: LevelsSettings, rate_hz: float) -> Layout:
    top_hz = PASSBAND * rate_hz
    bands = {name: edges for name, edges in settings.edges().items() if edges[1] <= top_hz}
    bins = [
        (max(hz - 0.5, LOWEST_HZ), hz + 0.5)
        for hz in range(1, int(min(top_hz, settings.spectrum_max_hz)) + 1)
    ]
    reason = f"the anti-alias filter cuts above {0.4 * rate_hz:g} Hz at {rate_hz:g} samples a second"
    return Layout(
        list(bands), (*bands.values(), *bins), {b: reason for b in settings.edges() if b not in bands}
    )


@lru_cache(maxsize=100)
def nominal_rate(rate_hz: float) -> float:
    """Without the clock's error of some ppm, which moves no band edge by a bin."""
    plain = float(f"{rate_hz:.4g}")
    return plain if abs(plain / rate_hz - 1) < 2e-4 else float(f"{rate_hz:.6g}")


def blocks(minutes: Integers, rate_hz: float) -> list[Integers]:
    size = max(1, int(_BLOCK_SAMPLES / (60 * rate_hz)))
    return [minutes[i : i + size] for i in range(0, len(minutes), size)]


def measure(
    channel: str,
    series: Series,
    rate_hz: float,
    minutes_ns: Integers,
    responses: Responses,
    settings: LevelsSettings,
    damaged: NDArray[np.bool_] | None = None,
) -> tuple[list[MinuteLevels], str | None]:
    """One result per minute, and why if some lack a response. Across epochs, energy is summed."""
    bands, intervals_hz, _ = layout(settings, rate_hz)
    power = np.zeros((len(minutes_ns), len(intervals_hz)))
    totals = np.zeros((len(minutes_ns), 4))
    flags = np.zeros(len(minutes_ns), np.int64) if damaged is None else damaged * DAMAGED
    calibrations = [""] * len(minutes_ns)
    problem, unknown = None, np.zeros(len(intervals_hz), bool)
    for start_ns, end_ns, epoch in responses.periods(
        channel, int(minutes_ns[0]), int(minutes_ns[-1]) + MINUTE
    ):
        firsts = series.place(np.minimum(np.maximum(minutes_ns, start_ns), end_ns))
        stops = series.place(np.minimum(np.maximum(minutes_ns + MINUTE, start_ns), end_ns))
        (inside,) = (stops > firsts).nonzero()
        if not len(inside):
            continue
        in_counts = epoch.in_volts and not (series.samples % 1).any()
        if cause := epoch.problem_at(rate_hz, in_counts):
            problem = cause
            flags[inside] |= UNCALIBRATED
            totals[:, 3] += stops - firsts
            continue
        if (stops - firsts).max() < FIT_S * rate_hz:  # not worth a transform, which a damaged rate makes huge
            totals[:, 3] += stops - firsts
        else:
            plan = estimator.plan(epoch, rate_hz, intervals_hz)
            whitened: NDArray[Any] = np.empty((len(minutes_ns), plan.size), plan.dtype)
            _prepare(
                series.samples, series.pieces, firsts, stops, rate_hz, edge(rate_hz), whitened, totals, flags
            )
            power += estimator.band_power(whitened, plan)
        if not epoch.knows(0, np.inf):
            unknown |= [not epoch.knows(*interval) for interval in intervals_hz]
        if epoch.sensitivity_only:
            flags[inside] |= SENSITIVITY_ONLY
        for i in inside.tolist():
            calibrations[i] = f"{calibrations[i]} {epoch.id}" if calibrations[i] else epoch.id

    decibels = 10 * np.log10(np.minimum(np.maximum(power / np.maximum(totals[:, :1], 1), 1e-30), 1e30))
    decibels[:, unknown] = _NO_VALUE_DB
    known = (~unknown[: len(bands)]).nonzero()[0]
    bands, first_bin, levels = [bands[i] for i in known], len(bands), decibels[:, known].round(3).tolist()
    spectra = np.rint(decibels[:, first_bin:] * 100).astype("<i2")
    shares = np.minimum(totals[:, 1:] / (60 * rate_hz), 1).round(3).tolist()
    results = []
    for i, (time_ns, seen, (used, flat, present)) in enumerate(
        zip(minutes_ns.tolist(), flags.tolist(), shares, strict=True)
    ):
        seen |= GAP if present < 1 else 0
        seen &= ~0 if seen & GAP else ~DAMAGED  # a good copy has filled the hole
        results.append(
            MinuteLevels(
                channel=channel,
                time_ns=time_ns,
                levels=dict(zip(bands, levels[i], strict=True)) if used else {},
                coverage=used,
                quality=_quality(seen, used < settings.min_coverage, flat > 1 - present),
                flags=_FLAG_TEXTS[seen],
                calibration=calibrations[i],
                spectrum=spectra[i].tobytes() if used else b"",
            )
        )
    return results, problem if any(result.quality == "no-response" for result in results) else None


def keep_best(best: dict[int, MinuteLevels], minutes: list[MinuteLevels]) -> None:
    """Where the sample rate changes within a minute, the rate that covers more of it holds."""
    for minute in minutes:
        if minute.time_ns not in best or minute.coverage >= best[minute.time_ns].coverage:
            best[minute.time_ns] = minute


def _quality(flags: int, thin: bool, more_flat_than_missing: bool) -> Quality:
    if thin and flags & UNCALIBRATED:
        return "no-response"
    if flags & CALIBRATION:
        return "calibration"
    if flags & CLIPPED:
        return "clipped"
    if thin:
        return "dead" if more_flat_than_missing else "damaged" if flags & DAMAGED else "low-coverage"
    return "sensitivity-only" if flags & SENSITIVITY_ONLY else "ok"


@kernel
def _prepare(
    samples: NDArray[np.float64],
    pieces: NDArray[Any],
    firsts: Integers,
    stops: Integers,
    rate_hz: float,
    edges: Edge,
    whitened: NDArray[Any],
    totals: NDArray[np.float64],
    flags: Integers,
) -> None:
    """Screen and whiten each minute. Adds to ``totals``: taper weight, and samples used, flat and present."""
    breaks = np.empty(len(pieces), np.int64)
    begun = 0
    for row in range(len(firsts)):
        first, stop = firsts[row], stops[row]
        if stop <= first:
            whitened[row, :] = 0
            continue
        while pieces[begun].first + pieces[begun].count <= first:
            begun += 1
        cuts = 0
        for piece in pieces[begun:]:
            if piece.first >= stop:
                break
            flags[row] |= piece.flags
            if piece.first > first and not piece.joins:
                breaks[cuts] = piece.first - first
                cuts += 1
        minute = samples[first : min(stop, first + whitened.shape[1] + 2)]
        runs, flat, clipped = screen(minute, breaks[:cuts], rate_hz)
        totals[row, 0] += whiten(minute, runs, rate_hz, edges, whitened[row])
        for start, end in runs:
            totals[row, 1] += end - start
        totals[row, 2] += flat
        totals[row, 3] += stop - first
        flags[row] |= GAP * (cuts > 0) | FLAT * (flat > 0) | CLIPPED * clipped

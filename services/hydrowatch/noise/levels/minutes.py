"""Turns the front end's screened samples into each minute's band levels and spectrum."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hydrowatch.core import spectra
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stretches import FinishedMinute
from hydrowatch.core.times import MINUTE
from hydrowatch.noise.levels import estimator
from hydrowatch.noise.levels.estimator import PASSBAND
from hydrowatch.waveform import frontend, timeline
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.frontend import Screened, nominal_rate
from hydrowatch.waveform.records import DAMAGED, Records
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Segment, by_rate, describe
from hydrowatch.waveform.timeline import Integers

_BLOCK_SAMPLES = 2**18
"""Minutes are measured in blocks so small that each can reuse the memory of the one before."""


class Layout(NamedTuple):
    """What is measured at one sample rate: the bands, the low decidecades, then the spectrum's bands."""

    bands: list[str]
    spectrum_from: int
    intervals_hz: estimator.Floats
    """The lower and upper edge of each."""
    left_out: dict[str, str]


class Measurement(NamedTuple):
    minutes: dict[int, FinishedMinute]
    problems: dict[int, str]
    """Why a minute has no usable level, where the cause lies in the metadata."""


@lru_cache(maxsize=100)
def layout(settings: LevelsSettings, rate_hz: float) -> Layout:
    top_hz = PASSBAND * rate_hz
    bands = {name: edges for name, edges in settings.edges().items() if edges[1] <= top_hz}
    edges = spectra.band_edges_hz(spectra.bands_up_to(min(top_hz, settings.spectrum_max_hz)))
    before = [*bands.values(), *(band[1:] for band in spectra.LOW_DECIDECADES if band.high_hz <= edges[-1])]
    intervals_hz = np.vstack([*before, np.column_stack([edges[:-1], edges[1:]])])
    reason = f"the anti-alias filter cuts above {0.4 * rate_hz:g} Hz at {rate_hz:g} samples a second"
    return Layout(
        list(bands), len(before), intervals_hz, {b: reason for b in settings.edges() if b not in bands}
    )


@lru_cache(maxsize=20_000)
def _plan(epoch: Epoch, settings: LevelsSettings, rate_hz: float) -> estimator.Plan:
    _, spectrum_from, intervals_hz, _ = layout(settings, rate_hz)
    return estimator.plan(epoch, rate_hz, intervals_hz, len(intervals_hz) - spectrum_from)


@lru_cache(maxsize=100)
def band_edges_hz(settings: LevelsSettings) -> dict[str, tuple[float, float]]:
    return settings.edges()


def slowest_rate_hz(settings: LevelsSettings) -> float:
    """Return the lowest sample rate that admits some band."""
    return min(high_hz for _, high_hz in band_edges_hz(settings).values()) / PASSBAND


def bands_left_out(
    channel: str, rate_hz: float, time_ns: int, responses: Responses, settings: LevelsSettings
) -> dict[str, str]:
    """Return the reason for each configured band that the channel cannot give at this time."""
    (epoch,) = responses.epochs(channel, time_ns, time_ns + 1)
    reason = "the response is listed for {:g}-{:g} Hz only".format(*epoch.known_hz)
    unlisted = {band: reason for band, edges in band_edges_hz(settings).items() if not epoch.knows(*edges)}
    return unlisted | layout(settings, nominal_rate(rate_hz)).left_out


def measure_records(
    channel: str,
    data: bytes,
    table: Records,
    minutes_ns: Integers,
    responses: Responses,
    settings: LevelsSettings,
) -> tuple[Measurement, Records]:
    """Measure ascending minutes from vetted miniSEED. Also returns the records that failed to decode."""
    damaged = []

    def screened() -> Iterator[Screened]:
        for rows in by_rate(table) if len(minutes_ns) else []:
            rate_hz = nominal_rate(float(rows["rate_hz"][0]))
            firsts, stops, _ = timeline.locate(rows, minutes_ns)
            for block in blocks_of((stops > firsts).nonzero()[0], rate_hz):
                inside, block_ns = rows[firsts[block[0]] : stops[block[-1]]], minutes_ns[block]
                series, hit = frontend.read_records(data, inside), None
                if (lost := inside["flags"] & DAMAGED > 0).any():
                    damaged.append(inside[lost])
                    hit = np.isin(block_ns, timeline.minutes_touched(damaged[-1]))
                yield frontend.screen(
                    channel, series, rate_hz, block_ns, responses, settings.min_coverage, damaged=hit
                )

    found = measure(channel, screened(), settings)
    return found, np.unique(np.concatenate(damaged)) if damaged else table[:0]


def screen_segments(
    channel: str, segments: Sequence[Segment], responses: Responses, settings: LevelsSettings
) -> Iterator[Screened]:
    """Read and screen segments in time order, a few minutes at a time."""
    pieces = describe(segments)
    pieces["first"] = np.arange(len(pieces))
    for rows in by_rate(pieces):
        rate_hz = nominal_rate(float(rows["rate_hz"][0]))
        for block_ns in blocks_of(np.array(timeline.minutes_touched(rows)), rate_hz):
            start_ns, end_ns = int(block_ns[0]), int(block_ns[-1]) + MINUTE
            inside = rows["first"][(rows["start_ns"] < end_ns) & (rows["end_ns"] > start_ns)]
            series = frontend.read_segments([segments[i] for i in inside], start_ns, end_ns)
            yield frontend.screen(channel, series, rate_hz, block_ns, responses, settings.min_coverage)


def measure(
    channel: str,
    blocks: Iterable[Screened],
    settings: LevelsSettings,
    so_far: dict[int, FinishedMinute] | None = None,
) -> Measurement:
    """Add to the minutes ``so_far``. Of two sample rates in a minute, the one that covers more holds."""
    minutes = {} if so_far is None else so_far
    problems = {}
    for block in blocks:
        for time_ns, found, levels, (low, spectrum), (pulses, tones) in zip(
            block.minutes_ns.tolist(), block.conditions, *_levels(block, settings), strict=True
        ):
            if time_ns in minutes and found.coverage < minutes[time_ns].result.coverage:
                continue
            result = MinuteLevels(
                channel=channel,
                time_ns=time_ns,
                levels=levels if found.coverage else {},
                coverage=found.coverage,
                quality=found.quality,
                flags=found.flags,
                calibration=found.calibration,
                spectrum=spectrum if found.coverage else b"",
                pulses=pulses,
                tones=tones,
                decidecades=low if found.coverage else b"",
            )
            minutes[time_ns] = FinishedMinute(result, found.whole, *found.copy)
            if found.problem:
                problems[time_ns] = found.problem
    return Measurement(minutes, problems)


def _levels(
    block: Screened, settings: LevelsSettings
) -> tuple[list[dict[str, float]], list[tuple[bytes, bytes]], list[tuple[bytes | None, bytes | None]]]:
    """Return each minute's bands, decidecades and spectrum, and pulses and tones. Epochs add in energy."""
    bands, spectrum_from, intervals_hz, _ = layout(settings, block.rate_hz)
    count = len(block.minutes_ns)
    power, weights = np.zeros((count, len(intervals_hz))), np.zeros(count)
    unknown = np.zeros(len(intervals_hz), bool)
    sounds: dict[int, tuple[bytes, bytes]] = {}
    for epoch, runs in block.calibrated:
        if len(runs):
            plan = _plan(epoch, settings, block.rate_hz)
            estimate = estimator.estimate(block.series.samples, runs, plan, count)
            power += estimate.power
            weights += estimate.weights
            sounds |= estimate.sounds
        if not epoch.knows(0, np.inf):
            unknown |= (intervals_hz[:, 0] < epoch.known_hz[0]) | (intervals_hz[:, 1] > epoch.known_hz[1])
    decibels = 10 * np.log10(np.minimum(np.maximum(power / np.maximum(weights, 1)[:, None], 1e-30), 1e30))
    decibels[:, unknown] = np.nan
    known = (~unknown[: len(bands)]).nonzero()[0]
    names = [bands[i] for i in known]
    levels = [dict(zip(names, row, strict=True)) for row in decibels[:, known].round(3).tolist()]
    parts = decibels[:, len(bands) : spectrum_from], decibels[:, spectrum_from:]
    packed = list(zip(*map(spectra.pack_each, parts), strict=True))
    return levels, packed, [sounds.get(row, (None, None)) for row in range(count)]


def blocks_of(minutes: Integers, rate_hz: float) -> list[Integers]:
    size = max(1, int(_BLOCK_SAMPLES / (60 * rate_hz)))
    size -= size % 4 * (size > 4)  # The FFT does four rows in the time of one.
    return [minutes[i : i + size] for i in range(0, len(minutes), size)]

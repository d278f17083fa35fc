"""Airgun surveys: broadband pulses that repeat at a steady interval."""

from typing import NamedTuple

import numpy as np
from numba import njit

from hydrowatch.whales.detector.events import Event, find_events
from hydrowatch.whales.detector.spectrogram import Spectrogram

MIN_PERIOD_S, MAX_PERIOD_S = 3.0, 45.0
_THRESHOLD_DB = 6.0
"""This threshold is under that of calls, so that a survey is known before its pulses pass for calls."""
_SMOOTHING_HZ, _SMOOTHING_S = 28.0, 0.4
_LONGEST_S = 8.0
_LEAST_BAND_HZ, _BROAD_HZ = 25.0, 18.0
_LEAST_BROAD, _LEAST_DISPERSED = 5, 10
_MISSES, _MISSED_SHARE = 3, 0.25
_LEAST_EVIDENCE = 11.0
"""A survey needs this natural logarithm of a likelihood ratio. About seven shots give it."""
_HIGHEST_START_HZ = 100.0


class Train(NamedTuple):
    starts: np.ndarray
    """The time in seconds of every shot, including those that a call or noise hid."""
    beyond: np.ndarray
    """The times at which a few more would lie at either end, if the survey only faded from hearing."""
    duration_s: float
    low_hz: float
    high_hz: float


def find_trains(spectrogram: Spectrogram) -> list[Train]:
    """Pulses that fill their band make a train. So do ten or more that shallow water has drawn out into
    falling sweeps of an octave or more. Fin and blue whale song is narrower than either."""
    smoothing = (
        2 * int(_SMOOTHING_S / spectrogram.hop_s / 2) + 1,
        2 * int(_SMOOTHING_HZ / spectrogram.bin_hz / 2) + 1,
    )
    found = find_events(spectrogram, smoothing, _THRESHOLD_DB)
    events = [e for e in found if e.end - e.start <= _LONGEST_S and e.low_hz <= _HIGHEST_START_HZ]
    events.sort(key=lambda event: event.centre)
    wide = [e for e in events if e.core_hz[1] - e.core_hz[0] >= _LEAST_BAND_HZ]
    broad = [e for e in wide if e.filled_hz >= _BROAD_HZ]
    dispersed = [e for e in wide if e.trend < 0 and e.core_hz[1] >= 2 * e.core_hz[0]]
    trains: list[Train] = []
    shots = np.empty(0)
    for pool, least, spread_db in ((broad, _LEAST_BROAD, 10.0), (dispersed, _LEAST_DISPERSED, 5.0)):
        while len(pool := _apart(pool, shots)) >= least:
            table = np.array([(e.centre, *e.core_hz, 10 * np.log10(e.energy)) for e in pool])
            members, numbers = _best_chain(table, spread_db)
            if len(members) < least:
                break
            chain = [pool[member] for member in members]
            centres = np.interp(np.arange(numbers[-1] + 1), numbers, table[members, 0])
            trains.append(_train(spectrogram, chain, numbers, centres))
            shots = np.concatenate([shots, centres])
    return trains


def _apart(events: list[Event], shots: np.ndarray) -> list[Event]:
    if not len(shots) or not events:
        return events
    distances = np.abs(np.array([event.centre for event in events])[:, None] - shots).min(axis=1)
    return [event for event, distance in zip(events, distances, strict=True) if distance > 1]


def _train(spectrogram: Spectrogram, chain: list[Event], numbers: np.ndarray, centres: np.ndarray) -> Train:
    """Time each shot by the rise of the whole band, which a call that overlaps it hardly moves."""
    hop_s, period = spectrogram.hop_s, float(np.median(np.diff(centres)))
    low_hz, high_hz = np.median([(event.low_hz, event.high_hz) for event in chain], axis=0)
    bins = slice(*np.searchsorted(spectrogram.frequencies, (low_hz - 0.01, high_hz + 0.01)))
    further = period * np.arange(1, _MISSES + 1)
    count, centres = len(centres), np.r_[centres, centres[0] - further, centres[-1] + further]
    reach = int(np.ceil(_slack(period) / hop_s))
    frames = np.rint((centres - spectrogram.times[0]) / hop_s).astype(int)[:, None] + np.arange(
        -reach, reach + 1
    )
    frames = frames.clip(0, len(spectrogram.times) - 1)
    ratio = spectrogram.ratio(frames, bins)
    peaks = spectrogram.times[frames[np.arange(len(frames)), np.log1p(ratio).sum(axis=2).argmax(axis=1)]]
    extents = [(peak - e.start, e.tail - peak) for e, peak in zip(chain, peaks[numbers], strict=True)]
    before, after = np.quantile(extents, 0.6, axis=0).clip(0) + hop_s
    after = min(after + 0.1 + 0.2 * after, period - before)
    return Train(
        peaks[:count] - before, peaks[count:] - before, float(before + after), float(low_hz), float(high_hz)
    )


@njit(cache=True, nogil=True)
def _slack(period: float) -> float:
    """Ships fire by distance, so the interval wanders with their speed."""
    return 0.3 + 0.06 * period


@njit(cache=True, nogil=True)
def _alike(a: np.ndarray, b: np.ndarray, spread_db: float) -> bool:
    shared, widest = min(a[2], b[2]) - max(a[1], b[1]), max(a[2] - a[1], b[2] - b[1])
    return bool(shared >= 0.5 * widest and abs(a[3] - b[3]) <= spread_db)


@njit(cache=True, nogil=True)
def _best_chain(table: np.ndarray, spread_db: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the most regular series as rows (time, low, high, level), and each row's shot number.

    Among dense clicks some always lie on a grid. So a series must be far likelier as a survey than as
    events at random times, at the rate at which its like occur around it.
    """
    count, best_evidence = len(table), _LEAST_EVIDENCE
    alike = np.zeros((count, count), np.bool_)
    rates = np.zeros(count)
    for a in range(count):
        for b in range(count):
            if abs(table[a, 0] - table[b, 0]) < (_MISSES + 2) * MAX_PERIOD_S:
                alike[a, b] = _alike(table[a], table[b], spread_db)
                rates[a] += (alike[a, b] and abs(table[a, 0] - table[b, 0]) < 60) / 120
    members, numbers = np.zeros(count, np.int64), np.zeros(count, np.int64)
    best = members[:0].copy(), numbers[:0].copy()
    for first in range(count):
        for second in range(first + 1, count):
            period = table[second, 0] - table[first, 0]
            if period > MAX_PERIOD_S:
                break
            if period < MIN_PERIOD_S or not alike[first, second]:
                continue
            members[0], members[1], numbers[1], size, step, evidence = first, second, 1, 2, 1, 0.0
            while step <= _MISSES + 1 and evidence > -_LEAST_EVIDENCE:
                last = members[size - 1]
                due, nearest, error = table[last, 0] + step * period, -1, _slack(period)
                for row in range(last + 1, count):
                    if table[row, 0] > due + error:
                        break
                    if abs(table[row, 0] - due) < error and alike[last, row]:
                        nearest, error = row, abs(table[row, 0] - due)
                if nearest < 0:
                    step += 1
                    continue
                jitter = _slack(period) / 3
                evidence += np.log(0.4 / jitter / rates[nearest]) - 0.5 * (error / jitter) ** 2
                evidence += (step - 1) * np.log(_MISSED_SHARE)
                members[size], numbers[size] = nearest, numbers[size - 1] + step
                back = max(0, size - 6)
                period = (table[nearest, 0] - table[members[back], 0]) / (numbers[size] - numbers[back])
                size, step = size + 1, 1
                if evidence > best_evidence:
                    best_evidence, best = evidence, (members[:size].copy(), numbers[:size].copy())
    return best

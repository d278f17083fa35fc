"""The loops that visit every sample of a recording, or every cell of a spectrogram."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def difference(counts: np.ndarray, steps: np.ndarray) -> None:
    for i in range(len(steps)):
        steps[i] = counts[i + 1] - counts[i]


@njit(cache=True, nogil=True)
def square(spectra: np.ndarray, first_bin: int, power: np.ndarray) -> None:
    for frame in range(power.shape[0]):
        row = spectra[frame, first_bin:]
        for k in range(power.shape[1]):
            power[frame, k] = row[k].real ** 2 + row[k].imag ** 2


@njit(cache=True, nogil=True)
def running_median(rows: np.ndarray, span: int) -> np.ndarray:
    """Return the median of every ``span`` rows in succession. Infinite rows are left out of it."""
    medians = np.empty((len(rows) - span + 1, rows.shape[1]), np.float32)
    for first in range(len(medians)):
        near = rows[first : first + span].copy()
        for end in range(span - 1, 0, -1):  # a bubble sort, as it does all columns at once
            for i in range(end):
                lower, upper = near[i], near[i + 1]
                for k in range(len(lower)):
                    lower[k], upper[k] = min(lower[k], upper[k]), max(lower[k], upper[k])
        known = np.isfinite(near[:, 0]).sum()
        lower, upper = near[max(known - 1, 0) // 2], near[known // 2]
        for k in range(len(lower)):
            medians[first, k] = (lower[k] + upper[k]) / 2
    return medians


@njit(cache=True, nogil=True)
def normalise(
    power: np.ndarray, background: np.ndarray, tiles: np.ndarray, frames: np.ndarray, bins: int
) -> np.ndarray:
    """Return power over background in the given frames. A frame numbered -1 is left empty."""
    ratio = np.zeros((len(frames), bins), np.float32)
    inverse = np.float32(1) / background
    for row, frame in enumerate(frames):
        if frame >= 0:
            tile = tiles[frame]
            for k in range(bins):
                ratio[row, k] = power[frame, k] * inverse[tile, k]
    return ratio


@njit(cache=True, nogil=True)
def median_ratio(
    power: np.ndarray, background: np.ndarray, tiles: np.ndarray, frames: np.ndarray, low: int, high: int
) -> float:
    """Return the median of power over background, in the given frames and the bins from low up to high."""
    bins = range(low, min(high, power.shape[1]))
    ratios = np.array([power[frame, k] / background[tiles[frame], k] for frame in frames for k in bins])
    return float(np.partition(ratios, len(ratios) // 2)[len(ratios) // 2]) if len(ratios) else np.nan


@njit(cache=True, nogil=True)
def smooth(ratio: np.ndarray, frames: int, bins: int) -> np.ndarray:
    """Return the mean over a box around each cell, with plain noise beyond the edges."""
    count, width = ratio.shape
    mean = np.zeros_like(ratio)
    sums = np.full(width + bins - 1, frames, np.float32)
    inner = sums[bins // 2 : bins // 2 + width]
    scale = np.float32(1 / (frames * bins))
    for row in range(count):
        inner[:] = 0
        for other in range(max(0, row - frames // 2), min(count, row + frames // 2 + 1)):
            for k in range(width):
                inner[k] += ratio[other, k]
        for shift in range(bins):
            shifted = sums[shift:]
            for k in range(width):
                mean[row, k] += shifted[k] * scale
    return mean


@njit(cache=True, nogil=True)
def regions(mean: np.ndarray, ratio: np.ndarray, seed: float, edge: float, depth: float) -> np.ndarray:
    """Find connected cells over ``edge`` that include one over ``seed``.

    The result has a row for each region, with the fields of a Candidate in frames and bins. Its bounds
    leave out cells weaker than ``depth`` times its strongest.
    """
    count, width = mean.shape
    flat = mean.ravel()
    seen = np.zeros(flat.size, np.bool_)
    cells = np.empty(flat.size, np.int32)
    found = []
    for start in range(flat.size):
        if not flat[start] > seed or seen[start]:
            continue
        cells[0], seen[start], size, done, peak, top = start, True, 1, 0, 0.0, 0.0
        while done < size:
            row, k = divmod(cells[done], width)
            peak, top = max(peak, ratio[row, k]), max(top, mean[row, k])
            done += 1
            for r in range(max(0, row - 1), min(count, row + 2)):
                for cell in range(r * width + max(0, k - 1), r * width + min(width, k + 2)):
                    if flat[cell] > edge and not seen[cell]:
                        cells[size], seen[cell] = cell, True
                        size += 1
        first, last, low, high, energy, moment = count, -1, width, -1, 0.0, 0.0
        for cell in cells[:size]:
            row, k = divmod(cell, width)
            value = ratio[row, k]
            if value > max(edge, peak * depth):
                first, last, low, high = min(first, row), max(last, row), min(low, k), max(high, k)
                energy, moment = energy + value, moment + value * row
        if last >= 0:
            margin = (top - 1) / (seed - 1)
            found.append((float(first), float(last), moment / energy, float(low), float(high), margin))
    table = np.empty((len(found), 6))
    for row, values in enumerate(found):
        for column in range(6):
            table[row, column] = values[column]
    return table


@njit(cache=True, nogil=True)
def middle(values: np.ndarray, noise: np.ndarray) -> tuple[float, float, float]:
    """Return the energy of complex values less the noise's, and where 5% and 95% of it are reached.

    Value i is taken as spread evenly from i - 1/2 to i + 1/2.
    """
    total = 0.0
    for i in range(len(values)):
        total += values[i].real ** 2 + values[i].imag ** 2 - noise[i]
    running, low, high = 0.0, np.nan, np.nan
    for i in range(len(values) if total > 0 else 0):
        part = values[i].real ** 2 + values[i].imag ** 2 - noise[i]
        running += part
        if np.isnan(low) and running >= 0.05 * total:
            low = i + 0.5 - (running - 0.05 * total) / part
        if np.isnan(high) and running >= 0.95 * total:
            high = i + 0.5 - (running - 0.95 * total) / part
    return total, low, high


@njit(cache=True, nogil=True)
def energy_between(values: np.ndarray, start: float, end: float) -> float:
    """Return the energy of complex values between two places, which are counted as in ``middle``."""
    total = 0.0
    for i in range(len(values)):
        total += (values[i].real ** 2 + values[i].imag ** 2) * max(
            0.0, min(end, i + 0.5) - max(start, i - 0.5)
        )
    return total

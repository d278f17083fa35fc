"""The loops that visit every cell of a spectrogram."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def square(spectra: np.ndarray, first_bin: int, power: np.ndarray) -> None:
    for frame in range(power.shape[0]):
        row = spectra[frame, first_bin:]
        for k in range(power.shape[1]):
            power[frame, k] = row[k].real ** 2 + row[k].imag ** 2


@njit(cache=True, nogil=True)
def normalise(power: np.ndarray, background: np.ndarray, tiles: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Power over background in the given frames. A frame numbered -1 is left empty."""
    ratio = np.zeros((len(frames), power.shape[1]), np.float32)
    inverse = np.float32(1) / background
    for row, frame in enumerate(frames):
        if frame >= 0:
            for k in range(power.shape[1]):
                ratio[row, k] = power[frame, k] * inverse[tiles[frame], k]
    return ratio


@njit(cache=True, nogil=True)
def smooth(ratio: np.ndarray, frames: int, bins: int) -> np.ndarray:
    """The mean over a box around each cell, with plain noise beyond the edges."""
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
    """Connected cells over ``edge`` that include one over ``seed``.

    Each row of the result has a region's first and last frame, first and last bin, the frame at its
    centre of energy, its energy, and the effective number of bins that it fills at one moment.
    Its bounds leave out cells weaker than ``depth`` times its strongest.
    """
    count, width = mean.shape
    flat = mean.ravel()
    seen = np.zeros(flat.size, np.bool_)
    cells = np.empty(flat.size, np.int32)
    sums, squares = np.zeros(count), np.zeros(count)
    found = []
    for start in range(flat.size):
        if not flat[start] > seed or seen[start]:
            continue
        cells[0], seen[start], size, done, peak = start, True, 1, 0, 0.0
        while done < size:
            row, k = divmod(cells[done], width)
            peak = max(peak, ratio[row, k])
            done += 1
            for r in range(max(0, row - 1), min(count, row + 2)):
                for cell in range(r * width + max(0, k - 1), r * width + min(width, k + 2)):
                    if flat[cell] > edge and not seen[cell]:
                        cells[size], seen[cell] = cell, True
                        size += 1
        first, last, low, high = count, -1, width, -1
        for cell in cells[:size]:
            row, k = divmod(cell, width)
            if ratio[row, k] > max(edge, peak * depth):
                first, last, low, high = min(first, row), max(last, row), min(low, k), max(high, k)
                sums[row] += ratio[row, k]
                squares[row] += ratio[row, k] ** 2
        if last < 0:
            continue
        energy = centre = filled = 0.0
        for row in range(first, last + 1):
            if sums[row]:
                energy += sums[row]
                centre += sums[row] * row
                filled += sums[row] ** 3 / squares[row]
            sums[row] = squares[row] = 0
        bounds = float(first), float(last), float(low), float(high)
        found.append((*bounds, centre / energy, energy, filled / energy))
    table = np.empty((len(found), 7))
    for row, values in enumerate(found):
        table[row] = values
    return table

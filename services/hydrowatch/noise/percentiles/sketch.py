"""A percentile sketch counts levels on a fixed grid with steps of 0.01 dB.

Sketches can be merged, do not depend on the order of their input, and are never off by more than half
a step. Marker-based estimators such as P² are not used, because they miss the P10 of an autocorrelated
week by as much as the changes that are being watched for.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

STEPS_PER_DB = 100


def to_steps(levels_db: ArrayLike) -> NDArray[np.int16]:
    return np.rint(np.multiply(levels_db, STEPS_PER_DB)).astype(np.int16)


class Sketch:
    def __init__(self) -> None:
        self._lowest = 0
        self._counts = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def add(self, steps: NDArray[np.int16]) -> Self:
        if len(steps):
            lowest = int(steps.min())
            self._include(lowest, np.bincount(steps.astype(np.int64) - lowest))
        return self

    def merge(self, other: "Sketch") -> Self:
        if len(other._counts):
            self._include(other._lowest, other._counts)
        return self

    def percentiles(self, percents: Sequence[float]) -> list[float]:
        """Percentiles are interpolated between neighbouring levels, as ``numpy.percentile`` does."""
        below = self._counts.cumsum()
        ranks = np.array(percents) / 100 * (below[-1] - 1)
        lower, upper = (
            np.searchsorted(below, rank, side="right") for rank in (np.floor(ranks), np.ceil(ranks))
        )
        levels: list[float] = (
            ((self._lowest + lower + (upper - lower) * (ranks % 1)) / STEPS_PER_DB).round(3).tolist()
        )
        return levels

    def _include(self, lowest: int, counts: NDArray[np.int64]) -> None:
        parts = [(lowest, counts), (self._lowest, self._counts)][: 2 if len(self._counts) else 1]
        self._lowest = min(start for start, _ in parts)
        self._counts = np.zeros(max(start + len(part) for start, part in parts) - self._lowest, np.int64)
        for start, part in parts:
            self._counts[start - self._lowest :][: len(part)] += part

"""How often each level occurs at each frequency. Such counts add up over days, as percentiles do not."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.spectra import WHOLE_HZ_BANDS, Floats, Spectra, band_edges_hz

STEP_DB = 0.1
_POOLED = 10
"""Each 1 Hz band has a row of its own. Above those, this many millidecade bands share one."""
_HEADER = struct.Struct("<iii")


class LevelCounts(NamedTuple):
    lowest: int
    """The level of the first column, in steps of ``STEP_DB``."""
    counts: NDArray[np.uint32]
    """(rows of frequency, levels)"""

    @classmethod
    def of(cls, spectra: Spectra) -> Self:
        known = ~np.isnan(spectra)
        if not known.any():
            return cls(0, np.zeros((0, 0), np.uint32))
        band = np.arange(spectra.shape[1])
        row = np.minimum(band, WHOLE_HZ_BANDS + (band - WHOLE_HZ_BANDS).clip(0) // _POOLED)
        steps = np.rint(spectra[known] / np.float32(STEP_DB)).astype(np.int64)
        lowest, shape = int(steps.min()), (row[-1] + 1, np.ptp(steps) + 1)
        cells = np.broadcast_to(row * shape[1] - lowest, spectra.shape)[known] + steps
        return cls(lowest, np.bincount(cells, minlength=shape[0] * shape[1]).astype(np.uint32).reshape(shape))

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if part.counts.size]
        lowest = min((part.lowest for part in parts), default=0)
        ends = [(len(part.counts), part.lowest - lowest + part.counts.shape[1]) for part in parts]
        counts = np.zeros(np.max([(0, 0), *ends], axis=0), np.uint32)
        for part, (rows, stop) in zip(parts, ends, strict=True):
            counts[:rows, part.lowest - lowest : stop] += part.counts
        return cls(lowest, counts)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        lowest, *shape = _HEADER.unpack_from(packed)
        return cls(lowest, np.frombuffer(zlib.decompress(packed[_HEADER.size :]), "<u4").reshape(shape))

    def pack(self) -> bytes:
        return _HEADER.pack(self.lowest, *self.counts.shape) + zlib.compress(
            self.counts.astype("<u4").data, 1
        )

    @property
    def edges_hz(self) -> Floats:
        edges = band_edges_hz(WHOLE_HZ_BANDS + _POOLED * len(self.counts))
        return np.append(edges[:WHOLE_HZ_BANDS], edges[WHOLE_HZ_BANDS::_POOLED])[: len(self.counts) + 1]

    @property
    def centres_hz(self) -> Floats:
        low, high = self.edges_hz[:-1], self.edges_hz[1:]
        return np.where(low < WHOLE_HZ_BANDS, high - 0.5, np.sqrt(low * high))

    def percentiles(self, percents: Sequence[float]) -> Floats:
        """Return (percentiles, rows) in dB, interpolated as ``numpy.percentile`` does."""
        below = self.counts.cumsum(axis=1, dtype=np.int64)
        ranks = np.outer(percents, below[:, -1] - 1) / 100
        lower, upper = ((below <= whole(ranks)[..., None]).sum(axis=2) for whole in (np.floor, np.ceil))
        levels = (self.lowest + lower + (upper - lower) * (ranks % 1)) * STEP_DB
        return np.where(below[:, -1] > 0, levels, np.nan)

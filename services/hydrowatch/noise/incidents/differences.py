"""One hydrophone's weekly offset from its partners, as a series of deviations.

They hear the same ocean, so the offset has no season. It is an unknown constant, plus white noise, plus a
part that wanders for some weeks. Weeks are counted from the site's first.
"""

from statistics import median
from typing import NamedTuple, Self

import numpy as np

from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.spectra import Floats
from hydrowatch.noise.episodes.deviations import FREE_DB, Deviations, Indices

_REFERENCE_WEEKS = 78
_LEAST_SCATTER_DB = 0.05
_OUTLIER_MADS = 6
_WANDER_AHEAD = 4
"""A difference that wanders strays further than it has so far. Its variance is taken this many times."""
_WANDER_WEEKS = 13
"""The wandering part's correlation falls by a factor of e in this time."""


class UsualOffset(NamedTuple):
    """What the weeks before some week say of a hydrophone's differences from its partners."""

    centres_db: Floats
    """The usual difference from each partner. NaN for one that has shared too few weeks."""
    weeks: Indices
    """The weeks that it was learned from."""
    offsets_db: Floats
    """The offsets in those weeks, with outliers pulled in."""
    white_db2: float
    wander_db2: float

    @classmethod
    def learn(cls, differences: Floats, spared_share: float = 0) -> Self | None:
        """``differences`` has a row for each partner. The latest ``spared_share`` of weeks is unused."""
        centres_db = np.full(len(differences), np.nan)
        for partner, row in enumerate(differences):
            if len(shared := row[np.isfinite(row)]) >= SHARED_WEEKS:
                centres_db[partner] = median(shared[-_REFERENCE_WEEKS:].tolist())
        offsets_db = medians(differences.T - centres_db)
        if not len(weeks := np.flatnonzero(np.isfinite(offsets_db))[-_REFERENCE_WEEKS:]):
            return None
        weeks = weeks[: max(SHARED_WEEKS, round(len(weeks) * (1 - spared_share)))]
        limit_db = _OUTLIER_MADS * max(median(np.abs(offsets_db[weeks]).tolist()), _LEAST_SCATTER_DB)
        values = offsets_db[weeks].clip(-limit_db, limit_db)
        total, white = values.var(ddof=1), np.mean(np.diff(values) ** 2) / 2
        # In a few weeks, white noise alone seems to wander.
        wander = max(total - white * (1 + 1.5 / np.sqrt(len(weeks))), 0)
        return cls(
            centres_db, weeks, values, max(total - wander, _LEAST_SCATTER_DB**2), wander * _WANDER_AHEAD
        )

    def offsets(self, differences: Floats) -> Floats:
        """Return each week's median over the partners of the difference from its usual value."""
        return medians(differences.T - self.centres_db)

    def deviations(self, weeks: Indices, offsets_db: Floats) -> Deviations:
        """Return the reference's own weeks, followed by these. A variance that all share frees their mean."""
        weeks, offsets_db = np.append(self.weeks, weeks), np.append(self.offsets_db, offsets_db)
        covariance = self.wander_db2 * np.exp(-np.abs(weeks[:, None] - weeks) / _WANDER_WEEKS)
        return Deviations.of(weeks, offsets_db, covariance + self.white_db2 * np.eye(len(weeks)) + FREE_DB)

    @property
    def u_db(self) -> float:
        """The standard uncertainty of one week's offset."""
        return float(np.sqrt(self.white_db2 + self.wander_db2))


def medians(rows: Floats) -> Floats:
    """Return the median of the finite values in each row, or NaN. ``np.nanmedian`` is far slower."""
    ordered = np.sort(rows)
    last, at = np.isfinite(rows).sum(axis=1) - 1, np.arange(len(rows))
    return np.asarray((ordered[at, last // 2] + ordered[at, -(-last // 2)]) / 2)

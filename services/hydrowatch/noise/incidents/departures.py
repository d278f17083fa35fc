"""A departure is a run of weeks in which one hydrophone reads higher or lower than the others of its site."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hydrowatch.noise.incidents.differences import LOOKBACK_WEEKS, Array

WEEKS_PER_YEAR = 365.25 / 7

_ENDED = 6
"""The log-likelihood ratio by which "it is back" must beat "it is still off"."""
_DRIFT_WEEKS, _DRIFT_SIGMAS = 5, 3
_STAGE_SIGMAS = 4

Outcome = Literal["open", "ended", "accepted", "lasted", "replaced"]


@dataclass
class Departure:
    """Weeks are counted from the site's first. ``offsets_db`` has the departure in each of ``weeks``."""

    channel: str
    partners: list[str]
    sign: int
    onset: int
    raised: int
    scatter_db: float
    reference_u_db: float
    certain: bool
    """False if only two hydrophones were compared, and nothing else tells which of them changed."""
    weeks: list[int] = field(default_factory=list)
    offsets_db: list[float] = field(default_factory=list)
    now: int = 0
    """The latest week that was looked at."""
    outcome: Outcome = "open"
    _back: float = 0
    _weeks_back: int = 0

    def add(self, week: int, offset_db: float, min_shift_db: float) -> None:
        """Take one more week, and end the departure if the latest weeks are back with the others."""
        if week > self.raised:
            off_db = min(abs(self.size()[0]), max(min_shift_db, 4 * self.scatter_db))
            self._back = max(
                self._back + off_db * (off_db / 2 - self.sign * offset_db) / self.scatter_db**2, 0
            )
            self._weeks_back = self._weeks_back + 1 if self._back else 0
        self.weeks.append(week)
        self.offsets_db.append(offset_db)
        self.now = week
        if self._back > _ENDED and self._weeks_back > 1:
            self.outcome = "ended"

    @property
    def last(self) -> int:
        """The latest week in which the hydrophone was off."""
        return self.weeks[-1 - self._weeks_back]

    @property
    def peak_db(self) -> float:
        return max(self.sign * offset for offset in self.offsets_db)

    def size(self) -> tuple[float, float, float | None]:
        """Return how far off it is, the uncertainty of that, and its rate in dB a year if it is drifting."""
        end = len(self.weeks) - self._weeks_back
        weeks, offsets = (np.array(v[:end][-LOOKBACK_WEEKS:], float) for v in (self.weeks, self.offsets_db))
        gain, stage = _best_stage(offsets)
        if len(weeks) >= _DRIFT_WEEKS:
            weeks -= weeks.mean()
            slope = weeks @ offsets / (weeks @ weeks)
            if slope**2 * (weeks @ weeks) > max(gain, (_DRIFT_SIGMAS * self.scatter_db) ** 2):
                u_db = self._uncertainty(1 / len(weeks) + weeks[-1] ** 2 / (weeks @ weeks))
                return float(offsets.mean() + slope * weeks[-1]), u_db, float(slope * WEEKS_PER_YEAR)
        level = offsets[stage:] if gain > (_STAGE_SIGMAS * self.scatter_db) ** 2 else offsets
        return float(level.mean()), self._uncertainty(1 / len(level)), None

    def _uncertainty(self, squares: float) -> float:
        return float(np.sqrt(self.scatter_db**2 * squares + self.reference_u_db**2))


def _best_stage(values: Array) -> tuple[float, int]:
    """Return the most that a step within the values takes off their sum of squares, and where it is."""
    if (count := len(values)) < 2:
        return 0, 0
    first = np.arange(1, count)
    gains = np.cumsum(values - np.mean(values))[:-1] ** 2 * count / (first * (count - first))
    return float(gains.max()), int(gains.argmax()) + 1

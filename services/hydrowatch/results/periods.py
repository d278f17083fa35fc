"""Means and percentiles of a channel's levels by day, week, month, quarter or year."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import log10
from typing import Any, Literal

import numpy as np
import pandas as pd

from hydrowatch.core import times
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.sketch import Sketch, to_steps
from hydrowatch.results.reader import Reader
from hydrowatch.results.record import UNUSABLE, Integers, LevelRows

Period = Literal["day", "week", "month", "quarter", "year"]

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


@dataclass
class _Totals:
    """What is gathered of one band in one period. Each row counts by its minutes."""

    sketch: Sketch = field(default_factory=Sketch)
    starts_ns: dict[int, list[Integers]] = field(default_factory=lambda: defaultdict(list))
    """The starts of the rows, by their length."""
    sources: set[str] = field(default_factory=set)
    power: float = 0
    above: int = 0
    approximate: int = 0

    def add(self, rows: LevelRows, above_db: float) -> None:
        self.starts_ns[rows.step_ns].append(rows.starts_ns)
        if rows.band != UNUSABLE:
            self.sketch.add(to_steps(rows.db).repeat(rows.minutes))
            self.sources.add(rows.source)
            self.power += float(rows.minutes @ 10 ** (rows.db / 10))
            self.above += int(rows.minutes @ (rows.db > above_db))
            self.approximate += int(rows.minutes @ rows.approximate)

    def times(self) -> tuple[Integers, int]:
        """Return the time that the rows cover, as the starts of equal pieces and the length of those."""
        unit_ns = max(int(np.gcd.reduce([times.DAY, *self.starts_ns])), times.MINUTE)
        pieces = [
            np.add.outer(np.concatenate(starts), np.arange(0, step_ns, unit_ns)).ravel()
            for step_ns, starts in self.starts_ns.items()
        ]
        return np.concatenate([np.zeros(0, np.int64), *pieces]), unit_ns


def summarize(
    record: Iterable[LevelRows], period: Period, min_coverage: float, above_db: Mapping[str, float] = {}
) -> Iterator[dict[str, Any]]:
    """Yield a row for each band and period. Percentiles follow the rule for weeks. A mean is always given.

    ``above_db`` has, by band, the density for ``share_above``.
    """
    totals: dict[tuple[str, int], _Totals] = defaultdict(_Totals)
    for rows in record:
        periods_ns = period_starts(rows.starts_ns, period)
        for start_ns in np.unique(periods_ns).tolist():
            totals[rows.band, start_ns].add(
                rows.where(periods_ns == start_ns), above_db.get(rows.band, np.inf)
            )
    for band, start_ns in sorted(slot for slot in totals if slot[0] != UNUSABLE):
        own, period_ns = totals[band, start_ns], next_start(start_ns + 1, period) - start_ns
        spread = coverage.spread(*own.times(), period_ns, totals[UNUSABLE, start_ns].times()[0])
        yield coverage.summarize(own.sketch, spread, period_ns, min_coverage) | {
            "band": band,
            period: start_ns,
            "mean_db": round(10 * log10(own.power / len(own.sketch)), 3),
            "approximate_minutes": own.approximate,
            "source": " ".join(sorted(own.sources)),
            "averaging": " ".join(_length(step_ns) for step_ns in sorted(own.starts_ns)),
            "share_above": round(own.above / len(own.sketch), 6),
        }


def not_comparable(averagings: Iterable[str]) -> str:
    """Return a caution if these values of ``averaging`` name rows of different lengths."""
    if len(lengths := sorted({length for own in averagings for length in own.split()}, key=pd.Timedelta)) < 2:
        return ""
    return (
        f"The levels are averages over {' and '.join(lengths)}. Their means are comparable. Their "
        "percentiles and shares of time are not, because a longer average evens out loud and quiet minutes."
    )


def _length(step_ns: int) -> str:
    return f"{step_ns / times.MINUTE:g}min" if step_ns % times.HOUR else f"{step_ns // times.HOUR}h"


def whole_periods(reader: Reader, period: Period) -> Reader:
    """Select each period that starts within the selection, whole."""
    return reader.between(next_start(reader.start_ns, period), next_start(reader.end_ns, period))


def period_starts(times_ns: Integers, period: Period) -> Integers:
    if period not in _MONTHS:
        return times_ns - (times_ns - times.FIRST_MONDAY) % (times.DAY if period == "day" else times.WEEK)
    months = times_ns.astype("datetime64[ns]").astype("datetime64[M]").astype(np.int64)
    return (
        (months - months % _MONTHS[period]).astype("datetime64[M]").astype("datetime64[ns]").astype(np.int64)
    )


def next_start(time_ns: int, period: Period) -> int:
    """Return the first start of a period at or after this time."""
    longest_ns = times.DAY * (31 * _MONTHS[period] if period in _MONTHS else 7 if period == "week" else 1)
    if time_ns > times.LATEST - longest_ns:
        return times.LATEST
    return int(period_starts(period_starts(np.array([time_ns - 1]), period) + longest_ns, period)[0])

"""These rules decide whether a week has percentiles.

A week counts if its minutes are spread over it, so a recorder that listens for ten minutes an hour does
as well as one that never stops.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import PERCENTILES, WeeklyLevels
from hydrowatch.core.spans import Span
from hydrowatch.core.times import DAY, HOUR, MINUTE, WEEK
from hydrowatch.noise.percentiles.sketch import Sketch

LEFT_OUT = "the operator's log leaves its time out"

_FEWEST_MINUTES_A_WEEK = 100
"""With fewer, P10 rests on under ten minutes."""
_PARTIAL_MINUTES = 2
"""A pause of a duty cycle may begin and end with a part of a minute, which is unusable."""
_HARMLESS_NS = 3 * HOUR
"""This much of a week, 2% of it, hardly moves its P10 whatever the levels were."""


def spread(starts_ns: ArrayLike, step_ns: int, period_ns: int, unusable_ns: ArrayLike = ()) -> float:
    """Return the share of a period that levels stand for, each of which covers ``step_ns`` from its start.

    A level also stands for the pause after it, if that lasts at most a day and a seventh of the period.
    A run of unusable minutes is no pause, because the minutes between such runs are not a fair sample.
    """
    starts = np.unique(np.asarray(starts_ns, np.int64))
    if not starts.size:
        return 0.0
    ends = np.append(starts[1:], starts[0] + period_ns)
    unusable = np.asarray(unusable_ns, np.int64)
    unusable = np.sort(np.where(unusable < starts[0], unusable + period_ns, unusable))
    faults = np.searchsorted(unusable, ends) - np.searchsorted(unusable, starts)
    pauses = (ends - starts - step_ns <= min(DAY, period_ns // 7)) & (faults <= _PARTIAL_MINUTES)
    return round(min(float(np.where(pauses, ends - starts, step_ns).sum() / period_ns), 1.0), 4)


def why_thin(coverage: float, share: float | None, min_coverage: float) -> str:
    """Say why a period with this coverage and spread has no percentiles, or return "" if it has them."""
    if not coverage:
        return "it has no usable minute"
    if max(coverage, share or 0) < min_coverage:
        found = f"{max(coverage, share or 0):.0%}"
        return f"its usable minutes are spread over {found} of it, and {min_coverage:.0%} is needed"
    if coverage < min(min_coverage, round(_FEWEST_MINUTES_A_WEEK * MINUTE / WEEK, 4)):
        return f"it has fewer than {_FEWEST_MINUTES_A_WEEK} usable minutes"
    return ""


def summarize(
    sketch: Sketch, share: float, period_ns: int, min_coverage: float, step_ns: int = MINUTE
) -> dict[str, Any]:
    """Give a period's minutes, coverage and spread, and either its percentiles or why it has none."""
    covered_ns = min(len(sketch) * step_ns, period_ns)
    coverage = covered_ns / period_ns
    summary = {"minutes": covered_ns // MINUTE, "coverage": round(coverage, 4), "spread": share}
    if reason := why_thin(coverage, share, min_coverage):
        return summary | {"reason": reason}
    return summary | dict(zip((f"p{p}" for p in PERCENTILES), sketch.percentiles(PERCENTILES), strict=True))


def left_out(events: Iterable[Event]) -> list[Span]:
    return sorted(span for event in events if (span := event.left_out))


def touched(week_ns: int, spans: Iterable[Span]) -> int:
    """Return the nanoseconds of a week that the spans cover. Where they overlap, both count."""
    return sum(max(min(end, week_ns + WEEK) - max(start, week_ns), 0) for start, end in spans)


def judge_imported(week: WeeklyLevels, spans: Sequence[Span], min_coverage: float) -> WeeklyLevels:
    """Apply the rules to a week that was computed elsewhere, from which no minute can be taken out."""
    coverage = week.minutes * MINUTE / WEEK if week.coverage is None and week.minutes else week.coverage
    reason = "" if coverage is None else why_thin(coverage, week.spread, min_coverage)
    if touched(week.week_ns, spans) > _HARMLESS_NS:
        reason = LEFT_OUT
    fields = {name: getattr(week, name) for name in WeeklyLevels.__struct_fields__}
    fields |= {"status": "imported", "revision": 0}
    if reason:
        fields |= {f"p{p}": None for p in PERCENTILES} | {"daily_p10": [], "daily_minutes": []}
        fields |= {"status": "thin", "reason": reason, "provisional_p10": week.p10}
    return WeeklyLevels(**fields)


def counted(
    weeks: Iterable[WeeklyLevels], events: Sequence[Event], min_coverage: float
) -> list[WeeklyLevels]:
    """Return imported weeks as the percentiles service would publish them, and others as they are."""
    spans = {name: left_out(e for e in events if e.channel == name) for name in {e.channel for e in events}}
    return [
        judge_imported(week, spans.get(week.channel, ()), min_coverage) if week.status == "imported" else week
        for week in weeks
    ]

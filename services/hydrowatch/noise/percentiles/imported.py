"""Weeks from history that was computed elsewhere: from imported rows, or as imported whole."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.levels import ImportedWeek, WeeklyLevels
from hydrowatch.core.spans import Span
from hydrowatch.core.times import MINUTE, SECOND, WEEK
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.sketch import Sketch


class Standing(NamedTuple):
    """The rows of one message that no later import has replaced."""

    message: ImportedLevels
    offsets_s: NDArray[np.int64]
    steps: NDArray[np.int16]


def standing_rows(messages: Iterable[ImportedLevels]) -> list[Standing]:
    """Merge the messages of one band and week, and return those that keep rows, earliest first.

    A row gives way to any row of a higher revision with which it shares over half of the shorter one.
    """
    standing, later = [], list[tuple[NDArray[np.int64], int]]()
    for message in sorted(messages, key=lambda m: (m.revision, m.id), reverse=True):
        offsets_s = np.frombuffer(message.offsets, "<u4").astype(np.int64)
        kept = np.ones(len(offsets_s), bool)
        for starts_s, step_s in later:
            half_s = min(step_s, message.step_s) / 2
            first = starts_s.searchsorted(offsets_s - step_s + half_s, "right")
            kept &= first >= starts_s.searchsorted(offsets_s + message.step_s - half_s)
        later.append((offsets_s, message.step_s))
        if kept.any():
            standing.append(Standing(message, offsets_s[kept], np.frombuffer(message.levels, "<i2")[kept]))
    return sorted(standing, key=lambda rows: rows.offsets_s[0])


def imported_weeks(
    whole: Iterable[ImportedWeek],
    rows: Iterable[ImportedLevels],
    left_out: Sequence[Span],
    min_coverage: float,
) -> dict[tuple[int, str], WeeklyLevels]:
    """Return the weeks by start and band. Rows outrank a week that was imported whole, unless too few."""
    latest = {(week.week_ns, week.band): week for week in sorted(whole, key=lambda week: week.revision)}
    weeks = {slot: coverage.judge_imported(week, left_out, min_coverage) for slot, week in latest.items()}
    by_slot = defaultdict(list)
    for message in rows:
        by_slot[message.time_ns, message.band].append(message)
    for slot, messages in by_slot.items():
        week = _week_of(standing_rows(messages), left_out, min_coverage)
        if week.p10 is not None or slot not in weeks:
            weeks[slot] = week
    return weeks


def _week_of(standing: list[Standing], left_out: Sequence[Span], min_coverage: float) -> WeeklyLevels:
    """If all rows last as long, each counts once. Otherwise each counts by its minutes."""
    first = standing[0].message
    uniform = all(rows.message.step_s == first.step_s for rows in standing)
    unit_ns = first.step_s * SECOND if uniform else MINUTE
    sketch, covered_ns = Sketch(), []
    for message, offsets_s, steps in standing:
        starts_ns, step_ns = message.time_ns + offsets_s * SECOND, message.step_s * SECOND
        kept = np.ones(len(steps), bool)
        for start_ns, end_ns in left_out:
            kept &= (starts_ns + step_ns <= start_ns) | (starts_ns >= end_ns)
        units = round(step_ns / unit_ns)
        sketch.add(steps[kept].repeat(units))
        covered_ns.append(np.add.outer(starts_ns[kept], np.arange(units) * unit_ns).ravel())
    units_ns = np.concatenate(covered_ns)
    spread = coverage.spread(units_ns, unit_ns, WEEK)
    summary = coverage.summarize(sketch, spread, WEEK, min_coverage, unit_ns)
    touched = coverage.touched(first.time_ns, left_out)
    if "reason" in summary and touched and spread + touched / WEEK >= min_coverage:
        summary["reason"] = coverage.LEFT_OUT
    return WeeklyLevels(
        channel=first.channel,
        band=first.band,
        week_ns=first.time_ns,
        status="thin" if "reason" in summary else "imported",
        calibrations=list(dict.fromkeys(rows.message.calibration for rows in standing)),
        until_ns=int(units_ns.max()) + unit_ns if len(units_ns) else None,
        **summary,
    )


def combine(measured: WeeklyLevels | None, imported: WeeklyLevels) -> WeeklyLevels:
    """Choose the week that stands. A measured one notes the imported P10, which shows their offset."""
    if measured is None or (measured.status != "final" and imported.p10 is not None):
        return imported
    if imported.p10 is not None and len(imported.calibrations) == 1:
        measured.imported_p10, measured.imported_from = imported.p10, imported.calibrations[0]
    return measured

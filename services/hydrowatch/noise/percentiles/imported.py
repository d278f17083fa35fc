"""Weeks from history that was computed elsewhere: from imported rows, or as imported whole."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import msgpack, structs
from numpy.typing import NDArray

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.levels import ImportedWeek, WeeklyLevels
from hydrowatch.core.service import State
from hydrowatch.core.times import LATEST, MINUTE, SECOND, WEEK, week_start
from hydrowatch.noise.percentiles import coverage
from hydrowatch.noise.percentiles.sketch import Sketch

_PAGE_NS = 26 * WEEK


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


class ImportedHistory:
    """One channel's imported rows and weeks, in the state of the percentiles service."""

    def __init__(self, state: State, is_new: bool) -> None:
        self._state = state
        self.starts_ns = (saved := state.get("imported", set[int])) or set()
        """The weeks for which anything has been imported."""
        if saved is None:  # Version 0.1.0 kept no list of them.
            pages = [] if is_new else range(LATEST // _PAGE_NS)
            self.starts_ns = {week_ns for number in pages for week_ns, _ in self._page(number)}
            state.put("imported", self.starts_ns)

    def add_weeks(self, weeks: Sequence[ImportedWeek]) -> set[int]:
        pages: dict[int, dict[tuple[int, str], ImportedWeek]] = {}
        for week in weeks:
            if week.week_ns != week_start(week.week_ns):
                raise InputError(
                    f"an imported week of {week.channel} does not start on a Monday at 00:00 UTC"
                )
            if (number := week.week_ns // _PAGE_NS) not in pages:
                pages[number] = self._page(number)
            if week.revision >= pages[number].get((week.week_ns, week.band), week).revision:
                pages[number][week.week_ns, week.band] = week
        for number, page in pages.items():
            self._state.put(f"imported/{number}", list(page.values()))
        return self._listed({week.week_ns for week in weeks})

    def add_rows(self, messages: Sequence[ImportedLevels]) -> set[int]:
        for week_ns, new in _grouped(messages, "time_ns").items():
            held = {(message.band, message.id): message for message in self._rows(week_ns)}
            for message in new:
                if message.revision >= held.get((message.band, message.id), message).revision:
                    held[message.band, message.id] = message
            self._state.put(f"rows/{week_ns // WEEK}", zlib.compress(msgpack.encode([*held.values()]), 1))
        return self._listed({message.time_ns for message in messages})

    def restore_weeks(self, stored: Sequence[WeeklyLevels]) -> None:
        """Take back the weeks that were imported whole, which alone have no calibration and no days."""
        whole = []
        for week in (week for week in stored if not week.calibrations):
            if week.status == "imported":
                whole.append(ImportedWeek(**structs.asdict(week)))
            elif week.status == "thin" and week.provisional_p10 is not None:  # It was set aside.
                undone = structs.replace(week, p10=week.provisional_p10, provisional_p10=None, reason="")
                whole.append(ImportedWeek(**structs.asdict(undone)))
        self.add_weeks(whole)

    def weeks(
        self, starts_ns: set[int], left_out: Sequence[coverage.Span], min_coverage: float
    ) -> dict[tuple[int, str], WeeklyLevels]:
        """Return these weeks by start and band. Rows outrank a whole week, unless they are too few."""
        starts_ns = starts_ns & self.starts_ns
        weeks = {
            slot: coverage.judge_imported(week, left_out, min_coverage)
            for number in {week_ns // _PAGE_NS for week_ns in starts_ns}
            for slot, week in self._page(number).items()
            if week.week_ns in starts_ns
        }
        for week_ns in starts_ns:
            for band, messages in _grouped(self._rows(week_ns), "band").items():
                week = _week_of(standing_rows(messages), left_out, min_coverage)
                if week.p10 is not None or (week_ns, band) not in weeks:
                    weeks[week_ns, band] = week
        return weeks

    def _listed(self, starts_ns: set[int]) -> set[int]:
        if not starts_ns <= self.starts_ns:
            self.starts_ns |= starts_ns
            self._state.put("imported", self.starts_ns)
        return starts_ns

    def _page(self, number: int) -> dict[tuple[int, str], ImportedWeek]:
        weeks = self._state.get(f"imported/{number}", list[ImportedWeek]) or []
        return {(week.week_ns, week.band): week for week in weeks}

    def _rows(self, week_ns: int) -> list[ImportedLevels]:
        saved = self._state.get(f"rows/{week_ns // WEEK}", bytes)
        return msgpack.decode(zlib.decompress(saved), type=list[ImportedLevels]) if saved else []


def _week_of(
    standing: list[Standing], left_out: Sequence[coverage.Span], min_coverage: float
) -> WeeklyLevels:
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


def _grouped(messages: Iterable[ImportedLevels], field: str) -> dict:
    groups = defaultdict(list)
    for message in messages:
        groups[getattr(message, field)].append(message)
    return groups

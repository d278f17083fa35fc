"""What the levels service remembers of published minutes, so that late and repeated data comes out right."""

import zlib
from array import array

import msgspec

from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stretches import FinishedMinute
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, MINUTE, SECOND, week_start
from hydrowatch.noise.retention import Retention, days_of
from hydrowatch.waveform.copies import precedence

# A minute has two saved integers. The first describes its result, and the second the copy that it came from.
_COVERAGE, _WHOLE, _PUBLISHED, _METHOD_SHIFT = 0x3FF, 0x400, 0x800, 12
_REPLAYED = 1 << 44
_TAIL_SHIFT, _RANK_SHIFT, _DISPUTED, _BEGAN_SHIFT = 8, 16, 1 << 23, 24
_HIGHEST_RANK, _BEGAN_UNIT_NS = 127, SECOND // 50
_SCREENING = 2
"""More data may cost this many thousandths of coverage, by showing a few samples to be flat."""
_RECENT_LIVE, _RECENT_REPLAYED = 120, 1500
"""So many results stay in memory, to be flagged if a copy that loses to them comes."""


class PublishedMinutes:
    """Decides whether a result replaces the one that stands for its minute."""

    def __init__(self, state: State, settings: LevelsSettings, kept: Retention) -> None:
        self._kept = kept
        self._state, self._min_coverage = state, round(1000 * settings.min_coverage)
        method = f"{settings.edges()} {settings.min_coverage} {settings.spectrum_max_hz}"
        self._settings = zlib.crc32(method.encode())
        self._days: dict[int, tuple[array[int], array[int]]] = {}
        self._recent: dict[int, bytes] = {}

    def admit(self, minute: FinishedMinute, replayed: bool) -> MinuteLevels | None:
        """Return what to publish: this result, the standing one with a new flag, or nothing."""
        result = minute.result
        results, copies, slot = self._slot(result.time_ns)
        coverage, method = round(1000 * result.coverage), self._method(result)
        rank, began = min(minute.rank, _HIGHEST_RANK), minute.began_ns // _BEGAN_UNIT_NS
        disputed = "overlap" in result.flags
        if standing := results[slot]:
            copy, was_replayed = copies[slot], bool(standing & _REPLAYED)
            corrects = replayed and not was_replayed
            its_rank, its_began = copy >> _RANK_SHIFT & _HIGHEST_RANK, copy >> _BEGAN_SHIFT
            if _differ(minute.head, copy & 0xFF) or _differ(minute.tail, copy >> _TAIL_SHIFT & 0xFF):
                ours = precedence(result.coverage, rank, began, replayed)
                theirs = precedence((standing & _COVERAGE) / 1000, its_rank, its_began, was_replayed)
                if ours < theirs or (ours == theirs and not self._is_quieter(result)):
                    return None if corrects else self._flag_standing(result.time_ns)
                disputed |= not corrects
            elif self._is_poorer(standing, coverage, method, minute.whole):
                return None
            elif copy and not corrects:
                rank, began = max(rank, its_rank), min(began, its_began)
                disputed |= bool(copy & _DISPUTED)
                replayed |= was_replayed
        results[slot] = method << _METHOD_SHIFT | _PUBLISHED | _WHOLE * minute.whole | coverage
        results[slot] |= _REPLAYED * replayed
        checksums = minute.tail << _TAIL_SHIFT | minute.head
        copies[slot] = began << _BEGAN_SHIFT | _DISPUTED * disputed | rank << _RANK_SHIFT | checksums
        self._remember(result, replayed)
        return _flagged(result) if disputed else result

    def recall(self, result: MinuteLevels) -> None:
        """Let a stored result stand, so that a part of its records cannot replace it."""
        results, _, slot = self._slot(result.time_ns)
        results[slot] = self._method(result) << _METHOD_SHIFT | _PUBLISHED | round(1000 * result.coverage)

    def remove(self, start_ns: int, end_ns: int) -> list[int]:
        """Forget the minutes that start within a span, and return those of them that were known."""
        for week_ns in self._kept.remove(start_ns, end_ns):
            self._slot(week_ns)
        removed = []
        for day in {*self._days, *map(int, self._state.names("ledger"))}:
            first_ns = max(start_ns + -start_ns % MINUTE, day * DAY)
            for time_ns in range(first_ns, min(end_ns, (day + 1) * DAY), MINUTE):
                results, copies, slot = self._slot(time_ns)
                removed += [time_ns] * bool(results[slot])
                results[slot] = copies[slot] = 0
                self._recent.pop(time_ns, None)
        return removed

    def __contains__(self, time_ns: int) -> bool:
        results, _, slot = self._slot(time_ns)
        return bool(results[slot] & _PUBLISHED)

    def coverage(self, time_ns: int) -> float:
        """Return the coverage of the result that stands."""
        results, _, slot = self._slot(time_ns)
        return (results[slot] & _COVERAGE) / 1000

    def is_settled(self, result: MinuteLevels) -> bool:
        """Tell whether the minute stands whole, computed as this result was."""
        results, _, slot = self._slot(result.time_ns)
        return bool(results[slot] & _WHOLE) and _method_of(results[slot]) == self._method(result)

    def drop_old(self, now_ns: int) -> bool:
        """Delete what is known of old weeks, and tell whether there was any."""
        weeks = self._kept.drop_old(now_ns)
        for day in (day for week_ns in weeks for day in days_of(week_ns)):
            self._days.pop(day, None)
            self._state.delete(f"ledger/{day}")
        return bool(weeks)

    def save(self) -> None:
        self._kept.save()
        for day, (results, copies) in self._days.items():
            self._state.put(f"ledger/{day}", zlib.compress(results + copies, 1))
        self._days.clear()

    def _is_poorer(self, standing: int, coverage: int, method: int, whole: bool) -> bool:
        if method != _method_of(standing):
            return coverage < min(standing & _COVERAGE, self._min_coverage) - _SCREENING
        return (bool(standing & _WHOLE) and not whole) or coverage < (standing & _COVERAGE) - _SCREENING

    def _is_quieter(self, result: MinuteLevels) -> bool:
        standing = self._standing(result.time_ns)
        return standing is not None and sum(result.levels.values()) < sum(standing.levels.values())

    def _flag_standing(self, time_ns: int) -> MinuteLevels | None:
        _, copies, slot = self._slot(time_ns)
        standing = None if copies[slot] & _DISPUTED else self._standing(time_ns)
        copies[slot] |= _DISPUTED
        return _flagged(standing) if standing else None

    def _standing(self, time_ns: int) -> MinuteLevels | None:
        data = self._recent.get(time_ns)
        return msgspec.msgpack.decode(data, type=MinuteLevels) if data else None

    def _remember(self, result: MinuteLevels, replayed: bool) -> None:
        self._recent[result.time_ns] = msgspec.msgpack.encode(result)
        most = _RECENT_REPLAYED if replayed else _RECENT_LIVE
        if len(self._recent) > 1.2 * most:
            self._recent = dict(list(self._recent.items())[-most:])

    def _method(self, result: MinuteLevels) -> int:
        return zlib.crc32(result.calibration.encode(), self._settings)

    def _slot(self, time_ns: int) -> tuple["array[int]", "array[int]", int]:
        day, into_ns = divmod(time_ns, DAY)
        if day not in self._days:
            for result in self._kept.use(week_start(time_ns)) or ():
                self.recall(result)
        if day not in self._days:
            saved, count = self._state.get(f"ledger/{day}", bytes), DAY // MINUTE
            entries = array("q", (zlib.decompress(saved) if saved else b"").ljust(16 * count, b"\0"))
            self._days[day] = entries[:count], entries[count:]
        return *self._days[day], into_ns // MINUTE


def _method_of(standing: int) -> int:
    return (standing & _REPLAYED - 1) >> _METHOD_SHIFT


def _differ(checksum: int, other: int) -> bool:
    return bool(checksum and other and checksum != other)


def _flagged(result: MinuteLevels) -> MinuteLevels:
    if "overlap" not in result.flags:
        result.flags = f"{result.flags} overlap".strip()
    return result

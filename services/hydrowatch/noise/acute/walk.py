"""Walks through the days in order, and goes back when earlier rows change.

What the patterns remember is saved at the start of each day, with a summary of the day before. So late or
corrected rows are judged from the start of their day, up to where nothing differs from before any more.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar

from msgspec import Struct, msgpack

from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.rows import Complete, Pages
from hydrowatch.core.service import Results, Service
from hydrowatch.core.spans import Span
from hydrowatch.core.times import DAY, LATEST
from hydrowatch.noise.acute.history import History
from hydrowatch.noise.acute.readings import Readings
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.usual import DAYS, Usual

Subject = tuple[str, ...]
"""One channel stands for its levels, and two for the levels of the first less those of the second."""

ALL_TIME = 0, LATEST
_PAGE_DAYS = 32


class _Point(Struct):
    """A point of the walk."""

    day: int = -1
    at_ns: int = 0
    """All rows that start before this time have been judged."""
    memory: bytes = msgpack.encode({})
    usual: dict[Subject, Usual] | None = None


class _Morning(Struct):
    """What the patterns remember at the start of a day, and the summary of the day with rows before it."""

    day: int
    memory: bytes
    summary_day: int
    summary: dict[Subject, Usual]


class Walk(ABC):
    memory_kind: ClassVar[Any]

    def __init__(self, name: str, histories: list[History], service: Service) -> None:
        self._name, self._service, self.settings = name, service, service.context.settings.acute
        self.histories = {history.channel: history for history in histories}
        self._mornings = Pages[_Morning](service.state, f"mornings/{name}", _Morning, _PAGE_DAYS)
        self.head = service.state.get(f"head/{name}", _Point) or _Point()

    @abstractmethod
    def load(self, start_ns: int, end_ns: int) -> dict[Subject, Readings]:
        """Return the rows of a part of one day, for each subject that has any."""

    @abstractmethod
    def judge(
        self, memory: Any, rows: dict[Subject, Readings], usual: dict[Subject, Usual], ended: list[Finding]
    ) -> None:
        """Bring the memory up to date, and add the findings that end."""

    @abstractmethod
    def spells(self, memory: Any) -> Iterable[Spell | None]: ...

    @abstractmethod
    def makes(self, finding: Finding) -> bool: ...

    def days(self) -> set[int]:
        return set().union(*(history.days for history in self.histories.values()))

    def run(self, stale: Span, until_ns: int) -> Results:
        """Judge the rows that start before ``until_ns``, after those of the ``stale`` span have changed.

        ``until_ns`` must not be less than in the run before, unless ``ALL_TIME`` is stale.
        """
        if until_ns <= self.head.at_ns <= stale[0] and stale != ALL_TIME:
            return []
        for number in self._mornings.numbers() if stale == ALL_TIME else ():
            self._mornings.put(number, [])
        pages = cache(lambda number: {one.day: one for one in self._mornings.get(number) or ()})

        def morning_of(day: int) -> _Morning | None:
            return pages(day // _PAGE_DAYS).get(day)

        days, start = self.days(), self.head
        if again := stale[0] < start.at_ns or stale == ALL_TIME:
            before = map(morning_of, sorted((d for d in days if d <= stale[0] // DAY), reverse=True))
            start = next((_Point(one.day, one.day * DAY, one.memory) for one in before if one), _Point())
        day, at_ns, usual = start.day, start.at_ns, start.usual
        memory, found = msgpack.decode(start.memory, type=self.memory_kind), list[Finding]()
        told = [] if again else self._open(memory)
        whole, differs_until = None, (stale[1] - 1) // DAY
        for next_day in sorted(d for d in days if day <= d and d * DAY < until_ns):
            if next_day > day:
                whole = whole or (self.load(day * DAY, (day + 1) * DAY) if day >= 0 else {})
                summary = {subject: Usual.of_day(rows) for subject, rows in whole.items()}
                morning = _Morning(next_day, msgpack.encode(memory), day, summary)
                if morning != (old := morning_of(next_day)):
                    differs_until = max(differs_until, next_day + DAYS * (not old or old.summary != summary))
                    (page := pages(next_day // _PAGE_DAYS))[next_day] = morning
                    self._mornings.put(next_day // _PAGE_DAYS, list(page.values()))
                elif differs_until < next_day <= self.head.day:
                    return self._in_place_of(found, start.at_ns, next_day * DAY)
                day, at_ns, usual = next_day, next_day * DAY, None
            usual = self._usual(day, morning_of) if usual is None else usual
            end_ns = min(until_ns, (day + 1) * DAY)
            if rows := self.load(at_ns, end_ns) if at_ns < end_ns else {}:
                self.judge(memory, rows, usual, found)
            whole, at_ns = rows if at_ns == day * DAY else None, end_ns
        self._service.state.put(f"head/{self._name}", _Point(day, at_ns, msgpack.encode(memory), usual))
        found += [finding for finding in self._open(memory) if finding not in told]
        return self._in_place_of(found, start.at_ns, LATEST) if again else found

    def _usual(self, day: int, morning_of: Callable[[int], _Morning | None]) -> dict[Subject, Usual]:
        """Return what is usual on a day, from the four weeks before it, with the same sensors."""
        since = {name: max(one.sensor_since(day), day - DAYS) for name, one in self.histories.items()}
        summaries = defaultdict(list)
        for morning in filter(None, map(morning_of, range(day - DAYS + 1, day + 1))):
            for subject, summary in morning.summary.items():
                if morning.summary_day >= max(since[name] for name in subject):
                    summaries[subject].append(summary)
        return {subject: Usual.of_days(days) for subject, days in summaries.items()}

    def _open(self, memory: Any) -> list[Finding]:
        return [spell.told for spell in self.spells(memory) if spell and spell.told]

    def _in_place_of(self, found: list[Finding], start_ns: int, end_ns: int) -> list[Complete]:
        """Earlier findings are void if they ended in the span just judged, or are open at its end."""

        def is_void(row: Finding) -> bool:
            judged = end_ns == LATEST if row.cleared_ns is None else start_ns <= row.updated_ns < end_ns
            return judged and self.makes(row) and self._service.owns(row)

        return [
            Complete(Finding, name, [one for one in found if one.channel == name], where=is_void)
            for name in self.histories
        ]

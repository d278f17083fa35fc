"""Walks through the days in order, and goes back when earlier rows change.

What the patterns remember is saved at the start of each day, with a summary of the day before. So late or
corrected rows are judged from the start of their day, up to where nothing differs from before any more.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct, msgpack

from hydrowatch.core.config.acute import AcuteSettings
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.rows import Pages
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, LATEST
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.usual import DAYS

_PAGE_DAYS = 32


class _Morning(Struct):
    """What the patterns remember at the start of a day, and the summary of the day with rows before it."""

    day: int
    memory: bytes
    summary_day: int
    summary: bytes | None


class _Head(Struct):
    """Where the walk stands, with the packed memory and the packed usual levels of that day."""

    day: int = -1
    at_ns: int = 0
    """All rows that start before this time have been judged."""
    memory: bytes = b"\x80"
    """This is an empty table in MessagePack at first."""
    usual: bytes = b""


class Walked(NamedTuple):
    findings: list[Finding]
    again: tuple[int, int] | None
    """The span that was judged anew. Earlier findings that ended in it, or are open at its end, are void."""


class Walk(ABC):
    memory_kind: ClassVar[Any]
    summary_kind: ClassVar[Any]

    def __init__(self, name: str, state: State, settings: AcuteSettings) -> None:
        self._name, self._state, self.settings = name, state, settings
        self._mornings = Pages[_Morning](state, f"mornings/{name}", _Morning, _PAGE_DAYS)
        self._head = state.get(f"head/{name}", _Head) or _Head()

    @abstractmethod
    def load(self, start_ns: int, end_ns: int) -> Any:
        """Return the rows of a part of one day, or something false if there are none."""

    @abstractmethod
    def summarize(self, rows: Any) -> Any:
        """Return what later days need to know of a whole day's rows, as a ``summary_kind``."""

    @abstractmethod
    def usual(self, day: int, summaries: Mapping[int, Any]) -> Any:
        """Return what is usual on a day, from the summaries of the four weeks before it by their day."""

    @abstractmethod
    def judge(self, memory: Any, rows: Any, usual: Any, ended: list[Finding]) -> None:
        """Bring the memory up to date, and add the findings that end."""

    @abstractmethod
    def spells(self, memory: Any) -> Iterable[Spell | None]: ...

    @property
    def at_ns(self) -> int:
        return self._head.at_ns

    def run(self, days: Collection[int], stale: tuple[int, int], until_ns: int) -> Walked:
        """Judge the rows that start before ``until_ns``, after those of the ``stale`` span have changed.

        ``until_ns`` must not be less than in the run before.
        """
        pages: dict[int, dict[int, _Morning]] = {}

        def page(day: int) -> dict[int, _Morning]:
            if (number := day // _PAGE_DAYS) not in pages:
                pages[number] = {morning.day: morning for morning in self._mornings.get(number) or ()}
            return pages[number]

        day, at_ns, saved, packed_usual = self._head.day, self.at_ns, self._head.memory, self._head.usual
        if again := stale[0] < at_ns:
            before = sorted((d for d in days if d <= stale[0] // DAY), reverse=True)
            morning = next(
                (page(d)[d] for d in before if d in page(d)), _Morning(-1, _Head().memory, 0, None)
            )
            day, at_ns, saved, packed_usual = morning.day, max(morning.day, 0) * DAY, morning.memory, b""
        memory, ended, from_ns = msgpack.decode(saved, type=self.memory_kind), list[Finding](), at_ns
        told = [] if again else self._open(memory)
        whole, differs_until, end_ns = None, (stale[1] - 1) // DAY, LATEST
        for next_day in sorted(d for d in days if day <= d and d * DAY < until_ns):
            if next_day > day:
                whole = whole or (day >= 0 and self.load(day * DAY, (day + 1) * DAY))
                summary = msgpack.encode(self.summarize(whole)) if whole else None
                morning = _Morning(next_day, msgpack.encode(memory), day, summary)
                if morning != (old := page(next_day).get(next_day)):
                    differs_until = max(differs_until, next_day + DAYS * (not old or old.summary != summary))
                    page(next_day)[next_day] = morning
                    self._mornings.put(next_day // _PAGE_DAYS, list(page(next_day).values()))
                elif differs_until < next_day <= self._head.day:
                    end_ns = next_day * DAY
                    break
                day, at_ns, packed_usual = next_day, next_day * DAY, b""
            if not packed_usual:
                mornings = (page(d).get(d) for d in range(day - DAYS + 1, day + 1))
                summaries = {
                    one.summary_day: msgpack.decode(one.summary, type=self.summary_kind)
                    for one in mornings
                    if one and one.summary and one.summary_day >= day - DAYS
                }
                packed_usual = msgpack.encode(self.usual(day, summaries))
            rows = at_ns < (day + 1) * DAY and self.load(at_ns, min(until_ns, (day + 1) * DAY))
            whole = rows if at_ns == day * DAY else None
            if rows:
                self.judge(memory, rows, msgpack.decode(packed_usual, type=self.summary_kind), ended)
            at_ns = min(until_ns, (day + 1) * DAY)
        if end_ns == LATEST:
            self._head = _Head(day, at_ns, msgpack.encode(memory), packed_usual)
            self._state.put(f"head/{self._name}", self._head)
            ended += [finding for finding in self._open(memory) if finding not in told]
        return Walked(ended, (from_ns, end_ns) if again else None)

    def forget(self) -> None:
        for number in self._mornings.numbers():
            self._mornings.put(number, [])
        self._state.delete(f"head/{self._name}")

    def _open(self, memory: Any) -> list[Finding]:
        return [spell.told for spell in self.spells(memory) if spell and spell.told]

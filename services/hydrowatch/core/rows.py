"""The copy of stored rows that a runner keeps for a service, so that the service needs no database."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.state import State
from hydrowatch.core.times import LATEST

T = TypeVar("T")
M = TypeVar("M", bound=Message)

ReadStored = Callable[[Stored], Sequence[Any]]
"""Reads rows from the database, directly or through the recorder. It may raise ``StoreError``."""

_FEW_PAGES = 4
"""So many pages are looked up one by one. For more, the saved names are listed first."""


class Complete(NamedTuple):
    """All of a service's results of one kind and key within a span. The runner withdraws any others there."""

    kind: type[Message]
    key: str
    rows: Sequence[Message]
    start_ns: int = 0
    end_ns: int = LATEST
    where: Callable[[Any], bool] = lambda row: True
    """Narrows the span to some of its rows, such as those of one band."""


class Pages(Generic[T]):
    """Values in saved state, in pages of ``length`` of time, so that a new value rewrites no old page."""

    def __init__(self, state: State, name: str, kind: Any, length: int) -> None:
        self._state, self._name, self.length = state, name, length
        self._kind: Any = list[kind] | bool

    def numbers(self, start: int = 0, end: int = LATEST) -> Sequence[int]:
        """Return the numbers of the pages that may hold values from ``start`` to before ``end``."""
        span = range(start // self.length, (end - 1) // self.length + 1)
        if len(span) <= _FEW_PAGES:
            return span
        return sorted(number for number in map(int, self._state.names(self._name)) if number in span)

    def get(self, number: int) -> list[T] | None:
        """Return a page's values, or None if the page was evicted."""
        found: list[T] | bool | None = self._state.get(f"{self._name}/{number}", self._kind)
        return None if isinstance(found, bool) else found or []

    def put(self, number: int, values: list[T] | None) -> None:
        """Replace a page's values. None evicts the page."""
        if values == []:
            self._state.delete(f"{self._name}/{number}")
        else:
            self._state.put(f"{self._name}/{number}", values or False)


class Rows:
    """The latest revision of each row that a service keeps of its input, or has published."""

    def __init__(self, state: State, stored: ReadStored | None = None) -> None:
        self._state, self._stored = state, stored

    def read(self, kind: type[M], key: str, start_ns: int = 0, end_ns: int = LATEST) -> list[M]:
        """Return the rows that stand, in the order of time and then of identity."""
        numbers = self._pages(kind, key).numbers(start_ns, end_ns) if kind.time_field else [0]
        return [
            row
            for number in numbers
            for row in self._page(kind, key, number)
            if not row.is_withdrawn and (not kind.time_field or start_ns <= row.dated_ns < end_ns)
        ]

    def put(self, rows: Iterable[M]) -> list[M]:
        """Keep each row unless a higher revision is known. Return those that changed more than a revision."""
        by_page: dict[tuple[type[M], str, int], list[M]] = defaultdict(list)
        for row in rows:
            by_page[type(row), row.key, row.dated_ns // row.page_ns].append(row)
        changed = []
        for (kind, key, number), new in by_page.items():
            page = {row.identifier: row for row in self._page(kind, key, number)}
            newer = False
            for row in new:
                old = page.get(row.identifier)
                if old is None or (row.revision >= old.revision and row != old):
                    page[row.identifier], newer = row, True
                    if old is None or row != replace(old, revision=row.revision):
                        changed.append(row)
            if newer:
                ordered = sorted(page.values(), key=lambda row: (row.dated_ns, row.identifier))
                self._pages(kind, key).put(number, ordered)
        return changed

    def complete(self, results: Complete) -> list[Message]:
        """Keep these results in the place of those before. Return the changed ones and the withdrawals."""
        made = {row.identifier for row in results.rows}
        before = self.read(results.kind, results.key, results.start_ns, results.end_ns)
        gone = [row.withdrawn() for row in before if row.identifier not in made and results.where(row)]
        return self.put([*gone, *results.rows])

    def evict(self, kind: type[Message], key: str, start_ns: int, end_ns: int) -> None:
        """Free the pages of a span. If they are needed again, they are read from the database."""
        pages = self._pages(kind, key)
        for number in pages.numbers(start_ns, end_ns) if self._stored else ():
            pages.put(number, None)

    def _pages(self, kind: type[M], key: str) -> Pages[M]:
        return Pages(self._state, f"{kind.topic}/{key}", kind, kind.page_ns)

    def _page(self, kind: type[M], key: str, number: int) -> list[M]:
        if (rows := self._pages(kind, key).get(number)) is None:
            assert self._stored
            span = number * kind.page_ns, (number + 1) * kind.page_ns
            rows = list(self._stored(Stored(kind.topic, only=(key, *span))))
        return rows

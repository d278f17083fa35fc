"""Sets of time, as ascending lists of spans that neither overlap nor touch."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

from hydrowatch.core.times import LATEST

Span = tuple[int, int]
"""A start and an end in nanoseconds. The end is not part of it."""


def union(spans: Iterable[Span], slack_ns: int = 0) -> list[Span]:
    """Join spans in any order, also across gaps of up to ``slack_ns``. Empty ones are left out."""
    joined: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start - joined[-1][1] <= slack_ns:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def intersection(some: Iterable[Span], others: list[Span]) -> list[Span]:
    shared = []
    for start, end in some:
        at = bisect_right(others, start, key=itemgetter(1))
        while at < len(others) and others[at][0] < end:
            shared.append((max(start, others[at][0]), min(end, others[at][1])))
            at += 1
    return union(shared)


def difference(some: Iterable[Span], others: list[Span]) -> list[Span]:
    starts, ends = [0, *(end for _, end in others)], [*(start for start, _ in others), LATEST]
    return intersection(some, list(zip(starts, ends, strict=True)))


def widened(spans: Iterable[Span], unit_ns: int, margin_ns: int = 0) -> list[Span]:
    """Add a margin on both sides of each span, and round it outward to whole units, such as minutes."""
    return union(
        ((start - margin_ns) // unit_ns * unit_ns, -(-(end + margin_ns) // unit_ns) * unit_ns)
        for start, end in spans
    )

"""Sets of spans, against Python's sets of the instants in them."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core import spans

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=5)


def instants(found):
    return {at for start, end in found for at in range(start, end)}


@given(SPANS, SPANS)
def test_they_behave_as_sets(some, others):
    joined = spans.union(others)
    assert instants(joined) == instants(others)
    assert all(before[1] < after[0] for before, after in pairwise(joined))
    assert instants(spans.intersection(some, joined)) == instants(some) & instants(others)
    assert instants(spans.difference(some, joined)) == instants(some) - instants(others)
    tens = {at // 10 for at in instants(others)}
    assert instants(spans.widened(joined, 10)) == {at for at in range(50) if at // 10 in tens}

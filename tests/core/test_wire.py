"""Whatever bytes come, decoding gives a message or says why not."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.levels import MinuteLevels

MINUTE = MinuteLevels(channel="XX.A..HDH", time_ns=0, levels={"10-40": 80.5}, coverage=1, quality="ok")
GOOD = wire.encode(MINUTE)


def with_field(value):
    return GOOD[:-1] + b',"extra":' + value + b"}"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (None, "empty"),
        (b"\xff\xfe", "not a levels.minute message"),
        (GOOD.replace(b"XX", b"\xff\xff"), "not a levels.minute message"),
        (GOOD.replace(b'"version":1', b'"version":2'), "version"),
        (GOOD.replace(b"80.5", b"NaN"), "not a levels.minute message"),
        (with_field(b"[" * 400_000 + b"]" * 400_000), "nested more than 32"),
        (with_field(b'["\\\\",' * 40 + b"1" + b"]" * 40), "nested more than 32"),
        (GOOD + b" " * wire.MAX_BYTES, "the limit is 1,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(data, reason):
    with pytest.raises(InputError, match=reason):
        wire.decode(MinuteLevels, data)


@pytest.mark.parametrize("extra", ['"' + "[" * 100, [[1]] * 100], ids=["in text", "side by side"])
def test_brackets_that_do_not_nest_are_fine(extra):
    assert wire.decode(MinuteLevels, with_field(json.dumps(extra).encode())) == MINUTE


@settings(max_examples=300)
@given(st.integers(0, len(GOOD)), st.integers(0, 8), st.binary(max_size=8))
def test_a_mutated_message_is_refused_or_is_valid(at, cut, inserted):
    with suppress(InputError):
        message = wire.decode(MinuteLevels, GOOD[:at] + inserted + GOOD[at + cut :])
        assert wire.decode(MinuteLevels, wire.encode(message)) == message

import random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.simulate.calls import zigzag
from hydrowatch.whales.density.table import density_table
from tests.support import Bench
from tests.whales.distance.season import CALLS, Season


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    return Season(tmp_path_factory.mktemp("season"), window="6h")


def stored(bench):
    return density_table(row for row in bench.latest(CallDensity) if row.status != "withdrawn")


def assert_same(bench, season):
    pd.testing.assert_frame_equal(stored(bench), season.density(), check_exact=True)


@settings(max_examples=3)
@given(st.integers(0, 2**32), st.booleans())
def test_rows_equal_the_file_command_whatever_the_order_batches_repeats_and_restarts(season, seed, live):
    chance, calls = random.Random(seed), [replace(call, revision=2) for call in season.messages()]
    corrected = [replace(call, revision=1, x_m=0.0) for call in chance.sample(calls, 100)]
    false = [
        replace(call, id="false", time_ns=call.time_ns + 9 * times.DAY) for call in chance.sample(calls, 9)
    ]
    retractions = [replace(call, revision=3, retracted=True) for call in false]
    stream = calls + chance.sample(calls, 300) + corrected + false + retractions
    chance.shuffle(stream)
    bench = Bench("calls", Context(season.settings, live=live))
    while stream:
        size = chance.choice([1, 200, 1500])
        bench.feed(stream[:size])
        stream = stream[size:]
        chance.choice([bench.restart, bench.finish, lambda: None])()
    bench.wait(60)
    assert_same(bench, season)


def test_near_range_comes_first_and_a_late_call_revises_its_window(season):
    bench, (late, *calls) = Bench("calls", Context(season.settings, live=True)), season.messages()
    first, *without_calls = bench.feed(calls[:150])
    assert (first.status, without_calls[-1].status) == ("near-range", "silent")
    bench.feed(calls[150:])
    rows = bench.wait(5)
    assert {row.status for row in rows} == {"ok"}
    for row in rows:
        assert sum(share.density for share in row.by_slnr) == pytest.approx(row.density)
        assert wire.decode(CallDensity, wire.encode(row), row.site) == row
    assert bench.feed(calls[:9]) + bench.wait(5) == []
    revised = bench.feed([late])[0]
    assert (revised.window_start_ns, revised.calls) == (rows[0].window_start_ns, rows[0].calls + 1)


def test_changed_sensors_and_window_are_applied_to_all_calls_at_a_restart(season, tmp_path):
    bench = Bench("calls", Context(season.settings))
    bench.feed(season.messages())
    bench.finish()
    changed = Season(tmp_path, sensors=zigzag(), window="1d")
    bench.context = Context(changed.settings)
    bench.restart()
    bench.wait(1)
    assert_same(bench, changed)


def test_calls_are_kept_until_there_are_sensors(season):
    bench = Bench("calls", Context(Settings()))
    bench.feed(season.messages())
    (letter,) = bench.finish()
    assert "calls.sensors" in letter.reason
    assert bench.wait(60) == []
    bench.context = Context(season.settings)
    bench.restart()
    bench.wait(1)
    assert_same(bench, season)


def test_unusable_calls_become_dead_letters_and_change_nothing(season):
    bench, calls = Bench("calls", Context(season.settings)), season.messages()
    bad = [
        replace(calls[0], time_ns=0),
        replace(calls[0], time_ns=times.LATEST),
        replace(calls[0], id="x", y_m=None),
    ]
    assert [type(result) for result in bench.feed(bad + calls)] == [DeadLetter] * 3
    bench.finish()
    assert_same(bench, season)


def test_model_state_does_not_grow_and_a_new_call_reads_one_day(season):
    bench, calls, sizes = Bench("calls", Context(season.settings)), season.messages(), []
    for copy in range(20):
        bench.feed([replace(call, id=f"{copy} {call.id}") for call in calls])
        bench.restart()
        sizes.append(len(bench.stored["default", "ledger"]))
    assert sizes[-1] < 1.5 * sizes[0] < 20_000
    names, read = [], bench.read
    bench.read = lambda key, name: names.append(name) or read(key, name)
    bench.feed([replace(calls[0], id="new")])
    assert sum(row.calls for row in bench.finish()) > 19 * len(CALLS) * 0.9
    assert len({name for name in names if name.startswith("calls/")}) == 1

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.calls import CallDensity, DensityMap
from hydrowatch.core.messages.detections import BLOCK, SensorEffort
from hydrowatch.core.messages.review import FalseShare
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.simulate.calls import zigzag
from hydrowatch.tables import write_table
from hydrowatch.whales.density.table import density_table
from hydrowatch.whales.review.shares import DRAWS
from tests.support import Bench
from tests.whales.distance.season import CALLS, START, Season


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
    rows = [row for row in bench.wait(5) if isinstance(row, CallDensity)]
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


def test_a_new_call_reads_only_its_own_hour_again(season):
    bench, calls = Bench("calls", Context(season.settings)), season.messages()
    bench.feed(calls)
    bench.restart()
    bench.finish()
    names, read = [], bench.read
    bench.read = lambda key, name: names.append(name) or read(key, name)
    bench.feed([replace(calls[0], id="new")])
    assert bench.finish()[0].calls == season.density()["calls"][0] + 1
    assert len({name for name in names if name.startswith("calls.localized/")}) <= 1


def test_types_have_their_own_rows_and_maps_which_go_when_the_calls_do(tmp_path):
    season = Season(tmp_path, CALLS.assign(call_type=np.where(CALLS.index % 20, "moan", "song")))
    bench, calls = Bench("calls", Context(season.settings)), season.messages()
    bench.feed(calls)
    bench.finish()
    assert_same(bench, season)
    assert [(row.call_type, row.end_ns - row.start_ns) for row in bench.latest(DensityMap)] == [
        ("moan", times.DAY)
    ] * 7
    bench.feed(replace(call, retracted=True) for call in calls if call.call_type == "moan")
    bench.finish()
    assert set(stored(bench)["call_type"]) == {"song"}
    assert bench.latest(DensityMap) == []


def test_a_reviews_false_fixes_come_off_the_density_but_not_off_confirmed_calls(season):
    """Of the fixes of the first two days, 40% ± 20% are false. All of the second day's are confirmed."""
    bench, day = Bench("calls", Context(season.settings)), START // times.DAY
    bench.feed(replace(c, confirmed=c.time_ns // times.DAY == day + 1) for c in season.messages())
    bench.finish()
    before = stored(bench)
    span = {"start_ns": START, "end_ns": START + 2 * times.DAY, "draws": bytes([51, 153] * (DRAWS // 2))}
    share = FalseShare(site="default", sensor="", call_type="", share=0.4, **span)
    bench.feed([share, replace(share, sensor="S1", share=0.9)])
    bench.finish()
    after = stored(bench)
    assert (after["density"] / before["density"]).tolist() == pytest.approx([0.6] * 4 + [1] * 24)
    assert before["status"].tolist() == ["unreviewed"] * 4 + ["ok"] * 4 + ["unreviewed"] * 20
    assert after["status"].tolist() == ["ok"] * 8 + ["unreviewed"] * 20
    widths = [(table["upper"] - table["lower"])[:4] / table["density"][:4] for table in (before, after)]
    assert widths[0].max() < 1 < 2 * 1.96 * 0.2 / 0.6 < widths[1].min()


@pytest.mark.parametrize("noise_db", [82.0, None])
def test_a_type_has_no_effort_where_it_was_not_searched_for(tmp_path, noise_db):
    """Moans are sought from the third day on. Another detector's blocks have no noise level."""
    calls = CALLS.assign(
        call_type=np.where((CALLS.index % 2 == 0) & (CALLS["time"].dt.day > 4), "moan", "song")
    )
    season, blocks = Season(tmp_path, calls, zigzag()), range(7 * 288)
    record = pd.DataFrame(
        (START + n * BLOCK, f"S{s}", "song" if n < 2 * 288 else "moan;song")
        for n in blocks
        for s in range(1, 8)
    ).set_axis(["time_ns", "sensor", "call_types"], axis=1)
    same = {"coverage": 1.0, "noise_level_db": noise_db}
    efforts = [
        SensorEffort(site="default", locating=True, **same, **row) for row in record.to_dict("records")
    ]
    bench = Bench("calls", Context(season.settings))
    bench.feed(season.messages() + efforts)
    bench.finish()
    minutes = stored(bench).groupby("call_type")["effort_minutes"].agg(list).to_dict()
    assert minutes == {"moan": [0] * 2 + [1440] * 5, "song": [1440] * 7}
    if noise_db:
        write_table(
            record.assign(time=pd.to_datetime(record["time_ns"], utc=True), **same), tmp_path / "n.csv"
        )
        pd.testing.assert_frame_equal(stored(bench), season.density(noise=tmp_path / "n.csv"))


def test_a_table_says_which_of_its_fixes_may_be_false(tmp_path):
    season = Season(tmp_path, CALLS.assign(confirmed=np.where(CALLS["time"].dt.day < 5, "False", "")))
    assert season.density()["status"].tolist() == ["unreviewed"] * 2 + ["ok"] * 5
    bench = Bench("calls", Context(season.settings))
    bench.feed(season.messages())
    bench.finish()
    assert_same(bench, season)

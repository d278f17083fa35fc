import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.levels import PERCENTILES, ImportedWeek, MinuteLevels, WeeklyLevels
from hydrowatch.core.service import Context
from hydrowatch.noise.percentiles.sketch import Sketch, to_steps
from tests.support import Bench

MONDAY = times.parse("2020-01-06")
LEVELS = 80 + lfilter([0.2], [1, -0.995], np.random.default_rng(0).standard_t(3, 10_080))


def minutes(levels, start=0, revision=1, quality="ok"):
    common = {"channel": "C", "coverage": 1, "quality": quality, "revision": revision}
    return [
        MinuteLevels(time_ns=MONDAY + i * times.MINUTE, levels={"10-40": float(level)}, **common)
        for i, level in enumerate(levels, start)
    ]


def assert_exact(week, levels):
    assert (week.status, week.minutes) == ("final", len(levels))
    found = [getattr(week, f"p{p}") for p in PERCENTILES]
    np.testing.assert_allclose(found, np.percentile(levels, PERCENTILES), atol=0.0056)


@given(st.lists(st.lists(st.floats(-100, 250), max_size=50), min_size=1).filter(lambda parts: any(parts)))
def test_merged_sketches_give_the_exact_percentiles(parts):
    sketch = Sketch()
    for part in parts:
        sketch.merge(Sketch().add(to_steps(part)))
    np.testing.assert_allclose(
        sketch.percentiles(PERCENTILES), np.percentile(np.concatenate(parts), PERCENTILES), atol=0.0056
    )


def test_each_minute_counts_once_in_any_order():
    bench, week = Bench("percentiles"), minutes(LEVELS)
    mixed = week + week[::2] + minutes(LEVELS[:500] - 30, revision=0)
    for batch in np.array_split(np.random.default_rng(1).permutation(len(mixed)), 9):
        bench.feed([mixed[i] for i in batch])
        bench.restart()
    bench.finish()
    (found,) = bench.latest(WeeklyLevels)
    assert_exact(found, LEVELS)
    np.testing.assert_allclose(found.daily_p10, np.percentile(LEVELS.reshape(7, -1), 10, axis=1), atol=0.0056)


def test_a_week_is_provisional_then_thin_then_revised_by_late_and_corrected_minutes():
    bench = Bench("percentiles", Context(Settings(), live=True))
    bench.feed(minutes(LEVELS[:3000]) + minutes(LEVELS[3000:6000] - 40, 3000, quality="clipped"))
    (week,) = bench.latest(WeeklyLevels)
    assert (week.status, week.p10, week.unusable_minutes) == ("provisional", None, 3000)
    assert week.provisional_p10 == pytest.approx(np.percentile(LEVELS[:3000], 10), abs=0.0056)
    bench.feed(minutes([80], start=20 * 10_080))
    assert (bench.latest(WeeklyLevels)[0].status, bench.latest(WeeklyLevels)[0].p10) == ("thin", None)
    bench.restart()
    bench.feed(minutes(LEVELS[6000:], 6000))
    assert_exact(bench.latest(WeeklyLevels)[0], np.delete(LEVELS, slice(3000, 6000)))
    bench.feed(minutes(LEVELS + 2, revision=2))
    assert_exact(bench.latest(WeeklyLevels)[0], LEVELS + 2)


def test_a_stray_minute_closes_no_week_but_silence_does():
    bench = Bench("percentiles", Context(Settings(), live=True))
    bench.feed(minutes(LEVELS[:6000]) + minutes([80], start=99_999, quality="low-coverage"))
    bench.wait(899)
    assert [week.status for week in bench.latest(WeeklyLevels)] == ["provisional"]
    bench.wait(1)
    assert_exact(bench.latest(WeeklyLevels)[0], LEVELS[:6000])


@pytest.mark.parametrize("import_first", [True, False])
def test_an_imported_week_stands_only_where_none_was_measured(import_first):
    imported = [
        ImportedWeek(channel="C", band="10-40", week_ns=MONDAY + i * times.WEEK, status="imported", p10=60)
        for i in (0, 1)
    ]
    measured = minutes(LEVELS) + minutes(LEVELS[:100], 10_080)
    bench = Bench("percentiles")
    for batch in (imported, measured)[:: 1 if import_first else -1]:
        bench.feed(batch)
        bench.finish()
    first, second = bench.latest(WeeklyLevels)
    assert_exact(first, LEVELS)
    assert (second.status, second.p10) == ("imported", 60)


def test_an_imported_week_that_states_thin_coverage_has_no_p10():
    week = ImportedWeek(channel="C", band="10-40", week_ns=MONDAY, status="imported", p10=60, coverage=0.01)
    assert [(found.status, found.p10) for found in Bench("percentiles").feed([week])] == [("thin", None)]

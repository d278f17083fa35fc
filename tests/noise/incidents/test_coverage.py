"""Duty-cycled recorders, and the time that the operator's log leaves out."""

import numpy as np
import pytest
from msgspec.structs import replace

from hydrowatch.core.config import Settings
from hydrowatch.core.config.levels import PercentilesSettings
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import ImportedWeek, WeeklyLevels
from hydrowatch.core.service import Context
from hydrowatch.core.times import DAY, HOUR, WEEK
from hydrowatch.noise.percentiles.coverage import counted
from hydrowatch.tables.weekly import read_weekly
from tests.noise.percentiles.test_percentiles import LEVELS, MONDAY, minutes
from tests.support import Bench

MINUTE = np.arange(10_080)
WHOLE, CLOSING = minutes(LEVELS), minutes([80], start=10_080)


def week_of(bench, messages=()):
    bench.feed(messages)
    bench.finish()
    return bench.latest(WeeklyLevels)[0]


@pytest.mark.parametrize(
    ("on", "reason"),
    [
        (MINUTE % 60 < 10, ""),
        (MINUTE % 60 == 59, ""),
        (MINUTE % 1440 < 60, ""),
        (MINUTE % 2880 < 1440, ""),
        (MINUTE < 3 * 1440, "spread over 43%"),
        ((MINUTE % 60 < 10) & (MINUTE < 2 * 1440), "spread over 28%"),
        (MINUTE % 360 == 0, "fewer than 100"),
    ],
)
def test_a_week_counts_if_its_minutes_are_spread_over_it(on, reason):
    week = week_of(Bench("percentiles"), [WHOLE[i] for i in MINUTE[on]] + CLOSING)
    if reason:
        assert (week.status, week.p10) == ("thin", None)
        assert reason in week.reason
    else:
        assert week.p10 == pytest.approx(np.percentile(LEVELS[on], 10), abs=0.006)


def test_the_few_minutes_that_a_clipping_sensor_leaves_are_no_duty_cycle():
    clipped = [one if i % 60 < 10 else replace(one, quality="clipped") for i, one in enumerate(WHOLE)]
    assert week_of(Bench("percentiles"), clipped + CLOSING).status == "thin"


def test_a_changed_setting_revises_stored_weeks():
    bench = Bench("percentiles")
    imported = ImportedWeek(
        channel="C", band="10-40", week_ns=MONDAY - WEEK, status="imported", p10=60, coverage=0.3
    )
    week_of(bench, [imported, *WHOLE[:3000], *CLOSING])
    assert [week.status for week in bench.latest(WeeklyLevels)[:2]] == ["thin", "thin"]
    bench.context = Context(Settings(percentiles=PercentilesSettings(min_coverage=0.25)), live=True)
    bench.rebuild()
    assert [week.status for week in bench.latest(WeeklyLevels)[:2]] == ["imported", "final"]


def test_logged_time_is_left_out_by_the_minute_and_comes_back_when_the_event_is_removed():
    levels, event = (
        LEVELS - 30 * (MINUTE // 1440 == 2),
        Event.of("C", "maintenance", MONDAY + 2 * DAY, MONDAY + 3 * DAY),
    )
    bench = Bench("percentiles")
    spoiled = week_of(bench, minutes(levels) + CLOSING).p10
    bench.restart()
    assert week_of(bench, [event]).p10 == pytest.approx(
        np.percentile(LEVELS[MINUTE // 1440 != 2], 10), abs=0.006
    )
    assert "operator's log" in week_of(bench, [replace(event, end_ns=None, revision=1)]).reason
    assert week_of(bench, [replace(event, status="withdrawn", revision=2), event]).p10 == spoiled < 55


@pytest.mark.parametrize(("hours", "p10"), [(2, 60), (6, None)])
def test_an_imported_week_is_left_out_whole_unless_the_time_is_too_short_to_matter(hours, p10):
    week = ImportedWeek(channel="C", band="10-40", week_ns=MONDAY, status="imported", p10=60)
    event = Event.of("C", "exclude", MONDAY + DAY, MONDAY + DAY + hours * HOUR)
    assert week_of(Bench("percentiles"), [week, event]).p10 == counted([week], [event], 0.5)[0].p10 == p10


def test_a_table_from_a_duty_cycled_recorder_counts_but_for_its_short_weeks(tmp_path):
    rows = [
        f"C,10-40,2020-03-{2 + 7 * i:02},80,{count}," for i, count in enumerate([1680, 1650, 300, 1680, 1680])
    ]
    (tmp_path / "w.csv").write_text("\n".join(["channel,band,week,p10,minutes,site", *rows]) + "North\n")
    weeks = counted(read_weekly(tmp_path / "w.csv"), [], 0.5)
    assert [week.p10 for week in weeks] == [80, 80, None, 80, 80]
    assert {week.site for week in weeks} == {"North"}

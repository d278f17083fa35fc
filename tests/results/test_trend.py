"""The trend of simulated weeks."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import hydrowatch
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, WEEK, WEEKS_PER_YEAR, parse, to_datetime
from hydrowatch.figures.annual_report import annual_report
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.results.trend import fit_trend
from hydrowatch.simulate.series import drawn_kernel, weekly_series, whale_season
from tests.web.stored import alert, minute, packed, store

START = parse("2010-01-04")


def with_whales(weeks, random):
    series = weekly_series(weeks, random.integers(10**9), kernel=drawn_kernel(random), tail_dof=3)
    return series.to_numpy() + whale_season(series.index, random)


SEAS = {
    "deep ocean": lambda weeks, random: weekly_series(weeks, random.integers(10**9)).to_numpy(),
    "whales and tails": with_whales,
    "long memory": lambda weeks, random: lfilter([0.3], [1, -0.98], random.normal(size=weeks + 200))[200:],
    "no wander": lambda weeks, random: lfilter([0.7], [1, -0.7], random.normal(size=weeks)),
}


@threadpool_limits.wrap(1)
def coverage(sea, seeds, new_sensors):
    hits = []
    for random in (np.random.default_rng([seed, new_sensors]) for seed in seeds):
        week, truth = np.arange(int(random.uniform(3, 20) * WEEKS_PER_YEAR)), random.normal(0, 2)
        sensor = np.sort(random.choice(week, 2 * new_sensors)).searchsorted(week)
        levels = SEAS[sea](len(week), random) + truth / 10 * week / WEEKS_PER_YEAR
        levels += random.normal(0, 3, 3)[sensor]
        table = pd.DataFrame({"week_ns": START + week * WEEK, "p10": levels, "sensor": sensor})
        found = fit_trend(table[random.random(len(week)) > 0.1])
        hits.append(abs(found.db_per_decade - truth) <= 2 * found.u_db_per_decade)
    return np.mean(hits)


@pytest.mark.parametrize("new_sensors", [False, True])
def test_the_interval_covers_the_truth(new_sensors):
    """At a true 93%, fewer than 23 of 30 come once in a thousand runs."""
    assert coverage("deep ocean", range(30), new_sensors) >= 23 / 30


def test_sensors_imports_faults_and_lone_weeks_do_not_tilt_the_line(tmp_path):
    week = np.arange(520)
    levels = 80 + 0.2 * week / WEEKS_PER_YEAR + 2 * np.sin(2 * np.pi * week / WEEKS_PER_YEAR)
    levels += np.random.default_rng(0).normal(0, 0.1, 520)
    levels += 4 * (week < 100) + 15 * (week > 300) - 6 * (week >= 480) - 23 * (week == 2)
    weeks = [
        WeeklyLevels(channel="A", band="10-40", week_ns=START + n * WEEK, status="final", p10=level)
        for n, level in enumerate(levels.tolist())
    ]
    weeks[:100] = [replace(one, calibrations=["imported:table/3600s"]) for one in weeks[:100]]
    young = [replace(one, channel="B") for one in weeks[:60]]
    with Database(tmp_path / "a.db", create=True) as database, hydrowatch.open(database.path) as results:
        store(database, [*weeks, *young, Event.of("A", "new-sensor", START + 300 * WEEK + 3 * DAY)])
        store(database, [alert("A", kind="instrument", onset_ns=START + 480 * WEEK)])
        a, b = results.trend().itertuples()
        assert results.trend("A", end="2012-06-01").status.tolist() == ["too-short"]
    assert (a.status, a.sensors, a.end) == ("rising", 3, pd.Timestamp(START + 480 * WEEK))
    assert a.db_per_decade == pytest.approx(2, abs=0.3)
    assert 0 < a.u_db_per_decade < 0.5
    assert (b.status, np.isnan(b.db_per_decade)) == ("too-short", True)


def test_63_hz_has_a_trend_without_being_kept_by_the_week(tmp_path):
    """One minute a week stands for it. The sensor is at fault in the last 20 weeks, as another band shows."""
    week = np.arange(200)
    levels = (
        70 + 0.5 * week / WEEKS_PER_YEAR + np.random.default_rng(0).normal(0, 0.1, 200) - 6 * (week >= 180)
    )
    with Database(tmp_path / "a.db", create=True) as database, hydrowatch.open(database.path) as results:
        starts_ns = (START + week * WEEK).tolist()
        exact = [packed([level] * 9) for level in levels]
        store(database, [minute("A", at, decidecades=db) for at, db in zip(starts_ns, exact, strict=True)])
        kept = [
            WeeklyLevels(channel="A", band="10-40", week_ns=at, status="final", p10=80) for at in starts_ns
        ]
        store(database, [*kept, alert("A", kind="instrument", onset_ns=starts_ns[180])])
        found = results.trend().set_index("band")
        assert results.trend(band=63).weeks.tolist() == [180]
        page = annual_report(Reader(database), to_datetime(starts_ns[-1]).year, Settings())
    assert found.of_hours.to_dict() == {"10-40": False, "56.2-70.8": True}
    assert found.db_per_decade["56.2-70.8"] == pytest.approx(5, abs=0.3)
    assert "At 63 Hz the weekly P10 is rising" in page


def test_the_real_sensor_that_lost_11_db_before_it_was_replaced_sets_no_trend(data):
    weeks = pd.read_csv(data / "series" / "mars_weekly.csv", parse_dates=["week"]).query("band == '10-40'")
    weeks = weeks.assign(
        week_ns=weeks["week"].dt.as_unit("ns").astype("int64"), sensor=weeks["week"] > "2017-06-13"
    )
    found = fit_trend(weeks[weeks["week"] != "2017-06-12"])
    assert (found.status, set(found.weeks["sensor"])) == ("unclear", {True})
    assert abs(found.db_per_decade) < 3


def test_a_huge_step_that_nobody_logged_is_no_trend_and_a_step_in_the_last_weeks_is_shown(tmp_path):
    levels = [70 + 15 * (n >= 150) - 3 * (n >= 398) + 0.1 * (n % 2) for n in range(400)]
    weeks = [
        WeeklyLevels(channel="A", band="10-40", week_ns=START + n * WEEK, status="final", p10=level)
        for n, level in enumerate(levels)
    ]
    span = {"onset_ns": START + 150 * WEEK, "cleared_ns": START + 190 * WEEK}
    with Database(tmp_path / "a.db", create=True) as database, hydrowatch.open(database.path) as results:
        store(database, [*weeks, alert("A", kind="ocean", status="accepted", shift_db=15, **span)])
        (found,) = results.trend().itertuples()
    assert (found.sensors, found.end) == (2, pd.Timestamp(START + 400 * WEEK))
    assert found.db_per_decade == pytest.approx(0, abs=0.1)

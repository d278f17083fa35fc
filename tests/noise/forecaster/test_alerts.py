import numpy as np
import pytest
from msgspec.structs import replace

from hydrowatch.core.messages.alerts import AcceptShift, Alert, Finding
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.times import DAY, HOUR
from hydrowatch.noise.forecaster import training
from hydrowatch.simulate.series import DEEP_OCEAN, weekly_series
from tests.noise.forecaster.series import (
    CHANNEL,
    QUIET,
    SEED,
    forecaster,
    measured,
    monday,
    shifted,
    standing,
)

NOISY = DEEP_OCEAN._replace(short_db=0.6, noise_db=0.6)


def column(bench, field, first, end):
    return np.array([getattr(row, field) for row in standing(bench, Forecast)[first:end]])


@pytest.fixture(scope="module")
def quiet():
    return forecaster(measured(QUIET))


def test_a_young_series_learns_and_a_quiet_one_stays_quiet(quiet):
    assert list(column(quiet, "status", 0, None)) == ["learning"] * 12 + ["scored"] * 178 + ["pending"]
    assert standing(quiet, Alert) == []
    models = {row.week_ns: row.model for row in standing(quiet, Baseline)}
    assert list(column(quiet, "model", 12, None)) == [models[monday(week)] for week in range(11, 190)]


@pytest.mark.parametrize(("shift_db", "direction"), [(-2.5, "low"), (2.5, "high")])
def test_a_shift_is_one_episode_that_does_not_bend_the_baseline(shift_db, direction):
    weeks, bench = measured(shifted(130, 150, shift_db)[:160]), forecaster()
    bench.feed(weeks[:130])
    told = [result for week in weeks[130:] for result in bench.feed([week]) if isinstance(result, Finding)]

    assert [alert.status for alert in told] == ["raised"] + ["updated"] * 19 + ["cleared"]
    (alert,) = standing(bench, Alert)
    assert (alert.direction, alert.kind, alert.pattern) == (direction, "ocean", "shift")
    assert (alert.onset_ns, alert.raised_ns, alert.cleared_ns) == (monday(130), monday(131), monday(151))
    assert abs(alert.shift_db - shift_db) < 2.5 * alert.shift_u_db < 1
    assert alert.model == standing(bench, Forecast)[130].model
    assert list(column(bench, "alert", 129, 152)) == [None, *[direction] * 20, None, None]
    assert abs(np.mean(column(bench, "expected_db", 131, 150) - QUIET[131:150])) < 0.6


def test_one_extreme_week_is_cleared_by_the_next():
    (alert,) = standing(forecaster(measured(shifted(80, 81, 5)[:90])), Alert)
    assert (alert.pattern, alert.onset_ns, alert.cleared_ns) == ("extreme-week", monday(80), monday(82))


@pytest.mark.parametrize(("then_db", "directions"), [(-12, ["low", "low"]), (8, ["low", "high"])])
def test_a_larger_event_during_an_episode_gets_its_own_alert(then_db, directions):
    alerts = standing(forecaster(measured(shifted(118, 125, then_db, shifted(110, 125, -3))[:125])), Alert)
    assert [(a.onset_ns, a.cleared_ns) for a in alerts] == [(monday(110), monday(119)), (monday(118), None)]
    assert [alert.direction for alert in alerts] == directions


def test_an_accepted_shift_becomes_the_normal_and_the_season_is_kept(quiet):
    weeks = measured(shifted(130, 190, -4))
    bench = forecaster(weeks[:136])
    (alert,) = standing(bench, Alert)
    bench.feed([AcceptShift(channel=CHANNEL, alert_id=alert.id, as_of_ns=alert.updated_ns)])
    bench.feed(weeks[136:])

    (after,) = standing(bench, Alert)
    assert (after.id, after.status, after.cleared_ns) == (alert.id, "accepted", monday(136))
    assert list(column(bench, "alert", 130, 137)) == ["low"] * 6 + [None]
    moved = column(bench, "expected_db", 136, 190) - column(quiet, "expected_db", 136, 190)
    assert np.abs(moved + 4).max() < 0.4


def test_a_shift_of_40_weeks_is_accepted_by_itself():
    bench = forecaster(measured(shifted(120, 190, 4)[:175]))
    (alert,) = standing(bench, Alert)
    assert (alert.status, alert.cleared_ns) == ("accepted", monday(160))
    assert "because it lasted" in alert.summary
    assert np.std(column(bench, "expected_db", 160, 175) - QUIET[160:175] - 4) < 0.7


def test_a_constant_series_raises_an_alert_only_for_a_real_change():
    series = shifted(70, 80, -1, shifted(60, 80, 0.2, QUIET * 0 + 80))[:75]
    (alert,) = standing(forecaster(measured(series)), Alert)
    assert alert.onset_ns == monday(70)


def test_a_failed_fit_keeps_the_last_good_model_and_says_so(monkeypatch, caplog):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("not positive definite")

    weeks = measured(QUIET[:18])
    bench = forecaster(weeks[:14])
    with monkeypatch.context() as patch:
        patch.setattr(training.Objective, "optimise", fail)
        bench.feed(weeks[14:16])
    bench.feed(weeks[16:])

    good, failed, _, recovered, _ = standing(bench, Baseline)[-5:]
    assert (failed.status, failed.note, failed.model) == ("failed", "not positive definite", good.model)
    assert list(column(bench, "model", 14, 18)) == [good.model] * 3 + [recovered.model]
    assert "stays in use" in caplog.text


def test_a_higher_sensitivity_raises_about_as_many_alerts_as_it_allows():
    quiet = [measured(weekly_series(116, 10 * SEED + n, kernel=NOISY)) for n in range(4)]
    count = sum(len(standing(forecaster(weeks, false_alerts_per_year=3), Alert)) for weeks in quiet)
    assert 5 <= count <= 40  # 24 are allowed, less the time in which one is open


def open_week(offsets_db, hours):
    """Week 80 after some hours, with each day's P10 that far from the week's usual one."""
    minutes = [60 * int(np.clip(hours - 24 * day, 0, 24)) for day in range(7)]
    daily = [
        float(QUIET.iloc[80] + offset) if count else None
        for offset, count in zip(offsets_db, minutes, strict=True)
    ]
    fields = {"daily_p10": daily, "daily_minutes": minutes, "until_ns": monday(80) + hours * HOUR}
    return measured(QUIET[80:81], status="provisional", p10=None, **fields)[0]


@pytest.mark.parametrize(("first_day", "shift_db"), [(0, -6), (0, 6), (3, 6)])
def test_6_db_is_warned_of_within_two_days_however_often_the_week_is_sent(first_day, shift_db):
    offsets = [shift_db * (day >= first_day) for day in range(7)]
    hourly, once = forecaster(measured(QUIET[:80])), forecaster(measured(QUIET[:80]))
    for hours in range(1, 24 * first_day + 49):
        hourly.feed([open_week(offsets, hours)])
    once.feed([open_week(offsets, 24 * first_day + 48)])

    (warning,) = standing(hourly, Alert)
    assert standing(once, Alert) == [warning]
    assert (warning.pattern, warning.cleared_ns) == ("early-warning", None)
    assert warning.summary.startswith("Provisional")
    assert warning.onset_ns == monday(80) + first_day * DAY == warning.raised_ns - DAY
    assert warning.shift_u_db > standing(once, Forecast)[-1].u_db


@pytest.mark.parametrize(("week_db", "status"), [(-6, "raised"), (0, "cleared")])
def test_the_whole_week_confirms_or_clears_its_warning_under_the_same_id(week_db, status):
    bench = forecaster([*measured(QUIET[:80]), open_week([-6] * 7, 30)])
    (warning,) = standing(bench, Alert)
    bench.feed([replace(open_week([-6] * 7, 168), status="final", p10=float(QUIET.iloc[80]) + week_db)])
    (alert,) = bench.latest(Finding)
    assert (alert.id, alert.raised_ns, alert.status) == (warning.id, warning.raised_ns, status)
    assert (alert.pattern == "early-warning") == (week_db == 0)


def test_a_warning_has_the_size_of_its_own_days_and_is_never_withdrawn():
    bench, told = forecaster(measured(QUIET[:80])), []
    for hours in range(6, 168, 6):
        # Friday begins loud, and its P10 is back at normal by the evening.
        told += bench.feed([open_week([0, 30, 30, 0, 20 * (hours < 114), 0, 0], hours)])
    statuses = [row.status for row in told if isinstance(row, Finding)]
    assert statuses == ["raised", "updated", "cleared"]
    (warning,) = standing(bench, Alert)
    assert (warning.onset_ns, warning.last_ns) == (monday(80) + DAY, monday(80) + 2 * DAY)
    expected_db = standing(bench, Forecast)[-1].expected_db
    assert warning.shift_db == pytest.approx(QUIET.iloc[80] + 30 - expected_db, abs=0.01)


def test_ordinary_days_and_a_few_loud_hours_give_no_warning():
    bench = forecaster([*measured(QUIET[:80]), open_week([1.5, -1, 2, 0, 15, 0, 0], 4 * 24 + 5)])
    assert bench.latest(Finding) == []

"""Drifts, young series, heavy tails, new sensors and imported history, through whole backtests."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import AcceptShift
from hydrowatch.core.times import DAY, parse, week_number
from hydrowatch.noise.forecaster import tails
from hydrowatch.noise.forecaster.backtest import onsets_to_plant, plant, plant_shift, run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.simulate.series import as_weeks, weekly_series
from hydrowatch.tables.weekly import read_weekly
from tests.noise.forecaster.series import QUIET, measured, monday, shifted

WEEKS = np.arange(len(QUIET))


def backtest(weeks, accepts=(), new_sensors=(), **settings):
    (history,) = histories(
        as_weeks(weeks) if isinstance(weeks, pd.Series) else weeks, ForecasterSettings(**settings)
    )
    history.new_sensors_ns, history.accepts = new_sensors, accepts
    return run_live(history, 0)


def drifted(first, db_per_year, end=None):
    return QUIET + db_per_year * (np.clip(WEEKS + 1, first, end) - first) * 7 / 365.25


def errors(test, first, end=None):
    return np.array([row.observed_db - row.expected_db for row in test.forecasts[first:end]])


@pytest.mark.parametrize("db_per_year", [-12, -5, 7])
def test_a_drift_is_one_alert_with_its_rate_and_is_not_accepted_while_it_goes_on(db_per_year):
    test = backtest(drifted(110, db_per_year))
    (alert,) = test.alerts
    assert (alert.pattern, alert.status) == ("drift", "updated")
    assert monday(110) < alert.raised_ns < monday(140)
    assert alert.drift_db_per_year == pytest.approx(db_per_year, abs=1)
    assert alert.shift_db == pytest.approx(errors(test, -3).mean(), abs=1)
    assert f"{abs(alert.shift_db):.1f} ±" in alert.summary
    assert "dB a year" in alert.summary
    assert {row.alert for row in test.forecasts[140:]} == {alert.direction}


def test_a_drift_that_levels_off_is_accepted_40_weeks_later():
    test = backtest(drifted(100, -12, 120))
    (alert,) = test.alerts
    assert (alert.pattern, alert.status) == ("shift", "accepted")
    assert monday(152) < alert.cleared_ns < monday(166)
    assert abs(errors(test, 166).mean()) < 0.3


def test_a_repair_ends_a_drift_and_raises_nothing():
    (alert,) = backtest(drifted(110, -10).where(WEEKS < 150, QUIET)).alerts
    assert (alert.pattern, alert.status, alert.cleared_ns) == ("drift", "cleared", monday(151))


def test_most_dips_are_one_alert_that_comes_by_the_deepest_week_and_clears():
    single = 0
    for start in range(99, 130, 6):
        alert, *others = backtest(
            (QUIET - 3 * np.sin(np.pi * np.clip((WEEKS - start) / 26, 0, 1)))[: start + 45]
        ).alerts
        assert alert.raised_ns <= monday(start + 14) < monday(start + 17) < alert.cleared_ns
        single += not others
    assert single >= 4


def test_most_shifts_that_creep_back_are_one_alert_that_clears():
    single = 0
    for start in range(99, 130, 6):
        series = QUIET + np.maximum(4 - (WEEKS - start) / 5, 0) * (start <= WEEKS)
        alert, *others = backtest(series[: start + 28]).alerts
        single += not others and monday(start + 10) < (alert.cleared_ns or 0)
    assert single >= 4


def test_an_accepted_drift_is_the_normal_and_a_step_on_it_is_found():
    series = shifted(175, 190, 4, drifted(110, -8))
    (seen,) = backtest(series[:150]).alerts
    drift, step = backtest(series, [AcceptShift.of(seen)]).alerts
    assert (drift.status, drift.cleared_ns) == ("accepted", monday(150))
    assert (step.onset_ns, step.direction) == (monday(175), "high")


def test_the_real_sensors_loss_is_a_drift_until_it_is_replaced(data):
    weeks = [
        week for week in read_weekly(data / "series/mars_weekly.csv") if week.week_ns < parse("2017-08-01")
    ]
    for history in histories(weeks, ForecasterSettings()):
        loss, replacement = run_live(history, 0).alerts
        assert (loss.pattern, loss.direction) == ("drift", "low")
        assert loss.raised_ns <= parse("2016-10-03")
        assert loss.cleared_ns == replacement.raised_ns <= parse("2017-06-26")
        assert loss.shift_db == pytest.approx(-10, abs=2)


def test_a_young_step_is_found_marked_and_not_expected_again():
    test = backtest(shifted(17, 190, 3.5)[:130])
    (alert,) = test.alerts
    assert (alert.onset_ns, alert.young, alert.status) == (monday(17), True, "accepted")
    assert alert.raised_ns <= monday(21)
    assert "season not yet seen" in alert.summary
    assert np.abs(errors(test, 60)).max() < 2


@pytest.mark.parametrize("returns", [True, False], ids=["season", "event"])
def test_a_first_year_episode_raises_nothing_in_the_second_whether_or_not_it_returns(returns):
    bump = 6 * np.exp(-0.5 * (((WEEKS - 4) % 52 - 26) / 3.0) ** 4 / 4) * (returns | (WEEKS < 52))
    first, *later = backtest((QUIET + bump)[:150]).alerts
    assert first.young
    assert [alert for alert in later if alert.raised_ns > monday(52)] == []


@pytest.mark.parametrize("start", [14, 26, 38])
def test_the_end_of_a_first_year_episode_is_no_drop(start):
    (alert,) = backtest(shifted(start, start + 8, 4)[:70]).alerts
    assert (alert.direction, alert.onset_ns, alert.ending) == ("high", monday(start), "returned")


def test_a_real_step_is_found_where_a_first_year_episode_was():
    first, *_, step = backtest(shifted(77, 190, -5, shifted(25, 33, 4))[:82]).alerts
    assert first.young
    assert (step.direction, step.cleared_ns) == ("low", None)
    assert monday(77) < step.raised_ns <= monday(81)


def test_a_bad_first_week_does_not_widen_the_forecasts():
    clean, spoiled = backtest(QUIET[:70]), backtest(shifted(0, 1, -23)[:70])
    ratios = [
        bad.u_db / good.u_db for good, bad in zip(clean.forecasts[12:], spoiled.forecasts[12:], strict=True)
    ]
    assert 0.9 < np.median(ratios) < 1.1
    assert max(ratios) < 1.5


def test_weeks_without_data_do_not_count_towards_having_lasted():
    (alert,) = backtest(shifted(100, 190, 6)[(WEEKS < 103) | (WEEKS >= 143)]).alerts
    assert (alert.status, alert.cleared_ns) == ("accepted", monday(180))


def test_the_weight_of_the_tails_is_learned():
    random = np.random.default_rng(0)
    assert tails.learn(random.standard_normal(600)) < 0.05
    assert tails.learn(0.7 * random.standard_t(3, 600)) == pytest.approx(1 / 3, abs=0.08)


def test_where_single_weeks_often_stray_few_raise_an_alert_but_a_lasting_change_does():
    strays = 0
    for phase in (2, 4, 5):
        series = QUIET + 2.2 * (phase == WEEKS % 11) * (WEEKS < 168) * (-1) ** WEEKS
        *others, lasting = backtest(shifted(172, 190, 2.2, series)).alerts
        assert (lasting.direction, lasting.cleared_ns) == ("high", None)
        strays += len(others)
    assert strays <= 16  # of about 45 stray weeks


@pytest.mark.parametrize("day", [0, 3])
def test_a_new_sensor_may_step_and_is_judged_from_its_second_week(day):
    first = 101 if day else 100
    test = backtest(
        shifted(110, 115, 4, shifted(100, 190, -17))[:115], new_sensors=(monday(100) + day * DAY,)
    )
    assert [row.status for row in test.forecasts[100 : first + 2]] == ["excluded"] * bool(day) + [
        "learning",
        "scored",
    ]
    assert [alert.onset_ns for alert in test.alerts] == [monday(110)]


def test_a_new_sensor_ends_the_old_ones_alert_and_revises_the_past():
    series = drifted(100, -12).where(WEEKS < 140, QUIET + 6)[:160]
    history = backtest(series).history
    assert len(history.alerts) == 2
    history.new_sensors_ns, history.stale_from = [monday(140)], week_number(monday(140))
    (alert,) = run_live(history, 0).alerts
    assert (alert.pattern, alert.cleared_ns) == ("drift", monday(140))
    assert history.assessed == backtest(series, new_sensors=(monday(140),)).history.assessed


def gone_live(series, overlap):
    """Imported weeks read 3 dB high. The measured ones begin in week 100."""
    weeks = measured(series[:100] + 3, calibrations=["imported:table/3600s"]) + measured(series[100:])
    for week in range(100, 100 + overlap):
        weeks[week] = replace(
            weeks[week], imported_p10=series.iloc[week] + 3, imported_from="imported:table/3600s"
        )
    return weeks


@pytest.mark.parametrize("overlap", [0, 6])
def test_going_live_after_imported_levels_raises_no_alert(overlap):
    test = backtest(gone_live(QUIET[:160], overlap))
    assert test.alerts == []
    assert abs(errors(test, 101).mean()) < 0.2


def test_an_overlap_tells_a_real_change_from_the_offset():
    assert backtest(gone_live(shifted(100, 190, -4)[:106], 0)).alerts == []
    (alert,) = backtest(gone_live(shifted(100, 190, -4)[:106], 6)).alerts
    assert (alert.onset_ns, alert.shift_db) == (monday(100), pytest.approx(-4, abs=1))


def test_a_step_at_a_new_response_epoch_is_not_hidden():
    weeks = measured(QUIET[:80]) + measured(QUIET[80:83] - 6, calibrations=["new"])
    assert [alert.onset_ns for alert in backtest(weeks).alerts] == [monday(80)]


def test_an_accept_holds_whatever_id_and_settings_its_alert_has():
    series = shifted(120, 190, -3)[:140]
    (seen,) = backtest(series).alerts
    accept = AcceptShift.of(replace(seen, id="another", updated_ns=monday(135)))
    (alert,) = backtest(series, [accept], false_alerts_per_year=0.005).alerts
    assert (alert.status, alert.cleared_ns) == ("accepted", monday(135))


def test_the_historys_own_alerts_are_not_counted_as_finds():
    test = backtest(shifted(120, 130, 4)[:150])
    assert plant_shift(test.history, week_number(monday(112)), 0.01).found_in_week is None


def test_the_smallest_step_and_drift_are_found_when_they_are_really_planted():
    (history,) = histories(as_weeks(weekly_series(330, 8)), ForecasterSettings())
    test = run_live(history, week_number(monday(160)))
    onsets = onsets_to_plant(test)

    def share(change, onsets):
        trials = [plant(history, onset, (-1) ** i * change) for i, onset in enumerate(onsets)]
        return np.mean([bool(trial.found_in_week) for trial in trials])

    step, drift = (
        np.full(4, test.noticeable.step_db),
        test.noticeable.drift_db_per_year * np.arange(1, 53) / 52,
    )
    assert share(step / 3, onsets) < 0.3 < 0.8 < share(step, onsets)
    assert share(drift / 4, onsets[:8:2]) < 0.6 < share(drift, onsets[:8:2])

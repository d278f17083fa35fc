"""Stored results depend on the final series and the accepts, and on nothing else."""

import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.alerts import AcceptShift, Alert, Finding
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.processes import start_pool
from hydrowatch.noise.forecaster.assessment import WeekAssessor
from hydrowatch.noise.forecaster.service import WEEKS_PER_TURN
from hydrowatch.runtime import deliver
from hydrowatch.runtime.archive import workers
from tests.noise.forecaster.series import (
    QUIET,
    everything,
    forecaster,
    measured,
    monday,
    shifted,
    standing,
)
from tests.runtime.archive.simulated import rows

SERIES = shifted(70, 80, 5, shifted(58, 62, -4))[:80]


def settle(bench):
    """Many turns are silent in a series that is done again unchanged, so a fixed number."""
    for _ in range(4):
        bench.wait(1)


@pytest.fixture(scope="module")
def final():
    weeks = measured(SERIES, revision=2)
    weeks[55] = replace(weeks[55], status="thin", p10=None)
    alert = standing(forecaster(weeks), Alert)[-1]
    messages = [*weeks, replace(AcceptShift.of(alert), as_of_ns=monday(75))]
    results = everything(forecaster(messages))
    assert [alert.status for alert in results[2]] == ["cleared", "accepted"]
    return messages, results


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), live=st.booleans())
def test_any_order_batching_repeats_and_restarts_give_the_same_results(final, seed, live):
    (messages, results), dice = final, random.Random(seed)
    superseded = measured(shifted(53, 66, 7)[50:68], revision=1)
    stream = [*messages, *superseded, *dice.sample(messages, 10)]
    dice.shuffle(stream)
    bench = forecaster(live=live)
    while stream:
        size = dice.randint(1, 40)
        bench.feed(stream[:size])
        stream = stream[size:]
        for _ in range(dice.randint(0, 2)):
            dice.choice([bench.restart, bench.host.checkpoint, lambda: bench.wait(1)])()
    settle(bench) if live else (bench.feed(messages[:1]), bench.finish())
    assert everything(bench) == results


@settings(max_examples=6)
@given(st.integers(53, 79), st.floats(-20, 20))
def test_changing_the_future_changes_nothing_before_it(cut, shift_db):
    past, both = forecaster(measured(SERIES[:cut])), forecaster(measured(shifted(cut, 80, shift_db, SERIES)))
    *closed, pending = standing(past, Forecast)
    assert standing(both, Forecast)[:cut] == closed
    assert replace(standing(both, Forecast)[cut], status="pending", observed_db=None, alert=None) == pending
    then, now = standing(past, Alert), [a for a in standing(both, Alert) if a.raised_ns <= monday(cut)]
    assert [(a.id, a.onset_ns, a.raised_ns, a.model) for a in now] == [
        (a.id, a.onset_ns, a.raised_ns, a.model) for a in then
    ]
    assert all(alert in now for alert in then if alert.cleared_ns)


def test_a_correction_withdraws_its_alert_and_repeats_no_other():
    bench = forecaster(measured(SERIES))
    first, second = standing(bench, Alert)
    bench.restart()
    assert bench.feed(measured(SERIES)) + bench.finish() == []
    results = bench.feed(measured(QUIET[70:80], revision=1)) + bench.finish()
    assert [(a.id, a.status) for a in results if isinstance(a, Finding)] == [(second.id, "withdrawn")]
    assert min(row.week_ns for row in results if isinstance(row, Forecast)) == monday(70)
    assert standing(bench, Alert) == [first]


def test_a_live_import_is_worked_off_in_bounded_turns_and_tells_no_stale_news():
    weeks = measured(shifted(100, 110, 4)) + measured(QUIET[:60], channel="XX.TWO..EDH")
    bench = forecaster(weeks, live=True)
    assert len(bench.latest(Forecast)) == WEEKS_PER_TURN
    bench.restart()
    settle(bench)
    assert [alert.status for alert in bench.results if isinstance(alert, Finding)] == ["cleared"]
    assert len(bench.latest(Forecast)) == 191 + 61
    assert bench.wait(1) == []


def test_new_settings_apply_to_the_whole_series():
    bench = forecaster(measured(SERIES))
    bench.context = forecaster(min_shift_db=4.5).context
    bench.rebuild()
    assert everything(bench) == everything(forecaster(measured(SERIES), min_shift_db=4.5))


def test_a_series_is_learned_anew_after_a_gap_longer_than_its_history():
    weeks = measured(SERIES) + [
        replace(w, week_ns=monday(400 + i)) for i, w in enumerate(measured(QUIET[:14]))
    ]
    bench = forecaster(weeks, history_years=3)
    assert [row.status for row in standing(bench, Forecast)[80:]] == ["learning"] * 12 + ["scored"] * 2 + [
        "pending"
    ]
    assert standing(bench, Alert)[-1].cleared_ns == monday(401)


def test_a_week_off_the_grid_is_set_aside():
    weeks = measured(QUIET[:3])
    bench = forecaster([weeks[0], replace(weeks[1], week_ns=monday(1) + 1), weeks[2]])
    assert len(bench.latest(DeadLetter)) == 1
    assert [row.week_ns for row in standing(bench, Forecast)] == [monday(0), monday(2), monday(3)]


def wild_series(seed):
    """Stretches that are constant, noiseless, noisy or absent, joined by jumps of any size."""
    dice, series = np.random.default_rng(seed), QUIET[:110].copy()
    for start in (0, *sorted(dice.integers(1, 110, dice.integers(6)))):
        scale, slope, jump = (
            dice.choice([0, 0.01, 1, 20]),
            dice.choice([0, 0, 1]),
            dice.choice([0, 2, -30, 200]),
        )
        series.iloc[start:] = jump + slope * np.arange(110 - start) + dice.normal(0, scale, 110 - start)
    return series[dice.random(110) >= dice.choice([0, 0.3])].clip(-300, 300)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
@example(30444)  # a shift becomes a drift of the other sign, unless that is ruled out
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_wild_series_give_finite_results_and_episodes_that_never_overlap(seed):
    bench = forecaster(measured(wild_series(seed)), learning_weeks=26, accept_after_weeks=10)
    assert bench.latest(DeadLetter) == []
    assert np.isfinite([(f.expected_db, f.u_db) for f in standing(bench, Forecast) if f.model]).all()
    alerts = sorted(standing(bench, Alert), key=lambda alert: alert.raised_ns)
    assert np.isfinite([(alert.shift_db, alert.shift_u_db) for alert in alerts]).all()
    assert all(first.cleared_ns <= second.raised_ns for first, second in pairwise(alerts))
    assert all(alert.onset_ns < alert.raised_ns <= alert.updated_ns for alert in alerts)


def test_a_band_that_cannot_be_judged_holds_up_no_other(monkeypatch):
    assess = WeekAssessor.assess
    monkeypatch.setattr(
        WeekAssessor, "assess", lambda self, *at: 1 / 0 if self._series.band == "1-10" else assess(self, *at)
    )
    bench = forecaster(measured(QUIET[:3]) + measured(QUIET[:3], band="1-10"), live=True)
    assert (len(bench.latest(Forecast)), len(bench.latest(DeadLetter)), bench.wait(1)) == (4, 1, [])
    monkeypatch.undo()
    bench.feed(measured(QUIET[3:4], band="1-10"))
    assert len(bench.latest(Forecast)) == 4 + 5


def test_an_import_that_is_judged_on_two_cores_gives_the_results_of_one(tmp_path, monkeypatch):
    series = [shifted(100 + band, 190, band / 2) for band in range(6)]
    weeks = [week for band, own in enumerate(series) for week in measured(own, band=f"{band + 1}-10")]
    pools, stored = [], []
    monkeypatch.setattr(workers, "start_pool", lambda *given: pools.append(given) or start_pool(*given))
    for cores in (1, 2):
        monkeypatch.setattr(deliver, "default_count", lambda cores=cores: cores)
        deliver.deliver(Settings(db=str(db := tmp_path / f"{cores}.db")), map(replace, weeks))
        stored.append([rows(db, kind) for kind in (Forecast, Alert)])
    assert len(pools) == 1
    assert stored[0] == stored[1]
    assert len(stored[0][1]) >= 3

"""The baseline with wind. Simulated hours follow a law of wind noise that the fitted curve does not share."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import hydrowatch
from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import FIRST_MONDAY, HOUR, parse
from hydrowatch.noise.forecaster.backtest import run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.results.reader import Reader
from hydrowatch.results.trend import by_sensor, read_p10
from hydrowatch.results.wind import above_wind
from hydrowatch.simulate.series import as_weeks
from hydrowatch.sources.weather import wind_messages
from tests.runtime.archive.simulated import run
from tests.support import Bench

START, WEEKS, ONSET = "2021-01-04", 88, 80


def ocean(seed, spell=1.0, gain_db=0.0, wind_db=50):
    """Return weekly P10 and the wind. From ``ONSET`` on, a month's wind is scaled and the gain steps."""
    rng, hours = np.random.default_rng(seed), np.arange(WEEKS * 168)
    gusts = lfilter([(1 - 0.97**2) ** 0.5], [1, -0.97], rng.standard_normal((2, len(hours))))
    speeds = np.hypot(5 + 3 * gusts[0], 3 * gusts[1]) * (1 + 0.15 * np.cos(2 * np.pi * hours / 8766))
    speeds[ONSET * 168 : (ONSET + 4) * 168] *= spell
    levels = 10 * np.log10(10**5.8 + 10 ** (wind_db / 10) * speeds**2.3) + rng.normal(0, 1, len(hours))
    p10 = np.quantile(levels.reshape(WEEKS, 168), 0.1, axis=1) + rng.normal(0, 0.3, WEEKS)
    p10[ONSET:] += gain_db
    measured = pd.Series((speeds * rng.lognormal(0, 0.1, len(hours))).round(2))
    winds = wind_messages("A", [measured.set_axis(hours + (parse(START) - FIRST_MONDAY) // HOUR)])
    return as_weeks(pd.Series(p10, pd.date_range(START, periods=WEEKS, freq="7D")), "A"), list(winds)


def judged(weeks, winds):
    return run_live(next(histories(weeks, ForecasterSettings(), winds=winds)), 0)


def late_alerts(weeks, winds):
    return [alert for alert in judged(weeks, winds).alerts if alert.raised_ns > weeks[ONSET].week_ns]


def test_a_calm_month_raises_no_alert_and_a_storm_hides_no_step_in_gain():
    seeds = range(100, 105)
    assert sum(bool(late_alerts(*ocean(seed, spell=0.3))) for seed in seeds) <= 1
    found = [late_alerts(*ocean(seed, spell=2.5, gain_db=-3)) for seed in seeds]
    assert sum([alert.direction for alert in alerts] == ["low"] for alerts in found) >= 4


def test_wind_that_explains_nothing_changes_nothing():
    weeks, winds = ocean(1, wind_db=0)
    assert judged(weeks, winds).forecasts == judged(weeks, []).forecasts


def test_late_wind_revises_its_weeks_and_taking_it_back_restores_them():
    (weeks, winds), bench = ocean(2), Bench("forecaster")

    def after(messages):
        bench.feed(messages)
        bench.finish()
        bench.restart()
        rows = [row for row in bench.latest(Forecast) if row.status == "scored"]
        return pd.DataFrame([(r.observed_db, r.expected_db, r.u_db, r.wind_db) for r in rows], dtype=float)

    weeks = [
        WeeklyLevels(channel="A", band=w.band, week_ns=w.week_ns, status=w.status, p10=w.p10) for w in weeks
    ]
    plain, partly, whole = after(weeks), after(winds[:-3]), after(winds[-3:])
    assert whole[0].equals(plain[0])
    assert partly[3].tail(4).isna().tolist() == [False, True, True, True]
    assert (whole[2].tail(3) < 0.6 * partly[2].tail(3)).all()
    np.testing.assert_allclose(partly[2].tail(3), plain[2].tail(3), rtol=0.3)
    at_once = [row.expected_db for row in judged(weeks, winds).forecasts if row.status == "scored"]
    np.testing.assert_allclose(whole[1], at_once, atol=1e-3)
    pd.testing.assert_frame_equal(after([wind.withdrawn() for wind in winds]), plain, atol=1e-3)


def test_the_wind_column_of_nrs11_narrows_its_baseline(data, tmp_path):
    db = tmp_path / "a.db"
    run("import", "levels", data / "series/NRS11_hourly.csv", "--as", "NRS11", "--band", "500", "--db", db)
    run("backtest", "--db", db, "--from", "2019-01-01", "-o", tmp_path / "out")
    with hydrowatch.open(db) as results:
        weeks = results.forecast().query("status == 'scored'")
    with Reader.open(db) as reader:
        (band,) = set(weeks.band)
        calmed = above_wind(
            reader, "NRS11", by_sensor(read_p10(reader, "NRS11", band), reader, "NRS11", band)
        )
    plain = judged(as_weeks(weeks.set_index("week").observed_db, "A"), []).forecasts
    assert weeks.u_db.median() < 0.7 * np.median([row.u_db for row in plain if row.u_db])
    assert ((weeks.observed_db - weeks.expected_db).abs() <= 2 * weeks.u_db).mean() >= 0.9
    assert calmed.without_wind_db[1:].std() < 0.7 * calmed.p10[1:].std()
    again = pd.read_csv(tmp_path / "out/forecast.csv").query("status == 'scored'")
    assert again.wind_db.tolist() == pytest.approx(weeks.wind_db.tolist(), nan_ok=True)

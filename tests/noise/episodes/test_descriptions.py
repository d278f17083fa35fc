"""Every number and date of every alert and incident is computed again from the forecast table."""

import re

import numpy as np
import pandas as pd
import pytest

from hydrowatch.core.config import Settings
from hydrowatch.core.times import WEEK, iso_date
from hydrowatch.noise.forecaster.backtest import run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.noise.incidents.backtest import review_history
from hydrowatch.results.export.messages import forecast_frame
from hydrowatch.simulate.series import as_weeks, weekly_series
from hydrowatch.simulate.site import as_site_weeks, site_levels
from hydrowatch.tables.weekly import read_weekly
from tests.noise.forecaster.series import SEED

DATE = r"\d{4}-\d\d-\d\d"


def judged(weeks):
    tests = [run_live(history, 0) for history in histories(weeks, Settings().forecaster)]
    table = forecast_frame(row for test in tests for row in test.forecasts)
    table.index = pd.to_datetime(table["week"]).dt.as_unit("ns").astype(int).to_numpy()
    return table, review_history(weeks, [alert for test in tests for alert in test.alerts], Settings())


def own_weeks(table, alert):
    """Return the alert's deviations, and their u if they are from a baseline."""
    band = table[table["band"] == alert.band]
    rows, span = band[band["channel"] == alert.channel], slice(alert.onset_ns, alert.last_ns)
    if not alert.compared_with:
        flagged = rows.loc[alert.raised_ns - WEEK : alert.last_ns, "alert"]
        assert set(flagged) <= {alert.direction}
        return (rows["observed_db"] - rows["expected_db"]).loc[span].dropna(), rows["u_db"]
    levels = band.pivot(columns="channel", values="observed_db")
    differences = levels[alert.compared_with].rsub(levels[alert.channel], axis=0)
    usual = differences.loc[: alert.onset_ns - 1].iloc[-78:].median()
    return (differences - usual).median(axis=1).loc[span].dropna(), None


def check_alert(table, alert):
    own, us = own_weeks(table, alert)
    shown = own.iloc[-4:] if not alert.cleared_ns or alert.pattern == "drift" else own
    sizes = [shown.mean(), own.mean(), own.min() if alert.direction == "low" else own.max()]
    assert [alert.shift_db, alert.mean_db, alert.peak_db] == pytest.approx(sizes, abs=0.006)
    assert (own.index[0], own.index[-1]) == (alert.onset_ns, alert.last_ns)
    assert alert.onset_ns < alert.raised_ns <= alert.updated_ns > alert.last_ns
    assert us is None or alert.shift_u_db == pytest.approx(us[shown.index].mean(), abs=0.006)
    rate = None
    if alert.pattern == "drift" and alert.last_ns - alert.onset_ns >= 25 * WEEK:
        rate = pytest.approx(np.polyfit((own.index - alert.onset_ns) / WEEK, own, 1)[0] * 52.1786, abs=0.006)
    assert alert.drift_db_per_year == rate
    check_sentence(alert, alert)


def check_sentence(news, lead):
    text, single = news.summary, lead.onset_ns == lead.last_ns
    stated = [lead.shift_db, lead.drift_db_per_year]
    stated += [] if single else [lead.peak_db]
    stated += [lead.mean_db] if not single and (not lead.cleared_ns or lead.pattern == "drift") else []
    found = re.findall(r"(\d+\.\d)(?: ± \d+\.\d)? dB", text)
    assert sorted(found) == sorted(f"{abs(db):.1f}" for db in stated if db is not None)
    assert f"± {max(lead.shift_u_db, 0.1):.1f} dB {'below' if lead.shift_db < 0 else 'above'}" in text
    dates = {news.onset_ns, *[news.last_ns] * bool(news.cleared_ns)}
    assert re.findall(DATE, text) == [iso_date(at) for at in sorted(dates)]
    assert set(re.findall(r"over (\d+) weeks", text)) <= {str((lead.last_ns - lead.onset_ns) // WEEK + 1)}
    assert not (news.cleared_ns and re.search(r" is \d| has averaged| shows ", text))


def check_incident(incident, alerts):
    members = [alert for alert in alerts if alert.id in incident.alerts]
    still_open = [alert for alert in members if not alert.cleared_ns]
    lead = next(
        alert
        for alert in still_open or members
        if (alert.channel, alert.band, alert.shift_db) == (incident.channel, incident.band, incident.shift_db)
    )
    assert (incident.status == "accepted") == (lead.status == "accepted")
    assert (incident.cleared_ns is None) == bool(still_open)
    assert incident.onset_ns == min(alert.onset_ns for alert in members) < incident.raised_ns
    assert incident.last_ns == max(alert.last_ns for alert in members)
    check_sentence(incident, lead)
    now = " ".join(re.findall(r"It also shows at (.*?) Hz", incident.summary))
    assert set(re.findall(r"\b\d[\d.-]*\b(?! more)", now)) <= {alert.band for alert in still_open}
    counts = re.findall(r"on (\d+) hydrophones", incident.summary) or ["1"]
    assert counts == [str(len({alert.channel for alert in still_open or members}))]


def check(weeks):
    table, review = judged(weeks)
    assert review.alerts
    for alert in review.alerts:
        check_alert(table, alert)
    for incident in review.incidents:
        check_incident(incident, review.alerts)


def test_on_the_real_weeks_of_mars(data):
    check(read_weekly(data / "series/mars_weekly.csv"))


@pytest.mark.parametrize("site", ["NRS11", "OC02"])
def test_on_all_real_bands_of_a_coast(data, site):
    hours = pd.read_csv(data / f"series/{site}_hourly.csv", parse_dates=["UTC"], index_col="UTC")
    hours = hours[~hours.index.duplicated()].filter(like="TOL_")
    weeks = hours.groupby(hours.index.to_period("W").start_time)
    p10 = weeks.quantile(0.1)[weeks.size() >= 84].round(2)
    check([week for name in p10 for week in as_weeks(p10[name].dropna(), site, name.removeprefix("TOL_"))])


@pytest.mark.parametrize("seed", range(4))
def test_on_random_histories_of_a_triplet(seed):
    """The ocean changes several times, in two bands, and one hydrophone fails once."""
    random, weeks, count = np.random.default_rng([SEED, seed]), [], np.arange(150)
    starts, lengths = random.integers(15, 140, 3), random.integers(1, 70, 3)
    for band in ("10-40", "40-70"):
        ocean = weekly_series(150, random.integers(10**6), tail_dof=4)
        for start, length in zip(starts + random.integers(4, size=3), lengths, strict=True):
            shape = (count - start) / length if random.random() < 0.5 else 1
            ocean += random.uniform(-12, 12) * shape * ((count >= start) & (count < start + length))
        levels = site_levels(ocean[random.random(150) > 0.05], random.integers(10**6), own_db=0.05).round(2)
        levels.iloc[random.integers(60, 130) :, 1] -= 5
        weeks += as_site_weeks(levels, band)
    check(weeks)

import json
import re
import subprocess

import pandas as pd
import pytest

from hydrowatch import HydrowatchError, fit_baseline
from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.times import parse, week_number
from hydrowatch.noise.forecaster.backtest import plant_shift, run_frozen, run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.simulate.series import as_weeks
from hydrowatch.tables.weekly import read_weekly
from tests.noise.forecaster.series import QUIET, monday, shifted
from tests.support import command, hydrowatch

HEADER = "channel,band,week,p10\n"


def saved(series, path, channel="XX.SIM..EDH"):
    series.to_frame("p10").assign(channel=channel, band="10-40").to_csv(path)
    return path


def test_forecasts_of_the_real_series_are_calibrated_and_beat_last_year(data):
    weeks = [w for w in read_weekly(data / "series/mars_weekly.csv") if w.week_ns >= parse("2017-06-19")]
    for history in histories(weeks, ForecasterSettings()):
        skill = run_live(history, week_number(parse("2020-01-06"))).skill
        assert 0.90 <= skill.coverage <= 0.99
        assert skill.rmse_db <= 0.7 * skill.last_year_rmse_db


def test_the_real_sensor_replacement_is_caught_and_forecasts_recover(data, tmp_path):
    db = tmp_path / "mars.db"
    hydrowatch("import", "weekly", data / "series/mars_weekly.csv", "--db", db)
    alerts = [json.loads(line) for line in hydrowatch("alerts", "--json", "--db", db).stdout.splitlines()]
    june = [alert for alert in alerts if parse("2017-06-12") <= alert["onset_ns"] <= parse("2017-06-19")]
    assert [(a["band"], a["direction"], a["status"], a["raised_ns"]) for a in june] == [
        (band, "high", "accepted", parse("2017-06-26")) for band in ("10-40", "40-55")
    ]
    assert len(alerts) <= 8

    hydrowatch("export", "forecast", "--db", db, "-o", tmp_path / "forecast.csv")
    for _, rows in pd.read_csv(tmp_path / "forecast.csv").query("week >= '2018-03-26'").groupby("band"):
        errors = (rows["observed_db"] - rows["expected_db"]).abs()
        assert (errors <= 2 * rows["u_db"]).mean() > 0.9
        assert errors[:26].mean() < 1


def test_follow_accept_and_a_backtest_of_the_database_agree_with_the_live_results(tmp_path):
    db, series = tmp_path / "live.db", shifted(80, 100, -4)[:100]
    hydrowatch("import", "weekly", saved(series[:86], tmp_path / "a.csv"), "--db", db)
    with subprocess.Popen(
        command("alerts", "--follow", "--db", db), stdout=subprocess.PIPE, text=True
    ) as follow:
        try:
            alert_id, _, state, *_ = follow.stdout.readline().split()
            assert state == "open"
            assert "has no alert" in hydrowatch("alerts", "accept", "nope", "--db", db, ok=False).stderr
            assert "by an operator" in hydrowatch("alerts", "accept", alert_id, "--db", db).stdout
            assert follow.stdout.readline().split()[:3:2] == [alert_id, "accepted"]
        finally:
            follow.terminate()
    assert "Already" in hydrowatch("alerts", "--db", db, "accept", alert_id).stdout

    hydrowatch("import", "weekly", saved(series[86:], tmp_path / "b.csv"), "--db", db)
    hydrowatch("export", "forecast", "--db", db, "-o", tmp_path / "live.csv")
    hydrowatch("backtest", "--db", db, "--from", "2010-01-01", "-o", tmp_path)
    assert pd.read_csv(tmp_path / "forecast.csv").equals(pd.read_csv(tmp_path / "live.csv")[:-1])
    assert pd.read_csv(tmp_path / "alerts.csv")[["id", "status"]].values.tolist() == [[alert_id, "accepted"]]


def test_backtest_writes_its_tables_and_a_self_contained_report(tmp_path):
    file = saved(shifted(115, 119, -4)[:130], tmp_path / "weekly.csv", "<script>$a$")
    done = hydrowatch("backtest", file, "--from", "2012-01-01", "-o", tmp_path, "--plant", "3")
    assert "A planted shift of +3 dB was found at 2 of 2 onsets" in done.stdout

    forecast, alerts = pd.read_csv(tmp_path / "forecast.csv"), pd.read_csv(tmp_path / "alerts.csv")
    assert ",".join(forecast).startswith("channel,band,week,observed_db,expected_db,u_db,alert")
    assert ",".join(alerts).startswith("id,channel,band,kind,direction,onset,raised,cleared,shift_db")
    assert list(forecast["week"]) == list(QUIET.index[104:130].strftime("%Y-%m-%d"))
    assert list(forecast.query("alert == 'low'").index) == [11, 12, 13, 14]
    assert list(alerts["onset"]) == ["2012-03-19T00:00:00Z"]

    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.findall(r"<figcaption><b>Figure (\d)", page) == list("123456")
    assert re.search(r"Findings.*1 alert<.*would notice a step of <b>\d\.\d dB", page, re.DOTALL)
    assert "found at 2 of 2 onsets" in page[: page.index("<h2>Each series")]
    assert "an instrument is not ruled out in 1 incident" in page
    assert "<script>$a$" not in page
    assert "&lt;script&gt;$a$" in page
    assert not re.search(r'(src|href)="(?!#|data:)', page[: page.index("<script>")])


def test_the_findings_count_from_the_first_date_and_name_every_series_with_poor_coverage(tmp_path):
    rows = [shifted(60, 90, 5)[:80].to_frame("p10").assign(channel=name, band="1-9") for name in "AB"]
    pd.concat(rows).to_csv(tmp_path / "w.csv")
    hydrowatch("backtest", tmp_path / "w.csv", "--from", QUIET.index[65].date(), "-o", tmp_path)
    findings = (tmp_path / "report.html").read_text("utf-8").partition("<h2>Each series")[0]
    assert re.search(r"no alerts.*too few.*A at 1-9 Hz \(0%\).*B at 1-9 Hz \(0%\)", findings, re.DOTALL)
    assert pd.read_csv(tmp_path / "alerts.csv").empty


def test_several_processes_write_the_same_files(tmp_path):
    rows = [shifted(60, 64, db)[:70].to_frame("p10").assign(channel=f"A{db}", band="1-9") for db in (0, 4, 5)]
    pd.concat(rows).to_csv(tmp_path / "w.csv")
    for jobs in "12":
        hydrowatch(
            "backtest", tmp_path / "w.csv", "--from", "2010-01-04", "-o", tmp_path / jobs, "--jobs", jobs
        )
    for name in ("forecast.csv", "alerts.csv", "report.html"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


def test_one_row_is_a_series_that_is_learning(tmp_path):
    done = hydrowatch(
        "backtest", saved(QUIET[:1], tmp_path / "one.csv"), "--from", "2010-01-04", "-o", tmp_path
    )
    assert "learning" in done.stdout
    assert list(pd.read_csv(tmp_path / "forecast.csv")["status"]) == ["learning"]
    assert pd.read_csv(tmp_path / "alerts.csv").empty


def test_the_frozen_analysis_is_one_fit_and_the_2u_rule():
    series = shifted(160, 170, -4)
    (history,) = histories(as_weeks(series), ForecasterSettings())
    test, predicted = (
        run_frozen(history, week_number(monday(150))),
        fit_baseline(series[:150]).predict(series.index[150:]),
    )
    assert [row.expected_db for row in test.forecasts] == pytest.approx(
        list(predicted["expected_db"]), abs=1e-4
    )
    beyond = (series[150:] - predicted["expected_db"]).abs() > 2 * predicted["u_db"]
    assert [row.alert is not None for row in test.forecasts] == list(beyond)
    assert (monday(160), monday(171)) in [(alert.onset_ns, alert.cleared_ns) for alert in test.alerts]


def test_planting_a_shift_leaves_the_history_alone():
    (history,) = histories(as_weeks(QUIET[:140]), ForecasterSettings())
    run_live(history, 0)
    weeks, assessed = dict(history.weeks), dict(history.assessed)
    assert plant_shift(history, week_number(monday(110)), -4) == (monday(110), 1, 1, 1)
    assert plant_shift(history, week_number(monday(110)), -0.01).found_in_week is None
    assert (history.weeks, history.assessed) == (weeks, assessed)


def test_repeated_rows_empty_cells_and_other_spellings_are_read(tmp_path):
    (tmp_path / "w.csv").write_text(
        "Channel,Band,Week,P10,P50,minutes\n"
        "im.h11n1.--.edh,10 - 40 Hz,2020-01-20,81,,\n"
        "IM.H11N1..EDH,10-40,2020-01-06T00:00:00Z,80,83,9000\n"
        "IM.H11N1..EDH,10-40,2020-01-06,80,83,9000\n"
        "IM.H11N1..EDH,10-40,2020-01-13,,,\n"
    )
    assert [
        (w.channel, w.band, w.week_ns, w.p10, w.p50, w.minutes) for w in read_weekly(tmp_path / "w.csv")
    ] == [
        ("IM.H11N1..EDH", "10-40", parse("2020-01-06"), 80, 83, 9000),
        ("IM.H11N1..EDH", "10-40", parse("2020-01-20"), 81, None, None),
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,1-10,2020-01-06,80\nA,1-10,2020-01-06,81", "lines 2 and 3: duplicate week 2020-01-06"),
        ("A,1-10,2020-01-06,80\nA,1-10,2020-01-12,81", "line 3: week .2020-01-12. is a Sunday"),
        ("A,Oct-40,2020-01-06,80", "line 2: 'Oct-40' is not a band"),
        ("A,1-10,1960-01-04,80", "line 2: .*1960-01-04"),
        ("A,1-10,2020-01-06,-999", "line 2: p10"),
        ("A" * 300 + ",1-10,2020-01-06,80", "line 2: .*channel"),
        ("A,1-10,2020-01-06,", "no row has a p10"),
        ("", "no row has a p10"),
    ],
)
def test_unusable_history_is_refused_with_its_line_and_cause(tmp_path, rows, cause):
    (tmp_path / "w.csv").write_text(HEADER + rows)
    with pytest.raises(HydrowatchError, match=f"w.csv.*{cause}"):
        read_weekly(tmp_path / "w.csv")

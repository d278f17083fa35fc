"""The annual report's numbers, recomputed with pandas from the tables that were imported."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import HOUR, MINUTE, WEEK, parse, to_datetime, week_start
from hydrowatch.figures.annual_report import annual_report
from hydrowatch.results.reader import Reader
from tests.support import hydrowatch
from tests.web.stored import HOSTILE, THIS_WEEK, alert, minute, observatory, packed, store, weeks
from tests.whales.review.spells import START, Station, block


def report(db, year, config=None, patterns=()):
    with Reader.open(db) as reader:
        page = annual_report(reader.select(patterns, [], None, None), year, load(config))
    return page.partition("<noscript>")[0]


def words(page):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", page.partition("<body>")[2])).split())


def table(page, mark):
    rows = re.findall(r"<tr.*?</tr>", re.search(f"<table {mark}.*?</table>", page, re.S)[0], re.S)
    cells = [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row.replace("−", "-"), re.S) for row in rows]
    return pd.DataFrame(cells[1:], columns=cells[0]).set_index(cells[0][0])


def mean_db(levels):
    return 10 * np.log10(np.mean(10 ** (levels / 10)))


def test_the_real_hours_of_nrs11(data, tmp_path):
    source, db, config = data / "series" / "NRS11_hourly.csv", tmp_path / "a.db", tmp_path / "a.toml"
    config.write_text("[acute.limits.permit]\nband = 63\nover_db = 100.005\n")
    hydrowatch("import", "levels", source, "--as", "NRS11", "--band", 63, "--band", 125, "--db", db)
    hydrowatch("report", "--year", 2021, "--db", db, "--config", config, "-o", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8").partition("<noscript>")[0]
    hours = pd.read_csv(source, index_col="UTC", parse_dates=True)
    for band, levels in (("56.2-70.8", hours["TOL_63"].dropna()), ("112-141", hours["TOL_125"].dropna())):
        shown = table(page, f'data-levels="{band}"')
        assert shown.loc["2019", "Mean"] == "–"
        for year, length in (("2020", 8784), ("2021", 8760)):
            own, row = levels.loc[year], shown.loc[year]
            assert row["Coverage"] == f"{len(own) / length:.1%}"
            expected = [mean_db(own), *own.quantile([0.05, 0.1, 0.5, 0.9, 0.95])]
            np.testing.assert_allclose(row["Mean":"P95"].astype(float), expected, atol=0.06)
        before, now = (
            mean_db(levels[f"{y}-01" : f"{y}-09"].resample("MS").apply(mean_db)) for y in (2020, 2021)
        )
        assert f"changed by {now - before:+.1f} dB, in the 9 months" in words(page).replace("−", "-")
    assert f"63 Hz, for {(hours.loc['2021', 'TOL_63'] > 100.005).sum():,}.0 hours" in words(page)
    assert re.search(r"The trend at 63 Hz: it needs about three years, and has 10\d", words(page))
    assert "Hours of pulses: less than an hour" in words(page)


def test_the_real_days_of_mars(data, tmp_path):
    source, db = data / "series" / "MARS_daily_spectrum_5-55Hz.csv", tmp_path / "a.db"
    hydrowatch("import", "levels", source, "--as", "MARS", "--band", "10-40", "--kind", "density", "--db", db)
    with Reader.open(db) as reader:
        store(reader.database, [Event.of("MARS", "new-sensor", parse("2017-06-13"))])
    days, page = pd.read_csv(source, index_col="date", parse_dates=True).loc["2018"], report(db, 2018)
    power = 10 ** (days.loc[:, "f10":"f40"] / 10)
    levels = 10 * np.log10(power.sum(axis=1) - (power["f10"] + power["f40"]) / 2)
    shown = table(page, 'data-levels="10-40"').loc["2018", ["Mean", "Median"]].astype(float)
    np.testing.assert_allclose(shown, [mean_db(levels), levels.median()], atol=0.06)
    fin = 10 * np.log10((power["f20"] + power["f21"]) / 2) - (days["f12"] + days["f34"]) / 2
    shown = table(page, "data-songs").loc["fin"].astype(float)
    np.testing.assert_allclose(shown, fin.resample("MS").median(), atol=0.07)
    assert "so whale song is the likely cause" in words(report(db, 2019))
    for absent in ("Means at 63 Hz", "The change since 2017 at 10-40 Hz: the sensor", "Hours of loud events"):
        assert absent in words(page)


def test_simulated_minutes_and_alerts_that_cross_the_new_year(tmp_path):
    year = to_datetime(THIS_WEEK).year - 1
    start_ns = parse(f"{year}-01-01")
    times_ns = start_ns + np.add.outer(np.arange(0, 8760, 24) * HOUR, np.arange(15) * MINUTE).ravel()
    levels = pd.Series(np.random.default_rng(0).normal(75, 5, len(times_ns)).round(2), times_ns)
    flat = {"spectrum": packed([60] * 100), "pulses": b""}
    with Reader.open(tmp_path / "a.db", create=True) as reader:
        store(
            reader.database,
            [minute("A", at, decidecades=packed([db] * 9), **flat) for at, db in levels.items()],
        )
        store(reader.database, weeks("A", 110))
        for pattern, first, last, confirmed in (
            ("pulses", -5, 3, 1),
            ("loud", 9, 11, 1),
            ("loud", 20, 21, None),
        ):
            span = {"onset_ns": start_ns + first * HOUR, "cleared_ns": start_ns + last * HOUR}
            store(
                reader.database, [alert("A", id=f"{first}", pattern=pattern, confirmed_ns=confirmed, **span)]
            )
    page, levels = report(tmp_path / "a.db", year), levels + 10 * np.log10(10**1.85 - 10**1.75)
    hourly = levels.groupby(levels.index // HOUR).agg(mean_db)
    shown = table(page, 'data-levels="56.2-70.8"').loc[str(year), ["Mean", "P10"]].astype(float)
    np.testing.assert_allclose(shown, [mean_db(levels), hourly.quantile(0.1)], atol=0.06)
    for said in ("heard for 3.0 hours", "Loud events lasted 2.0 hours", "Means at 125 Hz"):
        assert said in words(page)


def test_names_stay_text_and_an_empty_choice_is_refused(tmp_path):
    db, year = tmp_path / "a.db", to_datetime(THIS_WEEK - 5 * WEEK).year
    with Reader.open(db, create=True) as reader:
        store(reader.database, observatory())
    page = report(db, year)
    assert ("<img" in page, " ".join(HOSTILE.split()) in words(page)) == (False, True)
    assert "XX.SIM2" not in report(db, year, patterns=["xx.sim1*"])
    with pytest.raises(InputError, match="no levels of any channel in 1999"):
        report(db, 1999)
    with pytest.raises(InputError, match="no levels of NONE"):
        report(db, year, patterns=["XX*", "NONE"])


def test_days_with_calls_stand_beside_the_days_that_were_searched(tmp_path):
    station, start = Station(tmp_path / "a.db"), to_datetime(START)
    station.give([block(n, [10, 200]) for n in range(12)] + [block(288, [])])
    week = WeeklyLevels(channel="A", band="10-40", week_ns=week_start(START), status="imported", p10=80)
    store(station.reader.database, [week])
    assert table(report(tmp_path / "a.db", start.year), "data-calls")[f"{start:%b}"].tolist() == ["1/2"]


def test_the_wind_figure_leaves_out_seasons_and_sensors_and_the_last_limits_hold(tmp_path):
    rng, db = np.random.default_rng(1), tmp_path / "a.db"
    days = pd.date_range("2019-01-01", "2022-08-31", name="time")
    wind = rng.gamma(4, 2, len(days)).repeat(7)[: len(days)]
    levels = 80 + 10 * np.log10(1 + (wind / 6) ** 2) + 3 * np.sin(2 * np.pi * days.day_of_year / 365)
    levels += 6 * (days >= "2020-01-06") + 1.5 * (days.year == 2022) + rng.normal(0, 0.2, len(days))
    pd.DataFrame({"TOL_125": levels, "wind_m_s": wind}, days).round(2).to_csv(tmp_path / "a.csv")
    (config := tmp_path / "a.toml").write_text("[acute.limits.permit]\nband = 125\nover_db = 95.005\n")
    hydrowatch("import", "levels", tmp_path / "a.csv", "--as", "A", "--db", db, "--config", config)
    hydrowatch("events", "add", "A", "new-sensor", "--from", "2020-01-06", "--db", db)
    hydrowatch("report", "--year", 2022, "--db", db, "-o", tmp_path / "a.html")
    said = words((tmp_path / "a.html").read_text("utf-8").partition("<noscript>")[0])
    # The year stands 1.5 dB over this sensor's other two, and so 1 dB over the mean of all three.
    assert float(re.search(r"P10 was (\S+) dB above what the wind", said)[1]) == pytest.approx(1, abs=0.25)
    assert f"for {24 * (levels[days.year == 2022] > 95.005).sum():,.1f} hours" in said


def test_imported_spectra_give_the_decidecades_that_were_not_imported(tmp_path):
    days, db = pd.date_range("2020-01-01", "2023-12-31", name="time"), tmp_path / "a.db"
    density = 70 + 0.5 * np.arange(len(days)) / 365.25
    pd.DataFrame({f"PSD_{hz}": density for hz in range(8, 150)}, days).round(2).to_csv(tmp_path / "a.csv")
    pd.DataFrame({"TOL_63": 100}, days[days.year == 2020]).to_csv(tmp_path / "b.csv")
    for name in ("a.csv", "b.csv"):
        hydrowatch("import", "levels", tmp_path / name, "--as", "A", "--db", db)
    page, means = report(db, 2023), pd.Series(density, days).groupby(days.year).apply(mean_db)
    low, high = (table(page, f'data-levels="{band}"') for band in ("56.2-70.8", "112-141"))
    np.testing.assert_allclose(high["Mean"].astype(float), means + 10 * np.log10(29.05), atol=0.06)
    np.testing.assert_allclose(low["Mean"].astype(float), [100, *means[1:] + 10 * np.log10(14.56)], atol=0.06)
    assert set(low["Coverage"]) == {"100.0%"}
    assert float(table(page, "data-trends").loc["125 Hz", "dB a decade"]) == pytest.approx(5, abs=0.3)

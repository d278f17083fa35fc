"""The page, in headless Chromium."""

import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from hydrowatch.core import config
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import HOUR, MINUTE, WEEK
from hydrowatch.results.store.database import Database
from hydrowatch.web.server import monitored
from tests.support import command, hydrowatch
from tests.web.browser import DESKTOP, PHONE, chromium
from tests.web.stored import (
    HOSTILE,
    NOW,
    THIS_WEEK,
    alert,
    health,
    minute,
    observatory,
    packed,
    store,
    weeks,
)
from tests.web.test_metrics import get

expect.set_options(timeout=30_000)


@contextmanager
def serving(location, messages):
    with Database(location, create=True) as database:
        store(database, messages)
        settings = config.load(db=str(location), http_port=0, http_refresh_s=0.5, levels_silence_s=3000)
        with monitored("run", settings, results=True) as probe:
            probe.ready()
            yield probe, database


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def url(postgres):
    with serving(postgres.new_database(), observatory()) as (probe, _):
        yield probe.url


@contextmanager
def visit(browser, url, viewport=DESKTOP):
    """Fails on any console message, script error, or request to another server."""
    with browser.new_context(viewport=viewport) as context:
        page, complaints = context.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.url.startswith((url, "data:")) or complaints.append(r.url))
        page.goto(url)
        yield page
        assert complaints == []


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_view_draws_and_fits_and_a_hostile_name_stays_text(browser, url, viewport):
    def check(figures, *texts):
        expect(page.locator("figure svg")).to_have_count(figures)
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert page.evaluate("window.broken") is None
        assert page.locator("main img").count() == 0
        scales = "[...document.querySelectorAll('figure svg')].map(svg => svg.getScreenCTM().a)"
        assert all(scale > 1 for scale in page.evaluate(scales)), "text would be too small to read"

    with visit(browser, url, viewport) as page:
        check(0, HOSTILE)
        expect(page.locator(".verdict strong")).to_have_text(["Quieter", "1 in trouble", "Up to date"])
        page.locator(".alerts a", has_text=HOSTILE).click()  # from an alert to its evidence
        expect(page.locator("h1")).to_have_text(HOSTILE)
        expect(page.get_by_label("Band").locator("[aria-current]")).to_have_text("10-40 Hz")
        check(3, "quieter than expected")
        page.get_by_label("Band").get_by_text(HOSTILE).click()
        check(3)
        page.get_by_label("Band").get_by_text("10-40").click()
        page.get_by_role("link", name="Minutes", exact=True).click()
        check(1, HOSTILE, "All 90 minutes", "6 clipped")
        page.get_by_role("link", name="Spectrum").click()
        check(2, "84 usable minutes")
        page.get_by_role("link", name="Alerts", exact=True).click()
        check(0, HOSTILE, "cleared")
        page.get_by_role("link", name="Calls").click()
        page.get_by_label("Site").get_by_text(HOSTILE).click()
        check(1, f"Call density at {HOSTILE}")


def test_a_sample_is_called_one_and_days_can_be_stepped_through(browser, url):
    with visit(browser, url) as page:
        page.goto(f"{url}station/minutes?channel=XX.SIM2..EDH&span=week")
        caption = page.locator("figcaption")
        expect(caption).to_contain_text("A sample: one minute in every 3")
        page.get_by_label("Span").get_by_text("day").click()
        expect(caption).to_contain_text("All 1,440 minutes")
        newest = caption.text_content()
        for _ in range(3):
            page.get_by_text("‹ earlier").click()  # noqa: RUF001
        expect(caption).to_contain_text("All 680 minutes")
        for _ in range(3):
            page.get_by_text("later ›").click()  # noqa: RUF001
        expect(caption).to_have_text(newest)


def test_it_updates_itself_and_says_when_it_cannot(browser, tmp_path):
    with browser.new_context() as context:
        page = context.new_page()
        verdicts = page.locator(".verdict strong")
        with serving(tmp_path / "a.db", []) as (probe, database):
            page.goto(probe.url)
            expect(verdicts).to_have_text(["Learning", "No fault on record", "No data yet"])
            store(database, [*weeks("A", 3), *map(health, "ABCDEFGHIJK")])
            expect(verdicts).to_have_text(["As expected", "All working", "Up to date"])
            page.get_by_label("Find a channel").fill("half typed")
            store(database, [alert("A", direction="high")])
            expect(verdicts).to_have_text(["Louder", "All working", "Up to date"])
            expect(page.locator("input:focus")).to_have_value("half typed")
            late = [health(name, data_end_ns=NOW - 3 * HOUR) for name in "ABCDEFGHIJK"]
            store(database, [*late, minute("A", NOW - 3 * HOUR - MINUTE, quality="dead")])
            expect(verdicts).to_have_text(["Cannot tell", "1 in trouble", "3 h behind"])
            probe.waiting("the disk is full")
            expect(page.locator(".verdict").last).to_contain_text("the disk is full")
        expect(page.get_by_role("alert")).to_contain_text("does not answer")


@pytest.mark.parametrize("tab", ["baseline", "minutes", "spectrum"])
def test_odd_addresses_and_thin_data_give_a_page(tmp_path, tab):
    empty = {"levels": {}, "spectrum": b"", "quality": "no-response"}
    no_first_band = packed([-327.68, 70, 60])
    thin = [
        minute("one", NOW, spectrum=no_first_band),
        minute("uncalibrated", NOW, **empty),
        *weeks("imported", 1),
        health("new"),
    ]
    with serving(tmp_path / "a.db", [*thin, minute("1 Hz", NOW, spectrum=packed([70]))]) as (probe, _):
        asked = [{"channel": name} for name in ("one", "uncalibrated", "imported", "new", "1 Hz")]
        odd = [
            {"band": "\0"},
            {"band": "x"},
            {"span": "x"},
            {"until": "x"},
            {"until": "9999-01-01"},
            {"until": "1900-01-01"},
        ]
        for query in [*asked, *({"channel": "one"} | choice for choice in odd)]:
            assert get(f"{probe.url}station/{tab}?{urlencode(query)}")[0] == 200, query
        code, text = get(f"{probe.url}station/{tab}?channel=nobody")
        assert (code, "There is no channel nobody" in text) == (404, True)


def test_an_early_warning_shows_its_days_and_an_old_week_reassures_nobody(tmp_path):
    days = {"daily_p10": [90.0, *[None] * 6], "daily_minutes": [1440, *[0] * 6]}
    coming = WeeklyLevels(channel="A", band="10-40", week_ns=THIS_WEEK, status="provisional", **days)
    with serving(tmp_path / "a.db", [*weeks("A", 3), coming]) as (probe, database):
        assert "days of this week" in get(f"{probe.url}station/baseline?channel=A")[1]
        assert "As expected" in get(probe.url)[1]
        store(database, [health("A", data_end_ns=NOW + 3 * WEEK)])
        assert "As expected" not in get(probe.url)[1]


def test_the_command_serves_until_interrupted_and_refuses_a_missing_database(tmp_path):
    assert "no such database" in hydrowatch("page", "--db", tmp_path / "a.db", ok=False).stderr
    with Database(tmp_path / "a.db", create=True) as database:
        store(database, [health("XX.ONE..EDH")])
    arguments = command("page", "--db", tmp_path / "a.db", "--port", 0)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(word for word in process.stdout.readline().split() if word.startswith("http://"))
            assert "XX.ONE..EDH" in get(address)[1]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_airgun_exposure_is_drawn_for_the_site_and_week_that_have_pulses(tmp_path):
    series = [
        AirgunExposure(
            site="north", time_ns=NOW - i * 5 * MINUTE, pulses=i % 3, csel_db=120 if i % 3 else None
        )
        for i in range(50)
    ]
    quiet = AirgunExposure(site="south", time_ns=NOW, pulses=0)
    with serving(tmp_path / "a.db", [*series, quiet]) as (probe, _):
        assert "dB re 1 µPa²s" in get(f"{probe.url}calls?site=north")[1]
        assert "Airgun exposure" not in get(f"{probe.url}calls?site=south")[1]

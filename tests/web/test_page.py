"""The page, in headless Chromium."""

import base64
import json
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from io import StringIO
from itertools import product
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from hydrowatch.core import config
from hydrowatch.core.messages.calls import DensityMap
from hydrowatch.core.messages.detections import BLOCK, AirgunExposure, CallCount, SensorEffort
from hydrowatch.core.messages.incidents import Event, SiteMember
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, HOUR, MINUTE, WEEK, iso
from hydrowatch.results.api import open as open_results
from hydrowatch.results.store.database import Database
from hydrowatch.web.data import FIGURES
from hydrowatch.web.server import monitored
from tests.support import command, hydrowatch
from tests.web.browser import DESKTOP, PHONE, chromium
from tests.web.stored import (
    HOSTILE,
    NOW,
    THIS_WEEK,
    alert,
    health,
    incident,
    minute,
    observatory,
    packed,
    store,
    weeks,
    windows,
)
from tests.web.test_metrics import get

expect.set_options(timeout=30_000)


@contextmanager
def serving(location, messages, refresh_s=60):
    with Database(location, create=True) as database:
        store(database, messages)
        settings = config.load(db=str(location), http_port=0, http_refresh_s=refresh_s)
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
    with browser.new_context(viewport=viewport, timezone_id="Pacific/Auckland") as context:
        page, complaints = context.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.url.startswith((url, "data:", "blob:")) or complaints.append(r.url))
        page.goto(url)
        yield page
        assert complaints == []


def point(page, trace_name, time_ns, level):
    """Give the place on the screen of a time and level, after checking that this trace has it."""
    place = """([name, time, level]) => {
        const plot = document.querySelector(".plot"), box = plot.getBoundingClientRect();
        const trace = plot.data.find((one) => one.name === name), { xaxis, yaxis } = plot._fullLayout;
        if (trace.y[trace.x.indexOf(time)] !== level || level > yaxis.range[1]) return null;
        return [box.left + xaxis._offset + xaxis.d2p(time), box.top + yaxis._offset + yaxis.d2p(level)];
    }"""
    page.locator(".plot").first.scroll_into_view_if_needed()
    return page.evaluate(place, [trace_name, iso(time_ns).replace("Z", ".000"), level])


def figure(url, name, **query):
    return json.loads(get(f"{url}data/{name}.json?{urlencode(query)}")[1])


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_view_draws_and_fits_and_a_hostile_name_stays_text(browser, url, viewport):
    def check(charts, *texts):
        page.wait_for_selector("body[data-drawn]")
        expect(page.locator(".js-plotly-plot")).to_have_count(charts)
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        for plot in page.locator(".js-plotly-plot").all():
            assert plot.evaluate("plot => plot.clientHeight >= plot._fullLayout.height")
        assert page.evaluate("window.broken") is None
        assert page.locator("main img, .plot a").count() == 0

    with visit(browser, url, viewport) as page:
        check(0, HOSTILE)
        expect(page.locator(".verdict strong")).to_have_text(["Quieter", "1 in trouble", "Up to date"])
        page.locator(".alerts a", has_text="incident-hostile").click()
        check(2, f"Incident at {HOSTILE}", "The operator's log")
        expect(page.locator(".legendtext", has_text=HOSTILE)).to_have_count(1)
        accept = shlex.split(page.locator(".command code").first.text_content())
        assert accept[:4] == ["hydrowatch", "incidents", "accept", "incident-hostile"]
        page.locator(".alerts a").click()
        expect(page.locator("h1")).to_have_text(HOSTILE)
        check(5, "quieter than expected", "a trend needs about three years")
        page.get_by_role("link", name="Minutes", exact=True).click()
        check(1, HOSTILE, "on 90 stored minutes", "6 clipped")
        page.get_by_role("link", name="Spectrum").click()
        check(2, "84 usable minutes")
        page.get_by_role("link", name="Alerts", exact=True).click()
        check(0, HOSTILE, "cleared")
        page.get_by_role("link", name="Calls").click()
        page.get_by_label("Site").get_by_text(HOSTILE).click()
        check(1, f"Calls at {HOSTILE}")


def test_one_loud_minute_in_a_year_is_seen_and_leads_to_its_time_and_level(browser, db_url):
    times = range(NOW - 365 * DAY, NOW, 173 * MINUTE)
    levels = np.random.default_rng(0).normal(80, 1, len(times)).round(2).tolist()
    loud = minute("A", NOW - 200 * DAY + 7 * MINUTE, 99.37)
    year = [*map(minute, "A" * len(times), times, levels), loud]
    with serving(db_url, year) as (probe, _), visit(browser, probe.url) as page:
        page.get_by_role("link", name="A", exact=True).click()  # without a baseline, it opens on its minutes
        page.get_by_label("Span").get_by_text("year").click()
        caption = page.locator("figcaption")
        expect(caption).to_contain_text(f"on {len(year):,} stored minutes, summarized by day")
        page.wait_for_selector("body[data-drawn]")
        with page.expect_download() as download:
            page.get_by_text("Download CSV").click()
        assert download.value.suggested_filename.startswith(f"levels_A_10-40_{iso(year[0].time_ns)[:10]}")
        shown = pd.read_csv(download.value.path(), parse_dates=["time"], index_col="time")
        with open_results(db_url) as results:
            exported = results.levels().set_index("time")["spsdl_db"].resample("D")
        np.testing.assert_allclose(
            shown[["p90", "max"]], np.c_[exported.quantile(0.9), exported.max()], atol=1e-3
        )

        place = point(page, "loudest minute", loud.time_ns, 99.37)
        page.mouse.move(*place)
        expect(page.locator(".hovertext")).to_contain_text("99.37 dB")
        page.mouse.click(*place)
        expect(page.get_by_label("From, in UTC")).to_have_value(
            iso(loud.time_ns - 30 * MINUTE)[:16].replace("T", " ")
        )
        expect(caption).not_to_contain_text("by day")
        page.wait_for_selector("body[data-drawn]")
        x, y = point(page, "minute", loud.time_ns, 99.37)
        page.mouse.move(x, y)
        expect(page.locator(".hovertext")).to_contain_text(f"{iso(loud.time_ns)[11:16]} UTC99.37 dB")

        before = page.url
        page.mouse.move(x - 100, y + 60)
        page.mouse.down()
        page.mouse.move(x + 100, y + 62, steps=4)
        page.mouse.up()
        expect(page).not_to_have_url(before)
        start, end = (
            pd.Timestamp(part.split("=")[1].replace("%3A", ":")).value for part in page.url.split("&")[-2:]
        )
        assert loud.time_ns - 10 * MINUTE < start < loud.time_ns < end < loud.time_ns + 10 * MINUTE


def test_a_copied_link_keeps_its_time_while_the_view_follows_new_data(browser, tmp_path):
    old = [minute("A", NOW - (20 - i) * MINUTE) for i in range(5)]
    with serving(tmp_path / "a.db", old, 0.3) as (probe, database), visit(browser, probe.url) as page:
        page.goto(f"{probe.url}station/minutes?channel=A")
        expect(page.locator("figcaption")).to_contain_text("on 5 stored minutes")
        copied = page.url
        store(database, [minute("A", NOW - 15 * MINUTE)])
        expect(page.locator("figcaption")).to_contain_text("on 6 stored minutes")
        other = page.context.new_page()
        other.goto(copied)
        expect(other.locator("figcaption")).to_contain_text("on 5 stored minutes")
        other.get_by_label("From, in UTC").fill(iso(NOW - 17 * MINUTE))
        other.get_by_role("button", name="Show").click()
        expect(other.locator("figcaption")).to_contain_text("on 2 stored minutes")


def test_it_updates_itself_and_nothing_is_green_once_it_cannot(browser, tmp_path):
    with browser.new_context() as context:
        page = context.new_page()
        verdicts = page.locator(".verdict strong")
        with serving(tmp_path / "a.db", [], 0.3) as (probe, database):
            page.goto(probe.url)
            expect(verdicts).to_have_text(["Learning", "No open fault", "No data yet"])
            store(database, [*weeks("A", 3), *map(health, "AB")])
            expect(verdicts).to_have_text(["As expected", "All working", "Up to date"])
            green = verdicts.last.evaluate("tile => getComputedStyle(tile).color")
            page.get_by_label("Find a channel").fill("half typed")
            store(database, [alert("A", direction="high")])
            expect(verdicts).to_have_text(["Louder", "All working", "Up to date"])
            expect(page.locator("input:focus")).to_have_value("half typed")
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(verdicts.last).not_to_have_css("color", green)


def test_the_worst_incident_comes_first_and_the_search_takes_patterns(tmp_path):
    sizes = {"IM.H11N1..EDH": -2.0, "IM.H11S1..EDH": 3.0, "XX.OTHER..EDH": -14.0}
    stored = [
        m for name, db in sizes.items() for m in (alert(name), incident(name, shift_db=db), health(name))
    ]
    with serving(tmp_path / "a.db", stored) as (probe, _):
        for view in ("", "alerts"):
            for search, expected in {"": [2, 1, 0], "im.h11?1.*": [1, 0], "other": [2], "H11*": []}.items():
                text = get(f"{probe.url}{view}?{urlencode({'q': search})}")[1]
                places = {i: text.find(f"/incident/incident-{name}") for i, name in enumerate(sizes)}
                assert sorted((i for i in places if places[i] > 0), key=places.get) == expected


def test_thin_data_gives_every_figure_and_odd_addresses_say_what_is_wrong(tmp_path):
    thin = [
        minute("one", NOW - HOUR, spectrum=packed([-327.68, 70, 60])),
        minute("uncalibrated", NOW - HOUR, levels={}, spectrum=b"", quality="no-response"),
        minute("1 Hz", NOW - HOUR, spectrum=packed([70])),
        minute("XX.A..EDH", NOW - HOUR, levels={"56.2-70.8": 77.5}),
        *weeks("imported", 1),
        health("new"),
    ]
    with serving(tmp_path / "a.db", thin) as (probe, _):
        for channel in ("one", "uncalibrated", "imported", "new", "1 Hz"):
            for tab in ("baseline", "minutes", "spectrum"):
                assert get(f"{probe.url}station/{tab}?{urlencode({'channel': channel})}")[0] == 200
            for name, start_ns in product(FIGURES, (NOW - DAY, 0)):
                query = urlencode(
                    {"channel": channel, "band": "10-40", "from": iso(start_ns), "until": iso(NOW)}
                )
                assert get(f"{probe.url}data/{name}.json?{query}")[0] == 200, (name, query)
        for path, (code, words) in {
            "station/minutes?channel=nobody": (404, "no channel nobody"),
            "station/minutes?channel=one&band=5-7": (404, "no band 5-7"),
            "station/minutes?channel=one&band=10+to+40+Hz": (200, "Minute levels, 10-40 Hz"),
            "station/minutes?channel=xx.a.--.edh&band=63": (200, "Minute levels, 56.2-70.8 Hz"),
            "data/levels.csv?channel=XX.A..EDH&band=63": (200, "56.2-70.8,77.5"),
            "station/minutes?channel=one&until=8.3.2024": (400, 'value="8.3.2024"'),
            "station/minutes?channel=one&from=soon": (400, "is not a time"),
            "station/minutes?channel=one&until=1900-01-01": (400, "between 1970 and 2200"),
            "station/minutes?channel=one&span=x": (400, "is not a span"),
            "station/minutes?channel=one&until=9999-01-01": (200, "2200-01-01"),
            "station/spectrum?channel=one&hz=40-10": (400, "is not a band"),
            "station/minutes?channel=one&from=2024-3-12+9:00": (200, "2024-03-12 09:00"),
            "calls?site=nowhere": (404, "no site nowhere"),
            "incident/%00": (404, "no incident"),
        }.items():
            found, text = get(probe.url + path)
            assert (found, words in text) == (code, True), path


def test_every_download_is_a_table_of_values(url):
    asked = {"channel": "XX.SIM2..EDH", "band": "10-40", "site": "north", "until": iso(NOW)}
    for name, span in product(
        ("p10", "percentiles", "site", "levels", "spectrogram", "distribution"), ("day", "year")
    ):
        if span == "year" or name not in ("p10", "percentiles", "site"):
            table = pd.read_csv(StringIO(get(f"{url}data/{name}.csv?{urlencode(asked)}&span={span}")[1]))
            assert table.select_dtypes("float").iloc[:, :3].notna().any().all(), (name, span)
            assert len(table) > 3, (name, span)


def test_the_site_s_hydrophones_are_drawn_up_to_their_last_week(url):
    traces = figure(url, "site", channel="XX.SIM2..EDH", band="10-40")["chart"]["data"]
    assert [(len(t["y"]), t["x"][-1] * 10**6) for t in traces[:2]] == [(120, THIS_WEEK - WEEK)] * 2


def test_an_early_warning_shows_its_days_and_the_log_shows_on_the_plot(tmp_path):
    days = {"daily_p10": [90.0, *[None] * 6], "daily_minutes": [1440, *[0] * 6]}
    coming = WeeklyLevels(channel="A", band="10-40", week_ns=THIS_WEEK, status="provisional", **days)
    event = Event.of("A", "note", THIS_WEEK - WEEK, text="<a href='x'>cable</a> %{x}")
    with serving(tmp_path / "a.db", [*weeks("A", 3), coming, event]) as (probe, _):
        traces = {t["name"]: t for t in figure(probe.url, "p10", channel="A", band="10-40")["chart"]["data"]}
    assert traces["days of this week"]["y"] == [90]
    assert traces["operator's log"]["text"][0] == "A, note: &lt;a href='x'&gt;cable&lt;/a&gt; %&#123;x}"


def test_every_window_of_calls_can_be_reached_and_none_claims_a_correction_it_lacks(tmp_path):
    found = [replace(window, status="near-range", effort_minutes=600) for window in windows("north", 120)]
    with serving(tmp_path / "a.db", found) as (probe, _):
        text = "".join(get(f"{probe.url}calls?page={page}")[1] for page in (1, 2, 3))
        shown = figure(probe.url, "density", site="north")
    assert all(f"<td>{iso(window.window_start_ns)[:10]}</td>" in text for window in found)
    assert text.count(">partial<") == len(found)
    assert "No window here is corrected" in shown["caption"]
    assert "corrected" not in {trace["name"] for trace in shown["chart"]["data"]}


def test_the_map_is_that_of_the_period_shown_with_each_day_weighted_by_its_calls(tmp_path):
    def day(number, calls, relative):
        span = {"start_ns": (19_000 + number) * DAY, "end_ns": (19_001 + number) * DAY}
        grid = {"x_m": [0, 1000], "y_m": [0], "sensors": [(0, 0)], "relative": np.float16(relative).tobytes()}
        return DensityMap(site="north", calls_per_km2=calls, **span, **grid)

    with serving(tmp_path / "a.db", [day(0, 1, [2, 0]), day(1, 3, [0, 2]), day(2, 9, [1, 1])]) as (probe, _):
        period = {"from": "2022-01-08T12:00Z", "until": "2022-01-10"}
        shown = figure(probe.url, "density-map", site="north", **period)
    assert np.frombuffer(base64.b64decode(shown["chart"]["data"][0]["z"]["bdata"]), "f4").tolist() == [
        0.5,
        1.5,
    ]
    assert "From 2022-01-08 to 2022-01-09" in shown["caption"]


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


def test_airgun_exposure_is_drawn_for_the_site_that_has_pulses(tmp_path):
    series = [
        AirgunExposure(
            site="north", time_ns=NOW - i * 5 * MINUTE, pulses=i % 3, csel_db=120 if i % 3 else None
        )
        for i in range(9)
    ]
    quiet = AirgunExposure(site="south", time_ns=NOW, pulses=0)
    with serving(tmp_path / "a.db", [*series, quiet]) as (probe, _):
        assert figure(probe.url, "airguns", site="north")["chart"]["data"][0]["y"] == [120] * 6
        assert figure(probe.url, "airguns", site="south")["chart"] is None


def cells(chart):
    """Return a spectrogram's levels as (frequencies, times)."""
    z = chart["data"][0]["z"]
    return np.frombuffer(base64.b64decode(z["bdata"]), "<f4").reshape([int(n) for n in z["shape"].split(",")])


def test_no_cell_of_a_spectrogram_is_smaller_than_a_pixel_at_any_width(browser, tmp_path):
    start_ns = NOW // DAY * DAY - 31 * DAY + 59 * MINUTE  # so the first hour is cut to one minute
    month = [minute("A", at, spectrum=packed([70] * 434)) for at in range(start_ns, NOW - DAY, 11 * HOUR)]
    smallest = """() => {
        const plot = document.querySelector(".plot"), { xaxis, yaxis } = plot._fullLayout;
        const gaps = (axis, edges) => edges.slice(1).map((edge, i) => axis.d2p(edge) - axis.d2p(edges[i]));
        return Math.min(...[...gaps(xaxis, plot.data[0].x), ...gaps(yaxis, plot.data[0].y)].map(Math.abs));
    }"""
    with serving(tmp_path / "a.db", month) as (probe, _), visit(browser, probe.url) as page:
        for width in (360, 600, 780):
            page.set_viewport_size({"width": width, "height": 700})
            page.goto(f"{probe.url}station/spectrum?channel=A&span=month")
            page.wait_for_selector("body[data-drawn]")
            assert page.evaluate(smallest) >= 1, width


def test_the_change_spectrogram_shows_a_drop_in_one_band_as_well_as_a_rise(tmp_path):
    spectra = np.full((60, 434), 70.0)
    spectra[10, 400] -= 10
    spectra[20, 400] += 4
    stored = [minute("A", NOW - (60 - i) * MINUTE, spectrum=packed(row)) for i, row in enumerate(spectra)]
    with serving(tmp_path / "a.db", stored) as (probe, _):
        asked = {"channel": "A", "show": "change", "from": iso(NOW - HOUR), "until": iso(NOW)}
        chart = figure(probe.url, "spectrogram", **asked)["chart"]
    assert (cells(chart)[:, 10].min(), cells(chart)[:, 20].max()) == pytest.approx((-10, 4), abs=0.01)
    assert (chart["data"][0]["zmin"], chart["data"][0]["zmax"]) == pytest.approx((-10, 10), abs=0.01)


def test_a_frequency_zoom_enters_the_address_and_tabs_keep_the_period(browser, url):
    with visit(browser, url) as page:
        page.goto(f"{url}station/minutes?channel=XX.SIM2..EDH")
        period = page.get_by_label("From, in UTC").input_value()
        page.get_by_role("link", name="Spectrum").click()
        expect(page.get_by_label("From, in UTC")).to_have_value(period)
        page.wait_for_selector("body[data-drawn]")
        box = page.locator(".nsewdrag").first.bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + box["height"] / 4)
        page.mouse.down()
        page.mouse.move(box["x"] + 301, box["y"] + box["height"] / 2, steps=4)
        page.mouse.up()
        expect(page).to_have_url(re.compile("hz="))
        page.reload()
        page.wait_for_selector("body[data-drawn]")
        low, high = page.evaluate("document.querySelector('.plot').layout.yaxis.range")
        assert (10**low, 10**high) == pytest.approx((10, 32), abs=2)


def test_the_calls_view_opens_on_its_data_and_a_window_keeps_its_value_and_name(browser, tmp_path):
    hour_ns = NOW // DAY * DAY - 9 * DAY + 3 * HOUR
    where, song = {"site": "bay", "sensor": "A", "coverage": 1}, {"call_type": "song", "channel": "XX.A..HDH"}
    blocks = [
        kind(**where, **more, time_ns=hour_ns + 55 * MINUTE + i * BLOCK)
        for i, calls in enumerate([7, 1])
        for kind, more in ((SensorEffort, {}), (CallCount, song | {"calls": calls}))
    ]
    with serving(tmp_path / "a.db", blocks) as (probe, _), visit(browser, probe.url) as page:
        page.get_by_role("link", name="Calls").click()
        expect(page.get_by_label("From, in UTC")).to_have_value(f"{iso(hour_ns)[:10]} 03:55")
        page.get_by_label("From, in UTC").fill(f"{iso(hour_ns)[:10]} 3:58")
        page.get_by_role("button", name="Show").click()
        expect(page).to_have_url(re.compile("T03%3A58"))
        page.wait_for_selector("body[data-drawn]")
        box = page.locator("[data-figure=rates] .nsewdrag").first.bounding_box()
        page.mouse.move(box["x"] + 0.27 * box["width"], box["y"] + 50)  # just before 04:00
        expect(page.locator(".hovertext")).to_contain_text(
            "03:00 to 04:00 UTC0.08 h searchedsong: 84.0 an hour (33.8 to 173.1), corrected –, unreviewed"
        )


def test_imported_rows_are_drawn_as_minutes_and_are_not_called_unusable(tmp_path):
    hours = pd.date_range("2021-03-01", periods=120, freq="h", name="time")
    table = pd.DataFrame({f"TOL_{hz}": 90.0 + hours.day for hz in (40, 50, 63, 80, 100)}, hours)
    table.to_csv(tmp_path / "a.csv")
    hydrowatch("import", "levels", tmp_path / "a.csv", "--as", "A", "--db", tmp_path / "a.db")
    with serving(tmp_path / "a.db", []) as (probe, _):
        assert 'data-until="2021-03-06T00:00Z"' in get(f"{probe.url}station/minutes?channel=A")[1]
        for until, count in (("2021-03-03T02:00", 120), ("2021-03-06", 72), ("2021-09-01", 3)):
            asked = {"channel": "A", "band": "63", "from": "2021-03-03", "until": until}
            rows = pd.read_csv(StringIO(get(f"{probe.url}data/levels.csv?{urlencode(asked)}")[1]))
            first = rows.filter(regex="spsdl_db|p50").iloc[0, 0]
            assert (len(rows), first) == (count, pytest.approx(93 - 11.63, abs=0.01))
            assert "unusable" not in json.dumps(figure(probe.url, "spectrogram", **asked))


def test_a_channel_may_be_named_like_a_column(tmp_path):
    members = [SiteMember(channel=name, site="bay", source="table") for name in ("week", "B")]
    with serving(tmp_path / "a.db", [*weeks("week", 2), *weeks("B", 2), *members]) as (probe, _):
        assert get(f"{probe.url}data/site.csv?channel=B&band=10-40")[1].startswith("week,B,channel week\n")


def test_each_hour_s_calls_stand_at_their_hour_and_date_and_unsearched_hours_are_blank(tmp_path):
    day_ns, place = NOW // DAY * DAY - 9 * DAY, {"site": "bay", "sensor": "A"}
    counts = [
        CallCount(**place, channel="A", call_type=kind, time_ns=day_ns + hour * HOUR, coverage=1, calls=calls)
        for kind, hour, calls in (("song", 3, 1), ("d", 3, 2), ("song", 4, 0), ("song", 71, 5))
    ]
    with serving(tmp_path / "a.db", counts) as (probe, _):
        every, song = (cells(figure(probe.url, "hours", **place, call_type=k)["chart"]) for k in ("", "song"))
    assert every.shape == (24, 3)
    assert (every[3, 0], song[3, 0], every[4, 0], every[23, 2], np.isfinite(every).sum()) == (
        36,
        12,
        0,
        60,
        3,
    )

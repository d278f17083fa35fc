"""Sound on the page: what is heard, by whom, and how many clicks away it is."""

import io
import json
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from hydrowatch.core import config
from hydrowatch.core.times import HOUR, MINUTE, iso
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from hydrowatch.web.server import monitored
from tests.runtime.archive.simulated import MIDNIGHT
from tests.runtime.sound.test_kept import CHANNEL, keep
from tests.web.browser import PHONE, chromium
from tests.web.stored import alert, incident, minute
from tests.web.test_page import cells, point, visit

RAISED = MIDNIGHT + 2 * MINUTE
SECOND_MINUTE = {"channel": CHANNEL, "from": iso(RAISED - MINUTE), "until": iso(RAISED)}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Three minutes at 80 dB, with a tone of 20 Hz from 01:20 to 01:30 that raised an incident."""
    folder, seconds = tmp_path_factory.mktemp("listening"), np.arange(180 * 250) / 250
    tone = 3e5 * abs(station.gain(np.array([20.0]))[0]) * np.sin(2 * np.pi * 20 * seconds)
    counts = ocean_noise(180, 80, np.random.default_rng(0)) + tone * (abs(seconds - 85) < 5)
    station.inventory([station.channel_epoch(CHANNEL)], folder / "station.xml")
    acute = {"pattern": "tone", "onset_ns": MIDNIGHT, "raised_ns": RAISED, "updated_ns": RAISED}
    stored = [alert(CHANNEL, **acute, incident=incident(CHANNEL).id), incident(CHANNEL, **acute)]
    stored += [minute(CHANNEL, MIDNIGHT + i * MINUTE, 80 + i) for i in range(3)]
    records = station.miniseed(CHANNEL, MIDNIGHT, 250, counts)
    keep(folder / "a.db", records, stored, inventory=[str(folder / "station.xml")])
    names = {"http_names": "shared.example, heard.example", "sound_names": "heard.example"}
    with monitored("page", config.load(db=str(folder / "a.db"), http_port=0, **names), results=True) as probe:
        yield probe.url


def ask(url, path, headers=(), **query):
    try:
        with urlopen(Request(f"{url}{path}?{urlencode(query)}", headers=dict(headers))) as reply:
            return reply.status, reply.read()
    except HTTPError as error:
        with error:
            return error.code, error.read()


def play(part):
    """Press the player's button, and return the sound's length once it has begun to play."""
    audio = part.locator("audio")
    audio.click(position={"x": 25, "y": 19})
    expect(audio).not_to_have_js_property("currentTime", 0)
    return audio.evaluate("audio => audio.duration")


def test_the_close_up_has_the_level_of_the_noise_and_the_place_of_the_tone(url):
    chart = json.loads(ask(url, "data/sound.json", **SECOND_MINUTE)[1])["chart"]
    levels, image = cells(chart), chart["data"][0]
    hz, ms = (np.convolve(image[name], [0.5, 0.5], "valid") for name in "yx")
    assert 10 * np.log10(np.mean(10 ** (levels[(hz > 30) & (hz < 100)] / 10))) == pytest.approx(80, abs=0.2)
    assert hz[hz > 5][levels[hz > 5].max(axis=1).argmax()] == pytest.approx(20, abs=0.5)
    loud_s = ms[levels[np.abs(hz - 20).argmin()] > 98] / 1000 - MIDNIGHT / 1e9
    assert loud_s[[0, -1]] == pytest.approx([80, 90], abs=0.5)


@pytest.mark.parametrize(("asked", "speed"), [({}, 10), ({"hz": "10-30"}, 50), ({"speed": 2}, 2)])
def test_the_player_gets_low_sound_sped_up_to_hearing(url, asked, speed):
    samples, rate = soundfile.read(io.BytesIO(ask(url, "sound.wav", **SECOND_MINUTE, **asked)[1]))
    assert (rate >= 8000, len(samples) / rate) == (True, pytest.approx(60 / speed))
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(20 * speed, rel=0.01)


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Host": "localhost:8470"}, True),
        ({"Host": "[::1]:8470"}, True),
        ({"Host": "heard.example", "X-Forwarded-For": "192.0.2.7"}, True),
        ({"Host": "shared.example"}, False),
        ({"Host": "observatory"}, False),
        ({"Host": "192.0.2.1"}, False),
        ({"X-Forwarded-For": "192.0.2.7"}, False),
    ],
)
def test_only_this_machine_and_the_names_that_are_set_may_listen(url, headers, allowed):
    assert ask(url, "sound.wav", headers, **SECOND_MINUTE)[0] == (200 if allowed else 403)
    closeup = json.loads(ask(url, "data/sound.json", headers, **SECOND_MINUTE)[1])
    assert ("chart" in closeup, "sound.names" in closeup["caption"]) == (allowed, not allowed)
    assert ask(url, "data/levels.json", headers, **SECOND_MINUTE)[0] == 200


def test_a_request_is_limited_and_says_when_there_is_no_sound(url):
    for changes, (code, words) in [
        ({"until": iso(RAISED + HOUR)}, (400, b"10 minutes at most")),
        ({"channel": f"../recent/{CHANNEL}"}, (404, b"There is no sound")),
        ({"from": "2001-01-01", "until": "2001-01-01 0:01"}, (404, b"There is no sound")),
    ]:
        found, text = ask(url, "sound.wav", **SECOND_MINUTE | changes)
        assert (found, words in text) == (code, True)
    for hz in ("1-2", "20-20.001", "111-900", "5000-9000"):
        for path in ("sound.wav", "data/sound.json"):
            assert ask(url, path, **SECOND_MINUTE, hz=hz)[0] == 200, hz


def test_an_incident_is_heard_in_two_clicks_and_a_minute_is_opened_in_one(url):
    with chromium() as browser, visit(browser, url, PHONE) as page:
        page.locator(".alerts a").click()
        page.wait_for_selector("body[data-drawn]")
        assert play(page) == pytest.approx(6)
        expect(page.locator(".playhead")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        page.get_by_role("link", name="minutes", exact=True).click()
        page.wait_for_selector("body[data-drawn]")
        page.mouse.click(*point(page, "minute", MIDNIGHT + MINUTE, 81))
        expect(page.locator("audio")).to_be_visible()
        expect(page.get_by_label("From, in UTC")).to_have_value("2020-01-08 00:01")
        expect(page.get_by_label("Until, in UTC")).to_have_value("2020-01-08 00:02")

"""The list of detections and ``calls review``, on the two real blue whale calls from Monterey Bay."""

import re
import signal
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pandas as pd
import pytest
from playwright.sync_api import expect

from hydrowatch.core import config
from hydrowatch.results.detections import sample
from hydrowatch.results.reader import Reader
from hydrowatch.web.review import Review
from hydrowatch.web.server import monitored
from tests.runtime.archive.simulated import run
from tests.support import command
from tests.web.browser import chromium
from tests.web.test_listening import play
from tests.web.test_page import visit


@pytest.fixture
def db(data, tmp_path):
    (tmp_path / "a.toml").write_text("[detector.sites.mars]\npreset = 'blue'\nsensors.A = 'XX.MARS..FDH'\n")
    files = data / "waveforms/XX.MARS.FDH.mseed", "--inventory", data / "waveforms/XX.MARS.FDH.xml"
    run("replay", *files, "--config", tmp_path / "a.toml", "--db", tmp_path / "a.db")
    return tmp_path / "a.db"


def exported(table, db):
    run("export", table, "-o", f"{db}.csv", "--db", db)
    return pd.read_csv(f"{db}.csv", keep_default_na=False, dtype={"verdict": str})


def verdicts(db):
    return exported("detections", db).set_index("id")["verdict"].to_dict()


@contextmanager
def reviewing(db):
    with subprocess.Popen(
        command("calls", "review", "--db", db), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.send_signal(signal.SIGINT)
        assert "1 accepted, 1 rejected, 0 not judged" in process.stdout.read()


def test_both_calls_are_seen_and_heard_and_rejecting_one_changes_the_exports(db):
    assert exported("rates", db)["rate_per_hour"].sum() == pytest.approx(12, abs=0.5)
    with reviewing(db) as address, chromium() as browser, visit(browser, address.split("review")[0]) as page:
        page.get_by_role("link", name="Calls").click()
        expect(page.locator("#detections h2").first).to_contain_text("2 detections")
        expect(page.locator(".sound .heatmaplayer image")).to_have_count(2)
        assert all(1 < play(figure) < 10 for figure in page.locator(".sound").all())

        page.goto(address)
        judged = {}
        for key, verdict in (("n", "false"), ("y", "true")):
            expect(page.get_by_role("button", name="Yes")).to_be_enabled()
            judged[page.locator("#which").text_content()] = verdict
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text("All are judged and saved")
        assert (len(judged), verdicts(db)) == (2, judged)
        rates = exported("rates", db)
        assert (rates["rejected"].sum(), rates["rate_per_hour"].sum()) == (1, pytest.approx(6, abs=0.5))

        page.keyboard.press("u")
        expect(page.get_by_role("status")).to_contain_text("1 to go")
        assert sorted(verdicts(db).values()) == ["", "false"]
        page.reload()
        page.get_by_role("button", name="Yes").click()
        expect(page.get_by_role("status")).to_contain_text("All are judged and saved")
        page.get_by_role("link", name="Calls").click()
        expect(page.locator(".sound .badge", has_text="rejected")).to_have_count(1)


def post(url, headers, **fields):
    try:
        with urlopen(Request(url, urlencode(fields).encode(), headers)) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with error:
            return error.code, ""


def test_nothing_changes_without_the_key_from_another_origin_or_on_the_ordinary_page(db):
    settings = config.load(db=str(db), http_port=0)
    with Reader.open(db) as reader:
        review = Review(settings, sample(reader))
    verdict, untouched = {"id": next(iter(review.calls)), "verdict": "false"}, verdicts(db)
    with monitored("page", settings, results=True, more=[review.blueprint()]) as probe:
        own = {"Origin": probe.url.rstrip("/"), "X-Review-Key": review.token}
        assert post(f"{probe.url}review/open", own | {"Origin": "http://other.example"})[0] == 403
        key = re.search(r'"key":"(.+?)"', post(f"{probe.url}review/open", own)[1])[1]
        assert post(f"{probe.url}review/open", own)[0] == 403  # the token is spent
        right = own | {"X-Review-Key": key}
        for headers in (
            own,
            {"Origin": own["Origin"]},
            {"X-Review-Key": key},
            right | {"X-Review-Key": "é"},
            right | {"Origin": "http://127.0.0.1:1"},
            right | {"Host": "observatory", "Origin": "http://observatory"},
        ):
            assert post(f"{probe.url}review/verdict", headers, **verdict)[0] == 403
        assert post(f"{probe.url}review/verdict", right, **verdict | {"verdict": "maybe"})[0] == 400
        with monitored("page", settings, results=True) as ordinary:
            assert post(f"{ordinary.url}review/verdict", right, **verdict)[0] == 404
        assert verdicts(db) == untouched
        assert post(f"{probe.url}review/verdict", right, **verdict)[0] == 204
    assert verdicts(db)[verdict["id"]] == "false"

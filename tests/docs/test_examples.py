"""The manual's examples are run as they are written, and the demo is checked against what was simulated."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hydrowatch.core import config
from hydrowatch.simulate import observatory, triplet
from hydrowatch.web.server import monitored
from tests.cli.test_commands import exported
from tests.support import ROOT, hydrowatch
from tests.web.browser import chromium
from tests.web.test_listening import play
from tests.web.test_page import visit

_EXAMPLE = re.compile(r"```(sh|python)\n((?:(?!```).)*)```\n\n```text\n(.*?)```", re.DOTALL)
_NEED_SERVERS = ("deploy", "run-on-kafka")


def follow(page, folder):
    """Run each block that is followed by its output, and return how many there were. "..." skips text."""
    examples, path = _EXAMPLE.findall(page.read_text("utf-8")), Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{path}:{os.environ['PATH']}", "HYDROWATCH_HTTP_PORT": "0"}
    for language, code, shown in examples:
        program = ["bash", "-euc"] if language == "sh" else [sys.executable, "-c"]
        printed = run([*program, code], cwd=folder, env=environment)
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.split("..."))), printed), (line, printed)
    return len(examples)


def run(command, **options):
    """Return what an example prints. Whatever it started in the background is stopped, even if it fails."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as step:
        try:
            printed, errors = step.communicate(timeout=300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGKILL)
    assert step.returncode == 0, errors
    return printed


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    assert follow(ROOT / "docs/tutorial.md", folder) == 6
    return folder


def test_the_tutorial_prints_and_writes_what_it_shows(tutorial):
    assert all((tutorial / name).stat().st_size for name in ("p10.png", "backtest/report.html"))


@pytest.mark.parametrize(
    "page",
    [page for page in sorted((ROOT / "docs/how-to").glob("*.md")) if page.stem not in _NEED_SERVERS],
    ids=lambda page: page.stem,
)
def test_a_how_to_prints_what_it_shows(page, tmp_path):
    assert follow(page, tmp_path)


def test_every_link_in_the_manual_leads_to_a_page_and_a_heading():
    broken = []
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            headings = (
                re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor and target.exists() else []
            )
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


def test_the_demo_s_airguns_are_heard_in_two_clicks(tutorial):
    settings = config.load(db=str(tutorial / "hydrowatch-demo.db"), http_port=0)
    with (
        monitored("page", settings, results=True) as probe,
        chromium() as browser,
        visit(browser, probe.url) as page,
    ):
        page.locator(".alerts a", has_text="Pulses").click()
        page.wait_for_selector("body[data-drawn]")
        assert play(page) == pytest.approx(6)


def test_the_demo_finds_its_two_incidents_and_every_table_exports(tutorial):
    db = tutorial / "hydrowatch-demo.db"
    incidents = exported("incidents", db)
    (failure,) = incidents[incidents.kind == "instrument"].itertuples()
    assert failure.status == "updated"
    (ocean,) = incidents[incidents.accepted.notna()].itertuples()
    assert (failure.kind, failure.channels) == ("instrument", triplet.FAILING)
    assert (ocean.kind, ocean.site) == ("ocean", triplet.SITE)
    assert set(ocean.channels.split()) >= set(triplet.CHANNELS) - {triplet.FAILING}
    assert failure.shift_db == pytest.approx(-triplet.LOSS_DB, abs=0.5)
    assert ocean.shift_db == pytest.approx(-observatory.DROP_DB, abs=1)
    assert failure.id in hydrowatch("status", "--db", db).stdout
    for table in ("weekly", "forecast", "alerts", "density", "baselines", "calls", "health"):
        assert len(exported(table, db, ending="parquet")) > 0, table
    for table in ("detections", "exposure", "dead-letters"):
        assert exported(table, db).empty, table

"""The tutorial is run as it is written, and the demo in it is checked against what was simulated."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hydrowatch.simulate import observatory, triplet
from tests.cli.test_commands import exported
from tests.support import ROOT, hydrowatch

STEPS = re.findall(
    r"```(sh|python)\n(.*?)```\n\n```text\n(.*?)```",
    (ROOT / "docs/tutorial.md").read_text("utf-8"),
    re.DOTALL,
)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """The folder, and what each step printed."""
    folder, path = tmp_path_factory.mktemp("tutorial"), f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    printed = []
    for language, code, _ in STEPS:
        program = ["bash", "-euc"] if language == "sh" else [sys.executable, "-c"]
        step = subprocess.run(
            [*program, code], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert step.returncode == 0, step.stderr
        printed.append(step.stdout)
    return folder, printed


def test_each_step_prints_what_the_tutorial_shows(done):
    assert len(STEPS) == 6
    for (_, _, shown), printed in zip(STEPS, done[1], strict=True):
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.split("..."))), printed), (line, printed)
    assert all((done[0] / name).stat().st_size for name in ("p10.png", "backtest/report.html"))


def test_the_demo_finds_its_two_incidents_and_every_table_exports(done):
    db = done[0] / "hydrowatch-demo.db"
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

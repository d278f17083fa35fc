"""The documented local trial, with default settings, on the real recording that ObsPy ships."""

import signal
import subprocess
import sys
from pathlib import Path

import obspy

from deploy.local.broker import free_port, missing_programs
from hydrowatch.core.messages.levels import MinuteLevels
from tests.runtime import scenario
from tests.runtime.harness import until
from tests.support import ROOT, hydrowatch, missing


def test_the_trial_stores_what_a_replay_does(tmp_path):
    if missing_programs():
        missing("the trial needs Java and Maven")
    recording, inventory = (
        next(Path(obspy.__file__).parent.rglob(f"1T_MONN_00_EDH.{e}")) for e in ("mseed", "xml")
    )
    port, log = free_port(), tmp_path / "trial.log"
    options = ["--folder", tmp_path, "--port", str(port), "--inventory", inventory]
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-m", "deploy.local", *options], cwd=ROOT, stdout=output, stderr=output
        ) as trial,
    ):
        try:
            hydrowatch("replay", recording, "--inventory", inventory, "--db", tmp_path / "direct.db")
            expected = scenario.rows(tmp_path / "direct.db", [MinuteLevels])
            assert any(minute.levels for minute in expected["minutes"])
            until(lambda: "recorder: ready" in log.read_text() or trial.poll() is not None)
            hydrowatch("replay", recording, "--kafka", f"127.0.0.1:{port}")
            scenario.await_rows(tmp_path / "hydrowatch.db", expected)
        finally:
            trial.send_signal(signal.SIGINT)
    assert trial.returncode == 0
    assert "Traceback" not in log.read_text()

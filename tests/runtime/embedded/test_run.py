"""``hydrowatch run`` as a process, under the faults that an operator meets."""

import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from tests.runtime import scenario
from tests.runtime.harness import Cluster, until
from tests.sources.seedlink_server import SeedLinkServer
from tests.support import hydrowatch

NAMES = scenario.channels(3)


@pytest.fixture
def cluster(tmp_path):
    inventory = scenario.write_inventory(tmp_path, NAMES)
    with Cluster(tmp_path, inventory=inventory, db=str(tmp_path / "live.db"), levels_wait_s=2) as started:
        yield started


def test_a_kill_a_lock_a_full_disk_and_ctrl_c_lose_nothing(cluster, tmp_path):
    packets, history = scenario.packets(NAMES, minutes=20), scenario.history(NAMES[:1])
    db, size = cluster.settings.db, len(packets) // 5 + 1
    with SeedLinkServer(3) as server:
        slices = ([packet.data for packet in packets[at : at + size]] for at in range(0, len(packets), size))
        running = cluster.start("run", "--seedlink", server.address)
        expected = scenario.clean_run(cluster.settings, history + packets, tmp_path)
        running.wait_for("connected")
        until(lambda: server.sessions)
        server.add(next(slices))
        assert deliver(cluster.settings, history, wait_s=60) == ("stored", [])
        until(lambda: len(scenario.rows(db)["minutes"]) >= 9)
        assert (
            "in use by another"
            in hydrowatch("run", "--watch", tmp_path, ok=False, env=cluster.environment()).stderr
        )

        server.add(next(slices))
        time.sleep(0.1)
        running.kill()
        running = cluster.start("run", "--seedlink", server.address).wait_for("connected")

        other = sqlite3.connect(db, timeout=30)
        other.execute("BEGIN IMMEDIATE")
        server.add(next(slices))
        running.wait_for("stream: " + db + ": database is locked")
        other.close()
        running.wait_for("stream: working again")

        # Files can no longer be written past their first pages, as on a full disk. The log stays below that.
        limits = resource.prlimit(running.popen.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(running.popen.pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
        server.add(next(slices))
        running.wait_for("disk I/O error")
        resource.prlimit(running.popen.pid, resource.RLIMIT_FSIZE, limits)
        running.wait_for("stream: working again", 2)

        server.add(next(slices))
        scenario.await_rows(db, expected)
        running.stop(signal.SIGINT)
        assert "with all work saved" in running.said()


def test_a_watched_folder_into_postgresql_through_an_outage(cluster, tmp_path, postgres, db_url):
    packets, folder = scenario.packets(NAMES[:1], minutes=10), tmp_path / "incoming"
    folder.mkdir()
    running = cluster.start("run", "--watch", folder, db=db_url, levels_silence_s=5)
    expected = scenario.clean_run(cluster.settings, packets, tmp_path)["minutes"]
    running.wait_for("stream: ready")
    postgres.stop()
    try:
        (folder / "day").write_bytes(b"".join(packet.data for packet in packets))
        running.wait_for("Trying again")
    finally:
        postgres.start()
    scenario.await_rows(db_url, {"minutes": expected})
    with Database(db_url) as database:
        assert [alert.pattern for alert in until(lambda: database.read(Alert))] == ["silence"]
    until(lambda: {week.status for week in scenario.rows(db_url)["weekly"]} == {"thin"})
    running.stop()


def test_run_reports_its_backlog_while_the_database_is_locked(cluster, tmp_path):
    (folder := tmp_path / "incoming").mkdir()
    running = cluster.start("run", "--watch", folder).wait_for("stream: ready")
    with closing(sqlite3.connect(cluster.settings.db, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        for number, record in enumerate(scenario.recording(NAMES[0], 1)[:8]):
            (folder / str(number)).write_bytes(record)
            time.sleep(0.4)
        until(lambda: running.metric("lag_messages") > 0)
    until(lambda: running.metric("lag_messages") == 0)
    shutil.rmtree(folder)
    until(lambda: running.metric("ready") == 0)
    running.wait_for("No such file or directory")


def test_input_waits_in_the_database_while_another_writer_holds_it(cluster, tmp_path):
    history, settings = scenario.history(NAMES[:1]), cluster.settings
    with Database(settings.db, create=True) as database, database.sole_writer():
        assert deliver(settings, history[:-1], wait_s=0).route == "queued"
    assert deliver(settings, history[-1:]).route == "stored"
    assert scenario.rows(settings.db) == scenario.clean_run(settings, history, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "name a source"),
        (["run", "--watch", "absent"], "absent: no such folder"),
        (["run", "--watch", ".", "--inventory", "absent.xml"], "absent.xml"),
        (["serve", "level", "--kafka", "127.0.0.1:1"], "choose from ingest, levels"),
        (["serve", "percentiles"], "--kafka HOST:PORT"),
    ],
)
def test_a_wrong_start_names_its_cause(cluster, tmp_path, arguments, cause):
    assert cause in hydrowatch(*arguments, ok=False, cwd=tmp_path, env=cluster.environment()).stderr

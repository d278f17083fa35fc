"""Real processes, and servers that are down when they are needed."""

import re
import time
from threading import Event, Thread
from urllib.parse import urlsplit

from sqlalchemy import text

from hydrowatch.core import config
from hydrowatch.core.times import MINUTE
from hydrowatch.results.store import postgres as connections
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import StoredState
from hydrowatch.runtime.notifier.addresses import addresses
from hydrowatch.runtime.notifier.service import Courier
from tests.results.store.test_waits import frozen
from tests.runtime import scenario
from tests.runtime.harness import Cluster, until
from tests.runtime.notifier.receivers import SECRET, Mailbox, Webhook
from tests.support import hydrowatch
from tests.web.stored import health, store
from tests.web.test_metrics import get

CHANNEL = "XX.ONE..HDH"


def of_channel(receiver):
    """Leave out the stall that a slow start amounts to with limits this short."""
    return [(title, body) for title, body in receiver if CHANNEL in title]


def test_messages_outlast_servers_that_are_down_and_a_killed_run(tmp_path):
    mail, hook, folder = Mailbox(), Webhook(), tmp_path / "in"
    folder.mkdir()
    records = scenario.recording(CHANNEL, 6, time.time_ns() - 6 * MINUTE)
    (folder / "first").write_bytes(b"".join(records[:-20]))
    options = {"inventory": scenario.write_inventory(tmp_path, [CHANNEL]), "levels_silence_s": 4}
    with Cluster(tmp_path, notify_urls=f"{mail.url},{hook.url}", **options) as cluster:
        first = cluster.start("run", "--watch", folder).wait_for("did not take the message", 2)
        first.kill()
        second = cluster.start("run", "--watch", folder).wait_for("did not take the message", 2)
        with hook:
            until(lambda: of_channel(hook))  # The mail server is still down, and holds nothing up.
            (folder / "second").write_bytes(b"".join(records[-20:]))
            until(lambda: len(of_channel(hook)) > 1)
            with mail:
                until(lambda: len(of_channel(mail)) > 1)
        (raised, _), (ended, body) = of_channel(hook)[:2]
        assert (raised, ended) == (f"hydrowatch: Silent: {CHANNEL}", f"hydrowatch: Ended, silent: {CHANNEL}")
        assert of_channel(mail)[:2] == of_channel(hook)[:2]
        sentence, _, link = body.splitlines()
        assert sentence.startswith(f"{CHANNEL} sends data again")
        assert CHANNEL in get(link)[1]
        second.stop()
    assert not [f for f in tmp_path.rglob("*.*") if f.is_file() and SECRET.encode() in f.read_bytes()]


def test_a_notifier_of_its_own_tells_of_a_dead_pipeline_and_database_once(tmp_path, postgres, db_url):
    with (
        Database(db_url, create=True) as database,
        Webhook() as hook,
        Cluster(tmp_path, db=db_url, notify_instrument=hook.url, http_stall_s=1) as cluster,
    ):
        store(database, [health(CHANNEL, valid_until_ns=time.time_ns())])
        cluster.start("notifier").wait_for("sent to address 1")
        cluster.start("notifier").wait_for("notifier: ready")
        assert "has not reported on any channel" in hook[0][1]
        cluster.processes["notifier"][0].stop()
        store(database, [health(CHANNEL)])
        until(lambda: len(hook) == 2)
        postgres.stop()
        try:
            until(lambda: len(hook) == 3)
            port = urlsplit(re.search(r"http://\S+", cluster["notifier"].said())[0]).port
            until(lambda: get(f"http://127.0.0.1:{port}/readyz")[0] == 503)
        finally:
            postgres.start()
        until(lambda: len(hook) == 4)
        assert hook.titles == ["Pipeline stalled", "Pipeline working again"] * 2
        assert "Results cannot be read" in hook[2][1]


def test_a_frozen_database_is_told_of_and_makes_the_notifier_unready(postgres, db_url, monkeypatch):
    monkeypatch.setattr(connections, "_CHECK_AFTER_S", 0.3)
    monkeypatch.setattr(connections, "CONNECT_S", 2)
    with Database(db_url, create=True) as database, Webhook() as hook:
        settings = config.load(db=db_url, notify_urls=hook.url, http_stall_s=1)
        courier, stop = Courier(addresses(settings.notify)[0], settings, "http://page", lambda: None), Event()
        Thread(target=courier.run, args=(stop,), daemon=True).start()
        try:
            until(lambda: StoredState(database, "notifier").keys())
            postmaster = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
            sessions = database.rows(
                text("SELECT pid FROM pg_stat_activity WHERE datname = current_database()")
            )
            with frozen(postmaster, *(row.pid for row in sessions)):
                until(lambda: hook.titles == ["Pipeline stalled"])
                assert "Results cannot be read" in courier.problem
            until(lambda: hook.titles[1:] == ["Pipeline working again"])
        finally:
            stop.set()


def test_the_test_message_reports_each_address(tmp_path):
    (tmp_path / "a.toml").write_text('[notify]\ninstrument = "unusable://set-elsewhere"')
    with Mailbox() as mail, Webhook() as hook:
        hook.status = 403
        addresses = ["--notify", hook.url, "--notify-ocean", mail.url, "--config", tmp_path / "a.toml"]
        done = hydrowatch("test-notify", *addresses, ok=False)
    assert mail == [("hydrowatch: Test message", "This is a test. This address gets ocean news.")]
    assert "Sent to address 2 (mailto), recipient 2." in done.stdout
    assert re.search(r"address 1 \(json\) did not take .*403", done.stderr)
    assert SECRET not in done.stdout + done.stderr

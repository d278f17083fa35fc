"""From the packet that decides a limit to a webhook, under both runners, and then the backtest."""

import re
import time
from contextlib import ExitStack

import pandas as pd
import pytest

from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import MINUTE, iso
from hydrowatch.runtime.deliver import deliver
from tests.runtime import scenario
from tests.runtime.harness import Cluster, until
from tests.runtime.notifier.receivers import Webhook
from tests.sources.seedlink_server import SeedLinkServer
from tests.support import hydrowatch

CHANNEL = "XX.PILE..HDH"
RULE = '[acute.limits.consent]\nband = "10-40"\nover_db = {}\nminutes = 3\n'


@pytest.mark.parametrize("runner", ["run", "kafka"])
def test_a_webhook_is_told_of_a_limit_within_ten_seconds(runner, tmp_path, request):
    (settings := tmp_path / "hydrowatch.toml").write_text(RULE.format(110))
    options = {"inventory": scenario.write_inventory(tmp_path, [CHANNEL]), "db": str(tmp_path / "a.db")}
    if runner == "kafka":
        options |= request.getfixturevalue("on_bus") | {"kafka_partitions": 2}
    start_ns = time.time_ns() // MINUTE * MINUTE - 6 * MINUTE
    quiet, loud, deciding = (
        scenario.recording(CHANNEL, count, start_ns + first * MINUTE, level_db)
        for first, count, level_db in ((0, 2, 80), (2, 2, 100), (4, 1, 100))
    )
    with ExitStack() as stack:
        hook, server = stack.enter_context(Webhook()), stack.enter_context(SeedLinkServer(3))
        options |= {"config": settings, "notify_urls": hook.url, "kafka_checkpoint_s": 10}
        cluster = stack.enter_context(Cluster(tmp_path, **options))
        if runner == "kafka":
            for name in ("recorder", "levels", "percentiles", "forecaster", "notifier"):
                cluster.start(name)
            for name, ready in (
                ("percentiles", "acute"),
                ("forecaster", "incidents"),
                ("notifier", "notifier"),
            ):
                cluster[name].wait_for(f"{ready}: ready")
        else:
            cluster.start("run", "--seedlink", server.address).wait_for("connected").wait_for(
                "incidents: ready"
            )
            until(lambda: server.sessions)

        def send(records):
            packets = [Packet(channel=CHANNEL, data=record) for record in records]
            deliver(cluster.settings, packets) if runner == "kafka" else server.add(records)

        send(quiet + loud + deciding[:-1])
        until(lambda: len(scenario.rows(options["db"])["minutes"]) == 4)
        time.sleep(3)
        assert not hook
        sent_s = time.monotonic()
        send(deciding[-1:])
        until(lambda: hook)
        print(f"{runner}: {(delay_s := time.monotonic() - sent_s):.1f} s")
    assert delay_s < 10
    assert hook.titles == [f"Limit passed: {CHANNEL}"]
    level_db, onset = re.search(r"with (\S+) dB. It began at (\S+)\.", hook[0][1]).groups()
    assert (float(level_db), onset) == (pytest.approx(114.8, abs=0.3), iso(start_ns + 2 * MINUTE))

    for over_db, count in ((90, 1), (120, 0)) if runner == "run" else ():
        settings.write_text(RULE.format(over_db))
        given = "--db", options["db"], "--config", settings, "--from", "2020-01-01", "-o", tmp_path
        assert f"{count} acute incident" in hydrowatch("backtest", *given).stdout
        assert list(pd.read_csv(tmp_path / "acute.csv").pattern) == ["limit"] * count

"""From packets on Kafka to a webhook, through real Prometheus and Alertmanager."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import count, takewhile
from urllib.parse import urlsplit

import numpy as np

from deploy.local.broker import free_port
from hydrowatch.core import config
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import MINUTE, WEEK, iso_date
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.simulate.series import as_weeks, weekly_series
from hydrowatch.simulate.station import miniseed
from hydrowatch.waveform.records import scan
from hydrowatch.web.server import monitored
from tests.deploy.monitoring import EVALUATION_S, alertmanager, prometheus, until, webhook
from tests.runtime.harness import Cluster
from tests.runtime.scenario import recording, write_inventory
from tests.web.stored import NOW, THIS_WEEK, alert, health, store
from tests.web.test_metrics import get

SHIFTED, SILENT, IMPORTED = (f"XX.{name}..HDH" for name in ("SHIFT", "QUIET", "OLD"))


@contextmanager
def watching(folder, urls):
    with (
        webhook() as (address, inbox),
        alertmanager(folder, address) as router,
        prometheus(folder, urls, router.address) as server,
    ):
        yield server.wait(), router.wait(), inbox


def held(router, channel):
    """The state in Alertmanager of each of a channel's alerts."""
    alerts = json.loads(router.get("/api/v2/alerts", filter=f'channel="{channel}"'))
    return {found["labels"]["alertname"]: found["status"]["state"] for found in alerts}


@contextmanager
def feeding(settings):
    """Yields a function that sends records, and goes on with scraps of new data so that there is no fault."""
    done, last = threading.Event(), []

    def trickle():
        with connect(settings.kafka) as bus:
            publisher = Publisher(bus)
            for number in takewhile(lambda _: not done.wait(0.5), count()):
                for channel, start_ns in last[-1:]:
                    (scrap,) = miniseed(
                        channel, start_ns + 5 * MINUTE + number * 8_000_000, 250, np.arange(2)
                    )
                    publisher.publish([Packet(channel=channel, data=scrap)])
                publisher.flush()

    def send(channel, records):
        packets = [Packet(channel=channel, data=data) for data in records]
        deliver(settings, packets)
        last.append((channel, int(scan(records[0])["start_ns"][0])))

    thread = threading.Thread(target=trickle)
    thread.start()
    try:
        yield send
    finally:
        done.set()
        thread.join()


def test_a_planted_shift_fires_and_resolves_and_silence_is_an_instrument_alert(
    tmp_path, broker, prefix, db_url
):
    """Three minutes stand for each week. All else but the waits is as shipped."""
    series = weekly_series(112, seed=1, start=iso_date(THIS_WEEK - 112 * WEEK))
    dropped = series - 8 * (series.index >= series.index[-2])
    options = {
        "kafka_servers": broker.address,
        "kafka_prefix": prefix,
        "kafka_partitions": 1,
        "db": db_url,
        "inventory": write_inventory(tmp_path, [SHIFTED, SILENT]),
        "levels_bands": "10-40",
        "levels_silence_s": 10,
        "levels_late_s": 21 * 86_400,
        "percentiles_min_coverage": 0.0002,
    }
    ports = {name: free_port() for name in ("levels", "percentiles", "forecaster", "recorder")}
    urls = [f"http://127.0.0.1:{port}/" for port in ports.values()]
    with Cluster(tmp_path, **options) as cluster, ExitStack() as stack:
        for name, port in ports.items():
            cluster.start(name, http_port=port)
        settings = cluster.settings
        deliver(settings, as_weeks(series[:-2], SHIFTED, "10-40") + as_weeks(dropped, IMPORTED, "10-40"))
        until(lambda: all(get(url + "readyz")[0] == 200 for url in urls), "the services")
        server, router, inbox = stack.enter_context(watching(tmp_path, urls))
        send = stack.enter_context(feeding(settings))
        deliver(
            settings, [Packet(channel=SILENT, data=data) for data in recording(SILENT, 2, NOW - 2 * MINUTE)]
        )

        # The first minute of each week closes the week before, and alone is too few to have a P10.
        send(SHIFTED, recording(SHIFTED, 3, THIS_WEEK - 2 * WEEK, dropped.iloc[-2]))
        send(SHIFTED, recording(SHIFTED, 1, THIS_WEEK - WEEK, series.iloc[-1]))
        fired = inbox.expect(alertname="OceanAnomaly", status="firing")
        assert (fired["channel"], fired["direction"], fired["receiver"]) == (SHIFTED, "low", "scientists")
        assert SHIFTED in fired["summary"]
        link = urlsplit(fired["evidence"])
        assert link.path == f"/incident/{fired['id']}"
        assert SHIFTED in get(urls[-1].rstrip("/") + link.path)[1]

        silence = inbox.expect(alertname="ChannelSilent", status="firing", channel=SILENT)
        assert (silence["kind"], silence["receiver"]) == ("instrument", "engineers")
        deliver(settings, as_weeks(dropped, SILENT, "10-40"))
        until(lambda: held(router, SILENT).get("OceanAnomaly") == "suppressed", "its ocean alert to be muted")

        assert not inbox.having(status="resolved")
        send(SHIFTED, recording(SHIFTED, 3, THIS_WEEK - WEEK + MINUTE, series.iloc[-1]))
        send(SHIFTED, recording(SHIFTED, 1, THIS_WEEK, series.iloc[-1]))
        inbox.expect(alertname="OceanAnomaly", status="resolved", id=fired["id"])

        with Database(db_url) as database:
            assert database.read(Alert, channel=IMPORTED, cleared_ns=None)
        assert {(note["alertname"], note["channel"]) for note in inbox} == {
            ("OceanAnomaly", SHIFTED),
            ("ChannelSilent", SILENT),
        }
        assert {s["metric"]["service"] for s in server.query("hydrowatch_inputs_total > 0")} == set(ports)


def test_an_open_alert_outlasts_a_restart_of_each_part(tmp_path):
    port = free_port()
    settings = config.load(db=str(tmp_path / "a.db"), http_port=port)
    silence = alert("B", id="silence", band="", kind="instrument", pattern="silence")
    with (
        Database(settings.db, create=True) as database,
        watching(tmp_path, [f"http://127.0.0.1:{port}/"]) as (server, router, inbox),
    ):
        store(database, [health("A"), alert("A"), health("B"), alert("B"), silence])
        with monitored("recorder", settings, results=True):
            inbox.expect(id="id-A", status="firing")
        for part in (server, router):  # with the recorder still down
            part.__exit__()
            part.__enter__().wait()
        until(lambda: held(router, "A") == {"OceanAnomaly": "active"}, "the alert to be sent again")
        time.sleep(5 * EVALUATION_S)  # by now, an alert that was not being sent would have lapsed
        assert not inbox.having(status="resolved")
        store(database, [alert("A", status="cleared", cleared_ns=NOW)])
        with monitored("recorder", settings, results=True):
            inbox.expect(id="id-A", status="resolved")
        assert held(router, "B") == {"ChannelSilent": "active", "OceanAnomaly": "suppressed"}
        assert not inbox.having(id="id-B")

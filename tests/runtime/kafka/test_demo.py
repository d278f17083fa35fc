"""The live demo on Kafka and PostgreSQL, beside a late channel and a fast clock, as people see it."""

import re
import time
from contextlib import ExitStack
from threading import Event, Thread

from playwright.sync_api import expect

from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import DAY, HOUR, SECOND
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.publisher import Publisher
from hydrowatch.simulate import station
from tests.noise.levels.ocean import noise
from tests.runtime import scenario
from tests.runtime.harness import Cluster, Process, until
from tests.runtime.notifier.receivers import Webhook
from tests.support import hydrowatch
from tests.web.browser import chromium
from tests.web.test_metrics import get

LATE, FAST = "XX.LATE..HDH", "XX.FAST..HDH"
SILENCE_S = 75
"""Just over the minute that the demo waits between its packets."""


def feed_faulty_stations(settings, stop):
    """Send three minutes at once, and then two seconds every two seconds."""
    counts, began_ns, sent_s = noise(20), time.time_ns() - 180 * SECOND, 0
    with connect(settings.kafka) as bus:
        publisher = Publisher(bus)
        while not stop.wait(2):
            due_s = (time.time_ns() - began_ns) // SECOND
            for channel, offset_ns in ((LATE, -5 * DAY), (FAST, 20 * HOUR)):
                start_ns = began_ns + offset_ns + sent_s * SECOND
                records = station.miniseed(channel, start_ns, 250, counts[250 * sent_s : 250 * due_s])
                publisher.publish([Packet(channel=channel, data=b"".join(records))])
            publisher.flush()
            sent_s = due_s


def test_the_page_status_metrics_and_messages_agree(tmp_path, on_bus, db_url):
    (inventory := tmp_path / "inventory").mkdir()
    scenario.write_inventory(inventory, [LATE, FAST])
    options = on_bus | {"kafka_partitions": 1, "db": db_url, "levels_silence_s": SILENCE_S}
    with Cluster(tmp_path, inventory=str(inventory), **options) as cluster, ExitStack() as stack:
        for name in ("recorder", "levels", "percentiles", "forecaster"):
            cluster.start(name)
        url = re.search(r"http://\S+", cluster["recorder"].wait_for("recorder: ready").said())[0]
        hook = stack.enter_context(Webhook())
        cluster.start("notifier", notify_urls=hook.url, notify_page_url=url)
        stop = Event()
        (feeder := Thread(target=feed_faulty_stations, args=(cluster.settings, stop))).start()
        stack.callback(feeder.join)
        stack.callback(stop.set)
        demo = ["demo", "--kafka", cluster.settings.kafka.servers]
        cluster.processes["demo"].append(Process(demo, cluster.environment(), tmp_path / "demo.log"))
        wanted = {f"Late: {LATE}", f"Clock ahead: {FAST}"}
        until(lambda: wanted <= set(hook.titles) and "Ocean change" in " ".join(hook.titles), 300, 1)

        page = stack.enter_context(chromium()).new_page()
        page.goto(url)
        ocean, instruments, pipeline = (page.locator(".verdict").nth(number) for number in range(3))
        expect(ocean).to_contain_text("Quieter", timeout=60_000)
        expect(instruments).to_contain_text("in trouble")
        expect(pipeline).to_contain_text("Up to date", timeout=60_000)
        late, fast = (page.locator("table.fleet tr", has_text=name) for name in (LATE, FAST))
        expect(late.locator(".badge.fault")).to_have_text("Late")
        expect(late).to_contain_text("5 days ago")
        expect(fast.locator(".badge.fault")).to_have_text("Clock ahead")
        expect(fast).not_to_contain_text("ago")
        fast.get_by_role("link").first.click()
        expect(page.locator("main")).to_contain_text("20 h ahead of the true time")

        for title, body in hook:
            assert get(body.splitlines()[-1])[0] == 200, title
        assert {
            title for title in hook.titles if re.match("Silent|Late|Clock|No new|Unusable", title)
        } == wanted
        metrics, status = get(f"{url}metrics")[1], hydrowatch("status", "--db", db_url).stdout
        for channel, condition, label in ((LATE, "late", "Late"), (FAST, "clock", "Clock ahead")):
            assert f'channel_condition{{channel="{channel}",condition="{condition}"}} 1' in metrics
            assert re.search(rf"{channel} +{label}", status)
        assert re.search(r"XX\.SIM\S* +Working", status)

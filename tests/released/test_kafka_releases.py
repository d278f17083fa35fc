"""The checkpoints and unread messages that each release left on Kafka must carry on under this version."""

import json
import sqlite3
from base64 import b64decode, b64encode
from contextlib import closing
from pathlib import Path

import pytest
from kafka import TopicPartition

from hydrowatch.core import config
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.simulate.calls import DEMO_SITE
from hydrowatch.sources.split import sole_channels
from tests.released import save_kafka
from tests.runtime import scenario
from tests.runtime.harness import read_topics
from tests.runtime.kafka.in_process import services


def put_back(saved, settings):
    """A broker gives a new topic a new id, so the ids beside the saved offsets are changed to match."""
    with connect(settings.kafka) as bus:
        # The levels service publishes each position anew, so the topic that 0.2.0 had for them is not needed.
        saved.topics.pop(f"{saved.prefix}levels.placements", None)
        names = {name: name.removeprefix(saved.prefix) for name in saved.topics}
        for owner in (name.removeprefix("state.") for name in names.values() if name.startswith("state.")):
            bus.topics.state(owner)
        ids = {t.identity: bus.topics.identity(names[name]).split()[1] for name, t in saved.topics.items()}

        def renamed(data):
            for old, new in ids.items():
                data = data.replace(old.encode(), new.encode())
            return data

        for name, topic in saved.topics.items():
            for key, value in topic.messages:
                if names[name].startswith("state."):
                    part = json.loads(value)
                    part["data"] = b64encode(renamed(b64decode(part["data"]))).decode()
                    value = json.dumps(part).encode()
                bus.producer.send(name, value, key, partition=0)
        bus.producer.flush()
        # The packets are gone, so only the checkpoints can complete the minutes and blocks that were begun.
        bus.admin.delete_records(bus.ends([TopicPartition(bus.topics.name(Packet.topic), 0)]))
    with closing(sqlite3.connect(settings.db)) as database:
        database.executescript(renamed(saved.database.encode()).decode())


def packets(records):
    return [
        Packet(channel=name, data=data) for name, data in zip(sole_channels(records), records, strict=True)
    ]


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("*.kafka.xz")), ids=lambda path: path.name)
def test_released_checkpoints_and_messages_carry_on(file, broker, tmp_path, monkeypatch):
    saved = save_kafka.load(file)
    monkeypatch.chdir(tmp_path)
    for name, content in saved.files.items():
        Path(name).write_bytes(content)
    on_bus = {"kafka_servers": broker.address, "kafka_prefix": saved.prefix, "kafka_partitions": 1}
    waits = {f"{service}_wait_s": 1 for service in ("levels", "detector", "locator")}
    settings = config.load("array.toml", db="results.db", **on_bus, **waits)
    put_back(saved, settings)
    with Database(settings.db) as database:
        (alert,) = database.read(Alert, pattern="shift", cleared_ns=None)
        (density,) = database.read(CallDensity, site=DEMO_SITE)

        deliver(settings, packets(saved.withheld))
        with services(settings) as running:
            running.settle(quiet_s=3)

        assert database.read(DeadLetter) == []
        (again,) = database.read(Alert, pattern="shift", cleared_ns=None)
        assert (again.id, again.raised_ns) == (alert.id, alert.raised_ns)
        assert again.updated_ns > alert.updated_ns
        assert database.read(CallDensity, site=DEMO_SITE)[0].calls == density.calls + 1
    asked_before = len(topic.messages) if (topic := saved.topics.get(f"{saved.prefix}restore")) else 0
    restored = {r.key.decode() for r in read_topics(settings, ["restore"]) if r.offset >= asked_before}
    assert not restored & {"levels", "detector"}, "their waiting records must be kept"

    found = scenario.rows(settings.db)
    expected = scenario.clean_run(settings, packets(saved.fed + saved.withheld), tmp_path)
    for table in ("minutes", "detections"):
        assert [row.coverage for row in found[table]] == [row.coverage for row in expected[table]] != []
    for minute, clean in zip(found["minutes"], expected["minutes"], strict=True):
        assert minute.levels == pytest.approx(clean.levels, abs=0.02)
    measured = [week.minutes for week in found["weekly"] if week.status != "imported"]
    assert measured == [week.minutes for week in expected["weekly"]]

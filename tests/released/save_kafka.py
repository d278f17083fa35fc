"""Saves what a release leaves on Kafka and in its database when it is stopped in the middle of its work.

``python -m tests.released.save_kafka [PROGRAM]`` adds ``VERSION.kafka.xz`` for this ``hydrowatch`` program,
which is by default the current one. It is used only through its commands. Never change older files.
"""

import lzma
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import pandas as pd
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from hydrowatch.core import times
from hydrowatch.simulate import calls, series, station
from hydrowatch.simulate.array import Scene, strip
from tests.runtime import scenario
from tests.servers import new_broker
from tests.support import command

CHANNEL = "XX.SIM..EDH"
SERVICES = ("levels", "router", "recorder", "percentiles", "forecaster", "detector", "locator", "calls")
_WORK_S = 45
"""The services get this long for each turn of input."""


class Topic(NamedTuple):
    identity: str
    messages: list[tuple[bytes | None, bytes]]
    """The keys and values of its one partition, from offset 0."""


class Saved(NamedTuple):
    prefix: str
    files: dict[str, bytes]
    """The settings are in ``array.toml``, and name the other files by relative paths."""
    database: str
    topics: dict[str, Topic]
    fed: list[bytes]
    withheld: list[bytes]
    """These miniSEED records, unlike those in ``fed``, are left for the next version."""


def load(file):
    return msgspec.msgpack.decode(lzma.decompress(file.read_bytes()), type=Saved)


def simulate():
    """Write the input's files into the working folder, and return the records in three turns."""
    scene = Scene(
        seconds=40, start_ns=scenario.MONDAY + 280 * times.SECOND, places=strip(3), directional=False
    )
    settings = scene.describe(Path())
    station.inventory([station.channel_epoch(CHANNEL)], Path("station.xml"))
    settings.write_text(settings.read_text().replace('["array.xml"]', '["array.xml", "station.xml"]'))
    localized = calls.demo_calls(Path("shelf.csv"), scenario.MONDAY, scenario.MONDAY + times.DAY)
    pd.concat(map(pd.read_csv, ["sensors.csv", "shelf.csv"])).to_csv("sensors.csv", index=False)
    Path("shelf.csv").unlink()
    table = pd.DataFrame(msgspec.to_builtins(localized)).assign(
        time=lambda t: pd.to_datetime(t["time_ns"], utc=True)
    )
    table = table[["site", "time", "id", "x_m", "y_m", "source_level_db", "noise_level_db"]]
    levels = series.weekly_series(71, start=pd.Timestamp(scenario.MONDAY - 71 * times.WEEK)).round(2)
    levels.iloc[-5:] -= 4
    weeks = pd.DataFrame({"channel": CHANNEL, "band": "10-40", "week": levels.index.date, "p10": levels})
    for name, rows in {"calls": table[:100], "weeks": weeks}.items():
        rows[:-1].to_csv(f"{name}-0.csv", index=False)
        rows[-1:].to_csv(f"{name}-1.csv", index=False)

    streams = [records for sensor in range(3) for _, records in scene.records(sensor)]
    streams.append(scenario.recording(CHANNEL, 2))
    withheld = [streams[-1].pop(5)]
    turns = [
        [record for stream in streams for record in stream[len(stream) * a // 10 : len(stream) * b // 10]]
        for a, b in ((0, 6), (6, 8), (8, 10))
    ]
    return turns[0], turns[1], withheld + turns[2]


def read_topics(servers):
    with closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
        identities = {t["name"]: str(t["topic_id"]) for t in admin.describe_topics() if t["name"][0] != "_"}
    topics = {name: Topic(identity, []) for name, identity in identities.items()}
    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 1000}
    with closing(KafkaConsumer(bootstrap_servers=servers, **options)) as consumer:
        consumer.assign([TopicPartition(name, 0) for name in topics])
        for record in consumer:
            assert record.offset == len(topics[record.topic].messages)
            topics[record.topic].messages.append((record.key, record.value))
    return topics


def work(program, servers, prefix, turns):
    """In the second turn only the readers of packets run, so every other service has unread input."""
    settings = {"config": "array.toml", "db": "results.db", "http_port": 0, "kafka_servers": servers}
    settings |= {"kafka_prefix": prefix, "kafka_partitions": 1, "kafka_checkpoint_s": 1}
    settings |= {f"{service}_wait_s": 2 for service in ("levels", "detector", "locator")}
    env = os.environ | {f"HYDROWATCH_{name.upper()}": str(value) for name, value in settings.items()}

    with ExitStack() as stack:
        running = [subprocess.Popen([*program, "serve", name], env=env) for name in SERVICES]
        for process in running:
            stack.callback(process.kill)
        producer = stack.enter_context(closing(KafkaProducer(bootstrap_servers=servers)))
        for turn, (records, stopping) in enumerate(zip(turns, (running[2:], running[:2]), strict=True)):
            subprocess.run([*program, "import", "weekly", f"weeks-{turn}.csv"], env=env, check=True)
            subprocess.run([*program, "calls", "publish", f"calls-{turn}.csv"], env=env, check=True)
            for record in records:
                producer.send(f"{prefix}seed.packets", record).get(30)
            time.sleep(_WORK_S)
            for process in stopping:
                process.terminate()
            assert not any(process.wait() for process in stopping)


def main(program):
    version = subprocess.check_output([*program, "--version"], text=True).split()[-1]
    prefix, here = f"released-{version}.", Path(__file__).resolve().parent
    with TemporaryDirectory() as folder, chdir(folder), new_broker(Path("kafka")) as broker:
        first, second, withheld = simulate()
        files = {file.name: file.read_bytes() for file in Path().iterdir() if file.is_file()}
        work(program, broker.address, prefix, (first, second))
        with closing(sqlite3.connect("results.db")) as database:
            dump = "\n".join(database.iterdump())
        saved = Saved(prefix, files, dump, read_topics(broker.address), first + second, withheld)
    assert saved.topics[f"{prefix}calls.detected"].messages, "the services were stopped too early"
    (here / f"{version}.kafka.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(saved)))
    print({name: len(topic.messages) for name, topic in saved.topics.items()})


if __name__ == "__main__":
    main(sys.argv[1:] or command())

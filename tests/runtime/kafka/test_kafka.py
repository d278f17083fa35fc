"""The services on a real broker, used from outside: by ``replay``, by kcat and by a subscriber."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from kafka.admin import ConfigResource
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.results.fleet import read_stalled
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.kafka.client import connect
from tests.runtime import scenario
from tests.runtime.harness import Cluster, read_topics, until, validate_topics
from tests.support import ROOT, command, hydrowatch, missing

SERVICES = ("levels", "percentiles", "forecaster", "recorder")
FLOODED, *NAMES = scenario.channels(13)
REPLAYED, PACED, FED, BACKFILLED, LIVE = NAMES[:2], NAMES[2:4], NAMES[4:10], NAMES[10], NAMES[11]
SILENCE_S = 4

# One set of services serves all, and the last tests look at what the others left on the bus.
pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, broker, postgres):
    folder = tmp_path_factory.mktemp("kafka")
    with Cluster(
        folder,
        kafka_servers=broker.address,
        kafka_prefix="outside.",
        db=postgres.new_database(),
        inventory=scenario.write_inventory(folder, [FLOODED, *NAMES[:-1]]),
        levels_silence_s=SILENCE_S,
        levels_wait_s=2,
    ) as started:
        for process in [started.start(service) for service in SERVICES]:
            process.wait_for("took partition", 6)
        yield started


@pytest.fixture(scope="module")
def later_db(postgres):
    """The recorder moves to this database in the last tests."""
    return postgres.new_database()


def stored(cluster, kind, **equal):
    with Database(cluster.settings.db) as database:
        return [structs.replace(row, revision=0) for row in database.read(kind, **equal)]


def await_minutes(cluster, packets, folder):
    expected = scenario.clean_run(cluster.settings, packets, folder)["minutes"]
    channels = sorted({packet.channel for packet in packets})
    assert expected
    until(
        lambda: [row for name in channels for row in stored(cluster, MinuteLevels, channel=name)] == expected
    )


def replay(cluster, packets, folder, *options, ok=True):
    for channel in {packet.channel for packet in packets}:
        (folder / f"{channel}.mseed").write_bytes(b"".join(p.data for p in packets if p.channel == channel))
    files, servers = sorted(folder.glob("*.mseed")), cluster.settings.kafka.servers
    return hydrowatch("replay", *files, "--kafka", servers, *options, ok=ok, env=cluster.environment())


def kcat(cluster, topic, *options):
    if not shutil.which("kcat"):
        missing("kcat is not installed")
    kafka = cluster.settings.kafka
    arguments = ["kcat", "-b", kafka.servers, "-t", kafka.prefix + topic, *map(str, options)]
    return subprocess.run(arguments, capture_output=True, check=True, timeout=60).stdout


def produce(cluster, topic, payloads, *options):
    """With kcat, which sends each file as a message and partitions unlike kafka-python."""
    files = [cluster.folder / f"payload-{number}" for number in range(len(payloads))]
    for file, payload in zip(files, payloads, strict=True):
        file.write_bytes(payload)
    kcat(cluster, topic, "-P", "-X", "message.max.bytes=2000000", *options, *files)


@contextmanager
def output_of(arguments, file, **options):
    with file.open("w") as output, subprocess.Popen(arguments, stdout=output, **options) as process:
        try:
            yield file.read_text
        finally:
            process.kill()


def test_a_replay_gives_the_embedded_rows_and_no_silence_alert(cluster, tmp_path):
    packets = scenario.packets(REPLAYED, minutes=10)
    replay(cluster, packets, tmp_path)
    await_minutes(cluster, packets, tmp_path)
    time.sleep(SILENCE_S + 2)
    assert not [alert for name in REPLAYED for alert in stored(cluster, Alert, channel=name)]


def test_a_paced_replay_sends_its_files_side_by_side_at_its_speed(cluster, tmp_path):
    packets = scenario.packets(PACED, minutes=4)
    replay(cluster, packets, tmp_path, "--speed", 120)
    await_minutes(cluster, packets, tmp_path)
    sent = read_topics(cluster.settings, ["seed.packets"])
    first, second = ([record.timestamp for record in sent if record.key.decode() == name] for name in PACED)
    assert max(first[0], second[0]) < min(first[-1], second[-1])
    assert max(first + second) - min(first + second) > 1500  # of 2 s, less the first piece


def test_kcat_feeds_packets_however_it_keys_and_compresses_them(cluster, tmp_path):
    packets = scenario.packets(FED, minutes=4)
    by_channel = [[packet.data for packet in packets if packet.channel == name] for name in FED]
    produce(cluster, "seed.packets", by_channel[0], "-k", FED[0], "-z", "lz4")
    produce(cluster, "seed.packets", by_channel[1], "-k", FED[1].lower(), "-z", "snappy")
    produce(cluster, "seed.packets", by_channel[2], "-k", FED[0], "-X", "compression.codec=zstd")
    produce(cluster, "seed.packets", by_channel[3], "-X", "sticky.partitioning.linger.ms=0")
    produce(cluster, "seed.packets", [b"".join(pair) for pair in zip(*by_channel[4:], strict=False)])
    shorter = min(map(len, by_channel[4:]))
    if rest := by_channel[4][shorter:] + by_channel[5][shorter:]:
        produce(cluster, "seed.packets", rest, "-z", "gzip")
    await_minutes(cluster, packets, tmp_path)
    assert stored(cluster, DeadLetter) == []


def test_history_from_kcat_raises_an_anomaly_that_every_subscriber_reads(cluster, tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/live.md").read_text(), re.DOTALL)
    assert len(source.splitlines()) <= 10
    kafka = cluster.settings.kafka
    own = [sys.executable, "-c", source, kafka.servers, f"{kafka.prefix}anomalies"]
    with output_of(own, tmp_path / "own.txt") as printed:
        weeks = [json.loads(wire.encode(week)) for week in scenario.history(["XX.OLD..HDH"])]
        bare = [
            {name: week[name] for name in ("channel", "band", "week_ns", "status", "p10")} for week in weeks
        ]
        produce(cluster, "levels.imported", [json.dumps(week).encode() for week in bare])
        (alert,) = until(
            lambda: stored(cluster, Alert, channel="XX.OLD..HDH", pattern="shift", cleared_ns=None)
        )
        until(lambda: alert.id in printed())
    assert alert.direction == "low"
    assert alert.id in [
        json.loads(line)["id"] for line in kcat(cluster, "anomalies", "-C", "-e").splitlines()
    ]


def test_unreadable_messages_become_dead_letters_and_stop_nothing(cluster):
    minute = MinuteLevels(channel="XX.ODD..HDH", time_ns=0, levels={}, coverage=0, quality="dead")
    bad = {
        "not a levels.minute message": b"{",
        "nested more than 32": b"[" * 500_000,
        "the limit is 1,000,000": b" " * 1_000_001,
        "cannot be stored": wire.encode(structs.replace(minute, time_ns=times.MINUTE, flags="\0")),
    }
    produce(cluster, "levels.minute", [*bad.values(), wire.encode(minute)], "-p", 2)
    produce(cluster, "seed.packets", [b"no record"], "-p", 1)
    until(lambda: stored(cluster, MinuteLevels, channel=minute.channel) == [minute])
    until(lambda: len(stored(cluster, DeadLetter, service="recorder")) >= len(bad))
    for reason, payload in bad.items():
        (letter,) = [d for d in stored(cluster, DeadLetter, service="recorder") if reason in d.reason]
        assert "levels.minute" in letter.origin
        assert reason == "cannot be stored" or letter.size_bytes == len(payload)
    (letter,) = until(lambda: stored(cluster, DeadLetter, service="levels"))
    assert re.fullmatch(r"outside\.seed\.packets-1@\d+", letter.origin)
    assert (letter.reason, letter.payload) == ("9 bytes at offset 0 are not miniSEED", b"no record")


def test_a_batch_that_unpacks_to_300_mb_becomes_a_dead_letter_and_later_packets_flow(cluster, tmp_path):
    def peak_mb():
        status = Path(f"/proc/{cluster['levels'].popen.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10

    with (zeros := tmp_path / "zeros").open("wb") as file:
        file.truncate(300 << 20)
    before_mb, packets = peak_mb(), scenario.packets([FLOODED], minutes=4)
    options = ["-k", FLOODED, "-X", "partitioner=murmur2_random"]
    kcat(cluster, "seed.packets", "-P", "-z", "gzip", "-X", "message.max.bytes=1000000000", *options, zeros)
    produce(cluster, "seed.packets", [packet.data for packet in packets], *options)
    await_minutes(cluster, packets, tmp_path)
    (letter,) = until(lambda: [d for d in stored(cluster, DeadLetter) if "unpacks to more" in d.reason])
    assert letter.origin.startswith("outside.seed.packets-")
    assert peak_mb() < before_mb + 50


def test_an_explicit_database_keeps_a_trial_off_the_bus(cluster, tmp_path):
    (tmp_path / "weeks.csv").write_text("channel,band,week,p10\nXX.TRIAL..HDH,10-40,2024-01-01,80\n")
    (tmp_path / "sensors.csv").write_text(
        "site,sensor,x_m,y_m\ntrial,A,0,0\ntrial,B,7000,0\ntrial,C,0,7000\n"
    )
    (tmp_path / "calls.csv").write_text(
        "site,time,x_m,y_m,source_level_db,noise_level_db\ntrial,2024-01-01T00:00:00Z,100,100,160,85\n"
    )
    options = {"cwd": tmp_path, "env": cluster.environment()}
    hydrowatch("import", "weekly", "weeks.csv", "--db", "trial.db", **options)
    hydrowatch("calls", "publish", "calls.csv", "--sensors", "sensors.csv", "--db", "trial.db", **options)
    with Database(tmp_path / "trial.db") as trial:
        assert (len(trial.read(WeeklyLevels)), len(trial.read(LocalizedCall))) == (1, 1)
    sent = read_topics(cluster.settings, ["levels.imported", "calls.localized"])
    assert not [record for record in sent if b"trial" in record.value.lower()]


def test_a_live_channel_gets_its_late_response_and_then_falls_silent(cluster, tmp_path):
    start_ns = time.time_ns() // times.MINUTE * times.MINUTE - 3 * times.MINUTE
    follow = command("alerts", "--follow", "--kafka", cluster.settings.kafka.servers)
    with output_of(follow, tmp_path / "follow.txt", env=cluster.environment()) as printed:
        records = scenario.recording(LIVE, 3, start_ns)
        produce(cluster, "seed.packets", records[:-15], "-k", LIVE)
        until(lambda: len(stored(cluster, MinuteLevels, channel=LIVE, quality="no-response")) == 3)
        Path(cluster.options["inventory"]).write_text("<half written")
        cluster["levels"].wait_for("stay in force")
        scenario.write_inventory(cluster.folder, NAMES)
        minutes = until(
            lambda: len(found := stored(cluster, MinuteLevels, channel=LIVE, quality="ok")) == 3 and found
        )
        assert [minute.levels["10-100"] for minute in minutes] == pytest.approx([80] * 3, abs=0.3)
        assert 0.5 < minutes[-1].coverage < 0.8

        (alert,) = until(lambda: stored(cluster, Alert, channel=LIVE, pattern="silence"))
        assert (alert.kind, alert.status) == ("instrument", "raised")
        produce(cluster, "seed.packets", records[-15:], "-k", LIVE)
        until(lambda: stored(cluster, Alert, id=alert.id, status="cleared"))
        until(lambda: stored(cluster, MinuteLevels, channel=LIVE)[-1].coverage > 0.99)
        until(lambda: LIVE in printed())


def test_a_backtest_cannot_reach_live_topics_or_their_database(cluster, tmp_path):
    produce(cluster, "seed.packets", scenario.recording(LIVE, 1, time.time_ns() - times.HOUR)[:1], "-k", LIVE)
    packets = scenario.packets([BACKFILLED], minutes=4)
    assert "carry a live feed" in replay(cluster, packets, tmp_path, ok=False).stderr
    replay(cluster, packets, tmp_path, "--prefix", "backtest.")
    refused = hydrowatch("serve", "recorder", "--prefix", "backtest.", ok=False, env=cluster.environment())
    assert "a database of their own" in refused.stderr
    assert stored(cluster, MinuteLevels, channel=BACKFILLED) == []
    replay(cluster, packets, tmp_path, "--backfill")
    await_minutes(cluster, packets, tmp_path)


def test_lost_group_offsets_repeat_nothing_and_a_new_database_is_filled(cluster, later_db):
    cluster["levels"].stop()
    with connect(cluster.settings.kafka) as bus:
        bus.admin.delete_groups(["outside.levels"])
        assert "outside.levels" not in str(bus.admin.list_groups())
    before = len(read_topics(cluster.settings, ["levels.minute"]))
    cluster["recorder"].stop()
    cluster.start("recorder", db=later_db, http_stall_s=3)
    cluster.start("levels").wait_for("took partition", 6)
    scenario.await_rows(later_db, {"minutes": scenario.rows(cluster.settings.db)["minutes"]})
    time.sleep(1)
    assert len(read_topics(cluster.settings, ["levels.minute"])) == before


def test_a_stopped_service_shows_as_a_stall_and_packets_that_expire_unread_are_counted(cluster, later_db):
    def stalled():
        with Reader.open(later_db) as reader:
            return list(read_stalled(reader))

    cluster["levels"].stop()
    produce(cluster, "seed.packets", scenario.recording(FLOODED, 1)[:7], "-p", 0)
    until(lambda: stalled() == ["levels"])  # The array's services have input too, but were never started.
    assert "Stalled. Input has waited for levels since" in hydrowatch("status", "--db", later_db).stdout
    assert cluster["recorder"].metric("pipeline_stalled") == 1
    with connect(cluster.settings.kafka) as bus:
        bus.admin.delete_records(bus.ends(bus.topics.partitions("seed.packets", 0)))
    levels = cluster.start("levels").wait_for("expired before they were read")
    until(lambda: levels.metric("expired_messages_total") == 7)
    until(lambda: not stalled())


def test_every_message_that_was_not_planted_fits_its_schema(cluster):
    planted = {letter.origin for letter in stored(cluster, DeadLetter)}
    seen = validate_topics(cluster.settings, leave_out=planted)
    assert seen >= {"seed.packets", "levels.minute", "levels.weekly", "forecasts", "anomalies", "state"}


def test_topics_have_their_partitions_retention_and_compaction(cluster):
    with connect(cluster.settings.kafka) as bus:
        assert {topic for topic in bus.topics.existing() if bus.topics.size(topic) != 6} == {
            "state.acute",
            "state.incidents",
        }
        topics = ["outside.seed.packets", "outside.stream.health", "outside.state.levels"]
        found = bus.admin.describe_configs([ConfigResource("topic", topic) for topic in topics])["topic"]
    packets, health, state = ({name: c["value"] for name, c in found[topic].items()} for topic in topics)
    assert (packets["retention.ms"], health["cleanup.policy"]) == (str(7 * 86_400_000), "compact")
    assert (state["retention.ms"], state["cleanup.policy"]) == ("-1", "delete")

"""From files to stored calls, by the commands, on both runners."""

import pytest
from msgspec.structs import replace

import hydrowatch as product
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import AirgunExposure, Detections
from hydrowatch.core.messages.review import detection_id
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.results.store.database import Database
from tests.runtime.harness import Cluster, until
from tests.support import hydrowatch


@pytest.fixture
def files(small, tmp_path):
    scene, _, records, _ = small
    (tmp_path / "data").mkdir()
    for channel, found in records.items():
        (tmp_path / "data" / channel).write_bytes(b"".join(found))
    return tmp_path / "data", scene.describe(tmp_path)


def stored(db):
    with Database(db, create=True) as database:
        tables = (
            database.read(Detections),
            database.read(LocalizedCall, retracted=False),
            database.read(AirgunExposure),
            database.read(DeadLetter),
        )
    return tuple([replace(row, revision=0) for row in rows] for rows in tables)


def test_replay_on_two_threads(small, files, tmp_path):
    hydrowatch("replay", files[0], "--config", files[1], "--db", tmp_path / "array.db", "--jobs", 2)
    assert stored(tmp_path / "array.db") == small[3].stored


def test_kafka_and_postgresql_with_channels_in_different_partitions(
    small, files, tmp_path, broker, prefix, db_url
):
    options = {"kafka_servers": broker.address, "kafka_prefix": prefix, "kafka_partitions": 3, "db": db_url}
    with Cluster(tmp_path, config=files[1], detector_wait_s=2, locator_wait_s=2, **options) as cluster:
        for process in [cluster.start(name) for name in ("router", "detector", "locator", "recorder")]:
            process.wait_for("took partition", 3)
        hydrowatch("replay", files[0], "--kafka", broker.address, env=cluster.environment())
        until(lambda: stored(db_url) == small[3].stored, every_s=0.5)

        block = next(block for block in small[3].blocks if block.calls)
        (tmp_path / "v.csv").write_text(
            f"id,verdict\n{detection_id(block.site, block.sensor, block.calls[0])},no\n"
        )
        hydrowatch("import", "verdicts", tmp_path / "v.csv", "--sample", env=cluster.environment())
        with product.open(db_url) as results:
            until(lambda: results.rates()["rejected"].sum() == 1, every_s=0.5)
            hydrowatch(
                "events", "add", block.channel, "exclude", "--from", "2020-01-01", env=cluster.environment()
            )
            until(lambda: {call.sensors for call in stored(db_url)[1]} == {2}, every_s=0.5)

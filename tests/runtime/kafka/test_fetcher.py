"""The fetcher against kafka-python's own consumer, on a real broker."""

from contextlib import closing

from kafka import KafkaProducer

from hydrowatch.core.config import load
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.fetcher import Fetcher
from tests.runtime.harness import read_topics, until

TOPIC = "seed.packets"


def test_only_committed_records_come_from_any_offset(on_bus, broker):
    settings = load(**on_bus)
    options = {"bootstrap_servers": broker.address, "linger_ms": 50, "compression_type": "zstd"}
    with (
        connect(settings.kafka) as bus,
        closing(KafkaProducer(**options, transactional_id=settings.kafka.prefix)) as writer,
    ):
        (place,) = bus.topics.partitions(TOPIC, 0)
        writer.init_transactions()
        for number, word in enumerate([b"kept", b"aborted", b"aborted", b"kept", b"aborted", b"kept"]):
            writer.begin_transaction()
            sent = [writer.send(place.topic, word, partition=0) for _ in range(2)]
            sent[-1].get(30)
            bus.producer.send(place.topic, b"plain %d" % number, partition=0).get(30)
            writer.commit_transaction() if word == b"kept" else writer.abort_transaction()
        until(lambda: bus.ends([place])[place] == 24)
        expected = [(record.offset, record.value) for record in read_topics(settings, [TOPIC])]
        assert len(expected) == 12
        fetcher = Fetcher(bus)
        for start in range(24):
            fetched = fetcher.fetch({place: start}, 10)[place]
            assert [(r.offset, r.value) for r in fetched.records] == [e for e in expected if e[0] >= start]
            assert fetched.next_offset == 24

"""Does kafka-python's ``commit_transaction`` tell the truth on a real broker?

Each transaction has two records, with a fault between the first and the commit. A reader of committed
records then shows what the broker kept.
"""

import logging
import tempfile
import time
from collections import Counter
from pathlib import Path
from threading import Thread
from uuid import uuid4

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.servers import new_broker

PATIENCE_S = 60


def producer(broker, name, timeout_ms=60_000):
    made = KafkaProducer(
        bootstrap_servers=broker.address,
        transactional_id=name,
        transaction_timeout_ms=timeout_ms,
        request_timeout_ms=3000,
        delivery_timeout_ms=6000,
        max_block_ms=6000,
    )
    made.init_transactions()
    return made


def commit(writer, name, second):
    outcome = [f"no answer in {PATIENCE_S} s"]

    def attempt():
        try:
            if second:
                writer.send(name, second)
            writer.commit_transaction()
            outcome[0] = "reports success"
        except KafkaError as error:
            outcome[0] = f"raises {type(error).__name__}"

    (thread := Thread(target=attempt, daemon=True)).start()
    thread.join(PATIENCE_S)
    return outcome[0]


def committed(broker, name):
    reader = KafkaConsumer(
        bootstrap_servers=broker.address,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        consumer_timeout_ms=2000,
    )
    reader.assign([TopicPartition(name, 0)])
    count = len(list(reader))
    reader.close()
    return count


def trial(broker, fault):
    name, second = uuid4().hex, b"second"
    admin = KafkaAdminClient(bootstrap_servers=broker.address)
    admin.create_topics(
        {name: {"num_partitions": 1, "replication_factor": 1, "configs": {"max.message.bytes": "1000"}}}
    )
    admin.close()
    writer = producer(broker, name, 1000 if "timeout" in fault else 60_000)
    writer.begin_transaction()
    writer.send(name, b"first").get(30)
    if "both sent" in fault:
        writer.send(name, second).get(30)
        second = None
    if "successor" in fault:
        producer(broker, name).close()
    elif "timeout" in fault:
        time.sleep(3)
    elif "refuses" in fault:
        second = bytes(2000)
    elif "down" in fault:
        broker.kill()
    outcome = commit(writer, name, second)
    if "down" in fault:
        broker.start()
    return f"commit {outcome}, and {committed(broker, name)} of 2 records are committed"


def main():
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    faults = {
        "none": 3,
        "a successor takes over": 3,
        "a successor takes over, both sent": 3,
        "the writer sleeps past its timeout": 3,
        "the writer sleeps past its timeout, both sent": 3,
        "the broker refuses the second record": 3,
        "the broker is down": 1,
    }
    extra = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 500}
    with tempfile.TemporaryDirectory() as folder, new_broker(Path(folder), extra=extra) as broker:
        for fault, repeats in faults.items():
            for outcome, count in Counter(trial(broker, fault) for _ in range(repeats)).items():
                print(f"{fault}: {outcome} ({count} of {repeats})", flush=True)


if __name__ == "__main__":
    main()

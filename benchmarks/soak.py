"""Every service on Kafka and PostgreSQL under random ``kill -9``, outages and rebalances, on simulated data.

It ends with an error unless the stored rows are those of a clean embedded run.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from hydrowatch.core import config
from hydrowatch.core.messages.stream import Packet
from hydrowatch.runtime.kafka.serve import NAMES
from hydrowatch.simulate.array import Scene, strip
from tests.runtime import scenario
from tests.runtime.harness import validate_topics
from tests.runtime.kafka.drill import drill
from tests.servers import Postgres, new_broker


def observatory(folder):
    """Lone hydrophones with history, and an array with whales. Returns input and settings."""
    names, scene = scenario.channels(12), Scene(seconds=1200, places=strip(3), density=0.004)
    file = scene.describe(folder)
    streams = [scenario.packets(names, minutes=60)]
    streams += [
        [Packet(channel=channel, data=data) for data in records]
        for sensor in range(len(scene.places))
        for channel, records in scene.records(sensor)
    ]
    spread = [(i / len(stream), packet) for stream in streams for i, packet in enumerate(stream)]
    packets = [packet for _, packet in sorted(spread, key=lambda pair: pair[0])]
    inventory = [*config.load(file).inventory, scenario.write_inventory(folder, names)]
    history = scenario.events(names) + scenario.history(names)
    return packets, history, {"config": file, "inventory": ",".join(inventory)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    chance, began = random.Random(given.seed), time.monotonic()
    victims = [name for _ in range(given.kills) for name in chance.sample(NAMES, len(NAMES))][: given.kills]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, postgres = stack.enter_context(new_broker(folder / "kafka")), stack.enter_context(Postgres())
        packets, history, settings = observatory(folder)
        settings |= {"kafka_servers": broker.address, "kafka_partitions": 3, "db": postgres.new_database()}
        settings |= {"detector_wait_s": 10, "locator_wait_s": 10}  # the array's first and last blocks wait
        running = stack.enter_context(drill(folder, packets, history, given.kills + 20, NAMES, **settings))
        faults = {
            "a second worker joins and leaves": lambda: running.join_and_leave("percentiles"),
            "a frozen levels worker wakes": lambda: running.freeze("levels"),
            "a frozen forecaster wakes": lambda: running.freeze("forecaster"),
            "the database crashes": lambda: running.stop_database(postgres),
            "the broker is killed": lambda: running.restart_broker(broker, down_s=10),
            "the broker comes back empty": lambda: running.empty_broker(broker),
            "the broker goes back to an earlier copy": lambda: running.roll_broker_back(broker),
        }
        events = list(victims)
        for fault in faults:
            events.insert(chance.randrange(len(events) + 1), fault)
        for event in events:
            print(
                f"{time.monotonic() - began:4.0f} s  {event if event in faults else f'kill -9 {event}'}",
                flush=True,
            )
            if event in faults:
                faults[event]()
            else:
                running.kill(event, after_s=chance.uniform(0, 1.5))
        running.check(timeout_s=300)
        print(f"every message fits its schema on: {sorted(validate_topics(running.cluster.settings))}")
        print(f"{given.kills} kills of working processes: {dict(Counter(victims))}")
        print(f"equal to a clean run: { {table: len(rows) for table, rows in running.expected.items()} }")


if __name__ == "__main__":
    main()

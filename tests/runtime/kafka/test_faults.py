"""Whatever fails, Kafka and PostgreSQL end with the rows of a clean embedded run."""

import random

from tests.runtime import scenario
from tests.runtime.kafka.drill import CHAIN, drill


def test_kills_outages_a_frozen_worker_and_an_emptied_broker_change_no_row(
    tmp_path, on_bus, broker, postgres, db_url
):
    names, chance = scenario.channels(6), random.Random(4)
    inventory = scenario.write_inventory(tmp_path, names)
    packets, history = scenario.packets(names, minutes=30), scenario.events(names) + scenario.history(names)
    with drill(tmp_path, packets, history, slices=17, inventory=inventory, db=db_url, **on_bus) as running:
        replacements = [running.kill(service, chance.uniform(0, 1.5)) for service in CHAIN]
        for process in replacements[1:]:
            process.wait_for("took partition", 3)
        running.join_and_leave("percentiles")
        running.freeze("levels")
        running.stop_database(postgres)
        running.restart_broker(broker)
        running.empty_broker(broker)
        running.check()
        for service in CHAIN:
            running.cluster[service].stop()

"""How long does it take to restore lost Kafka state from a database of simulated minutes?"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from hydrowatch.core import config, times
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record
from tests.runtime import scenario
from tests.runtime.kafka.in_process import services
from tests.servers import Postgres, new_broker


def fill(settings, weeks):
    bands, chance = list(settings.levels.edges()), np.random.default_rng(0)
    with Database(settings.db, create=True) as database, database.transaction() as connection:
        for week_ns in range(scenario.MONDAY - weeks * times.WEEK, scenario.MONDAY, times.WEEK):
            levels = chance.normal(80, 3, (times.WEEK // times.MINUTE, len(bands))).round(2).tolist()
            minutes = [
                MinuteLevels(
                    channel="XX.SIM..EDH",
                    time_ns=week_ns + number * times.MINUTE,
                    levels=dict(zip(bands, row, strict=True)),
                    coverage=1,
                    quality="ok",
                )
                for number, row in enumerate(levels)
            ]
            record(connection, minutes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, nargs="+", default=[1, 5, 52])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, new_broker(Path(folder)) as broker, Postgres() as postgres:
        for weeks in given.weeks:
            on_bus = {"kafka_servers": broker.address, "kafka_prefix": f"{weeks}.", "kafka_partitions": 1}
            settings = config.load(db=postgres.new_database(), **on_bus)
            fill(settings, weeks)
            began = time.process_time()
            with services(settings, ["levels", "percentiles"]) as running:
                running.settle()
            took_s, peak_mb = (
                time.process_time() - began,
                resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
            )
            with Database(settings.db) as database:
                assert (
                    len(database.read(WeeklyLevels, band="10-40", minutes=times.WEEK // times.MINUTE))
                    == weeks
                )
            print(f"{weeks} weeks of one channel: {took_s:.1f} CPU s, peak {peak_mb} MB", flush=True)


if __name__ == "__main__":
    main()

"""What becomes of alerts and accepts when a database of 0.1.0 is upgraded, and whether anybody is paged.

    python -m benchmarks.upgrade PATH_TO_THE_0.1.0_COMMAND [--mars mars_weekly.csv]

The released version imports a simulated triplet and a lone hydrophone, and an operator accepts two shifts.
This version then opens the database and takes two more weeks, with every channel marked as live.
A third week holds a new change, which must page once.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from hydrowatch.core import config
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.core.times import HOUR, WEEK, iso_date, week_start
from hydrowatch.results.fleet import read_feeds
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.notifier.news import Newsdesk, Outbox
from hydrowatch.simulate.series import weekly_series
from hydrowatch.simulate.site import as_site_weeks, site_levels
from hydrowatch.web.gauges import StoredGauges

WEEKS, LONE = 150, "XX.LONE..EDH"


def observatory():
    """A past shift, one to accept, an open one, and a drift of one hydrophone that 0.1.0 cannot see."""
    start = iso_date(week_start(time.time_ns()) - WEEKS * WEEK)
    levels = site_levels(weekly_series(WEEKS, 3, start=start))
    levels[LONE] = weekly_series(WEEKS, 4, start=start)
    levels.iloc[70:80] += 4
    levels.iloc[100:, [0, 3]] -= 5
    levels.iloc[-8:, :3] += 4
    levels.iloc[-40:, 1] -= [0.04 * week for week in range(40)]
    levels.iloc[-1, 3] += 8
    return levels


def paged(reader, settings):
    """Return what the notifier would send, and the labels of the changes that Prometheus would fire."""
    outbox, now_ns = Outbox(0), time.time_ns()
    live = {"data_end_ns": now_ns, "received_ns": now_ns, "latency_s": 1.0, "valid_until_ns": now_ns + HOUR}
    with reader.database.transaction() as connection:
        record(connection, [StreamHealth(channel=name, **live) for name in reader.keys(Alert)])
    Newsdesk(["ocean", "instrument"], "").follow_results(outbox, reader, read_feeds(reader, 15))
    gauges = StoredGauges(lambda: reader, settings.http).collect()
    samples = [s.labels for family in gauges if "open_timestamp" in family.name for s in family.samples]
    return outbox.waiting, {(s["id"], s["kind"]) for s in samples if not s.get("incident")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", type=Path)
    parser.add_argument("--mars", type=Path)
    given, levels = parser.parse_args(), observatory()
    with TemporaryDirectory() as folder:

        def released(*words):
            return subprocess.run(
                [given.released, *words], cwd=folder, check=True, capture_output=True
            ).stdout

        def listed():
            return {row["id"]: row for row in map(json.loads, released("alerts", "--json").splitlines())}

        for end in (105, WEEKS - 3):
            table = levels[:end].melt(var_name="channel", value_name="p10", ignore_index=False)
            table.assign(band="10-40").to_csv(f"{folder}/weekly.csv")
            released("import", "weekly", "weekly.csv")
            for name in [name for name, row in listed().items() if end == 105 and not row["cleared_ns"]]:
                released("alerts", "accept", name)
        if given.mars:
            released("import", "weekly", given.mars.resolve())
        before = listed()
        firing = {(name, row["kind"]) for name, row in before.items() if not row["cleared_ns"]}
        accepted = {name for name, row in before.items() if row["status"] == "accepted"}
        print(f"0.1.0: {len(before)} alerts, {len(accepted)} accepted, {len(firing)} open")

        settings = config.load(db=f"{folder}/hydrowatch.db", sites_groups={"North": ["XX.H*"]})
        steps = {"upgraded": levels[:0], "two weeks later": levels[-3:-1], "a new change": levels[-1:]}
        for step, weeks in steps.items():
            deliver(settings, as_site_weeks(weeks, site=""))
            with Reader.open(settings.db) as reader:
                now = {alert.id: alert for alert in reader.read(Alert)}
                still = sum(name in now and now[name].status == "accepted" for name in accepted)
                notices, fired = paged(reader, settings)
                print(
                    f"{step}: {len(before.keys() & now.keys())} ids kept, "
                    f"{still} still accepted, "
                    f"{len(now.keys() - before.keys())} new alerts, {reader.count(Incident)} incidents; "
                    f"{len(notices)} notifications, {len(fired - firing)} new alerts in Prometheus"
                )


if __name__ == "__main__":
    main()

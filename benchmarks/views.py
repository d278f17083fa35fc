"""The time of every page view and Grafana query, with a month and with a year of minutes for 10 channels.

The results are made up. Each view is asked for all that is stored, the two sizes in turn.
It needs PostgreSQL, Prometheus and about 6 GB in the temporary folder.
"""

import random
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from hydrowatch.core import config
from hydrowatch.core.times import DAY
from hydrowatch.results.store.database import Database
from hydrowatch.web.server import monitored
from tests.deploy import grafana
from tests.deploy.monitoring import prometheus, until
from tests.servers import Postgres
from tests.web.stored import NOW, alert, health, noisy_minutes, store, weeks, windows

CHANNELS = [f"XX.SIM{n}..EDH" for n in range(10)]
SIZES = {"month": 30, "year": 365}
ROUNDS = 11
"""At least, after one to warm up. Quick queries get more, to fill half a second."""


def fill(location, days):
    """Channels take turns minute by minute, as live rows do, so that one channel's rows are spread out."""
    with Database(location, create=True) as database:
        for seed, channel in enumerate(CHANNELS):
            store(database, [health(channel), *weeks(channel, days // 7, -2, seed=seed)])
        store(database, [alert(CHANNELS[0]), *windows("north", days // 7)])
        today = (noisy_minutes(channel, 1440, seed=seed) for seed, channel in enumerate(CHANNELS))
        store(database, [minute for together in zip(*today, strict=True) for minute in together])
        with database.transaction() as connection:
            connection.exec_driver_sql("CREATE TEMPORARY TABLE today AS SELECT * FROM minutes")
            names = list(connection.exec_driver_sql("SELECT * FROM today LIMIT 0").keys())
            for back in range(days - 1, 0, -1):
                values = [f"time_ns - {back * DAY}" if name == "time_ns" else name for name in names]
                connection.exec_driver_sql(f"INSERT INTO minutes SELECT {', '.join(values)} FROM today")
            connection.exec_driver_sql("ANALYZE")


def fetch(url):
    with urlopen(url) as response:
        return response.read()


def page_views(url):
    views = {"fleet": "", "alerts": "alerts", "calls": "calls", "metrics": "metrics"}
    for tab in ("baseline", "minutes", "spectrum"):
        views[tab] = f"station/{tab}?channel={CHANNELS[0]}&band=10-40&span=all"
    views["minutes, a day"] = views["minutes"].replace("span=all", "span=day")
    return {name: partial(fetch, url + path) for name, path in views.items()}


def sql_panels(connection, days):
    def ask(query):
        filled = grafana.fill_sql(
            query, NOW - days * DAY, NOW, channel=CHANNELS[0], band="10-40", site="north"
        )
        return connection.execute(filled).fetchall()

    asked = {f"{n}: {p['title']}": t["rawSql"] for n, p, t in grafana.queries("hydrowatch-postgres")}
    for name, board in grafana.dashboards().items():
        asked |= {f"{name}: ${v['name']}": v["query"] for v in board["templating"]["list"]}
        asked |= {f"{name}: shading": a["target"]["rawSql"] for a in board["annotations"]["list"]}
    return {name: partial(ask, query) for name, query in asked.items()}


def metric_panels(server):
    """Prometheus holds only the scrapes of this run: what it holds does not depend on the stored minutes."""
    until(lambda: server.query("count_over_time(hydrowatch_store_up[1m]) > 5"), "some scrapes")
    span = {"start": time.time() - 6 * 3600, "end": time.time(), "step": 30}
    return {
        f"{name}: {panel['title']}": partial(server.query, grafana.fill_promql(target["expr"]), **span)
        for name, panel, target in grafana.queries("hydrowatch-prometheus")
    }


def compare(title, jobs):
    """Prints the median times, and returns (milliseconds with a year, ratio) of each job."""
    print(f"\n{title:<56}{'month ms':>9}{'year ms':>9}{'ratio':>7}")
    results = []
    for name in jobs["month"]:
        times = {size: [] for size in SIZES}
        while len(times["year"]) <= ROUNDS or sum(times["year"][1:]) < 500:
            for size in random.sample(list(SIZES), 2):
                start = time.perf_counter()
                jobs[size][name]()
                times[size].append(1000 * (time.perf_counter() - start))
        month, year = (median(times[size][1:]) for size in SIZES)
        print(f"{name:<56}{month:9.1f}{year:9.1f}{year / month:7.2f}", flush=True)
        results.append((year, year / month))
    return results


def measure(kind, locations, folder):
    with ExitStack() as stack:
        urls = {}
        for size, location in locations.items():
            fill(location, SIZES[size])
            probe = monitored("run", config.load(db=location, http_port=0), results=True)
            urls[size] = stack.enter_context(probe).url
        results = compare(f"page on {kind}", {size: page_views(urls[size]) for size in SIZES})
        if kind == "PostgreSQL":
            readers = {size: stack.enter_context(grafana.add_reader(locations[size])()) for size in SIZES}
            results += compare("Grafana on PostgreSQL", {s: sql_panels(readers[s], SIZES[s]) for s in SIZES})
            servers = {}
            for size in SIZES:
                (folder / size).mkdir()
                servers[size] = stack.enter_context(prometheus(folder / size, [urls[size]])).wait()
            results += compare(
                "Grafana on Prometheus", {size: metric_panels(servers[size]) for size in SIZES}
            )
    return results


def main():
    with tempfile.TemporaryDirectory() as folder:
        results = measure("SQLite", {size: f"{folder}/{size}.db" for size in SIZES}, Path(folder))
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        results += measure("PostgreSQL", {size: server.new_database() for size in SIZES}, Path(folder))
    slowest, ratio = map(max, zip(*results, strict=True))
    print(f"\n{len(results)} views and queries: slowest {slowest:.0f} ms, largest ratio {ratio:.2f}")
    sys.exit(slowest >= 1000 or ratio > 2)


if __name__ == "__main__":
    main()

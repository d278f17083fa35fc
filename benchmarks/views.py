"""The time of every page view, figure and Grafana query, with years of minutes for 10 channels.

    python -m benchmarks.views [YEARS]
    python -m benchmarks.views growth

The results are made up: one day is repeated. A view's time includes its slowest figure, as a browser asks
for those side by side. Five years need about 12 GB in the temporary folder, for each database in turn.
``growth`` gives the CPU time of some views on the inputs of ``benchmarks.scale``, and on ten times as much.
"""

import re
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from html import unescape
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import sqlalchemy as sql

from benchmarks import scale
from hydrowatch.core import config
from hydrowatch.core.times import DAY, HOUR, MINUTE, iso
from hydrowatch.results.level_counts import LevelCounts
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import summaries
from hydrowatch.results.summary import BLOCK
from hydrowatch.web.server import monitored
from tests.deploy import grafana
from tests.deploy.monitoring import prometheus, until
from tests.servers import Postgres
from tests.web.browser import DESKTOP, chromium
from tests.web.stored import NOW, alert, health, incident, minute, noisy_minutes, store, weeks, windows

CHANNELS = [f"XX.SIM{n}..EDH" for n in range(10)]
YESTERDAY = NOW // DAY * DAY - DAY
ROUNDS = 5


def fill(location, days):
    """Channels take turns minute by minute, as live rows do, so that one channel's rows are spread out."""
    with Database(location, create=True) as database:
        for seed, channel in enumerate(CHANNELS):
            store(database, [health(channel), *weeks(channel, days // 7, -2, seed=seed)])
        store(database, [alert(CHANNELS[0]), incident(CHANNELS[0]), *windows("north", days // 7)])
        recent = (noisy_minutes(name, (NOW - YESTERDAY) // MINUTE, seed=n) for n, name in enumerate(CHANNELS))
        store(database, [minute for together in zip(*recent, strict=True) for minute in together])
        with database.transaction() as connection:
            first_day = f"SELECT * FROM minutes WHERE time_ns < {YESTERDAY + DAY} ORDER BY time_ns"
            connection.exec_driver_sql(f"CREATE TEMPORARY TABLE day AS {first_day}")
            names = list(connection.exec_driver_sql("SELECT * FROM day LIMIT 0").keys())
            for back in range(days - 1, 0, -1):
                values = [f"time_ns - {back * DAY}" if name == "time_ns" else name for name in names]
                connection.exec_driver_sql(f"INSERT INTO minutes SELECT {', '.join(values)} FROM day")
            repeat_summaries(connection, days)
            connection.exec_driver_sql("ANALYZE")


def repeat_summaries(connection, days):
    of_day = sql.select(summaries).where(summaries.c.time_ns < YESTERDAY + DAY, summaries.c.span_ns < BLOCK)
    rows, first_ns = connection.execute(of_day).mappings().all(), YESTERDAY - (days - 1) * DAY
    for shift_ns in range(first_ns - YESTERDAY, 0, DAY):
        moved = [dict(row, time_ns=row["time_ns"] + shift_ns) for row in rows]
        for row in moved:
            row["levels"] = {band: [*db, at_ns + shift_ns] for band, (*db, at_ns) in row["levels"].items()}
        connection.execute(summaries.insert(), moved)
    connection.execute(summaries.delete().where(summaries.c.span_ns == BLOCK))
    for row in (row for row in rows if row["span_ns"] == DAY):
        for block_ns in range(first_ns // BLOCK * BLOCK, NOW // BLOCK * BLOCK, BLOCK):
            count = (block_ns + BLOCK - max(block_ns, first_ns)) // DAY
            counts = LevelCounts.total([LevelCounts.unpack(row["level_counts"])] * count).pack()
            block = dict(row, span_ns=BLOCK, time_ns=block_ns, minutes=1440 * count, level_counts=counts)
            connection.execute(summaries.insert(), block)


def fill_fleet(location):
    with Database(location, create=True) as database:
        for seed, name in enumerate(f"XX.S{n:04d}..EDH" for n in range(1000)):
            news = [alert(name), incident(name)] if seed % 20 == 0 else []
            store(database, [health(name), minute(name, NOW - MINUTE), *weeks(name, 8, seed=seed), *news])


def fetch(url):
    with urlopen(url) as response:
        return response.read().decode()


def milliseconds(job, clock=time.perf_counter):
    """The median, after one call to warm up."""
    times = []
    for _ in range(ROUNDS + 1):
        start = clock()
        job()
        times.append(1000 * (clock() - start))
    return median(times[1:])


def view_ms(url, path, clock=time.perf_counter):
    sources = map(unescape, re.findall(r'data-source="/([^"]+)"', fetch(url + path)))
    figures = [milliseconds(partial(fetch, url + source), clock) for source in sources]
    return milliseconds(partial(fetch, url + path), clock) + max(figures, default=0)


def page_views(url):
    views = {name: name for name in ("alerts", "calls", "metrics")}
    views |= {"fleet": "", "incident": f"incident/incident-{CHANNELS[0]}"}
    views["baseline, all"] = f"station/baseline?channel={CHANNELS[0]}&span=all"
    for tab in ("minutes", "spectrum"):
        for span in ("day", "month", "year", "all"):
            views[f"{tab}, {span}"] = f"station/{tab}?channel={CHANNELS[0]}&span={span}"
        for days in (2, 62):  # the longest that are read in minutes, and in hours
            period = (
                f"from={iso(NOW - (300 + days) * DAY - HOUR // 2)}&until={iso(NOW - 300 * DAY - HOUR // 2)}"
            )
            views[f"{tab}, {days} days"] = f"station/{tab}?channel={CHANNELS[0]}&{period}"
    return {name: view_ms(url, path) for name, path in views.items()}


def in_browser(url, fleet_url):
    """Each zoom keeps about a fifth of the period, from all years down to hours. The slowest counts."""
    found = {}
    with chromium() as browser:
        page = browser.new_page(viewport=DESKTOP)
        found["1,000 channels open"] = milliseconds(lambda: page.goto(fleet_url))
        for tab in ("minutes", "spectrum"):
            page.goto(f"{url}station/{tab}?channel={CHANNELS[0]}&span=all")
            zooms = []
            for _ in range(6):
                page.wait_for_selector("body[data-drawn]")
                page.evaluate("delete document.body.dataset.drawn")
                box = page.locator(".plot").first.bounding_box()
                page.mouse.move(box["x"] + 400, box["y"] + 100)
                page.mouse.down()
                page.mouse.move(box["x"] + 600, box["y"] + 102, steps=2)
                start = time.perf_counter()
                page.mouse.up()
                page.wait_for_function("() => 'drawn' in document.body.dataset")
                zooms.append(1000 * (time.perf_counter() - start))
            found[f"a zoom redraws {tab}"] = max(zooms)
    return found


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


def measure(location, fleet, days, folder):
    """Print each time, and return how many miss their limit."""
    with ExitStack() as stack:
        url, fleet_url = (
            stack.enter_context(monitored("run", config.load(db=db, http_port=0), results=True)).url
            for db in (location, fleet)
        )
        groups = {"page": (500, page_views(url)), "Chromium": (1000, in_browser(url, fleet_url))}
        if "://" in location:
            reader = stack.enter_context(grafana.add_reader(location)())
            panels = metric_panels(stack.enter_context(prometheus(Path(folder), [url])).wait())
            for span in (2, 62, days):
                panels |= {f"{name}, {span} days": job for name, job in sql_panels(reader, span).items()}
            groups["Grafana's query"] = (500, {name: milliseconds(job) for name, job in panels.items()})
    for group, (_, times) in groups.items():
        for name, taken in times.items():
            print(f"{f'{group}: {name}':<80}{taken:7.0f} ms")
        print(f"{group}: the slowest of {len(times)} took {max(times.values()):.0f} ms\n", flush=True)
    return sum(taken >= limit for limit, times in groups.values() for taken in times.values())


def growth():
    views = {
        "baseline with trend and years": (
            scale.stored_weeks,
            52,
            "weeks",
            "station/baseline?channel=A&span=all",
        ),
        "imported spectra": (
            scale.hourly_history,
            1,
            "years",
            f"station/spectrum?channel={scale.CHANNEL}&span=all",
        ),
        "calls": (scale.imported_calls, 30, "days", "calls"),
        "listen": (scale.recordings, 3, "days", f"listen?channel={scale.CHANNEL}&from=2020-01-07T12:00"),
    }
    for name, (prepare, usual, unit, path) in views.items():
        for size in (usual, 10 * usual):
            settings = config.load(db=str(scale.prepared(prepare, size) / "a.db"), http_port=0)
            with monitored("page", settings, results=True) as probe:
                print(
                    f"{name}, {size} {unit}: {view_ms(probe.url, path, time.process_time):.0f} CPU ms",
                    flush=True,
                )


def main(years=5):
    days, missed = round(365.25 * float(years)), 0
    for kind in ("SQLite", "PostgreSQL"):
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            location, fleet = f"{folder}/years.db", f"{folder}/fleet.db"
            if kind == "PostgreSQL":
                server = stack.enter_context(Postgres())
                location, fleet = server.new_database(), server.new_database()
            fill(location, days)
            fill_fleet(fleet)
            print(kind, flush=True)
            missed += measure(location, fleet, days, folder)
    sys.exit(missed > 0)


if __name__ == "__main__":
    growth() if sys.argv[1:] == ["growth"] else main(*sys.argv[1:])

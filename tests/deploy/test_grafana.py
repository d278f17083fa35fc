"""Grafana is not run. Its queries are, against real servers that hold the demo's results."""

import json
import re
import time
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import psycopg
import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from msgspec.structs import replace

from deploy.grafana import build
from hydrowatch.core import config
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.calls import CallBearing, CallDensity
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.review import Verdict, detection_id
from hydrowatch.core.times import DAY, HOUR, MINUTE, to_datetime
from hydrowatch.results.api import open as open_results
from hydrowatch.results.store.database import Database
from hydrowatch.web.server import monitored
from tests.deploy import grafana
from tests.deploy.monitoring import DEPLOY, prometheus, until
from tests.support import hydrowatch
from tests.web import stored
from tests.web.stored import HOSTILE, NOW
from tests.whales.chain import detected, located

SQL, PROMQL = grafana.queries("hydrowatch-postgres"), grafana.queries("hydrowatch-prometheus")
NUMBER = (int, float, Decimal)


def titles(queries):
    return [f"{name}: {panel['title']}" for name, panel, _ in queries]


@pytest.fixture(scope="module")
def demo(postgres, tmp_path_factory):
    """The demo's results, and beside them what it lacks: a live channel, hostile names and a dead letter."""
    url = postgres.new_database()
    connect = grafana.add_reader(url)  # before there are tables, as in Compose
    hydrowatch("demo", "--db", url, cwd=tmp_path_factory.mktemp("demo"))
    with Database(url) as database, connect() as reader:
        alert = database.read(Alert, cleared_ns=None)[0]
        chosen = {"channel": alert.channel, "band": alert.band, "site": database.read(CallDensity)[0].site}
        chosen["call_type"] = "no type"
        stored.store(database, [*stored.observatory(), Event.of(alert.channel, "note", NOW, text="Seen.")])
        for site in (chosen["site"], HOSTILE):
            blocks = detected(0, noise_db=np.linspace(80, 110, 60), site=site, start_ns=NOW - DAY)
            bearing = CallBearing(site=site, time_ns=NOW - DAY, id="A", bearing_deg=20, bearing_error_deg=1)
            ids = [detection_id("any", "A", call) for block in blocks[:30] for call in block.calls[:2]]
            sampled = blocks[0].start_ns, blocks[30].start_ns
            verdicts = [Verdict.of(id, ("true", "false")[n % 2], sampled) for n, id in enumerate(ids)]
            verdicts = [replace(verdict, site=site) for verdict in verdicts]
            stored.store(database, [*located(blocks + verdicts), bearing])
        minutes = database.read(MinuteLevels, channel="XX.SIM2..EDH", quality="ok")[:1] * 180
        first_ns = NOW // HOUR * HOUR - 5 * HOUR
        gone = [
            replace(m, channel="XX.GONE..EDH", time_ns=first_ns + n * MINUTE) for n, m in enumerate(minutes)
        ]
        events = [
            Event.of("XX.GONE..EDH", "exclude", first_ns + 5 * MINUTE, first_ns + 15 * MINUTE),
            Event.of("XX.A..EDH", "exclude", blocks[3].start_ns, blocks[9].start_ns),
        ]
        stored.store(database, [*gone, *events])
        yield url, reader, chosen


@pytest.fixture(scope="module")
def metrics(demo, tmp_path_factory):
    with (
        monitored("recorder", config.load(db=demo[0], http_port=0), results=True) as probe,
        prometheus(tmp_path_factory.mktemp("prometheus"), [probe.url]) as server,
    ):
        until(lambda: server.wait().query("count_over_time(hydrowatch_store_up[1m]) > 2"), "three scrapes")
        yield server


def ask(reader, board, query, chosen, span=None):
    """Over the dashboard's own time range, unless another is given."""
    number, unit = re.fullmatch(r"now-(\d+)(\w)", grafana.dashboards()[board]["time"]["from"]).groups()
    start_ns = NOW - int(number) * {"h": DAY // 24, "y": 365 * DAY}[unit]
    cursor = reader.execute(grafana.fill_sql(query, *span or (start_ns, time.time_ns()), **chosen))
    return [dict(zip([column.name for column in cursor.description], row, strict=True)) for row in cursor]


@pytest.mark.parametrize("hostile", [False, True], ids=["demo", "hostile names"])
@pytest.mark.parametrize(("board", "panel", "target"), SQL, ids=titles(SQL))
def test_sql_gives_what_its_panel_needs(demo, board, panel, target, hostile):
    _, reader, chosen = demo
    chosen = chosen | {"channel": HOSTILE, "band": "10-40", "site": HOSTILE} if hostile else chosen
    rows = ask(reader, board, target["rawSql"], chosen)
    assert rows
    columns = set(rows[0])
    if panel["type"] == "timeseries":
        assert target["format"] == "time_series"
        times = [row["time"] for row in rows]
        assert isinstance(times[0], datetime)
        assert times == sorted(times)
        for name in columns - {"time", "metric"}:
            values = [row[name] for row in rows if row[name] is not None]
            assert values, name
            assert all(isinstance(value, NUMBER) for value in values), name
    elif panel["type"] == "stat":
        assert [[type(value) for value in row.values()] for row in rows] == [[int]]
    for override in panel["fieldConfig"]["overrides"] if panel["type"] == "timeseries" else []:
        assert override["matcher"]["options"] in columns
    assert set(re.findall(r"__data\.fields\.(\w+)", json.dumps(panel))) <= columns


@pytest.mark.parametrize(("board", "panel", "target"), PROMQL, ids=titles(PROMQL))
def test_promql_gives_what_its_panel_needs(metrics, board, panel, target):
    span = {} if target["instant"] else {"start": time.time() - 60, "end": time.time(), "step": 1}
    found = metrics.query(grafana.fill_promql(target["expr"]), **span)
    assert len(found) == 1 if panel["type"] == "stat" else found
    for series in found:
        assert set(series["metric"]) == set(re.findall(r"{{(\w+)}}", target["legendFormat"]))


def test_variables_and_shading_give_rows(demo):
    _, reader, chosen = demo
    for name, board in grafana.dashboards().items():
        for variable in board["templating"]["list"]:
            values = [value for row in ask(reader, name, variable["query"], chosen) for value in row.values()]
            assert chosen[variable["name"]] in values
        for annotation in board["annotations"]["list"]:
            rows = ask(reader, name, annotation["target"]["rawSql"], chosen)
            assert {tuple(row) for row in rows} == {("time", "timeend", "text")}


@pytest.mark.parametrize(("days", "step"), [(1, "min"), (30, "h"), (365, "D")])
def test_minute_panels_count_every_minute(demo, days, step):
    url, reader, _ = demo
    start_ns = (NOW // DAY - days) * DAY
    levels, qualities = (
        pd.DataFrame(
            ask(reader, "station", t["rawSql"], {"channel": "XX.SIM2..EDH", "band": "1-10"}, (start_ns, NOW))
        )
        for _, panel, t in SQL
        if panel["title"].startswith("Minute")
    )
    with Database(url) as database:
        minutes = [m for m in database.read(MinuteLevels, channel="XX.SIM2..EDH") if m.time_ns >= start_ns]
    usable = pd.Series({to_datetime(m.time_ns): m.levels["1-10"] for m in minutes if m.quality == "ok"})
    expected = usable.groupby(usable.index.floor(step)).quantile([0, 0.1, 0.5, 0.9, 1]).unstack()
    np.testing.assert_allclose(levels.set_index("time").dropna(), expected, atol=0.001)
    assert levels["median"].isna().any(), "a gap must break the line"
    totals = qualities.groupby("metric")["value"].sum()
    assert (totals["ok"], totals["clipped"]) == (len(usable), len(minutes) - len(usable))
    assert totals.sum() == len(levels) * pd.Timedelta(1, step) / pd.Timedelta(minutes=1)


def test_call_rates_are_those_of_the_export(demo):
    url, reader, _ = demo
    (query,) = [target["rawSql"] for _, panel, target in SQL if panel["title"] == "Call rate"]
    rows = ask(reader, "calls", query, {"site": HOSTILE}, (NOW - 2 * DAY, NOW))
    with open_results(url) as results:
        rates = results.rates().query("site == @HOSTILE")
    assert rates["corrected_per_hour"].isna().any()
    assert rates["false_share"].between(0.2, 0.8).any()
    assert rates["effort_hours"].sum() == pytest.approx(4.5, abs=0.01)
    for label, column in (("as heard", "rate_per_hour"), ("at the reference noise", "corrected_per_hour")):
        shown = [row for row in rows if label in row["metric"]]
        values = np.array([row["value"] for row in shown], float)
        assert values == pytest.approx(rates[column].to_numpy(), abs=0.001, nan_ok=True)
        assert [row["metric"].split(label)[1].strip(", ") or "ok" for row in shown] == list(rates["status"])


def test_excluded_minutes_are_shown_as_such(demo):
    _, reader, _ = demo
    (query,) = [target["rawSql"] for _, panel, target in SQL if panel["title"] == "Minutes by quality"]
    for days in (1, 30):
        rows = ask(
            reader, "station", query, {"channel": "XX.GONE..EDH", "band": "1-10"}, (NOW - days * DAY, NOW)
        )
        totals = pd.DataFrame(rows).groupby("metric")["value"].sum()
        assert (totals["ok"], totals["excluded"]) == (170, 10)


def test_no_query_filters_withdrawn_rows_itself():
    assert not re.search("withdrawn|retracted", json.dumps(grafana.dashboards()))


@pytest.mark.parametrize(
    "statement", ["DELETE FROM alerts", "CREATE TABLE mine (n int)", "DROP TABLE minutes"]
)
def test_grafanas_user_cannot_write(demo, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        demo[1].execute(statement)


def test_the_files_are_what_the_code_builds():
    assert {f"{name}.json": board for name, board in grafana.dashboards().items()} == {
        name: json.loads(text) for name, text in build.files().items()
    }, "run python -m deploy.grafana.build"


def test_dashboards_use_provisioned_sources_and_only_fields_that_grafanas_schema_has():
    sources = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/hydrowatch.yml").read_text())[
        "datasources"
    ]
    register_default_plugins()

    def check(ours, known, path):
        """The SDK's models are generated from Grafana's schemas, and drop what is not in them."""
        if isinstance(ours, dict):
            if path.endswith(".datasource"):
                assert ours in [{"type": source["type"], "uid": source["uid"]} for source in sources]
            for key, value in ours.items():
                assert value is None or key in known, f"{path}.{key}"
                check(value, known.get(key), f"{path}.{key}")
        elif isinstance(ours, list):
            for one, other in zip(ours, known, strict=True):
                check(one, other, path)
        elif path.endswith(".options.datasource"):
            assert ours in [source["name"] for source in sources]

    for name, board in grafana.dashboards().items():
        check(board, json.loads(JSONEncoder().encode(Dashboard.from_json(board))), name)

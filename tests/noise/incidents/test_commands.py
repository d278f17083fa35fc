"""Incidents and the operator's log as a user meets them, on both runners and in a backtest."""

import json
import time

import pandas as pd
import pytest

import hydrowatch as package
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.times import iso_date
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate.site import as_site_weeks
from tests.noise.incidents.site import H1, H2, H3, monday, triplet
from tests.runtime.harness import Cluster, until
from tests.support import hydrowatch

LEVELS = triplet(80, [([H1, H2, H3], 74, 80, 4), (H3, 62, 80, -6)])


def test_a_site_from_a_table_to_an_accept_a_new_sensor_and_a_backtest(tmp_path):
    def run(*words, **options):
        return hydrowatch(*words, cwd=tmp_path, **options)

    table = LEVELS.melt(var_name="channel", value_name="p10", ignore_index=False).assign(band="10-40")
    table.to_csv(tmp_path / "weekly.csv")
    (tmp_path / "sites.toml").write_text('[sites.groups]\nNorth = ["XX.H*"]\n')
    assert "in 2 incidents" in run("import", "weekly", "weekly.csv", "--config", "sites.toml").stdout
    fault, ocean = map(json.loads, run("incidents", "--json").stdout.splitlines())
    assert (fault["kind"], fault["channels"], ocean["kind"]) == ("instrument", [H3], "ocean")

    # Without --config, these commands must not undo the site.
    before_ns = time.time_ns()
    assert "accepted" in run("alerts", "accept", ocean["id"]).stdout
    with package.open(tmp_path / "hydrowatch.db") as results:
        incidents, alerts = results.incidents(channel="north"), results.alerts()
        assert incidents["status"].tolist() == ["updated", "accepted"]
        assert before_ns < incidents["accepted"][1].value < time.time_ns()
        assert set(alerts["status"][alerts["incident"] == ocean["id"]]) == {"accepted"}

        logged = run(
            "events", "add", "*H3*", "New sensor", "--from", iso_date(monday(62)), "--text", "=swap"
        ).stdout
        assert results.incidents()["kind"].tolist() == ["ocean"]
        run(
            "backtest",
            "weekly.csv",
            "--from",
            "2010-06-01",
            "-o",
            "out",
            "--config",
            "sites.toml",
            "--db",
            "hydrowatch.db",
        )
        assert pd.read_csv(tmp_path / "out" / "incidents.csv")["id"].tolist() == [ocean["id"]]
        run("events", "remove", logged.split()[1].rstrip(":"))
        assert results.incidents()["id"].tolist() == [fault["id"], ocean["id"]]

    run("events", "add", "North", "exclude", "--from", iso_date(monday(79)))
    assert "has no P10: the operator's log leaves its time out" in run("status").stdout
    assert (
        "no channel or site 'South'"
        in run("events", "add", "South", "exclude", "--from", "2011-01-01", ok=False).stderr
    )


@pytest.mark.parametrize("runner", ["run", "kafka"])
def test_a_fault_is_one_incident_until_a_new_sensor_is_logged_while_the_services_run(
    runner, tmp_path, request
):
    if runner == "run":
        (tmp_path / "incoming").mkdir()
        names, options = ["run"], {"db": str(tmp_path / "a.db"), "ingest_watch": str(tmp_path / "incoming")}
    else:
        server, db, topics = map(request.getfixturevalue, ("broker", "db_url", "prefix"))
        names = ["percentiles", "forecaster", "recorder"]
        options = {"db": db, "kafka_servers": server.address, "kafka_prefix": topics, "kafka_partitions": 3}

    def standing():
        with Database(options["db"], create=True) as database:
            found = [one for one in database.read(Incident) if one.status != "withdrawn"]
        return [(one.site, one.kind, one.channels, len(one.alerts)) for one in found]

    with Cluster(tmp_path, **options) as cluster:
        for process in [cluster.start(name) for name in names]:
            process.wait_for("http://" if runner == "run" else "took partition")
        deliver(cluster.settings, as_site_weeks(LEVELS[:70]))
        until(lambda: standing() == [("TRIPLET", "instrument", [H3], 2)], every_s=0.3)
        hydrowatch(
            "events", "add", H3, "new-sensor", "--from", iso_date(monday(62)), env=cluster.environment()
        )
        until(lambda: standing() == [], every_s=0.3)

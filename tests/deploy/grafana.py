"""Runs the dashboards' queries as Grafana would: its variables and macros, its user and its data sources."""

import json
import os
import re
import subprocess
from functools import cache

import psycopg
import sqlalchemy as sql

from tests.deploy.monitoring import DEPLOY, program

_PASSWORD = "it's made up"


@cache
def dashboards():
    return {
        p.stem: json.loads(p.read_text("utf-8"))
        for p in sorted((DEPLOY / "grafana/dashboards").glob("*.json"))
    }


def queries(source):
    """Each (dashboard, panel, target) that asks the data source with this uid."""
    return [
        (name, panel, target)
        for name, board in dashboards().items()
        for panel in board["panels"]
        for target in panel.get("targets", [])
        if target["datasource"]["uid"] == source
    ]


def fill_sql(query, start_ns, end_ns, **variables):
    """Grafana fills variables in the browser, and then macros on the server."""
    query = re.sub(r"\$\{(\w+):sqlstring\}", lambda m: "'" + variables[m[1]].replace("'", "''") + "'", query)
    macros = {
        "__unixEpochNanoFilter": "{0} >= {1} AND {0} <= {2}",
        "__unixEpochNanoFrom": "{1}",
        "__unixEpochNanoTo": "{2}",
    }
    return re.sub(r"\$(\w+)\(([^)]*)\)", lambda m: macros[m[1]].format(m[2], start_ns, end_ns), query)


def fill_promql(expression):
    return expression.replace("$__rate_interval", "2m")


def add_reader(url):
    """Runs the shipped script, and returns a function that connects as the user that it makes."""
    with psycopg.connect(url, autocommit=True) as connection:
        # Roles belong to the whole server, and another test may have left this one.
        if connection.execute("SELECT FROM pg_roles WHERE rolname = 'hydrowatch_reader'").rowcount:
            connection.execute(f"ALTER ROLE hydrowatch_reader RENAME TO reader_{os.urandom(4).hex()}")
    script = [program("psql"), "--no-psqlrc", "--quiet", "--file", DEPLOY / "postgres/reader.sql", url]
    subprocess.run(script, check=True, env=os.environ | {"READER_PASSWORD": _PASSWORD})
    own = sql.make_url(url).set(username="hydrowatch_reader").render_as_string()
    return lambda: psycopg.connect(own, password=_PASSWORD, autocommit=True, prepare_threshold=None)

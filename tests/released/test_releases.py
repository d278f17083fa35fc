"""What each release stored must open whole, and its services must carry on from it.

``python -m tests.released.test_releases`` adds the current version's files. Never change older ones.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from hydrowatch.core import config, times
from hydrowatch.core.messages import TOPICS, RawMessage, wire
from hydrowatch.core.messages.alerts import AcceptShift
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.calls import CallDensity, LocalizedCall
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.messages.levels import ImportedWeek, MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.core.storage import digest
from hydrowatch.results.fleet import read_feeds
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.address import database_url
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES, metadata
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.runtime.notifier.news import Newsdesk, Outbox
from hydrowatch.simulate import calls, series, station
from hydrowatch.web.gauges import StoredGauges
from tests.noise.levels.ocean import CHANNEL, START, packets, records_of
from tests.sources.audio import recordings as audio
from tests.web.stored import health, store

HERE = Path(__file__).parent
MONDAY = times.week_start(START)
RECORDS = records_of(np.arange(30_000) ** 2 * 7919 % 4001)
LATE = RECORDS.pop(5)


def simulated(folder):
    """The context, and the input of a small observatory but for one record and one week."""
    station.inventory([station.channel_epoch(CHANNEL)], folder / "station.xml")
    localized = calls.demo_calls(folder / "sensors.csv", MONDAY, MONDAY + times.DAY)
    files = {"inventory": [str(folder / "station.xml")], "calls_sensors": str(folder / "sensors.csv")}
    levels = series.weekly_series(71, start="2018-08-27")
    levels.iloc[-5:] -= 4
    *weeks, last = series.as_weeks(levels)
    return (
        Context(config.load(db=str(folder / "a.db"), **files)),
        [*weeks, *localized, *packets(RECORDS)],
        last,
    )


@pytest.mark.parametrize("dump", sorted(HERE.glob("*.sql.gz")), ids=lambda path: path.name)
def test_a_released_database_opens_whole_and_goes_on(tmp_path, dump):
    context, _, last_week = simulated(tmp_path)
    with sqlite3.connect(tmp_path / "a.db") as old:
        old.executescript(gzip.decompress(dump.read_bytes()).decode())
        names = [name for (name,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        counts = {name: old.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}
    with open_pipeline(context) as pipeline:
        read = pipeline.database.read
        for kind, table in TABLES.items():
            assert len(read(kind)) == counts.get(table.name, len(read(kind))), table.name
        assert len(read(ImportedWeek)) == 70
        assert read(MinuteLevels)[0].coverage < 1
        (before,) = read(CallDensity)
        call = LocalizedCall(
            site=calls.DEMO_SITE,
            time_ns=MONDAY + times.HOUR,
            id="late",
            x_m=0,
            y_m=100,
            source_level_db=160,
            noise_level_db=85,
        )
        pipeline.push([*packets([LATE]), last_week, call])
        pipeline.finish()
        pipeline.commit()
        assert read(DeadLetter) == []
        assert read(MinuteLevels)[0].coverage == 1
        assert read(WeeklyLevels, band="10-40", week_ns=MONDAY)[0].minutes == 2
        assert read(Forecast, band="10-40", week_ns=last_week.week_ns)[0].alert == "low"
        assert read(CallDensity)[0].calls == before.calls + 1


@pytest.mark.parametrize("dump", sorted(HERE.glob("*.sql.gz")), ids=lambda path: path.name)
def test_a_released_database_gets_the_current_tables_on_either_server(tmp_path, dump, db_url):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(gzip.decompress(dump.read_bytes()).decode())
    released, source = sql.MetaData(), sql.create_engine(f"sqlite:///{tmp_path}/old.db")
    released.reflect(source)
    with source.begin() as old, sql.create_engine(database_url(str(db_url))).begin() as new:
        for table in released.tables.values():
            rows = old.execute(table.select()).mappings().all()
            for column in table.columns:
                is_json = isinstance(column.type, sql.JSON)
                column.type = TABLES[Incident].c.alerts.type if is_json else column.type.as_generic()
                column.server_default = None
            table.to_metadata(sql.MetaData()).create(new)
            if rows:
                new.execute(table.to_metadata(sql.MetaData()).insert(), rows)
    with Database(db_url) as database, Database(tmp_path / "old.db") as original:
        with database.transaction() as connection:
            differences = compare_metadata(MigrationContext.configure(connection), metadata)
            keys = sql.inspect(connection).get_multi_pk_constraint()
        assert [one for one in differences if one[0] not in ("remove_column", "remove_table")] == []
        for kind, table in TABLES.items():
            assert keys[None, table.name]["constrained_columns"] == list(kind.identity)
            assert len(database.read(kind)) == len(original.rows(table.select()))


def test_a_corrected_clock_takes_back_the_minutes_of_audio_that_0_2_0_replayed(tmp_path):
    file = audio.write(tmp_path / "a", audio.sea(120))
    audio.replay(file, db=tmp_path / "new.db")
    spans, starts_ns = {audio.CHANNEL: (0, 1)}, {digest(audio.CHANNEL, str(file)): audio.START}
    with closing(sqlite3.connect(tmp_path / "a.db")) as old, old:
        old.executescript(gzip.decompress((HERE / "0.2.0.sql.gz").read_bytes()).decode())
        job = msgspec.msgpack.encode([*"abcde", 1, spans, [], starts_ns])
        old.execute("INSERT INTO state (service, key, name, value) VALUES ('archive', 'jobs', 'a', ?)", [job])
        columns = ", ".join(row[1] for row in old.execute("PRAGMA table_info(minutes)"))
        old.execute("ATTACH ? AS new", [str(tmp_path / "new.db")])
        old.execute(f"INSERT INTO minutes SELECT {columns} FROM new.minutes")
    for is_first in True, False:
        minutes, said = audio.replay(tmp_path / "a", "--clock-offset", -3600)
        starts = [one.time_ns - audio.START for one in minutes if one.channel == audio.CHANNEL]
        assert starts == [60 * times.MINUTE, 61 * times.MINUTE]
        assert ("took the place of 2" in said) == is_first


def test_an_open_alert_of_0_1_0_keeps_its_id_pages_nobody_and_can_be_accepted_as_an_incident(tmp_path):
    context, _, _ = simulated(tmp_path)
    with closing(sqlite3.connect(tmp_path / "a.db")) as old:
        old.executescript(gzip.decompress((HERE / "0.1.0.sql.gz").read_bytes()).decode())
        ((name, channel, updated_ns),) = old.execute("SELECT id, channel, updated_ns FROM alerts")
    deliver(context.settings, [])
    with Reader.open(context.settings.db) as reader:
        (incident,) = reader.read(Incident)
        assert incident.alerts == [name]
        store(reader.database, [health(channel, data_end_ns=updated_ns, revision=2**62)])
        gauges = {
            family.name: family.samples
            for family in StoredGauges(lambda: reader, context.settings.http).collect()
        }
        assert "hydrowatch_incident_open_timestamp_seconds" not in gauges
        (firing,) = gauges["hydrowatch_alert_open_timestamp_seconds"]
        assert (firing.labels["id"], firing.labels["incident"]) == (name, "")
        Newsdesk(["ocean"], "").follow_results(outbox := Outbox(0), reader, read_feeds(reader, 21))
        assert outbox.waiting == []
        deliver(context.settings, [AcceptShift(channel=channel, alert_id=name, as_of_ns=updated_ns)])
        assert [(one.id, one.status) for one in reader.read(Incident)] == [(incident.id, "accepted")]


@pytest.mark.parametrize("file", sorted(HERE.glob("*.json")), ids=lambda path: path.name)
def test_released_messages_still_read(file):
    for topic, body in json.loads(file.read_text()).items():
        again = json.loads(wire.encode(wire.decode(TOPICS[topic], json.dumps(body).encode())))
        assert {name: again[name] for name in body} == body


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        context, given, _ = simulated(Path(folder))
        with open_pipeline(context) as pipeline:
            messages = given + pipeline.push(given) + pipeline.finish()
            pipeline.commit()
        dump = "\n".join(sqlite3.connect(context.settings.db).iterdump())
    (HERE / f"{version('hydrowatch')}.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))
    bodies = {m.topic: json.loads(wire.encode(m)) for m in messages if not isinstance(m, RawMessage)}
    (HERE / f"{version('hydrowatch')}.json").write_text(json.dumps(bodies, indent=1) + "\n")

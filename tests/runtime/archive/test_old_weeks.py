"""Old weeks leave the services' state and, if pruned, the database. Late data still comes out right."""

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sql
import xarray as xr

from hydrowatch.core import times
from hydrowatch.core.config import load
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.noise import retention
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import state, summaries
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate import station
from tests.noise.levels.ocean import noise
from tests.noise.percentiles.test_percentiles import LEVELS, assert_exact, minutes
from tests.runtime.archive.simulated import CHANNELS, MIDNIGHT, rows, run
from tests.runtime.harness import Cluster, read_topics, until
from tests.tables.test_import import hourly

WEEK_MINUTES = 10_080
HALF_YEAR_LATER = 26 * WEEK_MINUTES


def stored(db, query):
    with Database(db) as database:
        return database.rows(query)


def packets(start_ns, counts):
    return [Packet(channel=CHANNELS[0], data=b"".join(station.miniseed(CHANNELS[0], start_ns, 250, counts)))]


def test_state_stops_growing(archive, tmp_path):
    settings, counts = load(db=str(tmp_path / "a.db"), inventory=[str(archive.xml)]), noise(1)
    days = sql.select(sql.func.count()).where(state.c.name.like("day/%") | state.c.name.like("ledger/%"))
    for weeks in (range(20), range(20, 60)):
        deliver(settings, [p for week in weeks for p in packets(MIDNIGHT + week * times.WEEK, counts)])
        assert stored(settings.db, days) == [(2 * retention.KEPT_WEEKS,)]


def test_a_part_of_an_old_minute_does_not_replace_it(archive, tmp_path):
    settings, counts = load(db=str(tmp_path / "a.db"), inventory=[str(archive.xml)]), noise(2)
    deliver(settings, packets(MIDNIGHT, counts) + packets(MIDNIGHT + 26 * times.WEEK, counts))
    before = rows(settings.db)
    deliver(settings, packets(MIDNIGHT, counts[:10_000]))
    assert rows(settings.db) == before


def test_late_and_corrected_minutes_revise_an_old_week_exactly(tmp_path):
    settings = load(db=str(tmp_path / "a.db"))
    deliver(settings, minutes(LEVELS[:6000]) + minutes([80], HALF_YEAR_LATER))
    deliver(settings, minutes(LEVELS[6000:], 6000) + minutes(LEVELS[:2000] - 3, revision=2))
    assert_exact(rows(settings.db, WeeklyLevels)[0], np.r_[LEVELS[:2000] - 3, LEVELS[2000:]])


def test_on_kafka_the_recorder_gives_the_old_minutes(broker, prefix, db_url, tmp_path):
    imported = [hourly(range(60), [70] * 60, 1), hourly(range(60, 120), [71] * 60, 2)]
    deliver(load(db=db_url), [imported[0], *minutes(LEVELS[:6000]), *minutes([80], HALF_YEAR_LATER)])
    bus = {"kafka_servers": broker.address, "kafka_prefix": prefix, "kafka_partitions": 1}
    with Cluster(tmp_path, db=db_url, kafka_session_s=30, **bus) as cluster:
        cluster.start("recorder").wait_for("ready")
        cluster.start("percentiles").wait_for("is restored")  # A restore keeps no old week.
        deliver(cluster.settings, [imported[1], *minutes(LEVELS[6000:], 6000)])
        until(lambda: rows(db_url, WeeklyLevels)[0].minutes == WEEK_MINUTES, every_s=0.5)
        until(lambda: rows(db_url, WeeklyLevels)[0].imported_p10 == 70, every_s=0.5)
        assert b"percentiles rows" in {record.key for record in read_topics(cluster.settings, ["restore"])}
    assert_exact(rows(db_url, WeeklyLevels)[0], LEVELS)


@pytest.mark.parametrize("on_postgres", [False, True])
def test_pruning_exports_first_and_keeps_weeks_and_summaries(archive, tmp_path, request, on_postgres):
    db, out = request.getfixturevalue("db_url") if on_postgres else str(tmp_path / "a.db"), tmp_path / "old"
    replay = ("replay", *archive.files[:2], "--inventory", archive.xml, "--db", db)
    run(*replay)
    assert "always kept" in run("prune", "--keep-days", 30, "-o", out, "--db", db)
    deliver(load(db=db, inventory=[str(archive.xml)]), packets(MIDNIGHT + 26 * times.WEEK, noise(1)))
    kept = rows(db, WeeklyLevels), stored(db, sql.select(summaries).order_by(*summaries.primary_key))
    old = [row for row in archive.rows if row.channel == CHANNELS[0]]

    (tmp_path / "file").touch()
    with pytest.raises(AssertionError) as failure:
        run("prune", "--keep-days", 30, "-o", tmp_path / "file", "--db", db)
    assert isinstance(failure.value.__cause__, OSError)
    assert "No week" in run("prune", "--before", "2020-01-12", "-o", out, "--db", db)
    assert "40 minutes of 1 week" in run("prune", "--before", "2020-01-13", "-o", out, "--db", db)

    assert len(rows(db)) == 1
    assert (
        rows(db, WeeklyLevels),
        stored(db, sql.select(summaries).order_by(*summaries.primary_key)),
    ) == kept
    levels = pd.read_parquet(out / CHANNELS[0] / "2020-01-06.parquet")
    assert levels[levels.band == "10-40"].spsdl_db.tolist() == [row.levels["10-40"] for row in old]
    assert xr.load_dataset(out / CHANNELS[0] / "2020-01-06.nc", decode_timedelta=False).sizes["time"] == 40
    assert "Read" not in run(*replay)
    run(*replay, "--again")
    assert rows(db)[:-1] == old
    run("prune", "--before", "2020-01-13", "-o", out, "--db", db)
    assert len(list((out / CHANNELS[0]).iterdir())) == 4


def test_a_pruned_week_stands_until_it_has_come_again_whole(tmp_path, caplog):
    settings = load(db=str(tmp_path / "a.db"))
    deliver(settings, minutes(LEVELS[:6000]) + minutes([80], HALF_YEAR_LATER))
    run("prune", "--keep-days", 30, "--discard", "--db", settings.db)
    assert len(rows(settings.db, MinuteLevels)) == 1
    deliver(settings, minutes(LEVELS[:5500] + 2, revision=2))
    assert_exact(rows(settings.db, WeeklyLevels)[0], LEVELS[:6000])
    assert "minutes were pruned" in caplog.text
    deliver(settings, minutes(LEVELS[5500:6000] + 2, 5500, revision=2))
    assert_exact(rows(settings.db, WeeklyLevels)[0], LEVELS[:6000] + 2)

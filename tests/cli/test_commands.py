"""The commands, run as users run them, on real and simulated recordings."""

import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from hydrowatch.core import times
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.kafka.recorder import bind
from hydrowatch.simulate import observatory, station
from tests.noise.levels.ocean import CHANNEL, START, noise, oracle, records_of
from tests.support import command, hydrowatch


def exported(table, db, *options, ending="csv"):
    file = db.parent / f"{table}.{ending}"
    hydrowatch("export", table, "--db", db, "-o", file, *options)
    return pd.read_csv(file) if ending == "csv" else pd.read_parquet(file)


@pytest.fixture
def xml(tmp_path):
    station.inventory([station.channel_epoch(CHANNEL)], tmp_path / "station.xml")
    return tmp_path / "station.xml"


def test_real_recordings_give_the_expected_levels(data, tmp_path):
    folder, db = data / "waveforms", tmp_path / "real.db"
    names = ("1T.MAYOBS.2019-06-29.xml", "1T_MONN_00_EDH.xml", "XX.MARS.FDH.xml")
    done = hydrowatch("replay", folder, *(f"--inventory={folder / name}" for name in names), "--db", db)
    assert "skipped 36 channels" in done.stdout
    assert "expected_levels.csv: not a miniSEED file" in done.stderr
    levels = exported("levels", db)
    assert list(levels)[:6] == ["channel", "time", "band", "spsdl_db", "coverage", "quality"]
    both = pd.read_csv(folder / "expected_levels.csv").merge(
        levels, how="left", on=["channel", "time", "band"]
    )
    errors = (both.spsdl_db_y - both.spsdl_db_x).abs()
    print(errors.groupby(both.band == "1-10").max())
    assert (errors[both.band != "1-10"] < 0.1).all()
    assert (errors < 0.3).all()
    assert levels[levels.time == "2019-06-29T06:10:00Z"].channel.nunique() == 11
    assert set(levels[levels.channel == "XX.MARS..FDH"].quality) == {"sensitivity-only"}
    some = exported(
        "levels", db, "--all", "--channel", "xx.mars.--.*", "--band", "10-40", "--from", "2015-09-10T00:09"
    )
    assert some.quality.tolist() == ["sensitivity-only", "low-coverage"]
    assert exported("weekly", db).p10.isna().all()


def test_the_real_sensor_replacement_raises_an_alert(data, tmp_path):
    hydrowatch("import", "weekly", data / "series/mars_weekly.csv", "--db", tmp_path / "mars.db")
    alerts = exported("alerts", tmp_path / "mars.db")
    found = alerts[(alerts.direction == "high") & alerts.onset.between("2017-06-05", "2017-06-20")]
    assert found.band.nunique() == 2
    assert (found.shift_db > 5).all()


def test_bad_files_are_named_and_the_rest_is_processed(tmp_path, xml):
    counts, sds = noise(6), tmp_path / "sds/2020/XX/SIM/EDH.D"
    sds.mkdir(parents=True)
    records = records_of(counts)
    spill = len(records) // 2 + 3
    (sds / f"{CHANNEL}.D.2020.006").write_bytes(b"".join(records[:spill][::-1]))
    (sds / f"{CHANNEL}.D.2020.007").write_bytes(b"".join(records[spill - 9 :]) + records[0][:300])
    (sds / f"{CHANNEL}.D.2020.008").touch()
    (sds / f"{CHANNEL}.D.2020.009").write_bytes(b"".join(records_of(counts, 250 * 3 * 86_400 - 250 * 3600)))
    (sds / "notes.txt").write_text("not a waveform\n" * 100)
    done = hydrowatch("replay", tmp_path / "sds", "--inventory", xml, "--db", tmp_path / "a.db")
    for problem in (
        "2020.007: 300 bytes",
        "2020.008: the file is empty",
        "notes.txt: not a miniSEED",
        "missing day 2020-01-08",
    ):
        assert problem in done.stderr
    levels = exported("levels", tmp_path / "a.db", "--band", "40-70")
    np.testing.assert_allclose(levels.spsdl_db, np.tile(oracle(counts)["40-70"], 2), atol=0.1)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_replay_that_is_stopped_and_repeated_counts_each_minute_once(tmp_path, xml, stop):
    monday_ns = times.parse("2020-01-06")
    site = observatory.Observatory(monday_ns)
    (tmp_path / "days").mkdir()
    for day in range(3, 8):
        blocks = site.recordings(monday_ns + day * times.DAY, monday_ns + (day + 1) * times.DAY)
        (tmp_path / f"days/{day}").write_bytes(b"".join(blocks))
    db = tmp_path / "a.db"
    replay = ("replay", tmp_path / "days", "--inventory", xml, "--db", db)
    with subprocess.Popen(command(*replay), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wal = db.with_name("a.db-wal")
        while process.poll() is None and not (wal.exists() and wal.stat().st_size > 1e6):
            time.sleep(0.01)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    hydrowatch(*replay, "--jobs", 2)
    levels = exported("levels", db, "--band", "10-40", ending="parquet")
    assert len(levels) == 5 * 1440
    week, following = exported("weekly", db, "--band", "10-40").itertuples()
    assert (week.week, week.minutes, week.status, following.status) == (
        "2020-01-06",
        4 * 1440,
        "final",
        "provisional",
    )
    assert week.p10 == pytest.approx(np.percentile(levels.spsdl_db[: 4 * 1440], 10), abs=0.01)
    days = exported("weekly", db, "--period", "day", "--to", "2020-01-13T06:00", "--band", "10-40")
    np.testing.assert_allclose(
        days.p90, np.percentile(levels.spsdl_db.to_numpy().reshape(5, -1), 90, axis=1), atol=0.01
    )
    (month,) = exported("weekly", db, "--period", "month", "--band", "10-40").itertuples()
    assert (month.month, month.minutes, np.isnan(month.p10)) == ("2020-01-01", 5 * 1440, True)


def test_help_and_status_load_no_numerical_library(tmp_path):
    Database(tmp_path / "a.db", create=True)
    for args in (["--help"], ["status", "--db", str(tmp_path / "a.db")]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *command(*args)[1:]], capture_output=True, text=True
        )
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert not loaded & {"numpy", "pandas", "numba", "alembic", "kafka", "flask"}


def test_unusable_databases_are_named(tmp_path, xml):
    (tmp_path / "a.mseed").write_bytes(b"".join(records_of(noise(1))))
    replay = ("replay", tmp_path / "a.mseed", "--inventory", xml, "--db")
    assert "none.db: no such database" in hydrowatch("status", "--db", tmp_path / "none.db", ok=False).stderr
    before = xml.read_bytes()
    assert "station.xml: file is not a database" in hydrowatch(*replay, xml, ok=False).stderr
    assert xml.read_bytes() == before
    hydrowatch(*replay, tmp_path / "a.db")
    with Database(tmp_path / "a.db") as database:
        bind(database, "hydrowatch.")
    assert "filled from Kafka" in hydrowatch(*replay, tmp_path / "a.db", ok=False).stderr
    with sqlite3.connect(tmp_path / "a.db") as newer:
        newer.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "written by a newer hydrowatch" in hydrowatch("status", "--db", tmp_path / "a.db", ok=False).stderr


def test_a_full_disk_gives_a_clear_message_and_loses_nothing(tmp_path, xml):
    import resource

    db = tmp_path / "a.db"
    (tmp_path / "a.mseed").write_bytes(b"".join(records_of(noise(1))))
    hydrowatch("replay", tmp_path / "a.mseed", "--inventory", xml, "--db", db)
    site = observatory.Observatory(times.parse("2021-01-04"))
    (tmp_path / "b.mseed").write_bytes(b"".join(site.recordings(site.drop_ns, site.drop_ns + times.DAY)))
    replay = ("replay", tmp_path / "b.mseed", "--inventory", xml, "--db", db)
    done = hydrowatch(
        *replay, ok=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
    )
    assert "a.db: disk I/O error" in done.stderr
    assert exported("levels", db).time[0] == times.iso(START)
    hydrowatch(*replay)
    assert len(exported("levels", db, "--band", "10-40")) == 1441

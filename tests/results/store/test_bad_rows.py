"""One stored row with an impossible value stops no command."""

import gzip
import sqlite3

from hydrowatch.core.messages.detections import Detections, SensorEffort
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record
from tests.support import ROOT


def test_the_row_is_named_once_and_the_others_are_read(tmp_path, caplog):
    rows = [SensorEffort(site="p", sensor=name, time_ns=0, coverage=1, noise_level_db=80) for name in "AB"]
    with Database(tmp_path / "a.db", create=True) as database:
        with database.transaction() as connection:
            record(connection, rows)
        with sqlite3.connect(tmp_path / "a.db") as connection:
            connection.execute("UPDATE sensor_effort SET noise_level_db = 401 WHERE sensor = 'A'")
        assert database.read(SensorEffort) == database.read(SensorEffort) == rows[1:]
    (warning,) = caplog.messages
    assert "sensor_effort with site p, sensor A" in warning
    assert "noise_level_db" in warning


def test_the_noise_that_a_release_stored_for_pile_driving_becomes_unknown(tmp_path):
    with sqlite3.connect(tmp_path / "a.db") as connection:
        connection.executescript(
            gzip.decompress((ROOT / "tests/released/0.2.0.sql.gz").read_bytes()).decode()
        )
        connection.execute(
            "INSERT INTO detections (revision, site, sensor, start_ns, channel, coverage, noise_level_db, "
            "calls, pulses) VALUES (1, 'pile', 'A', 0, 'XX.P..HDH', 1, 400, '[]', '[]')"
        )
    with Database(tmp_path / "a.db") as database:
        (block,) = database.read(Detections, site="pile")
    assert (block.coverage, block.noise_level_db) == (0, None)

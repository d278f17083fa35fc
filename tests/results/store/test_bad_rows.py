"""One stored row with an impossible value stops no command."""

import sqlite3

from hydrowatch.core.messages.detections import SensorEffort
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record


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

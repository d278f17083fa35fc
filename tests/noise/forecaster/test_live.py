"""The forecaster among the other services."""

import numpy as np
import pytest
from scipy.signal import lfilter

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate.series import as_weeks
from tests.noise.forecaster.series import CHANNEL, QUIET, monday, shifted
from tests.runtime.harness import Cluster, until
from tests.support import hydrowatch


def stored(settings, kind, **equal):
    with Database(settings.db, create=True) as database:
        return database.read(kind, **equal)


@pytest.mark.parametrize(("onset_h", "shift_db"), [(0, -6), (61, -6), (61, 6), (0, 0)])
def test_minutes_that_shift_by_6_db_are_warned_of_within_48_hours(tmp_path, onset_h, shift_db):
    settings, minutes = Settings(db=str(tmp_path / "db")), np.arange((onset_h + 48) * 60)
    weather = lfilter([0.14], [1, -0.99], np.random.default_rng(1).normal(0, 1.5, len(minutes)))
    levels = QUIET.iloc[70] + 1.28 * 1.5 + weather + shift_db * (minutes >= onset_h * 60)
    measured = [
        MinuteLevels(
            channel=CHANNEL, time_ns=monday(70) + i * MINUTE, levels={"10-40": db}, coverage=1, quality="ok"
        )
        for i, db in enumerate(levels.tolist())
    ]
    deliver(settings, [*as_weeks(QUIET[:70]), *measured])
    warnings = stored(settings, Alert, pattern="early-warning", cleared_ns=None)
    assert [np.sign(warning.shift_db) for warning in warnings] == [np.sign(shift_db)] * bool(shift_db)
    assert all(0 < warning.raised_ns - monday(70) - onset_h * HOUR <= 48 * HOUR for warning in warnings)


@pytest.mark.parametrize("runner", ["run", "kafka"])
def test_a_shift_is_accepted_while_the_services_run(runner, tmp_path, request):
    if runner == "run":
        (tmp_path / "incoming").mkdir()
        names, options = (
            ["run"],
            {"db": str(tmp_path / "live.db"), "ingest_watch": str(tmp_path / "incoming")},
        )
    else:
        server, db, topics = map(request.getfixturevalue, ("broker", "db_url", "prefix"))
        names = ["percentiles", "forecaster", "recorder"]
        options = {"db": db, "kafka_servers": server.address, "kafka_prefix": topics, "kafka_partitions": 1}
    with Cluster(tmp_path, **options) as cluster:
        settings = cluster.settings
        for process in [cluster.start(name) for name in names]:
            process.wait_for("http://" if runner == "run" else "took partition")
        deliver(settings, as_weeks(shifted(70, 74, -5)[:74]))
        (alert,) = until(lambda: stored(settings, Alert, updated_ns=monday(74)), every_s=0.3)
        hydrowatch("alerts", "accept", alert.id, env=cluster.environment())
        until(lambda: stored(settings, Alert, id=alert.id, status="accepted"), every_s=0.3)
        until(lambda: stored(settings, Forecast, status="pending")[0].expected_db < QUIET.iloc[74] - 3.5)

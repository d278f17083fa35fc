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
from tests.noise.forecaster.series import CHANNEL, QUIET, SEED, monday, shifted
from tests.runtime.harness import Cluster, until
from tests.support import hydrowatch


def stored(settings, kind, **equal):
    with Database(settings.db, create=True) as database:
        return database.read(kind, **equal)


def hours_to_warning(db, random, shift_db):
    """Three days of minutes follow a shift that begins at any hour. The history has no days to learn from."""
    settings, onset_h = Settings(db=str(db)), int(random.integers(96))
    minutes = np.arange((onset_h + 72) * 60)
    weather = lfilter([0.14], [1, -0.99], random.normal(0, 1.5, len(minutes)))
    levels = QUIET.iloc[70] + 1.28 * 1.5 + weather + shift_db * (minutes >= onset_h * 60)
    measured = [
        MinuteLevels(
            channel=CHANNEL, time_ns=monday(70) + i * MINUTE, levels={"10-40": db}, coverage=1, quality="ok"
        )
        for i, db in enumerate(levels.tolist())
    ]
    deliver(settings, [*as_weeks(QUIET[:70]), *measured])
    if not (warnings := stored(settings, Alert, pattern="early-warning")):
        return np.inf
    (warning,) = warnings
    assert np.sign(warning.shift_db) == np.sign(shift_db)
    return (warning.raised_ns - monday(70)) / HOUR - onset_h


@pytest.mark.parametrize(("shift_db", "in_two_days", "in_three_days"), [(-6, 9, 10), (6, 5, 9)])
def test_minutes_that_shift_by_6_db_are_warned_of_within_days(tmp_path, shift_db, in_two_days, in_three_days):
    """A drop moves the P10 of the day on which it begins. A rise needs a whole day, and sometimes two."""
    random = np.random.default_rng(SEED)
    hours = np.array([hours_to_warning(tmp_path / f"{i}.db", random, shift_db) for i in range(10)])
    assert all(hours > 0)
    assert sum(hours <= 48) >= in_two_days
    assert sum(hours <= 72) >= in_three_days


def test_minutes_that_do_not_shift_raise_no_warning(tmp_path):
    assert hours_to_warning(tmp_path / "db", np.random.default_rng(SEED), 0) == np.inf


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

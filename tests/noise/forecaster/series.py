"""Short simulated histories, and a forecaster that has been fed them."""

import os

import numpy as np
import pandas as pd
from msgspec import structs

from hydrowatch.core.config import Settings
from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import Alert, Finding
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.service import Context
from hydrowatch.core.times import WEEK
from hydrowatch.simulate.series import as_weeks
from tests.support import Bench

CHANNEL = "XX.SIM..EDH"
SEED = int(os.environ.get("TEST_SEED", 0))
"""The tests of alerts must pass whatever this is."""
QUIET = pd.Series(
    80 + 1.5 * np.sin(np.arange(190) / 8.305 + SEED) + np.random.default_rng(SEED).uniform(-0.45, 0.45, 190),
    pd.date_range("2010-01-04", periods=190, freq="W-MON", name="week"),
    name="p10",
)
"""A season with bounded noise, so that chance raises no alert."""


def monday(week):
    return QUIET.index[0].value + week * WEEK


def shifted(first, end, shift_db, series=QUIET):
    return series + shift_db * pd.Series([first <= week < end for week in range(len(series))], series.index)


def weekly_fields(week):
    return {name: getattr(week, name) for name in WeeklyLevels.__struct_fields__}


def measured(series, **fields):
    usual = {"status": "final", "coverage": 1.0, "calibrations": ["old"]}
    return [WeeklyLevels(**weekly_fields(week) | usual | fields) for week in as_weeks(series)]


class Replays(Bench):
    """Each feed is a whole replay."""

    def feed(self, messages):
        return super().feed(messages) + self.finish()


def forecaster(messages=(), live=False, **settings):
    bench = (Bench if live else Replays)(
        "forecaster", Context(Settings(forecaster=ForecasterSettings(**settings)), live)
    )
    bench.feed(messages)
    return bench


def standing(bench, kind):
    """The forecaster publishes its alerts as findings."""
    kind = Finding if kind is Alert else kind
    return [structs.replace(row, revision=0) for row in bench.latest(kind) if row.status != "withdrawn"]


def everything(bench):
    return [standing(bench, kind) for kind in (Forecast, Baseline, Alert)]

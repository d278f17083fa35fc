"""A simulated site, findings written by hand, and the review of both."""

import pandas as pd
from msgspec import convert, structs

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import WEEK
from hydrowatch.noise.incidents.backtest import review_history
from hydrowatch.simulate.series import weekly_series
from hydrowatch.simulate.site import as_site_weeks, site_levels
from tests.noise.forecaster.series import SEED

H1, H2, H3 = (f"XX.H{n}..EDH" for n in (1, 2, 3))
OCEAN = weekly_series(120, 3)


def monday(week):
    return OCEAN.index[0].value + week * WEEK


def triplet(weeks=60, changes=(), seed=0, **options):
    """Each change is (channels, first week, end week, dB)."""
    levels = site_levels(OCEAN[:weeks], seed + 1000 * SEED, **options)
    for channels, first, end, change_db in changes:
        levels.loc[levels.index[first:end], channels] += change_db
    return levels


def measured(levels, band="10-40", site="TRIPLET"):
    usual = {"status": "final", "coverage": 1.0, "calibrations": ["old"]}
    return [convert(structs.asdict(week) | usual, WeeklyLevels) for week in as_site_weeks(levels, band, site)]


def finding(channel, onset, shift_db, band="10-40", raised=None, cleared=None, until=60, **fields):
    raised = onset + 1 if raised is None else raised
    usual = {
        "id": f"{channel}/{band}/{raised}",
        "kind": "ocean",
        "pattern": "shift",
        "status": "cleared" if cleared else "updated",
        "direction": "low" if shift_db < 0 else "high",
        "onset_ns": monday(onset),
        "raised_ns": monday(raised),
        "updated_ns": monday(cleared or until),
        "cleared_ns": cleared and monday(cleared),
        "last_ns": monday((cleared or until) - 1),
        "shift_u_db": 0.3,
        "mean_db": shift_db,
        "peak_db": shift_db,
        "summary": f"{channel} has changed.",
    }
    return Finding(channel=channel, band=band, shift_db=shift_db, **usual | fields)


def review(weeks, findings=(), notes=()):
    return review_history(
        measured(weeks) if isinstance(weeks, pd.DataFrame) else weeks, findings, Settings(), notes
    )

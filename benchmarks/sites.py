"""What the comparison of a site's hydrophones finds, and how often one event is one incident.

    python -m benchmarks.sites [--trials 200] [--common 100]

The hydrophones are simulated. For the common shift, the ocean is simulated too, or the real MARS weeks.
"""

import argparse

import numpy as np
import pandas as pd

from hydrowatch.core.config import Settings
from hydrowatch.core.times import WEEK
from hydrowatch.noise.forecaster.backtest import run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.noise.incidents.backtest import review_history
from hydrowatch.simulate.series import weekly_series
from hydrowatch.simulate.site import as_site_weeks, site_levels

SETTINGS = Settings()
YEAR = 365.25 / 7
FAULTY = "XX.H2..EDH"
OWN_NOISES = {
    "0.1 dB, independent": {},
    "0.3 dB, independent": {"own_db": 0.3},
    "0.1 dB times t(3)": {"tail_dof": 3},
    "0.3 dB, correlated 0.7 from week to week": {"own_db": 0.3, "memory": 0.7},
    "0.3 dB, correlated 0.95": {"own_db": 0.3, "memory": 0.95},
    "0.1 dB, and a season of its own of 0.3 dB": {"season_db": 0.3},
}


def compared(levels):
    """The comparison's alerts alone: no baseline takes part."""
    return review_history(as_site_weeks(levels), [], SETTINGS).alerts


def flat_ocean(weeks):
    """The ocean cancels in the differences, whatever it does."""
    return pd.Series(80.0, pd.date_range("2010-01-04", periods=weeks, freq="W-MON"))


def named_in_week(seed, shared_weeks, change_db):
    levels = site_levels(flat_ocean(shared_weeks + len(change_db)), seed)
    levels.loc[levels.index[shared_weeks:], FAULTY] += change_db * (-1) ** seed
    onset_ns, alerts = levels.index[shared_weeks].value, compared(levels)
    right = alerts and all(alert.channel == FAULTY and alert.raised_ns > onset_ns for alert in alerts)
    return (alerts[0].raised_ns - onset_ns) // WEEK if right else np.inf


def false_alerts(seed, hydrophones, season_db=0, **noise):
    levels = site_levels(flat_ocean(round(5 * YEAR)), seed, hydrophones=hydrophones, **noise)
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, hydrophones)
    levels += season_db * np.sin(2 * np.pi * np.arange(len(levels))[:, None] / YEAR + phases)
    return len(compared(levels)) / hydrophones / 5


def incidents_of_a_common_shift(seed, oceans):
    """Shift all bands and hydrophones by 2 to 4 dB, for 16 weeks. Go on for 8 more."""
    random, weeks, onset = np.random.default_rng(seed), [], len(next(iter(oceans.values()))) - 24
    shift_db = random.uniform(2, 4) * (-1) ** seed
    for number, (band, ocean) in enumerate(oceans.items()):
        levels = site_levels(ocean, 10 * seed + number)
        levels.iloc[onset : onset + 16] += shift_db
        weeks += as_site_weeks(levels, band)
    tests = [run_live(history, 0) for history in histories(weeks, SETTINGS.forecaster)]
    review = review_history(weeks, [alert for test in tests for alert in test.alerts], SETTINGS)
    onset_ns = ocean.index[onset].value
    since = [
        one
        for one in review.incidents
        if (one.cleared_ns or np.inf) > onset_ns + 4 * WEEK or one.raised_ns > onset_ns
    ]
    return [one.kind for one in since if one.raised_ns <= onset_ns + 16 * WEEK], [one.kind for one in since]


def report_common(name, trials):
    during, ever = zip(*trials, strict=True)
    one, one_ever = (np.mean([found == ["ocean"] for found in kinds]) for kinds in (during, ever))
    print(
        f"  {name}, {len(trials)} trials: exactly one ocean incident in {one:.0%} ({one_ever:.0%} with the "
        f"8 weeks after it too), none in {np.mean([not found for found in during]):.0%}, "
        f"an instrument blamed in {np.mean(['instrument' in found for found in ever]):.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--common", type=int, default=100)
    parser.add_argument("--mars", help="mars_weekly.csv, for the common shift in a real ocean")
    parser.add_argument("--seed", type=int, default=5000, help="the first seed of the comparison")
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + given.trials)

    print("A triplet with 0.1 dB of own noise a week. One hydrophone, and no other, is named:")
    for shared in (8, 13, 26, 104) if given.trials else ():
        step = np.mean([named_in_week(seed, shared, np.full(13, 0.7)) <= 2 for seed in seeds])
        drift = np.mean([named_in_week(seed, shared, 3 * np.arange(1, 14) / YEAR) <= 13 for seed in seeds])
        print(
            f"  after {shared:3} shared weeks: 0.7 dB by week 2 in {step:.0%}, "
            f"3 dB a year by week 13 in {drift:.0%}"
        )

    print("False alerts of the comparison, a series-year, in a triplet and in a pair:")
    for name, noise in OWN_NOISES.items() if given.trials else ():
        rates = [np.mean([false_alerts(seed, count, **noise) for seed in seeds[::4]]) for count in (3, 2)]
        print(f"  own noise of {name}: {rates[0]:.3f}, {rates[1]:.3f}")

    print("A shift of 2 to 4 dB that is common to a triplet:")
    for bands, count in ((["10-40"], given.common), (["10-40", "40-70", "70-100"], given.common // 2)):
        trials = [
            incidents_of_a_common_shift(
                seed, {band: weekly_series(130 + seed % 52, 10 * seed + i) for i, band in enumerate(bands)}
            )
            for seed in range(count)
        ]
        if trials:
            report_common(f"{len(bands)} simulated band{'s' * (len(bands) > 1)}", trials)
    if given.mars:
        table = pd.read_csv(given.mars, parse_dates=["week"]).pivot(
            index="week", columns="band", values="p10"
        )
        table = table.loc["2017-06-19":].dropna()
        ends = np.linspace(180, len(table), 20, dtype=int)
        trials = [
            incidents_of_a_common_shift(seed, dict(table[:end].items())) for seed, end in enumerate(ends)
        ]
        report_common("the real weeks of the second MARS sensor", trials)


if __name__ == "__main__":
    main()

"""False alerts and detection on simulated series, at default settings. Each series has its own kernel.

python -m benchmarks.alerts [SCENARIO ...] [--series N] [--seed S] [--rate PER_YEAR] [--no-planting]
"""

import argparse
import os
from collections import Counter, defaultdict

from hydrowatch.simulate.series import drawn_kernel, whale_season

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from msgspec.structs import replace
from scipy.signal import lfilter

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.times import DAY, WEEKS_PER_YEAR, week_ns, week_number
from hydrowatch.noise.episodes.alerts import direction
from hydrowatch.noise.forecaster.backtest import plant, run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.simulate.series import DEEP_OCEAN, as_weeks, weekly_series

SCENARIOS = {
    "gaussian": {},
    "heavy-tailed": {"tail_dof": 3},
    "whales": {},
    "trend-and-gaps": {"trend_db_per_year": -1, "missing": 0.1},
    "deep-ocean": {"kernel": DEEP_OCEAN},
}
CHANGES = {  # each ends with the week by which it should be found
    "2 dB step by week 2": np.full(2, 2.0),
    "1.5 dB step by week 4": np.full(4, 1.5),
    "2 dB dip over 26 weeks by week 13": 2 * np.sin(np.pi * np.arange(1, 14) / 26),
    "1.5 dB ramp over 8 weeks by week 13": 1.5 * np.minimum(np.arange(1, 14) / 8, 1),
    "4 dB a year by week 26": 4 * np.arange(1, 27) / WEEKS_PER_YEAR,
}
AGES = {"year 1": (0, 52), "years 2 and 3": (52, 157), "later": (157, 470)}


def simulated(name, seed, weeks, settings):
    """Return a history with days, so that early warnings are counted too. Their weather lasts for days."""
    random = np.random.default_rng([seed, 1])
    levels = weekly_series(weeks, seed, **{"kernel": drawn_kernel(random)} | SCENARIOS[name])
    if name == "whales":
        levels += whale_season(levels.index, random)
    weather = lfilter([0.87], [1, -0.5], random.normal(0, random.uniform(0.4, 1), (len(levels), 7)))
    rows = as_weeks(levels)
    for row, days in zip(rows, weather, strict=True):
        row.daily_p10, row.daily_minutes = (row.p10 + 0.3 + days).tolist(), [1440] * 7
    return next(histories(rows, settings)), week_number(levels.index[0].value)


def warning_days(history, onset, shift_db, first_day):
    """Return how many whole days of a shift it takes to warn of it, if two are enough."""
    week = history.weeks[onset]
    days = [p10 + shift_db * (day >= first_day) for day, p10 in enumerate(week.daily_p10[: first_day + 2])]
    fork = history.fork(onset, {onset: replace(week, status="provisional", daily_p10=days)})
    raised = [a.raised_ns for a in fork.assessed[onset].alerts if a.direction == direction(shift_db)]
    return (raised[0] - week_ns(onset)) / DAY - first_day if raised else np.inf


def is_quiet(history, week):
    return week in history.weeks and not history.assessed[week].state.episode


def study(name, series, first_seed, settings, planting):
    """Only every third series runs for nine years, because first years are cheap and need more trials."""
    false, weeks, covered, found = defaultdict(Counter), Counter(), defaultdict(list), defaultdict(list)
    for seed in range(first_seed, first_seed + 3 * series):
        length, sign = 52 if seed % 3 else 470, (-1, 1)[seed % 2]
        history, first = simulated(name, seed, length, settings)
        test = run_live(history, first)
        for age, (start, end) in AGES.items():
            span = range(week_ns(first + start), week_ns(first + end))
            weeks[age] += max(min(end, length) - start, 0)
            false[age].update(alert.pattern for alert in test.alerts if alert.raised_ns - 1 in span)
            rows = [row for row in test.forecasts if row.week_ns in span and row.u_db]
            covered[age] += [abs(row.observed_db - row.expected_db) <= 2 * row.u_db for row in rows]
        if not planting:
            continue
        trial = plant(history, first + 17, [3 * sign] * 4)
        found["3 dB step in week 18 by week 4"].append(bool(trial.found_in_week))
        for i, onset in enumerate(range(first + 260, first + length - 30, 45)):
            if is_quiet(history, onset):
                sign = -sign
                for label, change in CHANGES.items():
                    found[label].append(bool(plant(history, onset, sign * change).found_in_week))
                days = warning_days(history, onset, 6 * sign, i)
                found["6 dB by its first whole day"].append(days <= 1)
                found["6 dB by its second whole day"].append(days <= 2)
                if i == 0 and (trial := plant(history, onset, [1.5 * sign] * 20, 4)).flagged >= 0:
                    found["later weeks of 1.5 dB for 20 flagged"].append(trial.flagged)
                    found["and cleared within 4 weeks"].append(bool(trial.cleared_in_week))
    print(name)
    for age, counts in false.items():
        years = weeks[age] / WEEKS_PER_YEAR
        print(
            f"  {age:14} {counts.total() / years:.3f} false alerts a year in {years:.0f} series-years,"
            f" {np.mean(covered[age]):.1%} within ±2u  {dict(counts)}"
        )
    for label, hits in found.items():
        print(f"  {label:38} {np.mean(hits):.1%} of {len(hits)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)}")
    parser.add_argument("--series", type=int, default=50)
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--rate", type=float, default=ForecasterSettings().false_alerts_per_year)
    parser.add_argument("--no-planting", action="store_true", help="count only the false alerts")
    arguments = parser.parse_args()
    for scenario in arguments.scenarios or SCENARIOS:
        study(
            scenario,
            arguments.series,
            arguments.seed,
            ForecasterSettings(arguments.rate),
            not arguments.no_planting,
        )

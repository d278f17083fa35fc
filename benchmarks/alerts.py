"""False alerts and detection on simulated series, with fitted parameters and default settings.

python -m benchmarks.alerts [SCENARIO ...] [--series N] [--seed S] [--rate FALSE_ALERTS_PER_YEAR]
"""

import argparse
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.times import DAY, HOUR
from hydrowatch.noise.forecaster.backtest import histories, onsets_to_plant, plant, run_live
from hydrowatch.noise.forecaster.kernel import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.records import Day, Week, direction, week_ns, week_number
from hydrowatch.simulate.series import DEEP_OCEAN, as_weeks, weekly_series

TEST_WEEKS = 261
DAY_SCATTER_DB = 0.8
SCENARIOS = {
    "standard": (418, {}),
    "heavy-tailed": (418, {"tail_dof": 3}),
    "noisy": (418, {"kernel": DEEP_OCEAN._replace(noise_db=0.6, short_db=0.6)}),
    "quiet": (418, {"kernel": DEEP_OCEAN._replace(noise_db=0.1, short_db=0.15)}),
    "trend-and-gaps": (418, {"trend_db_per_year": -2, "missing": 0.1}),
    "young": (52, {}),
}


def warning_hours(history, onset, shift_db, random):
    """Hours from a shift that begins at a random midnight to its early warning. Days are simulated."""
    fork, first_day = history.fork(onset), int(random.integers(6))
    starts = range(week_ns(onset), week_ns(onset) + (first_day + 2) * DAY, DAY)
    levels = history.weeks[onset].p10 + 0.3 + random.normal(0, DAY_SCATTER_DB, len(starts))
    levels[first_day:] += shift_db
    days = tuple(Day(start, start + DAY, float(db), 1440) for start, db in zip(starts, levels, strict=True))
    fork.weeks[onset] = Week(closed=False, days=days)
    fork.mark_stale(onset)
    fork.advance({})
    raised = [a.raised_ns for a in fork.assessed[onset].alerts if a.direction == direction(shift_db)]
    return (raised[0] - starts[first_day]) / HOUR if raised else np.inf


def study(name, series, first_seed, settings):
    history, options = SCENARIOS[name]
    test_weeks = 104 if name == "young" else TEST_WEEKS
    alerts, scored, covered, hours, plantings = 0, 0, 0, [], {2: [], 1.5: []}
    for seed in range(first_seed, first_seed + series):
        levels, random = weekly_series(history + test_weeks, seed, **options), np.random.default_rng(seed)
        start = week_number(levels.index[0].value) + history
        (history,) = histories(as_weeks(levels), settings)
        test = run_live(history, start, {})
        alerts += sum(alert.raised_ns > week_ns(start) for alert in test.alerts)
        skill = test.skill()
        scored, covered = scored + skill.weeks, covered + skill.coverage * skill.weeks
        for i, onset in enumerate(onsets_to_plant(test)):
            size, sign = (2, 1.5)[i % 2], (-1, 1)[i // 2 % 2]
            plantings[size].append(plant(history, onset, sign * size, {}))
            hours.append(warning_hours(history, onset, sign * 6, random))

    def found(size, by_week):
        share = np.mean([(trial.found_in_week or np.inf) <= by_week for trial in plantings[size]])
        return f"{share:.1%} of {len(plantings[size])}"

    years = series * test_weeks / WEEKS_PER_YEAR
    print(f"{name}: {years:.0f} series-years after {history} weeks of history")
    print(f"  false alerts per series-year  {alerts / years:.3f}")
    print(f"  weeks within ±2u              {covered / scored:.1%}")
    print(f"  2 dB found by week 2          {found(2, 2)}")
    print(f"  1.5 dB found by week 4        {found(1.5, 4)}")
    for size, trials in plantings.items():
        hits = [trial for trial in trials if trial.found_in_week]
        cleared = np.array([trial.cleared_in_week or np.inf for trial in hits if trial.flagged > 0])
        print(f"  {size:3} dB open for the rest      {np.nanmean([trial.flagged for trial in hits]):.1%}")
        print(
            f"  {size:3} dB cleared by week 4      {np.mean(cleared <= 4):.0%}, median {np.median(cleared)}"
        )
    print(f"  6 dB warned of within 48 h    {np.mean(np.array(hours) <= 48):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)}")
    parser.add_argument("--series", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--rate", type=float, default=ForecasterSettings().false_alerts_per_year)
    arguments = parser.parse_args()
    for scenario in arguments.scenarios or ["standard", "heavy-tailed"]:
        study(scenario, arguments.series, arguments.seed, ForecasterSettings(arguments.rate))

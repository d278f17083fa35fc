"""Bias, error and coverage of weekly call density on simulated seasons.

    python -m benchmarks.density_accuracy [--seasons 20] [--seed 0] [--only NAME]

Weekly noise runs from 78 to 94 dB over a constant true density. Quiet and loud are the two weeks at each end.
"""

import argparse

import pandas as pd

from tests.whales.distance.weeks import SCENARIOS, coverage, score, season


def report(name, weeks):
    def listed(values):
        return "; ".join(f"{count} × {value}" for value, count in values.value_counts().items())

    print(f"{name}: {weeks['calls'].mean():,.0f} calls a week; weeks: {listed(weeks['status'])}")
    print(f"  models: {listed(weeks.query('week == 0')['model'])}")
    for estimate in ("raw", "pooled", "near", "corrected"):
        quiet, loud, rmse = score(weeks, estimate)
        covered = f"  coverage {coverage(weeks):.1%}" * (estimate == "corrected")
        print(f"  {estimate:10} bias quiet {quiet:+6.1%}  loud {loud:+6.1%}  RMSE {rmse:5.1%}{covered}")
    if len(sound := weeks[weeks["status"] == "ok"]) < len(weeks):
        _, loud, rmse = score(sound, "corrected")
        print(f"  ok weeks alone: bias loud {loud:+.1%}  RMSE {rmse:.1%}  coverage {coverage(sound):.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seasons", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--key", default="best")
    options = parser.parse_args()
    for name, scenario in SCENARIOS.items():
        if options.only in name:
            seeds = range(options.seed, options.seed + options.seasons)
            report(
                name, pd.concat([season(scenario, seed, options.key) for seed in seeds], ignore_index=True)
            )


if __name__ == "__main__":
    main()

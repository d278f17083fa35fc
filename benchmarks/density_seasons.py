"""Daily call density in simulated seasons that break the textbook assumptions.

    python -m benchmarks.density_seasons [--first-seed 0] [--seeds 5] [--only NAME,NAME] [--without-noise]

A name may join several traits, as in "half dead+few calls". Each season runs once for each seed and array,
and the forms of detection take turns.
"""

import argparse
from itertools import cycle, product

import pandas as pd

from tests.whales.distance.seasons import ARRAYS, DAYS, FORMS, SEASONS, run, score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default=",".join(SEASONS))
    parser.add_argument("--without-noise", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("season: ok days / truth, coverage, share ok, median width | thirds by date | by noise | runs")
    for season in options.only.split(","):
        cases = zip(product(seeds, ARRAYS), cycle(FORMS))
        runs = [run(season, array, form, seed, not options.without_noise) for (seed, array), form in cases]
        days = pd.concat(runs).rename_axis("day").reset_index()
        ok = days[days["status"] == "ok"]
        thirds = 3 * days["day"] // DAYS, pd.qcut(days["noise_db"], 3, labels=False)
        means = [ok["density"].groupby(third).mean() for third in thirds]
        means.append(pd.Series([score(own)[0] for own in runs]).agg(["min", "max"]))
        figures = "{:.2f} {:4.0%} {:4.0%} {:.2f}".format(*score(days), (ok["upper"] - ok["lower"]).median())
        columns = (" ".join(f"{mean:.2f}" for mean in own) for own in means)
        print(f"{season[:16]:16} {figures}", *columns, sep=" | ", flush=True)


if __name__ == "__main__":
    main()

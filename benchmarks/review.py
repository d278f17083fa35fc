"""Call rates after a review of 200, against the truth, where 30% of simulated detections are false.

python -m benchmarks.review [--first-seed 100] [--seeds 20]
"""

import argparse
import tempfile

import pandas as pd

from tests.whales.review.spells import Station, against_truth, season

SEASONS = {
    "5 spells in 4 days": {},
    "the same, with whales in bouts": {"bouts": True},
    "40 short spells": {"spells": 40},
    "no spells": {"spells": 0},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    for name, shape in SEASONS.items():
        found = {"all": [], "1d": [], "1h": []}
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            with tempfile.TemporaryDirectory() as scratch:
                station, blocks = Station(f"{scratch}/a.db"), season(seed, **shape)
                station.give(blocks)
                station.review(seed=seed)
                for window, rows in found.items():
                    rows.append(against_truth(station, blocks, window.replace("all", "30d")))
        shares = {window: pd.concat(rows)[["close", "covered"]].mean() for window, rows in found.items()}
        parts = (f"{w}: {s['close']:.0%} within 10%, {s['covered']:.0%} covered" for w, s in shares.items())
        print(f"{name:32}", "; ".join(parts), flush=True)


if __name__ == "__main__":
    main()

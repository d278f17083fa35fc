"""This compares the slopes that `calls response` finds in simulated seasons with those planted.

python -m benchmarks.response [--seeds 20] [SEASON...]

Each season is 42 days on seven sensors, and is analysed with its noise record and without.
"""

import argparse

import pandas as pd

from hydrowatch.whales.behaviour.results import slopes
from tests.whales.behaviour.seasons import SEASONS, study


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seasons", nargs="*", default=list(SEASONS))
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print(f"{'season':18}{'slope of':30}{'planted':>8}{'mean':>8}{'sd':>7}{'stated':>8}{'within 2':>9}")
    for name in options.seasons:
        season, found = SEASONS[name], []
        for seed in range(100, 100 + options.seeds):
            calls, sensors, record = season.simulate(seed)
            with_record = slopes(study(calls, sensors, record)).query("unmasked")
            without = slopes(study(calls, sensors)).query("quantity == 'log_density'")
            found += [with_record, without.assign(quantity="log_density, no record")]
        for (quantity, range_m), rows in pd.concat(found).groupby(["quantity", "range_m"]):
            planted = season.lombard if quantity == "source_level" else season.slope
            covered = (abs(rows["slope"] - planted) < 2 * rows["slope_se"]).sum()
            print(
                f"{name:18}{f'{quantity}, {range_m / 1000:g} km':30}{planted:8}{rows['slope'].mean():8.3f}"
                f"{rows['slope'].std():7.3f}{rows['slope_se'].mean():8.3f}{f'{covered}/{options.seeds}':>9}",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""How often the trend's 95% interval covers the truth, in simulated records of 3 to 20 years."""

import sys

from tests.results.test_trend import SEAS, coverage

if __name__ == "__main__":
    records = int(sys.argv[1]) if sys.argv[1:] else 200
    for sea in SEAS:
        shares = [coverage(sea, range(1000, 1000 + records), new_sensors) for new_sensors in (False, True)]
        print(f"{sea:16} one sensor {shares[0]:.1%}, new sensors {shares[1]:.1%}", flush=True)

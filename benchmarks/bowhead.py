"""Real bowhead bearings through `calls locate`: six DASARs off Alaska, 31 August 2010.

python -m benchmarks.bowhead FOLDER, with the tables of github.com/fpetersma/bowhead_whale_ASCR
(recordings by Greeneridge Sciences).
"""

import sys
from pathlib import Path

from tests.whales.bowhead import locate, read, shifts


def main():
    sensors, detections = read(Path(sys.argv[1]))
    calls, total = locate(sensors, detections), detections["call"].nunique()
    print(f"fixed: {len(calls)} of {total} calls, {len(calls) / total:.1%}")
    print(f"bearings set aside as wild: {calls['wild'].sum() / (calls['wild'] + calls['sensors']).sum():.1%}")
    moved, relative = shifts(sensors, detections)
    for name, values in (
        ("rms bearing residual, 3 or more sensors, degrees", calls["residual_deg"][calls["sensors"] > 2]),
        ("source level, dB re 1 µPa m", calls["source_level_db"]),
        ("discrepancy, dB", calls["discrepancy_db"]),
        ("uncertainty, m", calls["uncertainty_m"]),
        (f"shift by one wild bearing in five ({len(moved)} calls), m", moved),
        ("the same, in uncertainties", relative),
    ):
        low, middle, high = values.quantile([0.1, 0.5, 0.9], interpolation="nearest")
        print(f"{name}: median {middle:.2f}, 80% from {low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()

"""A simulated seven-sensor array, from miniSEED to density, against the truth.

python -m benchmarks.array [--hours 12] [--seed 9] [--plain] [--irregular] [--lombard 0.6] [--keep DIR]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core import config
from hydrowatch.simulate.array import Scene, strip
from tests.whales.scoring import (
    play,
    score,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=12)
    parser.add_argument("--seed", type=int, default=9)
    parser.add_argument("--plain", action="store_true", help="hydrophones, located by arrival times")
    parser.add_argument("--irregular", action="store_true", help="sensors up to 2 km off their places")
    parser.add_argument("--lombard", type=float, default=0)
    parser.add_argument("--noise-db", type=float, default=61, help="the quiet half's spectral level")
    parser.add_argument("--shot-db", type=float, default=182)
    parser.add_argument("--shot-period-s", type=float, default=10)
    parser.add_argument("--keep", type=Path, help="leave the database and the settings in this folder")
    options = parser.parse_args()
    jitter = np.random.default_rng(options.seed).uniform(-2000, 2000, (7, 2)) @ [1, 1j]
    scene = Scene(
        seconds=round(options.hours * 3600),
        seed=options.seed,
        places=strip() + jitter * options.irregular,
        directional=not options.plain,
        noise_db=(options.noise_db, options.noise_db + 10),
        lombard=options.lombard,
        shot_db=options.shot_db,
        shot_period_s=options.shot_period_s,
    )
    started = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        window = f"{scene.seconds // 120}min"
        settings = config.load(
            scene.describe(folder),
            db=str(folder / "array.db"),
            calls_window=window,
            calls_window_origin=pd.Timestamp(scene.start_ns).isoformat(),
        )
        play(scene, settings)
        for name, value in score(scene, settings.db).items():
            print(f"{name:58}{value:10.3f}")
    print(f"{time.process_time() - started:.0f} s of CPU")


if __name__ == "__main__":
    main()

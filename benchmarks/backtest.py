"""CPU time of the backtest command, report included, on simulated series of nine years.

python -m benchmarks.backtest [--series N] [--jobs N] [--beside PYTHON]   # PYTHON has another version
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.simulate.series import drawn_kernel, weekly_series


def table(series):
    drawn = (
        weekly_series(470, n, kernel=drawn_kernel(np.random.default_rng(n)), missing=0.03)
        for n in range(series)
    )
    return pd.concat(
        levels.to_frame().assign(channel=f"XX.S{n}..EDH", band="10-40") for n, levels in enumerate(drawn)
    )


def timed(python, file, *options):
    """Return the CPU and the elapsed seconds."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    words = ["backtest", file, "--from", "2012-01-02", "-o", file.parent, *options]
    subprocess.run([python, "-m", "hydrowatch", *words], check=True, capture_output=True, cwd=file.parent)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]), time.monotonic() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--beside")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table(arguments.series).to_csv(file := Path(folder, "weekly.csv"))
        cpu_s, elapsed_s = timed(sys.executable, file, "--jobs", arguments.jobs)
        size_mb = Path(folder, "report.html").stat().st_size / 1e6
        print(f"{cpu_s / arguments.series:.2f} CPU s a series, {elapsed_s:.0f} s in all, {size_mb:.0f} MB")
        if arguments.beside:
            other_s = timed(arguments.beside, file)[0]
            print(f"{other_s / arguments.series:.2f} in the other version: {other_s / cpu_s:.1f}x")

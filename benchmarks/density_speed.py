"""A million calls from CSV to densities, fits and intervals included, against reading them with pandas.

    python -m benchmarks.density_speed [--calls 1000000]

Times are CPU seconds, the least of three runs taken in turn. Last comes the speed of the service.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.cli.calls import density
from hydrowatch.core import config, times
from hydrowatch.core.service import Context
from hydrowatch.simulate.calls import DENSITY, simulate_calls, zigzag
from hydrowatch.tables import write_table
from hydrowatch.whales.density.files import CallFile
from hydrowatch.whales.distance.calls import read_calls
from hydrowatch.whales.distance.sensors import SensorArray
from tests.support import NOW, Bench, command

START = times.parse("2020-01-06")


def cpu_s(work):
    before = sum(os.times()[:4])
    with redirect_stdout(StringIO()):
        work()
    return sum(os.times()[:4]) - before


def run(arguments):
    subprocess.run(arguments, check=True, capture_output=True)


def compare(name, ours, peer):
    ours_s, peer_s = np.min([(cpu_s(ours), cpu_s(peer)) for _ in range(3)], axis=0)
    print(f"  {name:40} {ours_s:5.2f} s against {peer_s:5.2f} s: {ours_s / peer_s:.2f} × the time")


def time_files(folder, calls, sensors):
    output = folder / "density.csv"
    print(f"{calls.name}, against pandas.read_csv with times parsed:")

    def peer():
        pd.read_csv(calls, parse_dates=["time"])

    compare("reading alone", lambda: read_calls(calls), peer)
    for window in ("7d", "10min"):
        compare(
            f"to {window} densities", lambda w=window: density(calls, output, str(sensors), window=w), peer
        )
    script = f"import pandas; pandas.read_csv({str(calls)!r}, parse_dates=['time'])"
    whole = command("calls", "density", calls, "--sensors", sensors, "--window", "7d", "-o", output)
    compare(
        "to 7d densities, both as new processes",
        lambda: run(whole),
        lambda: run([sys.executable, "-c", script]),
    )


def time_service(calls, sensors):
    settings = config.load(calls_sensors=str(sensors), calls_window="7d")
    messages = list(CallFile(calls, settings.calls, NOW).messages())
    for step in (100, 10, 1):
        bench, some, before = Bench("calls", Context(settings)), messages[::step], time.process_time()
        for first in range(0, len(some), 5000):
            bench.feed(some[first : first + 5000])
        bench.finish()
        bench.restart()
        print(f"service, {len(some):9,} calls: {len(some) / (time.process_time() - before):7,.0f} calls/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    count = parser.parse_args().calls
    noise_db = 86 + 8 * np.sin(np.arange(52))
    sensors = zigzag()
    calls = simulate_calls(sensors, START, noise_db, 0, density=DENSITY * count / 100_000)[:count]
    projection = SensorArray(["centre"], lat_lon=[(70.3, -143.2)])

    def in_degrees(table):
        lat, lon = projection.degrees((table["x_m"] + 1j * table["y_m"]).to_numpy())
        return table.drop(columns=["x_m", "y_m"]).assign(lat=lat.round(6), lon=lon.round(6))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{len(calls):,} simulated calls")
        for kind, form in (("degrees", in_degrees), ("metres", pd.DataFrame)):
            files = folder / f"calls-in-{kind}.csv", folder / "sensors.csv"
            write_table(form(calls), files[0])
            write_table(form(sensors), files[1])
            time_files(folder, *files)
        print("writing a fifth of them, against DataFrame.to_csv:")
        some, output = calls[::5], folder / "out.csv"
        compare("write_table", lambda: write_table(some, output), lambda: some.to_csv(output, index=False))
        time_service(*files)


if __name__ == "__main__":
    main()

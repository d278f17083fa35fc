"""Whole commands beside a script with ``obspy.read`` and Welch: ``python -m benchmarks.replay [--days 30]``.

The days are simulated at 250 Hz. Wall-clock times need a machine that is otherwise idle.
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import levels_peers
from benchmarks.commands import measure, measure_program
from benchmarks.levels import write_days
from hydrowatch.simulate.observatory import CHANNEL


def show(name, cost, beside, other):
    ratios = f"{other.wall_s / cost.wall_s:.2f}x and {other.cpu_s / cost.cpu_s:.2f}x"
    print(f"{name}: {cost.wall_s:.1f} s, {cost.cpu_s:.1f} CPU s;", end=" ")
    print(f"{beside} {other.wall_s:.1f} s, {other.cpu_s:.1f} CPU s: {ratios}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--call-days", type=int, default=6, help="The days that are searched for calls.")
    parser.add_argument("--rounds", type=int, default=2, help="The quickest round counts.")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        xml, files = write_days(Path(name), options.days)
        config = Path(name, "calls.toml")
        config.write_text(f'[detector.sites.sim]\npreset = "fin"\nsensors.A = "{CHANNEL}"\n')

        def replay(days, *more, new_inventory=False):
            with TemporaryDirectory() as fresh:
                os.environ["XDG_CACHE_HOME"] = fresh if new_inventory else name
                return measure("replay", *files[:days], "--inventory", xml, "--db", f"{fresh}/a.db", *more)

        def script(days):
            return measure_program(sys.executable, "-P", levels_peers.__file__, "welch", xml, *files[:days])

        def best(run, *args, **named):
            return min(run(*args, **named) for _ in range(options.rounds))

        replay(1, "--config", config)  # This compiles the kernels.
        for days in (1, options.days):
            theirs = best(script, days)
            show(f"{days} days", best(replay, days), "the script", theirs)
            show("  with a new inventory", best(replay, days, new_inventory=True), "the script", theirs)
        for what, days, more in (
            ("levels", options.days, ()),
            ("calls", options.call_days, ("--config", config)),
        ):
            alone = best(replay, days, *more, "--jobs", 1)
            show(
                f"{what} of {days} days, --jobs 2", best(replay, days, *more, "--jobs", 2), "--jobs 1", alone
            )


if __name__ == "__main__":
    main()

"""What a large archive costs, on simulated 250 Hz days: ``python -m benchmarks.archive [--days 60]``."""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import measure
from benchmarks.levels import write_days

FEW = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3, help="The quickest round counts.")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, further = Path(name), options.days - FEW
        xml, files = write_days(folder, options.days)
        db = folder / "a.db"

        def replay(days, fresh=True):
            costs = []
            for _ in range(options.rounds):
                for file in folder.glob("a.db*") if fresh else ():
                    file.unlink()
                costs.append(measure("replay", *files[:days], "--inventory", xml, "--db", db, "--jobs", 1))
            return min(costs)

        measure("replay", files[0], "--inventory", xml, "--db", db)  # This compiles the kernels.
        few, first = replay(FEW), replay(options.days)
        print(
            f"first replay: {first.cpu_s:.1f} CPU s, {(first.cpu_s - few.cpu_s) / further:.3f} a further day"
        )
        again = replay(options.days, fresh=False)
        print(
            f"unchanged archive: {again.cpu_s:.2f} CPU s, {again.cpu_s / first.cpu_s:.1%} of the first replay"
        )
        with closing(sqlite3.connect(db)) as connection:
            ((state_bytes,),) = connection.execute("SELECT sum(length(value)) FROM state")
        day_kb = db.stat().st_size / options.days / 1e3
        print(f"database: {day_kb:.0f} kB a day; state: {state_bytes / 1e6:.2f} MB")
        pruned = measure("prune", "--keep-days", 1, "-o", folder / "old", "--db", db)
        print(f"prune, with export: {pruned.cpu_s / options.days:.3f} CPU s a day")


if __name__ == "__main__":
    main()

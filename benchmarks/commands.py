"""Timing a whole command."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure(*args):
    return measure_program(sys.executable, "-m", "hydrowatch", *args)


def measure_program(*args):
    """Through a small parent process, as a child's peak memory starts from its parent's."""
    command = map(str, args)
    return Cost(*map(float, subprocess.check_output([sys.executable, "-P", __file__, *command]).split()))


if __name__ == "__main__":
    started_s = time.perf_counter()
    process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    print(time.perf_counter() - started_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    sys.exit(bool(status))

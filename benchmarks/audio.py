"""From simulated WAV files to stored full-band spectra, beside pbp and beside reading alone.

``python -m benchmarks.audio [--pbp COMMAND]``, where COMMAND is the ``pbp`` of an environment with mbari-pbp.
A figure is the difference in CPU time between a long and a short file, so start-up does not count.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.commands import measure, measure_program
from tests.sources.audio.recordings import sea

CASES = {"48": (48_000, "PCM_16", 182), "256": (256_000, "PCM_24", 32), "512": (512_000, "PCM_24", 8)}
"""The sample rate, the encoding, and the minutes in the long file."""
SHORT_MINUTES = 2


def write(folder, rate, subtype, minutes):
    """The sea repeats every 20 s, and the recorder adds a few counts of noise to 16 bits."""
    folder.mkdir()
    part = sea(20, rate, swell=0) + np.random.default_rng(1).normal(0, 2e-4, 20 * rate)
    with soundfile.SoundFile(file := folder / "rec_20210610_030000.wav", "w", rate, 1, subtype) as sound:
        for _ in range(3 * minutes):
            sound.write(part)
    return file


def ours(file, folder):
    return measure("replay", file, "--as", "REC", "--sensitivity", -170, "--db", f"{folder}/a.db")


def pbp(command):
    options = [
        "--timestamp-pattern",
        "%Y%m%d_%H%M%S",
        "--time-resolution",
        "60",
        "--sensitivity-flat-value",
        "170",
    ]
    return lambda file, folder: measure_program(
        command, "hmb-gen", "--input-file", file, *options, "--output-dir", folder
    )


def per_further_minute(run, files, minutes, repeats):
    """Return CPU seconds, and the peak memory in MB."""

    def once(file):
        with TemporaryDirectory() as folder:
            return run(file, folder)

    short, long = (min((once(file) for _ in range(repeats)), key=lambda cost: cost.cpu_s) for file in files)
    return (long.cpu_s - short.cpu_s) / (minutes - SHORT_MINUTES), long.peak_mb


def reading_s(file):
    started_s = time.process_time()
    for _ in soundfile.blocks(file, 2**18, dtype="float32"):
        pass
    return time.process_time() - started_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pbp")
    parser.add_argument("--khz", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for rate, subtype, minutes in map(CASES.get, options.khz):
        with TemporaryDirectory() as folder:
            files = [
                write(Path(folder, str(count)), rate, subtype, count) for count in (SHORT_MINUTES, minutes)
            ]
            ours_s, peak_mb = per_further_minute(ours, files, minutes, options.repeats)
            print(
                f"{rate} Hz, {subtype}, {files[1].stat().st_size / 1e9:.1f} GB: {ours_s:.4f} CPU s a minute",
                f"in {peak_mb:.0f} MB; soundfile reads one in {reading_s(files[1]) / minutes:.4f} s",
                flush=True,
            )
            if options.pbp:
                theirs_s, peak_mb = per_further_minute(pbp(options.pbp), files, minutes, options.repeats)
                print(f"  pbp: {theirs_s:.3f} s in {peak_mb:.0f} MB, {theirs_s / ours_s:.1f}x", flush=True)


if __name__ == "__main__":
    main()

"""What each preset finds: simulated calls at known levels, and false calls in real recordings.

python -m benchmarks.call_types [--seed 1] [--audio FOLDER]

Each simulated call has a length and a shape of its own, drawn from the published range of its type. With
echoes, it comes by seven paths within two seconds. ``--audio`` holds soundtrap/, survey/ and clips/. Each is
counted in two halves.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from hydrowatch.core.config.presets import PRESETS
from hydrowatch.whales.detector.analysis import searchable
from tests.whales.chain import add, noise, search, seconds

RATE, CALLS, NOISE_DB = 800, 60, 60
TYPES = {  # preset, first and last frequency, seconds, and the share of the call that is tapered
    "20-hz": ("fin", (22, 30), (15, 19), (0.7, 1.3), 1),
    "40-hz": ("fin", (60, 80), (38, 48), (0.4, 1), 0.7),
    "song": ("blue", (44, 47), (42, 44), (11, 19), 0.3),
    "antarctic": ("blue", (26, 27), (25.8, 26), (7, 10), 0.3),
    "d": ("blue", (60, 90), (32, 45), (1, 4), 0.3),
    "bowhead": ("bowhead", (50, 160), (50, 160), (0.7, 2), 0.1),
    "upcall": ("right", (60, 120), (150, 240), (0.6, 1.4), 0.5),
}


def recall(name, snr_db, echoes, seed):
    """``snr_db`` is a call's mean square over that of the noise in its band, which is at least 3 Hz wide."""
    preset, *ranges, taper = TYPES[name]
    rng, pause = np.random.default_rng(seed), 4 * ranges[2][1] + 10
    samples = noise(round(pause * (CALLS + 1)), NOISE_DB, seed, RATE)
    starts = pause * np.arange(0.5, CALLS) + rng.uniform(0, 4, CALLS)
    for start in starts:
        first, last, length = (rng.uniform(*limits) for limits in ranges)
        along = np.linspace(0, 1, round(length * RATE))
        hz = first + (last - first) * along + rng.uniform(0, 0.7) * abs(last - first) * along * (along - 1)
        wave = np.sin(2 * np.pi * hz.cumsum() / RATE) * signal.windows.tukey(len(hz), taper)
        wave *= 10 ** ((NOISE_DB + snr_db) / 20) * max(3, abs(last - first)) ** 0.5 / wave.std()
        delays = np.r_[0, rng.uniform(0.04, 2, 6 * echoes)]
        gains = np.r_[1, rng.normal(0, 0.6, 6 * echoes)] * np.exp(-delays / 1.2)
        for delay, gain in zip(delays, gains / np.linalg.norm(gains), strict=True):
            add(samples, gain * wave, start + delay, RATE)
    found = np.array([seconds(call) for call in search(samples, preset, RATE).calls] or [-99])
    return np.mean(np.abs(starts[:, None] - found).min(axis=1) < 2 + ranges[2][1] / 2)


def halves(audio, folder):
    sounds = [soundfile.read(file) for file in sorted((audio / folder).glob("*.flac"))]
    if len(sounds) == 1:
        sounds = [(half, sounds[0][1]) for half in np.array_split(sounds[0][0], 2)]
    return sounds[::2], sounds[1::2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--audio", type=Path)
    options = parser.parse_args()
    for name in TYPES:
        found = [recall(name, db, echoes, options.seed) for echoes in (False, True) for db in (6, 9, 20)]
        print(f"{name:10} at 6, 9 and 20 dB, then with echoes:", *(f"{share:4.0%}" for share in found))
    for folder in ("soundtrap", "survey", "clips") if options.audio else ():
        for half, sounds in zip(("first", "second"), halves(options.audio, folder), strict=True):
            hours = sum(len(samples) / rate for samples, rate in sounds) / 3600
            presets = [name for name in PRESETS if searchable(PRESETS[name], sounds[0][1])[0]]
            counts = {p: sum(len(search(x * 1e8, p, rate).calls) for x, rate in sounds) for p in presets}
            rates = ", ".join(f"{preset} {count / hours:.1f} ({count})" for preset, count in counts.items())
            print(f"{folder}, {half} half, {hours * 60:.1f} min, calls an hour: {rates}")


if __name__ == "__main__":
    main()

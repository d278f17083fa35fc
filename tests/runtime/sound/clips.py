"""Runs ``clip``, and measures its file independently of the product."""

import re

import numpy as np
import soundfile
from scipy.signal.windows import tukey

from hydrowatch.core.times import SECOND, iso
from tests.runtime.archive.simulated import run


def clip(db, channel, start_ns, *options):
    """Return the samples in µPa by the full scale that the command states, their rate, and what it said."""
    file = f"{db}.wav"
    said = run("clip", channel, "--from", iso(start_ns), "-o", file, "--db", db, *options)
    samples, rate = soundfile.read(file)
    assert np.abs(samples).max() <= 1
    stated = re.search(r"Full scale is (\S+) Pa", said)
    return samples * float(stated[1]) * 1e6 if stated else samples, rate, said


def refusal(db, channel, start_ns, *options):
    return run("clip", channel, "--from", iso(start_ns), "-o", f"{db}.wav", "--db", db, *options, ok=False)


def level(samples, rate, band):
    """The band's mean power density. Differencing keeps the swell from leaking in, and is divided out."""
    low, high = map(float, band.split("-"))
    steps = np.diff(samples)
    hz, power = np.fft.rfftfreq(len(steps), 1 / rate), np.abs(np.fft.rfft(steps)) ** 2
    inside = (hz >= low) & (hz < high)
    density = 2 * power[inside] / (2 * np.sin(np.pi * hz[inside] / rate)) ** 2 / (rate * len(steps))
    return 10 * np.log10(density.mean())


def differences(db, minute, *options):
    """For each band of a stored minute, the level in a clip less the stored one, by the definition."""
    end = ("--to", iso(minute.time_ns + 90 * SECOND))
    samples, rate, said = clip(db, minute.channel, minute.time_ns - 30 * SECOND, *end, *options)
    assert "warning" not in said
    hz, spectrum = np.fft.rfftfreq(len(samples), 1 / rate), np.fft.rfft(samples * tukey(len(samples), 0.45))
    found = []
    for band, stored_db in minute.levels.items():
        low, high = map(float, band.split("-"))
        passed = np.fft.irfft(spectrum * ((hz >= low) & (hz < high)))[30 * rate : 90 * rate]
        found.append(10 * np.log10(np.mean(passed**2) / (high - low)) - stored_db)
    return found

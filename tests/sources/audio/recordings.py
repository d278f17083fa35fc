"""Simulated audio files, and replays of them in the test's own process."""

import numpy as np
import soundfile
from scipy import fft
from typer.testing import CliRunner

import hydrowatch.cli.export
import hydrowatch.cli.replay  # noqa: F401
from hydrowatch.cli.app import app
from hydrowatch.core import times
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.results.reader import Reader

START = times.parse("2021-06-10T03:00:00")
CHANNEL = "XX.REC..HDH"
SENSITIVITY = -170
RECORDER = ("--as", CHANNEL, "--sensitivity", SENSITIVITY)


def density_db(hz):
    """The sea's level falls by 15 dB a decade above 100 Hz."""
    return 85 - 15 * np.log10(np.maximum(hz / 100, 1))


def sea(seconds, rate=2000, seed=0, swell=0.1):
    """Samples between -1 and 1 at ``SENSITIVITY``, under a swell and an offset."""
    count = round(seconds * rate)
    shape = 10 ** ((density_db(fft.rfftfreq(count, 1 / rate)) + SENSITIVITY) / 20) * np.sqrt(rate / 2)
    white = np.random.default_rng(seed).standard_normal(count, np.float32)
    noise = fft.irfft(fft.rfft(white) * shape.astype(np.float32), count)
    return noise + swell * (0.3 + np.sin(np.arange(count) * (2 * np.pi * 0.17 / rate)))


def oracle(samples, rate, edges_hz):
    """The definition: band-pass the whole record, and average the squares of each minute."""
    hz, spectrum = fft.rfftfreq(len(samples), 1 / rate), fft.rfft(samples - 0.0)
    passed = fft.irfft(np.where((hz >= edges_hz[0]) & (hz < edges_hz[1]), spectrum, 0), len(samples))
    squares = (passed[: len(passed) // (60 * rate) * 60 * rate] ** 2).reshape(-1, 60 * rate)
    return 10 * np.log10(squares.mean(axis=1) / np.diff(edges_hz)) - SENSITIVITY


def write(folder, samples, rate=2000, at_s=0, subtype="PCM_24", suffix="wav", **options):
    """As on a recorder, the name drops the fraction of a second."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"rec_{times.to_datetime(START + round(at_s * 1e9)):%Y%m%d_%H%M%S}.{suffix}"
    soundfile.write(file, samples, rate, subtype, **options)
    return file


def write_cut(folder, samples, cuts_s, rate=2000, **options):
    firsts = [0, *(round(cut_s * rate) for cut_s in cuts_s)]
    parts = np.split(samples, firsts[1:])
    return [
        write(folder, part, rate, first / rate, **options) for first, part in zip(firsts, parts, strict=True)
    ]


def invoke(*args):
    """Return what a command prints. Its error is raised."""
    done = CliRunner().invoke(app, [*map(str, args)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def stored(db, kind=MinuteLevels):
    with Reader.open(db) as reader:
        return reader.read(kind)


def replay(path, *options, db=None):
    """Return the stored minutes and what was printed. The database lies beside ``path``."""
    db = db or f"{path}.db"
    named = "--as" in options or "--recorders" in options
    said = invoke("replay", path, *(() if named else RECORDER), *options, "--db", db)
    return stored(db), said


def levels(minutes, band="10-100"):
    return np.array([minute.levels[band] for minute in minutes])

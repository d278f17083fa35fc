"""Simulated recordings, and the definition of a band level as an oracle for them."""

import numpy as np
from scipy import fft

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from hydrowatch.waveform.responses import Responses
from tests.support import Bench

CHANNEL = "XX.SIM..EDH"
START = times.parse("2020-01-06T23:57:00")
BANDS = {"1-10": (1, 10), "10-40": (10, 40), "40-70": (40, 70), "70-100": (70, 100), "10-100": (10, 100)}


def noise(minutes, seed=0, rate=250, offset=50_000):
    """80 dB in every band, under microseism and a digitizer's offset."""
    return np.rint(ocean_noise(60 * minutes, 80, np.random.default_rng(seed), rate) + offset)


def oracle(counts, gain=station.gain, rate=250, bands=BANDS, keep=None):
    """Deconvolve the whole record, band-pass it, and average the squares of each minute."""
    hz = fft.rfftfreq(len(counts), 1 / rate)
    spectrum, levels = fft.rfft(counts), {}
    keep = np.ones(len(counts), bool) if keep is None else keep
    for band, (low, high) in bands.items():
        inside = (hz >= low) & (hz < high)
        passed = np.zeros_like(spectrum)
        passed[inside] = spectrum[inside] / gain(hz[inside])
        squares = (fft.irfft(passed, len(counts)) ** 2).reshape(-1, 60 * rate)
        levels[band] = 10 * np.log10(squares.mean(axis=1, where=keep.reshape(squares.shape)) / (high - low))
    return levels


def levels_bench(*epochs, live=False, inventory=None, **settings):
    levels = LevelsSettings(**settings)
    context = Context(Settings(levels=levels), live=live)
    inventory = inventory or station.inventory(epochs or [station.channel_epoch(CHANNEL)])
    context.responses = Responses([inventory], levels)
    return Bench("levels", context)


def packets(records, channel=CHANNEL):
    return [Packet(channel=channel, data=record) for record in records]


def records_of(counts, at=0, rate=250, **options):
    """``at``: the first sample's number, counted from START."""
    return station.miniseed(CHANNEL, START + round(at * 1e9 / rate), rate, counts, **options)


def run(records, *epochs, channel=CHANNEL, **settings):
    bench = levels_bench(*epochs, **settings)
    bench.feed(packets([b"".join(records)], channel))
    bench.finish()
    return bench


def minutes_of(bench):
    return bench.latest(MinuteLevels)


def column(minutes, band):
    return np.array([minute.levels[band] for minute in minutes])


def content(minutes):
    return [(m.time_ns, m.levels, m.coverage, m.quality, m.flags, m.spectrum) for m in minutes]

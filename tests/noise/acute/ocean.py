"""Simulated sound at a triplet, with weather, passing ships, earthquakes and whales, and events to plant.

It is made as waveforms and measured by the product, so it shares none of the patterns' assumptions.
"""

from functools import cache

import numpy as np
from msgspec import structs
from msgspec.structs import replace
from scipy import fft, signal

from hydrowatch.core import spectra
from hydrowatch.core.config import Settings
from hydrowatch.core.config.acute import AcuteSettings
from hydrowatch.core.config.sites import SitesSettings
from hydrowatch.core.messages.alerts import Alert, Finding
from hydrowatch.core.service import Context
from hydrowatch.core.times import MINUTE, parse
from hydrowatch.noise.incidents.acute import acute_incidents
from tests.noise.levels.test_sounds import minutes_of
from tests.support import Bench

START = parse("2025-03-03")
CHANNELS = ("XX.A..EDH", "XX.B..EDH", "XX.C..EDH")
PLACES_M = 1155 * np.exp(2j * np.pi * np.arange(3) / 3)
RATE = 250
COUNT = 60 * RATE
HZ = fft.rfftfreq(COUNT, 1 / RATE).clip(0.5)
SECONDS = np.arange(COUNT) / RATE
QUIET_DB = 88 - 10 * np.log10(1 + HZ / 5)


def shaped(density_db, rng):
    """Return a minute of Gaussian noise in µPa."""
    white = rng.standard_normal(2 * len(HZ), np.float32).view(np.complex64)
    return fft.irfft(
        white * np.exp(np.float32(density_db * np.log(10) / 20)) * np.float32(np.sqrt(COUNT * RATE / 4))
    )


class Ocean:
    def __init__(self, seed, days, ships_a_day=8):
        self.seed, rng, count = seed, np.random.default_rng(seed), round(days * 1440)

        def wander(spread_db, minutes, *shape):
            keep = np.exp(-1 / minutes)
            steps = rng.normal(0, spread_db * np.sqrt(1 - keep**2), (*shape, count + 5 * minutes))
            return signal.lfilter([1], [1, -keep], steps)[..., -count:]

        self.wind_db, self.tilts_db, self.own_db = wander(4, 900), wander(0.3, 300, 3), wander(0.1, 120, 3)
        self.offsets_db = rng.normal(0, 1, 3)
        self.ships = [
            self.ship(rng, at, rng.uniform(0, 30_000))
            for at in rng.uniform(0, count, rng.poisson(ships_a_day * days))
        ]
        self.quakes = [
            (at, rng.uniform(10, 60), 3 + rng.exponential(9))
            for at in rng.uniform(0, count, rng.poisson(10 * days))
        ]
        self.singing = wander(1, 240, 2) > 0.8

    @staticmethod
    def ship(rng, minute, range_m, abeam=0):
        """A ship passes ``range_m`` from the point ``abeam`` at this minute."""
        heading = np.exp(2j * np.pi * rng.random())
        lines = rng.uniform(6, 12) * np.arange(1, 9), rng.normal(168, 4, 8)
        return minute, abeam + 1j * heading * range_m, heading * rng.uniform(4, 10), rng.normal(155, 4), lines

    def sound(self, number, minute):
        rng, time = np.random.default_rng([self.seed, number, minute]), 60 * minute + SECONDS
        level_db = (
            QUIET_DB
            + self.wind_db[minute] * (0.3 + HZ / 140)
            + self.tilts_db[number, minute] * np.log10(HZ / 30)
        )
        power, sound = np.exp((level_db + self.own_db[number, minute]) * np.log(10) / 10), np.zeros(COUNT)
        for at, nearest, velocity, source_db, lines in self.ships:
            if abs(minute - at) * 60 * abs(velocity) < 60_000:
                ranges_m = np.hypot(abs(nearest + velocity * (time - 60 * at) - PLACES_M[number]), 700)
                loss_db = 20 * np.log10(ranges_m[COUNT // 2]) + ranges_m[COUNT // 2] / 5000
                power += 10 ** ((source_db - loss_db) / 10) * _ship_shape()
                for hz, line_db in zip(*lines, strict=True):
                    if line_db - loss_db > 74:
                        phase = np.float32(2 * np.pi * hz * (SECONDS - (ranges_m - ranges_m[0]) / 1500))
                        sound += 1.414 * 10 ** ((line_db - loss_db) / 20) * np.sin(phase)
        sound += shaped(10 * np.log10(power), rng)
        for at, decay_s, rise_db in self.quakes:
            if -1 < minute - at < decay_s / 8:
                age = (time - 60 * at).clip(0) / decay_s
                sound += (
                    shaped(QUIET_DB + rise_db - 4 * np.log2(HZ / 7) ** 2, rng)
                    * 2
                    * np.sqrt(age)
                    * np.exp(-age)
                )
        if self.singing[0, minute]:
            sound += 3e5 * signal.chirp(time % 13, 27, 1, 16) * np.sin(np.pi * time) ** 2 * (time % 13 < 1)
        if self.singing[1, minute]:
            sound += (
                1e5
                * np.sin(2 * np.pi * 26.5 * time)
                * np.sin(np.pi * (time % 64) / 12) ** 2
                * (time % 64 < 12)
            )
        return sound

    def minutes(self, number, first, stop, event=None):
        """``event`` gives the sound that is added to a minute, by its number."""
        found = []
        for at in range(first, stop, 240):
            parts = [
                self.sound(number, m) + (event(m) if event else 0) for m in range(at, min(at + 240, stop))
            ]
            sound = np.concatenate(parts) * 10 ** (self.offsets_db[number] / 20)
            found += minutes_of(sound, RATE, CHANNELS[number], START + at * MINUTE)
        return found


def calm():
    """Return an ocean in which nothing happens."""
    ocean = Ocean(0, 3, ships_a_day=0)
    ocean.quakes = []
    for series in (ocean.wind_db, ocean.tilts_db, ocean.own_db, ocean.singing):
        series[:] = 0
    return ocean


def repeated(ocean, number, first, stop):
    """Draw minutes from an hour of a calm ocean, which is quicker than making them all."""
    hour, rng = ocean.minutes(number, 0, 60), np.random.default_rng([number, first])
    return [replace(hour[rng.integers(60)], time_ns=START + at * MINUTE) for at in range(first, stop)]


@cache
def _ship_shape():
    return 10 ** (-0.15 * np.log2(HZ / 45) ** 2)


def loud(first, stop, rise_db, low_hz=1, high_hz=125):
    density_db = np.where((low_hz <= HZ) & (high_hz > HZ), QUIET_DB + rise_db, 0)
    return lambda m: shaped(density_db, np.random.default_rng(m)) * (first <= m < stop)


def tone(first, stop, hz, level_db):
    def sound(m):
        time = 60 * m + SECONDS
        phase = 2 * np.pi * hz * time + 6 * np.sin(time / 200)  # It wanders by 0.005 Hz.
        return 1.414 * 10 ** ((level_db + 0.3 * np.sin(m / 7)) / 20) * np.sin(phase) * (first <= m < stop)

    return sound


def pulses(first, stop, interval_s, jitter, rise_db, seed=0):
    """Each pulse begins ``rise_db`` over the quiet ocean at 30 Hz, give or take 1 dB, and then dies away."""
    rng, decay_s = np.random.default_rng(seed), min(0.6, interval_s / 8)
    intervals = interval_s * rng.uniform(1 - jitter, 1 + jitter, int(90 * (stop - first) / interval_s))
    times = 60 * first + rng.uniform(1, 20) + np.r_[0, intervals.clip(1, 120).cumsum()]
    times = times[times < 60 * stop]
    gains = 10 ** (rng.normal(0, 1, len(times)) / 20)

    def sound(m):
        last = times.searchsorted(60 * m + SECONDS) - 1
        envelope = gains[last] * np.exp(-np.abs(60 * m + SECONDS - times[last]) / decay_s) * (last >= 0)
        return shaped(79.5 + rise_db - 2 * np.log2(HZ / 30) ** 2, np.random.default_rng(m)) * envelope

    return sound


def gained(minutes, gain_db):
    """``gain_db`` is one number, or a column with one for each minute."""
    whole, low = (
        spectra.pack_each(spectra.unpack([getattr(minute, field) for minute in minutes]) + gain_db)
        for field in ("spectrum", "decidecades")
    )
    return [
        replace(m, spectrum=whole[i], decidecades=low[i], levels={b: db + own for b, db in m.levels.items()})
        for i, (m, own) in enumerate(zip(minutes, np.resize(gain_db, len(minutes)).tolist(), strict=True))
    ]


def service(live=False, stored=None, **options):
    settings = Settings(acute=AcuteSettings(**options), sites=SitesSettings(groups={"Triplet": CHANNELS}))
    return Bench("acute", Context(settings, live=live, stored=stored))


def standing(bench):
    found = [replace(row, revision=0) for row in bench.latest(Finding) if not row.is_withdrawn]
    assert not {result.reason for result in bench.results if type(result) is not Finding}
    return sorted(found, key=lambda row: (row.raised_ns, row.id))


def judged(*inputs, **options):
    bench = service(**options)
    for messages in inputs:
        bench.feed(messages)
    bench.finish()
    return standing(bench)


def incidents(findings):
    return acute_incidents("Triplet", [Alert(**structs.asdict(finding)) for finding in findings])

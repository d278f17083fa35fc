"""The router, the detector and the locator in a row, and sounds to give them."""

import numpy as np
from msgspec.structs import replace
from scipy import signal

from hydrowatch.core import config
from hydrowatch.core.config.detector import SiteSettings
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, AirgunExposure, Detection, Detections
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.waveform.segments import Segment
from hydrowatch.whales.detector.analysis import analyse, searchable
from hydrowatch.whales.detector.recording import Calibration, Recording
from tests.support import Bench

START = 1_700_000_100 * 10**9
RATE = 500


class Chain:
    def __init__(self, context):
        self.router, self.detector, self.locator = (
            Bench(n, context) for n in ("router", "detector", "locator")
        )

    def feed(self, packets):
        self._on(self.detector.feed(self.router.feed(packets)))

    def wait(self, seconds):
        self._on(self.detector.wait(seconds))
        self.locator.wait(seconds)

    def finish(self):
        self._on(self.detector.finish())
        self.locator.finish()

    def restart(self):
        self.detector.restart()
        self.locator.restart()

    @property
    def blocks(self):
        return _plain(self.detector.latest(Detections))

    @property
    def calls(self):
        return [call for call in _plain(self.locator.latest(LocalizedCall)) if not call.retracted]

    @property
    def dead(self):
        return [
            letter.reason for bench in (self.detector, self.locator) for letter in bench.latest(DeadLetter)
        ]

    @property
    def stored(self):
        return self.blocks, self.calls, _plain(self.locator.latest(AirgunExposure)), self.dead

    def _on(self, messages):
        self.locator.feed([message for message in messages if isinstance(message, Detections)])


def detected(seed, noise_db, levels=None, site="lone", start_ns=START, coverage=1.0):
    """Make a lone hydrophone's blocks, one for each noise level, in which 30 calls are made.

    ``levels`` draws the noise level in which each call would just be lost.
    """
    rng, blocks = np.random.default_rng(seed), []
    for number, noise in enumerate(map(float, noise_db)):
        block_ns = (start_ns // BLOCK + number) * BLOCK
        count = rng.poisson(30 * coverage)
        margins = (levels(rng, count) if levels else rng.normal(92, 6, count)) - noise
        shape = {"duration_s": 1, "low_hz": 18, "high_hz": 25, "sel_db": 0, "psd_db": 0}
        calls = [
            Detection(
                time_ns=block_ns + int(at), rms_db=noise + 8 + margin, snr_db=8 + margin, **shape,
                background_db=noise, margin_db=margin,
            )
            for at, margin in zip(np.sort(rng.integers(0, BLOCK, count)), margins.tolist(), strict=True)
            if margin >= 0
        ]  # fmt: skip
        where = {"site": site, "sensor": "A", "start_ns": block_ns, "channel": "XX.A..EDH"}
        blocks.append(Detections(**where, coverage=coverage, noise_level_db=round(noise, 2), calls=calls))
    return blocks


def lone_locator(site="lone", **options):
    sites = {site.replace("/", ""): {"sensors": {"A": ["XX.A..EDH"]}, **options}}
    return Bench("locator", Context(config.load(detector_sites=sites)))


def located(blocks, **options):
    locator = lone_locator(blocks[0].site, **options)
    return [
        result for result in locator.feed(blocks) + locator.finish() if not isinstance(result, DeadLetter)
    ]


def _plain(messages):
    return [replace(message, revision=0) for message in messages]


def noise(seconds=300, level_db=60, seed=0, rate=RATE):
    """White, in µPa, at this spectral level."""
    return np.random.default_rng(seed).normal(0, 10 ** (level_db / 20) * np.sqrt(rate / 2), seconds * rate)


def sweep(level_db, low_hz=60, high_hz=100, seconds=1.5, rate=RATE):
    time = np.arange(int(seconds * rate)) / rate
    return signal.chirp(time, low_hz, seconds, high_hz, phi=-90) * np.sqrt(2) * 10 ** (level_db / 20)


def shot(sel_db, seed=0, rate=RATE):
    time = np.arange(rate) / rate
    burst = np.random.default_rng(seed).standard_normal(rate) * np.exp(-time / 0.08)
    wave = signal.sosfilt(signal.butter(4, (18, 140), "bandpass", fs=rate, output="sos"), burst)
    return wave * 10 ** (sel_db / 20) / np.sqrt(np.sum(wave**2) / rate)


def add(samples, wave, at_s, rate=RATE):
    samples[round(at_s * rate) :][: len(wave)] += wave
    return samples


def recording(samples, rate=RATE, azimuth=None, start_ns=START):
    found = Recording.of(
        [Segment(start_ns, rate, samples)], START, START + round(len(samples) / rate) * 10**9
    )
    found.calibrations.append(((-np.inf, np.inf), Calibration(np.ones_like, rate, azimuth)))
    return found


def search(samples, preset="bowhead", rate=RATE, velocity=(), **changes):
    kind = searchable(SiteSettings({}, preset, **changes).sought, rate)[0]
    return analyse(
        recording(samples, rate), kind, START, START + len(samples) // rate * 10**9, lambda: velocity
    )


def seconds(found):
    return (found.time_ns - START) / 1e9

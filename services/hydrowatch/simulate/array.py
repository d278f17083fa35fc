"""This module simulates whales and an airgun survey around an array, and records them as miniSEED."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import signal

from hydrowatch.core.times import SECOND
from hydrowatch.simulate import station
from hydrowatch.simulate.calls import zigzag

SITE = "sim"
SOUND_SPEED_M_S = 1470.0
_IMPEDANCE = 1025 * SOUND_SPEED_M_S * 1e6
"""The acoustic impedance of sea water is given in µPa per m/s."""
_VELOCITY_SENSITIVITY = 3e9
_CHUNK_S = 1800
_TILT = 0.6
"""This is the pole of the filter that makes the noise fall with frequency."""


def strip(count: int = 7, spacing_m: float = 7000) -> np.ndarray:
    """Give the positions of a zigzag array in metres, as complex numbers (east + i north)."""
    return zigzag(count, spacing_m)[["x_m", "y_m"]].to_numpy() @ np.array([1, 1j])


@dataclass
class Scene:
    """Sound spreads as 15 log r along one path. Calls are sweeps of 0.7-2 s within 30-160 Hz."""

    preset: ClassVar[str] = "bowhead"

    seconds: int = 1800
    seed: int = 0
    places: np.ndarray = field(default_factory=strip)
    directional: bool = True
    rate_hz: int = 500
    start_ns: int = 1_756_598_400 * SECOND
    noise_db: tuple[float, ...] = (61, 71)
    """Each spectral level at 80 Hz holds for an equal part of the time. A change takes one minute."""
    density: float = 0.0015
    """The density is in calls/km²/min."""
    reach_m: float = 40_000
    """Whales call up to this far from the nearest sensor."""
    source_db: float = 157
    source_spread_db: float = 4.5
    lombard: float = 0.0
    """The mean source level rises by this many dB for each dB of noise in the call's band."""
    bearing_scatter_deg: float = 2.0
    survey: tuple[float, float] = (0.3, 0.7)
    """Airguns fire between these two fractions of the scene's length."""
    shot_period_s: float = 10.0
    shot_db: float = 182
    """This is the exposure level of one shot at 1 m."""
    ship: complex = 60_000 + 25_000j

    @property
    def names(self) -> list[str]:
        return [chr(ord("A") + sensor) for sensor in range(len(self.places))]

    def channels(self, sensor: int) -> list[str]:
        return [
            f"XX.{self.names[sensor]}..{code}" for code in ("GDH", "GH1", "GH2")[: 1 + 2 * self.directional]
        ]

    @cached_property
    def calls(self) -> pd.DataFrame:
        """List the true calls. ``noise_db`` covers the part of a call's band with 90% of its energy."""
        rng = self._rng(0)
        low = complex(self.places.real.min(), self.places.imag.min()) - self.reach_m * (1 + 1j)
        size = complex(np.ptp(self.places.real), np.ptp(self.places.imag)) + 2 * self.reach_m * (1 + 1j)
        count = rng.poisson(self.density * size.real * size.imag / 1e6 * self.seconds / 60)
        place = low + rng.random(count) * size.real + 1j * rng.random(count) * size.imag
        time, width = np.sort(rng.uniform(0, self.seconds, count)), rng.uniform(20, 55, count)
        low_hz = rng.uniform(30, 160 - width)
        band = low_hz[:, None] + width[:, None] * np.linspace(0.05, 0.95, 19)
        noise = self.spectral_level_db(time) + 10 * np.log10(0.9 * width * self._tilt(band).mean(axis=1))
        shift = self.lombard * (noise - np.mean(self.noise_db) - 15)  # 15 dB for a usual band
        calls = pd.DataFrame(
            {
                "time_s": time,
                "place": place,
                "range_m": np.abs(place[:, None] - self.places).min(axis=1),
                "duration_s": rng.uniform(0.7, 2, count),
                "low_hz": low_hz,
                "high_hz": low_hz + width,
                "rising": rng.random(count) < 0.5,
                "source_db": rng.normal(self.source_db + shift, self.source_spread_db),
                "noise_db": noise,
            }
        )
        return calls[calls["range_m"] <= self.reach_m].reset_index(drop=True)

    @cached_property
    def shots(self) -> pd.DataFrame:
        """List the shots of a ship that sails north at 2 m/s and fires at intervals that vary by 2%."""
        start, end = (part * self.seconds for part in self.survey)
        rng, count = self._rng(1), int((end - start) / self.shot_period_s)
        time = start + np.cumsum(self.shot_period_s * rng.normal(1, 0.02, count))
        level = rng.normal(self.shot_db, 1, count)
        return pd.DataFrame({"time_s": time, "place": self.ship + 2j * (time - start), "source_db": level})

    def received(self, sounds: pd.DataFrame, sensor: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the times in seconds, and the levels, at which calls or shots reach a sensor."""
        ranges = np.abs(sounds["place"].to_numpy() - self.places[sensor])
        levels = sounds["source_db"].to_numpy() - 15 * np.log10(ranges)
        return sounds["time_s"].to_numpy() + ranges / SOUND_SPEED_M_S, levels

    def spectral_level_db(self, time_s: np.ndarray) -> np.ndarray:
        changes = np.arange(1, len(self.noise_db)) * self.seconds / len(self.noise_db)
        knots = np.r_[-60, (changes[:, None] + [-30, 30]).ravel(), self.seconds + 60]
        return np.interp(time_s, knots, np.repeat(self.noise_db, 2))

    def records(self, sensor: int) -> Iterator[tuple[str, list[bytes]]]:
        """Yield each channel's miniSEED records, half an hour at a time."""
        rng, channels = self._rng(2, sensor), self.channels(sensor)
        sounds = sorted(self._sounds(sensor), key=lambda sound: sound[0])
        axes = np.radians(self._azimuths(sensor))
        (stage,) = station.channel_epoch(channels[0])[1].response.response_stages
        zeros, poles = np.real(np.array([stage.zeros, stage.poles], complex))
        gain = stage.normalization_factor * stage.stage_gain * 1e-6
        response = signal.zpk2sos(*signal.bilinear_zpk(zeros, poles, gain, self.rate_hz))
        tilt_state, response_state = np.zeros((len(channels), 1)), np.zeros((len(response), 2))
        for start in range(0, self.seconds, _CHUNK_S):
            first, count = start * self.rate_hz, min(_CHUNK_S, self.seconds - start) * self.rate_hz
            time = (first + np.arange(count)) / self.rate_hz
            white = rng.standard_normal((len(channels), count), np.float32)
            field, tilt_state = signal.lfilter([1], [1, -_TILT], white, zi=tilt_state)
            field *= 10 ** (self.spectral_level_db(time) / 20) * np.sqrt(self.rate_hz / 2 / self._filter(80))
            field[1:] *= np.sqrt(0.5)
            field[0] += 10 ** (self.noise_db[0] / 20 + 3) * np.sin(2 * np.pi * 0.2 * time)  # the microseism
            for at, wave, bearing in sounds:
                low, high = max(at, first), min(at + len(wave), first + count)
                if low < high:
                    parts = np.r_[1, -np.cos(bearing - axes)][: len(channels), None]
                    field[:, low - first : high - first] += parts * wave[low - at : high - at]
            field[0], response_state = signal.sosfilt(response, field[0], zi=response_state)
            field[1:] *= _VELOCITY_SENSITIVITY / _IMPEDANCE
            for channel, counts in zip(channels, field, strict=True):
                yield channel, station.miniseed(channel, self.start_ns + start * SECOND, self.rate_hz, counts)

    def describe(self, folder: Path) -> Path:
        """Write the inventory, the sensors table and a settings file, and return the settings' path."""
        epochs = []
        for sensor in range(len(self.places)):
            pressure, *velocity = self.channels(sensor)
            epochs.append(station.channel_epoch(pressure, self.rate_hz))
            for channel, azimuth in zip(velocity, self._azimuths(sensor), strict=False):
                epochs.append(
                    station.channel_epoch(
                        channel, self.rate_hz, sensitivity=_VELOCITY_SENSITIVITY, unit="m/s", flat=True
                    )
                )
                epochs[-1][1].azimuth = azimuth
        station.inventory(epochs, folder / "array.xml")
        sensors = {"site": SITE, "sensor": self.names, "x_m": self.places.real, "y_m": self.places.imag}
        if np.isfinite(depths := self._depths_m()).all():
            sensors["depth_m"] = depths
        period = pd.to_datetime([self.start_ns, self.start_ns + self.seconds * SECOND], utc=True)
        pd.DataFrame(sensors).assign(start=period[0], end=period[1]).to_csv(
            folder / "sensors.csv", index=False
        )
        lines = [
            f"inventory = [{json.dumps(str(folder / 'array.xml'))}]",
            f"[calls]\nsensors = {json.dumps(str(folder / 'sensors.csv'))}",
            f'[detector.sites.{SITE}]\npreset = "{self.preset}"',
            f"[detector.sites.{SITE}.sensors]",
            *(f"{name} = {json.dumps(self.channels(sensor))}" for sensor, name in enumerate(self.names)),
        ]
        (folder / "array.toml").write_text("\n".join(lines) + "\n")
        return folder / "array.toml"

    def write(self, folder: Path) -> Path:
        """Write what ``describe`` writes, and a miniSEED file for each channel in ``folder/data``."""
        (folder / "data").mkdir(parents=True)
        for sensor in range(len(self.places)):
            for channel, records in self.records(sensor):
                with (folder / "data" / f"{channel}.mseed").open("ab") as file:
                    file.writelines(records)
        return self.describe(folder)

    def _depths_m(self) -> np.ndarray:
        return np.full(len(self.places), np.nan)

    def _sounds(self, sensor: int) -> Iterator[tuple[int, np.ndarray, float]]:
        """Yield each arrival's first sample, its pressure in µPa, and its bearing."""
        rng = self._rng(3, sensor)
        for table, waveform in ((self.calls, self._sweep), (self.shots, self._shot)):
            for sound, arrival, level in zip(table.itertuples(), *self.received(table, sensor), strict=True):
                first = int(np.ceil(arrival * self.rate_hz))
                wave = waveform(sound, first / self.rate_hz - arrival) * 10 ** (level / 20)
                bearing = np.pi / 2 - np.angle(sound.place - self.places[sensor])
                yield first, wave, bearing + np.radians(rng.normal(0, self.bearing_scatter_deg))

    def _sweep(self, call: pd.Series, delay_s: float) -> np.ndarray:
        """Make a call's frequency sweep, with a mean square of 1."""
        time = delay_s + np.arange(int(call.duration_s * self.rate_hz)) / self.rate_hz
        begin, end = (call.low_hz, call.high_hz) if call.rising else (call.high_hz, call.low_hz)
        wave = signal.chirp(time, begin, call.duration_s, end) * signal.windows.tukey(len(time), 0.1)
        return wave / np.sqrt(np.mean(wave**2))

    def _shot(self, shot: pd.Series, delay_s: float) -> np.ndarray:
        """Make noise of 15-150 Hz that dies away in a second, with an energy of 1."""
        time = np.arange(self.rate_hz) / self.rate_hz
        burst = self._rng(4, shot.Index).standard_normal(len(time)) * time * np.exp(-time / 0.1)
        wave = signal.sosfilt(self._shot_band, burst)
        return wave / np.sqrt(np.sum(wave**2) / self.rate_hz)

    @cached_property
    def _shot_band(self) -> np.ndarray:
        return signal.butter(3, (15, 150), "bandpass", fs=self.rate_hz, output="sos")

    def _azimuths(self, sensor: int) -> list[float]:
        """Draw the azimuths of a sensor's two axes, since a sensor lands facing any direction."""
        first = round(self._rng(5, sensor).uniform(0, 270), 1)
        return [first, first + 90]

    def _filter(self, hz: np.ndarray | float) -> np.ndarray:
        return np.abs(1 - _TILT * np.exp(-2j * np.pi * np.asarray(hz) / self.rate_hz)) ** -2

    def _tilt(self, hz: np.ndarray) -> np.ndarray:
        return self._filter(hz) / self._filter(80)

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

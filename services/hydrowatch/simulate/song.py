"""This module simulates fin whales around plain hydrophones, with echoes if the water is deep."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import signal

from hydrowatch.simulate.array import SOUND_SPEED_M_S, Scene

_CALL_DEPTH_M = 20.0


@dataclass
class FinScene(Scene):
    """Singers repeat a 20 Hz pulse as they swim east at 1 m/s. Other whales call once, at ``density``."""

    preset: ClassVar[str] = "fin"

    directional: bool = False
    rate_hz: int = 250
    noise_db: tuple[float, ...] = (72,)
    density: float = 0.0
    source_db: float = 172
    source_spread_db: float = 1.5
    survey: tuple[float, float] = (0, 0)
    singers: tuple[tuple[complex, float], ...] = ()
    """Each singer has a first position, and a mean interval between its pulses in seconds."""
    doublet: tuple[float, float] | None = None
    """Each pulse of a singer is followed by a second one, so many seconds later and decibels weaker."""
    water_m: tuple[float, ...] = ()
    """This is the depth of the seabed at each sensor. Without it, sound takes one path."""
    moored_m: float | None = None
    """The sensors float at this depth. Without it, they lie on the seabed."""
    bounce_db: float = 6.0
    """An echo loses this much each time that it meets the seabed."""

    @cached_property
    def calls(self) -> pd.DataFrame:
        rng, parts = self._rng(6), [super().calls[["time_s", "place", "source_db"]]]
        for start, interval in self.singers:
            time = 20 + np.cumsum(rng.normal(interval, 0.15, int((self.seconds - 80) / interval)))
            level = rng.normal(self.source_db, self.source_spread_db, len(time))
            song = pd.DataFrame({"time_s": time, "place": start + time, "source_db": level})
            parts.append(song)
            if self.doublet:
                parts.append(song.assign(time_s=time + self.doublet[0], source_db=level - self.doublet[1]))
        return pd.concat(parts).sort_values("time_s", ignore_index=True)

    def _sounds(self, sensor: int) -> Iterator[tuple[int, np.ndarray, float]]:
        heights, losses_db = self._paths(sensor)
        for call in self.calls.itertuples():
            offset = call.place - self.places[sensor]
            for range_m, loss_db in zip(np.hypot(abs(offset), heights), losses_db, strict=True):
                arrival = call.time_s + range_m / SOUND_SPEED_M_S
                first = int(np.ceil(arrival * self.rate_hz))
                time = (first + np.arange(self.rate_hz)) / self.rate_hz - arrival
                wave = signal.chirp(time, 27, 1, 16) * np.sin(np.pi * time) ** 2
                level = call.source_db - 15 * np.log10(range_m) - loss_db
                yield first, wave / wave.std() * 10 ** (level / 20), np.pi / 2 - np.angle(offset)

    def _paths(self, sensor: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the vertical distance to the whale and to each of its images, and the loss on that path."""
        if not self.water_m:
            return np.zeros(1), np.zeros(1)
        water = self.water_m[sensor]
        if self.moored_m is None:
            return water * np.array([1, 3, 5]) - _CALL_DEPTH_M, self.bounce_db * np.arange(3)
        heights = water * np.array([0, 2, 2, 4]) + self.moored_m * np.array([1, -1, 1, -1]) - _CALL_DEPTH_M
        return heights, self.bounce_db * np.array([0, 1, 1.2, 2])

    def _depths_m(self) -> np.ndarray:
        return np.array([self.moored_m or water for water in self.water_m] or [np.nan] * len(self.places))

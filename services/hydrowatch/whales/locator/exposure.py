"""Cumulative sound exposure (cSEL) is the energy of the airgun pulses in the 10 minutes around a time."""

from collections.abc import Iterable

import numpy as np

from hydrowatch.core.times import MINUTE

HALF_WINDOW = 5 * MINUTE


class Exposure:
    def __init__(self, pulses: Iterable[tuple[str, int, float]]) -> None:
        """Each pulse is given as its sensor, its time and its sound exposure level."""
        by_sensor: dict[str, list[tuple[int, float]]] = {}
        for sensor, time_ns, sel_db in sorted(pulses):
            by_sensor.setdefault(sensor.lower(), []).append((time_ns, 10 ** (sel_db / 10)))
        self._pulses = {
            sensor: tuple(map(np.array, zip(*rows, strict=True))) for sensor, rows in by_sensor.items()
        }

    def at(self, sensor: str, time_ns: int) -> tuple[int, float | None]:
        """Return the number of pulses at one sensor, and their cSEL in dB re 1 µPa²s."""
        if sensor.lower() not in self._pulses:
            return 0, None
        times, exposures = self._pulses[sensor.lower()]
        first, last = times.searchsorted([time_ns - HALF_WINDOW, time_ns + HALF_WINDOW]).tolist()
        energy = exposures[first:last].sum()
        return last - first, round(float(10 * np.log10(energy)), 2) if energy else None

    def nearest(self, sensors: Iterable[str], time_ns: int) -> float | None:
        """Return the cSEL at the first of these sensors that received any pulse."""
        if not self._pulses:
            return None
        return next((csel for sensor in sensors if (csel := self.at(sensor, time_ns)[1]) is not None), None)

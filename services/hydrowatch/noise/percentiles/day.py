"""A day holds one channel's levels with a slot for each minute, so no minute is ever counted twice."""

import zlib
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.times import DAY, MINUTE
from hydrowatch.noise.percentiles.sketch import Sketch, to_steps

MINUTES = DAY // MINUTE
_NO_LEVEL = np.iinfo(np.int16).min
_ABSENT, _UNUSABLE = -2, -1


class SavedDay(Struct):
    levels: dict[str, bytes]
    calibrations: list[str]
    slots: bytes


class Day:
    def __init__(self) -> None:
        self._steps: dict[str, np.ndarray] = {}
        self._calibrations: dict[str, int] = {}
        self._slots = np.full((2, MINUTES), _ABSENT, "<i8")
        """Row 0 holds each minute's revision. Row 1 holds its calibration's number, if it is usable."""

    @classmethod
    def restore(cls, saved: SavedDay) -> Self:
        day = cls()
        day._steps = {band: np.frombuffer(data, "<i2").copy() for band, data in saved.levels.items()}
        day._calibrations = {name: number for number, name in enumerate(saved.calibrations)}
        day._slots = np.frombuffer(zlib.decompress(saved.slots), "<i8").reshape(2, -1).copy()
        return day

    def saved(self) -> SavedDay:
        levels = {band: steps.tobytes() for band, steps in self._steps.items()}
        return SavedDay(levels, list(self._calibrations), zlib.compress(self._slots.tobytes(), 1))

    def put(self, minutes: Sequence[MinuteLevels]) -> int:
        """Store each minute unless its slot holds a newer revision, and return how many slots changed."""
        revisions, calibrations = self._slots
        newest: dict[int, MinuteLevels] = {}
        for minute in minutes:
            slot = minute.time_ns % DAY // MINUTE
            if minute.revision >= revisions[slot]:
                revisions[slot], newest[slot] = minute.revision, minute
        slots, numbers = np.array(list(newest), np.int64), self._calibrations
        usable = [minute if minute.quality in USABLE else None for minute in newest.values()]
        entered = [
            numbers.setdefault(minute.calibration, len(numbers)) if minute else _UNUSABLE for minute in usable
        ]
        changed = calibrations[slots] != entered
        calibrations[slots] = entered
        levels = [minute.levels if minute else {} for minute in usable]
        for band in set(self._steps).union(*levels):
            if band not in self._steps:
                self._steps[band] = np.full(MINUTES, _NO_LEVEL, "<i2")
            steps = to_steps([found.get(band, _NO_LEVEL / 100) for found in levels])
            changed |= self._steps[band][slots] != steps
            self._steps[band][slots] = steps
        return int(changed.sum())

    def remove(self, removal: RemovedMinutes, day_ns: int) -> None:
        """Clear the minutes that a removal makes void. The day starts at ``day_ns``."""
        starts_ns = day_ns + np.arange(MINUTES) * MINUTE
        inside = (starts_ns >= removal.start_ns) & (starts_ns < removal.end_ns)
        self._clear(inside & (self._slots[0] < removal.revision))

    def without(self, spans: Sequence[tuple[int, int]]) -> "Day":
        """Return the day without the minutes that these spans touch. They count from its midnight, in ns."""
        if not (inside := [(max(start, 0), end) for start, end in spans if start < DAY and end > 0]):
            return self
        day = Day.restore(self.saved())
        for start_ns, end_ns in inside:
            day._clear(slice(start_ns // MINUTE, -(-end_ns // MINUTE)))
        return day

    def _clear(self, slots: slice | np.ndarray) -> None:
        self._slots[1, slots] = _ABSENT
        for steps in self._steps.values():
            steps[slots] = _NO_LEVEL

    def usable(self, band: str) -> np.ndarray:
        """Tell for each minute whether it has a level in this band."""
        return self._steps[band] != _NO_LEVEL if band in self._steps else np.zeros(MINUTES, bool)

    def unusable(self) -> np.ndarray:
        return np.asarray(self._slots[1] == _UNUSABLE)

    def sketches(self) -> dict[str, Sketch]:
        """Return a sketch for each band that has a level."""
        found = {band: steps[steps != _NO_LEVEL] for band, steps in self._steps.items()}
        return {band: Sketch().add(steps) for band, steps in found.items() if len(steps)}

    def present(self) -> np.ndarray:
        """Tell for each minute whether it was measured, usable or not."""
        return np.asarray(self._slots[1] != _ABSENT)

    def usable_until(self) -> int:
        """Count the minutes from midnight to the end of the last usable minute."""
        return int((self._slots[1] >= 0).nonzero()[0].max(initial=-1)) + 1

    def calibrations(self) -> list[str]:
        """List the response epochs that calibrated the usable minutes, in time order."""
        names, numbers = list(self._calibrations), self._slots[1][self._slots[1] >= 0]
        changes = numbers[np.diff(numbers, prepend=-1) != 0]
        return [epoch for number in changes.tolist() for epoch in names[number].split()]

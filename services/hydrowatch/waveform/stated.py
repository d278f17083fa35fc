"""The response of a recorder whose user states its sensitivity, as one number or as a curve."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.waveform import thinning
from hydrowatch.waveform.epochs import Epoch

Floats = NDArray[np.float64]


class Curve(NamedTuple):
    """The sensitivity in dB re full scale per µPa, at ascending frequencies. One point means a flat one."""

    hz: tuple[float, ...]
    db: tuple[float, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class StatedEpoch(Epoch):
    """``scale`` is the count at full scale. A curve is interpolated in decibels, and has no phase."""

    curve: Curve
    name: str
    thinned: tuple[float, int] = (1.0, 1)
    """The rate from which the samples were thinned, and the step."""

    @classmethod
    def of_curve(cls, curve: Curve, name: str, full_count: int) -> "StatedEpoch":
        known_hz = (curve.hz[0], curve.hz[-1]) if len(curve.hz) > 1 else cls.known_hz
        return cls(
            0, 2**63 - 1, None, "pressure", scale=full_count, known_hz=known_hz, curve=curve, name=name
        )

    @property
    def sensitivity_only(self) -> bool:
        return False

    @cached_property
    def id(self) -> str:
        return self.name

    def gain(self, frequencies_hz: Floats) -> NDArray[np.complex128]:
        return self.magnitude(frequencies_hz).astype(np.complex128)

    def magnitude(self, frequencies_hz: Floats) -> Floats:
        gain: Floats = self.scale * 10 ** (np.interp(frequencies_hz, *self.curve) / 20)
        return gain * thinning.response(frequencies_hz, *self.thinned) if self.thinned[1] > 1 else gain

"""One channel's response during one epoch, checked before it is trusted."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core import times
from hydrowatch.waveform.evaluation import evaluate
from hydrowatch.waveform.units import Quantity, parse_unit

CONFLICT_DB = 0.5
"""The most by which the stages may differ from the stated sensitivity."""
_AGREE_DB = 0.05
_RATE_TOLERANCE = 0.01
_PROBES = np.geomspace(0.004, 0.4, 25)
"""Fractions of the sample rate at which responses are compared."""
_GRID_POINTS = 500
_STOP_BAND_DB = 30
"""A response is in its stop band wherever it lies this far below its peak."""


@dataclass(frozen=True, eq=False)
class Epoch:
    """A response and the time for which it holds. If it has a ``problem``, ``gain`` must not be called."""

    start_ns: int
    end_ns: int
    problem: str | None = None
    quantity: Quantity | None = None
    rate_hz: float | None = None
    sensitivity: float | None = None
    """The sensitivity that the inventory states, in counts per µPa or per m/s."""
    stages: Any = None
    """ObsPy's response, unless there is only a sensitivity."""
    scale: float = 1.0
    azimuth_deg: float | None = None
    in_volts: bool = False
    """Whether the response ends in volts. It then lacks the digitizer, and cannot calibrate counts."""
    known_hz: tuple[float, float] = (0.0, np.inf)
    """Outside these frequencies a listed response would be extrapolated."""
    position: tuple[float, float, float | None] | None = None
    """The latitude, the longitude and the depth below sea level in metres."""

    @classmethod
    def of(cls, channel: Any, on_conflict: str) -> Self:
        """Build the epoch of an ObsPy channel, with ``levels.response_conflict`` as ``on_conflict``."""
        start_ns = max(channel.start_date.ns, 0) if channel.start_date else 0
        end_ns = min(channel.end_date.ns, times.LATEST) if channel.end_date else times.LATEST
        azimuth_deg = None if channel.azimuth is None else float(channel.azimuth)
        bare = cls(start_ns, end_ns, rate_hz=float(channel.sample_rate or 0) or None, azimuth_deg=azimuth_deg)
        bare = replace(bare, position=_position(channel))
        response = channel.response
        stated = response and response.instrument_sensitivity
        stages = response.response_stages if response else []
        if not stages and not (stated and stated.value):
            return replace(bare, problem="its epoch has no response")
        written = (stages and stages[0].input_units) or (stated and stated.input_units)
        if not (unit := parse_unit(written)):
            return replace(bare, problem=f"its input unit {written!r} is not a known pressure unit")
        quantity, size = unit
        output = ((stated and stated.output_units) or (stages and stages[-1].output_units) or "").strip()
        if output.lower().startswith("db"):
            return replace(bare, problem=f"its sensitivity is in {output!r}: give it in counts per pascal")
        in_volts = output.lower() in ("v", "volt", "volts")
        epoch = replace(bare, quantity=quantity, in_volts=in_volts, known_hz=_listed_range(stages))
        if stated and stated.value:
            stated_size = (parse_unit(stated.input_units) or unit)[1]
            epoch = replace(epoch, sensitivity=abs(float(stated.value)) / stated_size)
        if not stages:
            return replace(epoch, scale=float(stated.value) / size)
        # ObsPy does scale nm/s, mm/s and cm/s.
        epoch = replace(epoch, stages=response, scale=1 / size if quantity == "pressure" else 1.0)
        try:
            return epoch._checked(stated and stated.frequency, on_conflict)
        except Exception as error:  # ObsPy and evalresp raise all kinds
            return replace(epoch, problem=f"its response cannot be evaluated: {error!r}")

    @property
    def sensitivity_only(self) -> bool:
        return self.stages is None

    def gain(self, frequencies_hz: NDArray[np.float64]) -> NDArray[np.complex128]:
        """Return the complex response in counts per µPa, or per m/s."""
        if self.stages is None:
            return np.full(len(frequencies_hz), self.scale, np.complex128)
        return self.scale * evaluate(self.stages, np.array(frequencies_hz, np.float64))

    def magnitude(self, frequencies_hz: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the size of the gain at many ascending frequencies, from 0.4 Hz up."""
        # evalresp takes a millisecond per thousand frequencies and filter stage, and responses are smooth.
        ends = 0.4, frequencies_hz[-1]
        grid = np.union1d(np.geomspace(*ends, _GRID_POINTS), np.linspace(*ends, _GRID_POINTS))
        return np.exp(np.interp(frequencies_hz, grid, np.log(np.abs(self.gain(grid)))))

    @cached_property
    def id(self) -> str:
        """The epoch's start, and a digest that changes when its response is corrected."""
        digest = sha256(np.round(self._probe_db * 1000).astype("<i8").tobytes()).hexdigest()
        return f"{times.iso(self.start_ns)}/{digest[:8]}"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that can change a result. It compares the response more finely than ``id`` does."""
        if self.problem:
            return self.problem
        gain = self.gain(np.geomspace(1e-4, 0.45, 1000) * (self.rate_hz or 250))
        facts = self.id, self.quantity, self.rate_hz, self.azimuth_deg, self.in_volts, self.known_hz
        values = np.round([_db(gain), np.angle(gain)], 3)
        return sha256(repr((facts, self.sensitivity_only)).encode() + values.tobytes()).hexdigest()

    def problem_at(self, rate_hz: float, in_counts: bool = False) -> str | None:
        """Return the reason why this epoch cannot calibrate pressure sampled at this rate, if any."""
        if self.problem:
            return self.problem
        if self.quantity != "pressure":
            return f"it measures {self.quantity}, which is not a pressure unit"
        if self.in_volts and in_counts:
            return "its response ends in volts but its samples are counts: the digitizer's gain is missing"
        filtered = self.stages and any(
            (stage.decimation_factor or 1) > 1 for stage in self.stages.response_stages
        )
        if filtered and self.rate_hz and abs(rate_hz / self.rate_hz - 1) > _RATE_TOLERANCE:
            return f"its data is sampled at {rate_hz:g} Hz, but its response is for {self.rate_hz:g} Hz"
        return None

    def knows(self, low_hz: float, high_hz: float) -> bool:
        return self.known_hz[0] <= low_hz and high_hz <= self.known_hz[1]

    def agrees_with(self, other: "Epoch") -> bool:
        if self.quantity != other.quantity:
            return False
        if self.sensitivity_only != other.sensitivity_only and self.sensitivity and other.sensitivity:
            return bool(abs(_db(self.sensitivity / other.sensitivity)) < _AGREE_DB)
        return bool(np.abs(self._probe_db - _db(other.gain(self._probes_hz))).max() < _AGREE_DB)

    @property
    def _probes_hz(self) -> NDArray[np.float64]:
        return _PROBES * (self.rate_hz or 250)

    @cached_property
    def _probe_db(self) -> NDArray[np.float64]:
        return _db(self.gain(self._probes_hz))

    def _checked(self, stated_hz: float | None, on_conflict: str) -> Self:
        """Compare the stages with the stated sensitivity, as evalresp accepts a wrong gain or A0."""
        if not np.isfinite(self._probe_db).all():
            return replace(self, problem="its response is zero or not a number")
        if not (stated_hz and self.sensitivity):
            return self
        ratio = abs(self.gain(np.array([float(stated_hz)]))[0]) / self.sensitivity
        if abs(_db(ratio)) <= CONFLICT_DB or on_conflict == "stages":
            return self
        if self._stops(float(stated_hz), ratio * self.sensitivity):
            return replace(
                self,
                problem=f"its sensitivity is stated at {stated_hz:g} Hz, which its filters do not pass, and "
                f"its stages differ from it by {_db(ratio):+.1f} dB there: correct the inventory",
            )
        if on_conflict == "sensitivity":
            return replace(self, scale=self.scale / ratio)
        return replace(
            self,
            problem=f"its response stages differ from its stated sensitivity by {_db(ratio):+.1f} dB at "
            f"{stated_hz:g} Hz: correct the inventory, or choose one with levels.response_conflict",
        )

    def _stops(self, frequency_hz: float, gain: float) -> bool:
        """Tell whether a gain lies in the stop band, or on the anti-alias filter's slope toward it."""
        on_slope = frequency_hz > self._probes_hz[-1] and _db(gain) < self._probe_db[-1] - CONFLICT_DB
        return bool(on_slope or _db(gain) < self._probe_db.max() - _STOP_BAND_DB)


def _position(channel: Any) -> tuple[float, float, float | None] | None:
    """Return an ObsPy channel's latitude, longitude and depth, or None if they are unknown.

    Inventories write zeros for an unknown place, and give the depth in either of two fields.
    """
    if not (channel.latitude or channel.longitude):
        return None
    depth_m = -float(channel.elevation) if channel.elevation < 0 else float(channel.depth)
    return float(channel.latitude), float(channel.longitude), depth_m if 0 < depth_m < 11_000 else None


def _listed_range(stages: list[Any]) -> tuple[float, float]:
    lists = [getattr(stage, "response_list_elements", []) for stage in stages]
    listed = [[float(element.frequency) for element in elements] for elements in lists if elements]
    return max(map(min, listed), default=0.0), min(map(max, listed), default=np.inf)


def _db(gain: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 20 * np.log10(np.abs(gain))

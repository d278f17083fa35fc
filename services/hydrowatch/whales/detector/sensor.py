"""One sensor: from the records of a block, through its responses, to what it heard."""

from functools import lru_cache
from typing import NamedTuple

from hydrowatch.core.config.detector import CallType
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK, Detections
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import decode
from hydrowatch.whales.detector.analysis import analyse
from hydrowatch.whales.detector.blocks import window
from hydrowatch.whales.detector.recording import Calibration, Recording

_AZIMUTHS = {"N": 0.0, "E": 90.0}
"""By the last letter of a channel's code, where the inventory gives none."""


class Outcome(NamedTuple):
    heard: Detections | None
    """None if the pressure channel has no sample in the block."""
    intact: bool
    """No sample that was needed is missing."""
    calibrated: bool


class Sensor(NamedTuple):
    site: str
    name: str
    channels: list[str]
    kind: CallType

    def search(self, block: int, contents: dict[str, bytes], responses: Responses) -> Outcome:
        start_ns, end_ns = block * BLOCK, (block + 1) * BLOCK
        problems: list[str] = []
        holes: list[bool] = []

        def recording(channel: str) -> Recording | None:
            segments = decode(contents.get(channel, b""))
            if not segments:
                holes.append(True)
                return None
            found = Recording.of(segments, *window(block))
            holes.append(bool(found.gaps))
            for low, high, epoch in responses.periods(channel, *window(block)):
                span = (low - found.start_ns) / 1e9, (high - found.start_ns) / 1e9
                azimuth = _AZIMUTHS.get(channel[-1]) if epoch.azimuth_deg is None else epoch.azimuth_deg
                if not (problem := self._problem(channel, epoch, found.rate_hz, azimuth)):
                    found.calibrations.append((span, _tabulated(epoch, found.rate_hz, azimuth)))
                    continue
                found.gaps.append(span)
                if low < end_ns and high > start_ns:
                    problems.append(f"{channel}: {problem}")
            return found

        def velocity() -> list[Recording]:
            found = [channel for channel in map(recording, self.channels[1:]) if channel]
            if pressure and any(abs(channel.rate_hz / pressure.rate_hz - 1) > 1e-6 for channel in found):
                problems.append("no bearings: its channels differ in sample rate")
                return []
            return found if len(found) == 2 else []

        pressure = recording(self.channels[0])
        if pressure is None or not pressure.has_samples(start_ns, end_ns):
            return Outcome(None, False, True)
        heard = Detections(
            site=self.site, sensor=self.name, start_ns=start_ns, channel=self.channels[0], coverage=0.0
        )
        try:
            heard.calls, heard.pulses, heard.coverage = analyse(
                pressure, self.kind, start_ns, end_ns, velocity
            )
        except InputError as error:
            problems.append(f"{self.channels[0]}: {error}")
        heard.problem = "; ".join(problems) or None
        return Outcome(heard, not any(holes), not problems)

    def _problem(self, channel: str, epoch: Epoch, rate_hz: float, azimuth: float | None) -> str | None:
        if epoch.problem or channel == self.channels[0]:
            return epoch.problem_at(rate_hz)
        if epoch.quantity != "velocity":
            return "no bearings: its response is not for velocity, in m/s"
        return "no bearings: the inventory gives it no azimuth" if azimuth is None else None


@lru_cache(maxsize=1024)
def _tabulated(epoch: Epoch, rate_hz: float, azimuth_deg: float | None) -> Calibration:
    return Calibration(epoch.gain, rate_hz, azimuth_deg)

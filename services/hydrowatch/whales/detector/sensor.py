"""Searches one sensor's block: its waveforms go through the front end, and what passes is analysed."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hydrowatch.core.config.presets import Preset
from hydrowatch.core.messages.detections import BLOCK, Detections, Search
from hydrowatch.core.times import MINUTE
from hydrowatch.waveform import copies, frontend, records
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Series, by_rate
from hydrowatch.whales.detector.analysis import analyse, searchable
from hydrowatch.whales.detector.blocks import Contents, window
from hydrowatch.whales.detector.recording import Calibration, Recording

_AZIMUTHS = {"N": 0.0, "E": 90.0}
"""Where the inventory gives no azimuth, the last letter of a channel's code may."""


class Searched(NamedTuple):
    heard: Detections | None
    """This is None if the pressure channel has no sample in the block."""
    intact: bool
    """No sample that was needed is missing."""
    calibrated: bool
    copy: tuple[int, int] = (0, 0)
    """The rank of the pressure channel's samples, and when their run began."""


def decode(contents: Contents | None) -> Series | None:
    """Return the series of a channel's records, at the sample rate that covers the most time."""
    if not contents or not len(table := records.with_samples(records.scan(contents.data))):
        return None
    copies.find_runs(table, contents.began_ns)
    rows = max(by_rate(table), key=lambda rows: (rows["end_ns"] - rows["start_ns"]).sum())
    return frontend.read_records(contents.data, rows)


class Sensor(NamedTuple):
    site: str
    name: str
    channels: list[str]
    preset: Preset

    def search(self, block: int, read: Callable[[str], Series | None], responses: Responses) -> Searched:
        """``read`` gives a channel's series over the block's window. Velocity is read only for a call."""
        start_ns, end_ns = block * BLOCK, (block + 1) * BLOCK
        problems: list[str] = []
        intact: list[bool] = []

        def recording(channel: str, series: Series | None) -> Recording | None:
            found = self._recording(channel, series, block, responses, problems)
            intact.append(bool(found and found[1]))
            return found[0] if found else None

        def velocity() -> list[Recording]:
            found = [one for channel in self.channels[1:] if (one := recording(channel, read(channel)))]
            if pressure and any(abs(channel.rate_hz / pressure.rate_hz - 1) > 1e-6 for channel in found):
                problems.append("no bearings: its channels differ in sample rate")
                return []
            return found if len(found) == 2 else []

        series = read(self.channels[0])
        pressure = recording(self.channels[0], series)
        if series is None or pressure is None or not pressure.has_samples(start_ns, end_ns):
            return Searched(None, False, True)
        copy = int(series.pieces["rank"].max()), int(series.pieces["began_ns"].min())
        del series
        heard = Detections(
            site=self.site, sensor=self.name, start_ns=start_ns, channel=self.channels[0], coverage=0.0
        )
        preset, too_slow = searchable(self.preset, pressure.rate_hz)
        if preset and pressure.calibrations:
            found = analyse(pressure, preset, start_ns, end_ns, velocity)
            heard.calls, heard.pulses, heard.coverage = found.calls, found.pulses, found.coverage
            heard.searched = {
                name: Search(found.coverage, db)
                for name, db in found.noise_levels_db.items()
                if db is not None
            }
            heard.noise_level_db = found.noise_levels_db[preset[0].name]
        calibrated = not problems
        problems += [f"{self.channels[0]}: {too_slow}"] if too_slow else []
        heard.problem = "; ".join(dict.fromkeys(problems)) or None
        return Searched(heard, all(intact), calibrated, copy)

    def _recording(
        self, channel: str, series: Series | None, block: int, responses: Responses, problems: list[str]
    ) -> tuple[Recording, bool] | None:
        """Return what the front end passes of a series, and whether none of its samples is missing."""
        if series is None or not len(series.samples):
            return None
        low_ns, high_ns = window(block)
        found, is_pressure = Recording.of(series.segments(), low_ns, high_ns), channel == self.channels[0]
        intact, minutes_ns = not found.gaps, np.arange(low_ns - low_ns % MINUTE, high_ns, MINUTE)
        rate_hz = frontend.nominal_rate(found.rate_hz)
        screened = frontend.screen(channel, series, rate_hz, minutes_ns, responses, pressure=is_pressure)
        for span_ns in screened.unusable():
            found.hide(*span_ns)
        problems += [
            f"{channel}: {condition.problem}"
            for minute_ns, condition in zip(minutes_ns.tolist(), screened.conditions, strict=True)
            if condition.problem and minute_ns // BLOCK == block
        ]
        in_use = [part.epoch for part in screened.calibrated if len(part.runs)]
        for low, high, epoch in responses.periods(channel, low_ns, high_ns):
            azimuth = _AZIMUTHS.get(channel[-1]) if epoch.azimuth_deg is None else epoch.azimuth_deg
            if epoch not in in_use:
                continue
            if not is_pressure and epoch.quantity != "velocity":
                problems.append(f"{channel}: no bearings: its response is not for velocity, in m/s")
            elif not is_pressure and azimuth is None:
                problems.append(f"{channel}: no bearings: the inventory gives it no azimuth")
            else:
                span = (low - found.start_ns) / 1e9, (high - found.start_ns) / 1e9
                found.calibrations.append((span, _tabulated(epoch, found.rate_hz, azimuth)))
        return found, intact


@lru_cache(maxsize=1024)
def _tabulated(epoch: Epoch, rate_hz: float, azimuth_deg: float | None) -> Calibration:
    return Calibration(epoch.gain, rate_hz, azimuth_deg)

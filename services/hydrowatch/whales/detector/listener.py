"""Searches a recording that the front end has screened already, as audio is for its levels.

Only the low frequencies are kept of each minute, so a block of any sample rate takes little memory.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Self

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.detections import BLOCK, Detections
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import LATEST, MINUTE
from hydrowatch.waveform import frontend, thinning
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import Segment
from hydrowatch.waveform.stated import StatedEpoch
from hydrowatch.whales.detector.blocks import window
from hydrowatch.whales.detector.sensor import Sensor

_HEADROOM = 1.3
"""The detector looks this far above its highest call type."""
_LOWEST_TOP_HZ = 434


class Listener:
    """Takes screened minutes in time order, one sample rate after another."""

    def __init__(self, sensor: Sensor, epoch: StatedEpoch, settings: Settings, blocks: range) -> None:
        self._sensor, self._epoch, self._settings, self._blocks = sensor, epoch, settings, blocks
        self._top_hz = max(_LOWEST_TOP_HZ, _HEADROOM * max(kind.high_hz for kind in sensor.preset))
        self._found: dict[int, Detections] = {}
        self._problems: dict[int, str] = {}
        self._begin(0)

    @classmethod
    def each(
        cls, channel: str, epoch: StatedEpoch, settings: Settings, start_ns: int, end_ns: int
    ) -> list[Self]:
        """Return a listener for each sensor whose pressure channel this is."""
        return [
            cls(
                Sensor(site_name, name, [channel], site.sought),
                epoch,
                settings,
                range(start_ns // BLOCK, end_ns // BLOCK),
            )
            for site_name, site in settings.detector.sites.items()
            for name, channels in site.sensors.items()
            if channel_name(channels[0]) == channel
        ]

    def hear(self, screened: frontend.Screened) -> None:
        if screened.rate_hz != self._rate_hz:
            self._search(LATEST)
            self._begin(screened.rate_hz)
        self._kept += [self._thin(segment) for segment in screened.series.segments()]
        for start_ns, end_ns in screened.unusable():
            for segment in self._kept:
                segment.cut(start_ns - self._reach_ns, end_ns + self._reach_ns).samples[:] = np.nan
        for minute_ns, condition in zip(screened.minutes_ns.tolist(), screened.conditions, strict=True):
            if condition.problem:
                self._problems[minute_ns // BLOCK] = f"{self._sensor.channels[0]}: {condition.problem}"
        self._search(int(screened.minutes_ns[-1]) + MINUTE)

    def finish(self) -> list[Detections]:
        self._search(LATEST)
        return list(self._found.values())

    def _begin(self, rate_hz: float) -> None:
        self._rate_hz, self._step = rate_hz, thinning.step_for(rate_hz, self._top_hz)
        self._reach_ns = round(thinning.reach(self._step) * 1e9 / max(rate_hz, 1))
        self._waiting, self._kept = list(self._blocks), list[Segment]()
        self._unused = Segment(0, 1, np.empty(0, np.float32))
        """The last samples, which the filter needs again with those that follow."""

    def _thin(self, segment: Segment) -> Segment:
        if self._step == 1:
            return segment._replace(samples=segment.samples.astype(np.float64))
        if abs(segment.start_ns - self._unused.end_ns) * self._rate_hz < 0.5e9:
            segment = self._unused._replace(samples=np.concatenate([self._unused.samples, segment.samples]))
        kept = thinning.thin(segment.samples, self._step)
        used = len(kept) * self._step
        self._unused = Segment(segment.time_ns(used), self._rate_hz, segment.samples[used:].copy())
        return Segment(segment.start_ns + self._reach_ns, self._rate_hz / self._step, kept)

    def _search(self, heard_until_ns: int) -> None:
        """Search the blocks whose windows are over. Of two sample rates, the one that covers more holds."""
        channel = self._sensor.channels[0]
        while self._waiting and window(self._waiting[0])[1] < heard_until_ns:
            block = self._waiting.pop(0)
            self._kept = [segment for segment in self._kept if segment.end_ns > window(block)[0]]
            series = frontend.read_segments(self._kept, *window(block))
            epoch = _thinned(self._epoch, self._rate_hz, self._step)
            responses = Responses([], self._settings.levels, {channel: [epoch]})
            heard = self._sensor.search(block, {channel: series}.get, responses).heard
            if heard and heard.coverage >= self._found.get(block, heard).coverage:
                heard.problem = heard.problem or self._problems.get(block)
                self._found[block] = heard


@lru_cache(maxsize=1000)
def _thinned(epoch: StatedEpoch, rate_hz: float, step: int) -> StatedEpoch:
    return replace(epoch, thinned=(rate_hz, step))

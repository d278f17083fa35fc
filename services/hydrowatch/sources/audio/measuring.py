"""From a stretch of one recorder's files to finished minutes and detections. Each sample is read once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hydrowatch.core import spans
from hydrowatch.core.config import Settings
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.detections import SearchedBlock
from hydrowatch.core.messages.incidents import Position
from hydrowatch.core.messages.recordings import StatedCalibration
from hydrowatch.core.messages.stretches import FinishedMinute, MeasuredStretch, Run
from hydrowatch.core.storage import File
from hydrowatch.core.times import HOUR, MINUTE, SECOND
from hydrowatch.noise.levels import minutes
from hydrowatch.sources.audio.reading import ClipReader
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.sources.audio.stretches import Stretch
from hydrowatch.waveform import frontend
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.stated import Curve, StatedEpoch


@dataclass
class Measured:
    messages: list[Message]
    warnings: list[str]
    damaged: set[File]
    """The files of which some samples could not be read."""


def measure(stretch: Stretch, settings: Settings, replayed: bool) -> Measured:
    """This is pure, but for reading the files, so it runs in any thread or process."""
    recorder, channel = stretch.recorder, stretch.recorder.channel
    result = MeasuredStretch(channel=channel, replayed=replayed, runs=_runs(stretch))
    finished: dict[int, FinishedMinute] = {}
    messages: list[Message] = [result, *_places(stretch)]
    with ClipReader(recorder, stretch.clips) as reader:
        epoch = _epoch(recorder.curve, recorder.calibration, reader.full_count)
        responses = Responses([], settings.levels, {channel: [epoch]})
        listeners = []
        if channel in settings.detector.channels:
            from hydrowatch.whales.detector.listener import Listener

            listeners = Listener.each(channel, epoch, settings, stretch.start_ns, stretch.end_ns)
        for block in _screened(stretch, reader, responses, settings.levels):
            if stretch.start_ns <= block.minutes_ns[0] < stretch.end_ns:
                result.rate_hz = block.rate_hz
                result.bands_left_out = minutes.bands_left_out(
                    channel, block.rate_hz, stretch.start_ns, responses, settings.levels
                )
                if block.rate_hz >= minutes.slowest_rate_hz(settings.levels):
                    _, problems = minutes.measure(channel, [block], settings.levels, finished)
                    result.problem = next(iter(problems.values()), result.problem)
            for listener in listeners:
                listener.hear(block)
            del block  # A minute can take a hundred megabytes.
        for listener in listeners:
            messages += [SearchedBlock(sensor=f"{h.site}/{h.sensor}", heard=h) for h in listener.finish()]
    result.minutes = [finished[time_ns] for time_ns in sorted(finished)]
    result.records, result.skipped = len(finished), bool(result.rate_hz and not finished)
    warnings = list(reader.warnings.values())
    if len(finished) > 2 and all(minute.result.quality == "low-coverage" for minute in result.minutes):
        warnings.append(f"{channel}: its recordings fill too little of each minute. See levels.min_coverage")
    return Measured(messages, warnings, reader.damaged)


def stated_calibration(recorder: Recorder) -> StatedCalibration:
    hz, db = map(list, recorder.curve)
    return StatedCalibration(channel=recorder.channel, calibration=recorder.calibration, hz=hz, db=db)


@lru_cache(maxsize=1000)
def _epoch(curve: Curve, name: str, full_count: int) -> StatedEpoch:
    """Return the same object each time, because what is worked out from an epoch is cached by it."""
    return StatedEpoch.of_curve(curve, name, full_count)


def _screened(
    stretch: Stretch, reader: ClipReader, responses: Responses, settings: LevelsSettings
) -> Iterator[frontend.Screened]:
    """Yield a few minutes at a time: all from the stretch itself or all from one of its margins."""
    edges_ns = [stretch.start_ns, stretch.end_ns]
    for rate_hz in sorted({clip.header.rate_hz for clip in stretch.clips}):
        touched = stretch.minutes_ns(rate_hz)
        for part in np.split(touched, touched.searchsorted(edges_ns)):
            for block_ns in minutes.blocks_of(part, rate_hz):
                series = reader.read(rate_hz, int(block_ns[0]), int(block_ns[-1]) + MINUTE)
                held = series.place(block_ns + MINUTE) > series.place(block_ns)
                if held.any():
                    channel = stretch.recorder.channel
                    yield frontend.screen(
                        channel, series, float(rate_hz), block_ns[held], responses, settings.min_coverage
                    )
                del series


def _places(stretch: Stretch) -> list[Message]:
    """Return where the deployment lay. For the channel's position, the latest data holds."""
    recorder = stretch.recorder
    channel, latitude, longitude = recorder.channel, recorder.latitude, recorder.longitude
    if latitude is None or longitude is None:
        return []
    hour_ns = stretch.start_ns // HOUR * HOUR
    place = Position(channel=channel, latitude=latitude, longitude=longitude, depth_m=recorder.depth_m)
    place.calibration, place.time_ns, place.revision = recorder.calibration, hour_ns, hour_ns // 1000
    return [place]


def _runs(stretch: Stretch) -> list[Run]:
    """Only what is new counts in the channel's health, which would take the rest for an overlap."""
    own = (spans.intersection([stretch.span_ns(clip)], stretch.new) for clip in stretch.clips)
    return [Run(start_ns, end_ns, slack_ns=SECOND) for parts in own for start_ns, end_ns in parts]

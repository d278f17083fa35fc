"""Jobs that read WAV and FLAC files: an hour of one recorder's track each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.service import Context
from hydrowatch.core.storage import File
from hydrowatch.runtime.archive.jobs import Job, Outcome, widen
from hydrowatch.sources.audio.clips import lay_out
from hydrowatch.sources.audio.recorders import Recorder, recorders_of
from hydrowatch.sources.audio.stretches import Stretch, by_hour


@dataclass(frozen=True)
class AudioHour:
    stretch: Stretch

    @property
    def name(self) -> str:
        return f"{self.files[0].url} as {self.stretch.recorder.channel} at {times.iso(self._start_ns)}"

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(clip.file for clip in self.stretch.clips)

    @property
    def recipe(self) -> str:
        starts_ns = [clip.start_ns for clip in self.stretch.clips]
        return f"audio {self.stretch.recorder.method} {self.stretch.start_ns} {starts_ns}"

    @property
    def starts_ns(self) -> dict[tuple[str, str], int]:
        channel = self.stretch.recorder.channel
        return {(channel, clip.file.url): clip.start_ns for clip in self.stretch.clips}

    @property
    def _start_ns(self) -> int:
        return max(self.stretch.start_ns, self.stretch.recorder.start_ns)

    def run(self, context: Context) -> Iterator[Outcome]:
        from hydrowatch.sources.audio.measuring import measure

        measured = measure(self.stretch, context.settings, replayed=True)
        # In a bucket, what looks like damage may be a request that failed.
        provisional = measured.damaged and self.files[0].in_bucket
        outcome = Outcome(measured.messages, problems=measured.warnings, provisional=provisional)
        for start_ns, end_ns in map(self.stretch.span_ns, self.stretch.clips):
            if start_ns < end_ns:
                widen(outcome.spans, {self.stretch.recorder.channel: (start_ns, end_ns)})
        yield outcome


class Plan(NamedTuple):
    jobs: list[Job]
    warnings: list[str]
    failures: list[str]
    undeployed: dict[str, list[tuple[int, int]]]
    """For each channel that has files, the parts of their time that no deployment's dates hold."""


def plan(files: Sequence[File], settings: Settings) -> Plan:
    """Read the files' names and headers, and return the jobs in time order."""
    recorders = recorders_of(settings.audio)
    timeline = lay_out(files, recorders)
    stretches = [s for recorder, clips in timeline.clips.items() for s in by_hour(recorder, clips, settings)]
    stretches.sort(key=lambda stretch: stretch.start_ns)
    cut_short = {
        clip.file: "cut short or never closed. All the sound that is there is used"
        for clips in timeline.clips.values()
        for clip in clips
        if clip.header.unfinished
    }
    return Plan(
        [AudioHour(stretch) for stretch in stretches],
        timeline.warnings + _by_cause(timeline.unreadable | cut_short),
        _by_cause(timeline.refused),
        {
            channel: list(_undeployed(*span, [one for one in recorders if one.channel == channel]))
            for channel, span in timeline.recorded.items()
        },
    )


def _undeployed(start_ns: int, end_ns: int, recorders: list[Recorder]) -> Iterator[tuple[int, int]]:
    for first_ns, last_ns in [*sorted((one.start_ns, one.end_ns) for one in recorders), (end_ns, end_ns)]:
        if start_ns < min(first_ns, end_ns):
            yield start_ns, min(first_ns, end_ns)
        start_ns = max(start_ns, last_ns)


def _by_cause(causes: dict[File, str]) -> list[str]:
    """Name the first few files for each cause, as a wrong pattern concerns thousands."""
    files: dict[str, list[File]] = {}
    for file, cause in causes.items():
        files.setdefault(cause, []).append(file)
    return [
        f"{', '.join(map(str, own[:3]))}{f' and {len(own) - 3:,} more' * (len(own) > 3)}: {cause}"
        for cause, own in files.items()
    ]

"""Jobs that read WAV and FLAC files: up to an hour of one recorder's track each."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from msgspec.structs import replace

from hydrowatch.core import spans, times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.service import Context
from hydrowatch.core.spans import Span
from hydrowatch.core.storage import File, digest
from hydrowatch.runtime.archive.jobs import Job, Outcome
from hydrowatch.runtime.archive.memory import Memory
from hydrowatch.runtime.archive.tally import Tally
from hydrowatch.sources.audio.clips import Clip, Timeline, lay_out
from hydrowatch.sources.audio.files import read_header
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.sources.audio.stretches import Stretch, by_hour, results_reach
from hydrowatch.sources.describing import describe_clip, describe_undeployed
from hydrowatch.sources.recordings import DETECTOR_MARGIN_NS


def jobs(files: Sequence[File], memory: Memory, settings: Settings, again: bool, tally: Tally) -> list[Job]:
    """Read the files' names and headers, and return the jobs for those that need measuring, in time order.

    Files that earlier replays have read are laid out too, where they share a minute or a block with these.
    """
    recordings, named = memory.recordings, set(files)
    in_order = sorted(recordings.rows.values(), key=lambda row: row.read_ns)
    starts_ns = {(row.url, row.method.partition(" ")[2]): row.start_ns for row in in_order if row.track}
    laid_out = partial(lay_out, recorders=memory.recorders, header_of=cache(read_header), before=starts_ns)
    own = laid_out(files)
    timeline = laid_out([*files, *near]) if (near := _neighbours(own, memory, settings)) else own

    stretches = []
    for recorder, clips in timeline.clips.items():
        wanted: dict[Clip, Span] = {}
        for clip in clips:
            _recognise(recorder, clip, memory)
            redone, fits = again and clip.file in named, partial(_describes, recorder, clip, memory)
            if not redone and (rows := memory.recall(clip.file, fits)):
                tally.skip(rows if clip.file in named else [])
            else:
                wanted[clip] = clip.start_ns, clip.end_ns
        stretches += by_hour(recorder, clips, wanted, settings)
    for row in describe_undeployed(own, recordings):
        memory.remember(row)
    cut_short = {
        clip.file: "cut short, damaged or never closed. Its sound is used as far as it can be read"
        for clips in own.clips.values()
        for clip in clips
        if clip.header.unfinished
    }
    tally.problems |= dict.fromkeys(own.warnings + _by_cause(own.unreadable | cut_short))
    tally.recorders |= {stretch.recorder: None for stretch in stretches}
    tally.refused += _by_cause(own.refused)
    return [
        _job(one, memory.method(one.recorder.method)) for one in sorted(stretches, key=lambda s: s.start_ns)
    ]


def _neighbours(timeline: Timeline, memory: Memory, settings: Settings) -> list[File]:
    """Return the other files that lie just beside those of the timeline, and are still as they were read."""
    urls, found = {clip.file.url for clips in timeline.clips.values() for clip in clips}, set()
    others = [row for row in memory.recordings.rows.values() if row.track and row.url not in urls]
    for recorder, clips in timeline.clips.items():
        held = spans.union((clip.start_ns, clip.end_ns) for clip in clips)
        near = spans.widened(results_reach(recorder.channel, held, settings), 1, DETECTOR_MARGIN_NS)
        for row in others:
            inner = [(row.start_ns + 2 * times.SECOND, row.end_ns - 2 * times.SECOND)]
            if row.channel == recorder.channel and spans.intersection(row.spans, near):
                found.add(None if spans.intersection(inner, held) else memory.unchanged_file(row))
    return [file for file in found if file]


def _recognise(recorder: Recorder, clip: Clip, memory: Memory) -> None:
    """Complete a row from 0.2.0, which has only the start, if the file has since got another time."""
    old = memory.recordings.rows.get(digest(recorder.channel, clip.file.url))
    if old and not old.url and abs(old.start_ns - clip.start_ns) > 2 * times.SECOND:
        row = describe_clip(recorder, clip._replace(start_ns=old.start_ns))
        memory.amend(replace(row, id=old.id, revision=old.revision + 1, complete=False))


def _describes(recorder: Recorder, clip: Clip, memory: Memory, row: RecordedFile) -> bool:
    return row.start_ns == clip.start_ns and row.method == memory.method(recorder.method)


def _job(stretch: Stretch, method: str) -> Job:
    files = tuple(clip.file for clip in stretch.clips)
    name = f"{files[0].url} as {stretch.recorder.channel} at {times.iso(stretch.start_ns)}"
    return Job(partial(_measure, stretch, method), name, files, tuple(clip.file for clip in stretch.closes))


def _measure(stretch: Stretch, method: str, context: Context) -> Iterator[Outcome]:
    from hydrowatch.sources.audio.measuring import measure, stated_calibration

    rows = [replace(describe_clip(stretch.recorder, clip), method=method) for clip in stretch.closes]
    measured = measure(stretch, context.settings, replayed=True)
    yield Outcome(
        [*measured.messages, stated_calibration(stretch.recorder)], rows, problems=measured.warnings
    )
    for file in measured.damaged:  # In a bucket, what looks like damage may be a request that failed.
        yield Outcome(url=file.url, damaged=True, provisional=file.in_bucket)


def _by_cause(causes: dict[File, str]) -> list[str]:
    """Name the first few files for each cause, as a wrong pattern concerns thousands."""
    files: dict[str, list[File]] = {}
    for file, cause in causes.items():
        files.setdefault(cause, []).append(file)
    return [
        f"{', '.join(map(str, own[:3]))}{f' and {len(own) - 3:,} more' * (len(own) > 3)}: {cause}"
        for cause, own in files.items()
    ]

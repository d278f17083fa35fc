"""Replays an archive: has the new and changed files measured, and takes back what they correct.

The numerical libraries are imported only when there is work to do, so an unchanged archive is quick.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hydrowatch.core import spans
from hydrowatch.core.messages.corrections import Removal
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.service import Context
from hydrowatch.core.stamps import is_audio
from hydrowatch.core.storage import File
from hydrowatch.core.times import MINUTE
from hydrowatch.runtime.archive.destinations import Destination, open_destination
from hydrowatch.runtime.archive.jobs import Job, Outcome
from hydrowatch.runtime.archive.memory import Memory
from hydrowatch.runtime.archive.tally import Tally
from hydrowatch.runtime.archive.workers import Cluster, Workers, local_workers
from hydrowatch.runtime.recordings import stored_recordings
from hydrowatch.sources.corrections import find_corrections
from hydrowatch.sources.recordings import Recordings
from hydrowatch.waveform.responses import responses_of

if TYPE_CHECKING:
    from hydrowatch.runtime.archive.data_centre import Piece

_COMMIT_EVERY_S = 2.0
_MOST_UNREACHABLE = 5
"""A replay stops when this many jobs in a row have failed to reach their server."""

ProgressBar = Callable[[int], AbstractContextManager[Callable[[int], None]]]


def replay(
    context: Context,
    files: Sequence[File],
    pieces: Sequence["Piece"] = (),
    *,
    processes: int = 1,
    scheduler: str | None = None,
    again: bool = False,
    progress_bar: ProgressBar = lambda total: nullcontext(lambda done: None),
) -> Tally:
    """Measure files, or a data centre's pieces. With ``again``, those that are remembered are read too.

    It commits as the work goes on, so that it can be interrupted and repeated.
    """
    with ExitStack() as stack:
        workers = Cluster(context, scheduler) if scheduler else local_workers(context, processes)
        stack.enter_context(closing(workers))
        memory = Memory(context, Recordings(context.settings))
        destination = stack.enter_context(open_destination(context))
        memory.recordings.load(*stored_recordings(context.settings))
        run = _Replay(context, memory, workers, destination, progress_bar, pieces)
        run.read([*files, *(piece.file for piece in pieces)], again)
        while run.correct():
            pass
        run.finish()
        if run.complete_shared_minutes():
            run.finish()
    return run.tally


class _Replay:
    def __init__(
        self,
        context: Context,
        memory: Memory,
        workers: Workers,
        destination: Destination,
        progress_bar: ProgressBar,
        pieces: Sequence["Piece"],
    ) -> None:
        self._context, self._memory, self._recordings = context, memory, memory.recordings
        self._workers, self._destination, self._progress_bar = workers, destination, progress_bar
        self._pieces = {piece.file: piece for piece in pieces}
        self.tally = Tally()
        self._files: dict[str, File] = {}
        self._under_way: dict[str, Outcome] = defaultdict(Outcome)
        """All that the jobs have said so far of each file."""
        self._committed_s = time.monotonic()

    def read(self, files: Sequence[File], again: bool) -> None:
        self._files |= {file.url: file for file in files}
        sounds, due = [file for file in files if is_audio(file.name)], []
        for file in (file for file in files if not is_audio(file.name)):
            if not again and (rows := self._memory.recall(file, lambda row: not row.track)):
                self.tally.skip(rows)
            else:
                due.append(file)
        jobs = self._record_jobs(due) if due else []
        jobs += self._audio_jobs(sounds, again) if sounds else []
        if jobs:
            self._do(jobs)

    def correct(self) -> bool:
        """Take back the minutes that these files correct, and read that time again. False means none."""
        rows = [self._recordings.rows[name] for name in self._recordings.present]
        found = find_corrections(
            self._recordings, rows, self._decodes, lambda row: bool(self._file_of(row)), any_file=True
        )
        self.tally.problems |= dict.fromkeys(found.doubts)
        if not found.removals:
            return False
        files = [self._file_of(row) for row in found.reread]
        self._destination.push([*self._memory.take_unsaved(), *found.removals])
        for removal in (removal for removal in found.removals if type(removal) is Removal):
            self._recordings.forget(removal.channel, (removal.start_ns, removal.end_ns))
            self.tally.removed[removal.channel] += (removal.end_ns - removal.start_ns) // MINUTE
        self._read_again(files)
        return True

    def complete_shared_minutes(self) -> bool:
        """Read the files that hold the rest of a minute which is still incomplete. Tells if there were any.

        The services hold the records of such minutes, but not where another process finished them.
        """
        rows = [self._recordings.rows[name] for name in self._recordings.present]
        others = {
            other.id: other
            for row in rows
            if not row.track and row.url in self.tally.files
            for at_ns in {edge_ns - edge_ns % MINUTE for span in row.spans for edge_ns in span}
            for other in self._recordings.during(row.channel, (at_ns, at_ns + MINUTE))
            if other.url not in self.tally.files
            and spans.intersection([(at_ns, at_ns + MINUTE)], other.spans)
            and self._destination.is_incomplete(row.channel, at_ns)
        }
        return self._read_again(map(self._file_of, others.values()))

    def finish(self) -> None:
        self._destination.push(self._memory.take_unsaved())
        self.tally.note(self._destination.finish())
        if self.tally.recorders and (stale := self._destination.stale_positions(self.tally.recorders)):
            self._destination.push(stale)
            self._destination.finish()

    def _record_jobs(self, files: list[File]) -> list[Job]:
        from hydrowatch.runtime.archive import miniseed

        responses_of(self._context)  # an unreadable inventory stops the replay here, and not each job
        fetched = [Job(self._pieces[f].run, f.label, (f,), (f,)) for f in files if f in self._pieces]
        stored = [file for file in files if file not in self._pieces]
        if self._context.settings.kafka.servers:
            return [*fetched, *miniseed.describing_jobs(stored)]
        return [*fetched, *miniseed.jobs(stored, self._workers.shared)]

    def _audio_jobs(self, files: list[File], again: bool) -> list[Job]:
        from hydrowatch.runtime.archive import audio

        return audio.jobs(files, self._memory, self._context.settings, again, self.tally)

    def _file_of(self, row: RecordedFile) -> File | None:
        """Return the file of a row, if reading it would give that row again."""
        if row.id in self._recordings.present and row.url in self._files:
            return self._files[row.url]
        return self._memory.unchanged_file(row)

    def _decodes(self, row: RecordedFile) -> bool:
        from hydrowatch.sources.describing import decodes

        return bool(row.track or self._pieces) or decodes(self._files[row.url], row.channel)

    def _read_again(self, files: Iterable[File | None]) -> bool:
        found = list(dict.fromkeys(filter(None, files)))
        self._recordings.present -= {row.id for file in found for row in self._recordings.at(file.url)}
        self.read(found, again=True)
        return bool(found)

    def _do(self, jobs: list[Job]) -> None:
        most = self._context.settings.archive.connections if self._pieces else None
        unreachable = 0
        with self._progress_bar(sum(file.size or 1 for job in jobs for file in job.finishes)) as advance:
            for job, outcomes in self._workers.run(jobs, most):
                lost = [self._take(job, outcome) for outcome in outcomes]
                for file in job.finishes:
                    self._remember(file)
                advance(sum(file.size or 1 for file in job.finishes))
                self._commit_if_due()
                unreachable = unreachable + 1 if any(lost) else 0
                if unreachable == _MOST_UNREACHABLE:
                    self.tally.failures.append("the server cannot be reached, so the rest was not tried")
                    return

    def _take(self, job: Job, outcome: Outcome) -> bool:
        """Pass an outcome on, and note it under its files. Returns whether its server was unreachable."""
        self.tally.read(outcome)
        problems = outcome.problems
        if outcome.messages:
            problems = problems + self.tally.note(self._destination.push(outcome.messages))
            self._commit_if_due()
        for row in outcome.recorded:
            self._under_way[row.url].recorded.append(row)
        for url in [outcome.url] if outcome.url else [file.url for file in job.files]:
            so_far = self._under_way[url]
            so_far.content = outcome.content or so_far.content
            so_far.problems += [problem for problem in problems if problem not in so_far.problems]
            so_far.provisional |= outcome.provisional or bool(outcome.failure)
            so_far.damaged |= outcome.damaged or bool(outcome.failure)
        return outcome.unreachable

    def _remember(self, file: File) -> None:
        from hydrowatch.sources.describing import joined

        found = self._under_way[file.url]
        rows = found.recorded if is_audio(file.name) else joined(found.recorded, found.content)
        problems, complete = found.problems[:10], not found.provisional
        for row in rows:
            self._memory.remember(replace(row, problems=problems, complete=complete, flawed=found.damaged))
        found.recorded = []

    def _commit_if_due(self) -> None:
        if self._destination.full or time.monotonic() - self._committed_s > _COMMIT_EVERY_S:
            self._destination.push(self._memory.take_unsaved())
            self._destination.commit()
            self._committed_s = time.monotonic()

"""Replays an archive: skips the jobs that are remembered, has the others done, and stores their results."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext

from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.archive import miniseed
from hydrowatch.runtime.archive.destinations import Destination, open_destination
from hydrowatch.runtime.archive.jobs import Job, Outcome, Task, task_each, widen
from hydrowatch.runtime.archive.memory import Done, Memory, inventory_digest, size_of
from hydrowatch.runtime.archive.tally import Tally
from hydrowatch.runtime.archive.workers import Cluster, Processes, Workers
from hydrowatch.waveform.responses import responses_of

_COMMIT_EVERY_S = 2.0
_MOST_UNREACHABLE = 5
"""A replay stops when this many jobs in a row have failed to reach their server."""

ProgressBar = Callable[[int], AbstractContextManager[Callable[[int], None]]]


def replay(
    context: Context,
    jobs: list[Job],
    *,
    processes: int = 1,
    scheduler: str | None = None,
    again: bool = False,
    most_at_once: int | None = None,
    progress_bar: ProgressBar = lambda total: nullcontext(lambda done: None),
) -> Tally:
    """Commit as the work goes on, so that a replay can be interrupted and repeated.

    With ``again``, remembered jobs are done too.
    """
    with ExitStack() as stack:
        if scheduler:
            workers: Workers = Cluster(context, scheduler)
        else:
            workers = Processes(context, processes) if processes > 1 else Workers(context)
        stack.enter_context(closing(workers))
        if processes > 1:  # the detector's blocks are searched in this process
            context.map = stack.enter_context(ThreadPoolExecutor(processes)).map
        inventory = inventory_digest(context)
        database = stack.enter_context(Database(context.settings.db, create=True))
        destination = stack.enter_context(open_destination(database, context))
        run = _Replay(Memory(database, context, inventory), workers, destination, most_at_once)
        skipped = {} if again else run.recall(jobs)
        if new := [job for job in jobs if job.name not in skipped]:
            responses_of(context)  # an unreadable inventory stops the replay here, and not each job
            run.tally.problems |= dict.fromkeys(run.memory.moved(new))
            run.do(new, progress_bar)
        if displaced := run.memory.displaced(job for job in jobs if job.name in skipped):
            run.do(displaced, progress_bar)
        for job in displaced:
            del skipped[job.name]
        run.tally.skip(skipped.values())
        run.tally.note(destination.finish(run.memory.take_changes()))
    return run.tally


class _Replay:
    def __init__(self, memory: Memory, workers: Workers, destination: Destination, most: int | None) -> None:
        self.memory, self._workers, self._destination, self._most = memory, workers, destination, most
        self.tally = Tally()
        self._under_way: dict[str, Done] = defaultdict(Done)
        self._provisional: set[str] = set()
        self._committed_s, self._unreachable = time.monotonic(), 0

    def recall(self, jobs: list[Job]) -> dict[str, Done]:
        """Find the jobs that need not be done: by their files' stamps, and then by their content."""
        known = {job.name: done for job in jobs if (done := self.memory.recall(job))}
        doubtful = [job for job in jobs if job.name not in known and self.memory.may_be_known(job)]
        digests_only = (Task(_nothing, (job,), (), job.name) for job in doubtful)
        for task, outcomes in self._workers.run(digests_only):
            for outcome in outcomes:
                if outcome.content and (done := self.memory.recall(task.begins[0], outcome.content)):
                    known[task.name] = done
        return known

    def do(self, jobs: list[Job], progress_bar: ProgressBar) -> None:
        with progress_bar(sum(size_of(job) or 1 for job in jobs)) as advance:
            for task, outcomes in self._workers.run(self._tasks(jobs), self._most):
                unreachable = [self._take(task, outcome) for outcome in outcomes]
                for job in task.ends:
                    done = self._under_way.pop(job.name, Done())
                    self.memory.finished(job, done, lasting=job.name not in self._provisional)
                    self.tally.done(job)
                    advance(size_of(job) or 1)
                self._commit_if_due()
                self._unreachable = self._unreachable + 1 if any(unreachable) else 0
                if self._unreachable == _MOST_UNREACHABLE:
                    self.tally.failures.append("the server cannot be reached, so the rest was not tried")
                    return

    def _tasks(self, jobs: list[Job]) -> Iterator[Task]:
        if files := [job for job in jobs if isinstance(job, miniseed.MiniseedFile)]:
            yield from miniseed.tasks(list(files), self._workers.shared)
        yield from task_each(job for job in jobs if not isinstance(job, miniseed.MiniseedFile))

    def _take(self, task: Task, outcome: Outcome) -> bool:
        """Pass an outcome on, and note it under its job. Returns whether its server was unreachable."""
        name = outcome.job or task.name
        done = self._under_way[name]
        done.content = outcome.content or done.content
        done.problems += outcome.problems
        widen(done.spans, outcome.spans)
        if outcome.provisional or outcome.failure:
            self._provisional |= {name, *(job.name for job in task.ends if outcome.lost)}
        self.tally.read(outcome)
        if outcome.messages:
            problems = self.tally.note(self._destination.push(outcome.messages))
            done.problems += [problem for problem in problems if problem not in done.problems]
            self._commit_if_due()
        return outcome.unreachable

    def _commit_if_due(self) -> None:
        if self._destination.full or time.monotonic() - self._committed_s > _COMMIT_EVERY_S:
            self._destination.commit(self.memory.take_changes())
            self._committed_s = time.monotonic()


def _nothing(context: Context) -> Iterable[Outcome]:
    return ()

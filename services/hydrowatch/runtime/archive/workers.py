"""Runs jobs in this process, in several, or on a Dask cluster, and hands back their outcomes in order."""

import logging
import multiprocessing
import pickle
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Any

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError, InputError, StoreError, missing_extra
from hydrowatch.core.processes import can_fork, start_pool
from hydrowatch.core.service import Context
from hydrowatch.core.stamps import is_audio
from hydrowatch.runtime.archive.jobs import Job, Outcome

log = logging.getLogger(__name__)

_MOST_RESULT_BYTES = 2**28
_CLUSTER_WAIT_S = 60


def perform(job: Job, context: Context) -> Iterator[Outcome]:
    """Do a job, and report an error as its failure."""
    try:
        yield from job.run(context)
    except (HydrowatchError, OSError) as error:
        yield Outcome(failure=f"{job.name}: {error}")
    except Exception as error:
        log.debug("%s failed", job.name, exc_info=error)
        yield Outcome(failure=f"{job.name}: {error!r}")


class Workers:
    """Does each job in this process, as its outcomes are asked for."""

    shared = False

    def __init__(self, context: Context) -> None:
        self._context = context

    def run(self, jobs: list[Job], most: int | None = None) -> Iterator[tuple[Job, Iterable[Outcome]]]:
        """Yield each job with its outcomes. No more than ``most`` jobs are under way at a time."""
        return ((job, perform(job, self._context)) for job in jobs)

    def close(self) -> None:
        """Stop whatever is under way."""


class _Remote(Workers, ABC):
    shared = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        context.map = self.map

    def run(self, jobs: list[Job], most: int | None = None) -> Iterator[tuple[Job, Iterable[Outcome]]]:
        waiting, coming = deque(jobs), deque[tuple[Job, Any]]()

        def fill() -> None:
            while waiting and len(coming) < min(2 * self._slots() + 1, most or 2**20):
                coming.append((waiting[0], self._submit(waiting.popleft())))

        if self._does_first(jobs):
            outcomes, head = perform(waiting.popleft(), self._context), []
            for outcome in outcomes:
                head.append(outcome)
                if outcome.messages:
                    break
            fill()
            yield jobs[0], chain(head, outcomes)
        fill()
        while coming:
            job, future = coming.popleft()
            parts = self._result(job, future)
            if parts is None:
                yield job, perform(job, self._context)
                fill()
            else:
                fill()
                yield job, map(pickle.loads, parts)

    def map(self, calls: list[Callable[[Context], Any]]) -> Iterator[Any]:
        """Yield what each function returns for a worker's context. This is ``Context.map``."""
        jobs = [Job(partial(_returning, call), "a service's work", (), ()) for call in calls]
        for job, future in [(job, self._submit(job)) for job in jobs]:
            try:
                (outcome,) = map(pickle.loads, self._result(job, future) or _killed(job))
            except HydrowatchError as error:
                outcome = Outcome(failure=str(error))
            if outcome.failure:  # A runner would take any other kind of error for a fault of the records.
                raise StoreError(outcome.failure)
            yield outcome.returned

    def _does_first(self, jobs: list[Job]) -> bool:
        """Tell whether this process does the first job. The workers then start at its first results."""
        return False

    @abstractmethod
    def _slots(self) -> int: ...

    @abstractmethod
    def _submit(self, job: Job) -> Any: ...

    @abstractmethod
    def _result(self, job: Job, future: Any) -> list[bytes] | None: ...


def _collect(job: Job, context: Context) -> list[bytes] | None:
    """Return a job's pickled outcomes, or None if they are too large to hold: the replay then does it."""
    parts, size = [], 0
    for outcome in perform(job, context):
        parts.append(pickle.dumps(outcome))
        if (size := size + len(parts[-1])) > _MOST_RESULT_BYTES:
            return None
    return parts


def _returning(call: Callable[[Context], Any], context: Context) -> Iterator[Outcome]:
    yield Outcome(returned=call(context))


def _killed(job: Job) -> list[bytes]:
    failure = f"{job.name}: each worker that took it died, perhaps for lack of memory"
    return [pickle.dumps(Outcome(failure=failure))]


class Processes(_Remote):
    """When a process dies, its pool is lost. Each of its jobs is then tried alone, to find the cause."""

    def __init__(self, context: Context, count: int) -> None:
        super().__init__(context)
        self._count = count
        self._pool: ProcessPoolExecutor | None = None

    def close(self) -> None:
        if self._pool:
            for process in multiprocessing.active_children():
                process.terminate()
            self._pool.shutdown(cancel_futures=True)  # A pool that is still closing fails at Python's exit.

    def _does_first(self, jobs: list[Job]) -> bool:
        """Forked workers inherit what it has loaded. An hour of audio would keep them waiting too long."""
        return len(jobs) == 1 or (not self._pool and can_fork() and not is_audio(jobs[0].files[0].name))

    def _slots(self) -> int:
        return self._count

    def _submit(self, job: Job) -> Future[list[bytes] | None]:
        if self._pool:
            with suppress(BrokenExecutor):
                return self._pool.submit(_collect_here, job)
        self._pool = self._start(self._count)
        return self._pool.submit(_collect_here, job)

    def _result(self, job: Job, future: Future[list[bytes] | None]) -> list[bytes] | None:
        with suppress(BrokenExecutor):
            return future.result()
        log.warning("a worker has died, so %s is done again", job.name)
        for _ in range(2):
            with self._start(1) as alone, suppress(BrokenExecutor):
                return alone.submit(_collect_here, job).result()
        return _killed(job)

    def _start(self, count: int) -> ProcessPoolExecutor:
        needed = Context(self._context.settings, responses=self._context.responses)
        return start_pool(count, partial(_adopt, needed))


def local_workers(context: Context, count: int) -> Workers:
    """Return workers on this machine. No process starts before it has something to do."""
    return Processes(context, count) if count > 1 else Workers(context)


_process_context: Context


def _adopt(context: Context) -> None:
    global _process_context
    _process_context = context


def _collect_here(job: Job) -> list[bytes] | None:
    return _collect(job, _process_context)


class Cluster(_Remote):
    """Dask gives a dead worker's jobs to another worker, and gives a job up after a few deaths.

    It counts a death against every job that the worker had in its queue. So a job that it has given up is
    tried again alone, to find the cause.
    """

    def __init__(self, context: Context, address: str) -> None:
        super().__init__(context)
        try:
            from distributed import Client
        except ImportError:
            raise missing_extra("cluster", "--scheduler") from None
        self._address = address
        self._shared_context: Any = None
        self._under_way: list[Any] = []
        try:
            self._client = Client(address, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None

    def close(self) -> None:
        self._client.close()

    def _slots(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def _submit(self, job: Job) -> Any:
        if self._shared_context is None or self._shared_context.status == "error":
            self._shared_context = self._prepare()
        # Dask would search a tuple for tasks of its own.
        future = self._client.submit(_collect_pickled, pickle.dumps(job), self._shared_context, pure=False)
        self._under_way = [*(other for other in self._under_way if not other.done()), future]
        return future

    def _prepare(self) -> Any:
        """Send the workers what they need. That holds no password, as a cluster may be shared."""
        from hydrowatch.waveform.responses import responses_of

        settings = Settings(levels=self._context.settings.levels, detector=self._context.settings.detector)
        try:
            needed = pickle.dumps(Context(settings, responses=responses_of(self._context)))
            future = self._client.submit(_load_context, needed, version("hydrowatch"), pure=False)
            if error := self._error_of(future):
                raise error
        except Exception as error:
            raise InputError(
                f"the cluster at {self._address} cannot do the work: {error}. It needs a worker, and "
                f"hydrowatch {version('hydrowatch')} on the scheduler and on every worker"
            ) from None
        return future

    def _result(self, job: Job, future: Any) -> list[bytes] | None:
        from distributed import KilledWorker

        try:
            if isinstance(self._error_of(future), KilledWorker):
                log.warning("workers have died, so %s is done again alone", job.name)
                for other in self._under_way:
                    self._error_of(other)
                self._error_of(future := self._submit(job))
            parts: list[bytes] | None = future.result()
        except KilledWorker:
            return _killed(job)
        except Exception as error:
            raise HydrowatchError(
                f"the cluster at {self._address} has failed at {job.name}: {error!r}. "
                "Repeat the command to go on"
            ) from None
        return parts

    def _error_of(self, future: Any) -> BaseException | None:
        """Wait until a future is done. Dask itself would wait for ever on a cluster without workers."""
        staffed_at, warned = time.monotonic(), False
        while True:
            with suppress(TimeoutError):
                error: BaseException | None = future.exception(timeout=1)
                return error
            if self._client.nthreads():
                staffed_at, warned = time.monotonic(), False
            elif time.monotonic() - staffed_at > _CLUSTER_WAIT_S:
                raise TimeoutError(f"it has had no worker for {_CLUSTER_WAIT_S} s")
            elif not warned:
                log.warning("%s has no worker. Waiting %d s for one", self._address, _CLUSTER_WAIT_S)
                warned = True


def _load_context(setup: bytes, wanted: str) -> Context:
    if version("hydrowatch") != wanted:
        raise HydrowatchError(f"a worker has hydrowatch {version('hydrowatch')}")
    context: Context = pickle.loads(setup)
    return context


def _collect_pickled(job: bytes, context: Context) -> list[bytes] | None:
    return _collect(pickle.loads(job), context)

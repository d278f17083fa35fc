"""Runs tasks in this process, in several, or on a Dask cluster, and hands back their outcomes in order."""

import logging
import multiprocessing
import os
import pickle
import signal
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from itertools import islice
from threading import Thread
from typing import Any

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError, InputError, missing_extra
from hydrowatch.core.service import Context
from hydrowatch.runtime.archive.jobs import Outcome, Task
from hydrowatch.runtime.archive.memory import content_of
from hydrowatch.waveform.responses import responses_of

log = logging.getLogger(__name__)

_MOST_RESULT_BYTES = 2**28
_CLUSTER_WAIT_S = 60


def perform(task: Task, context: Context) -> Iterator[Outcome]:
    """Do a task, and report an error as its failure. Files are digested first, in case they change."""
    try:
        for job in task.begins:
            with suppress(OSError):  # reading the file reports the cause
                yield Outcome(content=content_of(job), job=job.name)
        yield from task.run(context)
    except (HydrowatchError, OSError) as error:
        yield Outcome(failure=f"{task.name}: {error}", lost=True)
    except Exception as error:
        log.debug("%s failed", task.name, exc_info=error)
        yield Outcome(failure=f"{task.name}: {error!r}", lost=True)


class Workers:
    """Does each task in this process, as its outcomes are asked for."""

    shared = False

    def __init__(self, context: Context) -> None:
        self._context = context

    def run(self, tasks: Iterable[Task], most: int | None = None) -> Iterator[tuple[Task, Iterable[Outcome]]]:
        """Yield each task with its outcomes. No more than ``most`` tasks are under way at a time."""
        return ((task, perform(task, self._context)) for task in tasks)

    def close(self) -> None:
        """Stop whatever is under way."""


class _Remote(Workers, ABC):
    shared = True

    def run(self, tasks: Iterable[Task], most: int | None = None) -> Iterator[tuple[Task, Iterable[Outcome]]]:
        tasks = iter(tasks)
        coming: deque[tuple[Task, Any]] = deque()

        def fill() -> None:
            room = min(2 * self._slots() + 1, most or 2**20) - len(coming)
            coming.extend((task, self._submit(task)) for task in islice(tasks, max(room, 0)))

        fill()
        while coming:
            task, future = coming.popleft()
            parts = self._result(task, future)
            if parts is None:
                yield task, perform(task, self._context)
                fill()
            else:
                fill()
                yield task, map(pickle.loads, parts)

    def _setup(self) -> bytes:
        """Return what workers need. It holds no password, as a cluster may be shared."""
        settings = self._context.settings
        needed = Settings(levels=settings.levels, detector=settings.detector)
        return pickle.dumps(Context(needed, responses=responses_of(self._context)))

    @abstractmethod
    def _slots(self) -> int: ...

    @abstractmethod
    def _submit(self, task: Task) -> Any: ...

    @abstractmethod
    def _result(self, task: Task, future: Any) -> list[bytes] | None: ...


def _collect(task: Task, context: Context) -> list[bytes] | None:
    """Return a task's pickled outcomes, or None if they are too large to hold: the replay then does it."""
    parts, size = [], 0
    for outcome in perform(task, context):
        parts.append(pickle.dumps(outcome))
        if (size := size + len(parts[-1])) > _MOST_RESULT_BYTES:
            return None
    return parts


def _killed(task: Task) -> list[bytes]:
    failure = f"{task.name}: each worker that took it died, perhaps for lack of memory"
    return [pickle.dumps(Outcome(failure=failure, lost=True))]


class Processes(_Remote):
    """When a process dies, its pool is lost. Each of its tasks is then tried alone, to find the cause."""

    def __init__(self, context: Context, count: int) -> None:
        super().__init__(context)
        self._count = count
        self._pool: ProcessPoolExecutor | None = None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
            for process in multiprocessing.active_children():
                process.terminate()

    def _slots(self) -> int:
        return self._count

    def _submit(self, task: Task) -> Future[list[bytes] | None]:
        if self._pool:
            with suppress(BrokenExecutor):
                return self._pool.submit(_collect_here, task)
        self._pool = self._start(self._count)
        return self._pool.submit(_collect_here, task)

    def _result(self, task: Task, future: Future[list[bytes] | None]) -> list[bytes] | None:
        with suppress(BrokenExecutor):
            return future.result()
        log.warning("a worker has died, so %s is done again", task.name)
        for _ in range(2):
            with self._start(1) as alone, suppress(BrokenExecutor):
                return alone.submit(_collect_here, task).result()
        return _killed(task)

    def _start(self, count: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _enter, (self._setup(),))


_process_context: Context


def _enter(setup: bytes) -> None:
    """Prepare a worker process. It leaves Ctrl-C to the replay, and ends if the replay is killed."""
    global _process_context
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=follow_parent, daemon=True).start()
    _process_context = pickle.loads(setup)


def _collect_here(task: Task) -> list[bytes] | None:
    return _collect(task, _process_context)


class Cluster(_Remote):
    """Dask gives a dead worker's tasks to another worker, and gives a task up after a few deaths.

    It counts a death against every task that the worker had in its queue. So a task that it has given up is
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

    def _submit(self, task: Task) -> Any:
        if self._shared_context is None or self._shared_context.status == "error":
            self._shared_context = self._prepare()
        # Dask would search a tuple for tasks of its own.
        future = self._client.submit(_collect_pickled, pickle.dumps(task), self._shared_context, pure=False)
        self._under_way = [*(other for other in self._under_way if not other.done()), future]
        return future

    def _prepare(self) -> Any:
        try:
            future = self._client.submit(_load_context, self._setup(), version("hydrowatch"), pure=False)
            if error := self._error_of(future):
                raise error
        except Exception as error:
            raise InputError(
                f"the cluster at {self._address} cannot do the work: {error}. It needs a worker, and "
                f"hydrowatch {version('hydrowatch')} on the scheduler and on every worker"
            ) from None
        return future

    def _result(self, task: Task, future: Any) -> list[bytes] | None:
        from distributed import KilledWorker

        try:
            if isinstance(self._error_of(future), KilledWorker):
                log.warning("workers have died, so %s is done again alone", task.name)
                for other in self._under_way:
                    self._error_of(other)
                self._error_of(future := self._submit(task))
            parts: list[bytes] | None = future.result()
        except KilledWorker:
            return _killed(task)
        except Exception as error:
            raise HydrowatchError(
                f"the cluster at {self._address} has failed at {task.name}: {error!r}. "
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


def _collect_pickled(task: bytes, context: Context) -> list[bytes] | None:
    return _collect(pickle.loads(task), context)

"""Pools of worker processes that start quickly, and that end with the process that started them."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

_MOST_BY_DEFAULT = 8
"""The one process that stores the results cannot keep more workers busy than about this."""


def default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_BY_DEFAULT)


def can_fork() -> bool:
    """A fork inherits imports and compiled code. It is safe on Linux, unless other threads are running."""
    return sys.platform == "linux" and threading.active_count() == 1


def start_pool(count: int, prepare: Callable[[], None] | None = None) -> ProcessPoolExecutor:
    """Each worker calls ``prepare`` first. Without a fork, they are copies of one fresh process."""
    method = "fork" if can_fork() else "spawn" if sys.platform == "win32" else "forkserver"
    loaded = [name for name in list(sys.modules) if name.startswith("hydrowatch.")]
    multiprocessing.set_forkserver_preload(loaded)
    return ProcessPoolExecutor(count, multiprocessing.get_context(method), _enter, (prepare,))


def _enter(prepare: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    threading.Thread(target=_follow_parent, daemon=True).start()
    if prepare:
        prepare()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

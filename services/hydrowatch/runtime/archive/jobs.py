"""The contract between a replay and the independent jobs into which it cuts an archive."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from hydrowatch.core.messages import Message
from hydrowatch.core.service import Context
from hydrowatch.core.storage import File

Spans = dict[str, tuple[int, int]]
"""For each channel, the times of its first sample and of the end of its last."""


@dataclass
class Outcome:
    """A part of a job's result. Only outcomes travel from a worker to the replay."""

    messages: list[Message] = field(default_factory=list)
    """These go to the services."""
    spans: Spans = field(default_factory=dict)
    absent: Spans = field(default_factory=dict)
    """Times for which a data centre says that it has no data."""
    records: dict[str, int] = field(default_factory=dict)
    """The number of miniSEED records that were read, by channel."""
    problems: list[str] = field(default_factory=list)
    """Warnings for the user, each of which names its file."""
    provisional: bool = False
    """The next replay must do the job again, as it may then give more."""
    failure: str | None = None
    """Why the job could not be finished. The replay goes on, and fails at its end."""
    unreachable: bool = False
    """The failure lies with a server that other jobs need too."""
    lost: bool = False
    """The failure concerns every job of the task."""
    content: str | None = None
    """The digest of the job's input, as it was before the job read it."""
    job: str | None = None
    """The name of the job, where one task does several."""


class Job(Protocol):
    """Work that a replay remembers. It is small and can be pickled, so it runs in any process."""

    @property
    def name(self) -> str:
        """The same in every replay of the same archive."""

    @property
    def files(self) -> tuple[File, ...]:
        """The files that it reads."""

    @property
    def recipe(self) -> str:
        """All that decides the result, other than the files' bytes, the settings and the inventory."""

    def run(self, context: Context) -> Iterable[Outcome]:
        """Do the work. The context has the responses, and the settings of levels and the detector."""


@runtime_checkable
class Dated(Protocol):
    """A job whose files hold no time of their own, so that another replay may date them otherwise."""

    @property
    def starts_ns(self) -> dict[tuple[str, str], int]:
        """When each file is taken to begin, by its channel and its URL."""


class Task(NamedTuple):
    """What a worker is given at a time: one job, a part of a large one, or several small ones."""

    run: Callable[[Context], Iterable[Outcome]]
    begins: tuple[Job, ...]
    ends: tuple[Job, ...]
    name: str
    """The name of the job that its outcomes belong to, unless they name another."""


def task_each(jobs: Iterable[Job]) -> Iterator[Task]:
    return (Task(job.run, (job,), (job,), job.name) for job in jobs)


def widen(spans: Spans, more: Spans) -> None:
    for channel, (start_ns, end_ns) in more.items():
        before = spans.get(channel, (start_ns, end_ns))
        spans[channel] = (min(before[0], start_ns), max(before[1], end_ns))

"""The contract between a replay and the independent jobs into which it cuts an archive."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.service import Context
from hydrowatch.core.spans import Span
from hydrowatch.core.storage import File


@dataclass
class Outcome:
    """A part of a job's result. Only outcomes travel from a worker to the replay."""

    messages: list[Message] = field(default_factory=list)
    """These go to the services."""
    recorded: list[RecordedFile] = field(default_factory=list)
    """What was read: a row for a whole audio file, or for each channel in a part of a miniSEED file."""
    absent: dict[str, Span] = field(default_factory=dict)
    """By channel, a time for which a data centre says that it has no data."""
    records: dict[str, int] = field(default_factory=dict)
    """The number of miniSEED records that were read, by channel."""
    problems: list[str] = field(default_factory=list)
    """Warnings for the user, each of which names its file."""
    provisional: bool = False
    """The next replay must do the job again, as it may then give more."""
    damaged: bool = False
    """Some of an audio file could not be decoded."""
    failure: str | None = None
    """Why the job could not be finished. The replay goes on, and fails at its end."""
    unreachable: bool = False
    """The failure lies with a server that other jobs need too."""
    content: str = ""
    """The digest of a miniSEED file, as it was before the job read it."""
    returned: Any = None
    """The result of a function that a service has handed to the workers."""
    url: str | None = None
    """The file that it concerns. By default, it concerns all of the job's."""


class Job(NamedTuple):
    """What a worker is given at a time. It is small and can be pickled, so it runs in any process."""

    run: Callable[[Context], Iterable[Outcome]]
    """Does the work. The context has the responses, and the settings of levels and the detector."""
    name: str
    files: tuple[File, ...]
    finishes: tuple[File, ...]
    """Those of the files that no later job reads."""

"""What a job makes of a stretch of one channel, for the levels service to take in."""

from typing import Annotated

from msgspec import Meta, Struct

from hydrowatch.core.messages.base import Message, Name, Nanoseconds
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter

Byte = Annotated[int, Meta(ge=0, le=255)]


class Run(Struct, array_like=True):
    """Samples of one rank that follow each other without a break."""

    began_ns: Nanoseconds
    end_ns: Nanoseconds
    rank: Byte = 0
    """The miniSEED quality code, from 1 for R to 4 for M, or the publication version."""
    slack_ns: Nanoseconds = 0
    """How far from its end a record may start, and still continue it."""


class FinishedMinute(Struct):
    """A minute's result, with what is needed to weigh it against another copy of that minute."""

    result: MinuteLevels
    whole: bool
    """No sample is missing or filled, so no late record can improve it."""
    rank: Byte = 0
    began_ns: Nanoseconds = 0
    """When the run that it comes from began."""
    head: Byte = 0
    """A checksum of the minute's first samples, or 0 if those are not known."""
    tail: Byte = 0
    """The same for its last samples."""


class MeasuredStretch(Message, kw_only=True):
    """The finished minutes of a stretch of one channel, and the records that it could not finish."""

    topic = "levels.measured"

    channel: Name
    minutes: list[FinishedMinute] = []
    unfinished_ns: list[Nanoseconds] = []
    """The minutes that the service must complete from ``leftover`` and from the records that it holds."""
    leftover: bytes = b""
    """The miniSEED records that reach into those minutes."""
    leftover_began_ns: dict[int, Nanoseconds] = {}
    """For the first leftover record of each run, by its start, when that run began."""
    runs: list[Run] = []
    records: int = 0
    rate_hz: float | None = None
    skipped: bool = False
    """The channel is no hydrophone, or is sampled too slowly for any band."""
    bands_left_out: dict[str, str] = {}
    problem: str | None = None
    """Why some of the finished minutes have no usable level, when the cause lies in the metadata."""
    rejects: dict[str, int] = {}
    letters: list[DeadLetter] = []
    replayed: bool = False
    """It comes from an archive, and so tells nothing of latency or silence."""

"""Raw input, and reports on its condition."""

from hashlib import sha256
from typing import Literal, Self

from msgspec import Struct

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds, RawMessage

_KEPT_BYTES = 65_536

FeedPattern = Literal["silence", "stuck", "clock", "late", "unusable"]
"""The conditions of a feed that raise an alert."""
Condition = Literal["ok", "starting", "catching-up", "doubtful", "history", FeedPattern]


class Packet(RawMessage, kw_only=True):
    """One or more whole miniSEED records of one channel."""

    topic = "seed.packets"

    channel: str


class Unused(Struct, frozen=True):
    """Minutes whose data came too late to be used, and the time that they span. A replay takes them in."""

    minutes: int
    start_ns: Nanoseconds
    end_ns: Nanoseconds


class StreamHealth(Deletable, kw_only=True):
    """A channel's condition now. Counts run from its first packet; all but ``minutes`` include repeats."""

    topic = "stream.health"
    table = "health"
    identity = ("channel",)

    channel: Name
    skipped: bool = False
    """Not a hydrophone, so its records are only counted."""
    rate_hz: float | None = None
    data_end_ns: Nanoseconds | None = None
    """The newest sample, leaving out those dated after their arrival."""
    received_ns: Nanoseconds | None = None
    """When the last packet came, by the runner's clock."""
    latency_s: float | None = None
    """From the newest sample to its arrival. Live input only."""
    coverage: float | None = None
    """Of the minute that starts at ``minute_ns``, like ``quality``."""
    quality: str | None = None
    counts: dict[str, int] = {}
    """By name: records, gaps, overlaps, damaged, stray, timing, minutes, and each unusable quality."""
    problem: str | None = None
    """Why the newest minute has no level, when the cause lies in the metadata."""
    bands_left_out: dict[str, str] = {}
    """The reason for each configured band that this channel cannot give."""
    minute_ns: Nanoseconds | None = None
    """The newest minute, leaving out the ragged end of a file and minutes in the future."""
    condition: Condition | None = None
    """How the channel's usable data advances against the clock. Live input only."""
    reason: str | None = None
    """The condition as a sentence."""
    rhythm_s: int | None = None
    """The learned time between deliveries. Null for a stream."""
    checked_ns: Nanoseconds | None = None
    """When the condition was found, by the runner's clock."""
    valid_until_ns: Nanoseconds | None = None
    """If no newer report has come by then, the channel is not being watched and its condition is unknown."""
    unused: Unused | None = None


class FeedGap(Deletable, kw_only=True):
    """Time between two records of a live feed. It may have been filled since: the stored minutes tell."""

    topic = "stream.gaps"
    table = "feed_gaps"
    identity = ("channel", "start_ns")
    fact = True

    channel: Name
    start_ns: Nanoseconds
    end_ns: Nanoseconds
    found_ns: Nanoseconds


class DeadLetter(Message, kw_only=True):
    """Input that could not be used."""

    topic = "dead.letters"
    key_field = "service"
    table = "dead_letters"
    identity = ("id",)

    id: Name
    service: Name
    time_ns: Nanoseconds
    origin: str
    reason: str
    size_bytes: int
    payload: bytes
    """The input's first 64 KiB."""

    @classmethod
    def of(cls, service: str, origin: str, reason: str, payload: bytes, now_ns: int) -> Self:
        origin, reason = (
            text.encode(errors="replace").decode().replace("\0", "")[:1000] for text in (origin, reason)
        )
        return cls(
            id=sha256(f"{service} {origin} ".encode() + payload).hexdigest()[:20],
            service=service,
            time_ns=now_ns,
            origin=origin,
            reason=reason,
            size_bytes=len(payload),
            payload=payload[:_KEPT_BYTES],
        )

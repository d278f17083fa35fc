"""Settings for reading archives in buckets and at data centres."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section


class ArchiveSettings(Section, frozen=True):
    anonymous: bool = False
    """Whether buckets are read without looking for credentials."""
    connections: Annotated[int, Meta(ge=1, le=32)] = 3
    """The most requests that a replay has open at a data centre, whatever its workers."""
    timeout_s: Positive = 60
    """A request has failed when its server has sent nothing for this long."""
    attempts: Annotated[int, Meta(ge=1, le=20)] = 5
    """How often a request is made at most. The pauses double from 1 s, or follow Retry-After."""

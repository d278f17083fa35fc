"""Settings for reading archives in buckets and at data centres."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section


class ArchiveSettings(Section, frozen=True):
    anonymous: bool = False
    """Whether buckets are read without looking for credentials."""
    connections: Annotated[int, Meta(ge=1, le=32)] = 2
    """The most requests that a replay has open at a data centre, whatever its workers."""
    requests_per_s: Positive = 4
    """The most requests a second at a data centre. Each connection gets an equal share."""
    username: str = ""
    """A login for a data centre's restricted channels."""
    password: str = ""
    """That login's password."""
    token_file: str = ""
    """A file with an EIDA token, in place of the login."""
    timeout_s: Positive = 60
    """A request has failed when its server has sent nothing for this long."""
    attempts: Annotated[int, Meta(ge=1, le=20)] = 5
    """How often a request is made at most. The pauses double from 1 s, or follow Retry-After."""

    def __post_init__(self) -> None:
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")

    def __repr__(self) -> str:
        return "ArchiveSettings(...)"  # it holds a password

    @property
    def spacing_s(self) -> float:
        """The least time between the requests on one connection."""
        return self.connections / self.requests_per_s

"""Settings of sites, whose hydrophones are compared with each other."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Section

SHARED_WEEKS = 8
"""Two hydrophones are compared once they have shared this many weeks."""


class SitesSettings(Section, frozen=True):
    within_km: Annotated[float, Meta(ge=0, le=1000)] = 5
    """Hydrophones that are all this close to each other form a site. At 0, coordinates form none."""
    groups: dict[str, tuple[str, ...]] = {}
    """Sites by name, each with patterns of its channels. These outrank a table's ``site`` and coordinates."""

    def __post_init__(self) -> None:
        if not all(0 < len(name) <= 200 and "\0" not in name for name in self.groups):
            raise ValueError("the name of a site must have 1 to 200 characters")

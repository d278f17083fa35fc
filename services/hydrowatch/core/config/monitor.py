"""Settings of the page, metrics and probes."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section


class HttpSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    """The address to listen on. There is no login: whoever can connect can read the results."""
    port: Annotated[int, Meta(ge=0, le=65_535)] | None = None
    """Unset: 8470 for the page and one of 8471 to 8480 for a service, or any free port if that is taken."""
    names: tuple[str, ...] = ()
    """Domain names to answer to, such as a reverse proxy's. Addresses and names without a dot always work."""
    refresh_s: Positive = 10
    """How often the page looks for new results."""
    stall_s: Positive = 300
    """The liveness check fails once the service's loop has stood still for this long, and the pipeline is
    stalled once input has waited this long for a service."""
    history_days: Positive = 21
    """Data that is older than this when it arrives is history: its alerts are shown, but page nobody."""
    metric_channels: Annotated[int, Meta(ge=0, le=100_000)] = 1000
    """At most this many channels, and this many sites, get gauges of their own. Alerts do not count."""

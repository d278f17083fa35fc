"""Settings of the notifier."""

from hydrowatch.core.config.base import Section


class NotifySettings(Section, frozen=True):
    urls: tuple[str, ...] = ()
    """Apprise addresses that get all news. They are secrets, and are never shown or stored."""
    ocean: tuple[str, ...] = ()
    """Addresses that get only ocean incidents."""
    instrument: tuple[str, ...] = ()
    """Addresses that get only instrument incidents, faulty feeds and stalls of the pipeline."""
    page_url: str = ""
    """Where readers find the page, for the links. By default where `run` or a local recorder serves it."""

    def __post_init__(self) -> None:
        if self.page_url and not self.page_url.startswith(("http://", "https://")):
            raise ValueError("page_url must start with http:// or https://")

    @property
    def wanted(self) -> bool:
        return bool(self.urls or self.ocean or self.instrument)

    def __repr__(self) -> str:
        return "NotifySettings(...)"  # the addresses hold passwords
